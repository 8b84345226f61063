"""Check a call's arguments against a table that describes the program's inputs."""

from __future__ import annotations

from collections.abc import Callable, Sequence

import numpy as np

from dy2st.runtime.backends.native.llvm import I8, I32, I64, PTR, Builder, Index, Value
from dy2st.runtime.backends.native.loader.interpreter import HEADER_WORDS
from dy2st.runtime.backends.native.sizes import LARGEST_SIZE
from dy2st.runtime.backends.native.support import objects
from dy2st.runtime.backends.native.support.library import CORE, expect
from dy2st.runtime.backends.native.support.objects import tuple_item
from dy2st.runtime.ir import ArrayType

# An entry of the table: these words, and then the sizes, with -1 for any. Types are places among the
# program's objects; so is the dtype.
_DTYPE, _SCALAR_TYPE, _TWIN_SCALAR_TYPE, _PYTHON_TYPE, _ITEMSIZE, _FLAGS, _RANK, _SIZES = range(8)
# What is found for each argument: where its elements begin and end, and room for a Python number.
FOUND_WORDS = 4
_BEGIN, _END, _NUMBER = range(3)
_PYTHON_TYPES = {np.dtype(np.int64): int} | {np.dtype(kind): kind for kind in (bool, float, complex)}


def describe(wanted: ArrayType, is_written: bool, place_of: Callable[[object], int]) -> list[int]:
    dtype = wanted.dtype
    # C's long and long long may be one dtype with two scalar types.
    twins = [np.dtype(code).type for code in "ilqILQ" if np.dtype(code) == dtype] or [dtype.type]
    scalars: Sequence[object] = [twins[0], twins[-1], _PYTHON_TYPES.get(dtype)]
    if wanted.shape or is_written:
        scalars = [None] * 3
    flags = objects.C_CONTIGUOUS | objects.ALIGNED | (objects.WRITEABLE if is_written else 0)
    sizes = [-1 if size is None else min(size, LARGEST_SIZE + 1) for size in wanted.shape]
    return [*map(place_of, [dtype, *scalars]), dtype.itemsize, flags, wanted.ndim, *sizes]


def _read_array(b: Builder, array: Value, entry: Value, known: Value, found: Value) -> None:
    rank, flags = b.load(I64, entry, _RANK), b.load(I64, entry, _FLAGS)
    has_flags = (objects.int_field(b, array, objects.FLAGS) & flags).eq(flags)
    expect(b, objects.int_field(b, array, objects.RANK).eq(rank) & has_flags)
    dtypes = b.load(PTR, array, objects.DESCRIPTOR), tuple_item(b, known, b.load(I64, entry, _DTYPE))
    with b.if_(dtypes[0].ne(dtypes[1]), likely=False):
        expect(b, b.call_external("PyArray_EquivTypes", I8, *dtypes).ne(0))
    extent = b.variable(b.load(I64, entry, _ITEMSIZE))
    for axis in b.range(0, rank):
        size = b.load(I64, b.load(PTR, array, objects.DIMENSIONS), axis)
        wanted = b.load(I64, entry, axis + _SIZES)
        expect(b, (size.eq(wanted) | (wanted < 0)) & (size <= LARGEST_SIZE))
        extent.set(extent.get() * size)
    data = b.load(PTR, array, objects.DATA)
    b.store(data, found, _BEGIN)
    b.store(b.offset(data, I8, extent.get()), found, _END)


def _read_scalar(b: Builder, scalar: Value, entry: Value, known: Value, found: Value) -> None:
    """NumPy's scalars, and Python's floats and complexes, hold their value just after the header."""
    kind, number = objects.type_of(b, scalar), b.offset(found, I64, _NUMBER)
    columns = _SCALAR_TYPE, _TWIN_SCALAR_TYPE, _PYTHON_TYPE
    first, second, third = (kind.eq(tuple_item(b, known, b.load(I64, entry, column))) for column in columns)
    expect(b, first | second | third)
    with b.if_(kind.eq(b.symbol("PyLong_Type")) | kind.eq(b.symbol("PyBool_Type"))):
        overflow = b.alloca(I32)
        b.store(b.call_external("PyLong_AsLongLongAndOverflow", I64, scalar, overflow), number)
        expect(b, b.load(I32, overflow).eq(0))
        b.store(number, found, _BEGIN)
    with b.else_():
        b.store(b.offset(scalar, I64, HEADER_WORDS), found, _BEGIN)
    b.store(b.load(PTR, found, _BEGIN), found, _END)


def _span(b: Builder, found: Value, number: Index) -> tuple[Value, Value]:
    return b.load(I64, found, number * FOUND_WORDS + _BEGIN), b.load(I64, found, number * FOUND_WORDS + _END)


@CORE.routine(I8, PTR, I64, PTR, PTR, PTR)
def read_arguments(
    b: Builder, arguments: Value, count: Value, table: Value, known: Value, found: Value
) -> Value:
    """Fill `found`, and say whether each argument is of its input's type."""
    cursor = b.variable(table)
    for number in b.range(0, count):
        argument, entry = b.load(PTR, arguments, number), cursor.get()
        own = b.offset(found, I64, number * FOUND_WORDS)
        with b.if_(objects.type_of(b, argument).eq(objects.ndarray_type(b))):
            _read_array(b, argument, entry, known, own)
        with b.else_():
            _read_scalar(b, argument, entry, known, own)
        cursor.set(b.offset(entry, I64, b.load(I64, entry, _RANK) + _SIZES))
    return b.const(I8, 1)


@CORE.routine(I8, PTR, I64, PTR, I64)
def are_apart(b: Builder, found: Value, count: Value, written: Value, written_count: Value) -> Value:
    """Whether none of the arguments whose numbers are in `written` overlaps any other."""
    for place in b.range(0, written_count):
        number = b.load(I64, written, place)
        begin, end = _span(b, found, number)
        overlaps = b.variable(0)
        for other in b.range(0, count):
            other_begin, other_end = _span(b, found, other)
            overlaps.set(overlaps.get() + b.convert(b.max(begin, other_begin) < b.min(end, other_end), I64))  # type: ignore[arg-type]
        expect(b, overlaps.get() <= 1)
    return b.const(I8, 1)
