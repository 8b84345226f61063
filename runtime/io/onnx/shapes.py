"""Primitives that rearrange arrays, and lists of arrays."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from dy2st.runtime import ops
from dy2st.runtime.io.onnx.builder import Builder, Wire, tensor_type
from dy2st.runtime.io.onnx.rules import lowers, require
from dy2st.runtime.ir import ArrayType, Op, Shape


def sizes_of(builder: Builder, shape: Shape, sizes: Sequence[Wire]) -> Wire:
    return builder.vector(*ops.fill_sizes(shape, [size.unsqueeze(0) for size in sizes]))


def _require_sizes(builder: Builder, op: Op, sizes: Sequence[Wire]) -> None:
    for value, size in zip(op.operands[1:], sizes, strict=True):
        if value.op is None or value.op.primitive is not ops.dim:
            require(builder, op, size >= 0, ValueError, "negative dimensions are not allowed")


def stretched(builder: Builder, op: Op, x: Wire, source: Shape, target: Shape, sizes: Wire) -> Wire:
    """Expand broadcasts both ways, where NumPy stretches `x` alone."""
    if source == target and None not in target:
        return x
    result = x.expand(sizes)
    if any(have != 1 and want in (1, None) for have, want in zip(source[::-1], target[::-1], strict=False)):
        message = "could not broadcast the array to the requested shape"
        require(builder, op, result.shape().equals(sizes).all(), ValueError, message)
    return result


@lowers(ops.copy, ops.list_widen)
def _same(builder: Builder, op: Op, x: Wire, **attrs: Any) -> Wire:
    return x


@lowers(ops.dim)
def _dim(builder: Builder, op: Op, x: Wire, *, axis: int) -> Wire:
    return x.dim(axis)


@lowers(ops.reshape_op)
def _reshape(builder: Builder, op: Op, x: Wire, *sizes: Wire, shape: Shape) -> Wire:
    _require_sizes(builder, op, sizes)
    return x.reshape(sizes_of(builder, shape, sizes))


@lowers(ops.broadcast_op)
def _broadcast(builder: Builder, op: Op, x: Wire, *sizes: Wire, shape: Shape) -> Wire:
    _require_sizes(builder, op, sizes)
    return stretched(builder, op, x, op.operands[0].shape, shape, sizes_of(builder, shape, sizes))


@lowers(ops.sum_to)
def _sum_to(builder: Builder, op: Op, x: Wire, *sizes: Wire, shape: Shape) -> Wire:
    target = sizes_of(builder, shape, sizes)
    axes = (~x.shape().equals(target)).apply("NonZero", dtype=np.int64).flat()
    total = x.wrapping().apply("ReduceSum", axes, keepdims=1, noop_with_empty_axes=1)
    return total.reshape(target).cast(x.dtype)


@lowers(ops.transpose)
def _transpose(builder: Builder, op: Op, x: Wire, *, axes: tuple[int, ...]) -> Wire:
    return x.transpose(*axes)


@lowers(ops.iota_op)
def _iota(builder: Builder, op: Op, *sizes: Wire, shape: Shape) -> Wire:
    return builder.range(*ops.fill_sizes(shape, sizes))


@lowers(ops.concatenate)
def _concatenate(builder: Builder, op: Op, *parts: Wire, axis: int) -> Wire:
    return builder.op("Concat", *parts, axis=axis)


@lowers(ops.undefined)
def _undefined(builder: Builder, op: Op, *, type: ArrayType) -> Wire:
    return builder.constant(0, type.dtype).expand(builder.ints([size or 0 for size in type.shape]))


@lowers(ops.fill_constant)
def _fill_constant(builder: Builder, op: Op, *, shape: Shape, dtype: Any, value: Any) -> Wire:
    return builder.constant(value, dtype).expand(builder.ints(shape))


@lowers(ops.list_new)
def _list_new(builder: Builder, op: Op, *items: Wire, item: ArrayType) -> Sequence[Wire]:
    if items:
        return [builder.op("SequenceConstruct", *items)]
    return builder.node("SequenceEmpty", [], [item.dtype], dtype=tensor_type(item.dtype))


@lowers(ops.list_length)
def _list_length(builder: Builder, op: Op, items: Wire) -> Wire:
    return items.apply("SequenceLength", dtype=np.int64)


_ON_SEQUENCES = {
    ops.list_get: "SequenceAt",
    ops.list_append: "SequenceInsert",
    ops.list_delete: "SequenceErase",
}


@lowers(*_ON_SEQUENCES)
def _on_sequence(builder: Builder, op: Op, items: Wire, operand: Wire) -> Wire:
    return items.apply(_ON_SEQUENCES[op.primitive], operand)


@lowers(ops.list_set)
def _list_set(builder: Builder, op: Op, items: Wire, position: Wire, item: Wire) -> Wire:
    from_start = builder.where(position < 0, position + _list_length(builder, op, items), position)
    return items.apply("SequenceErase", position).apply("SequenceInsert", item, from_start)


@lowers(ops.list_stack, ops.list_concatenate)
def _list_join(builder: Builder, op: Op, items: Wire, *, axis: int = 0) -> Wire:
    """An empty list fails, as it does in NumPy."""
    return items.apply("ConcatFromSequence", axis=axis, new_axis=int(op.primitive is ops.list_stack))
