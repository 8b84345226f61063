"""Order statistics: the element of a given rank in a line, without sorting the line."""

from __future__ import annotations

import math

from dy2st.runtime.backends.native.kernels.matrix import Matrix, vector_steps
from dy2st.runtime.backends.native.kernels.shared import shared_function
from dy2st.runtime.backends.native.llvm import BOOL, F64, I64, PTR, Builder, Index, Type, Value

# Whole vectors are read and written past the end of each of the two halves of the scratch space.
PADDING = 16
_RANKED = 16  # this few are compared each with each
_MOST_ROUNDS = 200  # only a line that was made to defeat the pivots needs more


def neighbours(
    b: Builder, element: Type, n: Index, line: Matrix, rank: Index, scratch: Value
) -> tuple[Value, Value, Value]:
    """Whether it succeeded, and as doubles the elements of this rank and the next, or the last twice.

    Both are NaN if any element is. `scratch` has room for `2 * (n + PADDING)` doubles.
    """
    lanes = b.lanes(F64) if line.column_stride == 1 else 1
    nans = b.variable(b.const(BOOL.vector(lanes), False))
    for start, mask in vector_steps(b, n, lanes, compact=True):
        loaded = b.convert(line.load(b, element.vector(lanes), 0, start, mask), F64)
        nans.set(nans.get() | loaded.ne(loaded))
        b.store(loaded, scratch, start)
    pair, has_nan = b.alloca(F64, 2), b.reduce("or", nans.get())
    for place in range(2):
        b.store(b.const(F64, math.nan), pair, place)
    with b.if_(~has_nan):
        b.call(shared_function(b, _select, [], [PTR, I64, I64, PTR]), scratch, n, rank, pair)
    lower, upper = b.load(F64, pair, 0), b.load(F64, pair, 1)
    return has_nan | lower.eq(lower), lower, b.select(b.compare("<", rank + 1, n), upper, lower)


def _select(b: Builder, scratch: Value, length: Value, wanted: Value, pair: Value) -> None:
    """Quickselect that keeps one side of each pivot, and does not branch on single elements."""
    items, spare = b.variable(scratch), b.variable(b.offset(scratch, F64, length + PADDING))
    n, rank, rounds = b.variable(length), b.variable(wanted), b.variable(0)
    above = b.variable(b.const(F64, math.inf))  # the least of those that were dropped for being greater
    with b.while_(lambda: n.get() > _RANKED):
        rounds.set(rounds.get() + 1)
        with b.if_(rounds.get() > _MOST_ROUNDS, likely=False):
            b.ret()
        lesser, greater = items.get(), spare.get()
        pivot = _pivot(b, lesser, n.get(), rounds.get())
        lesser_count, greater_count = _split(b, lesser, n.get(), pivot, greater)
        first_greater, is_lesser = n.get() - greater_count, rank.get() < lesser_count
        with b.if_(~is_lesser & (rank.get() < first_greater)):
            following = b.variable(pivot)
            with b.if_((rank.get() + 1).eq(first_greater)):
                following.set(above.get())
                for i in b.range(0, greater_count):
                    following.set(_least(b, b.load(F64, greater, i), following.get()))
            b.store(pivot, pair, 0)
            b.store(following.get(), pair, 1)
            b.ret()
        above.set(b.select(is_lesser, pivot, above.get()))
        items.set(b.select(is_lesser, lesser, greater))
        spare.set(b.select(is_lesser, greater, lesser))
        rank.set(b.select(is_lesser, rank.get(), rank.get() - first_greater))
        n.set(b.select(is_lesser, lesser_count, greater_count))

    is_item = b.first_lanes(n.get(), _RANKED)
    own = b.load(F64.vector(_RANKED), items.get())
    lesser_counts = b.variable(b.const(I64.vector(_RANKED), 0))
    for i in b.range(0, n.get()):
        lesser_counts.set(lesser_counts.get() + b.convert(own > b.load(F64, items.get(), i), I64))
    for place in range(2):
        candidates = b.select(is_item & (lesser_counts.get() <= rank.get() + place), own, -math.inf)
        found = b.select(rank.get() + place < n.get(), greatest_lane(b, candidates), above.get())
        b.store(found, pair, place)


def _least(b: Builder, x: Value, y: Value) -> Value:
    return b.select(x < y, x, y)


def greatest_lane(b: Builder, vector: Value) -> Value:
    """Of numbers that are not NaN."""
    while (half := vector.type.lanes // 2) > 1:
        low, high = (b.shuffle(vector, None, range(first, first + half)) for first in (0, half))
        vector = b.select(low > high, low, high)
    first, second = b.extract(vector, 0), b.extract(vector, 1)
    return b.select(first > second, first, second)


def _pivot(b: Builder, items: Value, n: Value, round: Value) -> Value:
    """The median of three elements, whose places change from round to round."""
    fractions = [(round * step) & 0xFFFF for step in (0x9E37, 0x2A09, 0xDB3D)]
    x, y, z = (b.load(F64, items, (fraction * n) >> 16) for fraction in fractions)
    low, high = _least(b, x, y), _least(b, b.select(x > y, x, y), z)
    return b.select(low > high, low, high)


def _split(b: Builder, items: Value, n: Value, pivot: Value, greater: Value) -> tuple[Value, Value]:
    """Move the lesser elements to the front, and the greater ones to `greater`. Gives both counts."""
    lanes = b.lanes(F64) if b.target.has_avx512 else 1
    counts = b.variable(0), b.variable(0)
    for start, mask in vector_steps(b, n, lanes):
        loaded = b.load(F64.vector(lanes), items, start)
        for count, side, belongs in zip(
            counts, (items, greater), (loaded < pivot, loaded > pivot), strict=True
        ):
            packed, taken = _compress(b, loaded, belongs if mask is None else belongs & mask)
            b.store(packed, side, count.get())
            count.set(count.get() + taken)
    return counts[0].get(), counts[1].get()


def _compress(b: Builder, x: Value, mask: Value) -> tuple[Value, Value]:
    """The chosen lanes at the front, and how many they are."""
    if x.type.lanes == 1:
        return x, b.convert(mask, I64)
    packed = b.call_external(f"llvm.x86.avx512.mask.compress.{x.type.suffix}", x.type, x, x, mask)
    return packed, b.intrinsic("ctpop", b.convert(b.bitcast(mask, Type.get("u", x.type.lanes, 1)), I64))
