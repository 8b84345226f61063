"""Functions that give another view of an array's elements."""

import itertools
import operator
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple
from numpy.lib.stride_tricks import sliding_window_view as real_sliding_window_view

from dy2st.runtime import ops
from dy2st.runtime.numpy.composites.inquiry import broadcast_shapes
from dy2st.runtime.numpy.dispatch import apply
from dy2st.runtime.numpy.registry import implements, supported
from dy2st.runtime.numpy.values import (
    along,
    as_array,
    as_ndarray,
    as_size,
    as_sizes,
    expect,
    is_known,
    is_number,
    is_sequence,
    larger,
    one_axis,
    raw,
    read_only,
    scalar_if_0d,
    shadowing,
    smaller,
    some_axes,
    with_layout,
)
from dy2st.runtime.ops import Array
from dy2st.runtime.tracing import TracedArray
from dy2st.runtime.tracing.layout import axis_order, contiguity, layout_of
from dy2st.runtime.tracing.number import check_range
from dy2st.runtime.tracing.storage import UNKNOWN_LAYOUT

_BACKWARDS = slice(None, None, -1)


def is_c_contiguous(x: Array) -> bool | None:
    """None if that cannot be told while recording."""
    inner = raw(x)
    return contiguity(inner) if isinstance(inner, TracedArray) else bool(inner.flags.c_contiguous)


def reading_order(x: Array, order: Any) -> tuple[int, ...] | None:
    """The axes from slowest to fastest, as NumPy reads `x` in this order. None if that cannot be told."""
    supported(order in ("C", "F", "A", "K", None))
    forwards, inner = tuple(range(x.ndim)), raw(x)
    if order not in ("A", "K"):
        return forwards[::-1] if order == "F" else forwards
    in_memory = axis_order(inner) if isinstance(inner, TracedArray) else layout_of(np.asarray(inner)).order
    if order == "K" or in_memory == ():
        return forwards if in_memory == () else in_memory
    # With an unknown size of 1, a Fortran array would be C-contiguous too.
    is_fortran = None if None in ops.static_shape(x) else is_c_contiguous(x.T)
    return None if is_fortran is None else forwards[::-1] if is_fortran else forwards


def _kind_of(source: Any, result: Array) -> Array:
    """These functions call a method of their argument, and a NumPy scalar's methods give scalars."""
    is_scalar = isinstance(source, np.generic) or getattr(source, "is_scalar", False)
    return scalar_if_0d(result) if is_scalar and not is_number(source) else result


@implements(np.reshape, direct=True)
def reshape(a: Any, /, shape: Any, order: Any = "C", *, copy: Any = None) -> Array:
    if order == "A" and (axes := reading_order(as_array(a), order)) is not None:
        order = "C" if axes == tuple(sorted(axes)) else "F"
    supported(order in ("C", "F") and (copy is not False or is_c_contiguous(as_array(a))))
    if order == "F":
        supported(copy is None)
        return reshape(as_array(a).T, as_sizes(shape)[::-1]).T
    sizes = as_sizes(shape)
    for size in sizes:
        if not is_known(size):
            check_range(size >= 0, "a size given to `reshape` is negative on some calls only")
    result = ops.reshape(as_array(a), sizes)
    return _kind_of(a, ops.copy(result) if copy else result)


@implements(np.ravel, direct=True)
def ravel(a: Any, order: Any = "C") -> Array:
    """Unlike `reshape`, this gives a view only of a contiguous array."""
    a = as_ndarray(a)
    axes = reading_order(a, order)
    supported(axes is not None)
    a = a if axes == tuple(range(a.ndim)) else ops.transpose(a, axes=axes)
    contiguous = is_c_contiguous(a)
    if contiguous:
        return ops.reshape(a, [a.size])
    result = ops.reshape(ops.copy(a), [a.size])
    return shadowing(result, a) if contiguous is None else result


@implements(np.transpose, direct=True)
def transpose(a: Any, axes: Any = None) -> Array:
    x = as_array(a)
    order = range(x.ndim)[::-1] if axes is None else normalize_axis_tuple(axes, x.ndim)
    return _kind_of(a, ops.transpose(x, axes=tuple(order)))


@implements(np.matrix_transpose, np.linalg.matrix_transpose, direct=True)
def matrix_transpose(x: Any, /) -> Array:
    x = as_array(x)
    supported(x.ndim > 1)
    return ops.matrix_transpose(x)


@implements(np.swapaxes, direct=True)
def swapaxes(a: Any, axis1: int, axis2: int) -> Array:
    a = as_array(a)
    order, first, second = list(range(a.ndim)), one_axis(axis1, a.ndim), one_axis(axis2, a.ndim)
    order[first], order[second] = second, first
    return ops.transpose(a, axes=tuple(order))


@implements(np.moveaxis, direct=True)
def moveaxis(a: Any, source: Any, destination: Any) -> Array:
    a = as_array(a)
    sources, destinations = normalize_axis_tuple(source, a.ndim), normalize_axis_tuple(destination, a.ndim)
    placed = dict(zip(destinations, sources, strict=True))
    rest = (axis for axis in range(a.ndim) if axis not in sources)
    return ops.transpose(a, axes=tuple(placed[k] if k in placed else next(rest) for k in range(a.ndim)))


@implements(np.rollaxis, direct=True)
def rollaxis(a: Array, axis: int, start: int = 0) -> Array:
    axis, start = one_axis(axis, a.ndim), start + a.ndim if start < 0 else start
    supported(0 <= start <= a.ndim)
    return moveaxis(a, axis, start - (axis < start))


@implements(np.expand_dims, direct=True)
def expand_dims(a: Any, axis: Any) -> Array:
    a, axes = as_array(a), axis if isinstance(axis, tuple | list) else (axis,)
    return ops.expand_dims(a, normalize_axis_tuple(axes, a.ndim + len(axes)))


@implements(np.squeeze, direct=True)
def squeeze(a: Any, axis: Any = None) -> Array:
    x = as_array(a)
    if axis is None:
        if None in ops.static_shape(x):
            raise ops.NotTraceable("`squeeze` with no axis is given an array whose sizes depend on the data")
        axis = tuple(own for own, size in enumerate(x.shape) if size == 1)
    axes = some_axes(axis, x.ndim)
    for own in axes:
        expect(x.shape[own] == 1, "cannot select an axis to squeeze out which has size not equal to one")
    return _kind_of(a, ops.getitem(x, tuple(0 if own in axes else slice(None) for own in range(x.ndim))))


def _at_least(new_axes: list[tuple[int, ...]], *arys: Any) -> Any:
    """`new_axes` says where axes are added, for each rank that is too low."""
    arrays = [as_ndarray(x) for x in arys]
    results = tuple(ops.expand_dims(x, new_axes[x.ndim]) if x.ndim < len(new_axes) else x for x in arrays)
    return results[0] if len(results) == 1 else results


atleast_1d = implements(np.atleast_1d, direct=True)(partial(_at_least, [(0,)]))
atleast_2d = implements(np.atleast_2d, direct=True)(partial(_at_least, [(0, 1), (0,)]))
atleast_3d = implements(np.atleast_3d, direct=True)(partial(_at_least, [(0, 1, 2), (0, 2), (2,)]))


@implements(np.broadcast_to, direct=True)
def broadcast_to(array: Any, shape: Any, subok: bool = False) -> Array:
    return ops.broadcast_to(as_array(array), as_sizes(shape))


@implements(np.broadcast_arrays, direct=True)
def broadcast_arrays(*args: Any, subok: bool = False) -> tuple[Array, ...]:
    arrays = [as_ndarray(x) for x in args]
    shape = broadcast_shapes(*(x.shape for x in arrays))
    static = ops.split_sizes(shape)[0]
    fits = [None not in static and ops.static_shape(x) == static for x in arrays]
    return tuple(x if fit else ops.broadcast_to(x, shape) for x, fit in zip(arrays, fits, strict=True))


@implements(np.flip, direct=True)
def flip(m: Any, axis: Any = None) -> Array:
    m = as_array(m)
    axes = range(m.ndim) if axis is None else normalize_axis_tuple(axis, m.ndim)
    key = tuple(_BACKWARDS if own in axes else slice(None) for own in range(m.ndim))
    return scalar_if_0d(ops.getitem(m, key))


implements(np.flipud, direct=True)(lambda m: flip(m, 0))
implements(np.fliplr, direct=True)(lambda m: flip(m, 1))


@implements(np.rot90, direct=True)
def rot90(m: Any, k: int = 1, axes: Any = (0, 1)) -> Array:
    m = as_array(m)
    first, second = normalize_axis_tuple(axes, m.ndim)
    turns = operator.index(k) % 4
    flipped = flip(m, [(), (second,), (first, second), (first,)][turns])
    return swapaxes(flipped, first, second) if turns % 2 else flipped


@implements(np.diagonal, direct=True)
def diagonal(a: Any, offset: Any = 0, axis1: int = 0, axis2: int = 1) -> Array:
    return read_only(writeable_diagonal(a, offset, axis1, axis2))


def writeable_diagonal(a: Any, offset: Any, axis1: int, axis2: int) -> Array:
    a, offset = as_array(a), as_size(offset)
    matrices = moveaxis(a, (axis1, axis2), (-2, -1))
    *batch, rows, columns = matrices.shape
    row, column = larger(-offset, 0), larger(offset, 0)
    start, count = row * columns + column, larger(smaller(rows - row, columns - column), 0)
    if is_c_contiguous(matrices):
        elements = ops.reshape(matrices, [*batch, rows * columns])
        return elements[..., start : start + count * (columns + 1) : columns + 1]
    steps = ops.iota(count)
    return shadowing(ops.getitem(matrices, (..., steps + row, steps + column)), a)


implements(np.linalg.diagonal, direct=True)(lambda x, /, *, offset=0: diagonal(x, offset, -2, -1))


@implements(np.array_split, direct=True)
def array_split(ary: Any, indices_or_sections: Any, axis: int = 0) -> list[Array]:
    ary = as_array(ary)
    axis = one_axis(axis, ary.ndim)
    if is_sequence(indices_or_sections):
        cuts = as_sizes(indices_or_sections)
    else:
        count = operator.index(indices_or_sections)
        supported(count > 0)
        each, extra = divmod(ary.shape[axis], count)
        cuts = tuple(k * each + smaller(k, extra) for k in range(1, count))
    return [along(ary, axis, slice(*ends)) for ends in itertools.pairwise([None, *cuts, None])]


@implements(np.split, direct=True)
def split(ary: Array, indices_or_sections: Any, axis: int = 0) -> list[Array]:
    if not is_sequence(indices_or_sections):
        even = ary.shape[axis] % operator.index(indices_or_sections) == 0
        expect(even, "array split does not result in an equal division")
    return array_split(ary, indices_or_sections, axis)


def _split_along(axis: int, least_rank: int) -> Callable[..., list[Array]]:
    def split_along(ary: Array, indices_or_sections: Any) -> list[Array]:
        supported(ary.ndim >= least_rank)
        return split(ary, indices_or_sections, min(axis, ary.ndim - 1))

    return split_along


implements(np.vsplit, direct=True)(_split_along(0, 2))
implements(np.hsplit, direct=True)(_split_along(1, 1))
implements(np.dsplit, direct=True)(_split_along(2, 3))


@implements(np.unstack, direct=True)
def unstack(x: Array, /, *, axis: int = 0) -> tuple[Array, ...]:
    return tuple(moveaxis(x, axis, 0))


@implements(real_sliding_window_view, direct=True)
def sliding_window_view(x: Any, window_shape: Any, axis: Any = None) -> Array:
    source = windows = as_ndarray(x)
    sizes = as_sizes(window_shape)
    axes = range(source.ndim) if axis is None else normalize_axis_tuple(axis, source.ndim, None, True)
    for own, size in zip(axes, sizes, strict=True):
        expect(size >= 0, "`window_shape` cannot contain negative values")
        expect(size <= windows.shape[own], "window shape cannot be larger than input array shape")
        starts = ops.expand_dims(ops.iota(windows.shape[own] - size + 1), [1])
        windows = moveaxis(along(windows, own, starts + ops.iota(size)), own + 1, -1)
    if source.ndim > 1:  # NumPy's strides are in no order that a copy could have.
        windows = with_layout(ops.copy(windows), UNKNOWN_LAYOUT)
    return read_only(shadowing(windows, source))


@implements(np.real, direct=True)
def real(val: Any) -> Array:
    if is_number(val):
        return val.real
    x = as_array(val)
    return _part(ops.real, x) if x.dtype.kind == "c" else x


@implements(np.imag, direct=True)
def imag(val: Any) -> Array:
    if is_number(val):
        return val.imag
    x = as_array(val)
    if x.dtype.kind == "c":
        return _part(ops.imag, x)
    return _kind_of(x, read_only(apply(np.zeros_like, (x, None, "A"), {})))


def _part(primitive: ops.Primitive, z: Array) -> Array:
    return z.part(primitive) if isinstance(z, TracedArray) and not z.is_scalar else primitive(z)
