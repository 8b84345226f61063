"""A list whose items differ in size, packed into one array of int64 words.

The words are: how many items there are, how many the table has room for, the table, and the records.
A row of the table gives a record's place and length. A record is an item's sizes and then its elements.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from dy2st.runtime.backends.native.llvm import I64, PTR, Builder, Index, Value
from dy2st.runtime.backends.native.support import blocks
from dy2st.runtime.backends.native.support.library import SupportLibrary
from dy2st.runtime.ir import ArrayType

LIBRARY = SupportLibrary()
COUNT, ROOM, TABLE = range(3)
ROW_WORDS = 2


def row(position: Index) -> Index:
    return position * ROW_WORDS + TABLE


@LIBRARY.routine(I64, PTR, I64, I64, I64)
def put_record(b: Builder, slot: Value, used: Value, position: Value, length: Value) -> Value:
    """Make the last `length` words the record of an item, old or new. Gives the words now used, or -1."""
    old, end = b.load(PTR, slot), b.variable(used)
    count = b.load(I64, old, COUNT)
    with b.if_((position >= b.load(I64, old, ROOM)) | ((used + length) * 8 > b.load(I64, slot, 1))):
        # Move the live records to a block with as much again to spare, and leave the dead ones.
        room, live = count * 2 + 4, b.variable(length)
        for item in b.range(0, count):
            live.set(live.get() + b.load(I64, old, row(item) + 1))
        new = blocks.take_block(b, (row(room) + live.get() * 2) * 8)
        with b.if_(new.eq(0)):
            b.call_external("PyErr_NoMemory", PTR)
            b.ret(b.const(I64, -1))
        b.zero_bytes(new, row(room) * 8)
        b.store(room, new, ROOM)
        end.set(row(room))
        for item in b.range(0, count):
            place, words = b.load(I64, old, row(item)), b.load(I64, old, row(item) + 1)
            b.copy_bytes(b.offset(new, I64, end.get()), b.offset(old, I64, place), words * 8)
            b.store(end.get(), new, row(item))
            b.store(words, new, row(item) + 1)
            end.set(end.get() + words)
        blocks.drop_block(b, old)
        blocks.fill_slot(b, slot, new)
    packed = b.load(PTR, slot)
    b.store(b.intrinsic("smax", count, position + 1), packed, COUNT)
    b.store(end.get(), packed, row(position))
    b.store(length, packed, row(position) + 1)
    return end.get() + length


def pack(items: Sequence[np.ndarray[Any, Any]]) -> np.ndarray[Any, Any]:
    lengths = [item.ndim + -(-item.nbytes // 8) for item in items]
    place = TABLE + ROW_WORDS * len(items)
    words = np.zeros(place + sum(lengths), np.int64)
    words[:TABLE] = len(items)
    for position, (item, length) in enumerate(zip(items, lengths, strict=True)):
        words[TABLE + ROW_WORDS * position :][:ROW_WORDS] = place, length
        words[place : place + item.ndim] = item.shape
        np.ndarray(item.shape, item.dtype, words, (place + item.ndim) * 8)[...] = item
        place += length
    return words


def unpack(words: np.ndarray[Any, Any], item: ArrayType) -> list[np.ndarray[Any, Any]]:
    places = words[TABLE::ROW_WORDS][: words[COUNT]].tolist()
    shapes = [words[place : place + item.ndim].tolist() for place in places]
    return [
        np.ndarray(shape, item.dtype, words, (place + item.ndim) * 8).copy()
        for place, shape in zip(places, shapes, strict=True)
    ]
