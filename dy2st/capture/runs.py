"""Lists whose length, or whose indexing, depends on the data."""

from __future__ import annotations

import operator
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from dy2st.capture import branches, containers, loops, operators, slots, tables, templates, tensors
from dy2st.capture.failures import native
from dy2st.capture.meetings import MOST_ALTERNATIVES, Meeting
from dy2st.capture.session import current, refuse
from dy2st.capture.state import Contents
from dy2st.capture.tensor_values import is_tensor
from dy2st.capture.values import NUMBERS, Choice, Run, python_type, run_of
from dy2st.runtime import ops
from dy2st.runtime.ir import Value, constant
from dy2st.runtime.tracing import (
    TracedNumber,
    current_scope,
    value_of,
    wrap,
)

# A list up to this long is indexed by a branch for each item; a longer one becomes a Run.
MOST_BRANCHES = 8
# Loops over a string up to this long are unrolled, so that its letters stay constants.
LONGEST_SHORT_TEXT = 32


def _meeting() -> Meeting:
    return Meeting(current().site(), current_scope(), {}).items()


def _fitting(items: Sequence[Any], *new: Any) -> Run:
    """The items as a Run that can hold the new values too."""
    meeting, contents = _meeting(), Contents(list, (), tuple(items))
    template = meeting.repeated(meeting.describe(contents)).item
    for value in new:
        template = meeting.join(template, *meeting.describe_all([value]))
    templates.Repeated(template, templates.Unread()).types  # noqa: B018  (refuses a nested Run)
    return slots.recast(meeting, contents, template)


def _position(index: Any, length: Any, message: str) -> Value:
    ops.check(
        ops.logical_and(ops.less(index, length), ops.greater_equal(index, -length)),
        error=IndexError,
        message=message,
    )
    return value_of(ops.astype(index, np.int64))


def are_like_numbers(items: Sequence[Any]) -> bool:
    kinds = {Choice if type(item) is Choice else python_type(item) for item in items}
    return len(kinds) == 1 and issubclass(kinds.pop(), (*NUMBERS, np.number))


def is_long_table(items: Sequence[Any]) -> bool:
    """Many tuples with numbers of one type in each column, such as the edges of a graph."""
    if len(items) <= loops.FEW_TRIPS or not all(type(row) is tuple for row in items):
        return False
    return len(set(map(len, items))) == 1 and all(map(are_like_numbers, zip(*items, strict=True)))


def is_long_text(text: Any) -> bool:
    """A long string of so few letters that one Choice can stand for any of them."""
    return type(text) is str and len(text) > LONGEST_SHORT_TEXT and len(set(text)) <= MOST_ALTERNATIVES


def letter_at(text: str, index: Any) -> Any:
    letters = tuple(dict.fromkeys(text))
    position = wrap(_position(index, len(text), "string index out of range"))
    tag = ops.getitem(np.array(list(map(letters.index, text)), np.int64), position)
    return Choice(value_of(tag), letters) if len(letters) > 1 else letters[0]


def get(items: Sequence[Any], index: Any) -> Any:
    """`items[index]`, where the list is a Run or the integer index is traced."""
    message, run = f"{type(items).__name__} index out of range", run_of(items)
    if run is None:
        if isinstance(index, int):
            return native(operator.getitem, items, index)
        if is_long_table(items):
            return tuple(
                get(list(column) if type(items) is list else column, index)
                for column in zip(*items, strict=True)
            )
        is_numbers = are_like_numbers(items)
        if not is_numbers:
            loops.prefer_constant(index, tables.MOST_PLAIN_ROWS)
            if (flat := tables.of_rows(items)) is not None:
                return tables.get(flat, index)
            loops.prefer_constant(index)
        if not items:
            raise IndexError(message)
        position = wrap(_position(index, len(items), message))
        if is_numbers and all(type(item) in NUMBERS for item in items):
            table = np.array(items)
            if table.dtype == np.dtype(type(items[0])):
                return TracedNumber.of(ops.getitem(table, position))
        if len(items) <= MOST_BRANCHES or any(map(_is_object, items)):
            if len(items) > MOST_ALTERNATIVES:
                refuse("a long list of Python objects is indexed by the data", "Keep the values in an array.")
            return branches.choose(Choice(value_of(position % len(items)), tuple(items)), lambda item: item)
        run = _fitting(items)
    return slots.item_at(run, _position(index, run.length, message))


def _is_object(item: Any) -> bool:
    return not isinstance(item, tuple) and not hasattr(item, "dtype") and type(item) not in (*NUMBERS, Choice)


def _changed(run: Run, primitive: ops.Primitive, position: list[Value], *item: Any) -> Run:
    holder = slots.next_holder(run)
    rows = (
        [[value] for value in slots.item_values(_meeting(), run.item, item[0], holder)]
        if item
        else [[] for _ in run.lists]
    )
    emit = current_scope().emit
    lists = [
        emit(primitive, [items, *position, *row]).result for items, row in zip(run.lists, rows, strict=True)
    ]
    return replace(run, lists=tuple(lists), holder=holder)


def refill(items: Any, new: Sequence[Any]) -> None:
    items.clear()
    items.extend(new)


def insert(items: Any, index: Any, item: Any) -> None:
    whole = list(items)
    joined = operators.get_item(whole, slice(None, index))
    append(joined, item)
    containers.extend(joined, operators.get_item(whole, slice(index, None)))
    refill(items, joined)
    _trim(items, -1)


def _trim(items: Any, end: int) -> None:
    """A deque that has outgrown its `maxlen` loses the item at this end."""
    limit = getattr(items, "maxlen", None)

    def drop() -> None:
        pop(items, end)

    if limit is not None:
        branches.branch(containers.length(items) > limit, drop, lambda: None)


def append(items: Any, item: Any) -> None:
    run = _fitting(items, item)
    refill(items, [replace(_changed(run, ops.list_append, [], item), length=run.length + 1)])
    _trim(items, 0)


def put(items: list[Any], index: Any, item: Any) -> None:
    if run_of(items) is None and not all(
        type(old) in NUMBERS or getattr(old, "is_scalar", False) for old in items
    ):
        loops.prefer_constant(index)
    run = _fitting(items, item)
    position = _position(index, run.length, "list assignment index out of range")
    refill(items, [_changed(run, ops.list_set, [position], item)])


def pop(items: list[Any], index: Any = -1) -> Any:
    run = _fitting(items)
    ops.check(
        run.length != 0,
        error=IndexError,
        message=f"pop from {'empty list' if type(items) is list else 'an empty deque'}",
    )
    position = _position(index, run.length, "pop index out of range")
    item = slots.item_at(run, position)
    refill(items, [replace(_changed(run, ops.list_delete, [position]), length=run.length - 1)])
    return item


def settled(items: list[Any]) -> list[Any]:
    """The items one by one, for an operation that a Run does not have."""
    run = run_of(items)
    if run is None:
        return items
    if not isinstance(run.length, int):
        refuse(
            "this needs every item of a list whose length depends on the data",
            "Loop over the list, or make it an array with `np.stack`.",
        )
    return [slots.item_at(run, constant(position, np.int64)) for position in range(run.length)]


def as_arrays(items: list[Any]) -> Any:
    """A Run, in the form in which NumPy's functions take it."""
    run = run_of(items)
    assert run is not None
    if isinstance(run.length, int) and run.length <= MOST_BRANCHES:
        return settled(items)
    if not isinstance(run.item, templates.Scalar | templates.Copied) and not tensors.holds_tensors(run):
        run = _as_one_dtype(items)
    run.holder.note_read()
    return tensors.traced_list(run)


def _as_one_dtype(items: list[Any]) -> Run:
    """Convert each item as `np.array` would. That is sound only if they then agree in dtype and rank."""
    converted: list[Any] = []

    def add(item: Any) -> None:
        append(converted, branches.choose(item, _as_array))

    loops.for_loop(items, add)
    run = _fitting(converted)
    is_uniform = len(run.lists) > 0 and type(run.item) is not templates.Either
    if not is_uniform:
        refuse("a list whose length depends on the data holds items of different dtypes or ranks")
    return run


def _as_array(item: Any) -> Any:
    array = ops.stack_nested(containers.plain(item))
    return array if is_tensor(array) else ops.copy(array)
