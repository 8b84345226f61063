"""Calls that a native gate serves keep every guard."""

import gc
import sys
import warnings
import weakref

import numpy as np
import pytest

import dy2st

SCALE = 2.5
WEIGHTS = np.ones(8)
X = np.arange(8.0)


def gated(function, *args, **kwargs):
    static = dy2st.to_static(function)
    for _ in range(2):
        static(*args, **kwargs)
    assert not python_calls(static, *args, **kwargs)
    return static


def python_calls(function, *args, **kwargs):
    calls = []
    sys.setprofile(lambda frame, event, _: event == "call" and calls.append(frame.f_code.co_name))
    try:
        function(*args, **kwargs)
    finally:
        sys.setprofile(None)
    return calls


def assert_same(found, expected):
    assert type(found) is type(expected)
    for part, wanted in zip(found, expected, strict=True) if type(found) is tuple else ():
        assert_same(part, wanted)
    np.testing.assert_equal(found, expected)


def mixed(x, a, *, b=3):
    y = x * a * SCALE + WEIGHTS
    return y, (y, x, None), np.sum(y) * b, float(y[0]), int(y.argmax()), bool(y[0] > 0), y[0] > 9, "text"


def test_results_and_their_identities():
    static = gated(mixed, X, 2.0, b=4)
    result = static(X, 2.0, b=4)
    assert_same(result, mixed(X, 2.0, b=4))
    assert result[1][0] is result[0] and result[1][1] is X
    assert not python_calls(static, X.copy(), float("2"), b=4)


@pytest.mark.parametrize(
    ("args", "kwargs"),
    [
        ((X, 3.0), {}),
        ((X, 2), {}),
        ((X, 2.0), {"b": 5}),
        ((X,), {"a": 2.0}),
        ((X.astype(np.float32), 2.0), {}),
        ((X[::-1], 2.0), {}),
    ],
)
def test_other_arguments(args, kwargs):
    assert_same(gated(mixed, X, 2.0)(*args, **kwargs), mixed(*args, **kwargs))


@pytest.mark.parametrize(
    ("name", "value"),
    [("SCALE", 3.5), ("WEIGHTS", np.zeros(8)), ("float", str), ("np", None), ("SCALE", None)],
)
@pytest.mark.filterwarnings("ignore::dy2st.FallbackWarning")
def test_changed_globals(name, value, monkeypatch):
    static = gated(mixed, X, 2.0)
    monkeypatch.setitem(globals(), name, value)
    if value is None:
        monkeypatch.delitem(globals(), name)
        with pytest.raises(NameError):
            static(X, 2.0)
    else:
        assert_same(static(X, 2.0), mixed(X, 2.0))


def test_changed_code_and_settings():
    def divide(x):
        return 1 / x

    static = gated(divide, X + 1)
    with dy2st.enable_to_static_guard(False):
        assert "divide" in python_calls(static, X + 1)
    with np.errstate(all="raise"), pytest.warns(dy2st.FallbackWarning), pytest.raises(FloatingPointError):
        static(X)
    static = gated(divide, X + 1)
    divide.__code__ = (lambda x: -x).__code__
    assert_same(static(X), -X)


def test_warning_filters_count_by_what_they_say():
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        static = gated(lambda x: 1 / x, X)
        warnings.simplefilter("ignore")
        assert not python_calls(static, X)
        warnings.simplefilter("error", RuntimeWarning)
        with pytest.raises(RuntimeWarning, match="divide by zero"):
            static(X)


def test_an_error_comes_from_the_users_line():
    def pick(x, k):
        return x[k]

    with pytest.raises(IndexError, match="index 8 is out of bounds") as found:
        gated(pick, X, k=np.int64(1))(X, k=np.int64(8))
    assert [entry.name for entry in found.traceback][1:] == ["pick"]


def test_an_int_that_outgrows_the_program_runs_in_python():
    def cube(x):
        k = int(x[0])
        return k * k * k

    static = gated(cube, np.array([2]))
    with pytest.warns(dy2st.FallbackWarning):
        assert static(np.array([2**40])) == 2**120


def test_no_reference_is_kept_or_lost():
    def pick(x, k):
        return x, x[k] * WEIGHTS * SCALE

    x = X.copy()
    static = gated(pick, x, np.int64(1))
    watched = x, WEIGHTS, SCALE, static._gate, pick.__code__

    def counts():
        for _ in range(20):
            static(x, np.int64(1))
            with pytest.raises(IndexError):
                static(x, np.int64(9))
        gc.collect()
        return list(map(sys.getrefcount, watched))

    assert counts() == counts()
    result = weakref.ref(static(x, np.int64(1))[1])
    assert result() is None


def test_a_subclass_keeps_its_own_call():
    class Doubled(dy2st.StaticFunction):
        def __call__(self, x):
            return 2 * super().__call__(x)

    gated(mixed, X, 2.0)
    doubled = Doubled(lambda x: x.sum())
    assert [doubled(X) for _ in range(4)] == [56] * 4
