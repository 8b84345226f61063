"""A template is a Python value with holes for what depends on the data.

Where paths meet, their templates are joined (`meetings`). The joined template then takes each value apart
into IR values (`slots.flatten`) and puts the result together.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import cached_property
from types import MethodType
from typing import Any

import numpy as np

from dy2st.capture import tensor_values
from dy2st.capture.guards import same_constant
from dy2st.capture.hash_table import HashTable
from dy2st.capture.session import current, refuse
from dy2st.capture.state import Contents, contents_of, fill, is_mutable
from dy2st.capture.values import (
    CONTAINERS,
    TABLES,
    LongTuple,
    Text,
    TracedRange,
    as_tuple,
    builtin_base,
    is_atom,
    settings_of,
)
from dy2st.jst import UndefinedVar
from dy2st.runtime import ops
from dy2st.runtime.ir import INDEX, ArrayType, ListType, Type
from dy2st.runtime.records import dataclass
from dy2st.runtime.tracing import Storage
from dy2st.runtime.tracing.storage import Layout

SIMPLIFY_IT = "Give it one form on every path, or move this code out of the function."


class Template:
    @property
    def types(self) -> tuple[Type, ...]:
        """One for each hole."""
        return ()


@dataclass(frozen=True)
class Unread(Template):
    """Nothing reads the value on this path, so it joins with anything."""


@dataclass(frozen=True, eq=False)
class Known(Template):
    """The same object whatever the data."""

    value: Any

    def __eq__(self, other: object) -> bool:
        return type(other) is Known and is_same(self.value, other.value)

    def __hash__(self) -> int:
        return hash(type(self.value))


@dataclass(frozen=True)
class Scalar(Template):
    dtype: np.dtype[Any]
    is_python: bool

    @property
    def types(self) -> tuple[Type, ...]:
        return (ArrayType((), self.dtype),)


@dataclass(frozen=True)
class Copied(Template):
    """An array passed by value, with its identity. Links between storages notice if that is not enough."""

    type: ArrayType
    layout: Layout
    writeable: bool
    # The hole has its axes in the layout's order, which spares moving the elements in and out.
    is_turned: bool

    @property
    def types(self) -> tuple[Type, ...]:
        if not self.is_turned:
            return self.type, INDEX
        shape = tuple(self.type.shape[axis] for axis in self.layout.order or ())
        return ArrayType(shape, self.type.dtype), INDEX


@dataclass(frozen=True)
class Viewed(Template):
    """An array passed by reference: a view of a storage that all paths share."""

    storage: Storage
    path: ops.Path
    operand_types: tuple[Type, ...]

    @property
    def types(self) -> tuple[Type, ...]:
        """The view's operands, and then its identity."""
        return self.operand_types + (INDEX,) * bool(self.path)


@dataclass(frozen=True)
class Node(Template):
    """A value made of parts. `assemble(form, parts)` makes one."""

    assemble: Callable[[Any, list[Any]], Any]
    form: Any
    parts: tuple[Template, ...]
    # It may be an item of a Run, so it must not change. One more hole then holds its identity.
    is_frozen: bool = False

    @cached_property
    def types(self) -> tuple[Type, ...]:
        return (*(type for part in self.parts for type in part.types), *[INDEX] * self.is_frozen)


@dataclass(frozen=True)
class Repeated(Template):
    """The contents of a list, as a Run."""

    item: Template
    length: Template

    @cached_property
    def types(self) -> tuple[Type, ...]:
        items = [type for type in self.item.types if isinstance(type, ArrayType)]
        if len(items) < len(self.item.types):
            refuse("a list whose length depends on the data holds another such list", SIMPLIFY_IT)
        return (*self.length.types, *map(ListType, items))


@dataclass(frozen=True)
class Either(Template):
    """A Choice. The first hole is its tag; alternatives share the others where their types allow."""

    members: tuple[Template, ...]

    @cached_property
    def layout(self) -> tuple[tuple[Type, ...], list[list[int]]]:
        types: list[Type] = [INDEX]
        places = []
        for member in self.members:
            free: dict[Type, list[int]] = {}
            for place in reversed(range(1, len(types))):
                free.setdefault(types[place], []).append(place)
            own = []
            for type in member.types:
                if not free.get(type):
                    free[type] = [len(types)]
                    types.append(type)
                own.append(free[type].pop())
            places.append(own)
        return tuple(types), places

    @property
    def types(self) -> tuple[Type, ...]:
        return self.layout[0]


def is_same(a: Any, b: Any) -> bool:
    if type(a) is UndefinedVar:
        return type(b) is UndefinedVar
    return a is b or (is_atom(a) and same_constant(a, b))


def assemble_holder(form: Any, parts: list[Any]) -> Any:
    kind, *settings = form
    if kind in CONTAINERS:
        holder = kind(*settings)
    else:
        base: Any = builtin_base(kind)
        holder = base.__new__(kind)
        current().instances[id(holder)] = holder
    fill(holder, parts[0])
    return holder


def _assemble_tuple(form: Any, parts: list[Any]) -> Any:
    return tuple.__new__(form, parts)


def assemble_long_tuple(form: Any, parts: list[Any]) -> Any:
    return as_tuple(list(parts[0].values))


def _assemble_call(form: Any, parts: list[Any]) -> Any:
    return form(*parts)


def _assemble_text(form: Any, parts: list[Any]) -> Any:
    return Text(form, tuple(parts))


def assemble_contents(form: Any, parts: list[Any]) -> Any:
    kind, keys = form
    return Contents(kind, tuple(key.value for key in keys), tuple(parts))


def assemble_hashed(kind: Any, parts: list[Any]) -> Any:
    return Contents(kind, tuple(parts), () if kind is set else (None,))


def take_apart(value: Any) -> tuple[Callable[[Any, list[Any]], Any], Any, tuple[Any, ...]] | None:
    kind = type(value)
    if isinstance(value, tuple) and not current().outside.owns(value):
        return _assemble_tuple, kind, tuple(value)
    if kind is Contents and value.keys and type(value.keys[0]) is HashTable:
        return assemble_hashed, value.kind, value.keys
    if kind is Contents:
        return assemble_contents, (value.kind, tuple(map(Known, value.keys))), value.values
    if kind is slice or kind is TracedRange:
        return _assemble_call, kind, (value.start, value.stop, value.step)
    if kind is LongTuple:
        return assemble_long_tuple, None, (Contents(list, (), (value.run,)),)
    if kind in TABLES:
        return _assemble_call, kind, tuple(vars(value).values())
    if kind is MethodType:
        return _assemble_call, kind, (value.__func__, value.__self__)
    if kind is Text:
        return _assemble_text, value.function, value.arguments
    if tensor_values.is_tensor(value):
        return tensor_values.assemble, *tensor_values.take_apart(value)
    if is_mutable(value):
        return assemble_holder, (kind, *settings_of(value)), (contents_of(value),)
    return None
