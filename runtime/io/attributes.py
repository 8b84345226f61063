"""Types and attributes as JSON. Only the plain data named here is ever built from a file."""

import builtins
import math
import re
from collections.abc import Callable
from typing import Any

import numpy as np

from dy2st.runtime import ops
from dy2st.runtime.io.documents import Json, Malformed, expect, shown
from dy2st.runtime.io.errors import ExportError
from dy2st.runtime.ir import ArrayType, ListType, Shape, Type

MAX_AXES = 64
# Low enough that no sum of byte counts in a program can overflow 64 bits.
MAX_ELEMENTS = 2**38
MAX_WINDOW = 2**24

_DTYPE_CODES = ("?", "i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8", "f2", "f4", "f8", "c8", "c16")
DTYPES = {dtype.name: dtype for dtype in map(np.dtype, _DTYPE_CODES)}

ERRORS: dict[str, type[Exception]] = {
    kind.__name__: kind
    for kind in (
        *vars(builtins).values(),
        np.linalg.LinAlgError,
        np.exceptions.AxisError,
        ops.NumberRangeError,
    )
    if isinstance(kind, type) and issubclass(kind, Exception)
}

_ARRAY_TYPE = re.compile(r"(\w+)(?:\[((?:\?|\d{1,18})(?:,(?:\?|\d{1,18}))*)\])?", re.ASCII)


def _fits_limits(shape: Shape) -> bool:
    return len(shape) <= MAX_AXES and math.prod(size or 1 for size in shape) <= MAX_ELEMENTS


def encode_type(type: Type) -> str:
    if isinstance(type, ListType):
        return f"list<{encode_type(type.item)}>"
    if type.dtype.name not in DTYPES or not _fits_limits(type.shape):
        raise ExportError(f"a file cannot hold values of type {type}")
    sizes = ",".join("?" if size is None else str(size) for size in type.shape)
    return f"{type.dtype.name}[{sizes}]" if sizes else type.dtype.name


def decode_type(part: Json) -> Type:
    text = expect(part, str)
    if text.startswith("list<") and text.endswith(">"):
        return ListType(decode_array_type(text[len("list<") : -1]))
    return decode_array_type(text)


def decode_array_type(part: Json) -> ArrayType:
    match = _ARRAY_TYPE.fullmatch(expect(part, str))
    if match is None:
        raise Malformed(f"{shown(part)} is not a type")
    shape = tuple(None if size == "?" else int(size) for size in match[2].split(",")) if match[2] else ()
    if not _fits_limits(shape):
        raise Malformed(f"{shown(part)} is past the limit of {MAX_AXES} axes or {MAX_ELEMENTS:,} elements")
    return ArrayType(shape, _named(DTYPES, match[1], "dtype"))


def _named(table: dict[str, Any], name: Json, kind: str) -> Any:
    if expect(name, str) not in table:
        raise Malformed(f"unknown {kind} {shown(name)}")
    return table[name]


def primitive_named(name: Json) -> ops.Primitive:
    primitive: ops.Primitive = _named(ops.PRIMITIVES, name, "op")
    if primitive is ops.host:
        raise Malformed("a file may not call Python code")
    return primitive


def encode_attribute(value: Any) -> Json:
    match value:
        case None | bool() | str():
            return value
        case np.bool_():
            return bool(value)
        case int() | np.integer() if -(2**63) <= int(value) < 2**63:
            return int(value)
        case float():
            return {"float": repr(float(value))}
        case np.dtype() if value.name in DTYPES:
            return {"dtype": value.name}
        case ArrayType() | ListType():
            return {"type": encode_type(value)}
        case ops.Slice():
            return {"slice": [encode_attribute(part) for part in value]}
        case ops.Step():
            return {"step": [value.name, value.operand_count, encode_attributes(dict(value.attrs))]}
        case tuple():
            return [encode_attribute(part) for part in value]
        case type() if value in ERRORS.values():
            return {"error": value.__name__}
        case type() if issubclass(value, BaseException):
            raise ExportError(
                f"a file cannot hold the exception class {value.__name__}; raise a built-in one"
            )
    raise ExportError(f"a file cannot hold {shown(value)}")


def encode_attributes(attrs: dict[str, Any]) -> dict[str, Json]:
    return {name: encode_attribute(value) for name, value in attrs.items()}


def decode_float(text: Json) -> float:
    try:
        return float(expect(text, str))
    except ValueError:
        raise Malformed(f"{shown(text)} is not a float") from None


def decode_attribute(part: Json) -> Any:
    match part:
        case None | bool() | str():
            return part
        case int() if -(2**63) <= part < 2**63:
            return part
        case list():
            return tuple(map(decode_attribute, part))
        case {"float": text}:
            return decode_float(text)
        case {"dtype": name}:
            return _named(DTYPES, name, "dtype")
        case {"type": text}:
            return decode_type(text)
        case {"slice": [start, stop, step]}:
            return ops.Slice(*map(decode_attribute, (start, stop, step)))
        case {"step": [name, count, attrs]}:
            decoded = decode_attributes(attrs)
            return ops.Step(primitive_named(name).name, expect(count, int), tuple(decoded.items()))
        case {"error": name}:
            return _named(ERRORS, name, "exception class")
    raise Malformed(f"{shown(part)} is not an attribute")


Check = Callable[[Any], bool]


def _exactly(*kinds: type) -> Check:
    return lambda value: type(value) in kinds


def _tuple_of(check: Check) -> Check:
    return lambda value: type(value) is tuple and all(map(check, value))


def _is_shape(value: Any) -> bool:
    return _tuple_of(_exactly(int, type(None)))(value) and _fits_limits(value)


def _is_geometry(value: Any) -> bool:
    """Sizes of a sliding window, which no array's type bounds."""
    return _tuple_of(_exactly(int))(value) and math.prod(size or 1 for size in value) <= MAX_WINDOW


# Type rules check what attributes mean, but to them True and 1.0 equal 1. These pin down the kinds.
_KINDS: dict[str, Check] = {
    "axis": _exactly(int),
    "axes": _tuple_of(_exactly(int)),
    "shape": _is_shape,
    "dtype": lambda value: isinstance(value, np.dtype),
    "type": _exactly(ArrayType),
    "item": _exactly(ArrayType),
    "types": _tuple_of(_exactly(ArrayType)),
    "key": _tuple_of(_exactly(int, str, ops.Slice, type(None))),
    "path": _tuple_of(_exactly(ops.Step)),
    "outside": _exactly(bool),
    "window": _is_geometry,
    "stride": _is_geometry,
    "dilation": _is_geometry,
    "padding": _tuple_of(lambda pair: type(pair) is tuple and all(_is_geometry((side,)) for side in pair)),
}


def decode_attributes(part: Json) -> dict[str, Any]:
    attrs = {name: decode_attribute(value) for name, value in expect(part, dict).items()}
    for name, value in attrs.items():
        if name in _KINDS and not _KINDS[name](value):
            raise Malformed(f"the attribute {name!r} cannot be {shown(part[name])}")
    return attrs
