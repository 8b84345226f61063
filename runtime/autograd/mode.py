"""The switch that says whether operations are recorded for differentiation."""

from collections.abc import Callable
from contextlib import ContextDecorator
from contextvars import ContextVar
from typing import Any, TypeVar, overload

Function = TypeVar("Function", bound=Callable[..., Any])

grad_enabled: ContextVar[bool] = ContextVar("grad_enabled", default=True)
# What the switch was set to outside each `with` block that is open in this thread or task.
_outer_modes: ContextVar[tuple[bool, ...]] = ContextVar("outer_grad_modes", default=())


class set_grad_enabled(ContextDecorator):
    """Switch the recording of gradients on or off, in a `with` block or as a decorator."""

    def __init__(self, enabled: bool) -> None:
        self.enabled = bool(enabled)

    def __enter__(self) -> None:
        _outer_modes.set((*_outer_modes.get(), grad_enabled.get()))
        grad_enabled.set(self.enabled)

    def __exit__(self, *exception: object) -> None:
        modes = _outer_modes.get()
        grad_enabled.set(modes[-1])
        _outer_modes.set(modes[:-1])


@overload
def no_grad() -> set_grad_enabled: ...
@overload
def no_grad(function: Function, /) -> Function: ...
def no_grad(function: Any = None, /) -> Any:
    """Results computed inside need no gradient, and parameters may be changed in place."""
    switch = set_grad_enabled(False)
    return switch if function is None else switch(function)


def enable_grad() -> set_grad_enabled:
    """Undo an enclosing `no_grad`."""
    return set_grad_enabled(True)


def is_grad_enabled() -> bool:
    return grad_enabled.get()
