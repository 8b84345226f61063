"""Matrix products and factorisations. The last two axes are the matrix; the others broadcast."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from dy2st.runtime import ops
from dy2st.runtime.ir import ArrayType, Op, Value
from dy2st.runtime.ops.primitive import Array, Primitive, require
from dy2st.runtime.ops.shapes import astype, broadcast_shapes, may_not_broadcast, promote, unbroadcast


def matrix_transpose(x: Array) -> Array:
    if type(x) is np.ndarray:
        return x.mT
    return ops.transpose(x, axes=(*range(x.ndim - 2), x.ndim - 1, x.ndim - 2))


def _infer_matmul(a: Value, b: Value) -> ArrayType:
    require(a.dtype == b.dtype, "the operands must be cast first")
    if not a.ndim or not b.ndim:
        raise ValueError("matmul: an input operand does not have enough dimensions")
    inner = a.shape[-1], b.shape[-2 if b.ndim > 1 else 0]
    if None not in inner and inner[0] != inner[1]:
        raise ValueError(f"matmul: shapes {a.shape} and {b.shape} have a mismatch in their core dimension")
    columns = b.shape[-1:] if b.ndim > 1 else ()
    return ArrayType(broadcast_shapes(a.shape[:-2], b.shape[:-2]) + a.shape[-2:-1] + columns, a.dtype)


def _matmul_raises(op: Op) -> Iterator[type[BaseException]]:
    a, b = op.operands
    if None in (a.shape[-1], b.shape[-2 if b.ndim > 1 else 0]) or may_not_broadcast(
        a.shape[:-2], b.shape[:-2]
    ):
        yield ValueError


def _matmul_by_left(grad: Array, out: Array, a: Array, b: Array) -> Array:
    if b.ndim == 1:
        full = ops.expand_dims(grad, [-1]) * b
    elif a.ndim == 1 and b.ndim > 2:
        full = matmul(ops.expand_dims(grad, [-2]), matrix_transpose(b))
    else:
        full = matmul(grad, matrix_transpose(b))
    return astype(unbroadcast(full, a, min(a.ndim, b.ndim) > 2), a.dtype)


def _is_turned(x: Array) -> bool:
    """Whether `x` is the transpose of a matrix, as in `a @ w.T`."""
    if type(x) is np.ndarray:
        return bool(x.flags.fnc)
    op = getattr(getattr(x, "value", None), "op", None) if not isinstance(x, ops.Wrapper) else None
    return op is not None and op.primitive is ops.transpose


def _matmul_by_right(grad: Array, out: Array, a: Array, b: Array) -> Array:
    if b.ndim == 1:
        full = matmul(grad, a) if a.ndim == 2 else ops.expand_dims(grad, [-1]) * a
        return astype(unbroadcast(full, b, False), b.dtype)
    if b.ndim == 2 and a.ndim > 2:
        # One product over all rows, in place of one per batch and a sum.
        a, grad = (ops.reshape(x, [math.prod(x.shape[:-1]), x.shape[-1]]) for x in (a, grad))
    # Multiply in the order that leaves the gradient of `w` itself in C order.
    is_turned = _is_turned(b)
    left, right = (grad, a) if is_turned else (a, grad)
    if a.ndim == 1:
        full = ops.expand_dims(left, [-1]) * ops.expand_dims(right, [-2])
    else:
        full = matmul(matrix_transpose(left), right)
    return astype(unbroadcast(matrix_transpose(full) if is_turned else full, b, b.ndim > 2), b.dtype)


# As np.matmul: either operand may be a vector.
matmul = Primitive(
    "matmul",
    np.matmul,
    _infer_matmul,
    vjp=[_matmul_by_left, _matmul_by_right],
    prepare=promote,
    raises=_matmul_raises,
)


def _as_lapack_types(*operands: Array) -> list[Array]:
    dtypes = [np.dtype(np.float64) if x.dtype.kind in "biu" else x.dtype for x in operands]
    return [astype(x, np.result_type(*dtypes)) for x in operands]


def _square(a: Value) -> ArrayType:
    if a.dtype not in (np.float32, np.float64, np.complex64, np.complex128):
        raise TypeError(f"array type {a.dtype} is unsupported in linalg")
    if a.ndim < 2 or (None not in a.shape[-2:] and a.shape[-1] != a.shape[-2]):
        raise np.linalg.LinAlgError("Last 2 dimensions of the array must be square")
    return a.array_type


def _infer_solve(a: Value, b: Value) -> ArrayType:
    size = _square(a).shape[-1]
    require(a.dtype == b.dtype and b.ndim >= 2, "the right side must be a matrix of the same dtype")
    if None not in (size, b.shape[-2]) and size != b.shape[-2]:
        raise ValueError(f"solve: shapes {a.shape} and {b.shape} have a mismatch in their core dimension")
    return ArrayType(broadcast_shapes(a.shape[:-2], b.shape[:-2]) + b.shape[-2:], a.dtype)


def _solve_vjp(grad: Array, out: Array, a: Array, b: Array) -> list[Array]:
    by_b = solve(matrix_transpose(a), grad)
    by_a = -matmul(by_b, matrix_transpose(out))
    return [astype(unbroadcast(by_a, a), a.dtype), astype(unbroadcast(by_b, b), b.dtype)]


def half_lower(x: Array) -> Array:
    """The lower triangle, with half of the diagonal."""
    positions = ops.iota(x.shape[-1])
    rows = ops.expand_dims(positions, [1])
    return ops.where(rows > positions, x, ops.where(ops.equal(rows, positions), x * 0.5, 0))


def _cholesky_vjp(grad: Array, out: Array, a: Array) -> Array:
    """Only the lower triangle of `a` is read, so only it gets a gradient."""
    inverse = inv(out)
    full = matmul(matmul(matrix_transpose(inverse), half_lower(matmul(matrix_transpose(out), grad))), inverse)
    return half_lower(full + matrix_transpose(full))


def _factorisation(name: str, infer: Any, vjp: Any, fails: bool = True) -> Primitive:
    def raises(op: Op) -> list[type[BaseException]]:
        if any(None in operand.shape for operand in op.operands):
            return [np.linalg.LinAlgError, ValueError]
        return [np.linalg.LinAlgError] if fails else []

    return Primitive(name, getattr(np.linalg, name), infer, vjp=vjp, prepare=_as_lapack_types, raises=raises)


inv = _factorisation(
    "inv", _square, [lambda grad, out, a: -matmul(matmul(matrix_transpose(out), grad), matrix_transpose(out))]
)
# The right side is a matrix.
solve = _factorisation("solve", _infer_solve, _solve_vjp)
cholesky = _factorisation("cholesky", _square, [_cholesky_vjp])
det = _factorisation(
    "det",
    lambda a: ArrayType(_square(a).shape[:-2], a.dtype),
    [lambda grad, out, a: ops.expand_dims(grad * out, [-2, -1]) * matrix_transpose(inv(a))],
    fails=False,
)
