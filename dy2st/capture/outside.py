"""Everything that existed before the call. Reads become guards; writes wait until the program has run.

An outside object stays itself in traced code, and is known by its id. Traced code never touches it:
attributes and globals go through a `Slot`, and containers through a private copy.
"""

from __future__ import annotations

import copy
import enum
import functools
from collections import defaultdict
from collections.abc import Callable
from types import BuiltinMethodType, FunctionType, MethodType, ModuleType
from typing import Any

import numpy as np

from dy2st.capture import attributes, calls, tensors
from dy2st.capture.errors import Restart
from dy2st.capture.guards import Source
from dy2st.capture.inputs import holds_numbers
from dy2st.capture.session import Capture, end, refuse
from dy2st.capture.state import Contents, contents_of
from dy2st.capture.tensor_values import is_tensor
from dy2st.capture.values import (
    ABSENT,
    CONTAINERS,
    KEPT,
    MAPPINGS,
    builtin_base,
    is_atom,
    put_all,
    same_kind_tuple,
)

LARGEST_CONTAINER = 100_000


def _refill(container: Any, items: Any) -> None:
    container.clear()
    put_all(container, items)


def _extend(container: Any, items: Any) -> None:
    container.extend(items)


def _write_item(owner: Any, key: Any, value: Any) -> None:
    if value is ABSENT:
        owner.pop(key, None)
    elif value is not KEPT:
        owner[key] = value


def _write_attribute(owner: Any, name: str, value: Any) -> None:
    """Store past any `__setattr__` written in Python, which the capture has run already."""
    if value is KEPT:
        return
    base = builtin_base(type(owner))
    if value is not ABSENT:
        base.__setattr__(owner, name, value)  # type: ignore[call-arg]
    elif _peek_attribute(owner, name) is not ABSENT:
        base.__delattr__(owner, name)  # type: ignore[call-arg]


def _peek_attribute(owner: Any, name: str) -> Any:
    """The attribute, without calling `__getattr__`."""
    try:
        kind: Any = type(owner)
        return kind.__getattribute__(owner, name)
    except (AttributeError, ValueError):  # An empty cell raises ValueError.
        return ABSENT


def _peek_item(owner: Any, key: Any) -> Any:
    if isinstance(owner, dict):
        return owner.get(key, ABSENT)
    return owner[key] if -len(owner) <= key < len(owner) else ABSENT


class Place:
    """A piece of outside state that the traced code has written. `apply(owner, *key, value)` commits it."""

    def __init__(self, source: Source, apply: Callable[..., None], *key: Any) -> None:
        self.source, self.apply, self.key = source, apply, key
        self.value: Any = KEPT

    @property
    def is_appended(self) -> bool:
        return self.apply is _extend

    def initial(self) -> Any:
        raise NotImplementedError


class Slot(Place):
    """An attribute, a cell's contents, or an item such as a global."""

    def __init__(self, outside: Outside, owner: Any, key: Any, label: str, is_item: bool) -> None:
        super().__init__(outside.source_of(owner), _write_item if is_item else _write_attribute, key)
        self.outside, self.owner, self.label, self.is_item = outside, owner, label, is_item
        self._original: Any = KEPT

    def initial(self) -> Any:
        """What a path that does not write it leaves there. Unless it is read, it needs no guard."""
        return self._original

    def original(self) -> Any:
        if self._original is KEPT:
            guards, owner, (key,) = self.outside.guards, self.source.name, self.key
            peek = _peek_item if self.is_item else _peek_attribute
            real, known = peek(self.owner, key), guards.constant(key)
            peeked = f"{guards.constant(peek)}({owner}, {known})"
            if real is ABSENT:
                is_dict = self.is_item and isinstance(self.owner, dict)
                absent = f"{known} not in {owner}" if is_dict else f"{peeked} is {guards.constant(ABSENT)}"
                guards.require(absent, f"`{self.label}` does not exist")
                self._original = ABSENT
                return ABSENT
            # Plain syntax is faster, but would run `__missing__` or `__getattr__` once the value is gone.
            hooked = hasattr(type(self.owner), "__missing__" if self.is_item else "__getattr__")
            plain = f"{owner}[{known}]" if self.is_item else guards.attribute(owner, key)
            self._original = self.outside.adopt(real, guards.read(peeked if hooked else plain, self.label))
        return self._original


class Shadow(Place):
    """A container's private copy, or with `_extend`, only the items appended to it."""

    def __init__(self, source: Source, apply: Callable[..., None], value: Any) -> None:
        super().__init__(source, apply)
        self.value = value
        self._initial = contents_of(value)

    def initial(self) -> Contents:
        return self._initial


class Outside:
    def __init__(self, capture: Capture) -> None:
        self.capture, self.guards = capture, capture.guards
        # By the id of a real object: the object, which keeps its id alive, and how guards reach it.
        self._sources: dict[int, tuple[Any, Source]] = {}
        self.stand_ins: dict[int, Any] = {}
        # By the id of a traced array or tensor that stands for a real one.
        self.stood_for: dict[int, Source] = {}
        self._slots: dict[tuple[int, bool, Any], Slot] = {}
        self._shadows: dict[int, Shadow] = {}
        self._tails: dict[int, Shadow] = {}
        self.written: dict[Place, None] = {}
        # Objects of these types must stay distinct from each other for the program to be right.
        self._told_apart: set[type] = set()
        self._constants: set[int] = set()

    def owns(self, value: Any) -> bool:
        return id(value) in self._sources

    def objects(self) -> list[Any]:
        return [real for real, _ in self._sources.values()]

    def source_of(self, value: Any, label: str | None = None) -> Source:
        """Classes, modules and the like, once pinned by a guard, are reached as constants."""
        if id(value) not in self._sources:
            label = label or getattr(value, "__name__", type(value).__name__)
            self._sources[id(value)] = value, Source(self.guards.constant(value), str(label))
            self._constants.add(id(value))
        return self._sources[id(value)][1]

    def object_with_id(self, identity: int) -> Any:
        return self._sources[identity][0]

    def declare(self, value: Any, expression: str) -> None:
        self._sources[id(value)] = value, Source(expression, type(value).__name__)

    def adopt(self, real: Any, source: Source, *, is_argument: bool = False) -> Any:
        """Guard what the traced code can learn from `real` unseen, and give what it holds instead."""
        guards, inputs, kind = self.guards, self.capture.inputs, type(real)
        if real is None or kind is bool or isinstance(real, enum.Enum):
            guards.require_same(source, real)
            return real
        if kind in (int, float, complex):
            return inputs.number(real, source, is_argument=is_argument)
        if isinstance(real, np.generic) and holds_numbers(real.dtype):
            return inputs.scalar(real, source, is_argument=is_argument)
        if isinstance(real, tuple) and not getattr(real, "__dict__", None) and _is_plain_tuple(kind):
            return self._adopt_tuple(real, source, is_argument)
        if is_atom(real):
            guards.require_equal(source, real)
            return real
        if kind is MethodType or (kind is BuiltinMethodType and _is_bound(real)):
            return self._adopt_method(real, source)
        if _is_pinned(real):
            guards.require_same(source, real)
            self.source_of(real, source.label)
            return real
        if id(real) in self._sources:
            earlier = self._sources[id(real)][1]
            guards.require(f"{source.name} is {earlier.name}", f"`{source.label}` is `{earlier.label}`")
            return self.stand_ins.get(id(real), real)
        self._sources[id(real)] = real, source
        if kind is np.ndarray and holds_numbers(real.dtype):
            return self._stand_in(real, source, inputs.array(real, source))
        guards.require_type(source, kind)
        if is_tensor(real):
            return self._stand_in(real, source, tensors.adopt(real, source))
        if kind is np.ndarray:
            same_dtype = f"{source.name}.dtype == {guards.constant(real.dtype)}"
            guards.require(same_dtype, f"`{source.label}` has dtype {real.dtype}")
        return real

    def _stand_in(self, real: Any, source: Source, traced: Any) -> Any:
        self.stand_ins[id(real)] = traced
        self.stood_for[id(traced)] = source
        return traced

    def _adopt_tuple(self, real: tuple[Any, ...], source: Source, is_argument: bool) -> tuple[Any, ...]:
        self._check_size(real, source)
        self.guards.require_type(source, type(real))
        self.guards.require(f"len({source.name}) == {len(real)}", f"`{source.label}` has length {len(real)}")
        sources = (self.guards.read(f"{source.name}[{k}]", f"{source.label}[{k}]") for k in range(len(real)))
        pairs = zip(real, sources, strict=True)
        return same_kind_tuple(real, [self.adopt(*pair, is_argument=is_argument) for pair in pairs])

    def _adopt_method(self, real: Any, source: Source) -> Any:
        guards = self.guards
        receiver = self.adopt(real.__self__, guards.read(f"{source.name}.__self__", _owner(source)))
        if type(real) is MethodType:
            guards.require_type(source, MethodType)
            function = self.adopt(real.__func__, guards.read(f"{source.name}.__func__", source.label))
            return MethodType(function, receiver)
        guards.require_type(source, BuiltinMethodType)
        guards.require_equal(guards.read(f"{source.name}.__name__", source.label), real.__name__)
        return attributes.get(receiver, real.__name__)

    def enter_function(self, function: FunctionType) -> None:
        """Guard the code of an outside function that is about to run, and make its cells known."""
        guards, source = self.guards, self.source_of(function)
        same_code = f"{source.name}.__code__ is {guards.constant(function.__code__)}"
        guards.require(same_code, f"`{source.label}` has the same code")
        if id(function) not in self._constants:
            same_module = f"{source.name}.__globals__ is {guards.constant(function.__globals__)}"
            guards.require(same_module, f"`{source.label}` is from the same module")
        if function.__closure__ and (id(function), False, "__closure__") not in self._slots:
            self.slot(function, "__closure__")
            cells = zip(function.__code__.co_freevars, function.__closure__, strict=True)
            for position, (name, cell) in enumerate(cells):
                if id(function) in self._constants and not self.owns(cell):
                    self.source_of(cell, name)
                else:
                    self.adopt(cell, guards.read(f"{source.name}.__closure__[{position}]", name))

    def slot(self, owner: Any, key: Any, label: str | None = None, *, is_item: bool = False) -> Slot:
        identity = id(owner), is_item, key
        if identity not in self._slots:
            known = self.source_of(owner).label
            label = label or (f"{known}[{key!r}]" if is_item else f"{known}.{key}")
            self._slots[identity] = Slot(self, owner, key, label, is_item)
        return self._slots[identity]

    def written_slot(self, owner: Any, name: str) -> Slot | None:
        slot = self._slots.get((id(owner), False, name))
        return slot if slot in self.written else None

    def note_written(self, owner: Any, place: Place) -> None:
        self.written[place] = None
        self.tell_apart(owner)

    def tell_apart(self, value: Any) -> None:
        self._told_apart.add(type(value))

    def is_opened(self, container: Any) -> bool:
        return id(container) in self._shadows or id(container) in self.capture.plan.opened_lists

    def before_reading(self, container: Any) -> None:
        if id(container) in self._tails:
            self.capture.plan.opened_lists.add(id(container))
            end(Restart())

    def tail(self, items: list[Any]) -> Shadow:
        """What is appended to a list that is never read. Its length then needs no guard."""
        if id(items) not in self._tails:
            if any(owner == id(items) for owner, _, _ in self._slots):
                self.capture.plan.opened_lists.add(id(items))
                end(Restart())
            self._tails[id(items)] = Shadow(self.source_of(items), _extend, [])
        return self._tails[id(items)]

    def shadow(self, container: Any) -> Shadow:
        if id(container) not in self._shadows:
            self.before_reading(container)
            source = self.source_of(container)
            self._check_size(container, source)
            self._shadows[id(container)] = Shadow(source, _refill, self._copy(container, source))
        return self._shadows[id(container)]

    def _copy(self, container: Any, source: Source) -> Any:
        guards, kind = self.guards, type(container)
        assert kind in CONTAINERS
        private = copy.copy(container)
        if kind in MAPPINGS or kind is set:
            keys = tuple(container)
            if not all(is_atom(key) or _is_pinned(key) for key in keys):
                refuse(f"`{source.label}` has keys that are not plain constants", final=True)
            guards.require_equal(guards.read(f"tuple({source.name})", f"list({source.label})"), keys)
        else:
            keys = tuple(range(len(container)))
            guards.require(f"len({source.name}) == {len(keys)}", f"`{source.label}` has length {len(keys)}")
        if kind is not set:
            for key in keys:
                private[key] = self.slot(container, key, is_item=True).original()
        for setting in ("maxlen", "default_factory"):
            if hasattr(container, setting):
                self.slot(container, setting).original()
        return private

    def _check_size(self, container: Any, source: Source) -> None:
        if len(container) > LARGEST_CONTAINER:
            cause = f"`{source.label}` has more than {LARGEST_CONTAINER:,} items"
            refuse(cause, "Pass it as an array.", final=True)

    def finish(self) -> None:
        """Objects that were different now must be different in later calls too."""
        groups: dict[type, list[Source]] = defaultdict(list)
        for real, source in self._sources.values():
            if type(real) in self._told_apart:
                groups[type(real)].append(source)
        for kind, sources in groups.items():
            if len(sources) > 1 and any(source.name not in self.guards.namespace for source in sources):
                ids = ", ".join(f"id({source.name})" for source in sources)
                meaning = f"the {kind.__name__} objects that it uses are all different"
                self.guards.require(f"len({{{ids}}}) == {len(sources)}", meaning)


def _owner(source: Source) -> str:
    return source.label.rpartition(".")[0] or "self"


def _is_bound(method: Any) -> bool:
    """The `__self__` of a function from an extension module may be some record of its own."""
    owner = method.__self__
    return owner is not None and not isinstance(owner, ModuleType | type) and hasattr(owner, method.__name__)


def _is_plain_tuple(kind: type) -> bool:
    return builtin_base(kind) is tuple


def _is_pinned(value: Any) -> bool:
    """Guarded by identity. Other objects are guarded by what is read, so that a cache holds none alive."""
    if isinstance(value, FunctionType):
        return "<locals>" not in value.__code__.co_qualname or calls.is_trusted(value)
    if isinstance(value, type | ModuleType) or calls.is_numpy_helper(value):
        return True
    is_builtin = builtin_base(type(value)) is type(value)
    return is_builtin and callable(value) and not isinstance(value, functools.partial)
