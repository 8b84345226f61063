"""Predict NumPy's memory layout, which decides which reshapes are views, and what order "K" means."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.lib.stride_tricks import as_strided

from dy2st.runtime import ops
from dy2st.runtime.ir import Shape
from dy2st.runtime.tracing.storage import C_ORDER, UNKNOWN_LAYOUT, Layout

if TYPE_CHECKING:
    from dy2st.runtime.tracing.array import TracedArray


# The steps that view one part of each complex number. No `update` has them in its path.
PARTS = (ops.Step.of(ops.real, 0), ops.Step.of(ops.imag, 0))

RealArray = np.ndarray[Any, Any]


def is_contiguous(x: TracedArray) -> bool:
    """Whether the view is surely one C-ordered run of its storage, whatever the unknown sizes."""
    for step in x.path:
        attrs = dict(step.attrs)
        if step.name == "index":
            kept = [entry for entry in attrs["key"] if entry is not None]
            while kept and not isinstance(kept[0], ops.Slice):
                kept.pop(0)
            if kept and (kept[0].step not in (None, 1) or any(entry != ops.Slice() for entry in kept[1:])):
                return False
        elif step.name == "transpose":
            if list(attrs["axes"]) != sorted(attrs["axes"]):
                return False
        elif step.name == "broadcast":
            return False
    return True


def _sorted_axes(strides: Sequence[int], shape: Shape) -> tuple[int, ...]:
    """From slowest to fastest, or none for C order. The place of an axis of size 1 is of no account."""
    moving = [axis for axis, size in enumerate(shape) if size != 1]
    order = sorted(moving, key=lambda axis: -abs(strides[axis]))
    if order == moving or 0 in shape:
        return ()
    given = iter(order)
    return tuple(axis if size == 1 else next(given) for axis, size in enumerate(shape))


def layout_of(array: RealArray) -> Layout:
    if array.flags.c_contiguous:
        return C_ORDER
    if any(not stride and size > 1 for stride, size in zip(array.strides, array.shape, strict=True)):
        return UNKNOWN_LAYOUT
    order = _sorted_axes(array.strides, array.shape)
    return Layout(order, is_dense=bool(order) and array.transpose(order).flags.c_contiguous)


def inverse(order: Sequence[int]) -> tuple[int, ...]:
    return tuple(map(order.index, range(len(order))))


def _speeds(x: TracedArray) -> list[int] | None:
    """For each axis, a number that sorts as its stride does, and is 0 if the axis is broadcast."""
    storage = x.storage
    order, shape = storage.layout.order, storage.initial.shape
    if order is None:
        return [1] * x.ndim if sum(size != 1 for size in x.static_shape) < 2 else None
    speeds = [len(shape) - place for place in (inverse(order) if order else range(len(shape)))]
    for step in ops.path_ops(storage.initial, x.path, x.operands):
        before, shape = shape, step.result.shape
        if step.primitive is ops.index:
            given = iter(speeds)
            pairs = [(entry, 1 if entry is None else next(given)) for entry in step.attrs["key"]]
            speeds = [speed for entry, speed in pairs if entry is None or isinstance(entry, ops.Slice)]
        elif step.primitive is ops.transpose:
            speeds = [speeds[axis] for axis in step.attrs["axes"]]
        elif step.name == "broadcast":
            added = len(shape) - len(before)
            kept = zip(speeds, before, shape[added:], strict=True)
            speeds = [0] * added + [0 if old == 1 != new else speed for speed, old, new in kept]
        elif step.primitive is ops.reshape_op:
            if _sorted_axes(speeds, before) or 0 in speeds:
                array = _stand_in(x, order)
                return None if array is None else list(map(abs, array.strides))
            speeds = list(range(len(shape), 0, -1))
    return speeds


def _is_plain(x: TracedArray) -> bool:
    """A quick test for the usual case, in which the strides surely fall from each axis to the next."""
    turns = ("transpose", "broadcast")
    return x.ndim < 2 or (x.storage.layout.order == () and not any(step.name in turns for step in x.path))


def axis_order(x: TracedArray) -> tuple[int, ...] | None:
    """As in a Layout."""
    if _is_plain(x):
        return ()
    speeds = _speeds(x)
    if speeds is None or any(not speed and n != 1 for speed, n in zip(speeds, x.static_shape, strict=True)):
        return None
    return _sorted_axes(speeds, x.static_shape)


def view_layout(x: TracedArray) -> Layout:
    """For a storage that takes the place of the view."""
    order = axis_order(x)
    if order is None or x.ndim < 2:
        return UNKNOWN_LAYOUT if x.ndim > 1 else C_ORDER
    turned = _stepped(x, ops.Step.of(ops.transpose, 0, axes=order)) if order else x
    return Layout(order, is_dense=bool(contiguity(turned)))


def joined_layout(a: Layout, b: Layout) -> Layout:
    return Layout(a.order, a.is_dense and b.is_dense) if a.order == b.order else UNKNOWN_LAYOUT


def is_layout_known(x: TracedArray) -> bool:
    return _is_plain(x) or _speeds(x) is not None


def arranged_like(x: TracedArray, array: RealArray) -> RealArray:
    """The real array with its strides in the order that NumPy would give those of `x`."""
    speeds = None if _is_plain(x) else _speeds(x)
    if speeds is None:
        return array
    order = sorted(range(x.ndim), key=lambda axis: -speeds[axis])
    turned = np.array(
        array[tuple(slice(None if speed else 1) for speed in speeds)].transpose(order), order="C"
    )
    if not view_layout(x).is_dense:
        turned = turned.repeat(2, axis=-1)[..., ::2]
    arranged = turned.transpose(inverse(order))
    return arranged if all(speeds) else np.broadcast_to(arranged, array.shape)


def miniature(x: Any) -> Any:
    """A tiny array of zeros from which NumPy makes results of the same layout as from `x`."""
    sizes = [1 if size == 1 else 2 for size in ops.static_shape(x)]
    if isinstance(x, np.ndarray):
        return np.zeros_like(x, np.int8, shape=sizes)
    zeros = np.zeros(sizes, np.int8)
    return arranged_like(x, zeros) if hasattr(x, "storage") else zeros


def result_layout(primitive: ops.Primitive, operands: Sequence[Any], attrs: dict[str, Any]) -> Layout:
    """Of the new array that NumPy's own counterpart of the primitive gives."""
    arrays = [x for x in operands if hasattr(x, "storage")]
    if primitive in (ops.copy, ops.concatenate) or all(map(_is_plain, arrays)):
        return C_ORDER
    if primitive is ops.matmul and all(x.ndim < 3 for x in arrays):
        return C_ORDER
    if not all(map(is_layout_known, arrays)):
        return UNKNOWN_LAYOUT
    given = list(map(miniature, operands))
    if primitive is ops.matmul and len({given[0].shape[-1], given[1].shape[-min(given[1].ndim, 2)]}) > 1:
        return UNKNOWN_LAYOUT  # An unknown size has to match a size of 1.
    if primitive in ops.ELEMENTWISE:
        return layout_of(np.nditer([*given, None]).operands[-1])
    if primitive in (ops.cast, ops.gather, ops.matmul) or primitive in ops.REDUCTIONS:
        return layout_of(np.asarray(primitive.kernel(*given, **attrs)))
    return C_ORDER if all(axis_order(x) == () for x in arrays) else UNKNOWN_LAYOUT


def contiguity(x: TracedArray) -> bool | None:
    """NumPy's C_CONTIGUOUS flag, or None if that cannot be told while recording."""
    order, is_dense = x.storage.layout
    if order is None or not is_dense:
        return False if axis_order(x) and None not in x.static_shape else None
    if any(step in PARTS for step in x.path):
        return None if x.type.size is None else x.type.size < 2
    if not order and is_contiguous(x):
        return True
    if all(step.name == "transpose" for step in x.path) and axis_order(x) == ():
        return True
    stand_in = _stand_in(x, order)
    return None if stand_in is None else stand_in.flags.c_contiguous


def has_dense_rows(x: TracedArray) -> bool:
    """Whether the last axis is surely contiguous."""
    first_row = ops.Step.of(ops.index, 0, key=(*[0] * (x.ndim - 1), ops.Slice()))
    return bool(contiguity(x) or (x.type.size and contiguity(_stepped(x, first_row))))


def _stepped(x: TracedArray, step: ops.Step) -> TracedArray:
    return type(x)(x.storage, (*x.path, step), x.operands)


def reshape_is_view(x: TracedArray, shape: Shape) -> bool | None:
    """True or False as NumPy would have it. None if that cannot be told, or the program has no such view."""
    longer = [[size for size in sizes if size != 1] for sizes in (x.static_shape, shape)]
    if len(longer[0]) < 2 or (longer[0] == longer[1] and longer[0].count(None) < 2):
        return True
    order, is_dense = x.storage.layout if x.storage.initial.ndim > 1 else C_ORDER
    if order is None or not is_dense:
        return None
    in_program = is_contiguous(x) or _can_view(_stand_in(x, ()), shape)
    in_numpy = _can_view(_stand_in(x, order), shape) if order else in_program
    return None if in_numpy and not in_program else in_numpy


def _can_view(array: RealArray | None, shape: Shape) -> bool | None:
    if array is None or None in shape:
        return None
    try:
        array.reshape([size or 0 for size in shape], copy=False)
    except ValueError:
        return False
    return True


def _stand_in(x: TracedArray, order: Sequence[int]) -> RealArray | None:
    """An array with the view's strides and no memory behind it. Its elements are never read."""
    shape = x.storage.initial.shape
    order = order or range(len(shape))
    sizes = [size for axis in order if (size := shape[axis]) is not None]
    if len(sizes) != len(shape) or None in x.static_shape:
        return None
    strides = np.cumprod([1, *reversed(sizes)])[-2::-1].tolist() if sizes else []
    array: RealArray = as_strided(np.zeros(1, np.int8), sizes, strides).transpose(inverse(order))
    try:
        for primitive, operands, attrs in ops.path_steps(x.path, x.operands):
            if primitive in (ops.real, ops.imag, ops.reroute):
                continue
            if operands and (primitive is not ops.index or _has_traced_slice(attrs["key"])):
                return None
            if primitive is ops.reshape_op and not _can_view(array, attrs["shape"]):
                return None
            array = primitive.kernel(array, *[0] * len(operands), **attrs)
    except IndexError:
        return None
    return array


def _has_traced_slice(key: ops.Key) -> bool:
    return any(isinstance(entry, ops.Slice) and ops.OPERAND in entry for entry in key)
