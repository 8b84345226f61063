"""What cannot be captured says so before it has any effect, or runs eagerly after one warning."""

import contextlib
import gc
import time
import traceback
import types
import warnings

import numpy as np
import pytest

from dy2st import ConversionError, FallbackWarning, not_to_static, to_static
from tests.capture.oracle import VECTORS, assert_captured, assert_equal, observe


def reads_the_clock(x):
    return x + 0 * time.time()


def swallows_everything(x):
    try:
        return x + 0 * time.time()
    except BaseException:
        return -x


def catches_a_bad_index(x):
    try:
        return x[int(x[0])]
    except IndexError:
        return 0.0


def suppresses_a_bad_index(x):
    with contextlib.suppress(IndexError):
        return x[int(x[0])]


def returns_from_finally(x):
    try:
        x[int(x[0])] = 0
    finally:
        return x  # noqa: B012


def counts_in_a_dict(x):
    counts = {}
    for value in x:
        counts[float(value)] = 1
    return len(counts)


def recurses_on_the_data(x):
    return x if x.max() < 1 else recurses_on_the_data(x / 2)


def changes_an_appended_list(x):
    rows = []
    for value in x[x > 0]:
        rows.append([value])
        rows[-1].append(1.0)
    return rows


def writes_through_vars(x):
    box = types.SimpleNamespace(level=0.0)
    vars(box)["level"] = x[0]
    return box.level


@not_to_static
def unconverted_branch(x):
    return x if x[0] > 0 else -x


def calls_unconverted_branch(x):
    return unconverted_branch(x) + 1


REFUSED = {
    reads_the_clock: "time.time",
    swallows_everything: "time.time",
    catches_a_bad_index: "IndexError",
    suppresses_a_bad_index: "with",
    returns_from_finally: "IndexError|finally",
    counts_in_a_dict: "dict key",
    recurses_on_the_data: "while",
    changes_an_appended_list: "list whose length depends",
    writes_through_vars: "setattr",
    calls_unconverted_branch: "not_to_static",
}


@pytest.mark.parametrize("fn", REFUSED)
def test_full_graph_names_the_line_and_the_cause(fn):
    with pytest.raises(ConversionError, match=REFUSED[fn]) as caught:
        to_static(fn, full_graph=True)(VECTORS[0].copy())
    assert f"{__file__}:" in str(caught.value)


@pytest.mark.parametrize("fn", REFUSED)
def test_the_default_falls_back_with_one_warning(fn):
    static = to_static(fn)
    with pytest.warns(FallbackWarning) as caught:
        for x in VECTORS:
            assert_equal(observe(static, (x,)), observe(fn, (x,)))
    assert [warning.filename for warning in caught] == [observe.__code__.co_filename]


def test_a_refusal_comes_before_any_effect(capsys):
    log = []

    def busy(x):
        x += 1
        log.append("ran")
        print("ran")
        return time.time()

    x = np.zeros(2)
    with pytest.raises(ConversionError):
        to_static(busy, full_graph=True)(x)
    assert (x.tolist(), log, capsys.readouterr().out) == ([0, 0], [], "")


@pytest.mark.parametrize("size", [4, 5000])
def test_an_int_that_outgrows_64_bits_is_rerun_in_python(size, backend):
    def factorial_digits(out, n):
        product = 1
        for k in range(1, n):
            product *= k
            out[k % 4] += product % 10
        return product

    static = to_static(factorial_digits, backend=backend)
    with pytest.warns(FallbackWarning, match="64 bits"):
        for n in np.array([5, 30, 6]):
            assert_equal(observe(static, (np.zeros(size), n)), observe(factorial_digits, (np.zeros(size), n)))


def test_errstate_that_raises_is_obeyed(backend):
    static = to_static(lambda x: 1 / x, backend=backend)
    assert static(np.zeros(1))[0] == np.inf
    with (
        np.errstate(divide="raise"),
        warnings.catch_warnings(action="ignore"),
        pytest.raises(FloatingPointError),
    ):
        static(np.zeros(1))


def mismatched(x):
    return x + np.ones(3)


def mismatched_at_run_time(x):
    return x[x > 0] + x[x < 0].repeat(2)


@pytest.mark.parametrize("fn", [mismatched, mismatched_at_run_time])
def test_a_users_error_shows_their_line_and_both_shapes(fn, backend):
    with pytest.raises(ValueError, match=r"\([34],\) \([23],\)") as caught:
        to_static(fn, full_graph=True, backend=backend)(VECTORS[0])
    frames = traceback.extract_tb(caught.tb)
    assert [frame.filename for frame in frames] == [__file__, __file__]
    assert frames[-1].lineno == fn.__code__.co_firstlineno + 1


def test_cleanup_runs_once_whether_or_not_the_data_raises(backend):
    class Counted:
        def __init__(self, log):
            self.log = log

        def __enter__(self):
            self.log.append("enter")

        def __exit__(self, kind, *details):
            self.log.append(kind)

    def guarded(x, log):
        try:
            with Counted(log):
                x += 1
                if x[0] <= 0:
                    raise ValueError(f"{x[0]} is too small")
                return x[int(x[0])]
        finally:
            log.append("done")
            x *= 2

    assert_captured(guarded, backend, [(x, []) for x in VECTORS])


def test_a_handler_costs_nothing_until_its_error_happens(backend):
    static = to_static(catches_a_bad_index, backend=backend)
    with warnings.catch_warnings(action="error", category=FallbackWarning):
        assert static(VECTORS[0]) == VECTORS[0][1]
    assert len(static.program_cache) == 1


def test_an_abandoned_capture_runs_no_cleanup():
    exits = []

    @contextlib.contextmanager
    def counted():
        try:
            yield
        finally:
            exits.append("exit")

    def timed(x):
        with counted():
            return time.time()

    with pytest.raises(ConversionError):
        to_static(timed, full_graph=True)(VECTORS[0])
    gc.collect()
    assert exits == []
