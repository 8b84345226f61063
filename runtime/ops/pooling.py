"""The maximum under a sliding window. Average pooling needs no primitive: it is a convolution."""

import math
from typing import Any

import numpy as np

from dy2st.runtime.ir import INDEX, ArrayType, Op, Shape, Value
from dy2st.runtime.ops.indexing import Step, gather, update
from dy2st.runtime.ops.primitive import Array, Primitive, require
from dy2st.runtime.ops.shapes import full, reshape
from dy2st.runtime.ops.windows import (
    Padding,
    Sizes,
    check_window,
    interior,
    padded_sizes,
    tap_slices,
    window_counts,
)

__all__ = ["max_pool", "max_pool_argmax"]


def _pooled_shape(x: Shape, window: Sizes, stride: Sizes, padding: Padding) -> Any:
    return (*x[:2], *window_counts(x[2:], window, stride, padding, (1,) * len(window)))


def _taps(x: Array, window: Sizes, stride: Sizes, padding: Padding) -> list[Array]:
    """One view for each tap of the window, each with the shape of the result."""
    counts = _pooled_shape(x.shape, window, stride, padding)[2:]
    if any(map(any, padding)):
        padded: Array = np.full((*x.shape[:2], *padded_sizes(x.shape[2:], padding)), -np.inf, x.dtype)
        padded[..., *interior(x.shape[2:], padding)] = x
        x = padded
    return [x[..., *part] for part in tap_slices(window, counts, stride, (1,) * len(window))]


def _largest(taps: list[Array]) -> Array:
    best = np.array(taps[0], order="C")
    for tap in taps[1:]:
        np.maximum(best, tap.copy(), out=best)  # Copying short strided rows first is faster.
    return best


def _max_pool_argmax(x: Array, *, window: Sizes, stride: Sizes, padding: Padding) -> Array:
    taps = [tap.copy() for tap in _taps(x, window, stride, padding)]
    best = _largest(taps)
    has_nan = np.isnan(best).any()
    # Count the taps that come before the first maximum.
    winner = np.zeros(best.shape, np.min_scalar_type(len(taps)))
    missed = np.ones(best.shape, bool)
    for tap in taps[:-1]:
        missed &= tap != best
        if has_nan:
            missed &= tap == tap
        winner += missed
    plane, counts = math.prod(x.shape[2:]), best.shape[2:]
    # Padding wins only among -inf, and then stands for the nearest element.
    axes = [np.arange(-a, n + b).clip(0, n - 1) for n, (a, b) in zip(x.shape[2:], padding, strict=True)]
    places = np.ravel_multi_index(np.ix_(*axes), x.shape[2:]).astype(np.int64, copy=False)
    table = np.stack([places[part] for part in tap_slices(window, counts, stride, (1,) * len(window))], -1)
    rows = winner.reshape(-1, math.prod(counts)) + np.arange(0, table.size, len(taps))
    positions = table.take(rows)
    positions += np.arange(len(rows))[:, None] * plane
    return positions.reshape(best.shape)


def _infer_pool(x: Value, *, window: Sizes, stride: Sizes, padding: Padding) -> ArrayType:
    require(x.dtype.kind == "f", "pooling takes floats")
    check_window(x.ndim - 2, padding, window, stride)
    overlaps = all(max(pair) < size for pair, size in zip(padding, window, strict=True))
    require(overlaps, "every window must overlap the input")
    return ArrayType(_pooled_shape(x.shape, window, stride, padding), x.dtype)


def _raises(op: Op) -> list[type[BaseException]]:
    return [ValueError] if None in op.operands[0].shape[2:] else []


def _max_pool_vjp(grad: Array, out: Array, x: Array, **attrs: Any) -> Array:
    positions = reshape(max_pool_argmax(x, **attrs), [grad.size])
    zeros = full([x.size], 0, grad.dtype)
    flat = update(zeros, reshape(grad, [grad.size]), positions, path=(Step.of(gather, 1),), mode="add")
    return reshape(flat, x.shape)


# Padding never wins, and NaN always does.
max_pool = Primitive(
    "max_pool",
    lambda x, **attrs: _largest(_taps(x, **attrs)),
    _infer_pool,
    vjp=[_max_pool_vjp],
    raises=_raises,
)

# Where each window's first maximum, or first NaN, lies in the whole flattened input.
max_pool_argmax = Primitive(
    "max_pool_argmax",
    _max_pool_argmax,
    lambda x, **attrs: ArrayType(_infer_pool(x, **attrs).shape, INDEX.dtype),
    raises=_raises,
)
