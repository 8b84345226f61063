"""Factorisations, which ONNX lacks, as loops over columns. Like NumPy, they work in float64."""

from typing import NamedTuple

import numpy as np

from dy2st.runtime import ops
from dy2st.runtime.io.onnx.builder import Builder, Wire
from dy2st.runtime.io.onnx.rules import lowers, require
from dy2st.runtime.ir import Op


def _matrices(x: Wire) -> Wire:
    """With exactly one batch axis."""
    return x.cast(np.float64).reshape(x.shape(0, -2).apply("ReduceProd"), x.shape(-2))


def _rows(builder: Builder, op: Op, a: Wire) -> Wire:
    """The numbers of the rows of a square matrix."""
    if None in op.operands[0].shape[-2:]:
        message = "Last 2 dimensions of the array must be square"
        require(builder, op, a.dim(-1).equals(a.dim(-2)), np.linalg.LinAlgError, message)
    return builder.range(a.dim(-1))


class _Eliminated(NamedTuple):
    matrices: Wire
    determinants: Wire
    is_regular: Wire


def _eliminate(builder: Builder, rows: Wire, matrices: Wire) -> _Eliminated:
    """Gauss-Jordan with partial pivoting: the leading square of each matrix becomes the identity."""

    def step(k: Wire, matrices: Wire, determinants: Wire, is_regular: Wire) -> list[Wire | None]:
        sizes = builder.where(rows >= k, abs(matrices.take(k, 2)), -1)
        best = sizes.apply("ArgMax", axis=1, keepdims=1, dtype=np.int64)
        order = builder.where(rows.equals(k), best, builder.where(rows.equals(best), k, rows))
        matrices = matrices.apply("GatherElements", order.unsqueeze(2).expand(matrices.shape()), axis=1)
        row = matrices.take(k, 1).unsqueeze(1)
        pivots = row.take(k, 2)
        row = row / builder.where(pivots.equals(0), 1, pivots).unsqueeze(2)
        cleared = matrices - matrices.take(k, 2).unsqueeze(2) * row
        return [
            None,
            builder.where(rows.equals(k).unsqueeze(1), row, cleared),
            determinants * builder.where(best.equals(k), pivots, -pivots),
            is_regular & (~pivots.equals(0)).all(),
        ]

    ones = builder.constant(1.0).expand(builder.vector(matrices.shape(0, 1), 1))
    return _Eliminated(*builder.loop(rows.dim(0), [matrices, ones, builder.constant(True)], step))


@lowers(ops.solve, ops.inv)
def _solve(builder: Builder, op: Op, a: Wire, b: Wire | None = None) -> Wire:
    rows = _rows(builder, op, a)
    b = b or rows.unsqueeze(1).equals(rows).cast(a.dtype)
    a, b = a.expand(builder.vector(b.shape(0, -2), 1, 1)), b.expand(builder.vector(a.shape(0, -2), 1, 1))
    done = _eliminate(builder, rows, _matrices(a.apply("Concat", b, axis=-1)))
    require(builder, op, done.is_regular, np.linalg.LinAlgError, "Singular matrix")
    return done.matrices.slice(2, rows.shape()).reshape(b.shape()).cast(a.dtype)


@lowers(ops.det)
def _det(builder: Builder, op: Op, a: Wire) -> Wire:
    done = _eliminate(builder, _rows(builder, op, a), _matrices(a))
    return done.determinants.reshape(a.shape(0, -2)).cast(a.dtype)


@lowers(ops.cholesky)
def _cholesky(builder: Builder, op: Op, a: Wire) -> Wire:
    rows = _rows(builder, op, a)

    def step(k: Wire, rest: Wire, factor: Wire, is_definite: Wire) -> list[Wire | None]:
        column = rest.take(k, 2)
        diagonal = column.take(k, 1).unsqueeze(1)
        column = builder.where(rows < k, 0, column / diagonal.apply("Sqrt"))
        return [
            None,
            rest - column.unsqueeze(2) * column.unsqueeze(1),
            builder.where(rows.equals(k), column.unsqueeze(2), factor),
            is_definite & (~(diagonal <= 0)).all(),
        ]

    matrices = _matrices(a)
    _, factor, is_definite = builder.loop(rows.dim(0), [matrices, matrices, builder.constant(True)], step)
    require(builder, op, is_definite, np.linalg.LinAlgError, "Matrix is not positive definite")
    return factor.reshape(a.shape()).cast(a.dtype)
