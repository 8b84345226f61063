"""Functions that pick, order and overwrite elements."""

import math
from typing import Any

import numpy as np

from dy2st.runtime import ops
from dy2st.runtime.numpy.composites.creation import diagonal_numbers
from dy2st.runtime.numpy.composites.joining import spliced
from dy2st.runtime.numpy.composites.views import diagonal
from dy2st.runtime.numpy.registry import implements, supported
from dy2st.runtime.numpy.values import (
    along,
    as_array,
    as_size,
    as_sizes,
    expect,
    expect_sizes,
    flat,
    flat_unless_axis,
    is_known,
    is_number,
    is_sequence,
    larger,
    operand,
    raw,
    smaller,
    write,
)
from dy2st.runtime.ops import Array
from dy2st.runtime.tracing.number import check_range

_FEW_POINTS = 512


def _positions(indices: Any) -> Array:
    indices = as_array(indices)
    supported(indices.dtype.kind in "iu")
    return ops.astype(indices, np.int64)


@implements(np.nonzero)
def nonzero(a: Any) -> tuple[Array, ...]:
    a = as_array(a)
    supported(a.ndim)
    return tuple(ops.nonzero(a))


@implements(np.flatnonzero)
def flatnonzero(a: Any) -> Array:
    return nonzero(flat(as_array(a)))[0]


@implements(np.argwhere)
def argwhere(a: Any) -> Array:
    return ops.stack_nested(nonzero(a)).T


@implements(np.where, keeps_0d=True)
def where(condition: Any, /, *choices: Any) -> Any:
    if not choices:
        return nonzero(condition)
    x, y = map(operand, choices)
    return ops.where(as_array(condition), x, y)


@implements(np.select, keeps_0d=True)
def select(condlist: Any, choicelist: Any, default: Any = 0) -> Array:
    conditions = [as_array(condition) for condition in condlist]
    supported(conditions and all(condition.dtype.kind == "b" for condition in conditions))
    *choices, result = ops.promote(*map(operand, choicelist), operand(default))
    for condition, choice in reversed(list(zip(conditions, choices, strict=True))):
        result = ops.where(condition, choice, result)
    return result


@implements(np.take)
def take(a: Any, indices: Any, axis: Any = None, *, mode: str = "raise") -> Array:
    (a, axis), indices = flat_unless_axis(a, axis), _positions(indices)
    supported(mode in ("raise", "wrap", "clip") and 0 not in ops.static_shape(a))
    if mode == "wrap":
        indices = ops.remainder(indices, a.shape[axis])
    elif mode == "clip":
        indices = ops.minimum(ops.maximum(indices, 0), a.shape[axis] - 1)
    if not indices.ndim:
        return ops.copy(along(a, axis, indices))
    # Subscripting the leading axes too gives C order, where `a[:, indices]` gives a transposed array.
    rank = axis + indices.ndim
    leading = [ops.expand_dims(ops.iota(a.shape[own]), range(1, rank - own)) for own in range(axis)]
    return ops.gather(a, *leading, indices)


@implements(np.take_along_axis)
def take_along_axis(arr: Array, indices: Array, axis: Any = -1) -> Array:
    (arr, axis), indices = flat_unless_axis(arr, axis), _positions(indices)
    supported(arr.ndim == indices.ndim)
    return ops.getitem(arr, ops.key_along_axis(arr, indices, axis))


@implements(np.put_along_axis, direct=True)
def put_along_axis(arr: Array, indices: Array, values: Any, axis: int) -> None:
    supported(axis is not None and arr.ndim == indices.ndim)
    key = ops.key_along_axis(arr, _positions(indices), flat_unless_axis(arr, axis)[1])
    write(arr, operand(values), key)


@implements(np.compress)
def compress(condition: Any, a: Any, axis: Any = None) -> Array:
    supported(as_array(condition).ndim == 1)
    return take(a, flatnonzero(condition), axis)


implements(np.extract)(lambda condition, arr: take(arr, flatnonzero(condition)))


@implements(np.delete)
def delete(arr: Any, obj: Any, axis: Any = None) -> Array:
    arr, axis = flat_unless_axis(arr, axis)
    size = arr.shape[axis]
    if isinstance(obj, slice) or is_sequence(obj):
        key = obj if isinstance(obj, slice) else _positions(obj)
        return take(arr, flatnonzero(ops.with_item(ops.full([size], True, bool), key, False)), axis)
    supported(as_array(obj).dtype.kind in "iu")
    place = as_size(obj)
    expect((place >= -size) & (place < size), f"index is out of bounds for axis {axis}", IndexError)
    place %= larger(size, 1)
    return spliced(arr, axis, slice(place), slice(place + 1, None), size - 1)


@implements(np.copyto, direct=True)
def copyto(dst: Array, src: Any, casting: Any = "same_kind", where: Any = True) -> None:
    src, mask = operand(src), operand(where)
    supported(not getattr(dst, "is_scalar", False) and ops.weak_type(mask) == np.dtype(bool))
    supported(np.can_cast(ops.result_type(dst, src) if is_number(src) else src.dtype, dst.dtype, casting))
    src = ops.convert(src, dst.dtype)
    write(dst, src if mask is True else ops.where(ops.broadcast_to(mask, dst.shape), src, dst))


@implements(np.fill_diagonal, direct=True)
def fill_diagonal(a: Array, val: Any) -> None:
    supported(a.ndim == 2 and not is_sequence(val))
    steps = ops.iota(smaller(*a.shape))
    a[steps, steps] = val


@implements(np.diag, direct=True)
def diag(v: Any, k: Any = 0) -> Array:
    v, k = as_array(v), as_size(k)
    if v.ndim == 2:
        return diagonal(v, k)
    supported(v.ndim == 1)
    size, steps = v.shape[0] + abs(k), ops.iota(v.shape[0])
    return ops.with_item(ops.full([size, size], 0, v.dtype), (steps + larger(-k, 0), steps + larger(k, 0)), v)


implements(np.diagflat)(lambda v, k=0: diag(flat(as_array(v)), k))


def _triangle(keeps: ops.Primitive, m: Any, k: Any) -> Array:
    m = as_array(m)
    return ops.where(keeps(diagonal_numbers(*m.shape[-2:]), as_size(k)), m, m.dtype.type(0))


implements(np.tril)(lambda m, k=0: _triangle(ops.less_equal, m, k))
implements(np.triu)(lambda m, k=0: _triangle(ops.greater_equal, m, k))


def _is_stable(kind: Any, order: Any, stable: Any) -> bool:
    supported(order is None and kind in (None, "quicksort", "stable", "mergesort"))
    supported(kind is None or stable is None)
    return bool(stable) or kind in ("stable", "mergesort")


@implements(np.sort)
def sort(a: Any, axis: Any = -1, kind: Any = None, order: Any = None, *, stable: Any = None) -> Array:
    a, axis = flat_unless_axis(a, axis)
    return ops.sort(a, axis=axis, stable=_is_stable(kind, order, stable))


@implements(np.argsort)
def argsort(a: Any, axis: Any = -1, kind: Any = None, order: Any = None, *, stable: Any = None) -> Array:
    a, axis = flat_unless_axis(a, axis)
    return ops.argsort(a, axis=axis, stable=_is_stable(kind, order, stable))


@implements(np.searchsorted)
def searchsorted(a: Any, v: Any, side: str = "left") -> Array:
    return ops.searchsorted(as_array(a), as_array(v), side=side)


def _is_ordered(x: Array) -> Array:
    return ops.reduce_all(x[:-1] <= x[1:], axes=(0,))


@implements(np.digitize)
def digitize(x: Any, bins: Any, right: bool = False) -> Array:
    x, bins = as_array(x), as_array(bins)
    supported(bins.ndim == 1 and "c" not in (x.dtype.kind, bins.dtype.kind))
    edges = ops.astype(bins, np.float64)
    check_range(raw(~ops.isnan(edges).any()), "the bins given to `digitize` hold NaN")
    rising = _is_ordered(edges)
    expect(rising | _is_ordered(edges[::-1]), "bins must be monotonically increasing or decreasing")
    places = searchsorted(ops.where(rising, bins, bins[::-1]), x, "left" if right else "right")
    return ops.where(rising, places, bins.shape[0] - places)


@implements(np.interp)
def interp(x: Any, xp: Any, fp: Any) -> Array:
    x, xp, fp = arrays = [as_array(part) for part in (x, xp, fp)]
    supported(xp.ndim == fp.ndim == 1 and all(part.dtype.kind != "c" for part in arrays))
    # NumPy starts each search from the last, which wins on many points in order.
    supported(any(isinstance(part, ops.Wrapper) for part in arrays) or x.size <= _FEW_POINTS)
    supported(len(xp) == len(fp) > 1)
    x, xp, fp = (ops.astype(part, np.float64) for part in arrays)
    check_range(raw(_is_ordered(xp)), "the points given to `interp` are not in order")
    lower = ops.minimum(ops.maximum(searchsorted(xp, x, "right") - 1, 0), len(xp) - 2)
    x0, x1, f0, f1 = (ops.gather(table, places) for table in (xp, fp) for places in (lower, lower + 1))
    slope = (f1 - f0) / ops.where(x1 > x0, x1 - x0, 1)
    # Beside an infinite value, NumPy tries again from the other end, and then for a flat piece.
    between = slope * (x - x0) + f0
    between = ops.where(ops.isnan(between), slope * (x - x1) + f1, between)
    between = ops.where(ops.isnan(between) & ops.equal(f0, f1) & ~ops.isnan(x), f0, between)
    return ops.where(x >= x1, f1, ops.where(x <= x0, f0, between))


@implements(np.bincount)
def bincount(x: Any, /, weights: Any = None, minlength: Any = 0) -> Array:
    x, minlength = as_array(x), as_size(minlength)
    supported(x.ndim == 1 and np.can_cast(x.dtype, np.int64))
    x, amounts = ops.astype(x, np.int64), np.int64(1)
    if weights is not None:
        weights = as_array(weights)
        supported(np.can_cast(weights.dtype, np.float64))
        expect_sizes(x.shape, weights.shape, "The weights and list don't have the same length.")
        amounts = ops.astype(weights, np.float64)
    expect(minlength >= 0, "'minlength' must not be negative")
    expect(ops.reduce_all(x >= 0, axes=(0,)), "'list' argument must have no negative elements")
    size = larger(as_size(x.max(initial=-1)) + 1, minlength)
    return ops.with_item(ops.full([size], 0, amounts.dtype), x, amounts, "add")


@implements(np.unravel_index)
def unravel_index(indices: Any, shape: Any) -> tuple[Array, ...]:
    places, sizes = _positions(indices), as_sizes(shape)
    supported(len(sizes) > 1 and not any(is_known(size) and size < 0 for size in sizes))
    inside = (places >= 0) & (places < math.prod(sizes))
    expect(inside.all(), "index is out of bounds for an array of this size")
    return tuple(ops.unravel(places, sizes))


@implements(np.ix_, direct=True)
def ix_(*args: Any) -> tuple[Array, ...]:
    vectors = [as_array(x) for x in args]
    supported(all(x.ndim == 1 and ops.static_shape(x) != (0,) for x in vectors))
    vectors = [flatnonzero(x) if x.dtype.kind == "b" else x for x in vectors]
    return tuple(
        ops.expand_dims(x, [k for k in range(len(args)) if k != own]) for own, x in enumerate(vectors)
    )
