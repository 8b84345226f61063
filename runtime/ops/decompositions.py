"""The library calls that have gradients: four matrix decompositions, each called in one fixed way."""

from collections.abc import Callable
from typing import Any

from dy2st.runtime import ops
from dy2st.runtime.ir import ArrayType, Shape
from dy2st.runtime.ops.external import library_call
from dy2st.runtime.ops.linalg import half_lower, inv, matrix_transpose
from dy2st.runtime.ops.primitive import Array, static_shape

__all__ = ["decompose", "library_gradient"]

_ONLY_MATRIX = '[[{"array": 0}], {}]'
_ARGUMENTS = {
    "numpy.linalg.eigh": _ONLY_MATRIX,
    "numpy.linalg.qr": _ONLY_MATRIX,
    "numpy.linalg.slogdet": _ONLY_MATRIX,
    "numpy.linalg.svd": '[[{"array": 0}], {"full_matrices": false}]',
}


def decompose(name: str, a: Array) -> list[Array]:
    """The results of `numpy.linalg.<name>` for real matrices, in their reduced forms."""
    *batch, rows, columns = static_shape(a)
    rank = None if rows is None or columns is None else min(rows, columns)
    shapes: dict[str, list[Shape]] = {
        "eigh": [(rank,), (rank, rank)],
        "qr": [(rows, rank), (rank, columns)],
        "slogdet": [(), ()],
        "svd": [(rows, rank), (rank,), (rank, columns)],
    }
    function, types = f"numpy.linalg.{name}", tuple(ArrayType((*batch, *s), a.dtype) for s in shapes[name])
    return list(library_call(a, function=function, arguments=_ARGUMENTS[function], types=types))


def _as_row(x: Array) -> Array:
    return ops.expand_dims(x, [-2])


def _over(x: Array, divisor: Array) -> Array:
    """Vectors of equal or zero values are not unique, so they can have only a gradient of zero."""
    zero = ops.equal(divisor, 0)
    return ops.where(zero, 0, x / ops.where(zero, 1, divisor))


def _rotation(vectors: Array, grad: Array, values: Array) -> Array:
    """How the gradient of orthonormal vectors acts in their own basis."""
    return _over(matrix_transpose(vectors) @ grad, _as_row(values) - ops.expand_dims(values, [-1]))


def _diagonal_matrix(values: Array) -> Array:
    places = ops.iota(values.shape[-1])
    return ops.where(ops.equal(places, ops.expand_dims(places, [1])), _as_row(values), 0)


def _slogdet(grads: list[Array], outs: list[Array], a: Array) -> Array:
    return ops.expand_dims(grads[1], [-2, -1]) * matrix_transpose(inv(a))


def _eigh(grads: list[Array], outs: list[Array], a: Array) -> Array:
    values, vectors = outs
    inner = _diagonal_matrix(grads[0]) + _rotation(vectors, grads[1], values)
    full = vectors @ inner @ matrix_transpose(vectors)
    return half_lower(full + matrix_transpose(full))


def _svd(grads: list[Array], outs: list[Array], a: Array) -> Array:
    def through_left(left: Array, grad: Array, right: Array) -> Array:
        turn = _rotation(left, grad, values * values)
        inside = left @ ((turn + matrix_transpose(turn)) * _as_row(values))
        outside = _over(grad - left @ (matrix_transpose(left) @ grad), _as_row(values))
        return (inside + outside) @ matrix_transpose(right)

    u, values, v = outs[0], outs[1], matrix_transpose(outs[2])
    by_v = matrix_transpose(through_left(v, matrix_transpose(grads[2]), u))
    return through_left(u, grads[0], v) + (u * _as_row(grads[1])) @ outs[2] + by_v


def _qr(grads: list[Array], outs: list[Array], a: Array) -> Array:
    q, r = outs
    lower = half_lower(r @ matrix_transpose(grads[1]) - matrix_transpose(grads[0]) @ q)
    return (grads[0] + q @ (lower + matrix_transpose(lower))) @ matrix_transpose(inv(r))


_RULES = dict(zip(_ARGUMENTS, (_eigh, _qr, _slogdet, _svd), strict=True))


def library_gradient(function: str, arguments: str, types: Any) -> Callable[..., list[Array]] | None:
    """The gradient rule of a `library_call` with these attributes, if it has one."""
    if _ARGUMENTS.get(function) != arguments:
        return None
    if _RULES[function] is _qr and not (types[1].shape[-2] == types[1].shape[-1] is not None):
        return None  # R must be square.
    return lambda grads, outs, a, **attrs: [_RULES[function](grads, outs, a)]
