"""Kernels that stand in for a `library_call`, for the arguments that they take.

The op stays in the program, so the real function still answers whatever a kernel declines: while
compiling by raising `Declined`, and at run time by saying that it did not succeed.
"""

from __future__ import annotations

import inspect
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias, TypeVar

import numpy as np

from dy2st.runtime import ir, ops
from dy2st.runtime.backends.native.arrays import Array
from dy2st.runtime.backends.native.llvm import F64, Value
from dy2st.runtime.backends.native.lowering import Lowering, lowers
from dy2st.runtime.backends.native.sizes import Size
from dy2st.runtime.ops.templates import Hole, template_holes

# Takes the lowering, the op, and then those of the function's own parameters that it supports.
CallRule: TypeAlias = Callable[..., list[Array]]
Rule = TypeVar("Rule", bound=CallRule)
_RULES: dict[str, CallRule] = {}


class Declined(Exception):
    """The call is left to the real function."""


def takes(condition: object) -> None:
    if not condition:
        raise Declined


def lowers_call(*functions: str) -> Callable[[Rule], Rule]:
    def register(rule: Rule) -> Rule:
        _RULES.update(dict.fromkeys(functions, rule))
        return rule

    return register


@lowers(ops.library_call)
def lower_library_call(cx: Lowering, op: ir.Op) -> list[Array] | None:
    if (rule := _RULES.get(op.attrs["function"])) is None:
        return None
    args, kwargs = template_holes(op.attrs["arguments"], op.operands)
    try:
        inspect.signature(rule).bind(cx, op, *args, **kwargs)
    except TypeError:
        return None
    try:
        return rule(cx, op, *args, **kwargs)
    except Declined:
        return None


def operand_of(argument: Any, kinds: str) -> ir.Value:
    """The operand in an argument's place, if it has axes and one of these kinds of dtype."""
    takes(isinstance(argument, Hole))
    value: ir.Value = argument.operand
    takes(value.ndim and value.dtype.kind in kinds and value.dtype != np.float16)
    return value


def axis_of(axis: Any, ndim: int) -> int:
    takes(type(axis) is int and -ndim <= axis < ndim)
    return int(axis % ndim)


def number_dtype(argument: Any) -> np.dtype[Any]:
    """The dtype of a real scalar that is written in the call, or is an operand."""
    if isinstance(argument, Hole):
        takes(not argument.operand.ndim and argument.operand.dtype in (np.float64, np.int64))
        dtype: np.dtype[Any] = argument.operand.dtype
        return dtype
    takes(type(argument) is float or (type(argument) is int and abs(argument) < 2**53))
    return np.dtype(type(argument))


def as_double(cx: Lowering, argument: Any) -> Value:
    number_dtype(argument)
    if not isinstance(argument, Hole):
        return cx.b.const(F64, argument)
    scalar = cx.scalar(argument.operand)
    assert isinstance(scalar, Value)
    return cx.b.convert(scalar, F64)


def vector_of(cx: Lowering, argument: Any) -> Array:
    """A flat real array or a list of numbers, in memory. The list's numbers become doubles."""
    if not isinstance(argument, list | tuple):
        value = operand_of(argument, "fiu")
        takes(value.ndim == 1)
        return cx.contiguous(value)
    takes(argument)
    numbers = [as_double(cx, part) for part in argument]
    vector = cx.allocate((len(numbers),), np.dtype(np.float64))
    cx.flush()
    for place, number in enumerate(numbers):
        cx.b.store(number, cx.address(vector), place)
    return vector


def allocate_results(cx: Lowering, op: ir.Op, *types: tuple[Sequence[Size], Any] | None) -> list[Array]:
    """Arrays of these shapes and dtypes, leaving out those given as None.

    A loaded program may state any types, so they are compared.
    """
    takes(len(types) == len(op.results))
    wanted = [(result, *type) for result, type in zip(op.results, types, strict=True) if type is not None]
    for result, shape, dtype in wanted:
        takes(result.dtype == dtype and result.ndim == len(shape))
        takes(all(stated in (None, size) for stated, size in zip(result.shape, shape, strict=True)))
    return [cx.allocate(tuple(shape), np.dtype(dtype)) for _, shape, dtype in wanted]


def flattened(cx: Lowering, value: ir.Value) -> Array:
    array = cx.contiguous(value)
    return array.with_contiguous_shape((array.size,))
