"""Sorting short lines, and binary search. Neither branches on the data. NaN comes after every number."""

from __future__ import annotations

import math

from dy2st.runtime.backends.native.kernels.floats import bits_of
from dy2st.runtime.backends.native.kernels.matrix import Matrix, at_most, blocks, ceil_div, vector_steps
from dy2st.runtime.backends.native.kernels.threads import parallel_range
from dy2st.runtime.backends.native.llvm import (
    BOOL,
    I32,
    I64,
    Builder,
    Condition,
    Index,
    Type,
    Value,
    Variable,
)

SEARCH_CYCLES = 16
_SEARCHES_AT_ONCE = 4
_LONGEST = 256


def is_worthwhile(b: Builder, element: Type, lines: Index, n: Index, *, positions: bool) -> Condition:
    """The work is quadratic. Counted in vector comparisons, NumPy has a cost per call and per line."""
    comparisons = n * ceil_div(n, b.lanes(element if element.bits >= 32 else I32))
    numpy_per_line = 48 + (6 * n if positions else 0)
    return (n <= _LONGEST) & (lines * (comparisons - numpy_per_line) <= 6000)


def _key(b: Builder, x: Value) -> Value:
    """An integer that orders as x does. Both zeros share one, and so do all NaNs."""
    if x.type.kind != "f":
        return x if x.type.bits >= 32 else b.convert(x, I32)
    largest = (1 << x.type.bits - 1) - 1
    bits = bits_of(b, x + 0.0)
    return b.select(x.ne(x), largest, b.select(bits < 0, bits ^ largest, bits))


def sort_line(b: Builder, element: Type, n: Index, line: Matrix, out: Matrix, *, positions: bool) -> Value:
    """Stably sort a row that `is_worthwhile`, or write their `positions` and say if any tie.

    Each element goes to its rank, which is found by comparing it with all the others.
    """
    key_type = _key(b, b.const(element, 0)).type
    lanes = 4 * b.lanes(key_type)  # several registers share each broadcast
    while lanes > 2 and (at_most(n, lanes // 2) or (lanes > b.lanes(key_type) and at_most(n, 2 * lanes))):
        lanes //= 2
    vector, room = key_type.vector(lanes), -(-n // lanes) * lanes if isinstance(n, int) else _LONGEST
    keys, ranks = b.alloca(key_type, room + 1, align=64), b.alloca(key_type, room + 1, align=64)
    step = min(lanes, b.lanes(key_type))
    b.zero_bytes(keys, room * key_type.size)
    for start, mask in vector_steps(b, n, step, compact=True):
        loaded = line.load(b, element.vector(step), 0, start, mask)
        b.store(_key(b, loaded), keys, start)

    for start, count in blocks(b, n, lanes):
        own, rank = b.load(vector, keys, start), b.variable(b.const(vector, 0))
        # An equal element counts if it comes earlier, which differs by lane only within this block.
        for other in b.range(0, start):
            _count(b, rank, own >= b.load(key_type, keys, other))
        for offset in b.range(0, count):
            key, is_earlier = b.load(key_type, keys, start + offset), ~b.first_lanes(offset + 1, lanes)
            _count(b, rank, (own > key) | (own.eq(key) & is_earlier))
        for other in b.range(start + count, n):
            _count(b, rank, own > b.load(key_type, keys, other))
        b.store(rank.get(), ranks, start)

    for i in b.range(0, n):
        item = b.coerce(i, I64) if positions else line.load(b, element, 0, i)
        out.store(b, item, 0, b.convert(b.load(key_type, ranks, i), I64))
    has_tie = b.variable(b.const(BOOL, False))
    for i in b.range(1, n) if positions else ():
        lower, upper = (b.load(key_type, keys, out.load(b, I64, 0, place)) for place in (i - 1, i))
        has_tie.set(has_tie.get() | lower.eq(upper))
    return has_tie.get()


def _count(b: Builder, counts: Variable, condition: Value) -> None:
    counts.set(counts.get() + b.convert(condition, counts.type))


def search(
    b: Builder, element: Type, n: Index, ordered: Matrix, count: Index, keys: Value, out: Value, side: str
) -> None:
    """Write where each key would go in a sorted row, on the "left" or the "right" of its equals."""
    group = count if at_most(count, _SEARCHES_AT_ONCE) else _SEARCHES_AT_ONCE

    def write_group(number: Index) -> None:
        places = [b.min(number * group + i, count - 1) for i in range(group)]
        values = [b.load(element, keys, place) for place in places]
        for place, value, found in zip(places, values, bisect(b, n, ordered, values, side), strict=True):
            b.store(found, out, place)
            if element.kind == "f":
                with b.if_(value.ne(value), likely=False):
                    infinity = b.const(element, math.inf)
                    after_numbers = bisect(b, n, ordered, [infinity], "right")[0] if side == "left" else n
                    b.store(b.coerce(after_numbers, I64), out, place)

    if count != 0:
        parallel_range(b, ceil_div(count, group), group * SEARCH_CYCLES, write_group, inline=True)


def bisect(b: Builder, n: Index, ordered: Matrix, values: list[Value], side: str) -> list[Value]:
    """The searches advance together, so that their waits for memory overlap."""
    lows, length = [b.variable(0) for _ in values], b.variable(n)

    def goes_after(value: Value, position: Index) -> Value:
        return b.compare("<" if side == "left" else "<=", ordered.load(b, value.type, 0, position), value)

    with b.while_(lambda: length.get() > 1):
        half = length.get() >> 1
        for low, value in zip(lows, values, strict=True):
            middle = low.get() + half
            low.set(b.select(goes_after(value, middle), middle, low.get(), unpredictable=True))
        length.set(length.get() - half)
    with b.if_(n > 0):
        for low, value in zip(lows, values, strict=True):
            low.set(low.get() + b.convert(goes_after(value, low.get()), I64))
    return [low.get() for low in lows]
