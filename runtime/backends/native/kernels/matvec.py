"""Products whose left operand has one row, or very few: the right one is read once, in memory order.

Loads set the pace here, and NumPy aligns arrays to only 16 bytes, so that each whole-line vector would
straddle two lines. Where it can, a kernel therefore starts its vectors a few lanes early, at a line.
That turns the lanes round but changes no sum, so results do not depend on where an array lies.

A matrix that outgrows the nearest cache is read in parts, which are whole lines of it whichever way it is
multiplied. Each product takes them in the opposite order to the last, and so starts on what is still cached.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator

from dy2st.runtime.backends.native.kernels.matrix import (
    Matrix,
    at_most,
    back_and_forth,
    block_length,
    ceil_div,
    lane_sums,
    vector_for,
    vector_steps,
)
from dy2st.runtime.backends.native.kernels.threads import parallel_for
from dy2st.runtime.backends.native.llvm import I64, Builder, Index, Type, Value

ROWS_AT_ONCE = 4
CACHED_BYTES = 40 << 10
_PARALLEL_BYTES = 400 << 10
_PART_BYTES = 24 << 10
_MOST_PARTS = 64
# Parts that each need a row of sums of their own.
_MOST_SUMMED_PARTS, _FEWEST_SUMMED_ROWS, _MOST_PARTIAL_BYTES = 16, 20, 256 << 10
_CHAINS = 8  # independent sums that keep two multiply-add units busy
_STREAMED_ROWS = 8
_FEWEST_SHIFTED_VECTORS = 4  # shifting costs one more vector


def _lanes_past_line(b: Builder, element: Type, matrix: Matrix, length: Index) -> Value | None:
    """How far each row, of this length, starts into a cache line; None if that cannot be used."""
    lanes, stride = b.lanes(element), matrix.row_stride
    if not (
        b.target.has_avx512
        and matrix.column_stride == 1
        and isinstance(stride, int)
        and isinstance(length, int)
    ):
        return None
    if stride % lanes or length % lanes or length < _FEWEST_SHIFTED_VECTORS * lanes:
        return None
    return b.convert(matrix.pointer, I64) >> element.size.bit_length() - 1 & lanes - 1


def _funnel(b: Builder, first: Value, second: Value, shift: Value) -> Value:
    """The lanes of `first` from `shift` on, and then those of `second`."""
    integers = first.type.with_kind("i")
    picks = b.iota(integers.lanes, integers.element) + b.convert(shift, integers)
    name = f"llvm.x86.avx512.vpermi2var.{'ps' if integers.bits == 32 else 'pd'}.512"
    return b.call_external(name, first.type, first, picks, second)


def _in_parts(
    b: Builder, lines: Index, step: Index, size: Index, write: Callable[[Index, Index, Index], None]
) -> None:
    """Call `write(part, first, count)` on runs of `step` lines of a matrix of `size` bytes, in any order."""
    parts = ceil_div(lines, step)

    def write_part(part: Index) -> None:
        write(part, part * step, block_length(b, lines, part * step, step))

    if at_most(size, _PARALLEL_BYTES - 1):
        for part in back_and_forth(b, parts):
            write_part(part)
    else:
        parallel_for(b, parts, write_part, when=size >= _PARALLEL_BYTES)


def dot_products(
    b: Builder,
    element: Type,
    m: Index,
    n: Index,
    k: Index,
    left: Matrix,
    right: Matrix,
    out: Matrix,
) -> None:
    """For a right operand whose columns are contiguous."""
    vector = vector_for(b, element, k)
    lanes = vector.lanes
    height = m if at_most(m, ROWS_AT_ONCE) else ROWS_AT_ONCE
    group = min(lanes, _CHAINS if m == 1 else b.target.vector_registers // 8)
    while at_most(n, group // 2):
        group //= 2
    # With few columns, the independent sums are taken from along k instead.
    ways = 1 if at_most(k, 8 * lanes) else max(_CHAINS // 2 // (height * group), 1)

    def write_tile(top: Index, column: Index, last: Index | None, shift: Value | None) -> None:
        rows = [b.min(top + i, m - 1) for i in range(height)]
        columns = [column + j if last is None else b.min(column + j, last) for j in range(group)]
        starts = [right.T.at(b, element, j, 0) for j in columns]
        sums = [[[b.variable(b.const(vector, 0)) for _ in range(ways)] for _ in starts] for _ in rows]

        def add_products(position: Index, mask: Value | None, way: int = 0) -> None:
            factors = [left.load(b, vector, row, position, mask) for row in rows]
            for j, start in enumerate(starts):
                loaded = start.load(b, vector, 0, position, mask)
                if m != height:  # the next columns arrive while the other rows are worked on
                    b.prefetch(start.at(b, element, group, position).pointer, 2)
                for i, factor in enumerate(factors):
                    sums[i][j][way].set(b.fma(factor, loaded, sums[i][j][way].get()))

        if shift is None:
            bulk = k - k % (ways * lanes) if ways > 1 else 0
            for position in b.range(0, bulk, ways * lanes):
                for way in range(ways):
                    add_products(position + way * lanes, None, way)
            for position, mask in vector_steps(b, k - bulk, lanes):
                add_products(bulk + position, mask)
        else:
            early = b.first_lanes(shift, lanes)
            add_products(-shift, ~early)
            for position in b.range(lanes, k, lanes):
                add_products(position - shift, None)
            add_products(k - shift, early)
        mask = None if last is None else b.first_lanes(last + 1 - column, group)
        for i, row in enumerate(rows):
            totals = [sum((way.get() for way in others), first.get()) for first, *others in sums[i]]
            out.store(b, lane_sums(b, totals), row, column, mask)

    def write(first: Index, count: Index) -> None:
        is_even = group == 1 or (isinstance(n, int) and n % group == 0)
        shift = _lanes_past_line(b, element, right.T, k) if ways == 1 and left.column_stride == 1 else None
        for column in b.range(first, first + count, group):
            for top in b.range(0, m, height):
                write_tile(top, column, None if is_even else n - 1, shift)

    size = n * k * element.size
    if at_most(size, CACHED_BYTES):
        write(0, n)
        return
    step: Index = 64
    if isinstance(k, int):
        step = (
            group
            if at_most(size, _PARALLEL_BYTES - 1)
            else ceil_div(_PART_BYTES // (k * element.size) + 1, 8) * 8
        )
    if isinstance(n, int):
        step = b.max(step, n // _MOST_PARTS // 8 * 8)
    _in_parts(b, n, step, size, lambda _, first, count: write(first, count))


def scaled_rows(
    b: Builder, element: Type, n: Index, k: Index, left: Matrix, right: Matrix, out: Matrix
) -> None:
    """For one row times a right operand whose rows, like that of `out`, are contiguous."""
    lanes, size = b.lanes(element), n * k * element.size
    if isinstance(n, int) and (parts := _count_summed_parts(n * element.size, k)) > 1:
        _sum_parts(b, element, n, k, parts, left, right, out)
    elif isinstance(n, int) and (n <= _CHAINS * lanes or at_most(size, _PARALLEL_BYTES - 1)):
        _sum_in_panels(b, element, n, k, left, right, out)
    else:

        def write_columns(_: Index, first: Index, count: Index) -> None:
            source = right.at(b, element, 0, first)
            shift = _lanes_past_line(b, element, source, n)
            _sum_in_memory(b, element, count, k, left, source, out.at(b, element, 0, first), shift)

        page = 4096 // element.size
        step = ceil_div(n, 2 * ceil_div(n, 2 * page) * lanes) * lanes if isinstance(n, int) else page // 2
        _in_parts(b, n, step, size, write_columns)


def _count_summed_parts(row_bytes: int, rows: Index) -> int:
    if not isinstance(rows, int) or rows * row_bytes <= CACHED_BYTES:
        return 1
    wanted = -(-rows * row_bytes // CACHED_BYTES) + 1
    most = min(_MOST_SUMMED_PARTS, rows // _FEWEST_SUMMED_ROWS, _MOST_PARTIAL_BYTES // row_bytes)
    return min(wanted, most) // 2 * 2


def _sum_parts(
    b: Builder, element: Type, n: int, k: Index, parts: int, left: Matrix, right: Matrix, out: Matrix
) -> None:
    """Each run of rows is summed on its own, and those sums are added in a fixed order."""
    lanes, step = b.lanes(element), ceil_div(k, parts)
    vector, pitch = element.vector(lanes), -(-n // lanes) * lanes
    partials = Matrix(b.alloca(element, parts * pitch, align=64), pitch, 1)

    def write_part(part: Index, first: Index, count: Index) -> None:
        factors, rows = left.at(b, element, 0, first), right.at(b, element, first, 0)
        _sum_in_panels(b, element, n, count, factors, rows, partials.at(b, element, part, 0))

    _in_parts(b, k, step, n * k * element.size, write_part)
    for column, mask in vector_steps(b, n, lanes):
        sums = [
            partials.load(b, vector, part, column, mask)
            for part in b.range(0, ceil_div(k, step), unroll=True)
        ]
        out.store(b, sum(sums[1:], sums[0]), 0, column, mask)


def _sum_in_panels(
    b: Builder, element: Type, n: int, k: Index, left: Matrix, right: Matrix, out: Matrix
) -> None:
    """Panels are as wide as the registers allow, and about equally so."""
    lanes = b.lanes(element)
    panels = -(-n // (lanes * (b.target.vector_registers * 3 // 4)))
    width = -(-n // (panels * lanes)) * lanes

    def write_panel(first: Index, columns: int) -> None:
        source, target = right.at(b, element, 0, first), out.at(b, element, 0, first)
        _sum_in_registers(b, element, columns, k, left, source, target)

    for first in b.range(0, n - n % width, width):
        write_panel(first, width)
    if n % width:
        write_panel(n - n % width, n % width)


def _sum_in_registers(
    b: Builder, element: Type, n: int, k: Index, left: Matrix, right: Matrix, out: Matrix
) -> None:
    lanes, shift = b.lanes(element), _lanes_past_line(b, element, right, n)
    vector = element.vector(lanes)
    masks = [b.first_lanes(n - start, lanes) if n - start < lanes else None for start in range(0, n, lanes)]
    ways = 1 if at_most(k, 8) else max(_CHAINS // len(masks), 1)
    load_masks = masks
    if shift is not None:
        early = b.first_lanes(shift, lanes)
        right, load_masks = right.at(b, element, 0, -shift), [~early, *masks[1:], early]
    sums = [[b.variable(b.const(vector, 0)) for _ in range(ways)] for _ in load_masks]

    def add_row(row: Index, way: int) -> None:
        factor = b.splat(left.load(b, element, 0, row), lanes)
        for j, mask in enumerate(load_masks):
            sums[j][way].set(b.fma(factor, right.load(b, vector, row, j * lanes, mask), sums[j][way].get()))

    bulk = k - k % ways if ways > 1 else k
    for row in b.range(0, bulk, ways):
        for way in range(ways):
            add_row(row + way, way)
    for row in b.range(bulk, k) if ways > 1 else ():
        add_row(row, 0)
    totals = [sum((other.get() for other in others), first.get()) for first, *others in sums]
    for j, mask in enumerate(masks):
        out.store(
            b, totals[j] if shift is None else _funnel(b, totals[j], totals[j + 1], shift), 0, j * lanes, mask
        )


def _sum_in_memory(
    b: Builder,
    element: Type,
    n: Index,
    k: Index,
    left: Matrix,
    right: Matrix,
    out: Matrix,
    shift: Value | None,
) -> None:
    """Sums stay in `out`, so that the matrix is read in long runs."""
    lanes = b.lanes(element)
    vector = element.vector(lanes)

    def steps() -> Iterator[tuple[Index, Value | None]]:
        if shift is None:
            yield from vector_steps(b, n, lanes, compact=True)
            return
        early = b.first_lanes(shift, lanes)
        yield -shift, ~early
        for column in b.range(lanes, n, lanes):
            yield column - shift, None
        yield n - shift, early

    b.zero_bytes(out.pointer, n * element.size)
    bulk = k - k % _STREAMED_ROWS
    for start, stop, height in ((0, bulk, _STREAMED_ROWS), (bulk, k, 1)):
        for row in b.range(start, stop, height):
            factors = [b.splat(left.load(b, element, 0, row + i), lanes) for i in range(height)]
            source = right.at(b, element, row, 0)
            for column, mask in steps():
                total = factors[0] * source.load(b, vector, 0, column, mask)
                for i in range(1, height):
                    total = b.fma(factors[i], source.load(b, vector, i, column, mask), total)
                out.store(b, out.load(b, vector, 0, column, mask) + total, 0, column, mask)
