"""Python's and NumPy's objects, as generated code sees them through their C interfaces."""

from __future__ import annotations

import ctypes
import functools
from typing import Any

import numpy as np

from dy2st.runtime.backends.native.llvm import I8, I32, I64, PTR, Builder, Index, Type, Value
from dy2st.runtime.backends.native.support import blocks
from dy2st.runtime.backends.native.support.library import CORE, immortal

# Positions in words. Every object begins with a count of references and its type.
HEADER_WORDS = 2
_REFERENCES, _TYPE = 0, 1
_TUPLE_ITEMS = tuple.__basicsize__ // 8
# PyArrayObject_fields, from NumPy's ndarraytypes.h. The rank and the flags are C ints.
DATA, RANK, DIMENSIONS, DESCRIPTOR, FLAGS, _HANDLER = 2, 3, 4, 7, 8, 11
C_CONTIGUOUS, _OWNS_DATA, ALIGNED, WRITEABLE = 0x1, 0x4, 0x100, 0x400
# Places in NumPy's table of functions, from __multiarray_api.h.
_NUMPY_FUNCTIONS = {
    "PyArray_Scalar": 60,
    "PyArray_NewCopy": 85,
    "PyArray_NewFromDescr": 94,
    "PyArray_EquivTypes": 182,
}

_NANOSECONDS_BETWEEN_TURNS = 20_000_000


def python_function(name: str, result: Any, *parameters: Any) -> Any:
    """A function of Python's C interface, with a signature that no other user of ctypes shares."""
    return ctypes.PYFUNCTYPE(result, *parameters)((name, ctypes.pythonapi))


def _numpy_address(name: str) -> int:
    unwrap = python_function("PyCapsule_GetPointer", ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)
    table = unwrap(np._core._multiarray_umath._ARRAY_API, None)  # type: ignore[attr-defined]
    return ctypes.c_uint64.from_address(table + 8 * _NUMPY_FUNCTIONS[name]).value


def call_numpy(b: Builder, name: str, result: Type, *arguments: Value) -> Value:
    b.module.imports[name] = functools.partial(_numpy_address, name)
    return b.call_external(name, result, *arguments)


class _Handler(ctypes.Structure):
    _fields_ = [("name", ctypes.c_char * 127), ("version", ctypes.c_uint8), ("words", ctypes.c_void_p * 5)]


@functools.cache
def memory_handler() -> object:
    """The capsule through which NumPy frees and resizes the arrays that programs return."""
    routines = blocks.handler_malloc, blocks.handler_calloc, blocks.handler_realloc, blocks.handler_free
    handler = immortal(_Handler(b"dy2st", 1, (None, *(routine.address() for routine in routines))))
    wrap = python_function("PyCapsule_New", ctypes.py_object, *[ctypes.c_void_p] * 3)
    return wrap(ctypes.addressof(handler), immortal(b"mem_handler"), None)


def type_of(b: Builder, instance: Value) -> Value:
    return b.load(PTR, instance, _TYPE)


def ndarray_type(b: Builder) -> Value:
    b.module.imports["dy2st.ndarray"] = lambda: id(np.ndarray)
    return b.symbol("dy2st.ndarray")


def int_field(b: Builder, array: Value, word: int) -> Value:
    return b.convert(b.load(I32, array, 2 * word), I64)


def tuple_item(b: Builder, items: Value, position: Index) -> Value:
    return b.load(PTR, items, position + _TUPLE_ITEMS)


def set_tuple_item(b: Builder, items: Value, position: Index, item: Value) -> None:
    b.store(item, items, position + _TUPLE_ITEMS)


def retain(b: Builder, instance: Value) -> Value:
    b.call_external("Py_IncRef", None, instance)
    return instance


def discard(b: Builder, instance: Value) -> None:
    """Drop a reference, which may be null."""
    b.call_external("Py_DecRef", None, instance)


@CORE.routine(PTR, PTR, PTR, I64, PTR, I32, PTR)
def wrap_block(
    b: Builder, block: Value, descriptor: Value, rank: Value, shape: Value, flags: Value, handler: Value
) -> Value:
    """A new C-ordered ndarray that is one more owner of `block`, or null."""
    null = b.const(PTR, 0)
    layout = b.convert(rank, I32), shape, null, block
    array = call_numpy(
        b, "PyArray_NewFromDescr", PTR, ndarray_type(b), retain(b, descriptor), *layout, flags, null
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
        b.store(call_numpy(b, "PyArray_NewCopy", PTR, array, b.const(I32, 0)), slot)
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
