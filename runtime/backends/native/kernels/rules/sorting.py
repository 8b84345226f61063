"""Sorts along short axes, and searches."""

from __future__ import annotations

from dy2st.runtime import ir, ops
from dy2st.runtime.backends.native.arrays import Array
from dy2st.runtime.backends.native.kernels import sorting
from dy2st.runtime.backends.native.kernels.elementwise import is_supported
from dy2st.runtime.backends.native.kernels.matrix import Matrix
from dy2st.runtime.backends.native.kernels.rules.batches import each_matrix, run_or_call_numpy
from dy2st.runtime.backends.native.llvm import Condition, Type
from dy2st.runtime.backends.native.lowering import Lowering, lowers
from dy2st.runtime.backends.native.sizes import evaluate

_SEARCH_CYCLES = 64


def _is_real(value: ir.Value) -> bool:
    return is_supported(value.dtype) and value.dtype.kind != "c"


@lowers(ops.sort, ops.argsort)
def lower_sort(cx: Lowering, op: ir.Op) -> Array | None:
    [operand], axis = op.operands, op.attrs["axis"]
    shape = cx.array(operand).shape
    applies = cx.facts.at_most(shape[axis], sorting.LONGEST)
    if not _is_real(operand) or applies is False:
        return None
    source, out = cx.stored(operand), cx.allocate(shape, op.result.dtype)
    others = [other for other in range(len(shape)) if other != axis]
    lines = [
        array.arranged([*(shape[other] for other in others), 1, shape[axis]], [*others, None, axis])
        for array in (source, out)
    ]
    wants_positions = op.primitive is ops.argsort

    def write(line: Matrix, target: Matrix) -> Condition:
        n = evaluate(cx.b, shape[axis])
        has_tie = sorting.sort_line(cx.b, Type.of(operand.dtype), n, line, target, positions=wants_positions)
        # Only NumPy knows the order in which its unstable sort leaves equal elements.
        return ~has_tie if wants_positions and not op.attrs["stable"] else True

    run_or_call_numpy(cx, op, out, lines, shape[axis] * (shape[axis] + 8), applies, write)
    return out


@lowers(ops.searchsorted)
def lower_searchsorted(cx: Lowering, op: ir.Op) -> Array | None:
    if not _is_real(op.operands[0]):
        return None
    b, element = cx.b, Type.of(op.operands[0].dtype)
    ordered, keys = (cx.stored(operand) for operand in op.operands)
    out = cx.allocate(keys.shape, op.result.dtype)
    row = ordered.repeated((*keys.shape, 1, *ordered.shape))
    cells = [array.arranged((*keys.shape, 1, 1), [*range(keys.ndim), None, None]) for array in (keys, out)]

    def write(line: Matrix, key: Matrix, target: Matrix) -> None:
        found = sorting.search(
            b, evaluate(b, ordered.size), line, b.load(element, key.pointer), op.attrs["side"]
        )
        b.store(found, target.pointer)

    cx.run_kernel(keys.size * _SEARCH_CYCLES, lambda: each_matrix(cx, [row, *cells], _SEARCH_CYCLES, write))
    return out
