"""Remember when memory was written in place, so that no backward pass reads a changed value."""

import itertools
import weakref
from typing import Any, NoReturn

import numpy as np

from dy2st.runtime import ops
from dy2st.runtime.autograd.errors import GradientError
from dy2st.runtime.ops import Array

NDArray = np.ndarray[Any, Any]

# One clock orders the nodes of all tapes and all writes.
tick = itertools.count(1).__next__
# The time of the last write to any Tensor. A node made after it needs no checks.
latest = 0


class _History:
    """When an array that owns its memory was last written: as a whole, at all, and element by element."""

    __slots__ = ("elements", "last", "watcher", "whole")

    def __init__(self, owner: NDArray) -> None:
        key, histories = id(owner), _histories
        self.watcher = weakref.ref(owner, lambda _: histories.pop(key, None))
        self.whole = self.last = 0
        self.elements: NDArray | None = None


_histories: dict[int, _History] = {}


def owner_of(array: NDArray) -> NDArray:
    base = array.base
    return base if isinstance(base, np.ndarray) else array


def _times(history: _History, view: NDArray, owner: NDArray) -> NDArray | None:
    """The write times of the view's elements, or None if they cannot be told apart."""
    if view.itemsize != owner.itemsize or not owner.flags.forc or not view.size:
        return None
    if history.elements is None:
        history.elements = np.zeros(owner.size, np.int64)
    scale = history.elements.itemsize
    start = view.__array_interface__["data"][0] - owner.__array_interface__["data"][0]
    strides = [stride * scale // view.itemsize for stride in view.strides]
    return np.ndarray(view.shape, np.int64, history.elements, start * scale // view.itemsize, strides)


def _history_of(owner: NDArray) -> _History:
    history = _histories[id(owner)] = _histories.get(id(owner)) or _History(owner)
    return history


def note_writes(*arrays: NDArray) -> None:
    """These arrays have changed, and with them all that shares their owners."""
    global latest
    latest = now = tick()
    for array in arrays:
        # Only an owner has a history, so a hit spares the search for one.
        history = _histories.get(id(array)) or _history_of(owner_of(array))
        history.last = history.whole = now


def note_write(view: NDArray, positions: tuple[Array, ...] = (), *, exact: bool = False) -> None:
    """`view[positions]` has changed. Unless `exact`, all that shares its owner counts as changed too."""
    global latest
    owner = owner_of(view)
    history = _history_of(owner)
    latest = history.last = tick()
    partial = exact and (positions or view.size < owner.size)
    times = _times(history, view, owner) if partial else None
    if times is None:
        history.whole = history.last
    else:
        times[positions] = history.last


def changed_since(array: Array, time: int) -> bool:
    if type(array) is not np.ndarray:
        return False
    owner = owner_of(array)
    history = _histories.get(id(owner))
    if history is None or history.last < time or not array.size:
        return False
    if history.whole > time or array is owner:
        return True
    times = _times(history, array, owner)
    return times is None or bool(times.max() > time)


def changed_error(user: str, array: NDArray) -> GradientError:
    return GradientError(
        f"the gradient of `{user}` needs a {array.dtype} value of shape {array.shape} that was changed in "
        "place afterwards. Change a `.copy()` of it, or make the change after the backward pass."
    )


class Changed(ops.Wrapper):
    """Takes the place of a saved value that is gone. A rule may still read its shape and dtype."""

    def __init__(self, array: NDArray, user: str) -> None:
        self.shape, self.dtype, self.ndim, self.size = array.shape, array.dtype, array.ndim, array.size
        self._error = changed_error(user, array)

    def _refuse(self, *args: Any, **kwargs: Any) -> NoReturn:
        raise self._error

    _apply = __array__ = __array_ufunc__ = __array_function__ = __getitem__ = __neg__ = __abs__ = _refuse
    __add__ = __sub__ = __mul__ = __truediv__ = __pow__ = __matmul__ = _refuse
    __radd__ = __rsub__ = __rmul__ = __rtruediv__ = __rpow__ = __rmatmul__ = _refuse
    __lt__ = __le__ = __gt__ = __ge__ = __eq__ = __ne__ = _refuse

    def __getattr__(self, name: str) -> NoReturn:
        raise self._error if hasattr(np.ndarray, name) else AttributeError(name)
