"""Python's and NumPy's C interfaces, from Python's side."""

from __future__ import annotations

import ctypes
import functools
import sys
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import numpy as np

from dy2st.runtime.backends.executable import BackendUnavailable

T = TypeVar("T")

# Every object begins with a count of references and its type.
HEADER_WORDS = 2
NDARRAY_SYMBOL = "dy2st.ndarray"
# Places in NumPy's table of functions, from __multiarray_api.h.
_NUMPY_FUNCTIONS = {
    "PyArray_NewCopy": 85,
    "PyArray_NewFromDescr": 94,
    "PyArray_EquivTypes": 182,
}
METH_FASTCALL = 0x80


def require_known_interpreter() -> None:
    """Generated code reads the fields of Python's objects, and counts on the GIL."""
    if sys.platform == "win32" or sys.byteorder != "little":
        raise BackendUnavailable("it needs a little-endian POSIX system")
    is_usual = sys.implementation.name == "cpython" and object.__basicsize__ == HEADER_WORDS * 8
    if not is_usual or "t" in sys.abiflags:
        raise BackendUnavailable("it needs a 64-bit CPython that has the GIL")


def immortal(held: T) -> T:
    """Arrays that a program returned may outlive every module at shutdown, and still need this."""
    ctypes.pythonapi.Py_IncRef(ctypes.py_object(held))
    return held


def python_function(name: str, result: Any, *parameters: Any) -> Any:
    """A function of the process, with a signature that no other user of ctypes shares."""
    return ctypes.PYFUNCTYPE(result, *parameters)((name, ctypes.pythonapi))


@functools.cache
def capsule_reader() -> Callable[[object, bytes | None], int]:
    """It gives the pointer in a capsule of that name."""
    read: Callable[[object, bytes | None], int] = python_function(
        "PyCapsule_GetPointer", ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p
    )
    return read


@functools.cache
def numpy_symbols() -> dict[str, int]:
    table = capsule_reader()(np._core._multiarray_umath._ARRAY_API, None)  # type: ignore[attr-defined]
    functions = {
        name: ctypes.c_uint64.from_address(table + 8 * place).value
        for name, place in _NUMPY_FUNCTIONS.items()
    }
    return {NDARRAY_SYMBOL: id(np.ndarray), **functions}


@functools.cache
def process_symbol(name: str) -> int | None:
    try:
        return ctypes.cast(ctypes.pythonapi[name], ctypes.c_void_p).value
    except AttributeError:
        return None


def builtin(name: str, address: int, convention: int, held: Sequence[object]) -> Callable[..., Any]:
    """A builtin function for the code at `address`, which gets a tuple that begins with `held`."""
    text = np.frombuffer(name.encode() + b"\0", np.uint8)
    # A PyMethodDef. It is read while the function is destroyed, so it must be in an object that the
    # garbage collector never clears.
    definition = np.array([text.ctypes.data, address, convention, 0], np.uint64)
    parameters = ctypes.c_void_p, ctypes.py_object, ctypes.c_void_p, ctypes.c_void_p
    create = python_function("PyCMethod_New", ctypes.py_object, *parameters)
    function: Callable[..., Any] = create(definition.ctypes.data, (*held, definition, text), None, None)
    return function
