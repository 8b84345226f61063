"""Give the results of a NumPy call the layouts that the real function gives its own."""

import contextlib
import warnings
from typing import Any

import numpy as np

from dy2st.runtime import ops
from dy2st.runtime.numpy.nests import leaves, map_leaves
from dy2st.runtime.numpy.standins import FILLS, run_for_real, stand_ins
from dy2st.runtime.numpy.values import raw, with_layout
from dy2st.runtime.tracing import TracedArray
from dy2st.runtime.tracing.layout import axis_order, is_layout_known, layout_of
from dy2st.runtime.tracing.storage import C_ORDER, UNKNOWN_LAYOUT, Layout

# If any argument has more elements, the stand-ins are cut short.
_LARGEST_STAND_IN = 512
_SHORT_AXIS = 4


def _arrays(nest: Any) -> list[TracedArray]:
    return [x for x in map(raw, leaves(nest)) if isinstance(x, TracedArray)]


def _is_new(x: TracedArray, given: list[TracedArray]) -> bool:
    return not any(x.storage is other.storage for other in given)


def doubting_layout(result: Any, call: Any) -> Any:
    """A new array tends to follow the layout of its arguments, which stand-ins may have got wrong."""
    given = _arrays(call)
    if not all(map(is_layout_known, given)):
        for x in _arrays(result):
            if _is_new(x, given):
                with_layout(x, UNKNOWN_LAYOUT)
    return result


def _shows_layout(sample: Any, x: Any) -> bool:
    if not isinstance(sample, np.ndarray) or sample.ndim != x.ndim:
        return False
    return all(own == 1 or size > 1 for own, size in zip(x.static_shape, sample.shape, strict=True))


def _real_layouts(function: Any, call: Any, result: Any) -> dict[int, Layout]:
    """By the id of each of the results, if the function takes small stand-ins and they show it."""
    given = _arrays(call)
    # Eager Tensors run the composite too, and not the real function.
    if any(isinstance(x, ops.Wrapper) for x in leaves(call)) or not all(map(is_layout_known, given)):
        return {}
    longest = _SHORT_AXIS if any((x.type.size or 0) > _LARGEST_STAND_IN for x in given) else None
    for fill in FILLS:
        with contextlib.suppress(Exception), warnings.catch_warnings(action="ignore"):
            example = run_for_real(function, *stand_ins(call, _SHORT_AXIS, fill, longest=longest)[0])
            pairs = zip(leaves(example), leaves(result), strict=True)
            samples = [(sample, x) for sample, x in pairs if isinstance(x, TracedArray) and x.ndim > 1]
            if all(_shows_layout(*pair) for pair in samples):
                return {id(x): layout_of(sample) for sample, x in samples}
    return {}


def laid_out(result: Any, function: Any, call: Any) -> Any:
    """For a composite that gives new arrays."""
    if not any(x.ndim > 1 for x in _arrays(result)):
        return result
    given, layouts = _arrays(call), _real_layouts(function, call, result)

    def lay_out(x: Any) -> Any:
        inner = raw(x)
        if not isinstance(inner, TracedArray) or x.ndim < 2:
            return x
        is_plain = all(axis_order(array) == () for array in (inner, *given))
        layout = layouts.get(id(x), C_ORDER if is_plain else UNKNOWN_LAYOUT)
        if _is_new(inner, given):
            is_right = layout == inner.storage.layout == C_ORDER and axis_order(inner) == ()
        else:
            is_right = not any(step.name == "transpose" for step in inner.path)
        return x if is_right else with_layout(ops.copy(x), layout)

    return map_leaves(lay_out, result)


def with_known_layout(result: Any, function: Any, call: Any) -> Any:
    """For a result that may be a view. If it is a new array whose layout is in doubt, ask again."""
    if not isinstance(result, TracedArray) or result.ndim < 2 or result.path or result.storage.was_linked:
        return result
    layout, value = result.storage.layout, result.storage.initial
    # An example with one row would have hidden the layout.
    is_guess = None in value.shape and value.op is not None and value.op.primitive is ops.library_call
    if (is_guess or layout is UNKNOWN_LAYOUT) and _is_new(result, _arrays(call)):
        with_layout(result, _real_layouts(function, call, result).get(id(result), layout))
    return result
