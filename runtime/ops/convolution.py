"""Convolution (cross-correlation) in any number of spatial axes, and its two gradients.

The input is (N, C, ...), the weight (O, C / groups, ...) and the output (N, O, ...). The three
primitives are the three sides of one trilinear form, so the gradients of each are the other two.
"""

import math
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from dy2st.runtime.ir import INDEX, ArrayType, Op, Shape, Value
from dy2st.runtime.ops.primitive import Array, Primitive, require, static_shape
from dy2st.runtime.ops.shapes import astype, fill_sizes, promote, split_sizes
from dy2st.runtime.ops.windows import (
    Padding,
    Sizes,
    batch_first,
    batch_last,
    check_window,
    interior,
    padded_sizes,
    tap_slices,
    window_counts,
)

__all__ = ["conv", "conv_input_grad", "conv_transpose", "conv_weight_grad"]

# Images are unfolded together up to this many elements, which keeps the copy near the cache.
_CHUNK_ELEMENTS = 1 << 19
# With fewer images than this side by side, the rows are so short that one at a time is faster.
_SMALLEST_CHUNK = 8


class _Geometry(NamedTuple):
    """The attributes that all three primitives take."""

    stride: Sizes
    padding: Padding
    dilation: Sizes
    groups: int

    def output_shape(self, x: Shape, weight: Shape) -> Any:
        if len(x) != len(weight):
            raise ValueError(f"conv: the input {x} and the weight {weight} must have the same rank")
        filters, channels = weight[:2]
        assert filters is not None and channels is not None
        if x[1] not in (None, channels * self.groups):
            raise ValueError(f"conv: expected {channels * self.groups} input channels, got shape {x}")
        if filters % self.groups:
            raise ValueError(f"conv: {self.groups} groups do not divide {filters} output channels")
        return (x[0], filters, *window_counts(x[2:], weight[2:], self.stride, self.padding, self.dilation))

    def check_gradient(self, x: Shape, weight: Shape, grad: Shape) -> None:
        expected = self.output_shape(x, weight)
        pairs = zip(expected, grad, strict=False)
        if len(expected) != len(grad) or any(None not in (a, b) and a != b for a, b in pairs):
            raise ValueError(f"conv: expected an output of shape {expected}, got {grad}")

    def check_types(self, weight: Shape, first: Value, second: Value) -> None:
        require(first.dtype == second.dtype and first.dtype.kind == "f", "conv takes floats of one dtype")
        require(None not in weight, "the sizes of the weight must be known")
        require(type(self.groups) is int and self.groups > 0, "groups must be a positive integer")
        check_window(len(weight) - 2, self.padding, weight[2:], self.stride, self.dilation)

    def unfold(self, x: Array, window: Sizes, counts: Sizes) -> Array:
        """im2col: (groups, channels of a group x taps, output positions x images)."""
        padded = batch_last(x, self.padding)
        channel, *spatial, image = padded.strides
        taps = [step * gap for step, gap in zip(spatial, self.dilation, strict=True)]
        hops = [step * hop for step, hop in zip(spatial, self.stride, strict=True)]
        shape = (len(padded), *window, *counts, len(x))
        windows = np.ndarray(shape, x.dtype, padded, 0, (channel, *taps, *hops, image))
        return np.ascontiguousarray(windows).reshape(self.groups, -1, math.prod(counts) * len(x))

    def grouped(self, x: Array) -> Array:
        return x.reshape(self.groups, len(x) // self.groups, -1)


def _chunks(x: Sizes, window: Sizes, counts: Sizes) -> Iterator[slice]:
    fit = min(x[0], _CHUNK_ELEMENTS // (x[1] * math.prod(window) * math.prod(counts)))
    step = fit if fit >= _SMALLEST_CHUNK else 1
    return (slice(start, start + step) for start in range(0, x[0], step))


def _product(left: Array, right: Array) -> Array:
    # NumPy leaves BLAS for a slow loop when the inner size is 1.
    return left * right if left.shape[-1] == 1 else left @ right


def _conv(x: Array, weight: Array, **attrs: Any) -> Array:
    geometry = _Geometry(**attrs)
    shape = geometry.output_shape(x.shape, weight.shape)
    window, counts = weight.shape[2:], shape[2:]
    if not x.size or not weight.size:
        return np.zeros(shape, np.result_type(x, weight))
    out = np.empty(shape, np.result_type(x, weight))
    filters = geometry.grouped(weight)
    for images in _chunks(x.shape, window, counts):
        columns, target = geometry.unfold(x[images], window, counts), out[images]
        if len(target) == 1:
            np.matmul(filters, columns, out=geometry.grouped(target[0]))
        else:
            target[...] = batch_first(_product(filters, columns).reshape(*shape[1:], -1))
    return out


def _conv_input_grad(grad: Array, weight: Array, *sizes: Any, shape: Shape, **attrs: Any) -> Array:
    geometry = _Geometry(**attrs)
    spatial, window, counts = fill_sizes(shape, map(int, sizes)), weight.shape[2:], grad.shape[2:]
    channels = weight.shape[1] * geometry.groups
    geometry.check_gradient((len(grad), channels, *spatial), weight.shape, grad.shape)
    out = np.zeros((len(grad), channels, *spatial), np.result_type(grad, weight))
    if not out.size or not weight.size:
        return out
    filters = geometry.grouped(weight).mT
    for images in _chunks(out.shape, window, counts):
        columns = _product(filters, geometry.grouped(batch_last(grad[images], ())))
        columns = columns.reshape(channels, math.prod(window), *counts, -1)
        padded = np.zeros((channels, *padded_sizes(spatial, geometry.padding), columns.shape[-1]), out.dtype)
        for tap, part in enumerate(tap_slices(window, counts, geometry.stride, geometry.dilation)):
            padded[:, *part] += columns[:, tap]
        out[images] = batch_first(padded[:, *interior(spatial, geometry.padding)])
    return out


def _weight_shape(x: Shape, grad: Shape, window: Sizes, groups: int) -> Any:
    require(len(x) > 1 and len(grad) > 1, "conv takes a batch axis and a channel axis")
    require(x[1] is not None and type(groups) is int and groups > 0, "channels and groups must be known")
    return (grad[1], (x[1] or 0) // groups, *window)


def _conv_weight_grad(x: Array, grad: Array, *, window: Sizes, **attrs: Any) -> Array:
    geometry = _Geometry(**attrs)
    shape = _weight_shape(x.shape, grad.shape, window, geometry.groups)
    geometry.check_gradient(x.shape, shape, grad.shape)
    out = np.zeros(shape, np.result_type(x, grad))
    if not x.size or not out.size:
        return out
    for images in _chunks(x.shape, window, grad.shape[2:]):
        columns = geometry.unfold(x[images], window, grad.shape[2:])
        out += _product(geometry.grouped(batch_last(grad[images], ())), columns.mT).reshape(shape)
    return out


def _infer_conv(x: Value, weight: Value, **attrs: Any) -> ArrayType:
    geometry = _Geometry(**attrs)
    geometry.check_types(weight.shape, x, weight)
    return ArrayType(geometry.output_shape(x.shape, weight.shape), x.dtype)


def _infer_input_grad(grad: Value, weight: Value, *sizes: Value, shape: Shape, **attrs: Any) -> ArrayType:
    geometry = _Geometry(**attrs)
    geometry.check_types(weight.shape, grad, weight)
    require([size.type for size in sizes] == [INDEX] * shape.count(None), "each unknown size needs an int64")
    require(all(size is None or (type(size) is int and size > 0) for size in shape), "sizes must be positive")
    require(grad.ndim == weight.ndim, "the operands must have the same rank")
    result = (grad.shape[0], (weight.shape[1] or 0) * geometry.groups, *shape)
    geometry.check_gradient(result, weight.shape, grad.shape)
    return ArrayType(result, grad.dtype)


def _infer_weight_grad(x: Value, grad: Value, *, window: Sizes, **attrs: Any) -> ArrayType:
    geometry = _Geometry(**attrs)
    shape = _weight_shape(x.shape, grad.shape, window, geometry.groups)
    geometry.check_types(shape, x, grad)
    geometry.check_gradient(x.shape, shape, grad.shape)
    return ArrayType(shape, x.dtype)


def _raises(op: Op) -> list[type[BaseException]]:
    """Unknown sizes may turn out not to agree. A lone batch size has nothing to disagree with."""
    first = 0 if op.primitive is conv_weight_grad else 1
    return [ValueError] if any(None in value.shape[first:] for value in (*op.operands, op.result)) else []


def conv_transpose(grad: Array, weight: Array, sizes: Sequence[Array], **attrs: Any) -> Array:
    """`conv_input_grad` for an input with these spatial sizes, which may be traced."""
    shape, traced = split_sizes(sizes)
    return conv_input_grad(grad, weight, *traced, shape=shape, **attrs)


def _by_input(grad: Array, weight: Array, x: Array, attrs: dict[str, Any]) -> Array:
    return astype(conv_transpose(grad, weight, x.shape[2:], **attrs), x.dtype)


def _by_weight(x: Array, grad: Array, weight: Array, attrs: dict[str, Any]) -> Array:
    return astype(conv_weight_grad(x, grad, window=static_shape(weight)[2:], **attrs), weight.dtype)


def _prepare(first: Array, second: Array, *sizes: Array, **attrs: Any) -> list[Array]:
    return [*promote(first, second), *sizes]


conv = Primitive(
    "conv",
    _conv,
    _infer_conv,
    vjp=[
        lambda grad, out, x, weight, **attrs: _by_input(grad, weight, x, attrs),
        lambda grad, out, x, weight, **attrs: _by_weight(x, grad, weight, attrs),
    ],
    prepare=_prepare,
    raises=_raises,
)

# conv_input_grad(grad, weight, *sizes, shape=spatial sizes of the input): the transposed convolution.
conv_input_grad = Primitive(
    "conv_input_grad",
    _conv_input_grad,
    _infer_input_grad,
    vjp=[
        lambda grad, out, y, weight, *sizes, shape, **attrs: astype(conv(grad, weight, **attrs), y.dtype),
        lambda grad, out, y, weight, *sizes, shape, **attrs: _by_weight(grad, y, weight, attrs),
    ],
    prepare=_prepare,
    raises=_raises,
)

# conv_weight_grad(x, grad, window=spatial sizes of the weight), summed over the batch.
conv_weight_grad = Primitive(
    "conv_weight_grad",
    _conv_weight_grad,
    _infer_weight_grad,
    vjp=[
        lambda grad, out, x, y, *, window, **attrs: _by_input(y, grad, x, attrs),
        lambda grad, out, x, y, *, window, **attrs: astype(conv(x, grad, **attrs), y.dtype),
    ],
    prepare=_prepare,
    raises=_raises,
)
