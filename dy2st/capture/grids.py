"""Iterators over tuples of indices. Their items are had by position, so a loop over one stays a loop."""

from __future__ import annotations

import functools
import itertools
import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from dy2st.capture import branches, calls, containers, iteration, numbers
from dy2st.capture.failures import native
from dy2st.capture.session import refuse
from dy2st.capture.values import python_type
from dy2st.runtime import ops
from dy2st.runtime.tracing import TracedNumber

# The most indices that a program holds for one call of `combinations` or `permutations`.
LARGEST_TABLE = 2**22


def _grid(sizes: Sequence[Any], item_at: Callable[[tuple[Any, ...]], Any]) -> iteration.Span:
    """One item for each point of a grid, in C order."""
    count = math.prod(sizes)

    def at(position: Any) -> Any:
        point = []
        for size in reversed(sizes[1:]):
            point.append(position % size)
            position = position // size
        return item_at((position, *reversed(point)) if sizes else ())

    return iteration.Span(lambda: count, at)


def _ndindex(*shape: Any) -> iteration.Cursor:
    given = shape[0] if len(shape) == 1 and isinstance(shape[0], tuple) else shape
    sizes = [branches.choose(size, numbers.index) for size in given]
    for size in sizes:
        native(ops.check, size >= 0, error=ValueError, message="negative dimensions are not allowed")
    return iteration.SequenceCursor(np.ndindex, _grid(sizes, lambda point: point))


def _ndenumerate(arr: Any) -> iteration.Cursor:
    array = calls.call(np.asarray, arr)
    return iteration.SequenceCursor(np.ndenumerate, _grid(array.shape, lambda point: (point, array[point])))


def _pool(iterable: Any) -> Any:
    """The items as they are now: these iterators take them all before they give any."""
    return iterable if python_type(iterable) is range else containers.tuple_of(iterable)


def _product(*iterables: Any, repeat: Any = 1) -> iteration.Cursor:
    native(itertools.product, repeat=repeat)
    pools = tuple(map(_pool, iterables)) * repeat if repeat else ()
    span = _grid(list(map(containers.length, pools)), lambda point: tuple(map(_item, pools, point)))
    return iteration.SequenceCursor(itertools.product, span, lambda: any(map(iteration.can_stage, pools)))


def _item(pool: Any, position: Any) -> Any:
    span = iteration.span_of(pool)
    assert span is not None
    return span.at(position)


def _selections(tool: Any, count_of: Callable[[int, int], int], /, iterable: Any, r: Any = None) -> Any:
    pool = _pool(iterable)
    size = containers.length(pool)
    if not isinstance(size, int):
        refuse(f"the data decides how many items `{tool.__name__}` picks from", "Nest loops over `range`.")
    picks = native(tool, range(size), r)
    width = size if r is None else r
    if not iteration.can_stage(pool) or not 0 < count_of(size, width) * width <= LARGEST_TABLE:
        items = (tuple(_item(pool, index) for index in pick) for pick in picks)
        return iteration.ForeignCursor(items, is_pure=True)
    table = np.array(list(picks), np.int64)

    def at(position: Any) -> tuple[Any, ...]:
        if isinstance(position, int):
            return tuple(_item(pool, index) for index in table[position].tolist())
        return tuple(_item(pool, TracedNumber.of(index)) for index in ops.getitem(table, position))

    return iteration.SequenceCursor(tool, iteration.Span(lambda: len(table), at))


MODELS: dict[Any, Callable[..., Any]] = {
    np.ndindex: _ndindex,
    np.ndenumerate: _ndenumerate,
    itertools.product: _product,
    itertools.combinations: functools.partial(_selections, itertools.combinations, math.comb),
    itertools.permutations: functools.partial(_selections, itertools.permutations, math.perm),
}
