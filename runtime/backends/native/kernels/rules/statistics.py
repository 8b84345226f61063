"""Medians, quantiles, histograms and interpolation."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from dy2st.runtime import ir
from dy2st.runtime.backends.native.arrays import Array
from dy2st.runtime.backends.native.facts import all_of
from dy2st.runtime.backends.native.kernels import binning, selection
from dy2st.runtime.backends.native.kernels.matrix import Matrix
from dy2st.runtime.backends.native.kernels.rules.batches import (
    as_lines,
    run_once_or_call_numpy,
    run_or_call_numpy,
)
from dy2st.runtime.backends.native.kernels.rules.library import (
    allocate_results,
    as_double,
    axis_of,
    flattened,
    lowers_call,
    number_dtype,
    operand_of,
    takes,
    vector_of,
)
from dy2st.runtime.backends.native.llvm import BOOL, F64, I64, Builder, Condition, Index, Type, Value
from dy2st.runtime.backends.native.lowering import Lowering
from dy2st.runtime.backends.native.sizes import Size, evaluate
from dy2st.runtime.ops.templates import Hole

_DOUBLE = np.dtype(np.float64)
# The scratch space is twice NumPy's copy of a line, which matters for long ones.
_LONGEST_LINE = 1 << 20
# Each quantile starts afresh, where NumPy shares the work between them.
_FEW_QUANTILES, _MOST_REPEATED_WORK = 16, 50_000
_MOST_BINS = 1 << 16
# Beyond this, NumPy's way with given edges wins, which is to sort the elements.
_MOST_SEARCHES = 4096

# From a rank to what `selection.neighbours` gives for the line at hand.
Neighbours = Callable[[Index], tuple[Value, Value, Value]]


def _inexact(dtype: np.dtype[Any]) -> np.dtype[Any]:
    return dtype if dtype.kind == "f" else _DOUBLE


def _order_statistics(
    cx: Lowering,
    op: ir.Op,
    value: ir.Value,
    axis: Any,
    keepdims: Any,
    leading: tuple[Size, ...],
    dtype: np.dtype[Any],
    write: Callable[[Index, Neighbours, Matrix], Condition],
) -> list[Array]:
    """`write` fills the row of results of one line. `leading` has the length of that row, unless it is 1."""
    takes(type(keepdims) is bool)
    axes = range(value.ndim) if axis is None else [axis_of(axis, value.ndim)]
    sizes = list(enumerate(cx.array(value).shape))
    shape = [1 if own in axes else size for own, size in sizes if keepdims or own not in axes]
    b, count = cx.b, leading[0] if leading else 1
    lines = as_lines(flattened(cx, value), 0) if axis is None else as_lines(cx.stored(value), axes[0])
    length = lines.shape[-1]
    n, repeats = evaluate(b, length), evaluate(b, count)
    is_cheap = (repeats <= _FEW_QUANTILES) | (repeats * n <= _MOST_REPEATED_WORK)
    applies = all_of([n > 0, n <= _LONGEST_LINE, repeats > 0, is_cheap])
    takes(applies is not False)
    [out] = allocate_results(cx, op, ([*leading, *shape], dtype))
    scratch = cx.allocate((2 * (length + selection.PADDING),), _DOUBLE)

    def write_line(line: Matrix, target: Matrix) -> Condition:
        element, spare = Type.of(value.dtype), cx.address(scratch)
        return write(n, lambda rank: selection.neighbours(b, element, n, line, rank, spare), target)

    targets = as_lines(out.with_contiguous_shape((count, *lines.shape[:-2])), 0)
    work = 8 * count * (length + 16)
    run_or_call_numpy(cx, op, [out], [lines, targets], work, applies, write_line, share=False)
    return [out]


@lowers_call("numpy.median")
def lower_median(
    cx: Lowering, op: ir.Op, /, a: Any, axis: Any = None, *, keepdims: Any = False
) -> list[Array]:
    b, value = cx.b, operand_of(a, "fiu")
    dtype = _inexact(value.dtype)

    def write(n: Index, neighbours: Neighbours, target: Matrix) -> Condition:
        succeeded, *pair = neighbours((n - 1) >> 1)
        lower, upper = (b.convert(x, Type.of(dtype)) + 0.0 for x in pair)  # NumPy's sum starts from +0
        target.store(b, b.select(b.compare("==", n & 1, 1), lower, (lower + upper) / 2), 0, 0)
        return succeeded

    return _order_statistics(cx, op, value, axis, keepdims, (), dtype, write)


def _lower_quantile(
    whole: int,
    cx: Lowering,
    op: ir.Op,
    /,
    a: Any,
    q: Any,
    axis: Any = None,
    *,
    method: Any = "linear",
    keepdims: Any = False,
) -> list[Array]:
    b, value = cx.b, operand_of(a, "fiu")
    takes(method == "linear" and op.results and op.results[0].dtype in (_inexact(value.dtype), _DOUBLE))
    is_array = isinstance(q, Hole) and q.operand.ndim > 0
    parts = q if isinstance(q, list | tuple) else [q]
    dtypes = [q.operand.dtype] if is_array else [number_dtype(part) for part in parts]
    # NumPy works out positions in the dtype of `q`, and does not interpolate if that is an integer.
    takes(_DOUBLE in dtypes or (whole != 1 and np.int64 in dtypes))
    shares = vector_of(cx, q if is_array else parts)
    dtype = op.results[0].dtype

    def write(n: Index, neighbours: Neighbours, target: Matrix) -> Condition:
        succeeded, last = b.variable(b.const(BOOL, True)), b.convert(b.coerce(n - 1, I64), F64)
        for i in b.range(0, evaluate(b, shares.size)):
            share = b.convert(b.load(Type.of(shares.dtype), cx.address(shares), i), F64) / whole
            is_valid = (share >= 0) & (share <= 1)
            place = b.select(is_valid, share * last, 0)
            is_found, lower, upper = neighbours(b.convert(place, I64))
            fraction = place - b.select(place < last, b.intrinsic("floor", place), -1)
            target.store(
                b, _blend(b, Type.of(_inexact(value.dtype)), Type.of(dtype), lower, upper, fraction), 0, i
            )
            if value.dtype.kind != "f":  # NumPy subtracts in the integers, where it may wrap around
                limit = min(float(np.iinfo(value.dtype).max), binning.EXACT_INTEGERS / 2)
                is_found &= (upper - lower <= limit) & (b.intrinsic("fabs", lower) <= limit)
            elif dtype != value.dtype:  # NumPy may give a NaN in the dtype of the data
                is_found &= lower.eq(lower)
            succeeded.set(succeeded.get() & is_valid & is_found)
        return succeeded.get()

    leading = shares.shape if is_array or parts is q else ()
    return _order_statistics(cx, op, value, axis, keepdims, leading, dtype, write)


lowers_call("numpy.quantile")(partial(_lower_quantile, 1))
lowers_call("numpy.percentile")(partial(_lower_quantile, 100))


def _blend(b: Builder, element: Type, result: Type, lower: Value, upper: Value, fraction: Value) -> Value:
    """From the nearer end, with NumPy's roundings."""
    gap = b.convert(b.convert(upper, element) - b.convert(lower, element), result)
    upwards = b.convert(lower, result) + gap * b.convert(fraction, result)
    downwards = b.convert(upper, result) - gap * b.convert(1 - fraction, result)
    return b.select(fraction >= 0.5, downwards, upwards)


@lowers_call("numpy.histogram")
def lower_histogram(
    cx: Lowering,
    op: ir.Op,
    /,
    a: Any,
    bins: Any = 10,
    range: Any = None,
    density: Any = None,
    weights: Any = None,
) -> list[Array]:
    takes(len(op.results) == 2 and (density is None or type(density) is bool))
    value = operand_of(a, "fiu")
    if type(bins) is int:
        return _even_histogram(cx, op, value, bins, range, density, weights)
    takes(range is None and weights is None)
    return _uneven_histogram(cx, op, value, bins, density)


def _even_histogram(
    cx: Lowering, op: ir.Op, value: ir.Value, bins: int, ends: Any, density: bool | None, weights: Any
) -> list[Array]:
    b, element, edge_dtype = cx.b, Type.of(value.dtype), op.results[1].dtype
    takes(0 < bins <= _MOST_BINS and edge_dtype in (_inexact(value.dtype), _DOUBLE))
    takes(ends is None or (isinstance(ends, list | tuple) and len(ends) == 2))
    given_ends = [as_double(cx, end) for end in ends or ()]
    items, amounts, counted = cx.contiguous(value), None, I64
    applies: Condition = True
    if weights is not None:
        weighing = operand_of(weights, "f")
        takes(weighing.dtype == _DOUBLE and weighing.ndim == value.ndim)
        amounts, counted = cx.contiguous(weighing), F64
        applies = all_of(map(cx.facts.equal, items.shape, amounts.shape))
    count_dtype = _DOUBLE if density else counted.dtype
    results = allocate_results(cx, op, ([bins], count_dtype), ([bins + 1], edge_dtype))

    def write() -> Condition:
        n, source, type = evaluate(b, items.size), cx.address(items), Type.of(edge_dtype)
        counts, edges = map(cx.address, results)
        first, last = given_ends or [b.convert(x, type) for x in binning.extremes(b, element, n, source)]
        is_even = binning.even_edges(b, type, first, last, bins, edges)
        with b.if_(is_even):
            b.zero_bytes(counts, bins * counted.size)
            each = None if amounts is None else cx.address(amounts)
            binning.count_even(b, element, n, source, each, type, bins, edges, counts)
            if density:
                binning.to_density(b, counted, type, bins, edges, counts)
        return is_even

    run_once_or_call_numpy(cx, op, results, 8 * (items.size + bins), applies, write)
    return results


def _uneven_histogram(
    cx: Lowering, op: ir.Op, value: ir.Value, bins: Any, density: bool | None
) -> list[Array]:
    b, given, items = cx.b, vector_of(cx, bins), cx.contiguous(value)
    edge_dtype, length = op.results[1].dtype, given.shape[0]
    takes(isinstance(length, int) and length > 1 and edge_dtype in (given.dtype, np.int64))
    takes(evaluate(b, items.size) <= _MOST_SEARCHES if isinstance(items.size, int) else True)
    results = allocate_results(
        cx, op, ([length - 1], _DOUBLE if density else np.int64), ([length], edge_dtype)
    )
    doubles = cx.allocate(given.shape, _DOUBLE)

    def write() -> Condition:
        n, count, type = evaluate(b, items.size), evaluate(b, length), Type.of(edge_dtype)
        counts, edges, wide = map(cx.address, (*results, doubles))
        for i in b.range(0, count):
            edge = b.load(Type.of(given.dtype), cx.address(given), i)
            b.store(b.convert(edge, type), edges, i)
            b.store(b.convert(edge, F64), wide, i)
        is_sound = binning.all_in_order(b, F64, count, wide, "<=")
        if edge_dtype.kind != "f":
            for end in (0, count - 1):
                is_sound &= b.intrinsic("fabs", b.load(F64, wide, end)) < binning.EXACT_INTEGERS
        with b.if_(is_sound):
            b.zero_bytes(counts, (count - 1) * I64.size)
            binning.count_between(b, Type.of(value.dtype), n, cx.address(items), count - 1, wide, counts)
            if density:
                binning.to_density(b, I64, type, count - 1, edges, counts)
        return is_sound

    applies = evaluate(b, items.size) <= _MOST_SEARCHES
    run_once_or_call_numpy(cx, op, results, 32 * items.size + length, applies, write)
    return results


@lowers_call("numpy.interp")
def lower_interp(
    cx: Lowering, op: ir.Op, /, x: Any, xp: Any, fp: Any, left: Any = None, right: Any = None
) -> list[Array]:
    b, values = cx.b, [operand_of(argument, "f") for argument in (x, xp, fp)]
    takes(all(value.dtype == _DOUBLE for value in values) and values[1].ndim == values[2].ndim == 1)
    given_ends = [None if end is None else as_double(cx, end) for end in (left, right)]
    keys, places, heights = map(cx.contiguous, values)
    [out] = allocate_results(cx, op, (keys.shape, _DOUBLE))
    n, count = evaluate(b, places.size), evaluate(b, keys.size)

    def write() -> Condition:
        xs, ys = cx.address(places), cx.address(heights)
        succeeded = b.variable(binning.all_in_order(b, F64, n, xs, "<"))
        pairs = zip(given_ends, (0, n - 1), strict=True)
        ends = [b.load(F64, ys, place) if end is None else end for end, place in pairs]
        with b.if_(succeeded.get()):
            succeeded.set(binning.interpolate(b, count, cx.address(keys), n, xs, ys, ends, cx.address(out)))
        return succeeded.get()

    # With few keys, checking the order of the points would be most of the work.
    applies = all_of([cx.facts.equal(places.size, heights.size), n > 1, n <= 16 * count + 4096])
    run_once_or_call_numpy(cx, op, [out], 16 * keys.size + places.size, applies, write)
    return [out]
