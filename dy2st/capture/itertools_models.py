"""`itertools`. The real iterators serve, except over long sequences, where a loop should stay a loop."""

from __future__ import annotations

import functools
import itertools
import operator
from collections.abc import Callable
from typing import Any

from dy2st.capture import calls, containers, iteration, loops
from dy2st.capture.failures import native, pure
from dy2st.capture.iteration import Clause, Cursor, ForeignCursor, SequenceCursor, Span
from dy2st.capture.values import is_atom, python_type
from dy2st.jst import Each, Element, When
from dy2st.runtime import ops
from dy2st.runtime.tracing import TracedNumber


def _real(tool: Any, /, *args: Any, **kwargs: Any) -> Cursor:
    """These only pass items along, so they can be fed by our own iterators."""
    count = len(args) if tool in (itertools.chain, itertools.zip_longest) else 1
    cursors = list(map(iteration.iterate, args[:count]))
    return ForeignCursor(native(tool, *cursors, *args[count:], **kwargs), cursors, is_pure=True)


def _long_span(iterable: Any) -> Span | None:
    """The items of a sequence, if there may be too many to unroll."""
    span = iteration.span_of(iterable) if iteration.can_stage(iterable) else None
    is_short = span is None or (isinstance(length := span.length(), int) and length <= loops.FEW_TRIPS)
    return None if is_short else span


def _after_first(span: Span, step: Callable[[Any], Clause]) -> Clause:
    rest = SequenceCursor(type(iter(())), span)
    rest.position = 1
    return Each(rest, step)


def _in_turn(*parts: Callable[[], Clause]) -> Each:
    return Each(iteration.iterate(parts), lambda part: part())


def _chain(*iterables: Any) -> Cursor:
    if not any(map(_long_span, iterables)) or any(isinstance(x, Cursor) for x in iterables):
        return _real(itertools.chain, *iterables)
    return iteration.LazyGenerator(Each(iteration.iterate(iterables), lambda part: Each(part, Element)))


def _pairwise(iterable: Any, /) -> Cursor:
    span = _long_span(iterable)
    if span is None:
        return _real(itertools.pairwise, iterable)

    def pairs() -> Clause:
        previous = span.at(0)

        def step(item: Any) -> Clause:
            nonlocal previous
            pair, previous = (previous, item), item
            return Element(pair)

        return _after_first(span, step)

    return iteration.LazyGenerator(_in_turn(lambda: When(span.length() > 0, pairs)))


def _accumulate(iterable: Any, func: Any = None, *, initial: Any = None) -> Cursor:
    span, combine = (
        _long_span(iterable),
        functools.partial(calls.call, operator.add if func is None else func),
    )
    if span is None:
        return ForeignCursor(itertools.accumulate(iteration.iterate(iterable), combine, initial=initial))

    def totals() -> Clause:
        total = span.at(0) if initial is None else initial

        def step(item: Any) -> Clause:
            nonlocal total
            total = combine(total, item)
            return Element(total)

        return _in_turn(
            lambda: Element(total),
            lambda: _after_first(span, step) if initial is None else Each(iterable, step),
        )

    return iteration.LazyGenerator(_in_turn(lambda: When(initial is not None or span.length() > 0, totals)))


def _islice(iterable: Any, /, *bounds: Any) -> Cursor:
    span = _long_span(iterable)
    if span is None or not all(map(is_atom, bounds)):
        return _real(itertools.islice, iterable, *bounds)
    native(itertools.islice, (), *bounds)
    positions = range(ops.UNBOUNDED)[slice(*bounds)]
    start, step = positions.start, positions.step

    def length() -> Any:
        stop = TracedNumber.of(ops.minimum(span.length(), positions.stop))
        return containers.length(calls.call(range, start, stop, step))

    return SequenceCursor(itertools.islice, Span(length, lambda k: span.at(start + k * step), span.version))


def _repeat(object: Any, *times: Any, **named: Any) -> Cursor:
    if len(times) != 1 or named:
        return ForeignCursor(pure(itertools.repeat, object, *times, **named), is_pure=True)
    count = containers.length(calls.call(range, *times))
    return SequenceCursor(itertools.repeat, Span(lambda: count, lambda _: object))


def _count(start: Any = 0, step: Any = 1) -> Cursor:
    if python_type(start) is int and python_type(step) is int:
        return iteration.counter(start, step)
    return ForeignCursor(
        containers.with_plain((start, step), lambda own: pure(itertools.count, *own)), is_pure=True
    )


MODELS: dict[Any, Callable[..., Any]] = {
    itertools.accumulate: _accumulate,
    itertools.chain: _chain,
    itertools.count: _count,
    itertools.cycle: functools.partial(_real, itertools.cycle),
    itertools.islice: _islice,
    itertools.pairwise: _pairwise,
    itertools.repeat: _repeat,
    itertools.zip_longest: functools.partial(_real, itertools.zip_longest),
}
