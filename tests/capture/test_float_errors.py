"""A floating-point error that the user has made matter is never lost."""

import contextlib
import warnings

import numpy as np
import pytest

from dy2st import FallbackWarning, to_static
from dy2st.capture import reruns
from tests.capture.oracle import assert_equal


def outcome(fn, x):
    x = x.copy()
    try:
        return fn(x), x
    except (RuntimeWarning, FloatingPointError) as error:
        return type(error), str(error), x


def in_place(x):
    x += 1
    x /= x - 1


def unused(x):
    np.log(x)
    return x


def handled(x):
    try:
        return np.sqrt(x)
    except RuntimeWarning:
        return -x


def silenced(x):
    with np.errstate(divide="ignore"):
        return np.log(x)


def in_a_loop(x):
    while x.max() < 1e200:
        x = x * x + 2
    return x


WARNING = [
    in_place,
    unused,
    handled,
    silenced,
    in_a_loop,
    lambda x: 1 / x,
    lambda x: np.exp(x),
    lambda x: x[0] / x[1],
    lambda x: np.log1p(x),
    lambda x: x[x > 0].mean(),
    lambda x: (x * 1e305).sum(),
    lambda x: x @ (x * 1e303),
    lambda x: x.astype(np.int8),
    lambda x: (x * 1e36).astype(np.float32),
    lambda x: 7 // x.astype(np.int64),
    lambda x: x.astype(np.int64)[0] * 2**55,
    lambda x: (x + 1j).astype(float),
    lambda x: x + np.log(np.zeros(2)),
    lambda x: x + np.mean(np.ones(2) * 1e308),
    lambda x: np.nanmean(np.where(x > 0, x, np.nan)),
]
INPUTS = np.array([[1.0, 2.0], [0.0, 0.0], [-1.0, -3.0], [1000.0, 1000.0], [np.inf, 1.0], [3.0, 4.0]])


@pytest.mark.parametrize("fn", WARNING)
def test_warnings_that_are_errors_are_raised(fn, backend):
    static = to_static(fn, full_graph=True, backend=backend)
    with warnings.catch_warnings(action="ignore"):
        static(INPUTS[0].copy())
    with warnings.catch_warnings(action="error"):
        for x in INPUTS:
            assert_equal(outcome(static, x), outcome(fn, x))
    assert len(static.program_cache) == 2


def test_other_filters_need_no_new_program(backend):
    static = to_static(lambda x: 1 / x, full_graph=True, backend=backend)
    with warnings.catch_warnings(action="ignore"):
        for category in (UserWarning, DeprecationWarning, FallbackWarning):
            warnings.simplefilter("error", category)
            assert static(np.zeros(1))[0] == np.inf
    assert len(static.program_cache) == 1


def sets_errstate(x):
    with np.errstate(divide="raise"):
        return 1 / x


def sets_the_modes(x):
    np.seterr(all="raise")
    return 1 / x


def sets_a_filter(x):
    warnings.simplefilter("error", RuntimeWarning)
    return 1 / x


def catches_warnings(x):
    with warnings.catch_warnings(action="error"):
        return 1 / x


@np.errstate(divide="raise")
def decorated(x):
    return 1 / x


@pytest.mark.parametrize("fn", [sets_errstate, sets_the_modes, sets_a_filter, catches_warnings, decorated])
def test_settings_made_inside_the_function(fn, backend):
    def run(fn):
        with warnings.catch_warnings(action="ignore"), np.errstate():
            return [outcome(fn, x) for x in INPUTS[:2]], np.geterr()

    assert_equal(run(to_static(fn, backend=backend)), run(fn))


def test_a_callback_set_after_the_first_call_is_called(backend):
    static, heard = to_static(lambda x: 1 / x, backend=backend), []
    static(np.ones(1))
    with contextlib.ExitStack() as stack:
        stack.enter_context(np.errstate(divide="call", call=lambda kind, flag: heard.append(kind)))
        stack.enter_context(pytest.warns(FallbackWarning, match="errstate"))
        static(np.zeros(1))
    assert heard == ["divide by zero"]


def test_a_loop_that_warns_of_nothing_is_not_left_to_python(backend, monkeypatch):
    def settle(x):
        for step in range(50):
            if np.abs(x).max() < 1e-3:
                return x, step
            x = np.maximum(x / 2, -x)
        return x, -1

    monkeypatch.setattr(reruns, "finish", lambda *args, **kwargs: pytest.fail("Python ran the call"))
    x = np.array([5.0, -0.0])
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        assert_equal(to_static(settle, backend=backend, full_graph=True)(x), settle(x))
