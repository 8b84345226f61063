"""Reductions and scans: statements that fold an expression along some axes."""

from __future__ import annotations

from collections.abc import Sequence

from dy2st.runtime import ir, ops
from dy2st.runtime.backends.native.arrays import Array, Order, Position
from dy2st.runtime.backends.native.facts import all_of
from dy2st.runtime.backends.native.lowering import Lowering, lowers
from dy2st.runtime.backends.native.nests.folds import can_fold
from dy2st.runtime.backends.native.nests.statements import Stage, Statement

_LONG_SEARCH, _RUNS = 1 << 19, 16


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
    if x.ndim == 1 and (x.shape[0] or 0) >= _LONG_SEARCH:
        return _search_in_runs(cx, cx.array(x), op.name)
    return fold(cx, cx.array(x), op.name, [axis], cx.orders.get(op.result))


def _search_in_runs(cx: Lowering, array: Array, name: str) -> Array:
    """Threads can share the runs. They overlap a little, which does not change the first extreme."""
    (size,) = array.shape
    assert isinstance(size, int)
    step = size // _RUNS
    runs = array.view(
        (_RUNS, size - (_RUNS - 1) * step), lambda at, strides: (at, [strides[0] * step, *strides])
    )
    places, extremes = (
        fold(cx, runs, name, [1]),
        fold(cx, runs, "maximum" if name == "argmax" else "minimum", [1]),
    )
    best = cx.size_in(fold(cx, extremes, name, [0]))
    cx.facts.assume(best)
    cx.facts.assume(_RUNS - 1 - best)
    place = cx.size_in(places.row(best))
    cx.facts.assume(place)
    cx.facts.assume(size - place)
    return Array.of_size(best * step + place)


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
