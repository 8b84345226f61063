"""Sorting and searching, with NaN after every number."""

import numpy as np

from dy2st.runtime import ops
from dy2st.runtime.io.onnx.builder import Builder, Wire
from dy2st.runtime.io.onnx.rules import lowers
from dy2st.runtime.ir import Op


def _stable_order(x: Wire, axis: int) -> Wire:
    """TopK leaves equal elements in their order."""
    inputs = [x, x.shape(axis, axis + 1)]
    return x.builder.node("TopK", inputs, [x.dtype, np.int64], axis=axis, largest=0)[1]


@lowers(ops.argsort)
def _argsort(builder: Builder, op: Op, x: Wire, *, axis: int, stable: bool) -> Wire:
    keys = x.ordered()
    if x.kind != "f":
        return _stable_order(keys, axis)
    is_nan = keys.isnan()
    order = _stable_order(builder.where(is_nan, np.inf, keys), axis)
    nan_last = _stable_order(is_nan.widened().apply("GatherElements", order, axis=axis), axis)
    return order.apply("GatherElements", nan_last, axis=axis)


@lowers(ops.sort)
def _sort(builder: Builder, op: Op, x: Wire, *, axis: int, stable: bool) -> Wire:
    return x.apply("GatherElements", _argsort(builder, op, x, axis=axis, stable=stable), axis=axis)


def _precedes(x: Wire, y: Wire) -> Wire:
    return (x < y) | (y.isnan() & ~x.isnan()) if x.kind == "f" else x < y


@lowers(ops.searchsorted)
def _searchsorted(builder: Builder, op: Op, ordered: Wire, keys: Wire, *, side: str) -> Wire:
    ordered, keys = ordered.widened(), keys.widened()

    def halve(trip: Wire, first: Wire, count: Wire) -> list[Wire]:
        half = count - count / 2
        probe = ordered.take(first + (half - 1))
        is_before = _precedes(probe, keys) if side == "left" else ~_precedes(keys, probe)
        return [count > 1, first + is_before.cast(np.int64) * half, count / 2]

    count, first = ordered.dim(0), builder.ints(0).expand(keys.shape())
    return builder.loop(ops.UNBOUNDED, [first, count], halve, enter=count > 0)[0]
