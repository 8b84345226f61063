"""Ops that rearrange arrays. Nearly all only change strides."""

from __future__ import annotations

from dy2st.runtime import ir, ops
from dy2st.runtime.backends.native.arrays import Array, Position
from dy2st.runtime.backends.native.facts import all_of
from dy2st.runtime.backends.native.kernels.elementwise import is_supported
from dy2st.runtime.backends.native.lowering import Lowering, lowers
from dy2st.runtime.backends.native.lowerings.broadcasting import (
    can_stretch,
    operand_for,
    require_memory,
    stretched,
)
from dy2st.runtime.backends.native.lowerings.elementwise import apply
from dy2st.runtime.backends.native.lowerings.integers import exact_scalar
from dy2st.runtime.backends.native.lowerings.linalg import repacked
from dy2st.runtime.backends.native.lowerings.reductions import fold
from dy2st.runtime.backends.native.nests.statements import likely_size
from dy2st.runtime.backends.native.sizes import LARGEST_SIZE, Size, Sizes, product
from dy2st.runtime.records import replace

_FEWEST_ROLLED = 128


def _given_shape(cx: Lowering, op: ir.Op, first: Array | None = None) -> Sizes:
    """The `shape` attribute with its run-time sizes filled in, and checked."""
    shape = ops.fill_sizes(op.attrs["shape"], map(cx.size, op.operands[1:]))
    cx.require_as_kernel(all_of(cx.facts.at_most(0, size) for size in shape), op, first)
    cx.require_room(shape, op.result.dtype)
    for size in shape:
        cx.facts.assume(size)
        cx.facts.assume(LARGEST_SIZE - size)
    return shape


@lowers(ops.dim)
def lower_dim(cx: Lowering, op: ir.Op) -> Array:
    return Array.of_size(cx.array(op.operands[0]).shape[op.attrs["axis"]])


@lowers(ops.undefined)
def lower_undefined(cx: Lowering, op: ir.Op) -> Array:
    array = cx.zeros(op.primitive.result_types(op)[0])
    require_memory(cx, array.shape, array.dtype)
    return array


@lowers(ops.copy, ops.stop_gradient)
def lower_copy(cx: Lowering, op: ir.Op) -> Array:
    """Values never change, so a copy is made only when one side is about to be overwritten."""
    if op.result in cx.repacked:
        return repacked(cx, op.operands[0], cx.repacked[op.result])
    array = cx.array(op.operands[0])
    if op.primitive is ops.copy and not array.node.loads:
        require_memory(cx, array.shape, array.dtype)
    order = None if op.operands[0] in cx.orders else cx.orders.get(op.result)
    is_in_order = order is None or (array.is_stored and array.load.strides[order[-1]] == 1)
    return array if is_in_order else cx.copy(array, order=order)


def transposed(cx: Lowering, op: ir.Op, array: Array) -> Array:
    return array.transposed(op.attrs["axes"])


@lowers(ops.transpose)
def lower_transpose(cx: Lowering, op: ir.Op) -> Array:
    return transposed(cx, op, cx.array(op.operands[0]))


def _new_shape(cx: Lowering, op: ir.Op, array: Array) -> Sizes:
    shape = _given_shape(cx, op, array)
    cx.require_as_kernel(cx.facts.equal(product(shape), array.size), op, array)
    return shape


def reshaped(cx: Lowering, op: ir.Op, array: Array) -> Array | None:
    return array.reshaped(_new_shape(cx, op, array))


@lowers(ops.reshape_op)
def lower_reshape(cx: Lowering, op: ir.Op) -> Array:
    x = op.operands[0]
    shape = _new_shape(cx, op, cx.array(x))
    view = cx.array(x).reshaped(shape) or cx.contiguous(x).with_contiguous_shape(shape)
    return exact_scalar(cx, view)


@lowers(ops.broadcast_op)
def lower_broadcast(cx: Lowering, op: ir.Op) -> Array:
    x, shape = op.operands[0], _given_shape(cx, op)
    cx.require_as_kernel(can_stretch(cx, cx.array(x).shape, shape), op)
    return operand_for(cx, x, shape)


@lowers(ops.sum_to)
def lower_sum_to(cx: Lowering, op: ir.Op) -> Array | None:
    if not is_supported(op.result.dtype):
        return None
    shape = _given_shape(cx, op)
    array = cx.array(op.operands[0])
    cx.require_as_kernel(can_stretch(cx, shape, array.shape), op)
    unlike = [axis for axis, size in enumerate(shape) if cx.facts.equal(size, array.shape[axis]) is not True]
    if not unlike:
        return array
    if all(shape[axis] == 1 for axis in unlike):
        return fold(cx, array, "add", unlike).with_contiguous_shape(shape)
    result = cx.copy(cx.zeros(ir.ArrayType((), array.dtype)).repeated(shape))
    target = stretched(cx, result, array.shape)
    cx.assign(
        target, Array(array.shape, apply(ops.add, array.dtype, target.node, array.node)), is_ordered=True
    )
    return result


@lowers(ops.iota_op)
def lower_iota(cx: Lowering, op: ir.Op) -> Array:
    (size,) = ops.fill_sizes(op.attrs["shape"], map(cx.size, op.operands))
    shape = (cx.facts.maximum(size, 0),)
    require_memory(cx, shape, ir.INDEX.dtype)
    return Array(shape, Position(ir.INDEX.dtype, 0, (int(size != 1),)))


@lowers(ops.concatenate)
def lower_concatenate(cx: Lowering, op: ir.Op) -> Array:
    """Each part is computed straight into its place."""
    axis, parts = op.attrs["axis"], [cx.array(part) for part in op.operands]
    if len(parts) == 1:
        return parts[0]
    columns = list(zip(*(part.shape for part in parts), strict=True))
    shape = [next((size for size in sizes if isinstance(size, int)), sizes[0]) for sizes in columns]
    others = [other for other in range(len(shape)) if other != axis]
    matches = [
        cx.facts.equal(size, shape[other]) for other in others for size in dict.fromkeys(columns[other])
    ]
    cx.require_as_kernel(all_of(matches), op)
    shape[axis] = sum(columns[axis])
    if view := _rolled(cx, op, parts, tuple(shape)):
        return view
    result = cx.allocate(tuple(shape), parts[0].dtype, order=cx.orders.get(op.result))
    start: Size = 0
    for part in parts:
        place = result.section(axis, start, part.shape[axis])
        cx.assign(place, part.arranged(place.shape, range(part.ndim)))
        start += part.shape[axis]
    return result


def _rolled(cx: Lowering, op: ir.Op, parts: list[Array], shape: Sizes) -> Array | None:
    """Two pieces of one array, as from `np.roll`, need no copy if a single elementwise op reads them."""
    readers, size, axis = cx.usage.readers[op.result], product(shape), op.attrs["axis"]
    is_fused = readers == 1 and cx.usage.sweeps[op.result] == 1 and op.result not in cx.orders
    if len(parts) != 2 or not is_fused or not isinstance(size, int) or size < _FEWEST_ROLLED:
        return None
    if not all(part.is_stored for part in parts) or not cx.b.target.has_masked_loads:
        return None
    first, second = (part.load for part in parts)
    strides = max(parts, key=lambda part: likely_size(part.shape[axis])).load.strides
    if first.pointer is not second.pointer or first.buffers != second.buffers or strides[-1] != 1:
        return None
    for part in parts:
        if any(
            own != step and count != 1
            for own, step, count in zip(part.load.strides, strides, part.shape, strict=True)
        ):
            return None
    length = parts[0].shape[axis]
    along = Position(ir.INDEX.dtype, 0, tuple(int(other == axis) for other in range(len(shape))))
    seam, distance, zero = (
        Array.of_size(number).repeated(shape).node
        for number in (length, second.offset - first.offset - length * strides[axis], 0)
    )
    is_past = apply(ops.greater_equal, ir.BOOL.dtype, along, seam)
    return Array(
        shape,
        replace(first, strides=strides, gathered=apply(ops.where, ir.INDEX.dtype, is_past, distance, zero)),
    )
