"""Locals that may be unbound, and names that live outside the converted function."""

from types import CellType
from typing import Any

from dy2st.jst.graph_path import Thunk, active


class UndefinedVar:
    """What a local holds while Python would call it unbound."""

    __slots__ = ("name",)

    def __init__(self, name: str) -> None:
        self.name = name

    def __repr__(self) -> str:
        return f"UndefinedVar({self.name!r})"


class NoValue:
    """The type of `NO_VALUE`, which a return value holds until a `return` runs. It is never read."""

    def __repr__(self) -> str:
        return "NO_VALUE"


NO_VALUE = NoValue()


def unbound_error(name: str, free: bool) -> NameError:
    """The error that CPython raises on reading an unbound variable."""
    problem = f"variable '{name}' where it is not associated with a value"
    if free:
        return NameError(f"cannot access free {problem} in enclosing scope", name=name)
    return UnboundLocalError(f"cannot access local {problem}")


def bound(value: Any, name: str, free: bool = False) -> Any:
    if (path := active.get()) is not None:
        return path.bound(value, name, free)
    if type(value) is UndefinedVar:
        raise unbound_error(name, free)
    return value


def _cell(name_fn: Thunk) -> CellType | None:
    return name_fn.__closure__[0] if name_fn.__closure__ else None


def rebind(name_fn: Thunk, value: Any) -> Any:
    """Assign to the variable that `name_fn` reads, unseen by any capture: `:=` from inside a lambda."""
    if (cell := _cell(name_fn)) is not None:
        cell.cell_contents = value
    else:
        name_fn.__globals__[name_fn.__code__.co_names[0]] = value
    return value


def unbind(name_fn: Thunk) -> None:
    """Delete the variable that `name_fn` reads, unseen by any capture."""
    if (cell := _cell(name_fn)) is not None:
        name_fn()  # raises if the cell is empty already
        del cell.cell_contents
        return
    name = name_fn.__code__.co_names[0]
    if name not in name_fn.__globals__:
        raise NameError(f"name '{name}' is not defined", name=name)
    del name_fn.__globals__[name]


def load(name_fn: Thunk) -> Any:
    path = active.get()
    return name_fn() if path is None else path.load(name_fn)


def store(name_fn: Thunk, value: Any) -> Any:
    if (path := active.get()) is None:
        return rebind(name_fn, value)
    path.store(name_fn, value)
    return value


class Outer:
    """`Outer(lambda: name).value` is an outside name as the target of an assignment or of `del`."""

    def __init__(self, name_fn: Thunk) -> None:
        self._name_fn = name_fn

    def _store(self, value: Any) -> None:
        store(self._name_fn, value)

    def _delete(self) -> None:
        if (path := active.get()) is None:
            unbind(self._name_fn)
        else:
            path.delete(self._name_fn)

    value = property(fset=_store, fdel=_delete)
