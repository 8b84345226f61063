"""The eigenvalues of a symmetric tridiagonal matrix, by QL steps that take no square roots."""

from __future__ import annotations

import sys

from dy2st.runtime.backends.native.kernels.shared import shared_function
from dy2st.runtime.backends.native.llvm import BOOL, F64, I64, PTR, Builder, Index, Value

_MOST_STEPS = 30  # for each eigenvalue, on average


def tridiagonal_eigenvalues(b: Builder, n: Index, diagonal: Value, squares: Value) -> Value:
    """Turn `diagonal` into the rising eigenvalues, and say if they converged.

    `squares` holds those of the n - 1 elements beside the diagonal, has room for n, and is overwritten.
    """
    converged = b.alloca(BOOL)
    b.call(shared_function(b, _ql_eigenvalues, [], [I64, PTR, PTR, PTR]), n, diagonal, squares, converged)
    return b.load(BOOL, converged)


def _ql_eigenvalues(b: Builder, n: Value, diagonal: Value, squares: Value, converged: Value) -> None:
    b.store(b.const(F64, 0), squares, n - 1)
    greatest, steps = b.variable(b.const(F64, 0)), b.variable(0)
    for i in b.range(0, n):
        size = b.fma(b.load(F64, diagonal, i), b.load(F64, diagonal, i), b.load(F64, squares, i))
        greatest.set(b.select(size > greatest.get(), size, greatest.get()))
    negligible = greatest.get() * (sys.float_info.epsilon / 2) ** 2

    b.store(b.const(BOOL, False), converged)
    for first in b.range(0, n):
        with b.while_(lambda first=first: ~(b.load(F64, squares, first) <= negligible)):  # type: ignore[misc]
            steps.set(steps.get() + 1)
            with b.if_((steps.get() > n * _MOST_STEPS) | n.eq(first + 1), likely=False):
                b.ret()
            last = b.variable(first + 1)
            with b.while_(lambda last=last: b.load(F64, squares, last.get()) > negligible):  # type: ignore[misc]
                last.set(last.get() + 1)
            _ql_step(b, first, last.get(), diagonal, squares)
        _insert_in_order(b, diagonal, first)
    b.store(b.const(BOOL, True), converged)


def _ql_step(b: Builder, first: Index, last: Value, diagonal: Value, squares: Value) -> None:
    """The recurrence of Pal, Walker and Kahan, with Wilkinson's shift. Cosines and sines are squared."""
    top, coupling = b.load(F64, diagonal, first), b.load(F64, squares, first)
    half_gap = (b.load(F64, diagonal, first + 1) - top) * 0.5
    radius = b.intrinsic("sqrt", b.fma(half_gap, half_gap, coupling))
    shift = top - coupling / (half_gap + b.intrinsic("copysign", radius, half_gap))
    gamma = b.variable(b.load(F64, diagonal, last) - shift)
    cosine, sine, pivot = map(b.variable, (b.const(F64, 1), b.const(F64, 0), gamma.get() * gamma.get()))
    for i in b.range(last - 1, first - 1, -1):
        square, element = b.load(F64, squares, i), b.load(F64, diagonal, i)
        old_pivot, old_gamma, old_cosine = pivot.get(), gamma.get(), cosine.get()
        length = old_pivot + square
        b.store(sine.get() * length, squares, i + 1)
        cosine.set(old_pivot / length)
        sine.set(square / length)
        gamma.set(b.fma(cosine.get(), element - shift, -sine.get() * old_gamma))
        b.store(old_gamma + (element - gamma.get()), diagonal, i + 1)
        pivot.set(gamma.get() * gamma.get() * (length / old_pivot))
        with b.if_(old_pivot.eq(0), likely=False):
            pivot.set(old_cosine * square)
    b.store(sine.get() * pivot.get(), squares, first)
    b.store(shift + gamma.get(), diagonal, first)


def _insert_in_order(b: Builder, values: Value, place: Index) -> None:
    """Move one value to its place among the rising ones before it."""
    carried = b.variable(b.load(F64, values, place))
    for i in b.range(0, place):
        x, y = b.load(F64, values, i), carried.get()
        b.store(b.select(x < y, x, y), values, i)
        carried.set(b.select(x > y, x, y))
    b.store(carried.get(), values, place)
