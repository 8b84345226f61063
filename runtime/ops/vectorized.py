"""NumPy kernels, as whole-array passes, for elementwise ops that NumPy lacks or runs one by one."""

import math
from functools import cache
from typing import Any

import numpy as np

from dy2st.runtime.ops.primitive import Array

_BITS_OF: dict[Any, type] = {np.dtype(np.float32): np.int32, np.dtype(np.float64): np.int64}
# Below this many elements, the extra passes cost more than they save.
_SMALLEST_SIZE = 1024


def _is_positive_zero(x: Array, dtype: np.dtype[Any]) -> bool:
    return type(x) in (int, float, dtype.type) and x == 0 and math.copysign(1, x) > 0


def select(condition: Array, x: Array, y: Array) -> Array:
    """`np.where` branches on every element, which is slow for a random mask. Floats blend their bits."""
    if type(condition) is not np.ndarray or condition.size < _SMALLEST_SIZE or condition.dtype != bool:
        return np.where(condition, x, y)
    dtype = np.result_type(x, y)
    bits = _BITS_OF.get(dtype)
    if bits is None:
        return np.where(condition, x, y)
    if _is_positive_zero(y, dtype):
        return (condition * np.asarray(x, dtype).view(bits)).view(dtype)
    otherwise: Array = np.asarray(y, dtype).view(bits)
    if _is_positive_zero(x, dtype):
        return (~condition * otherwise).view(dtype)
    blended = condition * (np.asarray(x, dtype).view(bits) ^ otherwise)
    blended ^= otherwise
    return blended.view(dtype)


_KNOTS_PER_UNIT = 256
# From here on, erf rounds to 1 in float64.
_ERF_LIMIT = 6


@cache
def _erf_series(dtype: np.dtype[Any]) -> list[Array]:
    """The Taylor coefficients at each knot, lowest first. The derivatives follow Hermite's recurrence."""
    knots = np.arange(_ERF_LIMIT * _KNOTS_PER_UNIT + 1) / _KNOTS_PER_UNIT
    derivatives = [np.array([math.erf(knot) for knot in knots]), np.exp(-(knots**2)) * 2 / math.sqrt(math.pi)]
    for order in range(6 if dtype == np.float64 else 2):
        derivatives.append(-2 * (knots * derivatives[-1] + order * derivatives[-2]))
    return [(values / math.factorial(order)).astype(dtype) for order, values in enumerate(derivatives)]


def error_function(x: Array) -> Array:
    x = np.asarray(x)
    dtype = np.result_type(x.dtype, np.float16)
    if x.size < _SMALLEST_SIZE // 4 or x.dtype not in _BITS_OF:
        return np.fromiter(map(math.erf, x.ravel().tolist()), dtype, x.size).reshape(x.shape)[()]
    size = np.minimum(np.abs(x), _ERF_LIMIT, order="C")
    nearest = np.rint(np.fmin(size, _ERF_LIMIT) * _KNOTS_PER_UNIT)  # A NaN stays in `size` alone.
    offset, knots = size - nearest / _KNOTS_PER_UNIT, nearest.astype(np.intp)
    highest, *lower = reversed(_erf_series(dtype))
    total = highest.take(knots)
    for coefficients in lower:
        total *= offset
        total += coefficients.take(knots)
    return np.copysign(total, x, out=total)
