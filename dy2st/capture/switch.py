"""Turning conversion off and on."""

import os
from collections.abc import Callable, Iterator
from contextlib import _GeneratorContextManager, contextmanager
from contextvars import ContextVar
from typing import Any, TypeVar

Function = TypeVar("Function", bound=Callable[..., Any])

OWN = "its own back end"


class Setting:
    __slots__ = ("backend",)

    def __init__(self, backend: str | None) -> None:
        # None while conversion is off; otherwise OWN, or a back end that every function must use.
        self.backend = backend


_process_wide = Setting(OWN if os.environ.get("DY2ST_DISABLE", "") in ("", "0") else None)
setting: ContextVar[Setting] = ContextVar("dy2st_setting", default=_process_wide)


def _backend_for(flag: bool) -> str | None:
    if not isinstance(flag, bool):
        raise TypeError(f"the flag must be True or False, not {flag!r}")
    return OWN if flag else None


def enable_to_static(flag: bool) -> None:
    """Switch conversion on or off for the process or, inside a guard, until that guard ends."""
    setting.get().backend = _backend_for(flag)


@contextmanager
def use_backend(backend: str | None) -> Iterator[None]:
    token = setting.set(Setting(backend))
    try:
        yield
    finally:
        setting.reset(token)


def enable_to_static_guard(flag: bool) -> _GeneratorContextManager[None]:
    """Switch conversion on or off in this thread or task, for a `with` block or a decorated function."""
    return use_backend(_backend_for(flag))


def not_to_static(fn: Function) -> Function:
    """Keep this function's `if` and `while` as Python's own when converted code calls it."""
    getattr(fn, "__func__", fn)._not_to_static = True  # type: ignore[union-attr]
    return fn
