"""Convolution and pooling. What onnxruntime lacks is built from one slice for each tap of the window."""

import itertools
import math
from typing import Any

import numpy as np

from dy2st.runtime import ops
from dy2st.runtime.io.onnx.builder import INT64_MAX, Builder, Wire
from dy2st.runtime.io.onnx.indexing import scatter_add
from dy2st.runtime.io.onnx.reductions import first_extreme
from dy2st.runtime.io.onnx.rules import lowers, require
from dy2st.runtime.io.onnx.shapes import sizes_of
from dy2st.runtime.ir import Op, Shape
from dy2st.runtime.ops.windows import Padding, Sizes


def _pads(padding: Padding) -> list[int]:
    return [before for before, _ in padding] + [after for _, after in padding]


def _known(shape: Shape) -> Sizes:
    return tuple(size or 0 for size in shape)


def _unfold(
    x: Wire, fill: float | None, window: Sizes, stride: Sizes, padding: Padding, dilation: Sizes | None = None
) -> Wire:
    """(N, C, *sizes) as (N, C, taps, *counts). With no `fill`, padding repeats the nearest element."""
    builder = x.builder
    axes = builder.ints(range(2, 2 + len(window)))
    mode = "edge" if fill is None else "constant"
    padded = x.apply("Pad", builder.ints(_pads(padding)), fill or 0, axes, mode=mode)
    gaps = np.array(dilation or [1] * len(window))
    taps = []
    for tap in itertools.product(*map(range, window)):
        starts, ends = np.array(tap) * gaps, (np.array(tap) + 1 - window) * gaps
        bounds = map(builder.ints, (starts, np.where(ends == 0, INT64_MAX, ends)))
        taps.append(padded.apply("Slice", *bounds, axes, builder.ints(stride)).unsqueeze(2))
    return builder.op("Concat", *taps, axis=2)


def _require_fit(builder: Builder, op: Op, x: Wire, window: Sizes, padding: Padding, dilation: Sizes) -> None:
    for axis, (taps, pair, gap) in enumerate(zip(window, padding, dilation, strict=True), 2):
        if op.operands[0].shape[axis] is None:
            fits = x.dim(axis) >= max(1, (taps - 1) * gap + 1 - sum(pair))
            require(builder, op, fits, ValueError, f"a window of size {window} does not fit in the input")


def _grouped(x: Wire, groups: int, rows: int, first_spatial: int) -> Wire:
    """(N, groups, rows, output positions)."""
    return x.reshape(x.shape(0, 1), groups, rows, x.shape(first_spatial).apply("ReduceProd"))


@lowers(ops.conv)
def _conv(builder: Builder, op: Op, x: Wire, weight: Wire, *, groups: int, **steps: Any) -> Wire:
    filters, channels, *sizes = _known(op.operands[1].shape)
    window = tuple(sizes)
    _require_fit(builder, op, x, window, steps["padding"], steps["dilation"])
    if x.dtype != np.float64:
        attrs = {"strides": steps["stride"], "pads": _pads(steps["padding"]), "dilations": steps["dilation"]}
        return (
            x.widened()
            .apply("Conv", weight.widened(), kernel_shape=window, group=groups, **attrs)
            .cast(x.dtype)
        )
    columns, rows = _unfold(x, 0, window, **steps), channels * math.prod(window)
    product = weight.reshape(groups, filters // groups, rows).apply(
        "MatMul", _grouped(columns, groups, rows, 3)
    )
    return product.reshape(x.shape(0, 1), filters, columns.shape(3))


@lowers(ops.conv_input_grad)
def _conv_input_grad(
    builder: Builder, op: Op, grad: Wire, weight: Wire, *sizes: Wire, shape: Shape, groups: int, **steps: Any
) -> Wire:
    filters, channels, *window = _known(op.operands[1].shape)
    by_tap = weight.widened().reshape(groups, filters // groups, channels * math.prod(window))
    terms = by_tap.transpose(0, 2, 1).apply("MatMul", _grouped(grad.widened(), groups, filters // groups, 2))
    target = builder.vector(grad.shape(0, 1), channels * groups, sizes_of(builder, shape, sizes))
    zeros = builder.constant(0, terms.dtype).expand(target)
    # What falls on the padding goes to one spare element at the end.
    positions = _unfold(zeros.positions(), -1, tuple(window), **steps)
    total = scatter_add(zeros.flat().apply("Pad", builder.ints([0, 1])), positions.flat(), terms.flat())
    return total.slice(0, 0, -1).reshape(target).cast(grad.dtype)


@lowers(ops.conv_weight_grad)
def _conv_weight_grad(
    builder: Builder, op: Op, x: Wire, grad: Wire, *, window: Sizes, groups: int, **steps: Any
) -> Wire:
    filters, channels, *_ = shape = _known(op.result.shape)
    columns = _grouped(_unfold(x.widened(), 0, window, **steps), groups, channels * math.prod(window), 3)
    by_image = _grouped(grad.widened(), groups, filters // groups, 2).apply(
        "MatMul", columns.transpose(0, 1, 3, 2)
    )
    return by_image.reduce("ReduceSum", [0]).reshape(*shape).cast(x.dtype)


def _pick_maxima(x: Wire, source: Wire, fill: float | None, **attrs: Any) -> Wire:
    """What `source` holds at the first maximum, or first NaN, of each window of `x`."""
    winners = first_extreme(_unfold(x, -np.inf, **attrs), 2, "ArgMax").unsqueeze(2)
    return _unfold(source, fill, **attrs).apply("GatherElements", winners, axis=2).squeeze(2)


@lowers(ops.max_pool)
def _max_pool(builder: Builder, op: Op, x: Wire, *, window: Sizes, stride: Sizes, padding: Padding) -> Wire:
    _require_fit(builder, op, x, window, padding, (1,) * len(window))
    wide = x.widened()

    def by_taps() -> list[Wire]:
        return [_pick_maxima(wide, wide, -np.inf, window=window, stride=stride, padding=padding)]

    def by_operator() -> list[Wire]:
        return [wide.apply("MaxPool", kernel_shape=window, strides=stride, pads=_pads(padding))]

    if len(window) > 3 or wide.dtype == np.float64:
        return by_taps()[0].cast(x.dtype)
    # onnxruntime's MaxPool passes over NaN and -inf.
    all_finite = abs(wide.apply("ReduceSum", keepdims=0)) < np.inf
    (pooled,) = builder.branch(
        all_finite, [by_operator, by_taps], [op.result.array_type._replace(dtype=wide.dtype)]
    )
    return pooled.cast(x.dtype)


@lowers(ops.max_pool_argmax)
def _max_pool_argmax(builder: Builder, op: Op, x: Wire, **attrs: Any) -> Wire:
    return _pick_maxima(x.widened(), x.positions(), None, **attrs)
