"""Functions of `scipy.special`. They are listed by name, so that SciPy need not be imported."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from dy2st.runtime import ops
from dy2st.runtime.numpy.composites.reductions import kept, largest, total
from dy2st.runtime.numpy.registry import supported
from dy2st.runtime.numpy.values import as_array, as_float, some_axes
from dy2st.runtime.ops import Array


def _real(x: Any) -> Array:
    x = as_array(x)
    supported(x.dtype in (np.float32, np.float64, np.int64))
    return as_float(x)


def log_sum_exp(array: Any, axis: Any = 0, *, keepdims: Any = False) -> Array:
    """All at once, where NumPy takes one element after another."""
    x = _real(array)
    axes = some_axes(axis, x.ndim)
    peak = ops.stop_gradient(largest(x, axes, initial=-math.inf))
    shift = ops.where(ops.isfinite(peak), peak, 0)
    # One peak's term of 1 stays out of the sum, so that a result near zero keeps the digits of the others.
    terms, is_peak = ops.exp(x - kept(shift, axes, True)), ops.equal(x, kept(peak, axes, True))
    others = total(ops.where(is_peak, terms - 1, terms), axes)
    result = ops.log1p(others + (total(is_peak, axes, x.dtype) - 1)) + shift
    return kept(result, axes, keepdims)


def _with_axes(given: Any) -> Array:
    x = _real(given)
    supported(x.ndim and as_array(given).dtype.kind == "f")
    return x


def _logsumexp(a: Any, axis: Any = None, *, keepdims: Any = False) -> Array:
    a = _with_axes(a)
    supported(all(ops.static_shape(a)))  # SciPy has a way of its own with empty arrays.
    return log_sum_exp(a, axis, keepdims=keepdims)


def _softmax(x: Any, axis: Any = None) -> Array:
    x = _with_axes(x)
    terms = ops.exp(x - largest(x, axis, keepdims=True))
    return terms / total(terms, axis, keepdims=True)


def _log_softmax(x: Any, axis: Any = None) -> Array:
    x = _with_axes(x)
    peak = largest(x, axis, keepdims=True)
    shifted = x - ops.where(ops.isfinite(peak), peak, 0)
    return shifted - ops.log(total(ops.exp(shifted), axis, keepdims=True))


SPECIAL: dict[str, Callable[..., Array]] = {
    "scipy.special.erf": lambda x, /: ops.erf(_real(x)),
    "scipy.special.expit": lambda x, /: 1 / (1 + ops.exp(-_real(x))),
    "scipy.special.log_softmax": _log_softmax,
    "scipy.special.logsumexp": _logsumexp,
    "scipy.special.softmax": _softmax,
}
