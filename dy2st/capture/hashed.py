"""Dicts and sets whose keys are integers, or tuples of integers, that depend on the data.

Such a container holds one HashTable as its only key. It must get that form before the first branch or loop
that changes it, so when it turns out to need it later, we note the place and capture again.
"""

from __future__ import annotations

import collections
import functools
import itertools
import sys
from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager
from types import FrameType, NoneType
from typing import Any

import numpy as np

from dy2st.capture import branches, calls, containers, gaps, hash_table, iteration, loops, operators, runs
from dy2st.capture.errors import Restart
from dy2st.capture.hash_table import HashTable
from dy2st.capture.session import current, end, refuse
from dy2st.capture.state import DICT_VIEWS, State
from dy2st.capture.values import ABSENT, Choice, is_symbolic, put_all, python_type, settings_of
from dy2st.jst import Each, Element, Variables, When
from dy2st.runtime import ops
from dy2st.runtime.ops import Array
from dy2st.runtime.tracing import Traced, wrap
from dy2st.runtime.tracing.number import check_range

KINDS: tuple[type, ...] = (dict, collections.defaultdict, collections.Counter, set)
_INTEGERS = (np.signedinteger, np.uint8, np.uint16, np.uint32)
USE_AN_ARRAY = "Index an array instead."


def table_of(container: Any) -> HashTable | None:
    """For a dict, one of its views, or a set."""
    if not current().has_hash_tables:
        return None
    keys = container.mapping if type(container) in DICT_VIEWS and hasattr(container, "mapping") else container
    if (keys is container and type(container) not in KINDS) or len(keys) != 1:
        return None
    (key,) = keys
    return key if type(key) is HashTable else None


def _alternatives(key: Any) -> Iterator[Any]:
    if type(key) is Choice:
        for position in current().facts.possible(key):
            yield from _alternatives(key.alternatives[position])
    else:
        yield key


def _is_integer(key: Any) -> bool:
    kinds = map(python_type, _alternatives(key))
    is_huge = type(key) is int and abs(key) >= 2**63
    return not is_huge and all(kind is int or issubclass(kind, _INTEGERS) for kind in kinds)


def _is_fit(key: Any) -> bool:
    return all(
        all(map(_is_integer, own)) if type(own) is tuple else _is_integer(own) for own in _alternatives(key)
    )


def _widths(key: Any) -> set[int | None]:
    return {len(own) if type(own) is tuple else None for own in _alternatives(key)}


def _install(container: Any, **fields: Any) -> HashTable:
    capture, table = current(), HashTable()
    capture.has_hash_tables, capture.instances[id(table)] = True, table
    vars(table).update(fields)
    container.clear()
    put_all(container, {table: None})
    return table


def _convert(container: Any, width: int | None) -> None:
    """It stays as it is if the keys that it has are of another kind."""
    pairs = dict.fromkeys(container) if type(container) is set else dict(container)
    if all(_is_fit(key) and _widths(key) == {width} and not gaps.is_gap(x) for key, x in pairs.items()):
        slots = ops.copy(
            hash_table.empty_slots(hash_table.FIRST_CAPACITY, 1 + (1 if width is None else width))
        )
        table = _install(
            container, width=width, slots=slots, keys=[], values=[], is_live=[], removed=0, is_in_order=True
        )
        entries = tuple(pairs) if type(container) is set else tuple(pairs.items())
        loops.for_loop(entries, lambda x: put(table, *((x, None) if type(container) is set else x)))


def copy_into(new: Any, table: HashTable) -> Any:
    _install(new, **{name: list(x) if type(x) is list else x for name, x in vars(table).items()})
    return new


def _site(frame: FrameType | None) -> Hashable:
    """Names a branch or loop by the calls that lead to it, which are the same in every attempt."""
    lines = []
    while frame is not None and frame.f_globals.get("__name__") != f"{__package__}.attempts":
        lines.append((frame.f_code, frame.f_lineno))
        frame = frame.f_back
    return tuple(lines)


@contextmanager
def snapshot(roots: list[Any], variables: Variables | None) -> Iterator[State]:
    """The State for a branch or loop, after converting the containers that an earlier attempt has named."""
    capture, state, caller = current(), State(roots, variables), sys._getframe(3)
    if capture.plan.hashed_at and (widths := capture.plan.hashed_at.get(_site(caller))):
        for number, container in enumerate(_candidates(state)):
            if number in widths and table_of(container) is None:
                _convert(container, widths[number])
        state = State(roots, variables)
    capture.open_states.append((caller, state))
    try:
        yield state
    finally:
        capture.open_states.pop()


def _candidates(state: State) -> list[Any]:
    return [holder for holder in state.holders.values() if type(holder) in KINDS]


def table_for(container: Any, key: Any) -> HashTable | None:
    """The table, if the container has one or needs one in order to be changed at this key."""
    if (table := table_of(container)) is not None:
        return table
    parts = key if type(key) is tuple else (key,)
    capture = current()
    if type(container) not in KINDS or not any(map(is_symbolic, parts)) or not _is_fit(key):
        return None
    if capture.outside.owns(container) or id(container) in capture.frozen or not capture.plan.allows_hashing:
        return None
    for part in parts:
        if isinstance(part, Traced) and not capture.plan.hashed_at:
            loops.prefer_constant(part)
    width = _widths(key).pop()
    for caller, state in capture.open_states:
        if id(container) in state.holders:
            number = [holder is container for holder in _candidates(state)].index(True)
            widths = capture.plan.hashed_at.setdefault(_site(caller), {})
            if number in widths:
                return None
            widths[number] = width
            capture.plan.unrolled_sites.clear()
            end(Restart())
    _convert(container, width)
    return table_of(container)


def _locate(table: HashTable, key: Any) -> tuple[Array, list[Array]]:
    """The key's slot, and its parts."""
    if not _is_fit(key) or type(table.width) not in (int, NoneType) or _widths(key) != {table.width}:
        refuse("the keys of a dict or set depend on the data, and are not all alike integers", USE_AN_ARRAY)

    def parts_of(own: Any) -> tuple[Array, ...]:
        parts = own if type(own) is tuple else (own,)
        return tuple(branches.choose(part, lambda x: calls.call(np.int64, x)) for part in parts)

    parts = list(branches.choose(key, parts_of))
    if type(table.slots) is Choice:  # Where arrays keep their identity, these are told apart too.
        table.slots = branches.choose(table.slots, lambda slots: wrap(slots.value))
    return hash_table.find_slot(table.slots, parts), parts


def look_up(table: HashTable, key: Any, absent: Callable[[], Any], present: Callable[[Any], Any]) -> Any:
    entry = table.slots[_locate(table, key)[0], 0]
    return branches.branch(entry >= 0, lambda: present(operators.get_item(table.values, entry)), absent)


def length(table: HashTable) -> Any:
    return containers.length(table.keys) - table.removed


def _missing(key: Any) -> None:
    raise KeyError(key)


def pop(table: HashTable, key: Any, default: Any = ABSENT, /) -> Any:
    slot, _ = _locate(table, key)
    entry = table.slots[slot, 0]

    def take() -> Any:
        operators.set_item(table.is_live, entry, False)
        table.slots = hash_table.with_row(table.slots, slot, [hash_table.REMOVED])
        table.removed += 1
        return operators.get_item(table.values, entry)

    return branches.branch(entry >= 0, take, lambda: _missing(key) if default is ABSENT else default)


def put(table: HashTable, key: Any, value: Any) -> None:
    slot, parts = _locate(table, key)
    entry = table.slots[slot, 0]

    def enlarge() -> None:
        table.slots = hash_table.enlarged(table.slots)

    def insert() -> None:
        count = containers.length(table.keys)
        table.slots = hash_table.with_row(table.slots, slot, [count, *parts])
        for column, item in ((table.keys, key), (table.values, value), (table.is_live, True)):
            runs.append(column, item)
        branches.branch(ops.greater(count, table.slots.shape[0] // 2), enlarge, lambda: None)

    branches.branch(entry >= 0, lambda: operators.set_item(table.values, entry, value), insert)


def _add(table: HashTable, member: Any) -> None:
    table.is_in_order = False
    put(table, member, None)


def _set_default(table: HashTable, key: Any, default: Any = None, /) -> Any:
    def store() -> Any:
        put(table, key, default)
        return default

    return look_up(table, key, store, lambda value: value)


_METHODS: dict[tuple[bool, str], Callable[..., Any]] = {
    (True, "add"): _add,
    (True, "remove"): lambda table, member, /: pop(table, member),
    (True, "discard"): lambda table, member, /: pop(table, member, None),
    (False, "pop"): pop,
    (False, "setdefault"): _set_default,
}


def method(container: Any, name: str, args: tuple[Any, ...]) -> Callable[..., Any] | None:
    """What carries out this call of a method, if the container is hashed or the call makes it so."""
    if type(container) is not set and name in ("keys", "values", "items") and table_of(container):
        return getattr(container, name)  # type: ignore[no-any-return]
    if name == "copy" and type(container) is not set and (own := table_of(container)):
        return functools.partial(copy_into, type(container)(*settings_of(container)), own)
    model = _METHODS.get((type(container) is set, name))
    table = table_for(container, args[0]) if model and args else None
    if model is None or table is None:
        return None
    containers.require_unfrozen(container)
    return lambda *own: model(table, *own)


def items(container: Any, table: HashTable, *, in_any_order: bool = False) -> iteration.Cursor:
    """An iterator over the dict, its view or the set."""
    if not in_any_order and table.is_in_order is not True:
        refuse(
            "the data adds to a set, and so decides the order of a loop over it", "Loop over `sorted(...)`."
        )
    kind, count, removed = type(container).__name__, containers.length(table.keys), table.removed

    def item(entry: Any) -> Element:
        if kind.endswith("items"):
            return Element((operators.get_item(table.keys, entry), operators.get_item(table.values, entry)))
        return Element(operators.get_item(table.values if kind.endswith("values") else table.keys, entry))

    def step(entry: Any) -> When:
        is_same = (containers.length(table.keys) == count) & (table.removed == removed)
        check_range(is_same, "a dict or set changes size while a loop runs over it")
        return When(
            entry < count, lambda: When(operators.get_item(table.is_live, entry), lambda: item(entry))
        )

    # The last step only checks, as Python does when it is asked for one more item.
    return iteration.LazyGenerator(Each(iteration.iterate(calls.call(range, count + 1)), step))


def set_of(iterable: Any) -> set[Any]:
    members: set[Any] = set()
    loops.for_loop(iterable, lambda item: containers.call_method(members, "add", (item,), {}))
    return members


def live_entries(keys: list[Any], values: list[Any], is_live: list[bool]) -> dict[Any, Any]:
    """From a table's real lists."""
    return dict(itertools.compress(zip(keys, values, strict=True), is_live))
