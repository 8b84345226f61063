"""Sorts along short axes, and searches."""

from __future__ import annotations

from dy2st.runtime import ir, ops
from dy2st.runtime.backends.native.arrays import Array
from dy2st.runtime.backends.native.kernels import sorting
from dy2st.runtime.backends.native.kernels.elementwise import is_supported
from dy2st.runtime.backends.native.kernels.matrix import Matrix
from dy2st.runtime.backends.native.kernels.rules.batches import as_lines, run_or_call_numpy
from dy2st.runtime.backends.native.llvm import Condition, Type
from dy2st.runtime.backends.native.lowering import Lowering, lowers
from dy2st.runtime.backends.native.sizes import evaluate, product


def _is_real(value: ir.Value) -> bool:
    return is_supported(value.dtype) and value.dtype.kind != "c"


@lowers(ops.sort, ops.argsort)
def lower_sort(cx: Lowering, op: ir.Op) -> Array | None:
    [operand], axis = op.operands, op.attrs["axis"]
    shape = cx.array(operand).shape
    others = [other for other in range(len(shape)) if other != axis]
    wants_positions = op.primitive is ops.argsort
    if not _is_real(operand):
        return None
    count, n = evaluate(cx.b, product([shape[other] for other in others])), evaluate(cx.b, shape[axis])
    applies = sorting.is_worthwhile(cx.b, Type.of(operand.dtype), count, n, positions=wants_positions)
    if applies is False:
        return None
    source, out = cx.stored(operand), cx.allocate(shape, op.result.dtype)
    lines = [as_lines(source, axis), as_lines(out, axis)]

    def write(line: Matrix, target: Matrix) -> Condition:
        has_tie = sorting.sort_line(cx.b, Type.of(operand.dtype), n, line, target, positions=wants_positions)
        # Only NumPy knows the order in which its unstable sort leaves equal elements.
        return ~has_tie if wants_positions and not op.attrs["stable"] else True

    run_or_call_numpy(cx, op, [out], lines, shape[axis] * (shape[axis] + 8), applies, write)
    return out


@lowers(ops.searchsorted)
def lower_searchsorted(cx: Lowering, op: ir.Op) -> Array | None:
    if not _is_real(op.operands[0]):
        return None
    b, element = cx.b, Type.of(op.operands[0].dtype)
    ordered, keys = cx.stored(op.operands[0]), cx.contiguous(op.operands[1])
    out = cx.allocate(keys.shape, op.result.dtype)

    def write() -> None:
        row = Matrix(cx.address(ordered), 0, evaluate(b, ordered.load.strides[0]))
        n, count = evaluate(b, ordered.size), evaluate(b, keys.size)
        sorting.search(b, element, n, row, count, cx.address(keys), cx.address(out), op.attrs["side"])

    cx.run_kernel(keys.size * sorting.SEARCH_CYCLES * 4, write)
    return out
