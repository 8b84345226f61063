"""Strings made from values that depend on the data. They are built when the program runs."""

from __future__ import annotations

import builtins
import operator
from collections.abc import Callable
from typing import Any

from dy2st.capture import attributes, branches, containers, tensors
from dy2st.capture.failures import native
from dy2st.capture.session import current, refuse
from dy2st.capture.tensor_values import is_tensor
from dy2st.capture.values import (
    CONTAINERS,
    Choice,
    LongTuple,
    Text,
    TracedRange,
    is_atom,
    python_type,
    run_of,
    same_kind_tuple,
    stand_in,
)
from dy2st.runtime import ops
from dy2st.runtime.tracing import TracedArray, TracedNumber

_CONVERSIONS: dict[str, Callable[[Any], str]] = {"r": repr, "s": str, "a": ascii}


def _snapshot(value: Any) -> Any:
    """The value as it is now, whatever is written to it before the string is built."""
    if type(value) is Choice:
        return branches.choose(value, _snapshot)
    if is_atom(value) or isinstance(value, Text | TracedNumber | TracedRange | LongTuple | type):
        return value
    if is_tensor(value):
        return tensors.snapshot(value)
    if isinstance(value, TracedArray):
        return value if value.is_scalar else ops.copy(value)
    if type(value) in CONTAINERS:
        items = containers.contents(value)
        if type(value) is dict:
            return {_snapshot(key): _snapshot(item) for key, item in items.items()}
        if type(value) in (list, set):
            return list(items) if run_of(items) else type(value)(map(_snapshot, items))
    elif isinstance(value, tuple) and not current().outside.owns(value):
        return same_kind_tuple(value, map(_snapshot, value))
    elif isinstance(value, BaseException) and not attributes.is_user_object(value) and is_atom(value.args):
        return type(value)(*value.args)
    refuse(f"{attributes.describe(value)} is turned into a string", "Format its fields instead.")


def _is_known(value: Any) -> bool:
    if isinstance(value, dict):
        return all(map(_is_known, value.values()))
    if isinstance(value, list | tuple | set):
        return all(map(_is_known, value))
    return is_atom(value) or isinstance(value, type | BaseException)


def build(function: Callable[..., str], *arguments: Any) -> Any:
    """`function(*arguments)`: now if they are all known, and otherwise a Text."""

    def make(*chosen: Any) -> Any:
        own = _snapshot(chosen)
        if _is_known(own):
            return native(function, *own)
        if not any(map(_holds_unreal, own)):
            token = ops.recorder.set(None)
            try:
                native(function, *stand_in(own))  # A bad format raises here, as in Python.
            finally:
                ops.recorder.reset(token)
        return Text(function, own)

    return branches.choose_all(arguments, make)


def _holds_unreal(value: Any) -> bool:
    """Whether `stand_in` has no real value to offer for some part of it."""
    if type(value) in (list, tuple):
        return any(map(_holds_unreal, value))
    return not is_atom(value) and not isinstance(value, TracedArray | TracedNumber)


def to_string(convert: Callable[[Any], str], value: Any) -> Any:
    def show(chosen: Any) -> Any:
        if convert is str and python_type(chosen) is str:
            return chosen
        own = attributes.python_method(chosen, "__str__") if convert is str else None
        if own is None and convert is not ascii and not isinstance(chosen, tuple):
            own = attributes.python_method(chosen, "__repr__")
        return own() if own and not is_atom(chosen) else build(convert, chosen)

    return branches.choose(value, show)


def format(value: Any, conversion: str | None = None, spec: Any = "") -> Any:
    if conversion is not None:
        value = to_string(_CONVERSIONS[conversion], value)

    def show(chosen: Any) -> Any:
        if not is_atom(chosen) and (own := attributes.python_method(chosen, "__format__")):
            return own(spec)
        if spec == "" and not is_atom(chosen) and attributes.is_user_object(chosen):
            return to_string(str, chosen)
        return build(builtins.format, chosen, spec)

    return branches.choose(value, show)


def _concatenate(*parts: str) -> str:
    return "".join(parts)


def join(parts: list[Any]) -> Any:
    return build(_concatenate, *parts)


def _format_method(template: str, args: tuple[Any, ...], kwargs: dict[str, Any]) -> str:
    return template.format(*args, **kwargs)


def call_method(text: str, name: str, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    if name == "format":
        return build(_format_method, text, args, kwargs)
    return build(str.join, text, *map(containers.list_of, args))


def operate(name: str, text: Any, *others: Any) -> Any:
    if name in ("mod", "imod"):
        return build(operator.mod, text, *others)
    if name in ("add", "iadd") and python_type(others[0]) is str:
        return join([text, *others])
    if name in ("mul", "imul") and python_type(others[0]) is int:
        return build(operator.mul, text, *others)
    return NotImplemented
