"""Long lists of lists of numbers, held as one flat list so that loops can index them.

A table can be read, written cell by cell, looped over and returned. Anything else is refused, and the
call is then captured again with ordinary lists.
"""

from __future__ import annotations

import itertools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from dy2st.capture import calls, containers, iteration, loops, numbers, operators, runs, templates
from dy2st.capture.errors import Restart
from dy2st.capture.session import current, end, refuse
from dy2st.capture.state import State
from dy2st.capture.values import ABSENT, FlatRow, FlatTable, is_atom, python_type, run_of
from dy2st.jst import Each
from dy2st.runtime import ops
from dy2st.runtime.tracing import TracedNumber

# A table of up to this many rows stays a list of lists.
MOST_PLAIN_ROWS = 16


class _Opaque(dict[Any, Any]):
    """Not a plain dict, which a loop's closure would expose as state to carry."""


def _holds_cells(row: Any) -> bool:
    if type(row) is not list:
        return False
    items = containers.contents(row)
    if run := run_of(items):
        return type(run.item) in (templates.Scalar, templates.Known)
    return all(is_atom(item) or getattr(item, "is_scalar", False) is True for item in items)


def _new_row_test(each: Each) -> Callable[[Any], bool]:
    """Tells whether an item is a list of cells that the comprehension has made, and nothing else holds."""
    capture, older = current(), _Opaque(State([each], None).holders)

    def is_new_row(row: Any) -> bool:
        if type(row) is not list or capture.outside.owns(row) or not row or not _holds_cells(row):
            return False
        return all(id(row) not in known for known in (older, capture.frozen, State([each], None).holders))

    return is_new_row


def _has_many_items(each: Each) -> bool:
    span = each.iterable.remaining_span()
    return span is not None and not (isinstance(count := span.length(), int) and count <= MOST_PLAIN_ROWS)


def comprehension(each: Each) -> Any:
    """The list that a comprehension makes. If its items turn out to be rows, we capture again."""
    capture, site = current(), each.body.__code__
    each = Each(iteration.iterate(each.iterable), each.body)
    if not capture.plan.allows_tables or not _has_many_items(each):
        return containers.list_of(iteration.LazyGenerator(each))
    if site in capture.plan.table_sites:
        return _from_comprehension(each)
    items: list[Any] = []
    is_new_row = _new_row_test(each)

    def add(item: Any) -> None:
        if is_new_row(item):
            capture.plan.table_sites.add(site)
            end(Restart())
        containers.append(items, item)

    loops.for_loop(iteration.LazyGenerator(each), add)
    return items


def _from_comprehension(each: Each) -> FlatTable:
    current().has_tables = True
    cells: list[Any] = []
    starts, widths, is_new_row = [0], _Opaque(), _new_row_test(each)

    def add(row: Any) -> None:
        if not is_new_row(row):
            refuse("the items of a comprehension are not all new lists of numbers")
        width = containers.length(row)
        widths[width if isinstance(width, int) else None] = True
        containers.extend(cells, row)
        containers.append(starts, containers.length(cells))

    loops.for_loop(iteration.LazyGenerator(each), add)
    width = next(iter(widths)) if len(widths) == 1 else None
    return FlatTable(cells, starts if width is None else None, containers.length(starts) - 1, width, False)


def of_rows(rows: Sequence[Any]) -> FlatTable | None:
    """A copy of a long list of lists, if they hold numbers of one type. They must not change from now on."""
    capture = current()
    if not capture.plan.allows_tables or len(rows) <= MOST_PLAIN_ROWS or not all(map(_holds_cells, rows)):
        return None
    contents = list(map(containers.contents, rows))
    cells = list(itertools.chain.from_iterable(contents))
    if any(map(run_of, contents)) or not runs.are_like_numbers(cells):
        return None
    capture.has_tables = True
    capture.frozen.update({id(holder): holder for holder in (cells, *rows)})
    starts = list(itertools.accumulate(map(len, contents), initial=0))
    return FlatTable(cells, starts, len(rows), None, True)


def _checked(index: Any, length: Any, message: str) -> Any:
    """The position, counted from the start."""
    index = numbers.index(index)
    ops.check((index < length) & (index >= -length), error=IndexError, message=message)
    if isinstance(index, int):
        return index + length if index < 0 else index
    return TracedNumber.of(ops.where(ops.less(index, 0), ops.add(index, length), index))


def _cell_position(row: FlatRow, index: Any, message: str) -> Any:
    # It lies within the list, so this needs no check for overflow.
    return TracedNumber.of(ops.add(row.start, _checked(index, row.length, message)))


def get(value: FlatTable | FlatRow, key: Any) -> Any:
    message = "list index out of range"
    if type(key) is slice:
        positions = operators.positions_of(key, value)
        return containers.list_of(calls.call(map, lambda position: get(value, position), positions))
    if not hasattr(python_type(key), "__index__"):
        refuse("a list is indexed by something other than an integer")
    if isinstance(value, FlatRow):
        return runs.get(value.table.cells, _cell_position(value, key, message))
    number = _checked(key, value.length, message)
    if value.starts is None:
        return FlatRow(value, number, TracedNumber.of(ops.multiply(number, value.width)), value.width)
    start, stop = (runs.get(value.starts, position) for position in (number, number + 1))
    return FlatRow(value, number, start, stop - start)


def put(value: FlatTable | FlatRow, key: Any, new: Any) -> None:
    if isinstance(value, FlatTable) or new is ABSENT or not hasattr(python_type(key), "__index__"):
        refuse("a row of a long list of lists is replaced or resized")
    position = _cell_position(value, key, "list assignment index out of range")
    operators.set_item(value.table.cells, position, new)


def for_numpy(value: FlatTable | FlatRow) -> list[Any]:
    """A list of numbers, or of arrays."""
    items: list[Any] = []
    containers.extend(items, value if isinstance(value, FlatRow) else calls.call(map, _as_array, value))
    return items


def _as_array(row: FlatRow) -> Any:
    return calls.call(np.array, row)


def rows_of(cells: list[Any], starts: list[int] | None, length: int, width: int) -> list[list[Any]]:
    """The real lists, from real cells."""
    bounds = starts or [row * width for row in range(length + 1)]
    return [cells[start:stop] for start, stop in itertools.pairwise(bounds)]
