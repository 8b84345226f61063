"""What each pass is for, seen on captured functions. Every case is compared with plain Python too."""

from collections import Counter

import numpy as np
import pytest

from dy2st import to_static
from dy2st.runtime import ops

X = np.array([0.5, -1.0, 2.0, -0.0, 3.0, 0.25])


def compiled(function, *arguments):
    static = to_static(function, backend="numpy", full_graph=True)
    mine, theirs = ([np.copy(x) if np.ndim(x) else x for x in arguments] for _ in range(2))
    np.testing.assert_equal((static(*mine), mine), (function(*theirs), theirs))
    return static.entry_for(*arguments).executable.program


def counts(block):
    return Counter(op.name for op in block.walk())


def loop_body(program):
    (loop,) = (op for op in program.block.walk() if op.primitive is ops.while_op)
    return loop.blocks[0]


def test_repeated_and_unused_work_goes():
    def function(x):
        np.exp(x)
        return np.sin(x) + np.sin(x)

    assert counts(compiled(function, X).block) == {"sin": 1, "add": 1}


def test_an_unused_op_that_can_raise_stays():
    def function(x, i):
        x[i]
        return x + 1

    with pytest.raises(IndexError, match="out of bounds"):
        to_static(function, backend="numpy", full_graph=True)(X, np.int64(6))


def test_an_unused_loop_stays_only_if_it_may_not_end():
    def function(x, n):
        y = z = x
        for _ in range(n):
            y = y * 2
        while z.max() > 1:
            z = z / 2
        return x + 1

    assert counts(loop_body(compiled(function, X, np.int64(3))))["divide"] == 1


def test_rules_keep_signed_zero():
    def function(x):
        return np.signbit(x + 0.0), np.signbit(x - 0.0), np.signbit(x * 1.0), np.signbit(x + np.zeros(6))

    assert counts(compiled(function, X).block) == {"add": 1, "signbit": 2, "copy": 2}


def test_invariants_leave_the_loop_unless_they_can_raise():
    def function(x, n, i):
        total = x * 0
        for _ in range(n):
            total = total + np.exp(x) * x[i]
        return total

    body = counts(loop_body(compiled(function, X, np.int64(0), np.int64(99))))
    assert "exp" not in body and body["index"] == 1


def test_a_counter_needs_no_checks():
    def function(x):
        total, count = 0.0, 0
        for i in range(len(x) * 10):
            total += 1 / (i + 1)
            if x[i % 6] > 0:
                count += 1
        return total, count

    assert not {"check", "exact_add", "if"} & set(counts(compiled(function, X).block))


def test_flags_of_break_and_continue_cost_no_extra_branch():
    def function(x):
        y = x * 1
        for i in range(len(x)):
            if x[i] < 0:
                continue
            if x[i] > 2:
                break
            y = y + i
        return y

    assert counts(compiled(function, X).block)["if"] == 2


def test_the_first_trip_is_peeled_when_only_it_differs():
    def function(x, n):
        total = 0
        for i in range(n):
            total = total + x * i
        return total

    for trips in (0, 1, 4):
        assert "if" not in counts(loop_body(compiled(function, X, np.int64(trips))))


def test_a_sum_that_starts_as_an_int_is_a_plain_sum():
    def function(x):
        total = 0
        for i in range(len(x)):
            if x[i] > 0:
                total += x[i]
        return total

    assert counts(loop_body(compiled(function, X)))["add"] == 1
    compiled(function, -np.abs(X))


def test_a_product_in_the_test_serves_the_next_trip():
    def function(a, b):
        x = np.zeros_like(b)
        while np.abs(b - a @ x).max() > 1e-3:
            x = x + (b - a @ x) / 2
        return x

    for b in (X, X * 0):
        assert counts(loop_body(compiled(function, np.eye(6) + 0.1, b)))["matmul"] == 1


def test_a_few_scalar_trips_are_unrolled():
    def function(x):
        for i in range(len(x)):
            for k in range(3):
                x[i] += k * x[k]

    assert counts(loop_body(compiled(function, X)))["update"] == 3


@pytest.mark.parametrize("shape", [(6,), (2, 3), (1, 3, 2)])
def test_masked_arithmetic_needs_no_positions(shape):
    def function(x, y):
        mask = x > 0
        x[mask] = np.sqrt(x[mask]) + y[mask]
        x[~mask] *= 2
        return y[mask].sum(), y[mask].mean()

    assert not {"flatnonzero", "gather"} & set(
        counts(compiled(function, X.reshape(shape), X[::-1].reshape(shape).copy()).block)
    )


def test_a_masked_integer_power_skips_the_other_elements():
    def function(x):
        mask = x >= 0
        x[mask] = 2 ** x[mask]

    compiled(function, np.array([3, -1, 0]))


@pytest.mark.parametrize("inner", [np.s_[1:, ::-1], np.s_[None, 2], np.s_[::-2, None, 1:5], np.s_[:, 3]])
@pytest.mark.parametrize("outer", [np.s_[0], np.s_[::-1], np.s_[None, ..., -1], np.s_[..., 0::2, None]])
def test_constant_views_merge(inner, outer):
    def function(x):
        return x[inner][outer] + 1

    assert counts(compiled(function, np.arange(30.0).reshape(5, 6)).block)["index"] == 1


@pytest.mark.parametrize("own", [False, True])
def test_writes_in_a_loop_copy_rows_at_most(own):
    def function(x):
        a = x.copy() if own else x
        rows = []
        for i in range(len(a) - 1):
            row = a[i].copy()
            if row[0] > 0:
                a[i] = a[i + 1]
                a[i + 1] = row
            rows.append(a[i].copy())
        return a * 1, np.stack(rows)

    body = loop_body(compiled(function, np.outer(X, X)))
    assert {op.result.shape for op in body.walk() if op.primitive is ops.copy} == {(6,)}
    assert "list_widen" not in counts(body)


def test_buffers_that_swap_are_not_copied():
    def function(x, n):
        old, new = x * 3, x * 2
        for _ in range(n):
            new[1:] = old[:-1] + 1
            old, new = new, old
        return old - new

    assert "copy" not in counts(compiled(function, X, np.int64(5)).block)
