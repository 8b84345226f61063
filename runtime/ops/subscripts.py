"""NumPy's subscript syntax, reduced to `index`, `transpose`, `gather` and `update`."""

import operator
from collections.abc import Sequence
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from dy2st.runtime import ops
from dy2st.runtime.ops.indexing import OPERAND, Path, Slice, Step, follow, gather, index
from dy2st.runtime.ops.primitive import Array, NotTraceable, static_shape

BAD_INDEX = (
    "only integers, slices (`:`), ellipsis (`...`), numpy.newaxis (`None`) "
    "and integer or boolean arrays are valid indices"
)
_PLAIN_PARTS = {int, type(None)}


class Subscript(NamedTuple):
    path: Path
    operands: Sequence[Array]
    # After a gather, NumPy's order of the result's axes, where that differs from the gather's own.
    axes: tuple[int, ...] | None = None
    # The result is one element, which NumPy gives as a scalar.
    is_element: bool = False


def _as_entry(entry: Any) -> Any:
    """None, Ellipsis, a slice, an int, or an integer or bool array."""
    if entry is None or entry is Ellipsis or isinstance(entry, slice) or type(entry) is int:
        return entry
    if isinstance(entry, np.integer):
        return int(entry)
    if isinstance(entry, list | tuple | range | bool):
        empty = not isinstance(entry, bool) and len(entry) == 0
        entry = np.zeros(0, np.int64) if empty else ops.stack_nested(entry)
    if not hasattr(entry, "dtype") or entry.dtype.kind not in "biu":
        raise IndexError(BAD_INDEX)
    return entry


def _is_mask(entry: Any) -> bool:
    return hasattr(entry, "dtype") and entry.dtype.kind == "b"


def _axes_taken(entry: Any) -> int:
    if entry is None or entry is Ellipsis:
        return 0
    return len(static_shape(entry)) if _is_mask(entry) else 1


def unravel(flat: Array, sizes: Sequence[Array]) -> list[Array]:
    """The position along each axis, for valid positions in C order."""
    positions = []
    for size in reversed(sizes[1:]):
        outer = ops.floor_divide(flat, size)
        positions.append(flat - outer * size)
        flat = outer
    return [flat, *reversed(positions)]


def nonzero(mask: Array) -> list[Array]:
    return unravel(ops.flatnonzero(ops.reshape(ops.astype(mask, bool), [mask.size])), mask.shape)


def check_mask(x: Array, mask: Array, first_axis: int) -> None:
    for axis, (size, given) in enumerate(zip(x.shape[first_axis:], mask.shape, strict=False), first_axis):
        message = f"boolean index did not match indexed array along axis {axis}"
        ops.check(size == given, error=IndexError, message=message)


def _key_part(part: Any, operands: list[Array]) -> int | str | None:
    try:
        return None if part is None else operator.index(part)
    except NotTraceable:
        operands.append(ops.as_index(part))
        return OPERAND


def parse(x: Array, subscript: Any) -> Subscript:
    entries: Sequence[Any] = subscript if isinstance(subscript, tuple) else (subscript,)
    hashable = []
    for entry in entries:
        if type(entry) is slice:
            entry = entry.start, entry.stop, entry.step
            if not {type(entry[0]), type(entry[1]), type(entry[2])} <= _PLAIN_PARTS:
                break
        elif type(entry) not in _PLAIN_PARTS and entry is not Ellipsis:
            break
        hashable.append(entry)
    else:
        return _parse_constant(getattr(x, "ndim", 0), *hashable)
    entries = [_as_entry(entry) for entry in entries]
    ndim = len(static_shape(x))
    if len(entries) <= ndim and all(map(_is_positions, entries)):
        return Subscript((Step.of(gather, len(entries)),), [ops.astype(e, np.int64) for e in entries])
    return _parse(x, ndim, entries)


def _is_positions(entry: Any) -> bool:
    return getattr(entry, "ndim", 0) > 0 and not _is_mask(entry)


@lru_cache(maxsize=4096)
def _parse_constant(ndim: int, *entries: Any) -> Subscript:
    """Ints, None, Ellipsis and slices of ints, each slice given as a tuple."""
    return _parse(None, ndim, [slice(*entry) if type(entry) is tuple else entry for entry in entries])


def _parse(x: Array, ndim: int, entries: list[Any]) -> Subscript:
    taken = sum(map(_axes_taken, entries))
    ellipses = sum(entry is Ellipsis for entry in entries)
    if ellipses > 1:
        raise IndexError("an index can only have a single ellipsis ('...')")
    if taken > ndim:
        raise IndexError(f"too many indices for array: array is {ndim}-dimensional, but {taken} were indexed")
    # A 0-d array asks for a copy, as any other array does; a scalar acts as an int.
    arrays = [e for e in entries if hasattr(e, "dtype") and (_is_mask(e) or not _is_scalar(e))]
    key: list[Any] = []
    operands: list[Array] = []
    picks: dict[int, Array] = {}  # positions, by the axis of the view that they index
    picked_entries = []
    axis = 0
    for place, entry in enumerate(entries if ellipses else [*entries, Ellipsis]):
        if entry is Ellipsis:
            key += [Slice()] * (ndim - taken)
            axis += ndim - taken
        elif entry is None:
            key.append(None)
        elif isinstance(entry, slice):
            key.append(Slice(*(_key_part(part, operands) for part in (entry.start, entry.stop, entry.step))))
        elif not arrays:
            key.append(_key_part(entry, operands))
        else:
            picked_entries.append(place)
            if _is_mask(entry):
                check_mask(x, entry, axis)
            for positions in nonzero(entry) if _is_mask(entry) else [ops.astype(entry, np.int64)]:
                picks[len(key)] = positions
                key.append(Slice() if _axes_taken(entry) else None)
        axis += _axes_taken(entry)

    view = Step.of(index, len(operands), key=tuple(key))
    if not arrays:
        element = not ellipses and not any(entry is None or isinstance(entry, Slice) for entry in key)
        return Subscript((view,), tuple(operands), is_element=element)
    path = [view] if any(entry != Slice() for entry in key) else []
    order = (*picks, *(axis for axis in range(len(key)) if axis not in picks))
    if order != tuple(range(len(key))):
        path.append(Step.of(ops.transpose, 0, axes=order))
    path.append(Step.of(gather, len(picks)))
    adjacent = picked_entries[-1] - picked_entries[0] + 1 == len(picked_entries)
    before, rank = next(iter(picks)), max(len(static_shape(p)) for p in picks.values())
    axes = None
    if adjacent and before:
        axes = (
            *range(rank, rank + before),
            *range(rank),
            *range(rank + before, rank + len(key) - len(picks)),
        )
    return Subscript(tuple(path), [*operands, *picks.values()], axes)


def _is_scalar(entry: Array) -> bool:
    return isinstance(entry, np.generic) or getattr(entry, "is_scalar", False)


def getitem(x: Array, subscript: Any) -> Array:
    """`x[subscript]`, except that one element comes as a 0-d view."""
    return read(x, parse(x, subscript))


def read(x: Array, parsed: Subscript) -> Array:
    if len(parsed.path) == 1 and parsed.path[0].name == "index":
        return index(x, *parsed.operands, key=parsed.path[0].attrs[0][1])
    part = follow(x, parsed.path, parsed.operands)
    return part if parsed.axes is None else ops.transpose(part, axes=parsed.axes)


def lay_out(x: Array, parsed: Subscript, value: Array) -> Array:
    """The right side of `x[subscript] = value`, ready for `update`."""
    value = ops.convert(
        ops.stack_nested(value) if isinstance(value, list | tuple | range) else value, x.dtype
    )
    rank = len(static_shape(x))
    for step in parsed.path:
        if step.name == "index":
            rank = sum(entry is None or isinstance(entry, Slice) for entry in dict(step.attrs)["key"])
        elif step.name == "gather":
            positions = parsed.operands[-step.operand_count :]
            rank += max(len(static_shape(p)) for p in positions) - step.operand_count
    extra = len(static_shape(value)) - rank
    if extra > 0:
        if parsed.is_element:
            raise ValueError("setting an array element with a sequence.")
        value = ops.reshape(value, value.shape[extra:])
    if parsed.axes is not None and static_shape(value):
        value = ops.expand_dims(value, range(max(-extra, 0)))
        value = ops.transpose(value, axes=tuple(map(parsed.axes.index, range(rank))))
    return value


def with_item(x: Array, subscript: Any, value: Array, mode: str = "set") -> Array:
    """A copy of `x` after `x[subscript] = value`, or after `np.add.at` with mode "add"."""
    parsed = parse(x, subscript)
    return ops.update(x, lay_out(x, parsed, value), *parsed.operands, path=parsed.path, mode=mode)


def stack_nested(nest: Any) -> Array:
    """Nested sequences of numbers and arrays as one array, with the dtype that `np.array` finds."""
    if not isinstance(nest, list | tuple):
        if not hasattr(nest, "dtype"):
            return np.asarray(nest)
        return ops.cast(nest, dtype=nest.dtype) if isinstance(ops.weak_type(nest), type) else nest
    parts = [stack_nested(part) for part in nest]
    if all(isinstance(part, np.ndarray | np.generic) for part in parts):
        return np.array(parts)
    return ops.concatenate(*(ops.expand_dims(part, [0]) for part in parts), axis=0)
