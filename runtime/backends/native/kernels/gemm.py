"""Matrix-matrix products: register tiles, swept down panels of the right operand.

The right operand is copied to the stack, a panel at a time, unless it is as quick to read in place.
No copy outlives the call. Every element is summed in the same order on any number of threads.
"""

from __future__ import annotations

from collections.abc import Callable

from dy2st.runtime.backends.native.kernels.matrix import (
    Matrix,
    at_most,
    block_length,
    blocks,
    ceil_div,
    unravel,
    vector_steps,
)
from dy2st.runtime.backends.native.kernels.matvec import dot_products
from dy2st.runtime.backends.native.kernels.packing import pack
from dy2st.runtime.backends.native.kernels.threads import parallel_range
from dy2st.runtime.backends.native.kernels.tiles import (
    CHUNK_ROWS,
    multiply_panel,
    panel_width,
    with_panel_columns,
)
from dy2st.runtime.backends.native.llvm import Builder, Index, Type
from dy2st.runtime.records import dataclass

_PANEL_DEPTH = 512  # a panel then takes at most 128 KiB, and stays in the second-level cache
_TASK_ROWS = 96  # at least, to pay for the task's own copy of its panel
_MOST_TASK_ROWS = 384
_DEEPEST_THIN_END = 1 << 14
_WANTED_TASKS = 8
_NEAR_BYTES = 128 << 10  # an operand this small is cheap to read with any stride
_NEAREST_BYTES, _CACHED_BYTES = 16 << 10, 512 << 10


@dataclass(frozen=True)
class Operands:
    left: Matrix
    right: Matrix
    out: Matrix


def gemm(
    b: Builder,
    element: Type,
    m: Index,
    n: Index,
    k: Index,
    operands: Callable[[Index], Operands],
    batch: Index = 1,
    *,
    is_symmetric: bool = False,
) -> None:
    """`out = left @ right` for the operands of each item of a batch. Half of a symmetric one is copied."""
    lanes, width = b.lanes(element), panel_width(b, element)
    has_dots = not at_most(m, 64) and operands(0).left.column_stride == 1 and not is_symmetric
    thin = count_thin_columns(b, element, n, k) if has_dots else 0
    n -= thin
    panels = ceil_div(n, width)
    task_rows = _task_rows(m, panels * batch if isinstance(batch, int) else panels)
    row_blocks = ceil_div(m, task_rows)

    def write_task(task: Index) -> None:
        # A thread takes neighbouring tasks, so it reads only its own part of the larger operand.
        if isinstance(m, int) and at_most(n, m):
            item, row_block, panel = unravel(task, [batch, row_blocks, panels])
        else:
            item, panel, row_block = unravel(task, [batch, panels, row_blocks])
        first_row, first_column = row_block * task_rows, panel * width
        rows = block_length(b, m, first_row, task_rows)
        if is_symmetric:
            skipped = b.min(b.max(first_column - first_row, 0), rows)
            first_row, rows = first_row + skipped, rows - skipped
        sweep = _Sweep(b, element, m, k, operands(item), first_row, rows)

        def write_panel(columns: Index) -> None:
            for offset, count in blocks(b, columns, width if isinstance(columns, int) else lanes):
                sweep.write(first_column + offset, count)

        with b.if_(rows > 0):
            with_panel_columns(b, n, first_column, width, write_panel)
        if is_symmetric:
            sweep.mirror(first_column, width)
        if thin:
            with b.if_(first_column + width >= n):
                sweep.write_thin_end(n, thin)

    cycles = b.min(m, task_rows) * ceil_div(b.min(n, width), lanes) * k // 2
    parallel_range(b, batch * panels * row_blocks, cycles, write_task)


def count_thin_columns(b: Builder, element: Type, n: Index, k: Index) -> int:
    """The columns that would leave the last vector of each row nearly empty, if that matters."""
    lanes = b.lanes(element)
    if not (at_most(n, 16 * lanes) and at_most(k, _DEEPEST_THIN_END)):
        return 0
    return n % lanes if n > lanes and n % lanes <= lanes // 4 and k >= 16 * lanes else 0


def _depth_step(k: Index) -> int:
    return max(k, 1) if at_most(k, _PANEL_DEPTH) else _PANEL_DEPTH


def is_near(element: Type, k: Index, stride: Index) -> bool:
    """Whether an operand with this stride along `k` is cheap to read in place."""
    return at_most(_depth_step(k) * stride * element.size, _NEAR_BYTES)


def _task_rows(m: Index, panels: Index) -> int:
    """Rows are shared out only when there are too few panels to keep the threads busy."""
    if not isinstance(m, int):
        return _MOST_TASK_ROWS
    wanted = -(-_WANTED_TASKS // max(panels, 1)) if isinstance(panels, int) else 1
    count = max(min(wanted, m // _TASK_ROWS) // 2 * 2, -(-m // _MOST_TASK_ROWS))
    return -(-m // (count * 8)) * 8 if count > 1 else max(m, 1)


class _Sweep:
    """Writes the work of one task: some rows of the product, for one panel."""

    def __init__(
        self, b: Builder, element: Type, m: Index, k: Index, operands: Operands, first_row: Index, rows: Index
    ) -> None:
        self.b, self.element, self.m, self.k, self.operands = b, element, m, k, operands
        self.first_row, self.rows, self.lanes = first_row, rows, b.lanes(element)
        self.depth_step = _depth_step(k)
        self.buffer_rows = -(-self.depth_step // self.lanes) * self.lanes  # transposing writes whole squares
        self.panel = b.alloca(element, self.buffer_rows * panel_width(b, element), align=64)
        left = operands.left
        # A large transposed operand would use only a few bytes of each line and page.
        self.copies_left = left.row_stride == 1 and not is_near(element, k, left.column_stride)

    def write(self, first_column: Index, columns: Index) -> None:
        b, element = self.b, self.element
        out = self.operands.out.at(b, element, self.first_row, first_column)
        is_direct, width = out.column_stride == 1, panel_width(b, element)
        sums = out if is_direct else Matrix(b.alloca(element, _MOST_TASK_ROWS * width, align=64), width, 1)
        is_chunked = self.copies_left or not is_direct
        for first, depth in blocks(b, b.max(self.k, 1), self.depth_step):
            depth = b.min(depth, self.k)  # an empty sum still has to write its zeros
            right = self._right(first, depth, first_column, columns)
            for offset, rows in blocks(b, self.rows, CHUNK_ROWS) if is_chunked else [(0, self.rows)]:
                row, block = self.first_row + offset, sums.at(b, element, offset, 0)
                left = self._left(row, rows, first, depth)
                multiply_panel(
                    b, element, rows, columns, depth, left, right, block, all_rows=self.m, accumulate=first
                )
                if not is_direct:
                    with b.if_(first + depth >= self.k):
                        self._store_by_columns(block, rows, columns, out.at(b, element, offset, 0))

    def write_thin_end(self, first_column: Index, count: int) -> None:
        """These columns are dot products, taken while the rows of `left` are still in cache."""
        b, element, k, operands = self.b, self.element, self.k, self.operands
        assert isinstance(k, int)
        columns = Matrix(b.alloca(element, count * k, align=64), k, 1)
        for step in b.range(0, k):
            columns.T.store(b, operands.right.load(b, element.vector(count), step, first_column), step, 0)
        left = operands.left.at(b, element, self.first_row, 0)
        out = operands.out.at(b, element, self.first_row, first_column)
        dot_products(b, element, count, self.rows, k, columns, left.T, out.T)

    def mirror(self, first_column: Index, columns: int) -> None:
        """Copy the rows that lie below the diagonal's block, if any, to their places above it."""
        b, element, out = self.b, self.element, self.operands.out
        first = b.max(self.first_row, first_column + columns)
        for offset, rows in blocks(b, self.first_row + self.rows - first, CHUNK_ROWS):
            block, image = (each.at(b, element, first + offset, first_column) for each in (out, out.T))
            self._store_by_columns(block, rows, columns, image)

    def _store_by_columns(self, block: Matrix, rows: Index, columns: Index, out: Matrix) -> None:
        b, element = self.b, self.element
        flipped = Matrix(b.alloca(element, panel_width(b, element) * CHUNK_ROWS, align=64), CHUNK_ROWS, 1)
        pack(b, element, block.T, columns, rows, flipped)
        for column in b.range(0, columns):
            for row, mask in vector_steps(b, rows, self.lanes, compact=True):
                out.T.store(b, flipped.load(b, element.vector(self.lanes), column, row), column, row, mask)

    def _left(self, row: Index, rows: Index, first: Index, depth: Index) -> Matrix:
        left = self.operands.left.at(self.b, self.element, row, first)
        if not self.copies_left:
            return left
        buffer = Matrix(self.b.alloca(self.element, self.buffer_rows * CHUNK_ROWS, align=64), CHUNK_ROWS, 1)
        pack(self.b, self.element, left.T, depth, rows, buffer)
        return buffer.T

    def _right(self, first: Index, depth: Index, first_column: Index, columns: Index) -> Matrix:
        b, right = self.b, self.operands.right.at(self.b, self.element, first, first_column)
        padded = ceil_div(columns, self.lanes) * self.lanes if isinstance(columns, int) else self.lanes
        size = self.k * right.row_stride * self.element.size
        few_rows = 24 if at_most(size, _CACHED_BYTES) else 6
        if is_near(self.element, self.k, right.row_stride):
            few_rows = 64
        is_read_seldom = at_most(self.m, few_rows) or at_most(size, _NEAREST_BYTES)
        if right.column_stride == 1 and is_read_seldom and (b.target.has_masked_loads or columns == padded):
            return right
        buffer = Matrix(self.panel, padded, 1)
        pack(b, self.element, right, depth, columns, buffer)
        return buffer
