"""Lists of arrays whose length is known only at run time. A list holds its items by value."""

from typing import Any

import numpy as np

from dy2st.runtime.ir import INDEX, ArrayType, ListType, Value, accepts
from dy2st.runtime.ops.primitive import Array, Primitive, require


def _list_type(items: Value) -> ListType:
    if not isinstance(items.type, ListType):
        raise TypeError(f"expected a list, got {items.type}")
    return items.type


def _holding(items: Value, item: Value) -> ListType:
    require(accepts(_list_type(items).item, item.type), "the item does not fit the list")
    return _list_type(items)


def _at(items: Value, position: Value) -> ListType:
    require(position.type == INDEX, "the position must be an int64 scalar")
    return _list_type(items)


def _changing(name: str, change: Any, infer: Any, **fields: Any) -> Primitive:
    def in_place(items: list[Array], *operands: Array) -> list[Array]:
        change(items, *operands)
        return items

    def kernel(items: list[Array], *operands: Array) -> list[Array]:
        return in_place(list(items), *operands)

    return Primitive(name, kernel, infer, overwriting_kernel=in_place, **fields)


def _infer_new(*items: Value, item: ArrayType) -> ListType:
    require(all(accepts(item, given.type) for given in items), "an item does not fit the list")
    return ListType(item)


def _infer_set(items: Value, position: Value, item: Value) -> ListType:
    _at(items, position)
    return _holding(items, item)


def _infer_length(items: Value) -> ArrayType:
    _list_type(items)
    return INDEX


def _infer_widen(items: Value, *, item: ArrayType) -> ListType:
    require(accepts(item, _list_type(items).item), "the items do not fit the list")
    return ListType(item)


list_new = Primitive("list_new", lambda *items, item: list(items), _infer_new)
# The same items, in a list that admits more sizes.
list_widen = Primitive("list_widen", lambda items, *, item: list(items), _infer_widen)
list_length = Primitive("list_length", lambda items: np.int64(len(items)), _infer_length)
# Positions count from the end when negative.
list_get = Primitive(
    "list_get",
    lambda items, position: items[position],
    lambda items, position: _at(items, position).item,
    raises=lambda op: [IndexError],
)
list_append = _changing("list_append", list.append, _holding)
list_set = _changing("list_set", list.__setitem__, _infer_set, raises=lambda op: [IndexError])
list_delete = _changing("list_delete", list.pop, _at, raises=lambda op: [IndexError])


def _infer_stack(items: Value) -> ArrayType:
    item = _list_type(items).item
    return ArrayType((None, *item.shape), item.dtype)


def _infer_concatenate(items: Value, *, axis: int) -> ArrayType:
    item = _list_type(items).item
    require(type(axis) is int and 0 <= axis < item.ndim, f"axis {axis} is out of range")
    return ArrayType((*item.shape[:axis], None, *item.shape[axis + 1 :]), item.dtype)


# Both raise for an empty list, as NumPy does.
list_stack = Primitive("list_stack", np.stack, _infer_stack, raises=lambda op: [ValueError])
list_concatenate = Primitive(
    "list_concatenate", np.concatenate, _infer_concatenate, raises=lambda op: [ValueError]
)
