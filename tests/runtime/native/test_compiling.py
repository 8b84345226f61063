"""What the native back end promises beyond random programs: special values, and the code that it writes."""

import itertools
import re

import numpy as np
import pytest

from dy2st import to_static
from dy2st.runtime.backends.native.entry import generate
from dy2st.runtime.backends.native.llvm import optimized_text
from dy2st.runtime.ir import verify


def native(function):
    return to_static(function, backend="native", full_graph=True)


def executable_of(function, *arguments):
    return native(function).entry_for(*arguments).executable


def check(function, *calls):
    static = native(function)
    for arguments in calls:
        given, reference = ([x.copy() if isinstance(x, np.ndarray) else x for x in arguments] for _ in "ab")
        np.testing.assert_equal((static(*given), given), (function(*reference), reference))


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("shape", [(3, 5), (2, 150), (150, 3), (40, 37)])
def test_extremes_find_the_first_nan_and_the_first_of_ties(shape, dtype):
    def extremes(x):
        return [[x.max(axis), x.min(axis), x.argmax(axis), x.argmin(axis)] for axis in (0, 1, None)]

    rng, calls = np.random.default_rng(0), []
    for special, share in itertools.product([np.nan, np.inf, -np.inf], [0.01, 0.2, 1]):
        calls.append(
            [np.where(rng.random(shape) < share, special, rng.integers(3, size=shape)).astype(dtype)]
        )
    check(extremes, *calls)


@pytest.mark.parametrize(("shape", "axis"), [((3_000_000,), 0), ((500_000, 3), 0), ((2, 700_001), 1)])
def test_long_sums_stay_accurate(shape, axis):
    x = np.full(shape, 0.1, np.float32)
    np.testing.assert_allclose(native(lambda x: x.sum(axis))(x), x.sum(axis, np.float64), rtol=2e-6)


def test_running_extremes_keep_nan_and_the_sign_of_zero():
    def running(x):
        return [extreme.accumulate(x, axis) for extreme in (np.maximum, np.minimum) for axis in (0, 1)]

    x = np.random.default_rng(0).choice([-2, -1, 1, 2, -0.0, np.nan], (9, 20), p=[0.19] * 5 + [0.05])
    for found, expected in zip(native(running)(x), running(x), strict=True):
        assert repr(found.tolist()) == repr(expected.tolist())
    assert not executable_of(running, x).numpy_ops


def test_zeros_keep_their_sign_as_in_numpy():
    def folds(x):
        return x.sum(), x.cumsum(), x.prod()

    for found, expected in zip(native(folds)(np.full(5, -0.0)), folds(np.full(5, -0.0)), strict=True):
        np.testing.assert_array_equal(np.signbit(found), np.signbit(expected))


def test_writes_that_overlap_what_they_read():
    def shuffle(a, i, k):
        a[i] -= 2 * a[k]
        a[:, i] += a[:, k]
        a[k + 1 :, k + 1 :] -= a[k + 1 :, k, None] * a[k, k + 1 :]
        a[i] = a[k, ::-1] + a[:, i]
        a[1:] = a[:-1]
        a[...] = a.T

    a = np.arange(400.0).reshape(20, 20) % 7
    check(shuffle, *[(a, np.int64(i), np.int64(k)) for i in (0, 3, -1) for k in (0, 3, 19)])


def test_a_stencil_on_a_large_array_keeps_its_border():
    def relax(u, steps):
        u = u * 1
        for _ in range(steps):
            u[1:-1, 2:-1] = u[:-2, 2:-1] + u[2:, :-3] - u[1:-1, 3:]
        return u

    check(relax, (np.arange(4200.0).reshape(60, 70) % 5, np.int64(3)))


def test_transposing_a_large_array():
    check(lambda x, y: x.T + y, (np.arange(39_300.0).reshape(131, 300), np.ones((300, 131))))


def test_a_loop_that_runs_out_of_bounds_keeps_its_earlier_writes():
    def fill(a, start, stop):
        for i in range(start, stop):
            a[i] += i

    static = native(fill)
    check(fill, *[(np.zeros(40), np.int64(start), np.int64(40)) for start in (0, -7, 40)])
    a = np.zeros(40)
    with pytest.raises(IndexError, match=r"^index 40 is out of bounds for axis 0 with size 40$"):
        static(a, np.int64(0), np.int64(50))
    np.testing.assert_array_equal(a, np.arange(40))


def test_a_loop_over_shrinking_views_copies_nothing():
    def consume(a, step):
        left, right, total = a, a, a[0] * 0
        while len(left) > 2 and len(right):
            total = total + left[0] * right[-1]
            left, right = left[step:-1], right[-40:-2]
        return left, right, total

    a = np.arange(200.0).reshape(100, 2)
    check(consume, *[(a, np.int64(step)) for step in (0, 3, -5, 500)])
    program = executable_of(consume, a, np.int64(1)).program
    verify(program)
    (loop,) = [op for op in program.block.ops if op.name == "while"]
    assert all(result.ndim < 2 for result in loop.results)


def test_an_inner_loop_that_is_skipped_hands_on_its_array():
    def halve_until_small(a):
        total = 0.0
        for i in range(len(a)):
            current = a
            while current[i] > 95:
                current = current * 0.5
            total += current[i]
        return total

    check(halve_until_small, [np.arange(100.0)])
    verify(executable_of(halve_until_small, np.arange(100.0)).program)


def count_checks(function, *arguments):
    """Besides the one on the number of arguments."""
    return len(re.findall(r"call .*@dy2st.raise_error", executable_of(function, *arguments).source)) - 1


def test_positions_that_are_provably_in_range_are_not_checked():
    def factorise(a):
        n = len(a)
        for i in range(n):
            for j in range(i):
                a[i, j] = (a[i, j] - a[i, :j] @ a[j, :j]) / a[j, (j + 1) % n]
            k = i - 1
            while k >= 0 and a[i, k] > 0:
                a[i, k + 1] = a[i, k]
                k -= 1

    assert count_checks(factorise, np.ones((30, 30))) == 0
    assert count_checks(lambda a, i: a[i], np.ones(30), np.int64(0)) == 1


def test_softmax_needs_no_memory_but_its_result_and_a_number_or_two_for_each_row():
    def softmax(x):
        shifted = np.exp(x - x.max(axis=1, keepdims=True))
        return shifted / shifted.sum(axis=1, keepdims=True)

    x = np.random.default_rng(0).normal(size=(300, 500))
    np.testing.assert_allclose(native(softmax)(x), softmax(x), rtol=1e-12)
    sizes = re.findall(r"call .*@dy2st.reserve\(ptr \S+, i64 (\d+)", executable_of(softmax, x).source)
    assert sorted(map(int, sizes)) == [2400, 2400, x.nbytes]


def test_identical_nests_share_their_code():
    def functions_for(count):
        def chain(x, weights):
            for weight in weights:
                x = np.tanh(x @ weight)
            return x

        source = executable_of(chain, np.ones((40, 40)), [np.ones((40, 40)) for _ in range(count)]).source
        return source.count("\ndefine")

    assert functions_for(12) == functions_for(3)


def test_tiny_arrays_in_a_loop_stay_in_registers():
    def iterate(x):
        while x.sum() > 1:
            x = x * x[::-1] / 3
        return x

    text = optimized_text(generate(executable_of(iterate, np.ones(4)).program).module)
    assert "alloca [32 x i8]" not in text
    assert len(re.findall(r"call .*@dy2st.reserve", text)) == 1  # for the result


def test_ops_without_a_lowering_call_numpy():
    def halves(x):
        y = np.concatenate([x[::-1], x])
        y[1:] += y[:-1]
        return np.where(y > 2, y, y * y)

    x = np.arange(5, dtype=np.float16)
    check(halves, [x])
    assert {op.name for op in executable_of(halves, x).numpy_ops} >= {"greater"}
