"""The objects that are subscripted rather than called: `np.r_`, `np.c_`, `np.s_` and the grids."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from dy2st.runtime import ops
from dy2st.runtime.numpy.composites.creation import arange, linspace, meshgrid
from dy2st.runtime.numpy.composites.inquiry import PURE
from dy2st.runtime.numpy.composites.joining import column_stack, hstack, stack
from dy2st.runtime.numpy.registry import implements, supported
from dy2st.runtime.numpy.values import operand
from dy2st.runtime.ops import Array, NotTraceable

_SUBSCRIPTS: dict[int, Callable[..., Any]] = {}


def _subscripts(helper: Any, direct: bool = False) -> Callable[[Any], Any]:
    def subscript(key: Any) -> Any:
        return helper[key]

    _SUBSCRIPTS[id(helper)] = subscript
    PURE.add(subscript)
    return implements(subscript, direct=direct)


def subscript_helper(helper: Any) -> Callable[..., Any]:
    """The function that stands for `helper[key]`."""
    if id(helper) not in _SUBSCRIPTS:
        raise NotTraceable(f"a subscript of {type(helper).__name__} is not captured")
    return _SUBSCRIPTS[id(helper)]


def _steps(part: slice) -> Array:
    start = 0 if part.start is None else part.start
    if isinstance(part.step, complex):
        return linspace(start, part.stop, int(abs(part.step)))
    return arange(start, part.stop, part.step)


def _pieces(key: Any) -> list[Array]:
    parts = key if isinstance(key, tuple) else (key,)
    pieces = [_steps(part) if isinstance(part, slice) else operand(part) for part in parts]
    return ops.promote(*pieces)


@_subscripts(np.r_)
def _rows(key: Any) -> Array:
    pieces = _pieces(key)
    return hstack(pieces) if all(x.ndim < 2 for x in pieces) else ops.concatenate(*pieces, axis=0)


@_subscripts(np.c_)
def _columns(key: Any) -> Array:
    pieces = _pieces(key)
    supported(all(x.ndim < 3 for x in pieces))
    return column_stack(pieces)


def _grid(sparse: bool, key: Any) -> Any:
    parts = key if isinstance(key, tuple) else (key,)
    supported(all(part.step in (None, 1) and ops.weak_type(part.stop) is int for part in parts))
    if isinstance(key, slice):
        return _steps(key)
    axes = meshgrid(*ops.promote(*map(_steps, key)), indexing="ij", sparse=sparse)
    return axes if sparse else stack(axes)


_subscripts(np.mgrid)(partial(_grid, False))
_subscripts(np.ogrid)(partial(_grid, True))
_subscripts(np.s_, direct=True)(np.s_.__getitem__)
_subscripts(np.index_exp, direct=True)(np.index_exp.__getitem__)
