"""The kinds of value that traced code can hold, beyond the runtime's traced arrays and numbers."""

from __future__ import annotations

import collections
import enum
from collections.abc import Callable
from types import BuiltinFunctionType
from typing import TYPE_CHECKING, Any

import numpy as np

from dy2st.runtime.ir import Value
from dy2st.runtime.records import dataclass
from dy2st.runtime.tracing import Storage, Traced, TracedArray, TracedNumber

if TYPE_CHECKING:
    from dy2st.capture.templates import Template


class Marker(enum.Enum):
    ABSENT = "an attribute, item or variable that does not exist"
    KEPT = "outside state that this path has left alone"
    NOTHING = "no item so far"  # Not ABSENT, which in a closure's cell stands for an empty cell.


ABSENT, KEPT, NOTHING = Marker.ABSENT, Marker.KEPT, Marker.NOTHING

NUMBERS = (bool, int, float, complex)
SEQUENCES: tuple[type[Any], ...] = (list, collections.deque)
MAPPINGS: tuple[type[Any], ...] = (
    dict,
    collections.OrderedDict,
    collections.defaultdict,
    collections.Counter,
)
# Mutable containers whose methods we know. Their subclasses count as other objects.
CONTAINERS = (*SEQUENCES, *MAPPINGS, set)
_ATOMS = {*NUMBERS, str, bytes, range, type(None), type(...), type(NotImplemented)}
_HEAP_TYPE, _IMMUTABLE_TYPE = 1 << 9, 1 << 8


class Symbolic:
    """Stands for a Python object. Like Traced, it fails loudly wherever a real one is needed."""

    __slots__ = ()
    python_type: type


@dataclass(frozen=True, eq=False)
class Choice(Symbolic):
    """One of several values; the data decides which. Every operation on it becomes a branch."""

    tag: Value
    alternatives: tuple[Any, ...]


@dataclass(frozen=True, eq=False)
class Text(Symbolic):
    """The string `function(*arguments)`, whose arguments are known only at run time."""

    function: Callable[..., str]
    arguments: tuple[Any, ...]
    python_type = str


@dataclass(frozen=True, eq=False)
class TracedRange(Symbolic):
    start: Any
    stop: Any
    step: Any
    python_type = range


@dataclass(frozen=True, eq=False)
class Run:
    """Items whose number or order depends on the data. A real list holds one Run as its only item."""

    item: Template
    lists: tuple[Value, ...]  # one list of the IR for each slot of `item`
    length: int | TracedNumber
    holder: Storage  # stands for the memory of all the items


@dataclass(frozen=True, eq=False)
class LongTuple(Symbolic):
    """A tuple whose length depends on the data."""

    run: Run
    python_type = tuple


@dataclass(frozen=True, eq=False)
class FlatTable(Symbolic):
    """A list of lists, whose items lie one row after another in the list `cells`."""

    cells: list[Any]
    starts: list[Any] | None  # of each row, and the end of the last; None if all have one `width`
    length: Any
    width: int | None
    is_copy: bool  # of lists that exist as well
    python_type = list


@dataclass(frozen=True, eq=False)
class FlatRow(Symbolic):
    table: FlatTable
    number: Any
    start: Any
    length: Any
    python_type = list


TABLES = (FlatTable, FlatRow)


def as_tuple(items: list[Any]) -> Any:
    return LongTuple(run) if (run := run_of(items)) else tuple(items)


def run_of(items: Any) -> Run | None:
    if type(items) in SEQUENCES and len(items) == 1 and type(items[0]) is Run:
        return items[0]
    return None


def is_atom(value: Any) -> bool:
    """Immutable all the way down, and holding nothing traced."""
    kind = type(value)
    if kind in _ATOMS or isinstance(value, np.dtype | enum.Enum):
        return True
    if kind is slice:
        return all(map(is_atom, (value.start, value.stop, value.step)))
    if kind in (tuple, frozenset):
        return all(map(is_atom, value))
    return isinstance(value, np.generic) and kind is not np.void


def is_written_in_python(kind: type) -> bool:
    is_mutable = kind.__flags__ & _HEAP_TYPE and not kind.__flags__ & _IMMUTABLE_TYPE
    return bool(is_mutable) and type(vars(kind).get("__new__")) is not BuiltinFunctionType


def builtin_base(kind: type) -> type:
    """The class, not written in Python, that gives instances of `kind` their layout."""
    while is_written_in_python(kind):
        kind = kind.__base__ or object
    return kind


def settings_of(container: Any) -> list[Any]:
    """The arguments with which its type makes an empty container that acts the same."""
    if type(container) is collections.deque:
        return [(), container.maxlen]
    return [container.default_factory] if type(container) is collections.defaultdict else []


def put_all(container: Any, items: Any) -> None:
    """Add the items of a sequence, or of a mapping or its pairs. A Counter's own `update` would count."""
    if type(container) is collections.Counter:
        dict.update(container, items)
    else:
        (container.extend if type(container) in SEQUENCES else container.update)(items)


def python_type(value: Any) -> type:
    """The type that the undecorated function would see."""
    if isinstance(value, TracedArray | TracedNumber | Symbolic):
        return value.python_type
    return type(value)


def is_symbolic(value: Any) -> bool:
    return isinstance(value, Traced | Symbolic)


def same_kind_tuple(original: tuple[Any, ...], items: Any) -> tuple[Any, ...]:
    return tuple.__new__(type(original), items)


def stand_in(value: Any) -> Any:
    """A real value of the same types, to learn which error Python itself would raise."""
    if isinstance(value, TracedNumber):
        return value.python_type(1)
    if isinstance(value, TracedArray):
        array = np.ones([1 if size is None else size for size in value.static_shape], value.dtype)
        array.flags.writeable = value.writeable
        return array[()] if value.is_scalar else array
    if isinstance(value, Text):
        return "text"
    if isinstance(value, TracedRange):
        return range(1)
    if type(value) in (list, tuple):
        return type(value)(map(stand_in, value))
    if type(value) is slice:
        return slice(*stand_in((value.start, value.stop, value.step)))
    return value
