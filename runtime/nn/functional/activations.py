"""Activations. None overflows, in its value or its gradient, for a finite input."""

import math
from functools import cache
from typing import Any

import numpy as np

from dy2st.runtime import ops
from dy2st.runtime.nn.functional.base import (
    as_floats,
    as_tensor,
    axis_of,
    bare,
    composite,
    sum_over,
    with_axes,
)
from dy2st.runtime.ops import Array

_ZEROS = {np.dtype(code): np.zeros((), code) for code in "efd"}


def _relu_of_ndarray(x: Array) -> Array:
    if (zero := _ZEROS.get(x.dtype)) is None:
        return _relu.body(x)
    result = np.maximum(x, zero)
    result += zero  # `maximum` may give -0.0
    return result


@composite(lambda grad, out, x: ops.where(x <= 0, 0, grad), kernel=_relu_of_ndarray)
def _relu(x: Array) -> Array:
    return ops.where(x <= 0, 0, x)


def relu(x: Array) -> Any:
    return _relu(as_tensor(x))


def relu6(x: Array) -> Any:
    return hardtanh(x, 0.0, 6.0)


def leaky_relu(x: Array, negative_slope: float = 0.01) -> Any:
    x = as_floats(x)
    return ops.where(bare(x) > 0, x, x * negative_slope)


def hardtanh(x: Array, min: float = -1.0, max: float = 1.0) -> Any:
    x = as_floats(x)
    return ops.where(bare(x) <= min, min, ops.where(bare(x) >= max, max, x))


def elu(x: Array, alpha: float = 1.0) -> Any:
    x = as_floats(x)
    positive = bare(x) > 0
    return ops.where(positive, x, alpha * ops.expm1(ops.where(positive, 0, x)))


@cache
def _saturation(dtype: np.dtype[Any]) -> float:
    """From here on, `1 + exp(x)` rounds to `exp(x)`."""
    return math.log(8 / float(np.finfo(dtype).eps))


@composite(lambda grad, out, x: grad * out * (1 - out))
def _sigmoid(x: Array) -> Array:
    grown = ops.exp(ops.minimum(x, _saturation(x.dtype)))
    return grown / (1 + grown)


def sigmoid(x: Array) -> Any:
    return _sigmoid(as_floats(x))


def tanh(x: Array) -> Any:
    return ops.tanh(as_floats(x))


def softplus(x: Array, beta: float = 1.0) -> Any:
    scaled = as_floats(x) * beta
    positive = bare(scaled) > 0
    # Not `abs` and `maximum`, whose gradients at 0 would lose the curvature there.
    return (ops.where(positive, scaled, 0) + ops.log1p(ops.exp(ops.where(positive, -scaled, scaled)))) / beta


def log_sigmoid(x: Array) -> Any:
    return -softplus(-as_floats(x))


def silu(x: Array) -> Any:
    x = as_floats(x)
    return x * _sigmoid(x)


def mish(x: Array) -> Any:
    x = as_floats(x)
    return x * ops.tanh(softplus(x))


def hardsigmoid(x: Array) -> Any:
    return relu6(as_floats(x) + 3) / 6


def hardswish(x: Array) -> Any:
    x = as_floats(x)
    return x * hardsigmoid(x)


def gelu(x: Array, approximate: bool | str = False) -> Any:
    """With `approximate` True or "tanh", the tanh form that GPT-2 uses."""
    x = as_floats(x)
    if approximate in (False, "none"):
        return 0.5 * x * (1 + ops.erf(x * math.sqrt(0.5)))
    if approximate not in (True, "tanh"):
        raise ValueError(f'approximate must be a bool, "none" or "tanh", got {approximate!r}')
    return 0.5 * x * (1 + ops.tanh(math.sqrt(2 / math.pi) * x * (1 + 0.044715 * x * x)))


def _below_peak(x: Array, axis: int) -> Array:
    return x - with_axes(ops.reduce_max(bare(x), axes=(axis,)), (axis,))


def _softmax_of_ndarray(x: Array, axis: int) -> Array:
    weights = np.exp(x - np.maximum.reduce(x, axis, keepdims=True))
    weights /= np.add.reduce(weights, axis, keepdims=True)
    return weights


@composite(
    lambda grad, out, x, axis: out * (grad - sum_over(grad * out, (axis,))), kernel=_softmax_of_ndarray
)
def _softmax(x: Array, axis: int) -> Array:
    weights = ops.exp(_below_peak(x, axis))
    return weights / sum_over(weights, (axis,))


@composite(lambda grad, out, x, axis: grad - ops.exp(out) * sum_over(grad, (axis,)))
def _log_softmax(x: Array, axis: int) -> Array:
    shifted = _below_peak(x, axis)
    return shifted - ops.log(sum_over(ops.exp(shifted), (axis,)))


def softmax(x: Array, axis: int = -1) -> Any:
    x = as_floats(x)
    return _softmax(x, axis=axis_of(x, axis))


def log_softmax(x: Array, axis: int = -1) -> Any:
    x = as_floats(x)
    return _log_softmax(x, axis=axis_of(x, axis))
