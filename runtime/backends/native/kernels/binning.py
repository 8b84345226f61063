"""Histograms and linear interpolation: both find the interval in which each element lies."""

from __future__ import annotations

import math

import numpy as np

from dy2st.runtime.backends.native.kernels.matrix import Matrix, blocks, vector_steps
from dy2st.runtime.backends.native.kernels.selection import greatest_lane
from dy2st.runtime.backends.native.kernels.sorting import bisect
from dy2st.runtime.backends.native.llvm import BOOL, F64, I64, Builder, Index, Type, Value

EXACT_INTEGERS = 2.0**53
_BLOCK = 64


def all_in_order(b: Builder, element: Type, n: Index, items: Value, relation: str) -> Value:
    """Whether each element has this relation to the next."""
    vector = element.vector(b.lanes(F64))
    holds = b.variable(b.const(BOOL.vector(vector.lanes), True))
    for start, mask in vector_steps(b, b.max(n - 1, 0), vector.lanes, compact=True):
        ordered = b.compare(relation, *(b.load(vector, items, start + shift, mask) for shift in (0, 1)))
        holds.set(holds.get() & (ordered if mask is None else ordered | ~mask))
    return b.reduce("and", holds.get())


def extremes(b: Builder, element: Type, n: Index, items: Value) -> tuple[Value, Value]:
    """The least and the greatest element as doubles. NaN counts as an infinite greatest."""
    lanes = 2 * b.lanes(F64)
    negated_least, greatest = (b.variable(b.const(F64.vector(lanes), -math.inf)) for _ in range(2))
    for start, mask in vector_steps(b, n, lanes):
        x = b.convert(b.load(element.vector(lanes), items, start, mask), F64)
        for extreme, own in ((negated_least, -x), (greatest, b.select(x.ne(x), math.inf, x))):
            wins = own > extreme.get()
            extreme.set(b.select(wins if mask is None else wins & mask, own, extreme.get()))
    return -greatest_lane(b, negated_least.get()), greatest_lane(b, greatest.get())


def even_edges(b: Builder, type: Type, first: Value, last: Value, bins: Index, edges: Value) -> Value:
    """Store `linspace(first, last, bins + 1)` as `type`. Says if rounding leaves the bins nearly even."""
    step = (last - first) / b.convert(b.coerce(bins, I64), first.type)
    for i in b.range(0, bins):
        b.store(b.convert(b.convert(b.coerce(i, I64), first.type) * step + first, type), edges, i)
    b.store(b.convert(last, type), edges, bins)
    limits, reach = np.finfo(type.dtype), b.intrinsic("fabs", first) + b.intrinsic("fabs", last)
    is_wide = (step > reach * float(8 * limits.eps)) & (step > float(limits.tiny / limits.eps))
    return is_wide & (reach < min(float(limits.max), EXACT_INTEGERS))


def _tally(b: Builder, counts: Value, bin: Value, weights: Value | None, item: Index) -> None:
    amount = b.const(I64, 1) if weights is None else b.load(F64, weights, item)
    b.store(b.load(amount.type, counts, bin) + amount, counts, bin)


def count_even(
    b: Builder,
    element: Type,
    n: Index,
    items: Value,
    weights: Value | None,
    type: Type,
    bins: Index,
    edges: Value,
    counts: Value,
) -> None:
    """Add to `counts`, for `even_edges`. The last bin holds both of its edges."""

    def edge(place: Index) -> Value:
        return b.convert(b.load(type, edges, place), F64)

    first, last, lanes = edge(0), edge(bins), b.lanes(F64)
    scale, guesses = b.convert(b.coerce(bins, I64), F64) / (last - first), b.alloca(I64, _BLOCK, align=64)
    for block, length in blocks(b, n, _BLOCK):
        for start, mask in vector_steps(b, length, lanes, compact=True):
            x = b.convert(b.load(element.vector(lanes), items, block + start, mask), F64)
            guess = b.convert(b.select((x >= first) & (x <= last), (x - first) * scale, -1), I64)
            b.store(b.intrinsic("smin", guess, bins - 1), guesses, start)
        for i in b.range(0, length):
            bin, x = b.variable(b.load(I64, guesses, i)), b.convert(b.load(element, items, block + i), F64)
            with b.if_(bin.get() >= 0, likely=True):
                is_below, is_above = x < edge(bin.get()), x >= edge(bin.get() + 1)
                with b.if_(is_below | is_above, likely=False):
                    bin.set(b.min(bin.get() + b.select(is_below, -1, 1), bins - 1))
                _tally(b, counts, bin.get(), weights, block + i)


def count_between(
    b: Builder, element: Type, n: Index, items: Value, bins: Index, edges: Value, counts: Value
) -> None:
    """Add to `counts`, for any ordered doubles as edges."""
    first, last = b.load(F64, edges, 0), b.load(F64, edges, bins)
    for i in b.range(0, n):
        x = b.convert(b.load(element, items, i), F64)
        with b.if_((x >= first) & (x <= last), likely=True):
            [after] = bisect(b, bins, Matrix(edges, 0, 1), [x], "right")
            _tally(b, counts, after - 1, None, i)


def to_density(b: Builder, counted: Type, type: Type, bins: Index, edges: Value, counts: Value) -> None:
    """Overwrite the counts with doubles."""
    total = b.variable(b.const(counted, 0))
    for i in b.range(0, bins):
        total.set(total.get() + b.load(counted, counts, i))
    for i in b.range(0, bins):
        width = b.convert(b.load(type, edges, i + 1) - b.load(type, edges, i), F64)
        b.store(b.convert(b.load(counted, counts, i), F64) / width / b.convert(total.get(), F64), counts, i)


def interpolate(
    b: Builder, count: Index, keys: Value, n: Index, xs: Value, ys: Value, ends: list[Value], out: Value
) -> Value:
    """`np.interp` on doubles, for two or more rising points. Says that no result is NaN.

    The points tend to be evenly spaced, so a vector of keys first tries the intervals that this implies.
    """
    lanes = b.lanes(F64)
    lowest, highest, final = b.load(F64, xs, 0), b.load(F64, xs, n - 1), b.load(F64, ys, n - 1)
    scale = b.convert(b.coerce(n - 1, I64), F64) / (highest - lowest)
    is_sound = b.variable(b.const(BOOL.vector(lanes), True))
    scale = b.select(scale < math.inf, scale, 0)

    def picked(table: Value, places: list[Value], shift: int) -> Value:
        return b.pack([b.load(F64, table, place + shift) for place in places])  # quicker than a gather

    for start in b.range(0, count, lanes):
        mask = b.first_lanes(count - start, lanes)
        key = b.load(F64.vector(lanes), keys, start, mask)
        x = b.select((key > lowest) & (key < highest), key, lowest)
        guess = b.convert(b.select(scale > 0, (x - lowest) * scale, 0), I64)
        intervals = [b.variable(b.min(b.extract(guess, lane), n - 2)) for lane in range(lanes)]
        x0, x1 = (b.variable(picked(xs, [each.get() for each in intervals], shift)) for shift in (0, 1))
        with b.if_(~b.reduce("and", (x >= x0.get()) & (x < x1.get()))):
            found = bisect(b, n, Matrix(xs, 0, 1), [b.extract(x, lane) for lane in range(lanes)], "right")
            for interval, after in zip(intervals, found, strict=True):
                interval.set(after - 1)
            for shift, side in enumerate((x0, x1)):
                side.set(picked(xs, found, shift - 1))
        y0, y1 = (picked(ys, [each.get() for each in intervals], shift) for shift in (0, 1))
        y = b.select(x.eq(x0.get()), y0, (y1 - y0) / (x1.get() - x0.get()) * (x - x0.get()) + y0)
        y = b.select(
            key < lowest, ends[0], b.select(key > highest, ends[1], b.select(key.eq(highest), final, y))
        )
        is_sound.set(is_sound.get() & y.eq(y) & key.eq(key))
        b.store(y, out, start, mask)
    return b.reduce("and", is_sound.get())
