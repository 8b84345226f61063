"""Primitives that order elements. NaN comes after every number, as in NumPy."""

import numpy as np

from dy2st.runtime import ops
from dy2st.runtime.ir import INDEX, ArrayType, Value
from dy2st.runtime.ops.primitive import Array, Primitive, require
from dy2st.runtime.ops.shapes import check_axis, promote

__all__ = ["argsort", "key_along_axis", "searchsorted", "sort"]


def key_along_axis(x: Array, positions: Array, axis: int) -> tuple[Array, ...]:
    """The subscript that picks `positions` along one axis of `x` and lines up the other axes."""

    def lined_up(own: int, size: Array) -> Array:
        return ops.expand_dims(ops.iota(size), [other for other in range(x.ndim) if other != own])

    return tuple(positions if own == axis else lined_up(own, size) for own, size in enumerate(x.shape))


def _infer_sort(x: Value, *, axis: int, stable: bool) -> ArrayType:
    check_axis(x, axis)
    require(type(stable) is bool, "`stable` is a bool")
    return x.array_type


def _sort_vjp(grad: Array, out: Array, x: Array, *, axis: int, stable: bool) -> Array:
    key = key_along_axis(x, argsort(x, axis=axis, stable=True), axis)
    return ops.with_item(ops.zeros_like(grad), key, grad, "add")


sort = Primitive("sort", lambda x, *, axis, stable: np.sort(x, axis, stable=stable), _infer_sort, [_sort_vjp])

# Unless it is stable, equal elements come in whichever order NumPy's default sort leaves them.
argsort = Primitive(
    "argsort",
    lambda x, *, axis, stable: np.argsort(x, axis, stable=stable).astype(np.int64, copy=False),
    lambda x, **attrs: ArrayType(_infer_sort(x, **attrs).shape, INDEX.dtype),
)


def _infer_searchsorted(ordered: Value, keys: Value, *, side: str) -> ArrayType:
    require(
        ordered.ndim == 1 and ordered.dtype == keys.dtype, "a flat array and keys of its dtype are needed"
    )
    require(side in ("left", "right"), "the side is left or right")
    return ArrayType(keys.shape, INDEX.dtype)


searchsorted = Primitive(
    "searchsorted",
    lambda ordered, keys, *, side: np.searchsorted(ordered, keys, side).astype(np.int64, copy=False),
    _infer_searchsorted,
    prepare=lambda ordered, keys, *, side: promote(ordered, keys),
)
