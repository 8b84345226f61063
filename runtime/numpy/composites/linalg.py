"""`numpy.linalg`: norms, and the functions that the factorisation primitives carry out."""

import math
import operator
from functools import cache, reduce
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple

from dy2st.runtime import ops
from dy2st.runtime.numpy.composites.products import conjugated
from dy2st.runtime.numpy.composites.reductions import kept, largest, smallest, squared_magnitude, total
from dy2st.runtime.numpy.composites.views import moveaxis
from dy2st.runtime.numpy.registry import implements, supported
from dy2st.runtime.numpy.values import as_array, as_float, expect, some_axes
from dy2st.runtime.ops import Array

implements(np.linalg.inv)(lambda a: ops.inv(as_array(a)))
implements(np.linalg.det)(lambda a: ops.det(as_array(a)))


@implements(np.linalg.solve)
def solve(a: Any, b: Any) -> Array:
    a, b = as_array(a), as_array(b)
    return ops.solve(a, ops.expand_dims(b, [1]))[..., 0] if b.ndim == 1 else ops.solve(a, b)


@implements(np.linalg.cholesky)
def cholesky(a: Any, /, *, upper: bool = False) -> Array:
    a = as_array(a)
    return conjugated(ops.cholesky(conjugated(a.mT))).mT if upper else ops.cholesky(a)


def _expect_square(a: Array) -> None:
    expect(a.shape[-1] == a.shape[-2], "Last 2 dimensions of the array must be square", np.linalg.LinAlgError)


@cache
def _result_class(function: Any) -> Any:
    return type(function(np.ones((1, 1))))


def _decomposed(function: Any, a: Any, square: bool = False) -> Any:
    """In the one form that has a gradient, and in the named tuple that the real function gives."""
    a = as_float(a)
    supported(a.dtype in (np.float32, np.float64) and a.ndim > 1)
    if square:
        _expect_square(a)
    return _result_class(function)(*ops.decompose(function.__name__, a))


implements(np.linalg.slogdet)(lambda a: _decomposed(np.linalg.slogdet, a, square=True))
implements(np.linalg.eigh)(lambda a: _decomposed(np.linalg.eigh, a, square=True))
implements(np.linalg.qr)(lambda a: _decomposed(np.linalg.qr, a))


@implements(np.linalg.svd)
def svd(a: Any, full_matrices: bool = True, compute_uv: bool = True) -> Any:
    if not compute_uv:
        return svdvals(a)
    supported(not full_matrices or a.shape[-1] == a.shape[-2])
    return _decomposed(np.linalg.svd, a)


@implements(np.linalg.svdvals)
def svdvals(x: Any, /) -> Array:
    supported(isinstance(x, ops.Wrapper))  # Only a gradient needs the vectors.
    return svd(x, full_matrices=False).S


@implements(np.linalg.eigvalsh)
def eigvalsh(a: Any) -> Array:
    supported(isinstance(a, ops.Wrapper))  # Only a gradient needs the vectors.
    return _decomposed(np.linalg.eigh, a, square=True).eigenvalues


def _vector_norm(x: Array, order: Any, axes: tuple[int, ...]) -> Array:
    if order is None or order == 2:
        return ops.sqrt(total(squared_magnitude(x), axes))
    sizes = ops.absolute(x)
    if order == math.inf:
        return largest(sizes, axes, initial=0)
    if order == -math.inf:
        return smallest(sizes, axes)
    if order == 0:
        return total(x != 0, axes, sizes.dtype)
    if order == 1:
        return total(sizes, axes)
    supported(type(order) in (int, float))
    return total(sizes**order, axes) ** np.reciprocal(order, dtype=sizes.dtype)


@implements(np.linalg.norm)
def norm(x: Any, ord: Any = None, axis: Any = None, keepdims: bool = False) -> Array:
    x = as_float(x)
    axes = tuple(range(x.ndim)) if axis is None else normalize_axis_tuple(axis, x.ndim)
    supported(x.dtype != np.float16 and (len(axes) in (1, 2) or (axis is None and ord is None)))
    if len(axes) != 2 or ord is None or ord == "fro":
        return kept(_vector_norm(x, None if len(axes) == 2 else ord, axes), axes, keepdims)
    if ord in ("nuc", 2, -2):
        values = svdvals(moveaxis(x, axes, (-2, -1)))
        return kept({"nuc": total, 2: largest, -2: smallest}[ord](values, -1), axes, keepdims)
    supported(abs(ord) in (1, math.inf))
    sums = total(ops.absolute(x), axes[abs(ord) != 1], keepdims=True)
    return kept(largest(sums, axes, initial=0) if ord > 0 else smallest(sums, axes), axes, keepdims)


@implements(np.linalg.vector_norm)
def vector_norm(x: Any, /, *, axis: Any = None, keepdims: bool = False, ord: Any = 2) -> Array:
    x = as_float(x)
    axes = some_axes(axis, x.ndim)
    return kept(_vector_norm(x, ord, axes), axes, keepdims)


@implements(np.linalg.matrix_norm)
def matrix_norm(x: Any, /, *, keepdims: bool = False, ord: Any = "fro") -> Array:
    return norm(x, ord, (-2, -1), keepdims)


@implements(np.linalg.matrix_power)
def matrix_power(a: Any, n: int) -> Array:
    a, n = as_array(a), operator.index(n)
    supported(a.ndim > 1 and n not in (0, 1))
    _expect_square(a)
    squares = [a if n > 0 else ops.inv(a)]
    while 2 ** len(squares) <= abs(n):
        squares.append(squares[-1] @ squares[-1])
    return reduce(ops.matmul, [square for bit, square in enumerate(squares) if abs(n) >> bit & 1])


@implements(np.linalg.multi_dot)
def multi_dot(arrays: Any) -> Array:
    """Greedily: the largest shared size is summed away first."""
    chain = [as_array(x) for x in arrays]
    supported(len(chain) > 1 and {x.ndim for x in chain[1:-1]} <= {2} and max(x.ndim for x in chain) <= 2)
    while len(chain) > 1:
        place = max(range(len(chain) - 1), key=lambda k: ops.static_shape(chain[k])[-1] or 0)
        chain[place : place + 2] = [ops.matmul(chain[place], chain[place + 1])]
    return chain[0]
