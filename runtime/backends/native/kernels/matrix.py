"""Strided matrices in memory, and the loops that kernels walk them with."""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Sequence
from typing import TypeGuard

from dy2st.runtime.backends.native.llvm import I64, Builder, Index, Type, Value
from dy2st.runtime.records import dataclass

_WIDEST_SHUFFLED_STEP = 4  # up to here, whole vectors and a shuffle beat a gather or a scatter


@dataclass(frozen=True)
class Matrix:
    """Strides count elements. Only a stride that is the Python number 1 is known to be contiguous."""

    pointer: Value
    row_stride: Index
    column_stride: Index

    @property
    def T(self) -> Matrix:
        return Matrix(self.pointer, self.column_stride, self.row_stride)

    def index(self, row: Index, column: Index) -> Index:
        return row * self.row_stride + column * self.column_stride

    def at(self, b: Builder, element: Type, row: Index, column: Index) -> Matrix:
        """The part that starts at this row and column."""
        return Matrix(
            b.offset(self.pointer, element, self.index(row, column)), self.row_stride, self.column_stride
        )

    def lane_index(self, b: Builder, lanes: int, row: Index, column: Index) -> Index:
        """Where `lanes` elements along a row lie, in the form that loads and stores take."""
        first = self.index(row, column)
        return first if lanes == 1 or self.column_stride == 1 else b.iota(lanes) * self.column_stride + first

    def load(self, b: Builder, type: Type, row: Index, column: Index, mask: Value | None = None) -> Value:
        if self.column_stride != 1 and mask is None:  # quicker than a gather instruction
            return b.pack(
                [b.load(type.element, self.pointer, self.index(row, column + i)) for i in range(type.lanes)]
            )
        return b.load(type, self.pointer, self.lane_index(b, type.lanes, row, column), mask)

    def store(self, b: Builder, value: Value, row: Index, column: Index, mask: Value | None = None) -> None:
        if self.column_stride != 1 and mask is None:
            for lane in range(value.type.lanes):
                b.store(b.extract(value, lane), self.pointer, self.index(row, column + lane))
        else:
            b.store(value, self.pointer, self.lane_index(b, value.type.lanes, row, column), mask)


def ceil_div(size: Index, step: Index) -> Index:
    return (size + (step - 1)) // step


def at_most(size: Index, limit: int) -> TypeGuard[int]:
    """Whether `size` is known while compiling, and within `limit`."""
    return isinstance(size, int) and size <= limit


def blocks(b: Builder, size: Index, step: int) -> Iterator[tuple[Index, Index]]:
    """A loop over `size` items in blocks of `step`. Yields each block's start and length."""
    for start in b.range(0, size, step):
        yield start, block_length(b, size, start, step)


def block_length(b: Builder, size: Index, start: Index, step: Index) -> Index:
    if isinstance(size, int) and isinstance(step, int) and (size % step == 0 or size < step):
        return min(size, step)
    return b.min(size - start, step)


def back_and_forth(b: Builder, count: Index) -> Iterator[Index]:
    """A loop over `count` items, which runs the opposite way to the last such loop of the module."""

    def write_flip() -> Value:
        state = b.global_bytes(8).name
        flipped = b.emit(I64, f"load atomic i64, ptr {state} monotonic, align 8") ^ 1
        b.statement(f"store atomic {b.typed(flipped)}, ptr {state} monotonic, align 8")
        return flipped

    is_backward = b.call(b.helper(("flip",), I64, [], write_flip)).ne(0)
    for item in b.range(0, count):
        yield b.select(is_backward, count - 1 - item, item)


def vector_for(b: Builder, element: Type, length: Index) -> Type:
    """A whole register, or the narrowest vector that holds `length` elements if that is less."""
    lanes = b.lanes(element)
    while lanes > 2 and at_most(length, lanes // 2):
        lanes //= 2
    return element.vector(lanes)


def vector_steps(
    b: Builder, size: Index, lanes: int, *, compact: bool = False
) -> Iterator[tuple[Index, Value | None]]:
    """A loop over `size` items, a vector at a time. Yields each start and mask.

    The body is written twice, for whole vectors and for the rest; `compact` asks for one masked
    body, where masks are cheap.
    """
    rest = size % lanes if lanes > 1 else 0
    if compact and rest != 0 and b.target.has_avx512:
        for start in b.range(0, size, lanes):
            yield start, b.first_lanes(size - start, lanes)
        return
    for start in b.range(0, size - rest, lanes):
        yield start, None
    if rest != 0:
        with b.if_(rest > 0):
            yield size - rest, b.first_lanes(rest, lanes)


def transposed(b: Builder, rows: list[Value]) -> list[Value]:
    """Transpose a square of vectors, whose side is a power of two, by interleaving them repeatedly."""
    side, half = len(rows), len(rows) // 2
    low = [lane // 2 + lane % 2 * side for lane in range(side)]
    high = [lane + half for lane in low]
    for _ in range(side.bit_length() - 1):
        rows = [b.shuffle(rows[i], rows[i + half], picks) for i in range(half) for picks in (low, high)]
    return rows


def lane_sums(b: Builder, vectors: list[Value]) -> Value:
    """The vector whose lane i is the sum of `vectors[i]`. Their count is a power of two.

    Each step adds the two halves of every run of partial sums, so rotating the lanes changes nothing.
    """
    run = vectors[0].type.lanes
    while run > 1:
        run //= 2
        lower = [lane for lane in range(vectors[0].type.lanes * min(len(vectors), 2)) if not lane & run]
        upper = [lane + run for lane in lower]
        pairs = itertools.zip_longest(vectors[::2], vectors[1::2])
        vectors = [b.shuffle(x, y, lower) + b.shuffle(x, y, upper) for x, y in pairs]
    return vectors[0]


def unravel(index: Index, sizes: Sequence[Index]) -> list[Index]:
    """The coordinates of a flat index, in C order."""
    coordinates: list[Index] = []
    for size in reversed(sizes[1:]):
        coordinates.append(0 if size == 1 else index % size)
        index //= size
    return [0 if sizes[0] == 1 else index, *reversed(coordinates)] if sizes else []


def ravel(coordinates: Sequence[Index], sizes: Sequence[Index]) -> Index:
    index: Index = 0
    for coordinate, size in zip(coordinates, sizes, strict=True):
        index = index * size + coordinate
    return index


def load_every(
    b: Builder, vector: Type, pointer: Value, first: Index, step: int, start: Index, stop: Index
) -> Value:
    """Lane i is `pointer[first + i * step]` if that index is from `start` up to `stop`, and else zero."""
    if step > _WIDEST_SHUFFLED_STEP:
        indices = b.iota(vector.lanes) * step + first
        return b.load(vector, pointer, indices, (indices >= start) & (indices < stop))
    span = vector.lanes << (step - 1).bit_length()
    mask = b.first_lanes(stop - first, span) & ~b.first_lanes(start - first, span)
    return b.shuffle(
        b.load(vector.vector(span), pointer, first, mask), None, range(0, vector.lanes * step, step)
    )


def store_every(b: Builder, value: Value, pointer: Value, first: Index, step: int, mask: Value) -> None:
    """Store lane i, if `mask` holds for it, at `pointer[first + i * step]`."""
    lanes = value.type.lanes
    if step > _WIDEST_SHUFFLED_STEP:
        b.store(value, pointer, b.iota(lanes) * step + first, mask)
        return
    span = lanes << (step - 1).bit_length()
    picks = [lane // step if lane % step == 0 and lane // step < lanes else lanes for lane in range(span)]
    b.store(b.shuffle(value, None, picks), pointer, first, b.shuffle(mask, b.const(mask.type, False), picks))
