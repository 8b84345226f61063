"""Views, gathers and writes."""

import functools
from collections.abc import Sequence

import numpy as np

from dy2st.runtime import ops
from dy2st.runtime.io.onnx.builder import INT64_MAX, Builder, Wire
from dy2st.runtime.io.onnx.rules import lower, lowers, require
from dy2st.runtime.io.onnx.shapes import stretched
from dy2st.runtime.ir import Op

Part = Wire | int | None
# Beyond any size, and safe to add to one.
_FAR = 2**62


def _near(builder: Builder, part: Wire | int) -> Wire:
    return part if isinstance(part, Wire) else builder.ints(max(-_FAR, min(part, _FAR)))


def _backward_bounds(builder: Builder, start: Part, stop: Part, size: Wire) -> list[Wire]:
    """ONNX moves a start that is before the array onto its first element, where Python takes nothing."""
    first = _near(builder, -1 if start is None else start)
    # onnxruntime reads some very large ends as "all the way down".
    last = builder.ints(-_FAR) if stop is None else _near(builder, stop).apply("Min", size)
    return [first, last if start is None else builder.where(first < -size, size, last)]


def _slice_bounds(builder: Builder, op: Op, entry: slice, x: Wire, axis: int, size: int | None) -> list[Wire]:
    """Start, end and step for ONNX's Slice."""
    parts = entry.start, entry.stop, entry.step
    if size is not None and not any(isinstance(part, Wire) for part in parts):
        taken = range(size)[entry]
        bounds = (taken.start, taken.stop if taken.stop >= 0 else -_FAR, taken.step) if taken else (0, 0, 1)
        return [_near(builder, bound) for bound in bounds]
    step = _near(builder, 1 if entry.step is None else entry.step)
    forward = [
        _near(builder, entry.start or 0),
        _near(builder, INT64_MAX if entry.stop is None else entry.stop),
    ]
    if step.number is not None and step.number > 0:
        return [*forward, step]
    backward = _backward_bounds(builder, entry.start, entry.stop, x.dim(axis))
    if step.number is not None:
        return [*backward, step]
    require(builder, op, ~step.equals(0), ValueError, "slice step cannot be zero")
    return [*(builder.where(step > 0, *pair) for pair in zip(forward, backward, strict=True)), step]


def _sliced(builder: Builder, x: Wire, bounds: dict[int, list[Wire]]) -> Wire:
    if not bounds:
        return x
    starts, ends, steps = (
        builder.vector(*(part.unsqueeze(0) if part.number is None else part.number for part in column))
        for column in zip(*bounds.values(), strict=True)
    )
    return x.apply("Slice", starts, ends, builder.ints(list(bounds)), steps)


def _entries(op: Op, operands: Sequence[Wire]) -> list[slice | Wire | int]:
    """One for each axis of the indexed array."""
    return [entry for entry in ops.python_key(op.attrs["key"], operands) if entry is not None]


def _is_whole(entry: object) -> bool:
    return isinstance(entry, slice) and entry.start is entry.stop is entry.step is None


@lowers(ops.index)
def _index(builder: Builder, op: Op, x: Wire, *operands: Wire, key: ops.Key) -> Wire:
    entries, shape = _entries(op, operands), op.operands[0].shape
    # Single positions come first, since they leave the least to copy.
    picked, kept = x, []
    for axis, entry in enumerate(entries):
        if isinstance(entry, slice):
            kept.append((entry, shape[axis]))
        else:
            picked = picked.take(entry, len(kept))
    bounds = {
        axis: _slice_bounds(builder, op, entry, picked, axis, size)
        for axis, (entry, size) in enumerate(kept)
        if not _is_whole(entry)
    }
    in_result = [entry for entry in key if entry is None or isinstance(entry, ops.Slice)]
    return _sliced(builder, picked, bounds).unsqueeze(
        *(k for k, entry in enumerate(in_result) if entry is None)
    )


def _coordinates(builder: Builder, positions: Sequence[Wire]) -> Wire:
    """The positions broadcast together, side by side along a new last axis."""
    if len(positions) > 1:
        shape = functools.reduce(Wire.__add__, positions).shape()
        positions = [position.expand(shape) for position in positions]
    return builder.op("Concat", *(position.unsqueeze(-1) for position in positions), axis=-1)


@lowers(ops.gather)
def _gather(builder: Builder, op: Op, x: Wire, *positions: Wire) -> Wire:
    if len(positions) == 1:
        return x.take(positions[0])
    return x.apply("GatherND", _coordinates(builder, positions))


@lowers(ops.flatnonzero)
def _flatnonzero(builder: Builder, op: Op, mask: Wire) -> Wire:
    return mask.apply("NonZero", dtype=np.int64).flat()


def _follow(builder: Builder, steps: Sequence[Op], x: Wire, operands: Sequence[Wire]) -> Wire:
    given = iter(operands)
    for step in steps:
        (x,) = lower(builder, step, [x, *(next(given) for _ in step.operands[1:])])
    return x


def _store_in_view(builder: Builder, view: Op, x: Wire, value: Wire, operands: Sequence[Wire]) -> Wire:
    """Scatter whole rows: only the axes up to the last one that is cut need coordinates."""
    entries, shape = _entries(view, operands), view.operands[0].shape
    while entries and _is_whole(entries[-1]):
        entries.pop()
    if not entries:
        return value.reshape(x.shape())
    slices = sum(isinstance(entry, slice) for entry in entries)
    positions = []
    for axis, entry in enumerate(entries):
        if isinstance(entry, slice):
            slices -= 1
            bounds = {0: _slice_bounds(builder, view, entry, x, axis, shape[axis])}
            along = _sliced(builder, builder.range(x.dim(axis)), bounds)
            positions.append(along.unsqueeze(*range(1, 1 + slices)))
        else:
            positions.append(builder.ints(entry))
    coordinates = _coordinates(builder, positions)
    return x.apply("ScatterND", coordinates, value.reshape(coordinates.shape(0, -1), x.shape(len(entries))))


def scatter_add(x: Wire, positions: Wire, values: Wire) -> Wire:
    """All are flat. onnxruntime's ScatterND loses some of the terms that go to one position."""
    total = x.wrapping().apply("ScatterElements", positions, values.wrapping(), reduction="add")
    return total.cast(x.dtype)


def _last_writes(builder: Builder, x: Wire, positions: Wire) -> Wire:
    """For each position, the last write to it. ONNX leaves open which of several would win."""
    nobody = builder.ints(0).expand(x.shape())
    return nobody.apply("ScatterElements", positions, positions.positions(), reduction="max").take(positions)


@lowers(ops.update)
def _update(
    builder: Builder,
    op: Op,
    x: Wire,
    value: Wire,
    *operands: Wire,
    path: ops.Path,
    mode: str = "set",
    **_: bool,
) -> Wire:
    steps = ops.path_ops(op.operands[0], path, op.operands[2:])
    for step in steps:
        step.position = op.position
    target = (steps[-1].result if steps else op.operands[0]).shape
    is_plain_view = [step.primitive for step in steps] in ([], [ops.index])
    part = _follow(builder, steps, x if is_plain_view else x.positions(), operands)
    value = stretched(builder, op, value, op.operands[1].shape, target, part.shape())
    if is_plain_view:
        value = (part.widened() + value.widened()).cast(x.dtype) if mode == "add" else value
        return _store_in_view(builder, steps[0], x, value, operands) if steps else value
    flat, positions, values = x.flat(), part.flat(), value.flat()
    if mode == "add":
        return scatter_add(flat, positions, values).reshape(x.shape())
    if steps[-1].primitive is ops.gather:
        values = values.take(_last_writes(builder, flat, positions))
    return flat.apply("ScatterElements", positions, values).reshape(x.shape())
