"""Python's and NumPy's objects, as generated code sees them through their C interfaces."""

from __future__ import annotations

from dy2st.runtime.backends.native.llvm import I8, I32, I64, PTR, Builder, Index, Value
from dy2st.runtime.backends.native.loader.interpreter import HEADER_WORDS, NDARRAY_SYMBOL
from dy2st.runtime.backends.native.support import blocks
from dy2st.runtime.backends.native.support.library import CORE

# Positions in words. Every object begins with a count of references and its type.
_REFERENCES, _TYPE = 0, 1
_TUPLE_ITEMS, _LIST_ITEMS = tuple.__basicsize__ // 8, 3
# PyArrayObject_fields, from NumPy's ndarraytypes.h. The rank and the flags are C ints.
DATA, RANK, DIMENSIONS, DESCRIPTOR, FLAGS, _HANDLER = 2, 3, 4, 7, 8, 11
C_CONTIGUOUS, _OWNS_DATA, ALIGNED, WRITEABLE = 0x1, 0x4, 0x100, 0x400
# PyDataMem_Handler: a name, a byte for the version, a word of context, and then the words of four functions.
_HANDLER_VERSION, _HANDLER_FUNCTIONS = 127, 17

_PY_EQ = 2
_NANOSECONDS_BETWEEN_TURNS = 20_000_000


def type_of(b: Builder, instance: Value) -> Value:
    return b.load(PTR, instance, _TYPE)


def ndarray_type(b: Builder) -> Value:
    return b.symbol(NDARRAY_SYMBOL)


def int_field(b: Builder, array: Value, word: int) -> Value:
    return b.convert(b.load(I32, array, 2 * word), I64)


def tuple_item(b: Builder, items: Value, position: Index) -> Value:
    return b.load(PTR, items, position + _TUPLE_ITEMS)


def length(b: Builder, sequence: Value) -> Value:
    """Of a list or a tuple."""
    return b.load(I64, sequence, HEADER_WORDS)


def items_of(b: Builder, sequence: Value) -> Value:
    """Where the items of what is exactly a list or a tuple begin."""
    items = b.variable(b.offset(sequence, I64, _TUPLE_ITEMS))
    with b.if_(type_of(b, sequence).eq(b.symbol("PyList_Type"))):
        items.set(b.load(PTR, sequence, _LIST_ITEMS))
    return items.get()


def are_equal(b: Builder, first: Value, second: Value) -> Value:
    """1 or 0, or -1 with an exception set."""
    return b.call_external("PyObject_RichCompareBool", I32, first, second, b.const(I32, _PY_EQ))


def set_tuple_item(b: Builder, items: Value, position: Index, item: Value) -> None:
    b.store(item, items, position + _TUPLE_ITEMS)


def retain(b: Builder, instance: Value) -> Value:
    b.call_external("Py_IncRef", None, instance)
    return instance


def discard(b: Builder, instance: Value) -> None:
    """Drop a reference, which may be null."""
    b.call_external("Py_DecRef", None, instance)


def _new_memory_handler(b: Builder) -> Value:
    """The capsule through which NumPy frees and resizes the arrays that programs return, or null."""
    handler = CORE.state(b, "handler", _HANDLER_FUNCTIONS + 4)
    b.store(b.const(I64, int.from_bytes(b"dy2st", "little")), handler)
    b.store(b.const(I8, 1), handler, _HANDLER_VERSION)
    routines = blocks.handler_malloc, blocks.handler_calloc, blocks.handler_realloc, blocks.handler_free
    for place, routine in enumerate(routines, _HANDLER_FUNCTIONS):
        b.store(routine.pointer(b), handler, place)
    return b.call_external("PyCapsule_New", PTR, handler, b.data(b"mem_handler\0"), b.const(PTR, 0))


@CORE.routine(PTR, PTR, PTR, I64, PTR, I32)
def wrap_block(b: Builder, block: Value, descriptor: Value, rank: Value, shape: Value, flags: Value) -> Value:
    """A new C-ordered ndarray that is one more owner of `block`, or null."""
    null, capsule = b.const(PTR, 0), CORE.state(b, "capsule", 1)
    with b.if_(b.load(PTR, capsule).eq(0), likely=False):
        b.store(_new_memory_handler(b), capsule)
    handler = b.load(PTR, capsule)
    with b.if_(handler.eq(0), likely=False):
        b.ret(null)
    layout = b.convert(rank, I32), shape, null, block
    array = b.call_external(
        "PyArray_NewFromDescr", PTR, ndarray_type(b), retain(b, descriptor), *layout, flags, null
    )
    with b.if_(array.ne(0)):
        b.store(b.load(I32, array, 2 * FLAGS) | _OWNS_DATA, array, 2 * FLAGS)
        b.store(retain(b, handler), array, _HANDLER)
        blocks.add_owners(b, block, 1)
    return array


@CORE.routine(PTR, PTR, PTR)
def keep_ndarray(b: Builder, slot: Value, array: Value) -> Value:
    """Hold an item of a tuple in `slot`, or a copy if anything else can reach its memory. May give null."""
    wanted = _OWNS_DATA | WRITEABLE
    is_alone = b.load(I32, array, _REFERENCES).eq(1) & (int_field(b, array, FLAGS) & wanted).eq(wanted)
    blocks.release_slots(b, slot, 1)
    with b.if_(is_alone):
        b.store(retain(b, array), slot)
    with b.else_():
        b.store(b.call_external("PyArray_NewCopy", PTR, array, b.const(I32, 0)), slot)
    b.store(b.const(I64, blocks.HOLDS_OBJECT), slot, 1)
    return b.load(PTR, slot)


@CORE.routine(None, PTR, PTR, I64)
def raise_error(b: Builder, raiser: Value, details: Value, count: Value) -> None:
    """Call `raiser`, which raises, with the bytes of some int64 values."""
    packed = b.call_external("PyBytes_FromStringAndSize", PTR, details, count * 8)
    with b.if_(packed.ne(0)):
        discard(b, b.call_external("PyObject_CallOneArg", PTR, raiser, packed))
        discard(b, packed)


@CORE.routine(I8, PTR)
def is_interrupted(b: Builder, last_turn: Value) -> Value:
    """Run signal handlers, and now and then give other threads a turn. Nonzero if a handler raised."""
    clock = b.alloca(I64, 2)
    b.call_external("timespec_get", I32, clock, b.const(I32, 1))
    now = b.load(I64, clock) * 10**9 + b.load(I64, clock, 1)
    waited = now - b.load(I64, last_turn)
    with b.if_((waited < 0) | (waited > _NANOSECONDS_BETWEEN_TURNS)):
        b.call_external("PyEval_RestoreThread", None, b.call_external("PyEval_SaveThread", PTR))
        b.store(now, last_turn)
    return b.convert(b.call_external("PyErr_CheckSignals", I32).ne(0), I8)
