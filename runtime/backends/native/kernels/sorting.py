"""Sorting short lines, and binary search. Neither branches on the data. NaN comes after every number."""

from __future__ import annotations

from dy2st.runtime.backends.native.kernels.floats import bits_of
from dy2st.runtime.backends.native.kernels.matrix import Matrix, vector_steps
from dy2st.runtime.backends.native.llvm import BOOL, I32, I64, Builder, Index, Type, Value

LONGEST = 128  # the work is quadratic, so beyond this NumPy's sort wins


def _key(b: Builder, x: Value) -> Value:
    """An integer that orders as x does. Both zeros share one, and so do all NaNs."""
    if x.type.kind != "f":
        return x if x.type.bits >= 32 else b.convert(x, I32)
    largest = (1 << x.type.bits - 1) - 1
    bits = bits_of(b, x + 0.0)
    return b.select(x.ne(x), largest, b.select(bits < 0, bits ^ largest, bits))


def sort_line(b: Builder, element: Type, n: Index, line: Matrix, out: Matrix, *, positions: bool) -> Value:
    """Stably sort a row of at most LONGEST elements, or write their `positions`. Gives whether any tie.

    Each element goes to its rank, which is found by comparing it with all the others.
    """
    key_type = _key(b, b.const(element, 0)).type
    vector = key_type.vector(b.lanes(key_type))
    keys, ranks = b.alloca(key_type, LONGEST, align=64), b.alloca(key_type, LONGEST, align=64)
    for start, mask in vector_steps(b, n, vector.lanes, compact=True):
        b.store(_key(b, line.load(b, element.vector(vector.lanes), 0, start, mask)), keys, start)

    has_tie = b.variable(b.const(BOOL, False))
    for start in b.range(0, n, vector.lanes):
        own = b.load(vector, keys, start)
        places = b.iota(vector.lanes, key_type) + b.convert(b.coerce(start, I64), key_type)
        smaller, earlier_equal = b.variable(b.const(vector, 0)), b.variable(b.const(vector, 0))
        for other in b.range(0, n):
            key = b.load(key_type, keys, other)
            is_earlier = places > b.convert(b.coerce(other, I64), key_type)
            smaller.set(smaller.get() + b.convert(own > key, key_type))
            earlier_equal.set(earlier_equal.get() + b.convert(own.eq(key) & is_earlier, key_type))
        b.store(smaller.get() + earlier_equal.get(), ranks, start)
        ties = earlier_equal.get().ne(0) & b.first_lanes(n - start, vector.lanes)
        has_tie.set(has_tie.get() | b.reduce("or", ties))

    for i in b.range(0, n):
        item = b.coerce(i, I64) if positions else line.load(b, element, 0, i)
        out.store(b, item, 0, b.convert(b.load(key_type, ranks, i), I64))
    return has_tie.get()


def search(b: Builder, n: Index, ordered: Matrix, value: Value, side: str) -> Value:
    """Where `value` would go in a sorted row, on the "left" or the "right" of its equals."""

    def goes_after(position: Index) -> Value:
        item = ordered.load(b, value.type, 0, position)
        if side == "left":
            return (item < value) | (value.ne(value) & item.eq(item))
        return (item <= value) | value.ne(value)

    low, length = b.variable(0), b.variable(n)
    with b.while_(lambda: length.get() > 1):
        half = length.get() >> 1
        middle = low.get() + half
        low.set(b.select(goes_after(middle), middle, low.get(), unpredictable=True))
        length.set(length.get() - half)
    with b.if_(n > 0):
        low.set(low.get() + b.convert(goes_after(low.get()), I64))
    return low.get()
