"""The structure of a saved call: tuples, lists, dicts and named tuples around arrays and constants."""

import collections
import functools
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from dy2st.runtime.io.attributes import decode_attribute, decode_float, encode_attribute
from dy2st.runtime.io.documents import Json, Malformed, expect, shown
from dy2st.runtime.io.errors import ExportError

KINDS = ("tensor", "array", "scalar", "number")
MAX_DEPTH = 32
MAX_FIELDS = 1000
_LONGEST_INT_BITS = 4096

Nest = Any


@dataclass(frozen=True)
class Slot:
    """An input or output of a program, and what Python sees there.

    That is a Tensor, an ndarray, a NumPy scalar or a Python number. For an output that is a list,
    it is what the items are.
    """

    index: int
    kind: str


@dataclass(frozen=True)
class Either:
    """A result whose form depends on the data. The int64 output `tag` numbers the alternative."""

    tag: int
    alternatives: tuple[Nest, ...]


@functools.lru_cache(maxsize=256)
def _named_tuple(name: str, fields: tuple[str, ...]) -> Any:
    make: Any = collections.namedtuple
    kind = make(name, fields, rename=True)
    # No module has this class, so pickle must be told how to make it again.
    kind.__reduce__ = lambda self: (_named_values, (name, fields, tuple(self)))
    return kind


def _named_values(name: str, fields: tuple[str, ...], values: tuple[Any, ...]) -> Any:
    return _named_tuple(name, fields)(*values)


def is_named_tuple(nest: Nest) -> bool:
    return isinstance(nest, tuple) and hasattr(nest, "_fields")


def children(nest: Nest) -> list[tuple[Any, Nest]] | None:
    """Each part with its subscript. None for a leaf."""
    if isinstance(nest, dict):
        return list(nest.items())
    return list(enumerate(nest)) if isinstance(nest, tuple | list) else None


def map_leaves(function: Callable[[Any], Any], nest: Nest) -> Nest:
    if isinstance(nest, dict):
        return {key: map_leaves(function, part) for key, part in nest.items()}
    if not isinstance(nest, tuple | list):
        return function(nest)
    parts = [map_leaves(function, part) for part in nest]
    if is_named_tuple(nest):
        return tuple.__new__(type(nest), parts)  # type: ignore[type-var]
    return parts if isinstance(nest, list) else tuple(parts)


def leaves(nest: Nest, *, by_position: bool = False) -> Iterator[tuple[tuple[Any, ...], Any]]:
    """Each leaf, in order, with the keys that lead to it. A named tuple's are its fields, by default."""
    parts = children(nest)
    if parts is None:
        yield (), nest
    for key, part in parts or ():
        name = nest._fields[key] if is_named_tuple(nest) and not by_position else key
        yield from (((name, *keys), leaf) for keys, leaf in leaves(part, by_position=by_position))


def slots(nest: Nest) -> list[tuple[tuple[Any, ...], Slot]]:
    return [(keys, leaf) for keys, leaf in leaves(nest) if isinstance(leaf, Slot)]


def dotted(keys: tuple[Any, ...]) -> str:
    return ".".join(map(str, keys))


def encode_nest(nest: Nest, depth: int = 0) -> Json:
    if depth > MAX_DEPTH:
        raise ExportError(f"arguments and results nest past the limit of {MAX_DEPTH} levels")
    encode = functools.partial(encode_nest, depth=depth + 1)
    match nest:
        case Slot():
            return {"slot": [nest.index, nest.kind]}
        case Either():
            return {"either": [nest.tag, list(map(encode, nest.alternatives))]}
        case dict():
            return {"dict": [[encode(key), encode(part)] for key, part in nest.items()]}
        case tuple() if is_named_tuple(nest) and len(nest) <= MAX_FIELDS:
            return {"namedtuple": [type(nest).__name__, list(nest._fields), list(map(encode, nest))]}  # type: ignore[attr-defined]
        case tuple() | list() if not is_named_tuple(nest):
            return {"list" if isinstance(nest, list) else "tuple": list(map(encode, nest))}
        case np.dtype():
            return encode_attribute(nest)
        case complex() if type(nest) is complex:
            return {"complex": [repr(nest.real), repr(nest.imag)]}
        case int() if type(nest) is int and nest.bit_length() <= _LONGEST_INT_BITS:
            return nest
    if type(nest) in (type(None), bool, float, str):
        return encode_attribute(nest)
    raise ExportError(f"a file cannot hold an argument or result of type {type(nest).__name__}")


def decode_nest(part: Json, depth: int = 0) -> Nest:
    if depth > MAX_DEPTH:
        raise Malformed(f"arguments or results nest past the limit of {MAX_DEPTH} levels")
    decode = functools.partial(decode_nest, depth=depth + 1)
    match part:
        case None | bool() | int() | str():
            return part
        case {"float": _} | {"dtype": _}:
            return decode_attribute(part)
        case {"complex": [real, imag]}:
            return complex(decode_float(real), decode_float(imag))
        case {"slot": [index, kind]} if kind in KINDS:
            return Slot(expect(index, int), kind)
        case {"either": [tag, [first, *others]]}:
            return Either(expect(tag, int), tuple(map(decode, (first, *others))))
        case {"tuple": list(parts)}:
            return tuple(map(decode, parts))
        case {"list": list(parts)}:
            return list(map(decode, parts))
        case {"dict": list(pairs)}:
            return _rebuilt(part, lambda: {_key(decode(key)): decode(value) for key, value in pairs})
        case {"namedtuple": [str(name), list(fields), list(parts)]} if len(fields) <= MAX_FIELDS:
            return _rebuilt(part, lambda: _named_values(name, tuple(fields), tuple(map(decode, parts))))
    raise Malformed(f"{shown(part)} is not an argument or result")


def _key(key: Nest) -> Nest:
    if any(isinstance(leaf, Slot | Either) for _, leaf in leaves(key)):
        raise Malformed("a key must be a constant")
    return key


def _rebuilt(part: Json, build: Callable[[], Nest]) -> Nest:
    try:
        return build()
    except (TypeError, ValueError, SyntaxError) as error:
        raise Malformed(f"{shown(part)} is not an argument or result: {error}") from None
