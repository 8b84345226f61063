"""Reductions and scans: statements that fold an expression along some axes."""

from __future__ import annotations

from collections.abc import Sequence

from dy2st.runtime import ir, ops
from dy2st.runtime.backends.native.arrays import Array, Order, Position
from dy2st.runtime.backends.native.facts import all_of
from dy2st.runtime.backends.native.lowering import Lowering, lowers
from dy2st.runtime.backends.native.nests.folds import can_fold
from dy2st.runtime.backends.native.nests.statements import Stage, Statement


def fold(cx: Lowering, array: Array, name: str, axes: Sequence[int], order: Order | None = None) -> Array:
    """`name` is as in `Statement.fold`."""
    kept = [axis for axis in range(array.ndim) if axis not in axes]
    position = None
    if name.startswith("arg"):
        position = Position(ir.INDEX.dtype, 0, tuple(int(axis in axes) for axis in range(array.ndim)))
    result = cx.allocate(tuple(array.shape[axis] for axis in kept), (position or array).dtype, order=order)
    target = result.arranged(array.shape, [kept.index(a) if a in kept else None for a in range(array.ndim)])
    cx.queue.submit(Stage(array.shape, (Statement(array.node, target.load, name, position),), tuple(axes)))
    return result


def _require_elements(cx: Lowering, op: ir.Op, axes: Sequence[int]) -> None:
    shape = cx.array(op.operands[0]).shape
    cx.require_as_kernel(all_of(cx.facts.at_most(1, shape[axis]) for axis in axes), op)


@lowers(*ops.REDUCTIONS)
def lower_reduction(cx: Lowering, op: ir.Op) -> Array | None:
    ufunc, axes = ops.REDUCTIONS[op.primitive], op.attrs["axes"]
    if not can_fold(ufunc.__name__, op.result.dtype):
        return None
    if ufunc.identity is None:
        _require_elements(cx, op, axes)
    return fold(cx, cx.array(op.operands[0]), ufunc.__name__, axes, cx.orders.get(op.result))


@lowers(ops.argmax, ops.argmin)
def lower_arg_reduction(cx: Lowering, op: ir.Op) -> Array | None:
    (x,), axis = op.operands, op.attrs["axis"]
    if not can_fold(op.name, x.dtype):
        return None
    _require_elements(cx, op, [axis])
    return fold(cx, cx.array(x), op.name, [axis], cx.orders.get(op.result))


@lowers(*ops.SCANS)
def lower_scan(cx: Lowering, op: ir.Op) -> Array | None:
    array, name = cx.array(op.operands[0]), ops.SCANS[op.primitive].__name__
    if not can_fold(name, array.dtype):
        return None
    result = cx.allocate(array.shape, array.dtype)
    cx.queue.submit(
        Stage(array.shape, (Statement(array.node, result.load, name, is_scan=True),), (op.attrs["axis"],))
    )
    return result
