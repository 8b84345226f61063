"""Matrix products: picks the kernel that suits the sizes and strides."""

from __future__ import annotations

from typing import Any

import numpy as np

from dy2st.runtime.backends.native.kernels import lanes
from dy2st.runtime.backends.native.kernels.gemm import Operands, gemm
from dy2st.runtime.backends.native.kernels.matrix import Matrix, at_most, vector_steps
from dy2st.runtime.backends.native.kernels.matvec import ROWS_AT_ONCE, dot_products, scaled_rows
from dy2st.runtime.backends.native.kernels.tiles import panel_width
from dy2st.runtime.backends.native.llvm import Builder, Index, Type, Value

__all__ = ["Matrix", "matmul", "numpy_is_faster"]

_TINY, _FEW_WEIGHTS = 8, 1 << 10
_MOST_DOTTED_ROWS = 20


def numpy_is_faster(dtype: np.dtype[Any], m: Index | None, n: Index | None, k: Index | None) -> bool:
    """BLAS wins on complex matrices, unless they are known to be small."""
    return dtype.kind == "c" and not (
        isinstance(m, int) and isinstance(n, int) and isinstance(k, int) and m * n * k <= 4096
    )


def matmul(
    b: Builder,
    dtype: np.dtype[Any],
    m: Index,
    n: Index,
    k: Index,
    left: Matrix,
    right: Matrix,
    out: Matrix,
    *,
    is_symmetric: bool = False,
) -> None:
    """`out[m, n] = left[m, k] @ right[k, n]`; `out` overlaps neither."""
    if m == 0 or n == 0:
        return
    left, right, out = _normalized(left, m, k), _normalized(right, k, n), _normalized(out, m, n)
    if dtype.kind != "f" or k == 0:
        _plain(b, dtype, m, n, k, left, right, out)
    elif (
        is_symmetric and isinstance(n, int) and n > panel_width(b, Type.of(dtype)) and out.column_stride == 1
    ):
        gemm(b, Type.of(dtype), m, n, k, lambda _: Operands(left, right, out), is_symmetric=True)
    elif m != 1 and (n == 1 or (out.column_stride != 1 and out.row_stride == 1)):
        _real(b, Type.of(dtype), n, m, k, right.T, left.T, out.T)
    else:
        _real(b, Type.of(dtype), m, n, k, left, right, out)


def _normalized(matrix: Matrix, rows: Index, columns: Index) -> Matrix:
    """The stride of an axis of length one means nothing, so call it contiguous."""
    return Matrix(
        matrix.pointer, 1 if rows == 1 else matrix.row_stride, 1 if columns == 1 else matrix.column_stride
    )


def _real(
    b: Builder,
    element: Type,
    m: Index,
    n: Index,
    k: Index,
    left: Matrix,
    right: Matrix,
    out: Matrix,
) -> None:
    has_dot_form = n == 1 or (right.row_stride == 1 and right.column_stride != 1)
    has_few_rows = m == 1 or (at_most(m, ROWS_AT_ONCE) and left.column_stride == 1)
    # Long dot products waste no lanes and need no copy, whatever the number of rows.
    is_small = at_most(m, _MOST_DOTTED_ROWS) and at_most(n, _MOST_DOTTED_ROWS)
    is_long = k >= (4 if is_small else 16) * b.lanes(element) if isinstance(k, int) else is_small
    is_deep = is_long and left.column_stride == 1
    deepest_unrolled = _TINY - 1 if has_dot_form and m == 1 else _TINY

    def write_gemm() -> None:
        gemm(b, element, m, n, k, lambda _: Operands(left, right, out))

    if at_most(m, _TINY) and at_most(n, _TINY) and at_most(k, deepest_unrolled):
        _unrolled(b, element.vector(n), m, k, left, right, out)
    elif has_dot_form and isinstance(m, int) and has_few_rows:
        dot_products(b, element, m, n, k, left, right, out)
    elif m == 1 and right.column_stride == 1 and out.column_stride == 1:
        scaled_rows(b, element, n, k, left, right, out)
    elif has_dot_form and isinstance(m, Value):
        with b.if_(m.eq(1)):  # as when decoding a token at a time
            dot_products(b, element, 1, n, k, left, right, out)
        with b.else_():
            with b.if_(m <= _MOST_DOTTED_ROWS if is_deep else False):
                if is_deep:
                    dot_products(b, element, m, n, k, left, right, out)
            with b.else_():
                write_gemm()
    elif (
        isinstance(m, Value)
        and right.column_stride == 1
        and out.column_stride == 1
        and not at_most(n * k, _FEW_WEIGHTS)
    ):
        with b.if_(m.eq(1)):  # as for a batch of one
            scaled_rows(b, element, n, k, left, right, out)
        with b.else_():
            write_gemm()
    elif has_dot_form and is_deep and at_most(m, _MOST_DOTTED_ROWS) and (m % b.lanes(element) or is_small):
        dot_products(b, element, m, n, k, left, right, out)
    elif has_dot_form and _is_cheaper_transposed(b, element, m, n, k):
        gemm(b, element, n, m, k, lambda _: Operands(right.T, left.T, out.T))
    else:
        write_gemm()


def _is_cheaper_transposed(b: Builder, element: Type, m: Index, n: Index, k: Index) -> bool:
    """For a few rows times large transposed weights: transpose the rows and the result instead."""
    if not (at_most(m, 128) and isinstance(n, int) and isinstance(k, int)):
        return False
    idle_lanes = -m % b.lanes(element)
    return idle_lanes <= 8 and min(n, k) >= 4 * m


def _unrolled(b: Builder, row_type: Type, m: int, k: int, left: Matrix, right: Matrix, out: Matrix) -> None:
    rows = [right.load(b, row_type, step, 0) for step in range(k)]
    for i in range(m):
        total = b.const(row_type, 0)  # as in BLAS, a sum of negative zeros is positive
        for step, row in enumerate(rows):
            total = b.fma(left.load(b, row_type.element, i, step), row, total)
        out.store(b, total, i, 0)


def _plain(
    b: Builder, dtype: np.dtype[Any], m: Index, n: Index, k: Index, left: Matrix, right: Matrix, out: Matrix
) -> None:
    """Any dtype and strides, a vector of each row of `out` at a time."""
    is_contiguous = right.column_stride == 1 and out.column_stride == 1 and n != 1
    count = b.lanes(lanes.part_type(dtype)) if is_contiguous else 1
    while count > 1 and at_most(n, count // 2):
        count //= 2
    for column, mask in vector_steps(b, n, count):
        for row in b.range(0, m):
            sums = [b.variable(part) for part in lanes.parts(lanes.constant(b, 0, dtype, count))]
            for step in b.range(0, k):
                x: Any = lanes.load_lanes(b, dtype, 1, left.pointer, left.index(row, step))
                y = lanes.load_lanes(b, dtype, count, right.pointer, right.index(step, column), mask)
                for total, part in zip(sums, lanes.parts(x & y if dtype.kind == "b" else x * y), strict=True):
                    total.set(total.get() | part if dtype.kind == "b" else total.get() + part)
            result = lanes.from_parts(*(total.get() for total in sums))
            lanes.store_lanes(b, result, out.pointer, out.index(row, column), mask)
