"""Gradients of the list primitives. None needs the list itself, and each costs what its op costs."""

from collections.abc import Callable

from dy2st.runtime import ops
from dy2st.runtime.autograd import cotangents
from dy2st.runtime.autograd.building import (
    Insertions,
    choose,
    compute,
    emit,
    home_of,
    index,
    item_type,
    repeat,
)
from dy2st.runtime.autograd.cotangents import Cotangent, absent_item, build_list, flag_value, item_at
from dy2st.runtime.autograd.sums import Sums
from dy2st.runtime.ir import INDEX, Op, Value
from dy2st.runtime.ops import Array, Primitive

LAST = index(-1)


def _give(sums: Sums, items: Cotangent, position: Value, receiver: Value) -> None:
    if receiver not in sums.active:
        return
    item = item_at(items, position)
    value = item.value
    if None in value.shape:
        value = choose(item.present, lambda: item.value, lambda: cotangents.absent(receiver).value)
    sums.add(receiver, Cotangent(value, item.present))


def _with_item(change: Primitive, items: Cotangent, item: Cotangent, *position: Value) -> Cotangent:
    stays_sure = items.is_sure and item.is_sure
    flags = items.present if stays_sure else emit(change, flag_value(items), *position, item.present)
    return Cotangent(emit(change, items.value, *position, item.value), flags)


def _new(sums: Sums, op: Op, grad: Cotangent) -> None:
    for position, operand in enumerate(op.operands):
        _give(sums, grad, index(position), operand)


def _widen(sums: Sums, op: Op, grad: Cotangent) -> None:
    sums.add(op.operands[0], grad)


def _append(sums: Sums, op: Op, grad: Cotangent) -> None:
    items, item = op.operands
    _give(sums, grad, LAST, item)
    present = grad.present if grad.is_sure else emit(ops.list_delete, grad.present, LAST)
    sums.add(items, Cotangent(emit(ops.list_delete, grad.value, LAST), present))


def _set(sums: Sums, op: Op, grad: Cotangent) -> None:
    items, position, item = op.operands
    _give(sums, grad, position, item)
    sums.add(items, _with_item(ops.list_set, grad, absent_item(item_type(items)), position))


def _delete(sums: Sums, op: Op, grad: Cotangent) -> None:
    """Put an absent item back: append it, then move the later items up."""
    items, position = op.operands
    gap = absent_item(item_type(items))
    longer = _with_item(ops.list_append, grad, gap)
    length = emit(ops.list_length, longer.value)
    later = compute(lambda n, p: n - 1 - p % n, length, position)

    def move(trip: Value, *lists: Value) -> list[Value]:
        source, target = (emit(ops.subtract, index(end), trip) for end in (-2, -1))
        return [emit(ops.list_set, each, target, emit(ops.list_get, each, source)) for each in lists]

    sums.add(items, _with_item(ops.list_set, Cotangent(*repeat(later, longer, move)), gap, position))


def _get(sums: Sums, op: Op, grad: Cotangent) -> None:
    items, position = sums.receiver(op.operands[0]), op.operands[1]
    known = sums.grads.get(items) or cotangents.absent(items)
    total = cotangents.add_items(item_at(known, position), grad)
    sums.grads[items] = _with_item(ops.list_set, known, total, position)


def _stack(sums: Sums, op: Op, grad: Cotangent) -> None:
    (items,) = op.operands
    length = emit(ops.dim, grad.value, axis=0)
    sums.add(
        items, build_list(length, item_type(items), lambda k: Cotangent(compute(ops.getitem, grad.value, k)))
    )


def _item_bounds(op: Op) -> Value:
    """Where each item of a concatenation starts, and the last one ends. The forward pass works that out."""
    items, axis = op.operands[0], op.attrs["axis"]
    insertions = Insertions(home_of(op))

    def note_end(trip: Value, bounds: Value) -> list[Value]:
        size = emit(ops.dim, emit(ops.list_get, items, trip), axis=axis)
        return [compute(lambda b, k, n: ops.with_item(b, k + 1, b[k] + n), bounds, trip, size)]

    with insertions.before(op):
        length = emit(ops.list_length, items)
        (bounds,) = repeat(length, [compute(lambda n: ops.full([n + 1], 0, INDEX.dtype), length)], note_end)
    insertions.apply()
    return bounds


def _concatenate(sums: Sums, op: Op, grad: Cotangent) -> None:
    (items,), axis = op.operands, op.attrs["axis"]
    type = item_type(items)
    size = type.shape[axis]
    bounds = _item_bounds(op) if size is None else index(size)

    def part(whole: Array, bounds: Array, k: Array) -> Array:
        span = slice(bounds[k], bounds[k + 1]) if size is None else slice(k * size, (k + 1) * size)
        return ops.getitem(whole, (*[slice(None)] * axis, span))

    def item(k: Value) -> Cotangent:
        return Cotangent(cotangents.narrowed(compute(part, grad.value, bounds, k), type))

    sums.add(items, build_list(emit(ops.list_length, items), type, item))


# The gradients that `list_stack` and `list_concatenate` get here are sure.
LIST_RULES: dict[Primitive, Callable[[Sums, Op, Cotangent], None]] = {
    ops.list_new: _new,
    ops.list_widen: _widen,
    ops.list_append: _append,
    ops.list_set: _set,
    ops.list_delete: _delete,
    ops.list_get: _get,
    ops.list_stack: _stack,
    ops.list_concatenate: _concatenate,
}
