"""The innermost kernel of matrix products and convolutions: a tile of sums held in registers.

Each step loads a few vectors from a row of the right operand, and multiplies them by one broadcast
element from each row of the left operand, which can therefore have any strides.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Literal

from dy2st.runtime.backends.native.kernels.matrix import Matrix, blocks
from dy2st.runtime.backends.native.kernels.shared import shared_function
from dy2st.runtime.backends.native.llvm import I64, PTR, Builder, Index, Type, Value
from dy2st.runtime.records import dataclass

CHUNK_ROWS = 48  # a multiple of every usual tile height
_LINE_BYTES = 64
_CACHED_BYTES = 200 << 10
_PARAMETERS = I64, I64, I64, PTR, I64, I64, PTR, I64, PTR, I64, I64, PTR, I64, PTR


@dataclass(frozen=True)
class Taps:
    """A second axis to sum over: `count` pairs of offsets into the left and the right operand.

    With `row_offsets`, a table that replaces the left operand's row stride, it is the outer axis.
    """

    offsets: Value
    count: Index
    row_offsets: Value | None = None


def panel_width(b: Builder, element: Type) -> int:
    """The columns of the widest tile."""
    return b.lanes(element) * (4 if b.target.vector_registers == 32 else 2)


def with_panel_columns(
    b: Builder, n: Index, first: Index, width: int, write: Callable[[Index], None]
) -> None:
    """Call `write(columns)` for the panel at `first`, with a plain number whenever `n` is one."""
    if isinstance(n, int) and (n % width == 0 or n < width):
        write(min(n, width))
        return
    with b.if_(first + width <= n):
        write(width)
    with b.else_():
        write(n % width)


def multiply_panel(
    b: Builder,
    element: Type,
    rows: Index,
    columns: Index,
    depth: Index,
    left: Matrix,
    right: Matrix,
    out: Matrix,
    *,
    all_rows: Index,
    accumulate: Index = 0,
    taps: Taps | None = None,
) -> None:
    """`out = left @ right`, or `+=` if `accumulate` is not zero, for at most one panel of columns.

    `columns` is a number, or else at most one vector. `all_rows` is what `rows` is a part of.
    On a target without masked loads, the rows of `right` must be readable in whole vectors.
    """
    lanes, null = b.lanes(element), b.const(PTR, 0)
    vectors = -(-columns // lanes) if isinstance(columns, int) else 1
    order = "plain" if taps is None else "inner" if taps.row_offsets is None else "outer"
    shape = _height(b, all_rows, vectors), vectors, columns != vectors * lanes
    options = element.vector(lanes), *shape, order, _prefetch_interval(element, left, all_rows)
    taps = taps or Taps(null, 0)
    b.call(
        shared_function(b, _tiles, options, _PARAMETERS), rows, depth, columns,
        left.pointer, left.row_stride, left.column_stride, right.pointer, right.row_stride,
        out.pointer, out.row_stride, accumulate,
        taps.offsets, taps.count, null if taps.row_offsets is None else taps.row_offsets,
    )  # fmt: skip


def _prefetch_interval(element: Type, left: Matrix, rows: Index) -> int:
    """The steps that use up one cache line of each row of a large left operand; 0 for a small one.

    Its rows are often too short for the processor to learn to fetch them ahead.
    """
    size, stride = rows * left.row_stride * element.size, left.column_stride
    if not (isinstance(size, int) and isinstance(stride, int) and size > _CACHED_BYTES and stride > 0):
        return 0
    return 1 << (_LINE_BYTES // (stride * element.size)).bit_length() >> 1


def _height(b: Builder, rows: Index, vectors: int) -> int:
    """The tallest tile that fits the registers, unless a shorter one wastes much less at the end."""
    tallest = 8 if 9 * vectors < b.target.vector_registers else 6
    if not isinstance(rows, int):
        return tallest
    if rows <= (10 if vectors == 1 else tallest):  # one tile has more independent sums than two halves
        return rows
    return min(range(tallest, 3, -2), key=lambda height: -(-rows // height) * (height + 0.5))


def _tiles(
    b: Builder,
    vector: Type,
    height: int,
    vectors: int,
    is_partial: bool,
    order: Literal["plain", "inner", "outer"],
    prefetch_interval: int,
    *arguments: Value,
) -> None:
    rows, depth, columns, left, left_row, left_column, right, right_row, out, out_row = arguments[:10]
    accumulate, taps, tap_count, row_offsets = arguments[10:]
    element, lanes = vector.element, vector.lanes
    masks: list[Value | None] = [None] * vectors
    if is_partial:
        masks[-1] = b.first_lanes(columns - (vectors - 1) * lanes, lanes)
    right_masks = masks if b.target.has_masked_loads else [None] * vectors
    cells = [(i, j) for i in range(height) for j in range(vectors)]

    def strided() -> Iterator[tuple[Index, Index]]:
        if not prefetch_interval:
            for step in b.range(0, depth):
                yield step * left_column, step * right_row
            return
        for first, count in blocks(b, depth, prefetch_interval):
            for start in starts:
                b.prefetch(b.offset(start, element, first * left_column + height * left_row), 2)
            for step in b.range(first, first + count) if prefetch_interval > 1 else [first]:
                yield step * left_column, step * right_row

    def tabled() -> Iterator[tuple[Index, Index]]:
        for tap in b.range(0, tap_count):
            yield b.load(I64, taps, tap * 2), b.load(I64, taps, tap * 2 + 1)

    def steps() -> Iterator[tuple[Index, Index]]:
        outer, inner = (tabled, strided) if order == "outer" else (strided, tabled)
        for outer_left, outer_right in outer():
            for inner_left, inner_right in [(0, 0)] if order == "plain" else inner():
                yield outer_left + inner_left, outer_right + inner_right

    for top in b.range(0, rows, height):
        # Past the end, a tile repeats the last row, and stores the same numbers to it again.
        tile_rows = [top, *(b.min(top + i, rows - 1) for i in range(1, height))]
        offsets = [b.load(I64, row_offsets, row) if order == "outer" else row * left_row for row in tile_rows]
        starts = [b.offset(left, element, offset) for offset in offsets]
        sums = {cell: b.variable(b.const(vector, 0)) for cell in cells}
        for left_position, right_position in steps():
            line = b.offset(right, element, right_position)
            loaded = [b.load(vector, line, j * lanes, right_masks[j]) for j in range(vectors)]
            for i, start in enumerate(starts):
                factor = b.splat(b.load(element, start, left_position), lanes)
                for j in range(vectors):
                    sums[i, j].set(b.fma(factor, loaded[j], sums[i, j].get()))
        targets = [b.offset(out, element, row * out_row) for row in tile_rows]
        with b.if_(accumulate.ne(0)):
            for i, j in cells:
                sums[i, j].set(sums[i, j].get() + b.load(vector, targets[i], j * lanes, masks[j]))
        for i, j in cells:
            b.store(sums[i, j].get(), targets[i], j * lanes, masks[j])
