"""Target lists, and `*items` in calls."""

from __future__ import annotations

import functools
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from dy2st.capture import (
    branches,
    calls,
    containers,
    effects,
    iteration,
    operators,
    texts,
)
from dy2st.capture.session import refuse
from dy2st.capture.values import (
    Choice,
    python_type,
)
from dy2st.jst.operations import unpacker
from dy2st.runtime import ops


def unpack(value: Any, before: int, after: int | None) -> Sequence[Any]:
    if type(value) is Choice:
        return branches.choose(value, lambda chosen: tuple(unpack(chosen, before, after)))  # type: ignore[no-any-return]
    kind = python_type(value)
    if not hasattr(kind, "__iter__") and not hasattr(kind, "__getitem__"):
        raise TypeError(f"cannot unpack non-iterable {kind.__name__} object")
    cursor = iteration.iterate(value)
    span = cursor.remaining_span()
    if span is not None and not isinstance(length := span.length(), int):
        least = before + (after or 0)
        if after is None:
            ops.check(
                length <= least, error=ValueError, message=f"too many values to unpack (expected {least})"
            )
        branches.branch(length < least, lambda: _too_few(least, after is not None, length), lambda: None)
        cursor.finish(exhausted=True)
        first = [span.at(position) for position in range(before)]
        if after is None:
            return first
        middle = iteration.SequenceCursor(
            list, iteration.Span(lambda: length - least, lambda k: span.at(k + before))
        )
        return [*first, containers.list_of(middle), *(span.at(length - after + k) for k in range(after))]
    return unpacker(before, after)(cursor)


def _too_few(least: int, has_star: bool, length: Any) -> None:
    expected = f"at least {least}" if has_star else least
    raise ValueError(
        texts.join([f"not enough values to unpack (expected {expected}, got ", texts.format(length), ")"])
    )


class Spread(NamedTuple):
    """Stands in a call's arguments for `*items`, where the data decides how many there are."""

    items: list[Any]


def arguments(value: Any) -> Iterator[Any]:
    cursor = iteration.iterate(value)
    span = cursor.remaining_span()
    if span is None or isinstance(span.length(), int):
        return cursor
    return iter([Spread(containers.list_of(cursor))])


def call_with_spread(function: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    items: list[Any] = []
    for arg in args:
        containers.extend(items, arg.items if type(arg) is Spread else [arg])
    if function is print:
        return effects.print_all(items, **kwargs)
    if function is zip and not kwargs:
        return iteration.iterate(branches.branch(items, lambda: _columns(items), lambda: ()))
    refuse("the data decides how many arguments this call has", "Pass the list itself.")


def _columns(rows: list[Any]) -> tuple[Any, ...]:
    width = containers.length(operators.get_item(rows, 0))
    if not isinstance(width, int):
        refuse("the data decides how many columns `zip` gives", "Use `np.stack`.")
    picks = [functools.partial(operators.get_item, key=column) for column in range(width)]
    return tuple(containers.tuple_of(calls.call(map, pick, rows)) for pick in picks)
