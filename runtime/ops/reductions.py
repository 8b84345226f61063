"""Primitives that combine elements along axes. The result keeps the operand's dtype: cast first."""

import math
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from dy2st.runtime import ops
from dy2st.runtime.ir import INDEX, ArrayType, Op, Value
from dy2st.runtime.ops.primitive import Array, Primitive, require
from dy2st.runtime.ops.shapes import check_axis

Axes = tuple[int, ...]

# Up to this size, filling an ndarray is quicker than making a broadcast view.
_LARGEST_FILLED = 8192

# The ufunc that each reduction and each running reduction folds with.
REDUCTIONS: dict[Primitive, np.ufunc] = {}
SCANS: dict[Primitive, np.ufunc] = {}


def count_along(x: Array, axes: Axes) -> Any:
    """How many elements each result of a reduction combines."""
    return math.prod(map(x.shape.__getitem__, axes))


def _without(x: Value, axes: Axes, dtype: np.dtype[Any]) -> ArrayType:
    require(list(axes) == sorted(set(axes)), "axes must be sorted and distinct")
    for axis in axes:
        check_axis(x, axis)
    return ArrayType(tuple(size for axis, size in enumerate(x.shape) if axis not in axes), dtype)


def _reduction(name: str, ufunc: np.ufunc, vjp: Callable[..., Array] | None, onnx: str | None) -> Primitive:
    def kernel(x: Array, *, axes: Axes) -> Array:
        return ufunc.reduce(x, axes, x.dtype)

    def infer(x: Value, *, axes: Axes) -> ArrayType:
        result = _without(x, axes, x.dtype)
        require(
            ufunc.resolve_dtypes((x.dtype, x.dtype, None))[-1] == x.dtype, "the operand must be cast first"
        )
        if ufunc.identity is None and any(x.shape[axis] == 0 for axis in axes):
            raise ValueError(f"zero-size array to reduction operation {ufunc.__name__} which has no identity")
        return result

    def raises(op: Op) -> Iterator[type[BaseException]]:
        if ufunc.identity is None and any(op.operands[0].shape[axis] is None for axis in op.attrs["axes"]):
            yield ValueError

    primitive = Primitive(name, kernel, infer, vjp=vjp and [vjp], raises=raises, onnx=onnx)
    REDUCTIONS[primitive] = ufunc
    return primitive


def _sum_vjp(grad: Array, out: Array, x: Array, *, axes: Axes) -> Array:
    if (
        type(x) is np.ndarray
        and not isinstance(grad, ops.Wrapper)
        and x.size <= _LARGEST_FILLED
        and ops.recorder.get() is None
    ):
        spread = np.empty(x.shape, x.dtype)
        spread[...] = ops.expand_dims(grad, axes) if grad.ndim else grad
        return spread
    return ops.broadcast_to(ops.expand_dims(grad, axes), x.shape)


def _prod_vjp(grad: Array, out: Array, x: Array, *, axes: Axes) -> Array:
    """The product of the other elements, found without dividing by a zero."""
    zero = ops.equal(x, 0)
    safe = ops.where(zero, 1, x)
    zeros = ops.expand_dims(reduce_sum(ops.astype(zero, np.int64), axes=axes), axes)
    zero_values = ops.where(zero, x, 0)
    other_zeros = zeros - ops.astype(zero, np.int64)
    lone_zero = ops.expand_dims(reduce_sum(zero_values, axes=axes), axes) - zero_values
    factor = ops.where(ops.equal(other_zeros, 0), 1, ops.where(ops.equal(other_zeros, 1), lone_zero, 0))
    return ops.expand_dims(grad * reduce_prod(safe, axes=axes), axes) / safe * factor


def _extreme_vjp(grad: Array, out: Array, x: Array, *, axes: Axes) -> Array:
    """Ties share the gradient evenly."""
    hit = ops.equal(x, ops.expand_dims(out, axes))
    share = grad / reduce_sum(ops.astype(hit, x.dtype), axes=axes)
    return ops.where(hit, ops.expand_dims(share, axes), 0)


reduce_sum = _reduction("sum", np.add, _sum_vjp, "ReduceSum")
reduce_prod = _reduction("prod", np.multiply, _prod_vjp, "ReduceProd")
reduce_max = _reduction("max", np.maximum, _extreme_vjp, "ReduceMax")
reduce_min = _reduction("min", np.minimum, _extreme_vjp, "ReduceMin")
reduce_any = _reduction("any", np.logical_or, None, None)
reduce_all = _reduction("all", np.logical_and, None, None)


def _arg_reduction(name: str, onnx: str) -> Primitive:
    """The first position of the extreme, or of a NaN."""

    def kernel(x: Array, *, axis: int) -> Array:
        return getattr(x, name)(axis).astype(np.int64, copy=False)

    def infer(x: Value, *, axis: int) -> ArrayType:
        result = _without(x, (axis,), INDEX.dtype)
        if x.shape[axis] == 0:
            raise ValueError(f"attempt to get {name} of an empty sequence")
        return result

    def raises(op: Op) -> list[type[BaseException]]:
        return [ValueError] if op.operands[0].shape[op.attrs["axis"]] is None else []

    return Primitive(name, kernel, infer, raises=raises, onnx=onnx)


argmax = _arg_reduction("argmax", "ArgMax")
argmin = _arg_reduction("argmin", "ArgMin")


def _same_type(x: Value, *, axis: int) -> ArrayType:
    check_axis(x, axis)
    return x.array_type


def _flip(x: Array, axis: int) -> Array:
    return ops.getitem(x, (slice(None),) * axis + (slice(None, None, -1),))


def _cumsum_vjp(grad: Array, out: Array, x: Array, *, axis: int) -> Array:
    return _flip(cumsum(_flip(grad, axis), axis=axis), axis)


def _cumprod_vjp(grad: Array, out: Array, x: Array, *, axis: int) -> Array:
    """Entries before the first zero divide it out; the zero itself is left out; later ones get 0."""
    zero = ops.equal(x, 0)
    zeros = cumsum(ops.astype(zero, np.int64), axis=axis)
    first = ops.logical_and(zero, ops.equal(zeros, 1))
    before = _cumsum_vjp(grad * out, out, x, axis=axis) / ops.where(zero, 1, x)
    at = _cumsum_vjp(grad * cumprod(ops.where(first, 1, x), axis=axis), out, x, axis=axis)
    return ops.where(first, at, before)


def _running_extreme_vjp(grad: Array, out: Array, x: Array, *, axis: int) -> Array:
    """Each result's gradient goes to the latest entry that reached it."""
    axes = range(x.ndim)
    places = [ops.expand_dims(ops.iota(x.shape[own]), [a for a in axes if a != own]) for own in axes]
    places[axis] = cummax(ops.where(ops.equal(x, out), places[axis], 0), axis=axis)
    return ops.with_item(ops.zeros_like(x), tuple(places), grad, mode="add")


def _scan(name: str, ufunc: np.ufunc, vjp: Callable[..., Array]) -> Primitive:
    primitive = Primitive(name, lambda x, *, axis: ufunc.accumulate(x, axis, x.dtype), _same_type, vjp=[vjp])
    SCANS[primitive] = ufunc
    return primitive


cumsum = _scan("cumsum", np.add, _cumsum_vjp)
cumprod = _scan("cumprod", np.multiply, _cumprod_vjp)
cummax = _scan("cummax", np.maximum, _running_extreme_vjp)
cummin = _scan("cummin", np.minimum, _running_extreme_vjp)
