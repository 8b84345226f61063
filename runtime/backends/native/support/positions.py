"""Scans over arrays of positions and over masks."""

from __future__ import annotations

from dy2st.runtime.backends.native.kernels.matrix import vector_steps
from dy2st.runtime.backends.native.llvm import BOOL, I8, I64, PTR, U64, Builder, Type, Value
from dy2st.runtime.backends.native.support.library import SupportLibrary

LIBRARY = SupportLibrary()


@LIBRARY.routine(I64, PTR, I64, I64)
def first_outside(b: Builder, positions: Value, count: Value, size: Value) -> Value:
    """The place of the first position that an axis of this size lacks, or -1."""
    lanes = b.lanes(I64)

    def is_outside(position: Value) -> Value:
        return b.convert(position + size, U64) >= b.convert(size * 2, U64)

    seen = b.variable(b.const(BOOL.vector(lanes), False))
    for start, mask in vector_steps(b, count, lanes):
        seen.set(seen.get() | is_outside(b.load(I64.vector(lanes), positions, start, mask)))
    with b.if_(b.reduce("or", seen.get()), likely=False):
        for place in b.range(0, count):
            with b.if_(is_outside(b.load(I64, positions, place))):
                b.ret(b.coerce(place, I64))
    return b.const(I64, -1)


def _count_lanes(b: Builder, truths: Value) -> Value:
    bits = b.bitcast(truths, Type.get("u", truths.type.lanes, 1))
    return b.convert(b.intrinsic("ctpop", bits), I64)


@LIBRARY.routine(I64, PTR, I64)
def count_true(b: Builder, mask: Value, size: Value) -> Value:
    count, lanes = b.variable(0), b.lanes(I8)
    for start, inside in vector_steps(b, size, lanes):
        count.set(count.get() + _count_lanes(b, b.load(BOOL.vector(lanes), mask, start, inside)))
    return count.get()


@LIBRARY.routine(None, PTR, I64, PTR, I64)
def list_true(b: Builder, mask: Value, size: Value, positions: Value, count: Value) -> None:
    """Store the places of the `count` true entries, without a branch on any."""
    filled, place = b.variable(0), b.variable(0)
    if b.target.has_avx512:
        lanes = b.lanes(I64)
        with b.while_(lambda: (filled.get() + lanes <= count) & (place.get() + lanes <= size)):
            truths, places = b.load(BOOL.vector(lanes), mask, place.get()), b.iota(lanes) + place.get()
            name = f"llvm.experimental.vector.compress.{places.type.suffix}"
            b.store(b.call_external(name, places.type, places, truths, places), positions, filled.get())
            filled.set(filled.get() + _count_lanes(b, truths))
            place.set(place.get() + lanes)
    with b.while_(lambda: (filled.get() < count) & (place.get() < size)):
        b.store(place.get(), positions, filled.get())
        filled.set(filled.get() + b.convert(b.load(BOOL, mask, place.get()), I64))
        place.set(place.get() + 1)
