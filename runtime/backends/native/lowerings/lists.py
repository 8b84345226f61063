"""Lists. One whose items have a known shape is an array that grows along its first axis."""

from __future__ import annotations

from dy2st.runtime import ir, ops
from dy2st.runtime.backends.native.arrays import Array, Buffer
from dy2st.runtime.backends.native.boundary import is_ragged
from dy2st.runtime.backends.native.kernels.matrix import ceil_div
from dy2st.runtime.backends.native.llvm import I64, PTR, Value
from dy2st.runtime.backends.native.lowering import Lowering, lowers
from dy2st.runtime.backends.native.lowerings.indexing import checked_position
from dy2st.runtime.backends.native.lowerings.integers import exact_scalar
from dy2st.runtime.backends.native.sizes import LARGEST_SIZE, Size, evaluate, product
from dy2st.runtime.backends.native.support import ragged


def conform(cx: Lowering, holder: ir.Value, type: ir.Type) -> None:
    """Repack a list that goes where items of other sizes may join it."""
    if not isinstance(type, ir.ListType) or is_ragged(type) == is_ragged(holder.type):
        return
    if cx.array(holder).shape[0] == 0:
        cx.bind(holder, cx.zeros(type))
        return
    widen = ir.Op(ops.list_widen, [holder], {"item": type.item}, position=cx.position)
    widen.results = [ir.Value(type)]
    cx.bind(holder, *cx.numpy.call(widen))


def _keeps_layout(op: ir.Op) -> bool:
    return is_ragged(op.result.type) == is_ragged(op.operands[0].type)


def _words(cx: Lowering, packed: Array) -> Value:
    if not cx.is_ready(packed):
        cx.flush()
    return cx.address(packed)


def _length(cx: Lowering, items: ir.Value) -> Size:
    if not is_ragged(items.type):
        return cx.array(items).shape[0]
    return cx.facts.unknown(cx.b.load(I64, _words(cx, cx.contiguous(items)), ragged.COUNT), 0, LARGEST_SIZE)


def _position(cx: Lowering, op: ir.Op, length: Size, message: str) -> Size:
    def make_error(given: int, length: int) -> Exception:
        return IndexError("pop from empty list" if message.startswith("pop") and not length else message)

    return checked_position(cx, cx.size(op.operands[1]), length, make_error)


def _put(cx: Lowering, packed: Array, position: Size, item: Array) -> Array:
    """Store an item of a ragged list, which must be claimed."""
    b, (buffer,) = cx.b, packed.load.buffers
    cx.flush()
    slot = cx.memory.growing_slot(buffer)
    length = ceil_div(evaluate(b, item.size * item.dtype.itemsize), 8) + item.ndim
    used = ragged.put_record(b, slot, evaluate(b, packed.size), evaluate(b, position), length)
    cx.frame.leave_if(used < 0)
    words = b.load(PTR, slot)
    record = b.offset(words, I64, used - length)
    for axis, size in enumerate(item.shape):
        b.store(cx.facts.value(size), record, axis)
    cx.assign(Array.at(b.offset(record, I64, item.ndim), buffer, item.shape, item.dtype), item)
    return Array.at(words, buffer, (cx.facts.unknown(used, 0, LARGEST_SIZE),), packed.dtype)


@lowers(ops.list_new)
def lower_new(cx: Lowering, op: ir.Op) -> Array:
    items, empty = [cx.array(item) for item in op.operands], cx.zeros(op.result.type)
    if not items:
        return empty
    if is_ragged(op.result.type):
        packed = cx.copy(empty, on_heap=True)
        for position, item in enumerate(items):
            packed = _put(cx, packed, position, item)
        return packed
    result = cx.allocate((len(items), *empty.shape[1:]), empty.dtype)
    for position, item in enumerate(items):
        cx.assign(result.row(position), item)
    return result


@lowers(ops.list_widen)
def lower_widen(cx: Lowering, op: ir.Op) -> Array:
    holder = cx.holder(op.operands[0])
    conform(cx, holder, op.result.type)
    array = cx.array(holder)
    cx.drop(holder)
    return array


@lowers(ops.list_length)
def lower_length(cx: Lowering, op: ir.Op) -> Array:
    return Array.of_size(_length(cx, op.operands[0]))


@lowers(ops.list_get)
def lower_get(cx: Lowering, op: ir.Op) -> Array:
    b, items = cx.b, op.operands[0]
    position = _position(cx, op, _length(cx, items), "list index out of range")
    if not is_ragged(items.type):
        return exact_scalar(cx, cx.array(items).row(position))
    packed = cx.contiguous(items)
    words, rank = _words(cx, packed), op.result.ndim
    record = b.offset(words, I64, b.load(I64, words, ragged.row(evaluate(b, position))))
    shape = tuple(cx.facts.unknown(b.load(I64, record, axis), 0, LARGEST_SIZE) for axis in range(rank))
    item = Array.at(b.offset(record, I64, rank), Buffer(is_owned=False), shape, op.result.dtype)
    return item.borrowed_from(packed.load.buffers)


@lowers(ops.list_append)
def lower_append(cx: Lowering, op: ir.Op) -> Array | None:
    if not _keeps_layout(op):
        return None
    items, item = op.operands
    length = _length(cx, items)
    array = cx.claim(items, on_heap=True)
    if is_ragged(items.type):
        return _put(cx, array, length, cx.array(item))
    (buffer,), item_bytes = array.load.buffers, product(array.shape[1:]) * array.dtype.itemsize
    if cx.queue.uses(buffer):
        cx.flush()
    pointer = cx.memory.reserve(buffer, (length + 1) * item_bytes, kept=length * item_bytes)
    grown = Array.at(pointer, buffer, (length + 1, *array.shape[1:]), array.dtype)
    cx.assign(grown.row(length), cx.array(item))
    return grown


@lowers(ops.list_set)
def lower_set(cx: Lowering, op: ir.Op) -> Array | None:
    if not _keeps_layout(op):
        return None
    items, _, item = op.operands
    position = _position(cx, op, _length(cx, items), "list assignment index out of range")
    array = cx.claim(items, on_heap=True)
    if is_ragged(items.type):
        return _put(cx, array, position, cx.array(item))
    cx.assign(array.row(position), cx.array(item))
    return array


@lowers(ops.list_delete)
def lower_delete(cx: Lowering, op: ir.Op) -> Array | None:
    if not _keeps_layout(op):
        return None
    b, items = cx.b, op.operands[0]
    length = _length(cx, items)
    position = _position(cx, op, length, "pop index out of range")
    if position == length - 1 and not is_ragged(items.type):
        return cx.array(items).section(0, 0, position)
    array = rows = cx.claim(items, on_heap=True)
    cx.flush()
    if is_ragged(items.type):
        b.store(cx.facts.value(length - 1), array.load.pointer, ragged.COUNT)
        table = b.offset(array.load.pointer, I64, ragged.TABLE)
        rows = Array.at(table, array.load.buffers[0], (length, ragged.ROW_WORDS), array.dtype)
    later = evaluate(b, (length - 1 - position) * product(rows.shape[1:]) * rows.dtype.itemsize)
    b.copy_bytes(cx.address(rows.row(position)), cx.address(rows.row(position + 1)), later, overlap=True)
    cx.frame.charge(later)
    return array if is_ragged(items.type) else array.section(0, 0, length - 1)


@lowers(ops.list_stack, ops.list_concatenate)
def lower_join(cx: Lowering, op: ir.Op) -> Array | None:
    (items,), verb = op.operands, op.name.removeprefix("list_")
    if is_ragged(items.type):
        return None
    array = cx.array(items)
    length, *shape = array.shape
    cx.require(cx.facts.at_most(1, length), lambda: ValueError(f"need at least one array to {verb}"))
    if op.primitive is ops.list_stack:
        return array
    axis = op.attrs["axis"]
    order = [*range(1, axis + 1), 0, *range(axis + 1, array.ndim)]
    array = array.arranged([array.shape[source] for source in order], order)
    shape[axis] *= length
    return array.reshaped(tuple(shape)) or cx.copy(array).with_contiguous_shape(tuple(shape))
