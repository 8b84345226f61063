"""The contents of constants: JSON numbers where those are exact, and otherwise raw bytes."""

import base64
import hashlib
from collections.abc import Mapping
from typing import Any

import numpy as np

from dy2st.runtime.io.documents import Json, Malformed, expect, shown
from dy2st.runtime.ir import ArrayType

NDArray = np.ndarray[Any, Any]

CONTENT_KEYS = ("values", "base64", "tensor")
TENSOR_PREFIX = "dy2st.constant."
LONGEST_LISTED = 16
LARGEST_INLINE_BYTES = 1024
_JSON_KINDS = {"b": (bool,), "i": (int,), "u": (int,), "f": (int, float)}


def _any_reader_keeps(array: NDArray) -> bool:
    """Many JSON readers hold each number as a float64, and some drop the sign of zero."""
    if array.dtype.kind not in _JSON_KINDS:
        return False
    wide = array.astype(np.float64)
    return bool(np.all((np.abs(wide) < 2**53) & ~(np.signbit(wide) & (wide == 0))))


def encode_contents(array: NDArray, tensors: dict[str, NDArray] | None) -> dict[str, Json]:
    """Large arrays go to `tensors`, if there is one, under a name that equal arrays share."""
    if array.size <= LONGEST_LISTED and _any_reader_keeps(array):
        return {"values": array.ravel().tolist()}
    raw = np.ascontiguousarray(array, array.dtype.newbyteorder("<"))
    if tensors is None or array.nbytes <= LARGEST_INLINE_BYTES:
        return {"base64": base64.b64encode(raw.tobytes()).decode("ascii")}
    digest = hashlib.sha256(f"{array.dtype.name}{array.shape}".encode())
    digest.update(raw.data)
    name = TENSOR_PREFIX + digest.hexdigest()[:24]
    tensors[name] = as_stored(array)
    return {"tensor": name}


def decode_contents(entry: dict[str, Json], type: ArrayType, tensors: Mapping[str, NDArray]) -> NDArray:
    if sum(key in entry for key in CONTENT_KEYS) != 1 or type.size is None:
        raise Malformed(f"a constant needs a known shape and one of {CONTENT_KEYS}")
    if "tensor" in entry:
        return stored_array(tensors, entry["tensor"], type)
    try:
        if "values" in entry:
            flat = _from_numbers(expect(entry["values"], list), type.dtype)
        else:
            raw = base64.b64decode(expect(entry["base64"], str), validate=True)
            flat = np.frombuffer(raw, type.dtype.newbyteorder("<")).astype(type.dtype, copy=False)
        return checked_bools(flat.reshape([size or 0 for size in type.shape]))
    except (ValueError, ArithmeticError) as error:
        raise Malformed(f"a constant does not hold a {type}: {error}") from None


def _from_numbers(numbers: list[Json], dtype: np.dtype[Any]) -> NDArray:
    for number in numbers:
        if type(number) not in _JSON_KINDS.get(dtype.kind, ()):
            raise ValueError(f"it lists {shown(number)}")
    with np.errstate(over="raise", under="ignore"):
        return np.array(numbers, dtype)


def checked_bools(array: NDArray) -> NDArray:
    """Native code counts on a bool's byte being 0 or 1."""
    if array.dtype.kind == "b" and array.view(np.uint8).max(initial=0) > 1:
        raise Malformed("a bool is neither 0 nor 1")
    return array


def as_stored(array: NDArray) -> NDArray:
    """safetensors lacks complex128, so a complex array gains a last axis for its two parts."""
    return np.stack([array.real, array.imag], axis=-1) if array.dtype.kind == "c" else array


def stored_array(tensors: Mapping[str, NDArray], name: Json, type: ArrayType) -> NDArray:
    """Undo `as_stored`, and make sure that the array has the type that the program expects."""
    if expect(name, str) not in tensors:
        raise Malformed(f"the tensor {shown(name)} is missing")
    array = tensors[name]
    is_complex = type.dtype.kind == "c"
    expected = ArrayType((*type.shape, 2), np.finfo(type.dtype).dtype) if is_complex else type
    found = ArrayType(array.shape, array.dtype)
    if found != expected:
        raise Malformed(f"the tensor {shown(name)} is {found}, not {expected}")
    return array.view(type.dtype)[..., 0] if is_complex else array
