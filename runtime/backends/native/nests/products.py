"""A product of a matrix and a vector as a stage, so that two of them can share one pass over the matrix."""

from __future__ import annotations

from dy2st.runtime import ops
from dy2st.runtime.backends.native.arrays import Apply, Array, Load
from dy2st.runtime.backends.native.kernels.matmul import Matrix, matmul
from dy2st.runtime.backends.native.llvm import Builder
from dy2st.runtime.backends.native.nests.statements import Stage, Statement
from dy2st.runtime.backends.native.sizes import evaluate


def product_stage(matrix: Array, vector: Array, out: Array, axis: int) -> Stage:
    """`out` is the sum along `axis` of `matrix` times `vector`, which lies along that axis."""
    factors = vector.arranged(matrix.shape, [0 if own == axis else None for own in range(2)])
    target = out.arranged(matrix.shape, [None if own == axis else 0 for own in range(2)])
    value = Apply(out.dtype, ops.multiply, [matrix.node, factors.node])
    return Stage(matrix.shape, (Statement(value, target.load, "add", is_product=True),), (axis,))


def write_product(b: Builder, stage: Stage) -> None:
    (statement,), (summed,) = stage.statements, stage.folded
    kept, dtype = 1 - summed, statement.target.dtype

    def operand(load: object, rows: int, columns: int) -> Matrix:
        assert isinstance(load, Load)
        return Matrix(load.address(b), evaluate(b, load.strides[rows]), evaluate(b, load.strides[columns]))

    matrix, vector = statement.value.children
    operands = (
        operand(vector, kept, summed),
        operand(matrix, summed, kept),
        operand(statement.target, summed, kept),
    )
    matmul(b, dtype, 1, evaluate(b, stage.shape[kept]), evaluate(b, stage.shape[summed]), *operands)
