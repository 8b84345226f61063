"""The gradient of one value of a program, and whether any gradient has reached it.

An eager pass never visits what the result does not depend on. A program learns that only as it runs,
so each gradient comes with a flag. Without it, a zero from a branch not taken could turn into NaN.
"""

from collections.abc import Callable, Iterator
from typing import NamedTuple

from dy2st.runtime import ops
from dy2st.runtime.autograd.building import (
    FALSE,
    TRUE,
    choose,
    compute,
    either,
    emit,
    is_list,
    is_true,
    item_type,
    list_of,
    nested_scope,
)
from dy2st.runtime.ir import BOOL, INDEX, ArrayType, ListType, Type, Value, accepts
from dy2st.runtime.tracing import current_scope


class Cotangent(NamedTuple):
    """An array holds zeros unless it is `present`.

    For a list, `present` is TRUE or a list of flags, and an absent item may have the wrong unknown sizes.
    """

    value: Value
    present: Value = TRUE

    @property
    def is_sure(self) -> bool:
        return is_true(self.present)


def absent(like: Value) -> Cotangent:
    if not is_list(like):
        return Cotangent(compute(ops.zeros_like, like), FALSE)
    return build_list(emit(ops.list_length, like), item_type(like), lambda _: absent_item(item_type(like)))


def absent_item(type: ArrayType) -> Cotangent:
    return Cotangent(current_scope().filler(type), FALSE)


def flag_value(grad: Cotangent) -> Value:
    """`present` in the form that a branch or a loop can carry."""
    if is_list(grad.value) and grad.is_sure:
        return list_of(emit(ops.list_length, grad.value), BOOL, lambda _: TRUE)
    return grad.present


def carried_types(like: Value, sure: bool) -> list[Type]:
    return [like.type] if sure else [like.type, ListType(BOOL) if is_list(like) else BOOL]


def pack(grad: Cotangent | None, like: Value, sure: bool) -> list[Value]:
    """The values that stand for a gradient on the way into or out of a block."""
    grad = grad or absent(like)
    return [grad.value] if sure else [grad.value, flag_value(grad)]


def unpack(values: Iterator[Value], sure: bool) -> Cotangent:
    return Cotangent(next(values), TRUE if sure else next(values))


def item_at(items: Cotangent, position: Value) -> Cotangent:
    present = TRUE if items.is_sure else emit(ops.list_get, items.present, position)
    return Cotangent(emit(ops.list_get, items.value, position), present)


def build_list(length: Value, type: ArrayType, make: Callable[[Value], Cotangent]) -> Cotangent:
    with nested_scope().entered() as scope:
        item = make(scope.block.add_argument(INDEX))
        parts = [(item.value, type)] if item.is_sure else [(item.value, type), (item.present, BOOL)]
        lists = [
            emit(ops.list_append, scope.block.add_argument(ListType(kind)), part) for part, kind in parts
        ]
        scope.block.yields = [TRUE, *lists]
    empty = [emit(ops.list_new, item=kind) for _, kind in parts]
    return Cotangent(
        *current_scope().emit(ops.while_op, [length, TRUE, *empty], blocks=[scope.block]).results
    )


def narrowed(value: Value, type: ArrayType) -> Value:
    """The same array, with every size that `type` knows."""
    if accepts(type, value.type):
        return value
    return compute(
        lambda x: ops.reshape(x, [a if b is None else b for a, b in zip(x.shape, type.shape, strict=True)]),
        value,
    )


def narrowed_item(item: Cotangent, type: ArrayType) -> Cotangent:
    if accepts(type, item.value.type):
        return item
    value = choose(item.present, lambda: narrowed(item.value, type), lambda: absent_item(type).value)
    return Cotangent(value, item.present)


def fitted(grad: Cotangent, like: Value) -> Cotangent:
    """The gradient with a type that `like`'s accepts: for a list, with that very type."""
    if grad.value.type == like.type:
        return grad
    if not is_list(like):
        return Cotangent(narrowed(grad.value, like.array_type), grad.present)
    type = item_type(like)
    if accepts(like.type, grad.value.type):
        return Cotangent(emit(ops.list_widen, grad.value, item=type), grad.present)
    return build_list(
        emit(ops.list_length, grad.value), type, lambda k: narrowed_item(item_at(grad, k), type)
    )


def add_items(first: Cotangent, second: Cotangent) -> Cotangent:
    def both() -> Value:
        return emit(ops.add, first.value, second.value)

    if None in first.value.shape + second.value.shape:
        value = choose(
            first.present, lambda: choose(second.present, both, lambda: first.value), lambda: second.value
        )
    else:
        value = both()
    return Cotangent(value, either(first.present, second.present))


def add(first: Cotangent, second: Cotangent) -> Cotangent:
    if not is_list(first.value):
        return Cotangent(emit(ops.add, first.value, second.value), either(first.present, second.present))
    length = emit(ops.list_length, first.value)
    return build_list(
        length, item_type(first.value), lambda k: add_items(item_at(first, k), item_at(second, k))
    )
