"""What composites do to their arguments: conversions, sizes that may be traced, axes and writes."""

import operator
from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index, normalize_axis_tuple

from dy2st.runtime import ops
from dy2st.runtime.numpy.nests import map_leaves
from dy2st.runtime.numpy.registry import supported
from dy2st.runtime.ops import Array, NotTraceable, Wrapper, recorder
from dy2st.runtime.tracing import Link, Traced, TracedArray, TracedList, TracedNumber, lift
from dy2st.runtime.tracing.number import check_range
from dy2st.runtime.tracing.storage import Layout

# An int, or a traced Python int.
Size = Any
NUMBERS = (bool, int, float, complex)
ARRAYS = (Wrapper, TracedArray)
_SEQUENCES = (list, tuple, range)


def raw(x: Any) -> Any:
    """The array inside a Tensor. Anything else comes back as it is."""
    return x._contents() if isinstance(x, Wrapper) else x  # type: ignore[attr-defined]


def is_number(x: Any) -> bool:
    return type(x) in NUMBERS or isinstance(x, TracedNumber)


def operand(x: Any) -> Array:
    """An array for any array-like, except that a Python number stays one, and so stays weak."""
    return x if is_number(x) else as_array(x)


def as_array(x: Any) -> Array:
    """An array or a NumPy scalar for any array-like."""
    if isinstance(x, TracedList):
        return stack_list(x)
    if isinstance(x, ARRAYS):
        return x
    if type(x) in NUMBERS:
        return np.asarray(x)[()]
    x = ops.stack_nested(
        map_leaves(lambda part: stack_list(part) if isinstance(part, TracedList) else part, x)
    )
    if isinstance(x, np.ndarray):
        supported(type(x) is np.ndarray and x.dtype.kind in "biufc")
        return lift(x) if recorder.get() else x
    return x


def as_ndarray(x: Any) -> Array:
    """Like `as_array`, with a 0-d array for a scalar."""
    x = as_array(x)
    return ops.copy(x) if isinstance(x, np.generic) or getattr(x, "is_scalar", False) else x


def join_list(items: TracedList, axis: int | None = None) -> Array:
    """The items stacked, or concatenated along an axis, with a known size there if the length is known."""
    joined = ops.list_stack(items) if axis is None else ops.list_concatenate(items, axis=axis)
    each = 1 if axis is None else items.item_type.shape[axis]
    if items.length is None or each is None:
        return joined
    sizes = list(joined.shape)
    sizes[axis or 0] = items.length * each
    return ops.reshape(joined, sizes)


def stack_list(items: TracedList, dtype: Any = None) -> Array:
    """`np.array` of a list of run-time length. Of an empty list that is a flat float64 array."""
    item = items.item_type
    if items.length:
        return join_list(items)
    if item.shape or (dtype is None and item.dtype != np.float64):
        check_range(ops.greater(ops.list_length(items), 0), "an empty list is turned into an array")
        return ops.list_stack(items)
    return ops.list_stack(ops.list_append(items, item.dtype.type(0)))[:-1]


def as_float(x: Any) -> Array:
    x = as_array(x)
    return x if x.dtype.kind in "fc" else ops.astype(x, np.float64)


def as_size(x: Any) -> Size:
    if type(x) is int:
        return x
    x = raw(x)
    try:
        return operator.index(x)
    except NotTraceable:
        return TracedNumber.of(ops.as_index(x))


def is_sequence(x: Any) -> bool:
    return isinstance(x, _SEQUENCES) or bool(getattr(x, "ndim", 0))


def as_sizes(shape: Any) -> tuple[Size, ...]:
    return tuple(map(as_size, shape)) if is_sequence(shape) else (as_size(shape),)


def is_known(*values: Any) -> bool:
    return recorder.get() is None or not any(isinstance(raw(value), Traced) for value in values)


def larger(a: Size, b: Size) -> Size:
    return max(a, b) if is_known(a, b) else TracedNumber.of(ops.maximum(a, b))


def smaller(a: Size, b: Size) -> Size:
    return min(a, b) if is_known(a, b) else TracedNumber.of(ops.minimum(a, b))


def expect(holds: Array, message: str, error: type[Exception] = ValueError) -> None:
    """Raise where `holds` is false: now if that is known, and otherwise when the program runs."""
    if holds is not True:
        ops.check(raw(holds), error=error, message=message)


def expect_sizes(first: Iterable[Size], second: Iterable[Size], message: str) -> None:
    for a, b in zip(first, second, strict=True):
        expect(a == b, message)


def one_axis(axis: Any, ndim: int) -> int:
    if type(axis) is not int:
        supported(not isinstance(axis, bool))
        axis = operator.index(axis)
    return normalize_axis_index(axis, ndim)


def some_axes(axis: Any, ndim: int) -> tuple[int, ...]:
    """In order. None is every axis."""
    if axis is None:
        return tuple(range(ndim))
    if isinstance(axis, tuple):
        return tuple(sorted(normalize_axis_tuple(axis, ndim)))
    return (one_axis(axis, ndim),)


def flat(x: Array) -> Array:
    return x if x.ndim == 1 else ops.reshape(x, [x.size])


def flat_unless_axis(x: Any, axis: Any) -> tuple[Array, int]:
    x = as_array(x)
    return (flat(x), 0) if axis is None else (x, one_axis(axis, x.ndim))


def along(x: Array, axis: int, key: Any) -> Array:
    """Subscript one axis."""
    return ops.getitem(x, (*[slice(None)] * axis, key))


def scalar_if_0d(x: Array) -> Array:
    if isinstance(x, TracedArray):
        return x if x.ndim or x.is_scalar else x.as_scalar()
    return x[()] if isinstance(x, np.ndarray) and not x.ndim else x


def as_number(x: Array) -> Any:
    """The Python number that a scalar holds."""
    return TracedNumber.of(raw(x))


def write(target: Array, value: Array, subscript: Any = ..., mode: str = "set") -> None:
    """`target[subscript] = value`, or `np.add.at` with mode "add"."""
    if not isinstance(target, Wrapper):
        value = raw(value)
    if isinstance(target, np.ndarray) and not recorder.get():
        if mode == "add":
            np.add.at(target, subscript, value)
        else:
            target[subscript] = value
        return
    parsed = ops.parse(target, subscript)
    target.store(ops.lay_out(target, parsed, value), parsed.path, parsed.operands, mode)


def shadowing(result: Array, source: Array) -> Array:
    """Mark a copy that NumPy would have made a view of `source`, so that a write to either is noticed."""
    copy, original = raw(result), raw(source)
    if isinstance(copy, TracedArray) and isinstance(original, TracedArray) and not original.is_scalar:
        copy.storage.inherit(original.storage, Link(frozenset(), whole=False))
    return result


def read_only(x: Array) -> Array:
    return ops.broadcast_to(x, x.shape)


def with_layout(x: Array, layout: Layout) -> Array:
    """For a whole new array: say how NumPy would have laid it out."""
    if isinstance(raw(x), TracedArray) and x.ndim > 1:
        raw(x).storage.layout = layout
    return x
