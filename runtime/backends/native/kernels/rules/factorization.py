"""inv, solve, det and cholesky of real matrices that are not large."""

from __future__ import annotations

from dy2st.runtime import ir, ops
from dy2st.runtime.backends.native.arrays import Array
from dy2st.runtime.backends.native.facts import all_of
from dy2st.runtime.backends.native.kernels import factorization
from dy2st.runtime.backends.native.kernels.matrix import Matrix
from dy2st.runtime.backends.native.kernels.rules.batches import run_or_call_numpy
from dy2st.runtime.backends.native.llvm import Type, Value
from dy2st.runtime.backends.native.lowering import Lowering, lowers
from dy2st.runtime.backends.native.lowerings.broadcasting import common_shape, stretched
from dy2st.runtime.backends.native.sizes import evaluate


@lowers(ops.inv, ops.solve, ops.det, ops.cholesky)
def lower_factorization(cx: Lowering, op: ir.Op) -> Array | None:
    b, dtype = cx.b, op.result.dtype
    shapes = [cx.array(operand).shape for operand in op.operands]
    n, columns = shapes[0][-1], shapes[-1][-1]
    applies = factorization.fits(evaluate(b, n), evaluate(b, columns))
    if dtype.kind != "f" or applies is False or 0 in (n, columns):
        return None
    cx.require_as_kernel(all_of(cx.facts.equal(shape[-2], n) for shape in shapes), op)
    batch = common_shape(cx, op, [shape[:-2] for shape in shapes])
    operands = [
        stretched(cx, cx.stored(operand), batch + shape[-2:])
        for operand, shape in zip(op.operands, shapes, strict=True)
    ]
    out = cx.allocate(batch if op.primitive is ops.det else (*batch, n, columns), dtype)
    element = Type.of(dtype)

    def write(target: Matrix, a: Matrix, right: Matrix | None = None) -> Value:
        if op.primitive is ops.cholesky:
            return factorization.cholesky(b, element, evaluate(b, n), a, target)
        if op.primitive is not ops.det:
            return factorization.solve(b, element, evaluate(b, n), evaluate(b, columns), a, right, target)
        is_sound, determinant = factorization.det(b, element, evaluate(b, n), a)
        b.store(b.convert(determinant, element), target.pointer)
        return is_sound

    targets = out.with_contiguous_shape((*batch, 1, 1)) if op.primitive is ops.det else out
    run_or_call_numpy(cx, op, [out], [targets, *operands], n * (n + 8) * (n + columns), applies, write)
    return out
