"""Globals, builtins and the free variables of converted functions."""

from typing import Any, NoReturn, cast

from dy2st.capture import attributes, branches
from dy2st.capture.outside import Slot
from dy2st.capture.session import current
from dy2st.capture.values import ABSENT, Choice
from dy2st.jst import UndefinedVar, unbound_error
from dy2st.jst.graph_path import Thunk


def _is_free(name_fn: Thunk) -> bool:
    # Having a closure does not tell: `lambda: super` has one, for `__class__`.
    return not name_fn.__code__.co_names


def _name(name_fn: Thunk) -> str:
    code = name_fn.__code__
    return (code.co_names or code.co_freevars)[0]


def _slot(name_fn: Thunk) -> Slot:
    outside, name = current().outside, _name(name_fn)
    if name_fn.__closure__ and _is_free(name_fn):
        return outside.slot(name_fn.__closure__[0], "cell_contents", name)
    return outside.slot(name_fn.__globals__, name, name, is_item=True)


def _undefined(name_fn: Thunk) -> NoReturn:
    name = _name(name_fn)
    if _is_free(name_fn):
        raise unbound_error(name, free=True)
    raise NameError(f"name '{name}' is not defined", name=name)


def load(name_fn: Thunk) -> Any:
    def builtin() -> Any:
        if _is_free(name_fn):
            _undefined(name_fn)
        name = _name(name_fn)
        slot = current().outside.slot(cast(Any, name_fn).__builtins__, name, name, is_item=True)
        return attributes.read(slot, lambda: _undefined(name_fn))

    return attributes.read(_slot(name_fn), builtin)


def store(name_fn: Thunk, value: Any) -> None:
    attributes.write(_slot(name_fn), value)


def delete(name_fn: Thunk) -> None:
    attributes.read(_slot(name_fn), lambda: _undefined(name_fn))
    attributes.write(_slot(name_fn), ABSENT)


def bound(value: Any, name: str, free: bool) -> Any:
    def require_bound(chosen: Any) -> Any:
        if type(chosen) is UndefinedVar:
            raise unbound_error(name, free)
        return chosen

    if type(value) is Choice and not any(type(item) is UndefinedVar for item in value.alternatives):
        return value
    return branches.choose(value, require_bound, may_be_unbound=True)
