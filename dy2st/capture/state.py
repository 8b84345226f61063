"""Everything that a block of code could change, so that it can be compared, undone and merged.

The names that a block assigns are not all of it: callees write closure cells, attributes and lists.
So the state is whatever can be reached from the block's function, and the outside places written so far.
"""

from __future__ import annotations

import contextlib
import functools
import gc
from collections.abc import Hashable, Iterable, Iterator
from types import BuiltinMethodType, CellType, FunctionType, GeneratorType, MemberDescriptorType, MethodType
from typing import Any

from dy2st.capture.session import current
from dy2st.capture.values import ABSENT, CONTAINERS, KEPT, MAPPINGS, SEQUENCES, Choice, Symbolic, put_all
from dy2st.jst import Variables
from dy2st.runtime.records import dataclass

DICT_VIEWS: tuple[type, ...] = tuple(
    type(getattr(kind(), view)()) for kind in MAPPINGS for view in ("keys", "values", "items")
)
_SEE_THROUGH = (GeneratorType, MethodType, BuiltinMethodType, functools.partial, *DICT_VIEWS)


@dataclass(frozen=True, eq=False)
class Contents:
    """What a container or an instance holds at one moment."""

    kind: type  # list, dict, set or object
    keys: tuple[Any, ...]
    values: tuple[Any, ...]


def _slots(instance: Any) -> Iterator[tuple[str, Any]]:
    for base in type(instance).__mro__:
        if "__slots__" in vars(base):
            yield from ((k, v) for k, v in vars(base).items() if type(v) is MemberDescriptorType)


def fields_of(instance: Any) -> dict[str, Any]:
    fields = dict(getattr(instance, "__dict__", {})) if type(instance).__dictoffset__ else {}
    for name, slot in _slots(instance):
        with contextlib.suppress(AttributeError):
            fields[name] = slot.__get__(instance)
    return fields


def set_fields(instance: Any, fields: dict[str, Any]) -> None:
    fields = {name: value for name, value in fields.items() if value is not ABSENT}
    for name, slot in _slots(instance):
        if name in fields:
            slot.__set__(instance, fields.pop(name))
        else:
            with contextlib.suppress(AttributeError):
                slot.__delete__(instance)
    if type(instance).__dictoffset__:
        vars(instance).clear()
        vars(instance).update(fields)


def contents_of(holder: Any) -> Contents:
    kind = type(holder)
    if kind in SEQUENCES:
        return Contents(list, (), tuple(holder))
    if kind is set:
        return Contents(set, tuple(holder), ())
    mapping = holder if kind in MAPPINGS else fields_of(holder)
    return Contents(dict if kind in MAPPINGS else object, tuple(mapping), tuple(mapping.values()))


def fill(holder: Any, contents: Contents) -> None:
    if contents.kind is object:
        set_fields(holder, dict(zip(contents.keys, contents.values, strict=True)))
        return
    holder.clear()
    if contents.kind is list:
        holder.extend(contents.values)
    elif contents.kind is set:
        holder.update(contents.keys)
    else:
        pairs = zip(contents.keys, contents.values, strict=True)
        put_all(holder, ((key, value) for key, value in pairs if value is not ABSENT))


def is_mutable(value: Any) -> bool:
    """A container or instance that this capture made."""
    capture = current()
    return id(value) in capture.instances or (type(value) in CONTAINERS and not capture.outside.owns(value))


def wrapped_holders(value: Any) -> list[Any]:
    """The containers and instances that a closure, a builtin's method or a dict's view holds directly."""
    if current().outside.owns(value):
        return []
    if type(value) is FunctionType:
        return list(filter(is_mutable, map(_read, value.__closure__ or ())))
    is_wrapper = type(value) in (BuiltinMethodType, *DICT_VIEWS)
    return list(filter(is_mutable, gc.get_referents(value))) if is_wrapper else []


def _read(holder: Any) -> Any:
    if type(holder) is CellType:
        try:
            return holder.cell_contents
        except ValueError:
            return ABSENT
    return contents_of(holder)


def _same(a: Any, b: Any) -> bool:
    if type(a) is Contents and type(b) is Contents:
        ours, theirs = a.keys + a.values, b.keys + b.values
        return len(ours) == len(theirs) and all(x is y for x, y in zip(ours, theirs, strict=True))
    return a is b


class State:
    """A snapshot. Its keys are the names of variables, outside places, and the ids of cells and holders."""

    def __init__(self, roots: Iterable[Any], variables: Variables | None) -> None:
        self.outside = current().outside
        self.variables = variables if variables and variables.names else None
        self.dead = set(variables.dead) if variables else set()
        self.holders: dict[int, Any] = {}
        self._before: dict[Hashable, Any] = {}
        self._named = dict(zip(variables.names, variables.get(), strict=True)) if variables else {}
        self._before.update(self._named)
        self._before.update({place: self.get(place) for place in self.outside.written})
        own_cells = getattr(variables and variables.get, "__closure__", None) or ()
        grads = current().recording.gradients.cells.values()
        self._explore([*roots, *grads, *self._before.values()], {id(cell) for cell in own_cells})

    def _explore(self, pending: list[Any], seen: set[int]) -> None:
        owns, instances = self.outside.owns, current().instances
        kept = []  # so that no id is reused while we look
        while pending:
            value = pending.pop()
            if id(value) in seen or owns(value):
                continue
            seen.add(id(value))
            kept.append(value)
            kind = type(value)
            if kind is CellType or kind in CONTAINERS or id(value) in instances:
                self.holders[id(value)] = value
                pending.append(self._before.setdefault(id(value), _read(value)))
            elif kind is FunctionType:
                pending += [value.__closure__, value.__defaults__, value.__kwdefaults__]
            elif kind is Contents:
                pending += value.keys + value.values
            elif isinstance(value, tuple | frozenset):
                pending += value
            elif kind is Choice:
                pending += value.alternatives
            elif kind in _SEE_THROUGH:
                pending += gc.get_referents(value)
            elif isinstance(value, Symbolic | BaseException):
                pending += [*getattr(value, "__dict__", {}).values(), getattr(value, "args", None)]

    def before(self, key: Any) -> Any:
        value = self._before.get(key, KEPT)
        return key.initial() if value is KEPT and not isinstance(key, str | int) else value

    def get(self, key: Any) -> Any:
        if isinstance(key, int):
            return _read(self.holders[key])
        return contents_of(key.value) if type(key.initial()) is Contents else key.value

    def named(self) -> dict[str, Any]:
        return dict(zip(self.variables.names, self.variables.get(), strict=True)) if self.variables else {}

    def changes(self) -> dict[Any, Any]:
        """What differs from the snapshot, dead variables included."""
        now: dict[Any, Any] = self.named()
        now.update({key: self.get(key) for key in [*self.holders, *self.outside.written]})
        return {
            key: value
            for key, value in now.items()
            if value is not KEPT and not _same(value, self.before(key))
        }

    def assign(self, values: dict[Any, Any]) -> None:
        if self.variables:
            self.variables.set(tuple(values.get(name, now) for name, now in self.named().items()))
        for key, value in values.items():
            if isinstance(key, str):
                continue
            holder = self.holders[key] if isinstance(key, int) else key.value
            if type(value) is Contents:
                fill(holder, value)
            elif not isinstance(key, int):
                key.value = value
            elif value is ABSENT:
                del holder.cell_contents
            else:
                holder.cell_contents = value

    def undo(self) -> dict[Any, Any]:
        """Go back to the snapshot, and give what the live parts of the state had become."""
        changes = self.changes()
        self.assign({key: self.before(key) for key in changes})
        return {key: value for key, value in changes.items() if key not in self.dead}

    def label(self, key: Any) -> str:
        if isinstance(key, int):
            kind = type(self.holders[key])
            return "a variable" if kind is CellType else f"a {kind.__name__}"
        return f"`{key if isinstance(key, str) else key.source.label}`"
