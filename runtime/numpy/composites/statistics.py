"""Statistics that skip NaN, covariances, and calculus on samples."""

import math
from functools import partial, reduce
from typing import Any

import numpy as np

from dy2st.runtime import ops
from dy2st.runtime.numpy.composites import reductions
from dy2st.runtime.numpy.composites.arithmetic import clip
from dy2st.runtime.numpy.composites.joining import pad
from dy2st.runtime.numpy.composites.products import conjugated
from dy2st.runtime.numpy.composites.reductions import all_true, diff, kept, mean, total
from dy2st.runtime.numpy.composites.selection import sort
from dy2st.runtime.numpy.composites.views import atleast_1d, diagonal
from dy2st.runtime.numpy.registry import implements, supported
from dy2st.runtime.numpy.values import (
    along,
    as_array,
    as_float,
    expect,
    flat_unless_axis,
    one_axis,
    operand,
    some_axes,
)
from dy2st.runtime.ops import Array

# Up to this many taps, a convolution is written out as a sum of shifted arrays, which fuses.
_MOST_UNROLLED_TAPS = 32


def _without_nan(a: Any, fill: float) -> Array:
    a = as_array(a)
    return ops.where(ops.isnan(a), fill, a) if a.dtype.kind in "fc" else a


def _filling(function: Any, fill: float, /, a: Any, *args: Any, **kwargs: Any) -> Array:
    return function(_without_nan(a, fill), *args, **kwargs)


implements(np.nansum)(partial(_filling, total, 0))
implements(np.nanprod)(partial(_filling, reductions.product, 1))
implements(np.nancumsum)(partial(_filling, reductions.cumsum, 0))
implements(np.nancumprod)(partial(_filling, reductions.cumprod, 1))


def _nan_extreme(function: Any, fill: float, /, a: Any, axis: Any = None, *, keepdims: Any = False) -> Array:
    a = as_array(a)
    supported(a.dtype.kind == "f")
    extreme = function(_without_nan(a, fill), axis, keepdims=keepdims)
    return ops.where(all_true(ops.isnan(a), axis, keepdims=keepdims), math.nan, extreme)


implements(np.nanmax)(partial(_nan_extreme, reductions.largest, -math.inf))
implements(np.nanmin)(partial(_nan_extreme, reductions.smallest, math.inf))


@implements(np.nanmean)
def nanmean(a: Any, axis: Any = None, *, keepdims: Any = False) -> Array:
    a = as_array(a)
    return mean(a, axis, keepdims=keepdims, where=~ops.isnan(a))


@implements(np.nanvar)
def nanvar(a: Any, axis: Any = None, *, ddof: Any = 0, keepdims: Any = False) -> Array:
    a = as_array(a)
    supported(a.dtype.kind == "f")
    present = ~ops.isnan(a)
    spread = reductions.var(_without_nan(a, 0), axis, ddof=ddof, keepdims=keepdims, where=present)
    return ops.where(total(present, axis, keepdims=keepdims) > ddof, spread, math.nan)


implements(np.nanstd)(lambda a, axis=None, **options: ops.sqrt(nanvar(a, axis, **options)))


@implements(np.median)
def median(a: Any, axis: Any = None, *, keepdims: Any = False) -> Array:
    """Selection is faster than this sort, which only Tensors need, for their gradient."""
    supported(as_array(a).dtype.kind == "f" and isinstance(a, ops.Wrapper))
    x, own = flat_unless_axis(a, axis)
    ordered, size = sort(x, own), x.shape[own]
    middle = mean(along(ordered, own, slice((size - 1) // 2, size // 2 + 1)), own)
    has_nan = reductions.any_true(ops.isnan(x), own)
    return kept(ops.where(has_nan, math.nan, middle), some_axes(axis, a.ndim), keepdims)


@implements(np.cov, keeps_0d=True)
def cov(m: Any, y: Any = None, rowvar: bool = True, bias: bool = False, ddof: Any = None) -> Array:
    given = [as_array(x) for x in (m, y) if x is not None]
    supported(all(x.ndim in (1, 2) for x in given) and (ddof is None or type(ddof) is int))
    dtype = np.result_type(*(x.dtype for x in given), np.float64)
    parts = [ops.astype(x[None] if x.ndim == 1 else x if rowvar else x.T, dtype) for x in given]
    # NumPy does not transpose a `y` of one row.
    supported(all(x.ndim == 1 or x.shape[0] > 1 for x in given[1:]))
    supported(y is None or parts[0].shape[1] == parts[1].shape[1])
    rows = parts[0] if y is None else ops.concatenate(*parts, axis=0)
    supported(rows.shape[0] > 1)
    centred = rows - mean(rows, 1, keepdims=True)
    freedom = ops.maximum(rows.shape[1] - (int(not bias) if ddof is None else ddof), 0)
    return centred @ conjugated(centred.T) * ops.divide(1, freedom)


@implements(np.corrcoef)
def corrcoef(x: Any, y: Any = None, rowvar: bool = True) -> Array:
    covariance = cov(x, y, rowvar)
    deviations = ops.sqrt(diagonal(covariance))
    return clip(covariance / deviations[:, None] / deviations, -1, 1)


@implements(np.trapezoid)
def trapezoid(y: Any, x: Any = None, dx: Any = 1.0, axis: int = -1) -> Array:
    y = as_array(y)
    own = one_axis(axis, y.ndim)
    if x is None:
        widths = operand(dx)
    elif (x := as_array(x)).ndim == 1:
        widths = ops.expand_dims(diff(x), [other for other in range(y.ndim) if other != own])
    else:
        widths = diff(x, axis=axis)
    return total(widths * (along(y, own, slice(1, None)) + along(y, own, slice(-1))) / 2.0, axis)


def _slope(f: Array, axis: int, spacing: Any) -> Array:
    def rise(upper: slice, lower: slice, run: Any) -> Array:
        return ops.astype((along(f, axis, upper) - along(f, axis, lower)) / run, f.dtype)

    expect(f.shape[axis] > 1, "Shape of array too small to calculate a numerical gradient")
    first, last = rise(slice(1, 2), slice(1), spacing), rise(slice(-1, None), slice(-2, -1), spacing)
    return ops.concatenate(first, rise(slice(2, None), slice(-2), 2.0 * spacing), last, axis=axis)


@implements(np.gradient)
def gradient(f: Any, *spacings: Any, axis: Any = None) -> Any:
    supported(as_array(f).dtype.kind != "b")
    f = as_float(f)
    axes = range(f.ndim) if axis is None else np.lib.array_utils.normalize_axis_tuple(axis, f.ndim)
    steps = [operand(spacing) for spacing in spacings] or [1.0]
    supported(axes and not any(map(ops.static_shape, steps)))
    pairs = zip(axes, steps * len(axes) if len(steps) == 1 else steps, strict=True)
    slopes = tuple(_slope(f, own, step) for own, step in pairs)
    return slopes[0] if len(slopes) == 1 else slopes


def _slide(signal: Array, taps: Array, mode: str) -> Array:
    """The sum of products of `taps` with each window of the longer `signal`."""
    signal, taps = ops.promote(signal, taps)
    supported(signal.ndim == taps.ndim == 1 and signal.dtype.kind in "iuf" and signal.dtype != np.float16)
    count = len(taps)
    supported(0 < count <= len(signal) and (count <= _MOST_UNROLLED_TAPS or isinstance(signal, ops.Wrapper)))
    before, after = {"full": (count - 1,) * 2, "same": (count // 2, (count - 1) // 2), "valid": (0, 0)}[mode]
    padded, size = pad(signal, (before, after)), len(signal) + before + after - count + 1
    places = ops.iota(size)

    def term(k: int) -> Array:
        product = padded[k : k + size] * taps[k]
        if mode == "valid" or signal.dtype.kind != "f":
            return product
        # NumPy leaves the margins out, which differs from multiplying by 0 when a tap is infinite.
        return ops.where((places >= before - k) & (places < len(signal) + before - k), product, 0)

    return reduce(ops.add, map(term, range(count)))


@implements(np.convolve)
def convolve(a: Any, v: Any, mode: str = "full") -> Array:
    signal, taps = sorted(atleast_1d(a, v), key=len, reverse=True)
    return _slide(signal, taps[::-1], mode)


@implements(np.correlate)
def correlate(a: Any, v: Any, mode: str = "valid") -> Array:
    return _slide(as_array(a), as_array(v), mode)
