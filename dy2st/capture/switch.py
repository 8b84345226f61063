"""Turning conversion off and on."""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, TypeVar

Function = TypeVar("Function", bound=Callable[..., Any])


class Setting:
    __slots__ = ("is_on",)

    def __init__(self, is_on: bool) -> None:
        self.is_on = is_on


_process_wide = Setting(os.environ.get("DY2ST_DISABLE", "") in ("", "0"))
setting: ContextVar[Setting] = ContextVar("dy2st_setting", default=_process_wide)


def _checked(flag: bool) -> bool:
    if not isinstance(flag, bool):
        raise TypeError(f"the flag must be True or False, not {flag!r}")
    return flag


def enable_to_static(flag: bool) -> None:
    """Switch conversion on or off for the process or, inside a guard, until that guard ends."""
    setting.get().is_on = _checked(flag)


@contextmanager
def enable_to_static_guard(flag: bool) -> Iterator[None]:
    """Switch conversion on or off in this thread or task, for a `with` block or a decorated function."""
    token = setting.set(Setting(_checked(flag)))
    try:
        yield
    finally:
        setting.reset(token)


def not_to_static(fn: Function) -> Function:
    """Keep this function's `if` and `while` as Python's own when converted code calls it."""
    getattr(fn, "__func__", fn)._not_to_static = True  # type: ignore[union-attr]
    return fn
