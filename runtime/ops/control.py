"""Branches, loops, run-time checks and calls back to Python."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from dy2st.runtime.ir import BOOL, INDEX, ArrayType, Block, Op, Type, Value, accepts, join
from dy2st.runtime.ops.primitive import Array, Primitive, require

# The trip count of a loop that only its condition ends.
UNBOUNDED = 2**63 - 1


def _run_by_backends(*operands: Array, **attrs: Any) -> None:
    raise TypeError("an op with blocks runs only as part of a program")


def _infer_if(test: Value, *, blocks: Sequence[Block]) -> list[Type]:
    then, otherwise = blocks
    require(test.type == BOOL, "the test must be a bool scalar")
    require(not then.arguments and not otherwise.arguments, "the arms take no arguments")
    types = [join(a.type, b.type) for a, b in zip(then.yields, otherwise.yields, strict=True)]
    require(None not in types, "the arms must agree in dtype and rank")
    return [type for type in types if type is not None]


if_op = Primitive("if", _run_by_backends, _infer_if, multiple_results=True, block_names=("then", "else"))


def _infer_while(count: Value, enter: Value, *initial: Value, blocks: Sequence[Block]) -> list[Type]:
    (body,) = blocks
    trip, *carried = body.arguments
    again, *updated = body.yields
    require(count.type == trip.type == INDEX, "the count and the trip number must be int64 scalars")
    require(enter.type == again.type == BOOL, "the conditions must be bool scalars")
    for argument, first, later in zip(carried, initial, updated, strict=True):
        fits = accepts(argument.type, first.type) and accepts(argument.type, later.type)
        require(fits, "a carried value must keep its type")
    return [argument.type for argument in carried]


# while(count, go, *carried):   for trip in range(count):
#                                   if not go: break
#                                   go, *carried = body(trip, *carried)
while_op = Primitive("while", _run_by_backends, _infer_while, multiple_results=True, block_names=("body",))


class LoopSlot(NamedTuple):
    """One carried value: before the loop, as a trip begins, as it ends, and after the loop."""

    initial: Value
    argument: Value
    updated: Value
    result: Value


def loop_slots(loop: Op) -> list[LoopSlot]:
    (body,) = loop.blocks
    columns = zip(loop.operands[2:], body.arguments[1:], body.yields[1:], loop.results, strict=True)
    return [LoopSlot(*column) for column in columns]


def _undefined(*, type: ArrayType) -> Array:
    return np.zeros([size or 0 for size in type.shape], type.dtype)


# Fills a result on a path where nothing reads it. It holds zeros, and its unknown sizes are 0.
undefined = Primitive("undefined", _undefined, lambda *, type: ArrayType(*type), keeps_0d=True)


def _check(holds: Array, *, error: type[BaseException], message: str) -> tuple[()]:
    if not holds:
        raise error(message)
    return ()


def _infer_check(holds: Value, *, error: type[BaseException], message: str) -> list[Type]:
    require(holds.type == BOOL and isinstance(message, str), "a check takes a bool scalar and a text")
    require(isinstance(error, type) and issubclass(error, BaseException), "a check raises an exception")
    return []


check = Primitive("check", _check, _infer_check, raises=lambda op: [op.attrs["error"]], multiple_results=True)


def _host(*operands: Array, function: Callable[..., Sequence[Array]], **attrs: Any) -> Sequence[Array]:
    return function(*operands)


def _infer_host(*operands: Value, types: tuple[Type, ...], **attrs: Any) -> list[Type]:
    return list(types)


def _host_raises(op: Op) -> tuple[type[BaseException], ...]:
    return tuple(op.attrs.get("errors", ()))


# host(*operands, function=, types=, errors=(), pure=False) calls Python code, once and in order unless
# it is pure. `function` borrows its operands: it copies what it keeps, and changes none. It returns one
# new array for each of `types`.
host = Primitive(
    "host",
    _host,
    _infer_host,
    raises=_host_raises,
    has_effect=lambda op: not op.attrs.get("pure", False),
    multiple_results=True,
)
