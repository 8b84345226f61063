"""Attributes and items. Rewritten code keeps Python's own syntax for them, applied to `Ref(obj)`.

That leaves slices, private names and the order of evaluation in a target list to the compiler.
"""

from collections.abc import Callable
from typing import Any

from dy2st.jst.graph_path import GraphPath, active
from dy2st.jst.operations import IN_PLACE


class _Operand:
    """The old value in `target += value`: hands the in-place operator to the graph path."""

    def __init__(self, path: GraphPath, value: Any) -> None:
        self.path = path
        self.value = value


def _in_place_method(op: Callable[[Any, Any], Any]) -> Callable[[_Operand, Any], Any]:
    return lambda self, other: self.path.operate(op, self.value, other)


for _op in IN_PLACE.values():
    setattr(_Operand, f"__{_op.__name__}__", _in_place_method(_op))


class _Reference:
    __slots__ = ("parts",)

    def __init__(self, path: GraphPath, obj: Any) -> None:
        object.__setattr__(self, "parts", (path, obj))

    def __getattribute__(self, name: str) -> Any:
        path, obj = _parts(self)
        return path.get_attr(obj, name)

    def __setattr__(self, name: str, value: Any) -> None:
        path, obj = _parts(self)
        path.set_attr(obj, name, value)

    def __delattr__(self, name: str) -> None:
        path, obj = _parts(self)
        path.del_attr(obj, name)

    def __getitem__(self, key: Any) -> Any:
        path, obj = _parts(self)
        return path.get_item(obj, key)

    def __setitem__(self, key: Any, value: Any) -> None:
        path, obj = _parts(self)
        path.set_item(obj, key, value)

    def __delitem__(self, key: Any) -> None:
        path, obj = _parts(self)
        path.del_item(obj, key)


class _UpdatingReference(_Reference):
    __slots__ = ()

    def __getattribute__(self, name: str) -> Any:
        path, obj = _parts(self)
        return _Operand(path, path.get_attr(obj, name))

    def __getitem__(self, key: Any) -> Any:
        path, obj = _parts(self)
        return _Operand(path, path.get_item(obj, key))


def _parts(reference: _Reference) -> tuple[GraphPath, Any]:
    parts: tuple[GraphPath, Any] = object.__getattribute__(reference, "parts")
    return parts


def Ref(obj: Any) -> Any:
    path = active.get()
    return obj if path is None else _Reference(path, obj)


def Updating(obj: Any) -> Any:
    """`Ref` for the target of an augmented assignment."""
    path = active.get()
    return obj if path is None else _UpdatingReference(path, obj)
