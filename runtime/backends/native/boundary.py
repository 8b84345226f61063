"""Cross between Python's objects and the arrays of generated code.

Inside native code a list is an array too: its items stacked, or packed by `support.ragged` if they may
differ in size.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from dy2st.runtime import ir
from dy2st.runtime.backends.native.arrays import Array, Buffer, Uniform, carrier
from dy2st.runtime.backends.native.kernels import lanes
from dy2st.runtime.backends.native.llvm import I64, PTR, Value
from dy2st.runtime.backends.native.loader.interpreter import HEADER_WORDS
from dy2st.runtime.backends.native.memory import is_tiny
from dy2st.runtime.backends.native.python_side import is_ragged as is_ragged
from dy2st.runtime.backends.native.python_side import to_array as to_array
from dy2st.runtime.backends.native.sizes import LARGEST_SIZE, evaluate
from dy2st.runtime.backends.native.support import objects
from dy2st.runtime.backends.native.workspace import Workspace


def stored_type(type: ir.Type) -> ir.ArrayType:
    if isinstance(type, ir.ArrayType):
        return type
    if is_ragged(type):
        return ir.ArrayType((None,), ir.INDEX.dtype)
    return ir.ArrayType((None, *type.item.shape), type.item.dtype)


def constant_scalar(cx: Workspace, number: np.ndarray[Any, Any]) -> Array:
    bits = number.view(carrier(number.dtype))[()]
    if number.dtype == ir.INDEX.dtype:
        return Array.of_size(int(bits))
    return Array((), Uniform(number.dtype, lanes.constant(cx.b, bits, bits.dtype)))


def constant_array(cx: Workspace, data: np.ndarray[Any, Any]) -> Array:
    """Tiny constants go into the code, where LLVM can fold them. Others are read where they are."""
    first = data.flat[:1] if data.size else np.zeros(1, data.dtype)
    elements = data.reshape(-1).view(f"V{data.itemsize}")
    if np.array_equal(elements[:1], elements[-1:]) and (elements == elements[:1]).all():
        return constant_scalar(cx, first.reshape(())).repeated(data.shape)
    if is_tiny(data.nbytes):
        return Array.at(cx.b.data(data.tobytes()), Buffer(is_owned=False), data.shape, data.dtype)
    return read_ndarray(cx, cx.frame.object(data), ir.ArrayType(data.shape, data.dtype))


def read_ndarray(cx: Workspace, ndarray: Value, type: ir.ArrayType, held_by: Buffer | None = None) -> Array:
    """Borrow an ndarray that is known to be C-ordered and of this type."""
    b = cx.b
    shape = [
        cx.facts.unknown(b.load(I64, b.load(PTR, ndarray, objects.DIMENSIONS), axis), 0, LARGEST_SIZE)
        if size is None
        else size
        for axis, size in enumerate(type.shape)
    ]
    buffer = Buffer(is_owned=False)
    array = Array.at(b.load(PTR, ndarray, objects.DATA), buffer, tuple(shape), type.dtype)
    if held_by is not None:
        array = array.borrowed_from([held_by])
    buffer.ndarray = array, ndarray
    return array


def new_scalar(cx: Workspace, value: ir.Value) -> Value:
    """A new NumPy scalar, or null."""
    b, number = cx.b, cx.scalar(value)
    if value.dtype == np.bool_:
        assert isinstance(number, Value)
        return objects.retain(b, b.select(number, cx.frame.object(np.True_), cx.frame.object(np.False_)))
    scalar = b.call_external("_PyObject_New", PTR, cx.frame.object(value.dtype.type))
    with b.if_(scalar.ne(0)):
        lanes.store_lanes(b, number, b.offset(scalar, I64, HEADER_WORDS))
    return scalar


def new_ndarray(cx: Workspace, array: Array, *, is_writeable: bool) -> Value:
    """A new ndarray that shares the heap block which `array` fills, or null."""
    frame = cx.frame
    shape = frame.integers([evaluate(cx.b, size) for size in array.shape])
    flags = objects.WRITEABLE if is_writeable else 0
    return objects.wrap_block(cx.b, array.load.pointer, frame.object(array.dtype), array.ndim, shape, flags)


def new_tuple(cx: Workspace, length: int) -> Value:
    """A tuple to be filled at once. The frame holds it, so that it is freed on an error."""
    items = cx.b.call_external("PyTuple_New", PTR, cx.b.const(I64, length))
    cx.frame.held_tuple.set(items)
    return cx.frame.checked(items)
