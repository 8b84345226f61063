"""Matrix-matrix products: register tiles, swept down panels of the right operand.

A tile broadcasts single elements of the left operand, so that one is read in place whatever its
strides. The right operand is copied to the stack, a panel at a time, unless it is as quick to read
in place. No copy outlives the call. Every element is summed in the same order on any number of threads.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import TypeAlias

from dy2st.runtime.backends.native.kernels.matrix import (
    Matrix,
    at_most,
    block_length,
    blocks,
    ceil_div,
    transposed,
    vector_steps,
)
from dy2st.runtime.backends.native.kernels.shared import shared_function
from dy2st.runtime.backends.native.kernels.threads import parallel_for
from dy2st.runtime.backends.native.llvm import I64, PTR, Builder, Index, Type, Value

# Called with the first row, the rows, the first column and the columns of a block that is complete.
Finish: TypeAlias = Callable[[Index, Index, Index, Index], None]

PANEL_DEPTH = 512  # a panel then takes at most 128 KiB, and stays in the second-level cache
PARALLEL_WORK = 100_000  # vector multiply-adds, some 12 microseconds
_CHUNK_ROWS = 48  # a multiple of every usual tile height
_TASK_ROWS = 96  # at least, to pay for the task's own copy of its panel
_WANTED_TASKS = 8
_NEAR_BYTES = 128 << 10  # an operand this small is cheap to read with any stride


def no_finish(first_row: Index, rows: Index, first_column: Index, columns: Index) -> None:
    """Leave the block as it is."""


@dataclass(frozen=True)
class Panel:
    """Part of the right operand, and where to copy it: `buffer` has rows of whole vectors."""

    first_row: Index
    rows: Index
    first_column: Index
    columns: Index
    buffer: Matrix


@dataclass(frozen=True)
class Operands:
    """One product. `right` is a matrix, or writes the code that fills in a panel of one."""

    left: Matrix
    right: Matrix | Callable[[Panel], None]
    out: Matrix
    finish: Finish = no_finish


def gemm(
    b: Builder,
    element: Type,
    m: Index,
    n: Index,
    k: Index,
    operands: Callable[[Index], Operands],
    *,
    batch: Index = 1,
    depth_step: int = PANEL_DEPTH,
) -> None:
    """`out = left @ right` for the operands of each item of a batch. Rows of `out` are contiguous."""
    lanes = b.lanes(element)
    width = lanes * (4 if b.target.vector_registers == 32 else 2)
    panels = ceil_div(n, width)
    task_rows = _task_rows(m, panels * batch)
    row_blocks = ceil_div(m, task_rows)

    def write_task(task: Index) -> None:
        first_row = task % row_blocks * task_rows if row_blocks != 1 else 0
        task //= row_blocks
        first_column = task % panels * width if panels != 1 else 0
        rows = block_length(b, m, first_row, task_rows)
        sweep = _Sweep(b, element, m, k, depth_step, operands(task // panels), first_row, rows, width)
        if isinstance(n, int) and (n % width == 0 or n < width):
            sweep.write(first_column, min(n, width))
            return
        with b.if_(first_column + width <= n):
            sweep.write(first_column, width)
        with b.else_():
            if isinstance(n, int):
                sweep.write(first_column, n % width)
            else:
                for column, columns in blocks(b, n - first_column, lanes):
                    sweep.write(first_column + column, columns)

    work = m * ceil_div(n, lanes) * k * batch
    parallel_for(b, batch * panels * row_blocks, write_task, when=work >= PARALLEL_WORK)


def _task_rows(m: Index, panels: Index) -> int:
    """Rows are shared out only when there are too few panels to keep the threads busy."""
    if not isinstance(m, int):
        return 4 * _TASK_ROWS
    wanted = -(-_WANTED_TASKS // panels) if isinstance(panels, int) else 1
    if panels == 1 and m < 2 * _TASK_ROWS:
        return m
    count = max(min(wanted, m // _TASK_ROWS), 1)
    count -= count % 2 if count > 1 else 0
    return m if count == 1 else -(-m // (count * 8)) * 8


class _Sweep:
    """Writes the work of one task: some rows of the product, for one panel."""

    def __init__(
        self,
        b: Builder,
        element: Type,
        m: Index,
        k: Index,
        depth_step: int,
        operands: Operands,
        first_row: Index,
        rows: Index,
        width: int,
    ) -> None:
        self.b, self.element, self.m, self.k, self.operands = b, element, m, k, operands
        self.first_row, self.rows, self.lanes = first_row, rows, b.lanes(element)
        self.depth_step = min(k, depth_step) if isinstance(k, int) else depth_step
        self.buffer_rows = -(-self.depth_step // self.lanes) * self.lanes  # transposing writes whole squares
        self.panel = b.alloca(element, self.buffer_rows * width, align=64)

    def write(self, first_column: Index, columns: Index) -> None:
        """`columns` is a number, or else at most one vector."""
        b, element, operands = self.b, self.element, self.operands
        vectors = -(-columns // self.lanes) if isinstance(columns, int) else 1
        is_partial = columns != vectors * self.lanes
        options = element.vector(self.lanes), _tile_height(b, self.m, vectors), vectors, is_partial
        tiles = shared_function(b, _tiles, options, [I64, I64, I64, PTR, I64, I64, PTR, I64, PTR, I64, I64])

        for first, depth in blocks(b, b.max(self.k, 1), self.depth_step):
            depth = b.min(depth, self.k)  # an empty sum still has to write its zeros
            buffer = Matrix(self.panel, vectors * self.lanes, 1)
            right = self._right(Panel(first, depth, first_column, columns, buffer), is_partial)
            for offset, rows in self._chunks():
                row = self.first_row + offset
                left, out = (
                    self._left(row, rows, first, depth),
                    operands.out.at(b, element, row, first_column),
                )
                b.call(
                    tiles, rows, depth, columns, left.pointer, left.row_stride, left.column_stride,
                    right.pointer, right.row_stride, out.pointer, out.row_stride, first,
                )  # fmt: skip
                if operands.finish is not no_finish:
                    with b.if_(first + depth >= self.k):
                        operands.finish(row, rows, first_column, columns)

    def _chunks(self) -> Iterable[tuple[Index, Index]]:
        if self.operands.finish is no_finish and self._is_left_near():
            return [(0, self.rows)]
        return blocks(self.b, self.rows, _CHUNK_ROWS)

    def _is_left_near(self) -> bool:
        left = self.operands.left
        return left.row_stride != 1 or at_most(
            self.depth_step * left.column_stride * self.element.size, _NEAR_BYTES
        )

    def _left(self, row: Index, rows: Index, first: Index, depth: Index) -> Matrix:
        """A large transposed operand would use a few bytes of each line and page, so it is copied."""
        left = self.operands.left.at(self.b, self.element, row, first)
        if self._is_left_near():
            return left
        buffer = Matrix(self.b.alloca(self.element, self.buffer_rows * _CHUNK_ROWS, align=64), _CHUNK_ROWS, 1)
        pack(self.b, self.element, left.T, depth, rows, buffer)
        return buffer.T

    def _right(self, panel: Panel, is_partial: bool) -> Matrix:
        b, right = self.b, self.operands.right
        if not isinstance(right, Matrix):
            right(panel)
            return panel.buffer
        source = right.at(b, self.element, panel.first_row, panel.first_column)
        is_near = at_most(self.depth_step * right.row_stride * self.element.size, _NEAR_BYTES)
        is_read_seldom = at_most(self.m, 64 if is_near else 6)
        if right.column_stride == 1 and is_read_seldom and (b.target.has_masked_loads or not is_partial):
            return source
        pack(b, self.element, source, panel.rows, panel.columns, panel.buffer)
        return panel.buffer


def _tile_height(b: Builder, m: Index, vectors: int) -> int:
    """The tallest tile that fits the registers, unless a shorter one wastes much less at the end."""
    tallest = 8 if 9 * vectors < b.target.vector_registers else 6
    if not isinstance(m, int):
        return tallest
    if m <= tallest:
        return m
    return min(range(tallest, 3, -2), key=lambda height: -(-m // height) * (height + 0.5))


def _tiles(
    b: Builder,
    vector: Type,
    height: int,
    vectors: int,
    is_partial: bool,
    rows: Value,
    depth: Value,
    columns: Value,
    left: Value,
    left_row: Value,
    left_column: Value,
    right: Value,
    right_row: Value,
    out: Value,
    out_row: Value,
    accumulate: Value,
) -> None:
    element, lanes = vector.element, vector.lanes
    masks: list[Value | None] = [None] * vectors
    if is_partial:
        masks[-1] = b.first_lanes(columns - (vectors - 1) * lanes, lanes)
    right_masks = masks if b.target.has_masked_loads else [None] * vectors  # there the panel is padded
    cells = [(i, j) for i in range(height) for j in range(vectors)]

    for top in b.range(0, rows, height):
        # Past the end, a tile repeats the last row, and stores the same numbers to it again.
        tile_rows = [top, *(b.min(top + i, rows - 1) for i in range(1, height))]
        starts = [b.offset(left, element, row * left_row) for row in tile_rows]
        sums = {cell: b.variable(b.const(vector, 0)) for cell in cells}
        for step in b.range(0, depth):
            line, position = b.offset(right, element, step * right_row), step * left_column
            loaded = [b.load(vector, line, j * lanes, right_masks[j]) for j in range(vectors)]
            for i, start in enumerate(starts):
                factor = b.splat(b.load(element, start, position), lanes)
                for j in range(vectors):
                    sums[i, j].set(b.fma(factor, loaded[j], sums[i, j].get()))
        targets = [b.offset(out, element, row * out_row) for row in tile_rows]
        with b.if_(accumulate.ne(0)):
            for i, j in cells:
                sums[i, j].set(sums[i, j].get() + b.load(vector, targets[i], j * lanes, masks[j]))
        for i, j in cells:
            b.store(sums[i, j].get(), targets[i], j * lanes, masks[j])


def pack(b: Builder, element: Type, source: Matrix, rows: Index, columns: Index, buffer: Matrix) -> None:
    """Copy `source` to `buffer`, which has room for whole vectors along both axes."""
    vector = element.vector(b.lanes(element))
    if source.column_stride != 1 and source.row_stride == 1:
        function = shared_function(b, _pack_transposed, [vector], _PACK_PARAMETERS)
    else:
        function = shared_function(b, _pack_rows, [vector, source.column_stride == 1], _PACK_PARAMETERS)
    b.call(
        function,
        source.pointer,
        source.row_stride,
        source.column_stride,
        rows,
        columns,
        buffer.pointer,
        buffer.row_stride,
    )


_PACK_PARAMETERS = PTR, I64, I64, I64, I64, PTR, I64


def _pack_rows(
    b: Builder,
    vector: Type,
    is_contiguous: bool,
    pointer: Value,
    row_stride: Value,
    column_stride: Value,
    rows: Value,
    columns: Value,
    buffer: Value,
    buffer_row: Value,
) -> None:
    source = Matrix(pointer, row_stride, 1 if is_contiguous else column_stride)
    for row in b.range(0, rows):
        for column, mask in vector_steps(b, columns, vector.lanes):
            b.prefetch(source.at(b, vector, row + 16, column).pointer)
            b.store(source.load(b, vector, row, column, mask), buffer, row * buffer_row + column)


def _pack_transposed(
    b: Builder,
    vector: Type,
    pointer: Value,
    _: Value,
    column_stride: Value,
    rows: Value,
    columns: Value,
    buffer: Value,
    buffer_row: Value,
) -> None:
    lanes = vector.lanes
    for column in b.range(0, columns, lanes):
        starts = [
            b.offset(pointer, vector, b.min(column + i, columns - 1) * column_stride) for i in range(lanes)
        ]
        for row, mask in vector_steps(b, rows, lanes, compact=True):
            square = transposed(b, [b.load(vector, start, row, mask) for start in starts])
            for i, line in enumerate(square):
                b.store(line, buffer, (row + i) * buffer_row + column)
