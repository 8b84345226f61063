"""Reduce a chain of slices to one, so that a view that a loop keeps slicing settles on one form."""

from typing import Any

from dy2st.runtime import ops
from dy2st.runtime.tracing import TracedArray, value_of, wrap

_WHOLE = ops.Slice()


def _goes_forward(step: ops.Step) -> bool:
    if step.name != "index":
        return False
    slices = [entry for entry in step.attrs[0][1] if isinstance(entry, ops.Slice)]
    return None not in step.attrs[0][1] and all(entry.step in (None, 1) for entry in slices)


def _from_start(position: Any, size: Any) -> Any:
    return ops.where(ops.less(position, 0), ops.add(position, size), position)


def collapsed_path(view: TracedArray) -> ops.Path | None:
    """One `index` step that can stand for the view's path, if it has several that allow it."""
    if len(view.path) < 2 or not all(map(_goes_forward, view.path)):
        return None
    key: list[Any] = [_WHOLE] * view.storage.initial.ndim
    for step in view.path:
        open_axes = [axis for axis, entry in enumerate(key) if isinstance(entry, ops.Slice)]
        for axis, entry in zip(open_axes, step.attrs[0][1], strict=True):
            if entry != _WHOLE:
                key[axis] = (
                    ops.Slice(ops.OPERAND, ops.OPERAND) if isinstance(entry, ops.Slice) else ops.OPERAND
                )
    count = sum(2 if isinstance(entry, ops.Slice) else 1 for entry in key if entry != _WHOLE)
    return (ops.Step.of(ops.index, count, key=tuple(key)),)


def collapsed_operands(view: TracedArray, path: ops.Path) -> list[Any]:
    """The operands of `collapsed_path(view)`."""
    part = TracedArray(view.storage)
    starts: list[Any] = [0] * part.ndim
    open_axes = list(range(part.ndim))
    for primitive, operands, attrs in ops.path_steps(view.path, view.operands):
        entries = ops.python_key(attrs["key"], operands)
        for axis, entry, size in zip(open_axes, entries, part.shape, strict=True):
            first = entry.start if isinstance(entry, slice) else entry
            if first is not None:
                first = wrap(value_of(first))
                starts[axis] = ops.add(
                    starts[axis], ops.minimum(ops.maximum(_from_start(first, size), 0), size)
                )
        open_axes = [axis for axis, entry in zip(open_axes, entries, strict=True) if isinstance(entry, slice)]
        part = part.viewed(primitive, list(operands), attrs)
    sizes = dict(zip(open_axes, part.shape, strict=True))
    bounds = []
    for axis, entry in enumerate(path[0].attrs[0][1]):
        if entry != _WHOLE:
            bounds += [starts[axis], ops.add(starts[axis], sizes[axis])] if axis in sizes else [starts[axis]]
    return list(map(value_of, bounds))
