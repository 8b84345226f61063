"""Functions that build a larger array out of copies of smaller ones."""

import math
from typing import Any

import numpy as np

from dy2st.runtime import ops
from dy2st.runtime.numpy.composites.views import atleast_1d, atleast_2d, atleast_3d, flip, moveaxis
from dy2st.runtime.numpy.registry import implements, supported
from dy2st.runtime.numpy.values import (
    along,
    as_array,
    as_size,
    as_sizes,
    expect,
    flat,
    flat_unless_axis,
    is_known,
    is_sequence,
    join_list,
    larger,
    one_axis,
)
from dy2st.runtime.ops import Array
from dy2st.runtime.tracing import TracedList
from dy2st.runtime.tracing.array import assignable


def _parts(arrays: Any, dtype: Any = None) -> list[Array]:
    supported(is_sequence(arrays))
    parts = [as_array(x) for x in arrays]
    if dtype is None:
        return parts
    supported(all(np.can_cast(x.dtype, dtype, "same_kind") for x in parts))
    return [ops.astype(x, dtype) for x in parts]


@implements(np.concatenate)
def concatenate(arrays: Any, /, axis: Any = 0, *, dtype: Any = None) -> Array:
    if isinstance(arrays, TracedList):
        supported(dtype is None)
        return join_list(arrays, one_axis(axis, arrays.item_type.ndim))
    parts = _parts(arrays, dtype)
    if axis is None:
        supported(all(hasattr(x, "dtype") and np.ndim(x) for x in arrays))
        return ops.concatenate(*map(flat, parts), axis=0)
    return ops.concatenate(*parts, axis=one_axis(axis, parts[0].ndim))


def _stack(*parts: Array, axis: int) -> Array:
    return ops.concatenate(*(ops.expand_dims(x, [axis]) for x in parts), axis=axis)


def _stack_arrays(*parts: Array, axis: int) -> Array:
    key = (slice(None),) * axis + (None,)
    return np.concatenate([x[key] for x in parts], axis)


def _stack_vjp(grad: Array, out: Array, *parts: Array, axis: int) -> list[Array | None]:
    before = (slice(None),) * axis
    return [
        ops.astype(grad[(*before, k)], part.dtype) if part.dtype.kind == "f" else None
        for k, part in enumerate(parts)
    ]


_stacked = ops.OneStep(_stack, _stack_vjp, kernel=_stack_arrays)


@implements(np.stack)
def stack(arrays: Any, axis: int = 0, *, dtype: Any = None) -> Array:
    if isinstance(arrays, TracedList):
        supported(dtype is None)
        stacked = join_list(arrays)
        return moveaxis(stacked, 0, axis) if axis else stacked
    parts = _parts(arrays, dtype)
    return _stacked(*parts, axis=one_axis(axis, parts[0].ndim + 1))


@implements(np.vstack)
def vstack(tup: Any, *, dtype: Any = None) -> Array:
    if not isinstance(tup, TracedList):
        return concatenate([atleast_2d(x) for x in _parts(tup)], dtype=dtype)
    rank = tup.item_type.ndim
    rows = (concatenate if rank > 1 else stack)(tup, dtype=dtype)
    return rows if rank else ops.expand_dims(rows, [1])


@implements(np.hstack)
def hstack(tup: Any, *, dtype: Any = None) -> Array:
    if isinstance(tup, TracedList):
        rank = tup.item_type.ndim
        return (concatenate if rank else stack)(tup, int(rank > 1), dtype=dtype)
    parts = [atleast_1d(x) for x in _parts(tup)]
    return concatenate(parts, int(parts[0].ndim > 1), dtype=dtype)


@implements(np.dstack)
def dstack(tup: Any) -> Array:
    if isinstance(tup, TracedList):
        rank = tup.item_type.ndim
        return concatenate(tup, 2) if rank > 2 else ops.expand_dims(stack(tup, -1), range(2 - rank))
    return concatenate([atleast_3d(x) for x in _parts(tup)], 2)


@implements(np.column_stack)
def column_stack(tup: Any) -> Array:
    if isinstance(tup, TracedList):
        return concatenate(tup, 1) if tup.item_type.ndim > 1 else atleast_2d(stack(tup, -1))
    return concatenate([x if x.ndim > 1 else ops.expand_dims(atleast_1d(x), [1]) for x in _parts(tup)], 1)


@implements(np.append)
def append(arr: Any, values: Any, axis: Any = None) -> Array:
    parts = _parts([arr, values])
    return concatenate([flat(x) for x in parts]) if axis is None else concatenate(parts, axis)


@implements(np.block, keeps_0d=True)
def block(arrays: Any) -> Array:
    def depths(nest: Any) -> set[int]:
        supported(not isinstance(nest, tuple))
        return {1 + depth for part in nest for depth in depths(part)} if isinstance(nest, list) else {0}

    def highest_rank(nest: Any) -> int:
        return max(map(highest_rank, nest)) if isinstance(nest, list) else int(as_array(nest).ndim)

    def joined(nest: Any, levels: int) -> Array:
        if levels:
            return concatenate([joined(part, levels - 1) for part in nest], -levels)
        x = as_array(nest)
        return ops.expand_dims(x, range(rank - x.ndim))

    (depth,) = depths(arrays)
    rank = max(depth, highest_rank(arrays))
    return joined(arrays, depth) if depth else ops.copy(as_array(arrays))


def _repeated(x: Array, counts: dict[int, Any], whole: bool) -> Array:
    """Repeat along some axes: the whole axis at a time, or each element in turn."""
    key: list[Any] = []
    stretched, merged = [], []
    for axis, size in enumerate(x.shape):
        count, order = counts.get(axis, 1), 1 if whole else -1
        expect(count >= 0, "negative dimensions are not allowed")
        key += [None, slice(None)][::order]
        stretched += [count, size][::order]
        merged.append(size * count)
    return ops.reshape(ops.copy(ops.broadcast_to(ops.getitem(x, tuple(key)), stretched)), merged)


@implements(np.tile, keeps_0d=True)
def tile(A: Any, reps: Any) -> Array:
    x, counts = as_array(A), as_sizes(reps)
    x = ops.expand_dims(x, range(len(counts) - x.ndim))
    return _repeated(x, dict(enumerate(counts, x.ndim - len(counts))), whole=True)


@implements(np.repeat)
def repeat(a: Any, repeats: Any, axis: Any = None) -> Array:
    a, axis = flat_unless_axis(a, axis)
    if not is_sequence(repeats):
        return _repeated(a, {axis: as_size(repeats)}, whole=False)
    supported(a.dtype.kind in "fc")
    return along(a, axis, np.repeat(ops.iota(a.shape[axis]), as_array(repeats)))


def spliced(x: Array, axis: int, first: slice, second: slice, size: Any) -> Array:
    """Two pieces of an axis. Their total `size` may be known though theirs are not."""
    joined = ops.concatenate(along(x, axis, first), along(x, axis, second), axis=axis)
    if ops.static_shape(joined)[axis] is not None or not is_known(size):
        return joined
    return ops.reshape(joined, [*x.shape[:axis], size, *x.shape[axis + 1 :]])


@implements(np.roll, keeps_0d=True)
def roll(a: Any, shift: Any, axis: Any = None) -> Array:
    a = as_array(a)
    if axis is None:
        return ops.reshape(roll(flat(a), shift, 0), a.shape)
    shifts, axes = as_sizes(shift), as_sizes(axis)
    supported(shifts and axes)
    shifts = shifts * len(axes) if len(shifts) == 1 else shifts
    for amount, own in zip(shifts, axes * len(shifts) if len(axes) == 1 else axes, strict=True):
        own = one_axis(own, a.ndim)
        size = a.shape[own]
        cut = size - amount % larger(size, 1)
        a = spliced(a, own, slice(cut, None), slice(cut), size)
    return a


def _pairs(values: Any, ndim: int) -> list[Any]:
    """`pad`'s ways to give a value for each end of each axis."""
    if not is_sequence(values):
        return [(values, values)] * ndim
    if not is_sequence(values[0]):
        supported(len(values) <= 2)
        return [(values[0], values[-1])] * ndim
    supported(len(values) in (1, ndim))
    return [_pairs(pair, 1)[0] for pair in values] * (ndim // len(values))


def _margins(x: Array, axis: int, before: Any, after: Any, mode: str) -> tuple[Array, Array]:
    size = x.shape[axis]
    if mode == "edge":
        expect(size > 0, "can't extend an empty axis using modes other than 'constant' or 'empty'")
        first, last = along(x, axis, slice(1)), along(x, axis, slice(-1, None))
        return _margin(x, axis, before, first), _margin(x, axis, after, last)
    skip = int(mode == "reflect")
    supported(max(before, after) <= size - skip)
    if mode == "wrap":
        return along(x, axis, slice(size - before, None)), along(x, axis, slice(after))
    head, tail = slice(skip, before + skip), slice(size - skip - after, size - skip)
    return flip(along(x, axis, head), axis), flip(along(x, axis, tail), axis)


def _margin(x: Array, axis: int, width: Any, fill: Array) -> Array:
    return ops.broadcast_to(fill, [*x.shape[:axis], width, *x.shape[axis + 1 :]])


@implements(np.pad)
def pad(array: Any, pad_width: Any, mode: str = "constant", *, constant_values: Any = ...) -> Array:
    x = as_array(array)
    supported(x.ndim and mode in ("constant", "edge", "reflect", "symmetric", "wrap"))
    supported(mode == "constant" or constant_values is ...)
    fills = _pairs(0 if constant_values is ... else constant_values, x.ndim)
    for axis, ends in enumerate(_pairs(pad_width, x.ndim)):
        before, after = as_sizes(ends)
        expect((before >= 0) & (after >= 0), "index can't contain negative values")
        if mode == "constant":
            values = [assignable(as_array(fill), x.dtype) for fill in fills[axis]]
            head, tail = _margin(x, axis, before, values[0]), _margin(x, axis, after, values[1])
        else:
            head, tail = _margins(x, axis, before, after, mode)
        x = ops.concatenate(head, x, tail, axis=axis)
    return x


@implements(np.resize, keeps_0d=True)
def resize(a: Any, new_shape: Any) -> Array:
    a, sizes = flat(as_array(a)), as_sizes(new_shape)
    supported(a.size > 0 and min(sizes) >= 0)
    count = math.prod(sizes)
    return ops.reshape(tile(a, -(-count // a.size))[:count], sizes)


def _shifted(sign: int, x: Any, axes: Any = None) -> Array:
    x = as_array(x)
    axes = range(x.ndim) if axes is None else as_sizes(axes)
    return roll(x, [sign * (x.shape[axis] // 2) for axis in axes], axes)


implements(np.fft.fftshift)(lambda x, axes=None: _shifted(1, x, axes))
implements(np.fft.ifftshift)(lambda x, axes=None: _shifted(-1, x, axes))
