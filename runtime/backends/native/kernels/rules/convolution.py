"""Convolution and pooling, where every size but that of the batch is known while compiling."""

from __future__ import annotations

import math
from typing import Any

from dy2st.runtime import ir, ops
from dy2st.runtime.backends.native.arrays import Array
from dy2st.runtime.backends.native.kernels import convolution, pooling, weight_gradient
from dy2st.runtime.backends.native.kernels.elementwise import is_supported
from dy2st.runtime.backends.native.kernels.lanes import truth
from dy2st.runtime.backends.native.llvm import Type, Value
from dy2st.runtime.backends.native.lowering import Lowering, lowers
from dy2st.runtime.backends.native.lowerings.elementwise import apply
from dy2st.runtime.backends.native.lowerings.reductions import fold
from dy2st.runtime.backends.native.nests.points import Point
from dy2st.runtime.backends.native.sizes import evaluate

_KERNELS = {
    ops.conv: (convolution.convolve, convolution.convolve_room),
    ops.conv_input_grad: (convolution.input_gradient, convolution.input_gradient_room),
    ops.conv_weight_grad: (weight_gradient.weight_gradient, weight_gradient.weight_gradient_room),
}
# Where the input, the weight and the output are, among an op's first two operands and its result.
_ROLES = {ops.conv: (0, 1, 2), ops.conv_input_grad: (2, 1, 0), ops.conv_weight_grad: (0, 2, 1)}


def _is_static(op: ir.Op) -> bool:
    values = [*op.operands[:2], op.result]
    return is_supported(values[0].dtype) and all(
        all(value.shape[1:]) and value.shape[0] != 0 for value in values
    )


@lowers(*_KERNELS)
def lower_convolution(cx: Lowering, op: ir.Op) -> Array | None:
    if not _is_static(op):
        return None
    b, dtype, attrs = cx.b, op.result.dtype, op.attrs
    shapes: list[Any] = [value.shape for value in (*op.operands[:2], op.result)]
    x, weight, y = (shapes[place] for place in _ROLES[op.primitive])
    batch = cx.array(op.operands[0]).shape[0]
    if op.primitive is ops.conv_weight_grad:
        cx.require_as_kernel(cx.facts.equal(batch, cx.array(op.operands[1]).shape[0]), op)
    conv = convolution.Convolution(
        Type.of(dtype),
        evaluate(b, batch),
        attrs["groups"],
        weight[1],
        weight[0] // attrs["groups"],
        x[2:],
        y[2:],
        weight[2:],
        attrs["stride"],
        [before for before, _ in attrs["padding"]],
        attrs["dilation"],
    )
    write, measure = _KERNELS[op.primitive]
    room = measure(b, conv)
    operands = [cx.contiguous(operand) for operand in op.operands[:2]]
    out = cx.allocate(weight if op.primitive is ops.conv_weight_grad else (batch, *shapes[2][1:]), dtype)
    scratch = cx.allocate((batch * room.per_image + room.fixed,), dtype)
    work = batch * math.prod([*y[2:], *weight])
    cx.run_kernel(work, lambda: write(b, conv, *map(cx.address, (*operands, out, scratch))))
    if op.primitive is ops.conv_input_grad:
        # The kernel also multiplies weights by the zeros around `grad`, which makes NaN of an infinity.
        cx.numpy.call_if(~_is_finite(cx, operands[1]), op, [out])
    return out


def _is_finite(cx: Lowering, array: Array) -> Value:
    each = Array(array.shape, apply(ops.isfinite, ir.BOOL.dtype, array.node))
    return truth(Point(cx.b).value(cx.in_register(fold(cx, each, "logical_and", range(array.ndim))).node))


@lowers(ops.max_pool, ops.max_pool_argmax)
def lower_max_pool(cx: Lowering, op: ir.Op) -> Array | None:
    [operand], attrs = op.operands, op.attrs
    sizes: Any = operand.shape[2:]
    counts: Any = op.result.shape[2:]
    if not is_supported(operand.dtype) or not all(sizes) or math.prod(sizes) >= pooling.MOST_POSITIONS:
        return None
    x = cx.contiguous(operand)
    out = cx.allocate((*x.shape[:2], *counts), op.result.dtype)
    geometry = sizes, counts, attrs["window"], attrs["stride"], [before for before, _ in attrs["padding"]]

    def write() -> None:
        planes, element = evaluate(cx.b, x.shape[0] * x.shape[1]), Type.of(x.dtype)
        pooling.max_pool(
            cx.b,
            element,
            planes,
            *geometry,
            cx.address(x),
            cx.address(out),
            positions=op.primitive is ops.max_pool_argmax,
        )

    cx.run_kernel(out.size * math.prod(attrs["window"]), write)
    return out
