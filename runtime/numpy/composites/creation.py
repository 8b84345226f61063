"""Functions that make arrays: from nothing, from ranges, and from other objects."""

from functools import partial
from typing import Any

import numpy as np

from dy2st.runtime import ops
from dy2st.runtime.numpy.composites.views import atleast_1d, is_c_contiguous, reading_order
from dy2st.runtime.numpy.nests import leaves, map_leaves
from dy2st.runtime.numpy.registry import Unsupported, implements, supported
from dy2st.runtime.numpy.values import (
    as_array,
    as_ndarray,
    as_number,
    as_size,
    as_sizes,
    expect,
    flat,
    is_known,
    is_number,
    larger,
    operand,
    raw,
    scalar_if_0d,
    shadowing,
    stack_list,
    with_layout,
)
from dy2st.runtime.ops import Array
from dy2st.runtime.tracing import TracedArray, TracedList, TracedNumber
from dy2st.runtime.tracing.array import assignable
from dy2st.runtime.tracing.layout import is_layout_known, layout_of, miniature
from dy2st.runtime.tracing.number import check_like
from dy2st.runtime.tracing.storage import UNKNOWN_LAYOUT

SCALAR_TYPES = {np.dtype(code).type for code in "?bBhHiIlLqQefdFD"}
# Given constants that their composites do not take, these may run for real: they never give a view.
CREATORS = {np.array, np.arange, np.eye, np.full, np.tri, *SCALAR_TYPES}


def as_dtype(dtype: Any, default: Any = np.float64) -> np.dtype[Any]:
    result: np.dtype[Any] = np.dtype(default if dtype is None else dtype)
    if result.kind not in "biufc" or not result.isnative or result.char in "gG":
        raise ops.NotTraceable(f"a program cannot hold values of dtype {result}")
    return result


def copy_in_order(x: Array, order: Any, model: Array) -> Array:
    """A new array, laid out as `order` says. "K" and "A" follow the model."""
    supported(order in ("C", "F", "K", "A"))
    if order == "F" and x.ndim > 1:
        return ops.copy(x.T).T
    result, model = ops.copy(x), raw(model)
    if order == "C" or not isinstance(model, TracedArray) or x.ndim < 2:
        return result
    if not is_layout_known(model) or (order == "A" and reading_order(model, order) is None):
        return with_layout(result, UNKNOWN_LAYOUT)
    return with_layout(
        result, layout_of(np.empty_like(miniature(model), order=order, shape=miniature(raw(result)).shape))
    )


def _filled(shape: Any, fill: Any, dtype: Any, order: Any, device: Any, model: Any = None) -> Array:
    supported(device in (None, "cpu") and (model is not None or order in ("C", "F")))
    fill = operand(fill)
    fill = ops.convert(fill, dtype) if ops.weak_type(fill) is int else ops.astype(as_array(fill), dtype)
    return copy_in_order(ops.broadcast_to(fill, as_sizes(shape)), order, model)


@implements(np.full, direct=True)
def full(shape: Any, fill_value: Any, dtype: Any = None, order: Any = "C", *, device: Any = None) -> Array:
    return _filled(shape, fill_value, as_dtype(dtype, as_array(fill_value).dtype), order, device)


@implements(np.full_like, direct=True)
def full_like(
    a: Any,
    fill_value: Any,
    dtype: Any = None,
    order: Any = "K",
    subok: bool = True,
    shape: Any = None,
    *,
    device: Any = None,
) -> Array:
    a = as_array(a)
    return _filled(
        a.shape if shape is None else shape, fill_value, as_dtype(dtype, a.dtype), order, device, a
    )


def _uniform(fill: int, /, shape: Any, dtype: Any = None, order: Any = "C", *, device: Any = None) -> Array:
    return _filled(shape, fill, as_dtype(dtype), order, device)


def _uniform_like(fill: int, /, a: Any, *args: Any, **kwargs: Any) -> Array:
    return full_like(a, fill, *args, **kwargs)


zeros = implements(np.zeros, np.empty, direct=True)(partial(_uniform, 0))
ones = implements(np.ones, direct=True)(partial(_uniform, 1))
implements(np.ndarray, direct=True)(lambda shape, dtype=None, *, order="C": zeros(shape, dtype, order))
implements(np.zeros_like, np.empty_like, direct=True)(partial(_uniform_like, 0))
implements(np.ones_like, direct=True)(partial(_uniform_like, 1))


def positions(count: Any) -> Array:
    """0 to `count`, which must not be negative."""
    count = as_size(count)
    expect(count >= 0, "negative dimensions are not allowed")
    return ops.iota(count)


def diagonal_numbers(rows: Any, columns: Any = None) -> Array:
    """For each place in a matrix, the number of the diagonal that it lies on."""
    return positions(rows if columns is None else columns) - ops.expand_dims(positions(rows), [1])


@implements(np.eye, direct=True)
def eye(N: Any, M: Any = None, k: Any = 0, dtype: Any = None, *, device: Any = None) -> Array:
    supported(device in (None, "cpu"))
    return ops.astype(ops.equal(diagonal_numbers(N, M), as_size(k)), as_dtype(dtype))


@implements(np.identity, direct=True)
def identity(n: Any, dtype: Any = None) -> Array:
    return eye(n, dtype=dtype)


@implements(np.tri, direct=True)
def tri(N: Any, M: Any = None, k: Any = 0, dtype: Any = None) -> Array:
    return ops.astype(ops.less_equal(diagonal_numbers(N, M), as_size(k)), as_dtype(dtype))


@implements(np.arange, direct=True)
def arange(
    start: Any, /, stop: Any = None, step: Any = None, dtype: Any = None, *, device: Any = None
) -> Array:
    supported(device in (None, "cpu"))
    bounds = [
        as_array(x) for x in (*((0, start) if stop is None else (start, stop)), 1 if step is None else step)
    ]
    supported(
        not any(x.ndim for x in bounds) and all(x.dtype.kind == "i" or x.dtype == float for x in bounds)
    )
    whole = all(x.dtype.kind == "i" for x in bounds)
    dtype = as_dtype(dtype, np.int64 if whole else np.float64)
    supported(dtype.kind in ("iuf" if whole else "f") and dtype != np.float16)
    start, stop, step = map(as_number, bounds)
    count = -((start - stop) // step) if whole else _ceiling((stop - start) / step)
    steps = ops.astype(ops.iota(larger(count, 0)), dtype)
    if is_known(start, step) and (start, step) == (0, 1) and not np.signbit(start):
        return steps
    # NumPy stores the first two elements, and goes on by their difference.
    first, second = ops.convert(start, dtype), ops.convert(start + step, dtype)
    values = first + steps * ops.subtract(second, first)
    if whole:
        return values
    return ops.where(ops.equal(steps, 0), first, ops.where(ops.equal(steps, 1), second, values))


def _ceiling(x: Any) -> Any:
    expect(ops.isfinite(x), "arange: cannot compute length")
    return as_number(ops.astype(ops.ceil(x), np.int64))


@implements(np.linspace)
def linspace(
    start: Any, stop: Any, num: Any = 50, endpoint: bool = True, retstep: bool = False, dtype: Any = None
) -> Any:
    start, stop, num = operand(start), operand(stop), as_size(num)
    supported(not ops.static_shape(start) and not ops.static_shape(stop))
    working = ops.result_type(start, stop, 1.0)
    supported(working.kind == "f" and (not retstep or (is_known(num) and num > 1)))
    expect(num >= 0, "Number of samples must be non-negative.")
    start, stop = ops.convert(start, working), ops.convert(stop, working)
    span, parts, places = stop - start, larger(num - 1 if endpoint else num, 1), ops.iota(num)
    counts, step = ops.astype(places, working), span / parts
    values = ops.where(ops.equal(step, 0), counts / parts * span, counts * step) + start
    if endpoint:
        values = ops.where(ops.equal(places, parts), stop, values)
    dtype = as_dtype(dtype, working)
    values = ops.astype(ops.floor(values) if dtype.kind in "iu" else values, dtype)
    return (values, step) if retstep else values


@implements(np.meshgrid)
def meshgrid(*xi: Any, copy: bool = True, sparse: bool = False, indexing: str = "xy") -> tuple[Array, ...]:
    supported(copy and indexing in ("xy", "ij"))
    vectors, axes = [flat(as_array(x)) for x in xi], list(range(len(xi)))
    if indexing == "xy" and len(xi) > 1:
        axes[:2] = 1, 0
    shape = [vectors[axis].shape[0] for axis in axes]
    grids = [ops.expand_dims(x, [k for k in axes if k != own]) for x, own in zip(vectors, axes, strict=True)]
    return tuple(ops.copy(x if sparse else ops.broadcast_to(x, shape)) for x in grids)


@implements(np.indices, direct=True)
def indices(dimensions: Any, dtype: Any = int, sparse: bool = False) -> Any:
    axes = [ops.astype(positions(size), as_dtype(dtype)) for size in dimensions]
    grids = meshgrid(*axes, sparse=sparse, indexing="ij")
    return grids if sparse else ops.stack_nested(grids)


def _converted(source: Any, dtype: Any) -> Array:
    """A new array from something that is not an ndarray. Each number is converted on its own."""
    if isinstance(source, TracedList):
        stacked = stack_list(source, dtype)
        return ops.astype(stacked, as_dtype(dtype, stacked.dtype))
    if all(is_known(x) and not isinstance(x, ops.Wrapper) for x in leaves(source)):
        return as_ndarray(np.array(source, dtype))
    if dtype is None or not (is_number(source) or isinstance(source, list | tuple)):
        converted = as_array(source)
    else:
        converted = as_array(map_leaves(lambda x: assignable(x, as_dtype(dtype)), source))
    return as_ndarray(ops.astype(converted, as_dtype(dtype, converted.dtype)))


@implements(np.array, direct=True)
def array(
    object: Any, dtype: Any = None, *, copy: Any = True, order: Any = "K", subok: bool = False, ndmin: int = 0
) -> Array:
    order = order or "K"
    if not hasattr(object, "dtype") or isinstance(object, np.generic) or getattr(object, "is_scalar", False):
        supported(copy is not False)
        result = _converted(object, dtype)
        if order != "K":
            result = copy_in_order(result, order, None)
    else:
        source = as_array(object)
        result = ops.astype(source, as_dtype(dtype, source.dtype))
        fits = order in ("K", "A") or is_c_contiguous(source if order == "C" else source.T)
        if result is not source or copy or not fits:
            supported(copy is not False)
            result = copy_in_order(result, order, source)
            if fits is None and not copy and result.dtype == source.dtype:
                shadowing(result, source)
    return ops.expand_dims(result, range(ndmin - result.ndim)) if ndmin > result.ndim else result


@implements(np.asarray, np.asanyarray, direct=True)
def asarray(a: Any, dtype: Any = None, order: Any = None, *, device: Any = None, copy: Any = None) -> Array:
    supported(device in (None, "cpu"))
    return array(a, dtype, copy=copy, order=order)


@implements(np.ascontiguousarray, direct=True)
def ascontiguousarray(a: Any, dtype: Any = None) -> Array:
    return atleast_1d(asarray(a, dtype, "C"))


@implements(np.asfortranarray, direct=True)
def asfortranarray(a: Any, dtype: Any = None) -> Array:
    return atleast_1d(asarray(a, dtype, "F"))


@implements(np.copy, direct=True)
def copy(a: Any, order: Any = "K", subok: bool = False) -> Array:
    return array(a, order=order)


@implements(np.astype, direct=True)
def astype(x: Array, dtype: Any, /, *, copy: bool = True, device: Any = None) -> Array:
    supported(device in (None, "cpu") and not is_number(x))
    dtype = as_dtype(dtype)
    if dtype == x.dtype and not copy:
        return x
    converted = ops.cast(x, dtype=dtype)
    return converted if isinstance(x, np.generic) or getattr(x, "is_scalar", False) else as_ndarray(converted)


def _scalar(kind: type, x: Any = 0, /) -> Array:
    dtype = np.dtype(kind)
    if all(is_known(part) for part in leaves(x)):
        raise Unsupported
    if isinstance(x, TracedNumber) and x.python_type is complex and dtype.kind not in "bc":
        check_like(False, lambda: kind(1j))
    return scalar_if_0d(asarray(x, dtype))


for _kind in SCALAR_TYPES:
    implements(_kind, direct=True)(partial(_scalar, _kind))
