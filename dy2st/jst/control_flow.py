"""Branches and loops whose blocks have been moved into functions."""

from collections.abc import Callable, Sequence
from typing import Any

from dy2st.jst.graph_path import Thunk, Variables, active

Getter = Callable[[], tuple[Any, ...]]
Setter = Callable[[Sequence[Any]], None]


def _set_nothing(values: Sequence[Any]) -> None:
    """The setter of a block that assigns no local."""


def IfElse(
    test: Any,
    true_fn: Thunk,
    false_fn: Thunk,
    get_args: Getter = tuple,
    set_args: Setter = _set_nothing,
    names: tuple[str, ...] = (),
    dead: tuple[str, ...] = (),
) -> Any:
    if (path := active.get()) is None:
        return true_fn() if test else false_fn()
    variables = Variables(get_args, set_args, names, dead) if names else None
    return path.if_else(test, true_fn, false_fn, variables)


def while_loop(
    condition_fn: Thunk,
    body_fn: Thunk,
    get_args: Getter = tuple,
    set_args: Setter = _set_nothing,
    names: tuple[str, ...] = (),
    dead: tuple[str, ...] = (),
) -> None:
    if (path := active.get()) is not None:
        path.while_loop(condition_fn, body_fn, Variables(get_args, set_args, names, dead))
        return
    while condition_fn():
        body_fn()


def for_loop(
    iterable: Any,
    body_fn: Callable[[Any], None],
    get_args: Getter = tuple,
    set_args: Setter = _set_nothing,
    names: tuple[str, ...] = (),
    dead: tuple[str, ...] = (),
    until: Thunk | None = None,
) -> None:
    if (path := active.get()) is not None:
        path.for_loop(iterable, body_fn, Variables(get_args, set_args, names, dead), until)
        return
    for item in iterable:
        body_fn(item)
        if until is not None and until():
            break


def decide(value: Any) -> Any:
    """The test of a branch or loop that stayed a Python statement."""
    path = active.get()
    return value if path is None else path.decide(value)
