"""Normalising over a batch, a layer or groups of channels."""

import math
from typing import Any

import numpy as np

from dy2st.runtime import ops
from dy2st.runtime.inference import inference
from dy2st.runtime.nn import arguments
from dy2st.runtime.nn.arguments import SizeLike
from dy2st.runtime.nn.functional.base import (
    as_floats,
    as_tensor,
    axis_of,
    bare,
    require_shape,
    sum_over,
)
from dy2st.runtime.ops import Array
from dy2st.runtime.tensor import Tensor


def _mean(x: Array, axes: tuple[int, ...]) -> Array:
    if x.dtype == np.float16:  # It cannot hold the sums, nor the counts.
        return ops.astype(_mean(ops.astype(x, np.float32), axes), x.dtype)
    shape = x.shape
    return sum_over(x, axes) / math.prod([shape[axis] for axis in axes])


def _standardize(x: Array, axes: tuple[int, ...], epsilon: float) -> list[Array]:
    """The result, and the mean and variance that were taken out."""
    mean = _mean(x, axes)
    centred = x - mean
    variance = _mean(ops.square(centred), axes)
    return [centred * (1 / ops.sqrt(variance + epsilon)), mean, variance]


def _standardize_vjp(
    grads: list[Array], outs: list[Array], x: Array, axes: tuple[int, ...], epsilon: float
) -> Array:
    (grad, by_mean, by_variance), (out, _, variance) = grads, outs
    share, spread = 1 / max(math.prod(x.shape[axis] for axis in axes), 1), ops.sqrt(variance + epsilon)
    slope = by_variance * (2 * share) * spread - _mean(grad * out, axes) / spread
    return grad * (1 / spread) + out * slope + (by_mean * share - _mean(grad, axes) / spread)


_standardized = ops.OneStep(_standardize, [_standardize_vjp], multiple_results=True)


def _affine(x: Array, weight: Array, bias: Array) -> Any:
    x = x if weight is None else x * weight
    return x if bias is None else x + bias


def _per_channel(values: Array, x: Array) -> Array:
    """A vector, or None, laid along axis 1 of `x`."""
    if values is None:
        return None
    values = as_tensor(values)
    if x.ndim < 2:
        raise ValueError(f"expected a batch axis and a channel axis, got shape {ops.static_shape(x)}")
    require_shape(values.shape, (x.shape[1],), "the values for each channel", x)
    return ops.reshape(values, [values.shape[0], *[1] * (x.ndim - 2)])


def batch_norm(
    x: Array,
    running_mean: Tensor | None,
    running_var: Tensor | None,
    weight: Array = None,
    bias: Array = None,
    training: bool = False,
    momentum: float = 0.9,
    epsilon: float = 1e-5,
) -> Any:
    """Normalise each channel (axis 1). Training updates the running statistics in place.

    They keep the fraction `momentum` of their old value, and follow the unbiased variance.
    """
    x = as_floats(x)
    weight, bias = _per_channel(weight, x), _per_channel(bias, x)
    old_mean, old_variance = _per_channel(running_mean, x), _per_channel(running_var, x)
    axes = (0, *range(2, x.ndim))
    if running_mean is None or running_var is None:
        return _affine(_standardized(x, axes=axes, epsilon=epsilon)[0], weight, bias)
    if not training or inference.get():
        scale = (1 if weight is None else weight) / ops.sqrt(old_variance + epsilon)
        return x * scale + _affine(-old_mean, scale, bias)
    if not isinstance(running_mean, Tensor) or not isinstance(running_var, Tensor):
        raise TypeError("the running statistics must be Tensors, since training changes them")
    count = math.prod(x.shape[axis] for axis in axes)
    ops.check(count > 0, error=ValueError, message="batch norm cannot be trained on an empty batch")
    result, mean, variance = _standardized(x, axes=axes, epsilon=epsilon)
    unbiased = bare(variance) * (count / (count - 1 + (count == 1)))
    for running, batch in ((running_mean, bare(mean)), (running_var, unbiased)):
        running.set_value(momentum * bare(running) + (1 - momentum) * ops.reshape(batch, running.shape))
    return _affine(result, weight, bias)


def _trailing_axes(x: Array, normalized_shape: SizeLike) -> tuple[int, ...]:
    shape = arguments.sizes("normalized_shape", normalized_shape)
    first = max(x.ndim - len(shape), 0)
    require_shape(shape, x.shape[first:], "the normalised axes", x)
    return tuple(range(first, x.ndim))


def layer_norm(
    x: Array, normalized_shape: SizeLike, weight: Array = None, bias: Array = None, epsilon: float = 1e-5
) -> Any:
    """Normalise over the trailing axes, which must have the sizes `normalized_shape`."""
    x = as_floats(x)
    return _affine(
        _standardized(x, axes=_trailing_axes(x, normalized_shape), epsilon=epsilon)[0], weight, bias
    )


def rms_norm(x: Array, normalized_shape: SizeLike, weight: Array = None, epsilon: float = 1e-6) -> Any:
    x = as_floats(x)
    power = _mean(ops.square(x), _trailing_axes(x, normalized_shape))
    return _affine(x * (1 / ops.sqrt(power + epsilon)), weight, None)


def group_norm(
    x: Array, num_groups: int, weight: Array = None, bias: Array = None, epsilon: float = 1e-5
) -> Any:
    x = as_floats(x)
    weight, bias = _per_channel(weight, x), _per_channel(bias, x)
    batch, channels, *spatial = x.shape
    divides = channels % arguments.size("num_groups", num_groups) == 0
    ops.check(divides, error=ValueError, message=f"{num_groups} groups do not divide the channels")
    grouped = ops.reshape(x, [batch, num_groups, channels // num_groups * math.prod(spatial)])
    return _affine(ops.reshape(_standardized(grouped, axes=(2,), epsilon=epsilon)[0], x.shape), weight, bias)


def normalize(x: Array, axis: int = 1, epsilon: float = 1e-12) -> Any:
    """Scale to a Euclidean length of 1 along `axis`, dividing by no less than `epsilon`."""
    x = as_floats(x)
    return x / ops.sqrt(ops.maximum(sum_over(ops.square(x), (axis_of(x, axis),)), epsilon**2))
