"""QR, `slogdet`, least squares, eigenvalues and singular values of real matrices that are small."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from dy2st.runtime import ir
from dy2st.runtime.backends.native.arrays import Array
from dy2st.runtime.backends.native.facts import all_of
from dy2st.runtime.backends.native.kernels import exponential, factorization, householder
from dy2st.runtime.backends.native.kernels.matrix import Matrix
from dy2st.runtime.backends.native.kernels.rules.batches import run_once_or_call_numpy, run_or_call_numpy
from dy2st.runtime.backends.native.kernels.rules.library import (
    allocate_results,
    lowers_call,
    operand_of,
    takes,
)
from dy2st.runtime.backends.native.llvm import F64, I32, I64, Condition, Index, Type, Value
from dy2st.runtime.backends.native.lowering import Lowering
from dy2st.runtime.backends.native.sizes import Size, evaluate, product

# Beyond this, LAPACK is quicker at finding small ones accurately.
_MOST_SINGULAR_VALUES = 20
# No matrix that the kernel takes has singular values this far apart.
_NEVER_CUTS = 1e-8


def _matrices(argument: Any) -> ir.Value:
    value = operand_of(argument, "f")
    takes(value.ndim > 1)
    return value


def _as_rows(array: Array, batch: list[Size], length: Size = 1) -> Array:
    return array.with_contiguous_shape((*batch, 1, length))


@lowers_call("numpy.linalg.qr")
def lower_qr(cx: Lowering, op: ir.Op, /, a: Any, mode: Any = "reduced") -> list[Array]:
    b, value = cx.b, _matrices(a)
    takes(mode in ("reduced", "complete", "r"))
    *batch, rows, columns = cx.array(value).shape
    inner = rows if mode == "complete" else cx.facts.minimum(rows, columns)
    m, n, k = (evaluate(b, size) for size in (rows, columns, inner))
    applies = all_of([householder.fits(m, n), householder.fits(m, k)])
    takes(applies is not False)
    shapes = [(inner, columns)] if mode == "r" else [(rows, inner), (inner, columns)]
    source = cx.contiguous(value)
    results = allocate_results(cx, op, *(([*batch, *shape], value.dtype) for shape in shapes))

    def write(matrix: Matrix, r: Matrix, q: Matrix | None = None) -> Condition:
        return householder.qr(
            b, Type.of(value.dtype), (m, n), matrix.pointer, k, q.pointer if q else None, r.pointer
        )

    run_or_call_numpy(
        cx, op, results, [source, *results[::-1]], 2 * rows * inner * (columns + 32), applies, write
    )
    return results


@lowers_call("numpy.linalg.slogdet")
def lower_slogdet(cx: Lowering, op: ir.Op, /, a: Any) -> list[Array]:
    b, value = cx.b, _matrices(a)
    *batch, rows, columns = cx.array(value).shape
    n, element = evaluate(b, columns), Type.of(value.dtype)
    applies = all_of([cx.facts.equal(rows, columns), n > 0, factorization.fits(n, n)])
    takes(applies is not False)
    source = cx.stored(value)
    results = allocate_results(cx, op, (batch, value.dtype), (batch, value.dtype))

    def write(matrix: Matrix, sign: Matrix, logarithm: Matrix) -> Condition:
        is_sound, determinant = factorization.det(b, element, n, matrix)
        b.store(b.convert(b.intrinsic("copysign", 1, determinant), element), sign.pointer)
        b.store(b.convert(exponential.log(b, b.intrinsic("fabs", determinant)), element), logarithm.pointer)
        return is_sound

    targets = [_as_rows(result, batch) for result in results]
    run_or_call_numpy(cx, op, results, [source, *targets], rows * rows * (rows + 8), applies, write)
    return results


def _store_doubles(cx: Lowering, values: Value, count: Index, element: Type, target: Matrix) -> None:
    for i in cx.b.range(0, count):
        target.store(cx.b, cx.b.convert(cx.b.load(F64, values, i), element), 0, i)


@lowers_call("numpy.linalg.eigvalsh")
def lower_eigvalsh(cx: Lowering, op: ir.Op, /, a: Any, UPLO: Any = "L") -> list[Array]:
    b, value = cx.b, _matrices(a)
    *batch, rows, columns = cx.array(value).shape
    n, element = evaluate(b, columns), Type.of(value.dtype)
    applies = all_of([cx.facts.equal(rows, columns), householder.fits(n, n)])
    takes(applies is not False and UPLO in ("L", "U"))
    source = cx.stored(value)
    [out] = allocate_results(cx, op, ([*batch, columns], value.dtype))

    def write(matrix: Matrix, target: Matrix) -> Condition:
        is_sound, values = householder.eigenvalues(b, element, n, matrix if UPLO == "L" else matrix.T)
        _store_doubles(cx, values, n, element, target)
        return is_sound

    arrays = [source, _as_rows(out, batch, columns)]
    run_or_call_numpy(cx, op, [out], arrays, rows * rows * (rows + 200), applies, write)
    return [out]


def _from_singular_values(
    cx: Lowering,
    op: ir.Op,
    argument: Any,
    summary: Callable[[Value, Index], Value] | None = None,
    *,
    only_greatest: bool = False,
) -> list[Array]:
    """All the values, or the one number that `summary` makes of them and their count."""
    b, value = cx.b, _matrices(argument)
    *batch, rows, columns = cx.array(value).shape
    count, element = cx.facts.minimum(rows, columns), Type.of(value.dtype)
    m, n = b.max(evaluate(b, rows), evaluate(b, columns)), evaluate(b, count)
    applies = all_of([householder.fits(m, n), only_greatest or n <= _MOST_SINGULAR_VALUES])
    takes(applies is not False)
    source = cx.stored(value)
    [out] = allocate_results(cx, op, (batch if summary else [*batch, count], value.dtype))

    def write(matrix: Matrix, target: Matrix) -> Condition:
        is_wide, down, across = b.compare("<", evaluate(b, rows), m), matrix.row_stride, matrix.column_stride
        tall = Matrix(matrix.pointer, b.select(is_wide, across, down), b.select(is_wide, down, across))
        is_sound, values = householder.singular_values(b, element, m, n, tall, only_greatest=only_greatest)
        if summary:
            b.store(b.convert(summary(values, n), element), target.pointer)
        else:
            _store_doubles(cx, values, n, element, target)
        return is_sound

    arrays = [source, _as_rows(out, batch, 1 if summary else count)]
    run_or_call_numpy(cx, op, [out], arrays, rows * columns * (count + 200), applies, write)
    return [out]


@lowers_call("numpy.linalg.svdvals")
def lower_svdvals(cx: Lowering, op: ir.Op, x: Any, /) -> list[Array]:
    return _from_singular_values(cx, op, x)


@lowers_call("numpy.linalg.svd")
def lower_svd(
    cx: Lowering, op: ir.Op, /, a: Any, full_matrices: Any = True, compute_uv: Any = True
) -> list[Array]:
    takes(compute_uv in (False, 0))
    return _from_singular_values(cx, op, a)


@lowers_call("numpy.linalg.norm", "numpy.linalg.matrix_norm")
def lower_norm(cx: Lowering, op: ir.Op, /, x: Any, ord: Any = None, axis: Any = None) -> list[Array]:
    b, ndim = cx.b, _matrices(x).ndim
    takes(ord in (2, -2, "nuc") and axis in (None, (-2, -1), (ndim - 2, ndim - 1)))

    def summary(values: Value, n: Index) -> Value:
        if ord != "nuc":
            return b.load(F64, values, 0 if ord == 2 else n - 1)
        total = b.variable(b.const(F64, 0))
        for i in b.range(0, n):
            total.set(total.get() + b.load(F64, values, i))
        return total.get()

    return _from_singular_values(cx, op, x, summary, only_greatest=ord == 2)


@lowers_call("numpy.linalg.cond")
def lower_cond(cx: Lowering, op: ir.Op, /, x: Any, p: Any = None) -> list[Array]:
    takes(p in (None, 2))
    return _from_singular_values(
        cx, op, x, lambda values, n: cx.b.load(F64, values, 0) / cx.b.load(F64, values, n - 1)
    )


@lowers_call("numpy.linalg.lstsq")
def lower_lstsq(cx: Lowering, op: ir.Op, /, a: Any, b: Any, rcond: Any = None) -> list[Array]:
    matrix, right = _matrices(a), operand_of(b, "f")
    takes(matrix.dtype == right.dtype == np.float64 and matrix.ndim == 2 and right.ndim <= 2)
    takes(rcond is None or rcond == -1 or (type(rcond) is float and 0 <= rcond <= _NEVER_CUTS))
    # The size of the residuals depends on the rank, so there could be no room for NumPy's.
    takes(
        len(op.results) == 4
        and not any(op.results[1] in used for used in cx.usage.liveness.last_use.values())
    )
    (rows, columns), (length, *sides) = cx.array(matrix).shape, cx.array(right).shape
    m, n, k = (evaluate(cx.b, size) for size in (rows, columns, product(sides)))
    is_small = householder.fits(m, n + k) & (n <= _MOST_SINGULAR_VALUES)
    applies = all_of([cx.facts.equal(rows, length), m >= n, n > 0, k > 0, is_small])
    takes(applies is not False)
    operands = [cx.contiguous(matrix), cx.contiguous(right)]
    count = cx.facts.minimum(rows, columns)
    x, rank, values = allocate_results(
        cx, op, ([columns, *sides], np.float64), None, ([], np.int32), ([count], np.float64)
    )

    def write() -> Condition:
        cx.b.store(cx.b.convert(cx.b.coerce(n, I64), I32), cx.address(rank))
        return householder.least_squares(cx.b, m, n, k, *map(cx.address, (*operands, x, values)))

    run_once_or_call_numpy(cx, op, [x, None, rank, values], rows * columns * (columns + 8), applies, write)
    return [x, cx.zeros(op.results[1].type), rank, values]
