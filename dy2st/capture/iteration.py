"""Iterators. Where an iterator's items can be had by position, a loop over it can stay a loop."""

from __future__ import annotations

import contextlib
import inspect
import itertools
from collections.abc import Callable, Iterator, Sequence
from types import CodeType, GeneratorType
from typing import Any, NamedTuple, Self, cast

import numpy as np

from dy2st.capture import (
    attributes,
    branches,
    containers,
    hashed,
    loops,
    operators,
    runs,
    statements,
)
from dy2st.capture.errors import Refusal, Restart
from dy2st.capture.failures import native, pure
from dy2st.capture.session import current, refuse
from dy2st.capture.state import DICT_VIEWS
from dy2st.capture.tensor_values import is_tensor
from dy2st.capture.values import (
    MAPPINGS,
    SEQUENCES,
    TABLES,
    Choice,
    Symbolic,
    TracedRange,
    python_type,
    run_of,
)
from dy2st.jst import Each, Element, Variables, When
from dy2st.runtime import ops
from dy2st.runtime.numpy.methods import FlatView
from dy2st.runtime.tracing import TracedArray, TracedNumber, current_scope
from dy2st.transpiler import is_converted

Clause = Each | When | Element
# A list of numbers that is longer than this is looped over as an array would be.
LONGEST_UNROLLED_LIST = 16
_LEFT_UNFINISHED = "a generator with a `try` or `with` is left before its end"


class Span(NamedTuple):
    length: Callable[[], Any]
    at: Callable[[Any], Any]
    # Changes when the length does.
    version: Callable[[], Any] = lambda: None


class Cursor(Symbolic):
    """An iterator of traced code. Its position cannot be undone, so only its own scope may advance it."""

    def __init__(self, kind: type, children: Sequence[Cursor] = ()) -> None:
        self.python_type = kind
        self.children = tuple(children)
        self.scope = current_scope()
        self.is_exhausted = False
        self.is_lost = False

    def __iter__(self) -> Self:
        return self

    def __next__(self) -> Any:
        self.require_usable()
        if self.is_exhausted:
            raise StopIteration
        return self.pull()

    def require_usable(self) -> None:
        lent, scope = current().lent_cursors, current_scope()
        while scope is not self.scope and scope in lent and scope.parent is not None:
            lent[scope].append(self)
            scope = scope.parent
        if self.is_lost or scope is not self.scope:
            refuse(
                "how far an iterator has advanced depends on the data",
                "Make the iterator where it is used, or index a list or an array instead.",
            )

    def pull(self) -> Any:
        raise NotImplementedError

    def remaining_span(self) -> Span | None:
        return None

    def can_look_ahead(self) -> bool:
        """Whether taking items that the loop may never reach has no effect."""
        return all(child.can_look_ahead() for child in self.children)

    def finish(self, *, exhausted: bool) -> None:
        self.is_exhausted, self.is_lost = exhausted, not exhausted
        for child in self.children:
            child.finish(exhausted=exhausted and len(self.children) == 1)


class SequenceCursor(Cursor):
    def __init__(self, kind: type, span: Span, can_stage: Callable[[], bool] = lambda: True) -> None:
        super().__init__(kind)
        self.span, self.can_stage, self.position = span, can_stage, 0

    def pull(self) -> Any:
        length = self.span.length()
        if not isinstance(length, int):
            refuse("this needs each item of a sequence whose length depends on the data", "Use a `for` loop.")
        if self.position >= length:
            self.is_exhausted = True
            raise StopIteration
        self.position += 1
        return self.span.at(self.position - 1)

    def remaining_span(self) -> Span | None:
        self.require_usable()
        return None if self.is_exhausted or not self.can_stage() else self.rest()

    def rest(self) -> Span:
        span, skipped = self.span, self.position
        if not skipped:
            return span
        return Span(lambda: span.length() - skipped, lambda k: span.at(k + skipped), span.version)


class ForeignCursor(Cursor):
    """A real iterator, such as a generator. Taking an item may run the user's code."""

    def __init__(
        self, iterator: Iterator[Any], children: Sequence[Cursor] = (), *, is_pure: bool = False
    ) -> None:
        super().__init__(type(iterator), children)
        self.iterator, self.is_pure = iterator, is_pure
        if type(iterator) is GeneratorType and is_converted(iterator.gi_code):
            current().generators.append(iterator)

    def pull(self) -> Any:
        return native(next, self.iterator)

    def finish(self, *, exhausted: bool) -> None:
        if _cleans_up(self.iterator):
            refuse(_LEFT_UNFINISHED, "Move the `try` or `with` out of the generator.")
        super().finish(exhausted=exhausted)

    def can_look_ahead(self) -> bool:
        return self.is_pure and super().can_look_ahead()


def _cleans_up(iterator: Any) -> bool:
    """Whether closing this generator could run the user's code."""
    names = iterator.gi_code.co_names if type(iterator) is GeneratorType else ()
    return any(hook in names for hook in ("finalizing", "handling", "context"))


def require_generators_finished() -> None:
    """Python closes a generator when it is dropped, and we cannot tell when that would be."""
    if any(_cleans_up(generator) and generator.gi_suspended for generator in current().generators):
        refuse(_LEFT_UNFINISHED, "Take all of its items.")


def close_generators() -> None:
    """Now, while every hook raises. Later, their `finally` blocks would act on the real world."""
    capture = current()
    capture.ending = capture.ending or Restart()
    for generator in capture.generators:
        with contextlib.suppress(Exception, Refusal, Restart):
            generator.close()


class ZipCursor(Cursor):
    """`combine` of one item from each child: zip, enumerate and map."""

    def __init__(
        self, kind: type, children: Sequence[Cursor], combine: Callable[..., Any], strict: bool = False
    ):
        super().__init__(kind, children)
        self.combine = combine
        self.zipped = zip(*children, strict=strict)
        self.is_strict = strict

    def pull(self) -> Any:
        return self.combine(*native(next, self.zipped))

    def can_look_ahead(self) -> bool:
        may_raise = self.is_strict and not self._are_equally_long()
        return self.python_type is not map and not may_raise and super().can_look_ahead()

    def _sources(self) -> Iterator[Cursor]:
        for child in self.children:
            yield from child._sources() if isinstance(child, ZipCursor) else [child]

    def _are_equally_long(self) -> bool:
        left = [
            c.span.length() - c.position if isinstance(c, SequenceCursor) else None for c in self.children
        ]
        return all(type(count) is int and count == left[0] for count in left)

    def remaining_span(self) -> Span | None:
        self.require_usable()
        found = [child.remaining_span() for child in self.children]
        if None in found and any(span and not isinstance(span.length(), int) for span in found):
            # This loop cannot be unrolled, so even a short list must be indexed by its counter.
            found = [
                child.rest() if isinstance(child, SequenceCursor) and not child.is_exhausted else span
                for child, span in zip(self.children, found, strict=True)
            ]
        spans = tuple(span for span in found if span is not None)
        sources = list(self._sources())
        if self.is_exhausted or not spans or len(spans) < len(found) or len(set(sources)) < len(sources):
            return None
        lengths = [span.length() for span in spans if span.length is not _endless] or [_endless()]
        if self.is_strict and not self._are_equally_long():
            return None
        shortest = lengths[0]
        for other in lengths[1:]:
            shortest = TracedNumber.of(ops.minimum(shortest, other))
        return Span(
            lambda: shortest,
            lambda k: self.combine(*(span.at(k) for span in spans)),
            lambda: [span.version() for span in spans],
        )


def _endless() -> int:
    return ops.UNBOUNDED


class LazyGenerator(Cursor):
    """A generator expression. A loop that takes all of it runs its clauses as loops and branches."""

    def __init__(self, each: Each) -> None:
        super().__init__(GeneratorType)
        self.each = each
        self.items: Iterator[Any] | None = None

    @property
    def is_unstarted(self) -> bool:
        return self.items is None and not self.is_exhausted

    @property
    def is_simple(self) -> bool:
        """Whether it is the user's own, with one `for` and no `if`."""
        code = self.each.body.__code__ if inspect.isfunction(self.each.body) else None
        return (
            code is not None
            and is_converted(code)
            and not any(mentions(code, name) for name in ("When", "Each"))
        )

    def pull(self) -> Any:
        self.items = self.items or _generate(self.each)
        return native(next, self.items)

    def can_look_ahead(self) -> bool:
        return False

    def push(
        self, use: Callable[[Any], Any], variables: Variables | None, until: Callable[[], Any] | None
    ) -> None:
        self.require_usable()
        self.finish(exhausted=until is None)
        push(self.each, use, variables, until)


def mentions(code: CodeType, name: str) -> bool:
    return name in code.co_names or any(mentions(c, name) for c in code.co_consts if type(c) is CodeType)


def by_position(value: Any) -> Cursor:
    """Like `iterate`, but a generator expression that only maps its items gets the span that they have."""
    if type(value) is not LazyGenerator or not value.is_unstarted or not value.is_simple:
        return iterate(value)
    value.require_usable()
    source, body = value.each
    return ZipCursor(map, [iterate(source)], lambda item: cast(Element, body(item)).value)


def _generate(clause: Clause) -> Iterator[Any]:
    if isinstance(clause, Element):
        yield clause.value
    elif isinstance(clause, Each):
        for item in iterate(clause.iterable):
            yield from _generate(clause.body(item))
    elif branches.decide(clause.test):
        yield from _generate(clause.body())


def push(
    clause: Clause,
    use: Callable[[Any], Any],
    variables: Variables | None = None,
    until: Callable[[], Any] | None = None,
) -> None:
    if isinstance(clause, Element):
        use(clause.value)
    elif isinstance(clause, Each):
        loops.for_loop(
            clause.iterable, lambda item: push(clause.body(item), use, variables, until), variables, until
        )
    else:
        branches.branch(
            clause.test, lambda: push(clause.body(), use, variables, until), lambda: None, variables
        )


def range_length(numbers: TracedRange) -> Any:
    start, stop, step = numbers.start, numbers.stop, numbers.step
    if type(step) is int and abs(step) == 1:
        count = stop - start if step == 1 else start - stop
    else:
        count = -((start - stop) // step)
    return TracedNumber.of(ops.maximum(count, 0))


def _range_span(numbers: range | TracedRange) -> Span:
    start, step = numbers.start, numbers.step
    length = native(len, numbers) if isinstance(numbers, range) else range_length(numbers)

    def at(position: Any) -> Any:
        if all(type(number) is int for number in (start, step, position)):
            return start + step * position
        # The result lies within the range, so this needs no check for overflow.
        offset = position if type(step) is int and step == 1 else ops.multiply(position, step)
        return TracedNumber.of(offset if type(start) is int and start == 0 else ops.add(start, offset))

    return Span(lambda: length, at)


def span_of(value: Any) -> Span | None:
    kind = python_type(value) if type(value) is not Choice else Choice
    if kind is range:
        return _range_span(value)
    if isinstance(value, TracedArray) or is_tensor(value):
        if not value.ndim:
            pure(iter, value)
        rows = value.shape[0]
        return Span(lambda: rows, lambda k: value[k])
    if kind in (*SEQUENCES, tuple, str, bytes, Choice) or (
        isinstance(value, tuple) and not current().outside.owns(value)
    ):
        if kind in SEQUENCES:
            containers.contents(value)

        def version() -> Any:
            length = containers.length(value) if kind in SEQUENCES else None
            return length.value if isinstance(length, TracedNumber) else length

        return Span(lambda: containers.length(value), lambda k: operators.get_item(value, k), version)
    return None


def can_stage(value: Any) -> bool:
    if type(value) is Choice:
        return not isinstance(containers.length(value), int) or any(map(can_stage, value.alternatives))
    if type(value) in TABLES:
        return True
    if python_type(value) not in (*SEQUENCES, tuple):
        is_array = isinstance(value, TracedArray) or is_tensor(value)
        return python_type(value) is range or is_array or runs.is_long_text(value)
    items = containers.contents(value)
    if run_of(items) or runs.is_long_table(items):
        return True
    return len(items) > LONGEST_UNROLLED_LIST and runs.are_like_numbers(items)


def _is_indexed(value: Any) -> bool:
    return python_type(value) in (list, tuple, np.ndarray) or is_tensor(value)


def iterate(value: Any) -> Cursor:
    if isinstance(value, Cursor):
        return value
    if type(value) is Choice:
        possible = [value.alternatives[k] for k in current().facts.possible(value)]
        if len(possible) == 1:
            return iterate(possible[0])
        if not all(map(_is_indexed, possible)):
            return iterate(branches.choose(value, containers.list_of))
    elif (table := hashed.table_of(value)) is not None:
        return hashed.items(value, table)
    elif type(value) is FlatView:
        return _elements(value)
    elif method := attributes.python_method(value, "__iter__"):
        iterator = method()
        advance = attributes.python_method(iterator, "__next__")
        return iterate(iterator) if advance is None else ForeignCursor(iter(advance, object()))
    if (span := span_of(value)) is not None:
        return SequenceCursor(type(iter(())), span, lambda: can_stage(value))
    if type(value) in (*MAPPINGS, *DICT_VIEWS, set, frozenset):
        return ForeignCursor(_live_items(containers.contents(value)), is_pure=True)
    if method := attributes.python_method(value, "__getitem__"):
        return ForeignCursor(_by_subscripts(method))
    if hasattr(python_type(value), "__iter__"):
        attributes.require_stateless(value, "__iter__")
    iterator = pure(iter, value)
    if iterator is value:
        refuse(f"an iterator of type {type(value).__name__} is advanced")
    return ForeignCursor(iterator, is_pure=True)


def _elements(flat: FlatView) -> Cursor:
    """`array.flat` is an iterator: a second loop over it would go on from where the first stopped."""
    if flat.is_taken:
        refuse("one `flat` iterator is looped over twice", "Use `ravel()`.")
    flat.is_taken = True
    return SequenceCursor(np.flatiter, Span(lambda: flat.base.size, flat.__getitem__))


def _live_items(collection: Any) -> Iterator[Any]:
    """A real iterator would not survive a branch in the loop, which puts the dict's contents back."""
    size, is_dict = len(collection), type(collection) in DICT_VIEWS and hasattr(collection, "mapping")
    keys = list(collection.mapping if is_dict else collection)
    for key in keys:
        if len(containers.contents(collection)) != size:
            break
        name = type(collection).__name__
        if is_dict and not name.endswith("keys"):
            value = collection.mapping[key]
            yield value if name.endswith("values") else (key, value)
        else:
            yield key
    if len(containers.contents(collection)) != size:
        kind = "Set" if isinstance(collection, set) else "dictionary"
        raise RuntimeError(f"{kind} changed size during iteration")


def _by_subscripts(get: Callable[[int], Any]) -> Iterator[Any]:
    for position in range(ops.UNBOUNDED):
        try:
            with statements.Handling(lambda: (IndexError,)):
                item = get(position)
        except IndexError:
            return
        yield item


def counter(start: Any, step: Any = 1) -> Cursor:
    def at(position: Any) -> Any:
        offset = position if type(step) is int and step == 1 else position * step
        return offset if type(start) is int and start == 0 else start + offset

    return SequenceCursor(itertools.count, Span(_endless, at))


def backwards(value: Any) -> Cursor:
    if method := attributes.python_method(value, "__reversed__"):
        return iterate(method())
    span = span_of(value)
    if span is None:
        if type(value) not in (*MAPPINGS, *DICT_VIEWS):
            pure(reversed, containers.plain(value))
        return iterate(list(iterate(value))[::-1])
    length = span.length()
    reverse = Span(lambda: length, lambda k: span.at(length - 1 - k), span.version)
    return SequenceCursor(reversed, reverse, lambda: can_stage(value))
