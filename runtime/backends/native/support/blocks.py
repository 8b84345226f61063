"""The allocator. Freed blocks are kept for reuse, up to a limit, since fresh pages are slow to touch.

A slot is two words: a block or null, and its capacity; or else a Python object, and `HOLDS_OBJECT`.
Every routine needs the GIL.
"""

from __future__ import annotations

from dy2st.runtime.backends.native.llvm import BOOL, I8, I32, I64, PTR, Builder, Value
from dy2st.runtime.backends.native.support.library import CORE

ALIGNMENT = 64
SLOT_WORDS = 2
HOLDS_OBJECT = -1
# The words just before a block.
_CAPACITY, _SIZE_CLASS, _NEXT_FREE, _OWNERS = -1, -2, -3, -4
_SIZE_CLASSES = 4 * 64
_LARGEST_BLOCK = 2**56
_MOST_KEPT = 64 << 20
# Before a block of this size is taken from the system, all that are kept go back to it.
_LARGE_BLOCK = 16 << 20
_HUGE_PAGES_FROM = 4 << 20  # as in NumPy
_PAGE, _MADV_HUGEPAGE = 4096, 14
_KEPT_BYTES = _SIZE_CLASSES


def _state(b: Builder) -> Value:
    """The first free block of each size class, and then the bytes that all of them hold."""
    return CORE.state(b, "free_lists", _SIZE_CLASSES + 1)


def _pop_free(b: Builder, size_class: Value, block: Value) -> None:
    state = _state(b)
    b.store(b.load(PTR, block, _NEXT_FREE), state, size_class)
    b.store(b.load(I64, state, _KEPT_BYTES) - b.load(I64, block, _CAPACITY), state, _KEPT_BYTES)


def _give_back(b: Builder, block: Value) -> None:
    b.call_external("free", None, b.offset(block, I8, -ALIGNMENT))


@CORE.routine(PTR, I64)
def take_block(b: Builder, size: Value) -> Value:
    """An aligned block of at least `size` bytes, or null. There are four sizes to each power of two."""
    null = b.const(PTR, 0)
    with b.if_((size < 0) | (size > _LARGEST_BLOCK)):
        b.ret(null)
    last = b.intrinsic("smax", size, ALIGNMENT) - 1
    shift = 61 - b.call_external("llvm.ctlz.i64", I64, last, b.const(BOOL, False))
    size_class, capacity = shift * 4 + (last >> shift), ((last >> shift) + 1) << shift
    kept = b.load(PTR, _state(b), size_class)
    with b.if_(kept.ne(0)):
        _pop_free(b, size_class, kept)
        b.store(b.const(I64, 1), kept, _OWNERS)
        b.ret(kept)
    with b.if_(capacity >= _LARGE_BLOCK):
        for other in b.range(0, _SIZE_CLASSES):
            with b.while_(lambda other=other: b.load(PTR, _state(b), other).ne(0)):  # type: ignore[misc]
                spare = b.load(PTR, _state(b), other)
                _pop_free(b, b.coerce(other, I64), spare)
                _give_back(b, spare)
    start = b.alloca(PTR)
    failed = b.call_external("posix_memalign", I32, start, b.const(I64, ALIGNMENT), capacity + ALIGNMENT)
    with b.if_(failed.ne(0)):
        b.ret(null)
    block = b.offset(b.load(PTR, start), I8, ALIGNMENT)
    if "linux" in b.target.triple:
        with b.if_(size >= _HUGE_PAGES_FROM):
            page = b.offset(block, I8, -b.convert(block, I64) & (_PAGE - 1))
            b.call_external("madvise", I32, page, size - _PAGE, b.const(I32, _MADV_HUGEPAGE))
    b.store(capacity, block, _CAPACITY)
    b.store(size_class, block, _SIZE_CLASS)
    b.store(b.const(I64, 1), block, _OWNERS)
    return block


def add_owners(b: Builder, block: Value, count: int) -> Value:
    """A block is shared only with ndarrays, so the program's own loops never count owners."""
    owners = b.load(I64, block, _OWNERS) + count
    b.store(owners, block, _OWNERS)
    return owners


@CORE.routine(None, PTR)
def drop_block(b: Builder, block: Value) -> None:
    with b.if_(block.ne(0)), b.if_(add_owners(b, block, -1).eq(0)):
        state, size_class = _state(b), b.load(I64, block, _SIZE_CLASS)
        kept = b.load(I64, state, _KEPT_BYTES) + b.load(I64, block, _CAPACITY)
        with b.if_(kept <= _MOST_KEPT):
            b.store(b.load(PTR, state, size_class), block, _NEXT_FREE)
            b.store(block, state, size_class)
            b.store(kept, state, _KEPT_BYTES)
        with b.else_():
            _give_back(b, block)


def empty_slot(b: Builder, slot: Value) -> None:
    b.store(b.const(PTR, 0), slot)
    b.store(b.const(I64, 0), slot, 1)


def fill_slot(b: Builder, slot: Value, block: Value) -> None:
    b.store(block, slot)
    b.store(b.load(I64, block, _CAPACITY), slot, 1)


@CORE.routine(None, PTR, I64)
def release_slots(b: Builder, slots: Value, count: Value) -> None:
    for number in b.range(0, count):
        slot = b.offset(slots, I64, number * SLOT_WORDS)
        with b.if_(b.load(I64, slot, 1).eq(HOLDS_OBJECT)):
            b.call_external("Py_DecRef", None, b.load(PTR, slot))
        with b.else_():
            drop_block(b, b.load(PTR, slot))
        empty_slot(b, slot)


@CORE.routine(PTR, PTR, I64, I64)
def reserve(b: Builder, slot: Value, size: Value, kept: Value) -> Value:
    """Make the slot hold `size` bytes, of which the first `kept` stay. Null means MemoryError is set."""
    with b.if_((b.load(I64, slot, 1) >= size) & b.load(PTR, slot).ne(0)):
        b.ret(b.load(PTR, slot))
    with b.if_(kept.eq(0)):
        release_slots(b, slot, 1)
    old, block = b.load(PTR, slot), take_block(b, size + kept)  # lists double, so appending is O(1)
    with b.if_(block.eq(0)):
        b.ret(b.call_external("PyErr_NoMemory", PTR))
    b.copy_bytes(block, old, kept)
    drop_block(b, old)
    fill_slot(b, slot, block)
    return block


# NumPy's memory handler (NEP 49) for the arrays that programs return.


@CORE.routine(PTR, PTR, I64)
def handler_malloc(b: Builder, context: Value, size: Value) -> Value:
    return take_block(b, size)


@CORE.routine(PTR, PTR, I64, I64)
def handler_calloc(b: Builder, context: Value, count: Value, itemsize: Value) -> Value:
    block = take_block(b, count * itemsize)
    with b.if_(block.ne(0)):
        b.zero_bytes(block, count * itemsize)
    return block


@CORE.routine(PTR, PTR, PTR, I64)
def handler_realloc(b: Builder, context: Value, old: Value, size: Value) -> Value:
    block = take_block(b, size)
    with b.if_(block.ne(0) & old.ne(0)):
        b.copy_bytes(block, old, b.min(size, b.load(I64, old, _CAPACITY)))
        drop_block(b, old)
    return block


@CORE.routine(None, PTR, PTR, I64)
def handler_free(b: Builder, context: Value, block: Value, size: Value) -> None:
    drop_block(b, block)
