"""Products whose left operand has one row, or very few: the right one is read once, in memory order."""

from __future__ import annotations

from collections.abc import Callable

from dy2st.runtime.backends.native.kernels.gemm import Finish
from dy2st.runtime.backends.native.kernels.matrix import (
    Matrix,
    at_most,
    block_length,
    ceil_div,
    lane_sums,
    vector_steps,
)
from dy2st.runtime.backends.native.kernels.threads import parallel_for
from dy2st.runtime.backends.native.llvm import Builder, Index, Type, Value

_PARALLEL_BYTES = 400 << 10
_TASK_BYTES = 128 << 10
_CHAINS = 8  # independent sums that keep two multiply-add units busy
_STREAMED_ROWS = 8


def _share_columns(
    b: Builder, element: Type, n: Index, k: Index, step: int, write: Callable[[Index, Index], None]
) -> None:
    """Call `write(first, count)` on runs of `step` columns; a small product stays whole and inline."""
    size = n * k * element.size
    if at_most(size, _PARALLEL_BYTES - 1):
        write(0, n)
        return

    def write_task(task: Index) -> None:
        write(task * step, block_length(b, n, task * step, step))

    parallel_for(b, ceil_div(n, step), write_task, when=size >= _PARALLEL_BYTES)


def dot_products(
    b: Builder,
    element: Type,
    m: int,
    n: Index,
    k: Index,
    left: Matrix,
    right: Matrix,
    out: Matrix,
    finish: Finish,
) -> None:
    """For a right operand whose columns are contiguous."""
    lanes = b.lanes(element)
    while at_most(k, lanes // 2) and lanes > 2:
        lanes //= 2
    vector = element.vector(lanes)
    group = min(lanes, _CHAINS if m == 1 else b.target.vector_registers // 8)
    while at_most(n, group // 2):
        group //= 2
    # With few columns, the independent sums are taken from along k instead.
    ways = 1 if at_most(k, 8 * lanes) else max(_CHAINS // 2 // (m * group), 1)

    def write_group(column: Index, last: Index | None) -> None:
        columns = [column + j if last is None else b.min(column + j, last) for j in range(group)]
        starts = [right.T.at(b, element, j, 0) for j in columns]
        sums = [[[b.variable(b.const(vector, 0)) for _ in range(ways)] for _ in starts] for _ in range(m)]

        def add_products(position: Index, mask: Value | None, way: int) -> None:
            factors = [left.load(b, vector, i, position, mask) for i in range(m)]
            for j, start in enumerate(starts):
                loaded = start.load(b, vector, 0, position, mask)
                for i, factor in enumerate(factors):
                    sums[i][j][way].set(b.fma(factor, loaded, sums[i][j][way].get()))

        bulk = k - k % (ways * lanes) if ways > 1 else 0
        for position in b.range(0, bulk, ways * lanes):
            for way in range(ways):
                add_products(position + way * lanes, None, way)
        for position, mask in vector_steps(b, k - bulk, lanes):
            add_products(bulk + position, mask, 0)
        mask = None if last is None else b.first_lanes(last + 1 - column, group)
        for i in range(m):
            totals = [sum((way.get() for way in others), first.get()) for first, *others in sums[i]]
            result = b.reduce("add", totals[0]) if group == 1 else lane_sums(b, totals)
            out.store(b, result, i, column, mask)

    def write(first: Index, count: Index) -> None:
        is_even = group == 1 or (isinstance(n, int) and n % group == 0)
        for column in b.range(first, first + count, group):
            write_group(column, None if is_even else n - 1)
        finish(0, m, first, count)

    step = max(_TASK_BYTES // (k * element.size) // 16, 1) * 16 if isinstance(k, int) else 64
    _share_columns(b, element, n, k, step, write)


def scaled_rows(
    b: Builder, element: Type, n: Index, k: Index, left: Matrix, right: Matrix, out: Matrix, finish: Finish
) -> None:
    """For one row times a right operand whose rows, like that of `out`, are contiguous."""
    lanes = b.lanes(element)
    vector = element.vector(lanes)

    def write_in_registers(first: Index, columns: int) -> None:
        starts = range(0, columns, lanes)
        masks = [
            b.first_lanes(columns - start, lanes) if columns - start < lanes else None for start in starts
        ]
        ways = 1 if at_most(k, 8) else max(_CHAINS // len(starts), 1)
        sums = [[b.variable(b.const(vector, 0)) for _ in range(ways)] for _ in starts]

        def add_row(row: Index, way: int) -> None:
            factor = b.splat(left.load(b, element, 0, row), lanes)
            for start, mask, totals in zip(starts, masks, sums, strict=True):
                totals[way].set(
                    b.fma(factor, right.load(b, vector, row, first + start, mask), totals[way].get())
                )

        bulk = k - k % ways if ways > 1 else k
        for row in b.range(0, bulk, ways):
            for way in range(ways):
                add_row(row + way, way)
        for row in b.range(bulk, k) if ways > 1 else ():
            add_row(row, 0)
        for start, mask, (total, *others) in zip(starts, masks, sums, strict=True):
            out.store(b, sum((other.get() for other in others), total.get()), 0, first + start, mask)

    def write_streaming(first: Index, count: Index) -> None:
        """Sums stay in `out`, so that the matrix is read in long runs."""
        target = out.at(b, element, 0, first)
        b.zero_bytes(target.pointer, count * element.size)
        bulk = k - k % _STREAMED_ROWS
        for start, stop, height in ((0, bulk, _STREAMED_ROWS), (bulk, k, 1)):
            for row in b.range(start, stop, height):
                factors = [b.splat(left.load(b, element, 0, row + i), lanes) for i in range(height)]
                source = right.at(b, element, row, first)
                for column, mask in vector_steps(b, count, lanes, compact=True):
                    total = factors[0] * source.load(b, vector, 0, column, mask)
                    for i in range(1, height):
                        total = b.fma(factors[i], source.load(b, vector, i, column, mask), total)
                    target.store(b, target.load(b, vector, 0, column, mask) + total, 0, column, mask)
        finish(0, 1, first, count)

    width = _CHAINS * lanes
    if isinstance(n, int) and (n <= width or at_most(n * k * element.size, _PARALLEL_BYTES - 1)):
        for first in b.range(0, n - n % width, width):
            write_in_registers(first, width)
        if n % width:
            write_in_registers(n - n % width, n % width)
        finish(0, 1, 0, n)
        return
    page = 4096 // element.size
    step = -(-n // (2 * -(-n // (2 * page)) * lanes)) * lanes if isinstance(n, int) else page // 2
    _share_columns(b, element, n, k, step, write_streaming)
