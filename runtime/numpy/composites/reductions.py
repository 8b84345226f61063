"""Sums, extremes, means and their running forms."""

from functools import cache, partial
from typing import Any

import numpy as np

from dy2st.runtime import ops
from dy2st.runtime.numpy.registry import implements, supported
from dy2st.runtime.numpy.values import (
    along,
    as_array,
    as_size,
    expect,
    flat_unless_axis,
    larger,
    one_axis,
    operand,
    some_axes,
)
from dy2st.runtime.ops import Array
from dy2st.runtime.tracing.array import assignable

_REDUCTIONS = {ufunc: primitive for primitive, ufunc in ops.REDUCTIONS.items()}
_SCANS = {ufunc: primitive for primitive, ufunc in ops.SCANS.items()}


@cache
def _folding_dtype(ufunc: np.ufunc, given: np.dtype[Any], wanted: Any) -> np.dtype[Any]:
    result: np.dtype[Any] = ufunc.reduce(np.zeros(1, given), dtype=wanted).dtype
    return result


def kept(result: Array, axes: tuple[int, ...], keepdims: Any) -> Array:
    return ops.expand_dims(result, axes) if keepdims else result


def reduce(
    ufunc: np.ufunc,
    /,
    array: Any,
    axis: Any = 0,
    dtype: Any = None,
    *,
    keepdims: Any = False,
    initial: Any = None,
    where: Any = True,
) -> Array:
    x = as_array(array)
    x = ops.astype(x, _folding_dtype(ufunc, x.dtype, dtype))
    axes = some_axes(axis, x.ndim)
    start = None if initial is None else assignable(operand(initial), x.dtype)
    if where is not True:
        mask, neutral = as_array(where), start if ufunc.identity is None else x.dtype.type(ufunc.identity)
        supported(mask.dtype.kind == "b" and neutral is not None)
        x = ops.where(ops.broadcast_to(mask, x.shape), x, neutral)
    if start is not None and ufunc.identity is None:
        # The initial value joins each axis, so that an empty one has an extreme too.
        for own in axes:
            extra = ops.broadcast_to(start, [*x.shape[:own], 1, *x.shape[own + 1 :]])
            x = x if ops.static_shape(x)[own] else ops.concatenate(x, extra, axis=own)
    result = _REDUCTIONS[ufunc](x, axes=axes)
    return kept(result if start is None else ops.BY_UFUNC[ufunc](start, result), axes, keepdims)


def _with_dtype(ufunc: np.ufunc, /, a: Any, axis: Any = None, dtype: Any = None, **options: Any) -> Array:
    return reduce(ufunc, a, axis, dtype, **options)


def _without_dtype(ufunc: np.ufunc, /, a: Any, axis: Any = None, **options: Any) -> Array:
    return reduce(ufunc, a, axis, None, **options)


total = implements(np.sum)(partial(_with_dtype, np.add))
product = implements(np.prod)(partial(_with_dtype, np.multiply))
largest = implements(np.max, np.amax)(partial(_without_dtype, np.maximum))
smallest = implements(np.min, np.amin)(partial(_without_dtype, np.minimum))
any_true = implements(np.any)(partial(_without_dtype, np.logical_or))
all_true = implements(np.all)(partial(_without_dtype, np.logical_and))


@implements(np.ptp)
def ptp(a: Any, axis: Any = None, *, keepdims: Any = False) -> Array:
    return ops.subtract(largest(a, axis, keepdims=keepdims), smallest(a, axis, keepdims=keepdims))


@implements(np.count_nonzero)
def count_nonzero(a: Any, axis: Any = None, *, keepdims: Any = False) -> Array:
    # Before NumPy 2.3, counting everything gave a Python int.
    supported(axis is not None or keepdims or not isinstance(np.count_nonzero(0), int))
    return total(ops.astype(as_array(a), bool), axis, keepdims=keepdims)


def _position(primitive: ops.Primitive, /, a: Any, axis: Any = None, *, keepdims: Any = False) -> Array:
    a = as_array(a)
    x, own = flat_unless_axis(a, axis)
    return kept(primitive(x, axis=own), some_axes(axis, a.ndim), keepdims)


argmax = implements(np.argmax)(partial(_position, ops.argmax))
argmin = implements(np.argmin)(partial(_position, ops.argmin))


def _count_where(x: Array, axis: Any, keepdims: Any, where: Any) -> Any:
    if where is True:
        return ops.count_along(x, some_axes(axis, x.ndim))
    return total(ops.broadcast_to(as_array(where), x.shape), axis, keepdims=keepdims)


def _divided(x: Array, count: Any) -> Array:
    return ops.astype(ops.divide(x, count), x.dtype)


@implements(np.mean)
def mean(a: Any, axis: Any = None, dtype: Any = None, *, keepdims: Any = False, where: Any = True) -> Array:
    a = as_array(a)
    result = np.dtype(dtype if dtype is not None else a.dtype if a.dtype.kind in "fc" else np.float64)
    supported(result.kind in "fc")
    working = np.float32 if dtype is None and result == np.float16 else result
    summed = total(a, axis, working, keepdims=keepdims, where=where)
    return ops.astype(_divided(summed, _count_where(a, axis, keepdims, where)), result)


def squared_magnitude(x: Array) -> Array:
    return ops.square(ops.real(x)) + ops.square(ops.imag(x)) if x.dtype.kind == "c" else x * x


def _centred(x: Array, axes: tuple[int, ...], ddof: int) -> tuple[Array, Any]:
    """The deviations from the mean, and their degrees of freedom."""
    count = ops.count_along(x, axes)
    return x - ops.expand_dims(ops.reduce_sum(x, axes=axes) / count, axes), larger(count - ddof, 0)


def _variance(x: Array, *, axes: tuple[int, ...], ddof: int) -> Array:
    deviations, freedom = _centred(x, axes, ddof)
    return ops.reduce_sum(deviations * deviations, axes=axes) / freedom


def _variance_vjp(grad: Array, out: Array, x: Array, *, axes: tuple[int, ...], ddof: int) -> Array:
    deviations, freedom = _centred(x, axes, ddof)
    return ops.expand_dims(grad * 2 / freedom, axes) * deviations


_variance_step = ops.OneStep(_variance, [_variance_vjp])


@implements(np.var)
def var(
    a: Any,
    axis: Any = None,
    *,
    ddof: Any = 0,
    keepdims: Any = False,
    where: Any = True,
    correction: Any = ...,
) -> Array:
    a = as_array(a)
    supported(a.dtype != np.float16 and (correction is ... or ddof == 0))
    ddof = ddof if correction is ... else correction
    if where is True and type(ddof) is int and a.dtype.kind == "f":
        axes = some_axes(axis, a.ndim)
        return kept(_variance_step(a, axes=axes, ddof=ddof), axes, keepdims)
    deviations = squared_magnitude(a - mean(a, axis, keepdims=True, where=where))
    freedom = _count_where(a, axis, keepdims, where) - ddof
    summed = total(deviations, axis, keepdims=keepdims, where=where)
    return _divided(summed, larger(freedom, 0) if ops.weak_type(freedom) is int else ops.maximum(freedom, 0))


@implements(np.std)
def std(a: Any, axis: Any = None, **options: Any) -> Array:
    return ops.sqrt(var(a, axis, **options))


def accumulate(ufunc: np.ufunc, /, array: Any, axis: int = 0, dtype: Any = None) -> Array:
    x = as_array(array)
    return _SCANS[ufunc](ops.astype(x, _folding_dtype(ufunc, x.dtype, dtype)), axis=one_axis(axis, x.ndim))


def _running(ufunc: np.ufunc, /, a: Any, axis: Any = None, dtype: Any = None) -> Array:
    return accumulate(ufunc, *flat_unless_axis(a, axis), dtype)


def _cumulative(
    ufunc: np.ufunc, x: Any, /, *, axis: Any = None, dtype: Any = None, include_initial: bool = False
) -> Array:
    supported(axis is not None or as_array(x).ndim < 2)
    x, axis = flat_unless_axis(x, axis)
    result = accumulate(ufunc, x, axis, dtype)
    if not include_initial:
        return result
    first = ops.full([*x.shape[:axis], 1, *x.shape[axis + 1 :]], ufunc.identity, result.dtype)
    return ops.concatenate(first, result, axis=axis)


cumsum = implements(np.cumsum)(partial(_running, np.add))
cumprod = implements(np.cumprod)(partial(_running, np.multiply))
implements(np.cumulative_sum)(partial(_cumulative, np.add))
implements(np.cumulative_prod)(partial(_cumulative, np.multiply))


@implements(np.diff)
def diff(a: Any, n: int = 1, axis: int = -1, prepend: Any = ..., append: Any = ...) -> Array:
    a, n = as_array(a), as_size(n)
    axis = one_axis(axis, a.ndim)
    supported(n > 0)

    def end(values: Any) -> list[Array]:
        if values is ...:
            return []
        x = as_array(values)
        return [x if x.ndim else ops.broadcast_to(x, [*a.shape[:axis], 1, *a.shape[axis + 1 :]])]

    if prepend is not ... or append is not ...:
        a = ops.concatenate(*end(prepend), a, *end(append), axis=axis)
    for _ in range(n):
        difference = ops.not_equal if a.dtype.kind == "b" else ops.subtract
        a = difference(along(a, axis, slice(1, None)), along(a, axis, slice(-1)))
    return a


@implements(np.average)
def average(a: Any, axis: Any = None, weights: Any = None, *, keepdims: Any = False) -> Array:
    a = as_array(a)
    if weights is None:
        result = mean(a, axis, keepdims=keepdims)
        expect(result.size > 0, "division by zero", ZeroDivisionError)
        return result
    weights = as_array(weights)
    if weights.ndim != a.ndim:
        own = one_axis(axis, a.ndim)
        supported(weights.shape == (a.shape[own],))
        weights = ops.expand_dims(weights, [other for other in range(a.ndim) if other != own])
    else:
        supported(weights.shape == a.shape)
    dtype = np.result_type(a.dtype, weights.dtype, *([np.float64] if a.dtype.kind in "biu" else []))
    a, weights = ops.astype(a, dtype), ops.astype(weights, dtype)
    scale = total(weights, axis, keepdims=keepdims)
    expect(all_true(scale != 0), "Weights sum to zero, can't be normalized", ZeroDivisionError)
    return total(a * weights, axis, keepdims=keepdims) / scale
