"""The primitive that calls a pure library function by name, for functions that have no composite."""

from collections.abc import Callable, Iterator, Sequence
from functools import cache
from typing import Any

import numpy as np

from dy2st.runtime.ir import ArrayType, Op, Type, Value
from dy2st.runtime.ops.catalog import REAL_OR_COMPLEX, function_named, writes_first_argument
from dy2st.runtime.ops.primitive import Array, NumberRangeError, Primitive, require
from dy2st.runtime.ops.templates import read_template

__all__ = ["UnforeseenResult", "conforming", "flagged_complex", "library_call", "result_leaves"]


class UnforeseenResult(NumberRangeError):
    """A function gave a result that the program, which was typed beforehand, cannot hold."""


def result_leaves(result: Any) -> Iterator[Any]:
    if isinstance(result, (list, tuple)):
        for part in result:
            yield from result_leaves(part)
    elif result is not None:
        yield result


def conforming(result: Any, types: Sequence[ArrayType], name: str) -> list[Array]:
    """The leaves of a result as arrays of their own. Compiled code relies on their types being right."""
    leaves = [result] if type(result) is np.ndarray else list(result_leaves(result))
    if len(leaves) != len(types):
        raise UnforeseenResult(f"`{name}` gave {len(leaves)} results where {len(types)} were expected")
    arrays: list[Array] = []
    for leaf, (shape, dtype) in zip(leaves, types, strict=True):
        array = np.asarray(leaf, order="C")
        fits = array.shape == shape or (
            array.ndim == len(shape) and all(a in (None, b) for a, b in zip(shape, array.shape, strict=True))
        )
        if array.dtype != dtype or not fits:
            found, expected = ArrayType(array.shape, array.dtype), ArrayType(shape, dtype)
            raise UnforeseenResult(f"`{name}` gave {found} where {expected} was expected")
        owned = array.base is None and array.flags.writeable and id(array) not in map(id, arrays)
        arrays.append(array[()] if not shape else array if owned else array.copy())
    return arrays


def flagged_complex(result: Any) -> tuple[bool, list[Array]]:
    """Whether the leaves are complex, and the leaves as complex arrays."""
    leaves = list(result_leaves(result))
    return np.iscomplexobj(leaves[0]), [np.asarray(x, np.result_type(x, np.complex64)) for x in leaves]


@cache
def _pure_form(name: str) -> Callable[..., Any]:
    function = function_named(name)

    def on_a_copy(target: Array, /, *args: Any, **kwargs: Any) -> Array:
        changed = np.array(target, order="C")
        function(changed, *args, **kwargs)
        return changed

    if name in REAL_OR_COMPLEX:
        return lambda *args, **kwargs: flagged_complex(function(*args, **kwargs))
    return on_a_copy if writes_first_argument(name) else function


def _call(*operands: Array, function: str, arguments: str, types: tuple[ArrayType, ...]) -> list[Array]:
    args, kwargs = read_template(arguments, len(operands))(operands)
    return conforming(_pure_form(function)(*args, **kwargs), types, function)


def _infer(*operands: Value, function: str, arguments: str, types: tuple[ArrayType, ...]) -> list[Type]:
    require(type(function) is str and type(arguments) is str, "the function and its arguments are texts")
    require(all(isinstance(operand.type, ArrayType) for operand in operands), "the operands must be arrays")
    function_named(function)
    read_template(arguments, len(operands))
    return [ArrayType(*type) for type in types]


def _raises(op: Op) -> list[type[BaseException]]:
    function = function_named(op.attrs["function"])
    if isinstance(function, np.ufunc) and not any(None in operand.shape for operand in op.operands):
        return [ValueError] if function is np.power else []
    return [ValueError, IndexError, TypeError, ZeroDivisionError, OverflowError, np.linalg.LinAlgError]


# library_call(*operands, function="numpy.fft.rfft", arguments=<template>, types=(ArrayType, ...)) gives the
# leaves of the function's result. A function that writes its first argument gives a changed copy of it.
library_call = Primitive("library_call", _call, _infer, raises=_raises, multiple_results=True)
