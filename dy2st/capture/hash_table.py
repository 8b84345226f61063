"""A hash table in the program. Its slots are rows of an int64 array: an entry's number, and then its key."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from dy2st.runtime import ops
from dy2st.runtime.ir import INDEX, constant
from dy2st.runtime.ops import Array
from dy2st.runtime.tracing import LoopScope, current_scope, emit_if, value_of, wrap

EMPTY, REMOVED = -1, -2
FIRST_CAPACITY = 16
_PRIME, _MULTIPLIER = 2**31 - 1, 950_706_376


class HashTable:
    """Its fields are carried through branches and loops like those of the user's own objects."""

    # The length of the tuples that are its keys, or None if they are integers.
    width: int | None
    slots: Array
    # One item for each entry, in the order in which they came. Removing an entry only marks it.
    keys: list[Any]
    values: list[Any]
    is_live: list[Any]
    removed: Any
    # Removing members keeps a set's order, but where a new one goes is Python's own affair.
    is_in_order: Any


def empty_slots(capacity: Any, columns: int) -> Array:
    return ops.full([capacity, columns], EMPTY, np.int64)


def find_slot(slots: Array, parts: Sequence[Array]) -> Array:
    """Where the key with these int64 parts is, or where it would go. The capacity is a power of two."""
    mixed: Array = np.int64(0)
    for part in parts:
        mixed = (mixed + part % _PRIME) * _MULTIPLIER % _PRIME
    mask = ops.subtract(slots.shape[0], 1)
    body = LoopScope(current_scope())
    with body.entered():
        slot = wrap(body.carry(INDEX))
        differs: Array = np.False_
        for column, part in enumerate(parts, 1):
            differs = differs | (slots[slot, column] != part)
        goes_on = differs & (slots[slot, 0] != EMPTY)
        after = value_of(ops.astype(goes_on, np.int64) + slot & mask)
    (found,) = body.finish(None, constant(True), [value_of(mixed & mask)], value_of(goes_on), [after])
    return wrap(found)


def with_row(slots: Array, slot: Array, row: Sequence[Array]) -> Array:
    for column, number in enumerate(row):
        slots = ops.with_item(slots, (slot, column), number)
    return slots


def enlarged(slots: Array) -> Array:
    capacity, columns = slots.shape
    larger = value_of(empty_slots(capacity * 4, columns))
    body = LoopScope(current_scope())
    with body.entered():
        carried = body.carry(larger.type)
        row = [slots[wrap(body.trip), column] for column in range(columns)]
        is_used = value_of(row[0] >= 0)
        with body.child().entered() as moving:
            moved = value_of(with_row(wrap(carried), find_slot(wrap(carried), row[1:]), row))
        updated = emit_if(is_used, moving, body.child(), [(moved, carried)])
    return wrap(*body.finish(value_of(capacity), constant(True), [larger], constant(True), updated))
