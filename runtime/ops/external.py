"""The primitive that calls a pure library function by name, for functions that have no composite."""

from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import Any

import numpy as np

from dy2st.runtime.ir import ArrayType, Op, Shape, Type, Value
from dy2st.runtime.ops.catalog import REAL_OR_COMPLEX, function_named, writes_first_argument
from dy2st.runtime.ops.primitive import Array, NumberRangeError, Primitive, require
from dy2st.runtime.ops.templates import template_caller

__all__ = ["UnforeseenResult", "conforming", "flagged_complex", "library_call", "result_leaves"]

_LEAVES = (np.ndarray, np.generic)


class UnforeseenResult(NumberRangeError):
    """A function gave a result that the program, which was typed beforehand, cannot hold."""


def result_leaves(result: Any) -> list[Any]:
    if not isinstance(result, (list, tuple)):
        return [] if result is None else [result]
    leaves: list[Any] = []
    for part in result:
        leaves += [part] if type(part) is np.ndarray else result_leaves(part)
    return leaves


@lru_cache(maxsize=1024)
def _fits(found: Shape, stated: Shape) -> bool:
    return len(found) == len(stated) and all(a in (None, b) for a, b in zip(stated, found, strict=True))


def _conforming_leaf(leaf: Any, stated: ArrayType, name: str) -> Array:
    shape, dtype = stated
    if not shape and type(leaf) is dtype.type:
        return leaf
    array = np.asarray(leaf, None, "C")
    if array.dtype != dtype or (array.shape != shape and not _fits(array.shape, shape)):
        found = ArrayType(array.shape, array.dtype)
        raise UnforeseenResult(f"`{name}` gave {found} where {ArrayType(shape, dtype)} was expected")
    if not shape:
        return array[()]
    return array if array.base is None and array.flags.writeable else array.copy()


def conforming(result: Any, types: Sequence[ArrayType], name: str) -> list[Array]:
    """The leaves of a result as arrays of their own. Compiled code relies on their types being right."""
    if len(types) == 1 and isinstance(result, _LEAVES):
        return [_conforming_leaf(result, types[0], name)]
    leaves = result_leaves(result)
    if len(leaves) != len(types):
        raise UnforeseenResult(f"`{name}` gave {len(leaves)} results where {len(types)} were expected")
    arrays, seen = [], set()
    for place, leaf in enumerate(leaves):
        array = _conforming_leaf(leaf, types[place], name)
        arrays.append(array.copy() if id(array) in seen else array)
        seen.add(id(array))
    return arrays


def flagged_complex(result: Any) -> tuple[bool, list[Array]]:
    """Whether the leaves are complex, and the leaves as complex arrays."""
    leaves = result_leaves(result)
    return np.iscomplexobj(leaves[0]), [np.asarray(x, np.result_type(x, np.complex64)) for x in leaves]


def _pure_form(name: str) -> Callable[..., Any]:
    function = function_named(name)

    def on_a_copy(target: Array, /, *args: Any, **kwargs: Any) -> Array:
        changed = np.array(target, order="C")
        function(changed, *args, **kwargs)
        return changed

    if name in REAL_OR_COMPLEX:
        return lambda *args, **kwargs: flagged_complex(function(*args, **kwargs))
    return on_a_copy if writes_first_argument(name) else function


@lru_cache(maxsize=4096)
def _caller(function: str, arguments: str, count: int) -> Callable[[Sequence[Array]], Any]:
    return template_caller(_pure_form(function), arguments, count)


def _call(*operands: Array, function: str, arguments: str, types: tuple[ArrayType, ...]) -> list[Array]:
    return conforming(_caller(function, arguments, len(operands))(operands), types, function)


def _infer(*operands: Value, function: str, arguments: str, types: tuple[ArrayType, ...]) -> list[Type]:
    require(type(function) is str and type(arguments) is str, "the function and its arguments are texts")
    require(all(isinstance(operand.type, ArrayType) for operand in operands), "the operands must be arrays")
    _caller(function, arguments, len(operands))
    return [ArrayType(*type) for type in types]


def _raises(op: Op) -> list[type[BaseException]]:
    function = function_named(op.attrs["function"])
    if isinstance(function, np.ufunc) and not any(None in operand.shape for operand in op.operands):
        return [ValueError] if function is np.power else []
    return [ValueError, IndexError, TypeError, ZeroDivisionError, OverflowError, np.linalg.LinAlgError]


# library_call(*operands, function="numpy.fft.rfft", arguments=<template>, types=(ArrayType, ...)) gives the
# leaves of the function's result. A function that writes its first argument gives a changed copy of it.
library_call = Primitive("library_call", _call, _infer, raises=_raises, multiple_results=True)
