"""Convolution and pooling over inputs of shape (N, C, ...)."""

import functools
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from dy2st.runtime import ops
from dy2st.runtime.nn import arguments
from dy2st.runtime.nn.arguments import PaddingLike, SizeLike
from dy2st.runtime.nn.functional.base import as_floats, sum_over, with_axes, with_rank
from dy2st.runtime.ops import Array
from dy2st.runtime.ops.windows import Padding, Sizes, window_counts


def _known_sizes(x: Array, purpose: str) -> Sizes:
    sizes: Any = ops.static_shape(x)[2:]
    if None in sizes:
        raise ops.NotTraceable(f"{purpose} needs to know the input's spatial sizes")
    return tuple(sizes)


def _padding(padding: PaddingLike, x: Array, spans: Sizes, stride: Sizes) -> Padding:
    """With "same", the output has the input's size over the stride, rounded up."""
    given: Padding | str = arguments.padding(padding, len(spans))
    if not isinstance(given, str):
        return given
    sizes = stride if max(stride) == 1 else _known_sizes(x, '"same" padding with a stride')
    totals = [max(span - (n - 1) % step - 1, 0) for n, span, step in zip(sizes, spans, stride, strict=True)]
    return tuple((total // 2, total - total // 2) for total in totals)


def _with_bias(out: Array, bias: Array) -> Any:
    return out if bias is None else out + ops.reshape(as_floats(bias), [out.shape[1], *[1] * (out.ndim - 2)])


def _conv_options(x: Array, weight: Array, stride: Any, dilation: Any, groups: int) -> dict[str, Any]:
    rank = x.ndim - 2
    if weight.ndim != x.ndim:
        raise ValueError(f"the weight must have {x.ndim} axes, got shape {ops.static_shape(weight)}")
    return {
        "stride": arguments.sizes("stride", stride, rank),
        "dilation": arguments.sizes("dilation", dilation, rank),
        "groups": arguments.size("groups", groups),
    }


def _spans(weight: Array, dilation: Sizes) -> Sizes:
    return tuple((taps - 1) * gap + 1 for taps, gap in zip(weight.shape[2:], dilation, strict=True))


def conv(
    x: Array,
    weight: Array,
    bias: Array = None,
    stride: SizeLike = 1,
    padding: PaddingLike = 0,
    dilation: SizeLike = 1,
    groups: int = 1,
) -> Any:
    """Cross-correlate with a weight of shape (out, in / groups, ...)."""
    x, weight = as_floats(x), as_floats(weight)
    options = _conv_options(x, weight, stride, dilation, groups)
    pairs = _padding(padding, x, _spans(weight, options["dilation"]), options["stride"])
    return _with_bias(ops.conv(x, weight, padding=pairs, **options), bias)


def conv_transpose(
    x: Array,
    weight: Array,
    bias: Array = None,
    stride: SizeLike = 1,
    padding: SizeLike = 0,
    output_padding: SizeLike = 0,
    dilation: SizeLike = 1,
    groups: int = 1,
) -> Any:
    """The gradient of a convolution by its input. The weight has shape (in, out / groups, ...)."""
    x, weight = as_floats(x), as_floats(weight)
    options = _conv_options(x, weight, stride, dilation, groups)
    pairs = arguments.pairs(padding, x.ndim - 2)
    extras = arguments.output_padding(output_padding, options["stride"])
    axes = zip(
        x.shape[2:], options["stride"], _spans(weight, options["dilation"]), pairs, extras, strict=True
    )
    sizes = [(size - 1) * step + span - sum(pair) + extra for size, step, span, pair, extra in axes]
    for size in sizes:
        ops.check(size > 0, error=ValueError, message="the padding leaves no output")
    return _with_bias(ops.conv_transpose(x, weight, sizes, padding=pairs, **options), bias)


def _pool_options(x: Array, kernel_size: Any, stride: Any, padding: Any) -> tuple[Sizes, Sizes, Padding]:
    window, steps, given = arguments.pooling(x.ndim - 2, kernel_size, stride, padding)
    return window, steps, _padding(given, x, window, steps)


def max_pool(
    x: Array,
    kernel_size: SizeLike,
    stride: SizeLike | None = None,
    padding: PaddingLike = 0,
    *,
    ceil_mode: bool = False,
) -> Any:
    """The gradient goes to the first maximum of each window."""
    x = as_floats(x)
    window, steps, pairs = _pool_options(x, kernel_size, stride, padding)
    covered = _rounded_up(x, window, steps, pairs) if ceil_mode else pairs
    return ops.max_pool(x, window=window, stride=steps, padding=covered)


def avg_pool(
    x: Array,
    kernel_size: SizeLike,
    stride: SizeLike | None = None,
    padding: PaddingLike = 0,
    *,
    ceil_mode: bool = False,
    exclusive: bool = True,
) -> Any:
    """Padding counts as zeros in the average, unless `exclusive`."""
    x = as_floats(x)
    window, steps, pairs = _pool_options(x, kernel_size, stride, padding)
    covered = _rounded_up(x, window, steps, pairs) if ceil_mode else pairs
    planes = ops.reshape(x, [x.shape[0] * x.shape[1], 1, *x.shape[2:]])
    ones = np.ones((1, 1, *window), x.dtype)
    sums = ops.conv(planes, ones, stride=steps, padding=covered, dilation=(1,) * (x.ndim - 2), groups=1)
    sums = ops.reshape(sums, [*x.shape[:2], *sums.shape[2:]])
    if not any(map(any, covered)):
        return sums / math.prod(window)
    counts: Array = 1
    for axis, (taps, step, (before, after)) in enumerate(zip(window, steps, pairs, strict=True), 2):
        starts = ops.iota(sums.shape[axis]) * step - before
        low, high = (0, x.shape[axis]) if exclusive else (-before, x.shape[axis] + after)
        inside = ops.minimum(starts + taps, high) - ops.maximum(starts, low)
        counts = counts * with_axes(inside, range(1, x.ndim - axis))
    return sums / ops.astype(counts, x.dtype)


def _adaptive(x: Array, output_size: Any, is_max: bool) -> Any:
    x = as_floats(x)
    counts = arguments.output_sizes(output_size, x.ndim - 2)
    merged = tuple(axis for axis, count in enumerate(counts, 2) if count == 1)
    x = _reduced(x, merged, is_max) if merged else x
    for axis, count in enumerate(counts, 2):
        if count is not None and count > 1:
            x = _binned(x, axis, count, is_max)
    return x


def adaptive_avg_pool(x: Array, output_size: Any) -> Any:
    """Average over bins that give `output_size`. A size of None leaves that axis alone."""
    return _adaptive(x, output_size, is_max=False)


def adaptive_max_pool(x: Array, output_size: Any) -> Any:
    return _adaptive(x, output_size, is_max=True)


def _rounded_up(x: Array, window: Sizes, stride: Sizes, padding: Padding) -> Padding:
    """Pad enough for one more window wherever a partial one would start before the input ends."""
    sizes = _known_sizes(x, "ceil_mode")
    grown = tuple((before, after + step - 1) for (before, after), step in zip(padding, stride, strict=True))
    counts = window_counts(sizes, window, stride, grown, (1,) * len(window))
    pairs = []
    for size, taps, step, count, (before, after) in zip(sizes, window, stride, counts, padding, strict=True):
        last_start = (count - 1) * step - before
        pairs.append((before, max(after, last_start + taps - size) if last_start < size else after))
    return tuple(pairs)


def _reduced(x: Array, axes: tuple[int, ...], is_max: bool) -> Array:
    if is_max:
        return with_axes(ops.reduce_max(x, axes=axes), axes)
    return sum_over(x, axes) / math.prod(x.shape[axis] for axis in axes)


def _binned(x: Array, axis: int, count: int, is_max: bool) -> Array:
    size, before = x.shape[axis], (slice(None),) * axis
    bounds = [(k * size // count, -(-(k + 1) * size // count)) for k in range(count)]
    bins = [_reduced(ops.getitem(x, (*before, slice(*bound))), (axis,), is_max) for bound in bounds]
    return ops.concatenate(*bins, axis=axis)


def _specialized(function: Callable[..., Any], name: str, rank: int) -> Callable[..., Any]:
    """The form of a function that takes only inputs with this many spatial axes."""

    @functools.wraps(function)
    def checked(x: Array, *args: Any, **kwargs: Any) -> Any:
        return function(with_rank(name, x, rank + 2), *args, **kwargs)

    checked.__name__ = checked.__qualname__ = name
    return checked


conv1d = _specialized(conv, "conv1d", 1)
conv2d = _specialized(conv, "conv2d", 2)
conv1d_transpose = _specialized(conv_transpose, "conv1d_transpose", 1)
conv2d_transpose = _specialized(conv_transpose, "conv2d_transpose", 2)
max_pool1d = _specialized(max_pool, "max_pool1d", 1)
max_pool2d = _specialized(max_pool, "max_pool2d", 2)
avg_pool1d = _specialized(avg_pool, "avg_pool1d", 1)
avg_pool2d = _specialized(avg_pool, "avg_pool2d", 2)
adaptive_avg_pool1d = _specialized(adaptive_avg_pool, "adaptive_avg_pool1d", 1)
adaptive_avg_pool2d = _specialized(adaptive_avg_pool, "adaptive_avg_pool2d", 2)
adaptive_max_pool1d = _specialized(adaptive_max_pool, "adaptive_max_pool1d", 1)
adaptive_max_pool2d = _specialized(adaptive_max_pool, "adaptive_max_pool2d", 2)
