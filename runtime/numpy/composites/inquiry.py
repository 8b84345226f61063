"""Functions that ask about types and shapes, and those that are pure but need constant arguments."""

import math
from functools import partial
from typing import Any

import numpy as np

from dy2st.runtime import ops
from dy2st.runtime.numpy.nests import map_leaves
from dy2st.runtime.numpy.registry import implements, supported
from dy2st.runtime.numpy.standins import blank
from dy2st.runtime.numpy.values import as_array, as_sizes, is_known, raw, some_axes
from dy2st.runtime.tracing import TracedNumber

# With constant arguments these run while recording. Their types depend on the data, or are not arrays.
PURE = {
    *(np.base_repr, np.binary_repr, np.dtype, np.einsum_path, np.isdtype, np.issubdtype, np.min_scalar_type),
    *(np.mintypecode, np.promote_types, np.real_if_close, np.typename),
    *(getattr(np.emath, name) for name in np.emath.__all__),
}


def _on_types(function: Any, *args: Any, **kwargs: Any) -> Any:
    args, kwargs = map_leaves(lambda x: blank(raw(x)), (args, kwargs))
    return function(*args, **kwargs)


for _function in (
    *(np.can_cast, np.common_type, np.finfo, np.iinfo, np.iscomplexobj, np.isrealobj, np.isscalar),
    *(np.iterable, np.ndim, np.result_type),
):
    implements(_function, direct=True)(partial(_on_types, _function))


@implements(np.shape, direct=True)
def shape(a: Any) -> Any:
    return as_array(a).shape


@implements(np.size, direct=True)
def size(a: Any, axis: Any = None) -> Any:
    sizes = shape(a)
    return math.prod(sizes[own] for own in some_axes(axis, len(sizes)))


@implements(np.broadcast_shapes, direct=True)
def broadcast_shapes(*shapes: Any) -> tuple[Any, ...]:
    shapes = tuple(map(as_sizes, shapes))
    if all(is_known(*sizes) for sizes in shapes):
        return np.broadcast_shapes(*shapes)
    result: list[Any] = [1] * max(map(len, shapes))
    for sizes in shapes:
        for axis, given in enumerate(sizes, len(result) - len(sizes)):
            result[axis] = _stretched(result[axis], given)
    return tuple(result)


def _stretched(a: Any, b: Any) -> Any:
    known = [x for x in (a, b) if is_known(x)]
    if 1 in known:
        return b if is_known(a) and a == 1 else a
    message = "shape mismatch: objects cannot be broadcast to a single shape"
    ops.check((a == b) | (a == 1) | (b == 1), error=ValueError, message=message)
    return known[0] if known else TracedNumber.of(ops.where(a == 1, b, a))


@implements(np.shares_memory, np.may_share_memory, direct=True)
def shares_memory(a: Any, b: Any, /) -> bool:
    """Only the sure answer: one of the arrays was made here, and nothing ties it to the other."""
    supported(not is_known(a) and not is_known(b))
    first, second = raw(a).storage, raw(b).storage
    first.scope.recording.ask_about_sharing()
    supported(first is not second and second not in first.links and not (first.outside and second.outside))
    return False
