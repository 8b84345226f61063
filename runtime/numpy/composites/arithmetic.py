"""Elementwise functions that are not primitives themselves."""

import math
from typing import Any

import numpy as np

from dy2st.runtime import ops
from dy2st.runtime.numpy.composites.reductions import all_true
from dy2st.runtime.numpy.registry import implements, supported
from dy2st.runtime.numpy.values import (
    as_array,
    as_float,
    as_number,
    is_known,
    operand,
    scalar_if_0d,
    smaller,
    write,
)
from dy2st.runtime.ops import Array

_REALS = (int, float)


def _in_loop_dtypes(ufunc: np.ufunc, *inputs: Any) -> list[Array]:
    operands = [operand(x) for x in inputs]
    loop = ufunc.resolve_dtypes((*map(ops.weak_type, operands), *[None] * ufunc.nout))
    return [ops.convert(x, dtype) for x, dtype in zip(operands, loop, strict=False)]


def _real_float(x: Any) -> Array:
    x = as_array(x)
    supported(x.dtype in (np.float32, np.float64, np.int64))
    return as_float(x)


@implements(np.deg2rad, np.radians)
def deg2rad(x: Any, /) -> Array:
    x = _real_float(x)
    return x * (x.dtype.type(math.pi) / 180)


@implements(np.rad2deg, np.degrees)
def rad2deg(x: Any, /) -> Array:
    x = _real_float(x)
    return x * (180 / x.dtype.type(math.pi))


@implements(np.divmod)
def divmod_(x1: Any, x2: Any, /) -> tuple[Array, Array]:
    x1, x2 = _in_loop_dtypes(np.divmod, x1, x2)
    return ops.floor_divide(x1, x2), ops.remainder(x1, x2)


@implements(np.modf)
def modf(x: Any, /) -> tuple[Array, Array]:
    x = _real_float(x)
    whole = ops.trunc(x)
    return ops.copysign(ops.where(ops.isinf(x), 0, x - whole), x), whole


@implements(np.float_power)
def float_power(x1: Any, x2: Any, /) -> Array:
    return ops.power(*_in_loop_dtypes(np.float_power, x1, x2))


@implements(np.heaviside)
def heaviside(x1: Any, x2: Any, /) -> Array:
    x1, x2 = _in_loop_dtypes(np.heaviside, x1, x2)
    return ops.where(ops.isnan(x1), x1, ops.where(ops.equal(x1, 0), x2, ops.astype(x1 > 0, x1.dtype)))


def _is_no_bound(x: Array, bound: Any, end: str) -> bool:
    """NumPy drops a Python int that an integer array could never pass."""
    if type(bound) is not int or x.dtype.kind not in "iu":
        return bound is None
    return bound <= np.iinfo(x.dtype).min if end == "min" else bound >= np.iinfo(x.dtype).max


def _clip(x: Array, low: Array, high: Array) -> Array:
    x, low, high = ops.promote(x, low, high)
    supported(x.dtype.kind != "c")
    for bound, passes in ((low, ops.less), (high, ops.greater)):
        outside = passes(x, bound)
        if x.dtype.kind == "f" and not (is_known(bound) and bound.ndim == 0 and bound == bound):
            outside = ops.logical_or(outside, ops.isnan(bound))
        x = ops.where(outside, bound, x)
    return x


def _clip_vjp(grad: Array, out: Array, x: Array, low: float, high: float) -> Array:
    return ops.where(ops.logical_or(x < low, x > high), 0, grad)


_clip_to_range = ops.OneStep(_clip, [_clip_vjp], kernel=np.ndarray.clip)


@implements(np.clip)
def clip(a: Any, a_min: Any = ..., a_max: Any = ..., *, min: Any = None, max: Any = None) -> Array:
    x = as_array(a)
    if a_min is not ... or a_max is not ...:
        supported(a_min is not ... and a_max is not ... and min is None and max is None)
        min, max = a_min, a_max
    if type(min) in _REALS and type(max) in _REALS and min <= max and x.dtype.kind == "f":
        return _clip_to_range(x, min, max)
    if _is_no_bound(x, min, "min"):
        return ops.positive(x) if _is_no_bound(x, max, "max") else ops.minimum(x, operand(max))
    if _is_no_bound(x, max, "max"):
        return ops.maximum(x, operand(min))
    return _clip(x, operand(min), operand(max))


@implements(np.round, np.around)
def round_(a: Any, decimals: int = 0) -> Array:
    a = as_array(a)
    supported(a.dtype.kind == "f" and type(decimals) is int and abs(decimals) <= 22)
    if decimals == 0:
        return ops.rint(a)
    scale = 10.0 ** abs(decimals)
    return ops.rint(a * scale) / scale if decimals > 0 else ops.rint(a / scale) * scale


implements(np.fix)(lambda x: ops.trunc(as_array(x)))


@implements(np.sinc)
def sinc(x: Any) -> Array:
    x = math.pi * _real_float(x)
    safe = ops.where(ops.equal(x, 0), np.finfo(x.dtype).eps, x)
    return ops.sin(safe) / safe


@implements(np.angle)
def angle(z: Any, deg: bool = False) -> Array:
    z = as_array(z)
    radians = ops.arctan2(ops.imag(z), ops.real(z)) if z.dtype.kind == "c" else ops.arctan2(0, z)
    return radians * (180 / math.pi) if deg else radians


@implements(np.isposinf)
def isposinf(x: Any) -> Array:
    return ops.equal(_real_float(x), math.inf)


@implements(np.isneginf)
def isneginf(x: Any) -> Array:
    return ops.equal(_real_float(x), -math.inf)


@implements(np.nan_to_num, direct=True)
def nan_to_num(x: Any, copy: bool = True, nan: Any = 0.0, posinf: Any = None, neginf: Any = None) -> Array:
    x = as_array(x)
    if not copy and x.ndim and x.dtype.kind in "biu":
        return x
    supported(x.dtype.kind == "f")
    limits = np.finfo(x.dtype)
    fills = nan, limits.max if posinf is None else posinf, limits.min if neginf is None else neginf
    result = x
    for found, fill in zip((ops.isnan(x), x == math.inf, x == -math.inf), fills, strict=True):
        result = ops.where(found, ops.convert(operand(fill), x.dtype), result)
    if not copy and x.ndim:
        write(x, result)
        return x
    supported(copy)
    return scalar_if_0d(result)


@implements(np.isclose)
def isclose(a: Any, b: Any, rtol: Any = 1e-5, atol: Any = 1e-8, equal_nan: bool = False) -> Array:
    x, y, rtol, atol = map(operand, (a, b, rtol, atol))
    if ops.weak_type(y) is int:
        y = y + 0.0
    elif not isinstance(ops.weak_type(y), type):
        y = as_float(y)
    near = ops.less_equal(ops.absolute(ops.subtract(x, y)), atol + rtol * abs(y))
    close = ops.logical_or(ops.logical_and(near, ops.isfinite(y)), ops.equal(x, y))
    return ops.logical_or(close, ops.logical_and(ops.isnan(x), ops.isnan(y))) if equal_nan else close


@implements(np.allclose)
def allclose(*args: Any, **kwargs: Any) -> Any:
    return as_number(all_true(isclose(*args, **kwargs)))


@implements(np.array_equal)
def array_equal(a1: Any, a2: Any) -> Any:
    a1, a2 = as_array(a1), as_array(a2)
    if a1.ndim != a2.ndim or is_known(*a1.shape, *a2.shape):
        return a1.shape == a2.shape and as_number(all_true(ops.equal(a1, a2)))
    # Unequal sizes are no error, so only the part that both have is compared.
    common = tuple(slice(smaller(*sizes)) for sizes in zip(a1.shape, a2.shape, strict=True))
    same = all_true(ops.equal(a1[common], a2[common]))
    for sizes in zip(a1.shape, a2.shape, strict=True):
        same = ops.logical_and(same, ops.equal(*sizes))
    return as_number(same)


@implements(np.polyval)
def polyval(p: Any, x: Any) -> Array:
    x = as_array(x)
    result = ops.zeros_like(x)
    for coefficient in as_array(p):
        result = result * x + coefficient
    return result
