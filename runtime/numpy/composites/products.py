"""Products of vectors, matrices and tensors."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple

from dy2st.runtime import ops
from dy2st.runtime.numpy.composites.joining import stack
from dy2st.runtime.numpy.composites.reductions import total
from dy2st.runtime.numpy.composites.views import diagonal, moveaxis
from dy2st.runtime.numpy.registry import implements, supported
from dy2st.runtime.numpy.values import as_array, expect_sizes, flat
from dy2st.runtime.ops import Array

_MISMATCH = "shape-mismatch for sum"


def conjugated(x: Array) -> Array:
    return ops.conjugate(x) if x.dtype.kind == "c" else x


def contract(
    a: Array, b: Array, summed: Sequence[tuple[int, int]], batch: Sequence[tuple[int, int]]
) -> Array:
    """Pairs of axes are summed over or kept in step. The result has the batch axes, a's others, then b's."""
    matrices, kept = [], []
    for side, x in enumerate((a, b)):
        shared, inner = [pair[side] for pair in batch], [pair[side] for pair in summed]
        own = [axis for axis in range(x.ndim) if axis not in shared + inner]
        groups, shape = (inner, own) if side else (own, inner), x.shape
        sizes = [*(shape[axis] for axis in shared), *(math.prod(shape[k] for k in group) for group in groups)]
        matrices.append(ops.reshape(ops.transpose(x, axes=(*shared, *groups[0], *groups[1])), sizes))
        kept += [shape[axis] for axis in own]
    expect_sizes((a.shape[i] for i, _ in summed), (b.shape[j] for _, j in summed), _MISMATCH)
    result = ops.matmul(*matrices)
    return ops.reshape(result, [*result.shape[:-2], *kept])


@implements(np.matmul, np.linalg.matmul)
def matmul(x1: Any, x2: Any, /) -> Array:
    return ops.matmul(as_array(x1), as_array(x2))


@implements(np.dot)
def dot(a: Any, b: Any) -> Array:
    a, b = as_array(a), as_array(b)
    if not a.ndim or not b.ndim:
        return ops.multiply(a, b)
    return ops.matmul(a, b) if b.ndim <= 2 else contract(a, b, [(a.ndim - 1, b.ndim - 2)], [])


@implements(np.inner)
def inner(a: Any, b: Any, /) -> Array:
    a, b = as_array(a), as_array(b)
    return dot(a, b if b.ndim < 2 or not a.ndim else ops.matrix_transpose(b))


@implements(np.vdot)
def vdot(a: Any, b: Any, /) -> Array:
    return ops.matmul(conjugated(flat(as_array(a))), flat(as_array(b)))


@implements(np.outer)
def outer(a: Any, b: Any) -> Array:
    return ops.multiply(ops.expand_dims(flat(as_array(a)), [1]), flat(as_array(b)))


@implements(np.linalg.outer)
def outer_of_vectors(x1: Array, x2: Array, /) -> Array:
    supported(x1.ndim == x2.ndim == 1)
    return outer(x1, x2)


@implements(np.tensordot, np.linalg.tensordot, keeps_0d=True)
def tensordot(a: Any, b: Any, axes: Any = 2) -> Array:
    a, b = as_array(a), as_array(b)
    left, right = (range(-axes, 0), range(axes)) if isinstance(axes, int) else axes
    pairs = zip(normalize_axis_tuple(left, a.ndim), normalize_axis_tuple(right, b.ndim), strict=True)
    return contract(a, b, list(pairs), [])


@implements(np.vecdot, np.linalg.vecdot)
def vecdot(x1: Any, x2: Any, /, *, axis: int = -1) -> Array:
    x1, x2 = moveaxis(x1, axis, -1), moveaxis(x2, axis, -1)
    expect_sizes(x1.shape[-1:], x2.shape[-1:], "vecdot: the operands have a mismatch in their core dimension")
    products = conjugated(x1) * x2
    supported(products.dtype != np.float16)
    return total(products, -1, products.dtype)


@implements(np.matvec)
def matvec(x1: Any, x2: Any, /) -> Array:
    x1, x2 = as_array(x1), as_array(x2)
    supported(x1.ndim > 1 and x2.ndim)
    return ops.matmul(x1, ops.expand_dims(x2, [-1]))[..., 0]


@implements(np.vecmat)
def vecmat(x1: Any, x2: Any, /) -> Array:
    return matvec(moveaxis(x2, -1, -2), conjugated(as_array(x1)))


@implements(np.kron)
def kron(a: Any, b: Any) -> Array:
    a, b = as_array(a), as_array(b)
    rank = max(a.ndim, b.ndim)
    a, b = ops.expand_dims(a, range(rank - a.ndim)), ops.expand_dims(b, range(rank - b.ndim))
    products = ops.expand_dims(a, range(1, 2 * rank, 2)) * ops.expand_dims(b, range(0, 2 * rank, 2))
    return ops.reshape(products, [m * n for m, n in zip(a.shape, b.shape, strict=True)])


@implements(np.cross, np.linalg.cross)
def cross(a: Any, b: Any, *, axis: int = -1) -> Array:
    a, b = ops.promote(moveaxis(a, axis, -1), moveaxis(b, axis, -1))
    supported(a.shape[-1] == b.shape[-1] == 3)
    return stack([a[..., i] * b[..., j] - a[..., j] * b[..., i] for i, j in ((1, 2), (2, 0), (0, 1))], axis)


@implements(np.trace)
def trace(a: Any, offset: Any = 0, axis1: int = 0, axis2: int = 1, dtype: Any = None) -> Array:
    return total(diagonal(a, offset, axis1, axis2), -1, dtype)


implements(np.linalg.trace)(lambda x, /, *, offset=0, dtype=None: trace(x, offset, -2, -1, dtype))
