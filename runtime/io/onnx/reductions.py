"""Reductions, running reductions and matrix products."""

import math
from collections.abc import Callable, Sequence

import numpy as np

from dy2st.runtime import ops
from dy2st.runtime.io.onnx.builder import Builder, Wire
from dy2st.runtime.io.onnx.rules import lowers, require
from dy2st.runtime.ir import Op

Axes = tuple[int, ...]

# onnxruntime adds term by term, so a longer float32 sum would lose digits that NumPy keeps.
_LONGEST_FLOAT32_SUM = 4096


def _led_by(x: Wire, axis: int, fill: int) -> Wire:
    """`x` with one more slice in front, so that the axis is never empty."""
    builder = x.builder
    return x.apply("Pad", builder.ints([1, 0]), fill, builder.ints([axis]))


def _running_product(x: Wire, axis: int) -> Wire:
    """Along the first axis of the result: 1, and then the product so far."""
    factors = _led_by(x, axis, 1)

    def step(trip: Wire, product: Wire) -> list[Wire | None]:
        product = product * factors.take(trip, axis)
        return [None, product, product]

    return x.builder.loop(factors.dim(axis), [factors.take(0, axis)], step)[1]


def _axis_by_axis(x: Wire, axes: Axes, fold: Callable[[Wire, int], Wire]) -> Wire:
    """For integers, which onnxruntime's ReduceSum and ReduceProd round to float64 and never wrap."""
    total = x.wrapping()
    for axis in reversed(axes):
        total = fold(total, axis)
    return total.cast(x.dtype)


@lowers(ops.reduce_sum)
def _sum(builder: Builder, op: Op, x: Wire, *, axes: Axes) -> Wire:
    if x.kind != "f" or not axes:
        return _axis_by_axis(
            x, axes, lambda x, axis: _led_by(x, axis, 0).apply("CumSum", builder.ints(axis)).take(-1, axis)
        )
    sizes = [op.operands[0].shape[axis] for axis in axes]
    is_short = None not in sizes and math.prod(filter(None, sizes)) <= _LONGEST_FLOAT32_SUM
    return (x.widened() if is_short else x.cast(np.float64)).reduce("ReduceSum", axes).cast(x.dtype)


@lowers(ops.reduce_prod)
def _prod(builder: Builder, op: Op, x: Wire, *, axes: Axes) -> Wire:
    if x.kind != "f" or not axes:
        return _axis_by_axis(x, axes, lambda x, axis: _running_product(x, axis).take(-1))
    return x.widened().reduce("ReduceProd", axes).cast(x.dtype)


def _require_elements(builder: Builder, op: Op, x: Wire, axes: Sequence[int]) -> None:
    for axis in axes:
        if op.operands[0].shape[axis] is None:
            require(builder, op, x.dim(axis) > 0, ValueError, f"`{op.name}` of an empty array")


def _has_nan(x: Wire, axes: Sequence[int]) -> Wire:
    return x.reduce("ReduceL1", axes).isnan()


@lowers(ops.reduce_max, ops.reduce_min)
def _extreme(builder: Builder, op: Op, x: Wire, *, axes: Axes) -> Wire:
    if not axes:
        return x
    _require_elements(builder, op, x, axes)
    ordered = x.ordered()
    best = ordered.reduce(str(op.primitive.onnx), axes)
    if x.kind == "f":
        best = builder.where(_has_nan(ordered, axes), np.nan, best)
    return best.cast(x.dtype) ^ 2**63 if x.dtype == np.uint64 else best.cast(x.dtype)


@lowers(ops.reduce_any, ops.reduce_all)
def _quantifier(builder: Builder, op: Op, x: Wire, *, axes: Axes) -> Wire:
    if not axes:
        return x
    if op.primitive is ops.reduce_any:
        return x.cast(np.float32).reduce("ReduceSum", axes) > 0
    return (~x).cast(np.float32).reduce("ReduceSum", axes) < 1


def first_extreme(x: Wire, axis: int, name: str) -> Wire:
    """As in NumPy, the first NaN wins."""
    ordered = x.ordered()
    best = ordered.apply(name, axis=axis, keepdims=0, dtype=np.int64)
    if x.kind != "f":
        return best
    first_nan = ordered.isnan().widened().apply("ArgMax", axis=axis, keepdims=0, dtype=np.int64)
    return x.builder.where(_has_nan(ordered, [axis]), first_nan, best)


@lowers(ops.argmax, ops.argmin)
def _arg_extreme(builder: Builder, op: Op, x: Wire, *, axis: int) -> Wire:
    _require_elements(builder, op, x, [axis])
    return first_extreme(x, axis, str(op.primitive.onnx))


@lowers(ops.cumsum)
def _cumsum(builder: Builder, op: Op, x: Wire, *, axis: int) -> Wire:
    return x.wrapping().apply("CumSum", builder.ints(axis)).cast(x.dtype)


@lowers(ops.cumprod)
def _cumprod(builder: Builder, op: Op, x: Wire, *, axis: int) -> Wire:
    order = (*range(1, axis + 1), 0, *range(axis + 1, op.result.ndim))
    return _running_product(x.wrapping(), axis).slice(0, 1).transpose(*order).cast(x.dtype)


@lowers(ops.matmul)
def _matmul(builder: Builder, op: Op, a: Wire, b: Wire) -> Wire:
    return a.wrapping().apply("MatMul", b.wrapping()).cast(a.dtype)
