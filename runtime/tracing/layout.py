"""Predict NumPy's memory layout, which decides whether a reshape is a view or a copy."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.lib.stride_tricks import as_strided

from dy2st.runtime import ops
from dy2st.runtime.ir import Shape

if TYPE_CHECKING:
    from dy2st.runtime.tracing.array import TracedArray


# The steps that view one part of each complex number. No `update` has them in its path.
PARTS = (ops.Step.of(ops.real, 0), ops.Step.of(ops.imag, 0))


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


def contiguity(x: TracedArray) -> bool | None:
    """NumPy's C_CONTIGUOUS flag, or None if that cannot be told while recording."""
    if not x.storage.c_ordered:
        return None
    if any(step in PARTS for step in x.path):
        return None if x.type.size is None else x.type.size < 2
    if is_contiguous(x):
        return True
    stand_in = _stand_in(x)
    return None if stand_in is None else stand_in.flags.c_contiguous


def gives_c_order(x: TracedArray) -> bool:
    """Whether NumPy's results follow C order when this is an operand."""
    if x.ndim < 2:
        return True
    turned = any(s.name == "transpose" and list(s.attrs[0][1]) != sorted(s.attrs[0][1]) for s in x.path)
    return x.storage.c_ordered and not turned


def reshape_is_view(x: TracedArray, shape: Shape) -> bool | None:
    """True or False as NumPy would have it, or None if that cannot be told while recording."""
    longer = [[size for size in sizes if size != 1] for sizes in (x.static_shape, shape)]
    if len(longer[0]) < 2 or (longer[0] == longer[1] and longer[0].count(None) < 2):
        return True
    if not x.storage.c_ordered and x.storage.initial.ndim > 1:
        return None
    if is_contiguous(x):
        return True
    stand_in = _stand_in(x)
    if stand_in is None or None in shape:
        return None
    try:
        stand_in.reshape([size or 0 for size in shape], copy=False)
    except ValueError:
        return False
    return True


def _stand_in(x: TracedArray) -> np.ndarray[Any, Any] | None:
    """An array with the view's strides and no memory behind it. Its elements are never read."""
    sizes = [size for size in x.storage.initial.shape if size is not None]
    if len(sizes) != x.storage.initial.ndim or None in x.static_shape:
        return None
    strides = np.cumprod([1, *reversed(sizes)])[-2::-1].tolist() if sizes else []
    array: np.ndarray[Any, Any] = as_strided(np.zeros(1, np.int8), sizes, strides)
    try:
        for primitive, operands, attrs in ops.path_steps(x.path, x.operands):
            if primitive in (ops.real, ops.imag, ops.reroute):
                continue
            if operands and (primitive is not ops.index or _has_traced_slice(attrs["key"])):
                return None
            array = primitive.kernel(array, *[0] * len(operands), **attrs)
    except IndexError:
        return None
    return array


def _has_traced_slice(key: ops.Key) -> bool:
    return any(isinstance(entry, ops.Slice) and ops.OPERAND in entry for entry in key)
