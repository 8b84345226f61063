"""Builtins that consume an iterable, as loops that can be staged."""

from __future__ import annotations

import functools
import math
import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from dy2st.capture import branches, calls, containers, effects, hashed, iteration, loops, operators
from dy2st.capture.failures import native
from dy2st.capture.session import current
from dy2st.capture.values import NOTHING, is_atom, run_of
from dy2st.jst import Each, Element
from dy2st.runtime.ir import INDEX, ArrayType


def _fold(step: Callable[[Any, Any], Any], iterable: Any, start: Any, if_empty: Callable[[], Any]) -> Any:
    """Start from the first item if `start` is NOTHING."""
    state = start

    def take(item: Any) -> None:
        nonlocal state
        state = branches.choose(state, lambda so_far: item if so_far is NOTHING else step(so_far, item))

    def add(item: Any) -> None:
        nonlocal state
        state = step(state, item)

    loops.for_loop(iterable, take if start is NOTHING else add)
    if start is not NOTHING:
        return state
    return branches.choose(state, lambda end: if_empty() if end is NOTHING else end)


def _known_items(iterable: Any) -> Any:
    """The items, if Python itself can do the job on them."""
    items: Any = None if hashed.table_of(iterable) else containers.contents(iterable)
    is_known = type(items) is range or (type(items) in (list, tuple, set) and all(map(is_atom, items)))
    return items if is_known else None


def _sum(iterable: Any, /, start: Any = 0) -> Any:
    if is_atom(start) and (items := _known_items(iterable)) is not None:
        return native(sum, items, start)
    return _fold(functools.partial(operators.operate, operator.add), iterable, start, lambda: start)


def _product(iterable: Any, /, *, start: Any = 1) -> Any:
    return _fold(functools.partial(operators.operate, operator.mul), iterable, start, lambda: start)


def _reduce(function: Any, iterable: Any, initial: Any = NOTHING, /) -> Any:
    step = functools.partial(calls.call, function)
    return _fold(step, iterable, initial, lambda: native(functools.reduce, max, []))


def _extreme(builtin: Any, beats: Any, /, *args: Any, key: Any = None, default: Any = NOTHING) -> Any:
    def if_empty() -> Any:
        return native(builtin, []) if default is NOTHING else default

    if not args:
        native(builtin)
    iterable = args[0] if len(args) == 1 else args
    if key is None:

        def better(best: Any, item: Any) -> Any:
            return branches.branch(operators.operate(beats, item, best), lambda: item, lambda: best)

        return _fold(better, iterable, NOTHING, if_empty)

    def better_pair(best: Any, pair: Any) -> Any:
        return branches.branch(operators.operate(beats, pair[0], best[0]), lambda: pair, lambda: best)

    pairs = Each(iteration.iterate(iterable), lambda x: Element((calls.call(key, x), x)))
    winner = _fold(better_pair, iteration.LazyGenerator(pairs), NOTHING, lambda: (None, if_empty()))
    return operators.get_item(winner, 1)


def _search(stop_on: bool, iterable: Any, /) -> Any:
    answer: Any = not stop_on

    def test(item: Any) -> None:
        nonlocal answer
        answer = branches.truth(item)

    loops.for_loop(iterable, test, until=lambda: answer if stop_on else branches.negate(answer))
    return answer


def should_search(generator: iteration.LazyGenerator) -> bool:
    """Whether to use `first`, after which the generator cannot go on. If it must, we capture again."""
    capture = current()
    is_search = not capture.plan.unroll_up_to and iteration.mentions(generator.each.body.__code__, "When")
    capture.staged_by_choice |= is_search
    return is_search


def first(generator: iteration.LazyGenerator, default: Any) -> Any:
    """`next(x for x in items if test(x))`."""
    found: Any = False
    result = default

    def take(item: Any) -> None:
        nonlocal found, result
        found, result = True, item

    loops.for_loop(generator, take, until=lambda: found)
    return branches.choose(result, lambda item: native(next, iter(())) if item is NOTHING else item)


def _order(keys: list[Any], reverse: bool) -> tuple[Any]:
    return (np.array(sorted(range(len(keys)), key=keys.__getitem__, reverse=reverse), np.int64),)


def _sorted(iterable: Any, /, *, key: Any = None, reverse: Any = False) -> Any:
    """Python itself finds the order, since that depends on its algorithm when there are NaNs."""
    if key is None and (table := hashed.table_of(iterable)):
        iterable = hashed.items(iterable, table, in_any_order=True)
    items = containers.list_of(iterable)
    keys = items if key is None else containers.list_of(calls.call(map, key, items))
    reverse = branches.truth(reverse)
    if all(map(is_atom, (*keys, reverse))):
        return [items[position] for position in native(_order, keys, reverse)[0].tolist()]
    if not run_of(keys):
        containers.with_plain(keys, lambda own: None, compared=True)
    length = containers.length(items)
    types = [ArrayType((length if isinstance(length, int) else None,), INDEX.dtype)]
    (order,) = effects.call_python(
        _order, [keys, reverse], types=types, errors=(TypeError, ValueError), is_pure=True
    )
    return containers.list_of(calls.call(map, lambda position: operators.get_item(items, position), order))


MODELS: dict[Any, Callable[..., Any]] = {
    sum: _sum,
    math.prod: _product,
    functools.reduce: _reduce,
    max: functools.partial(_extreme, max, operator.gt),
    min: functools.partial(_extreme, min, operator.lt),
    any: functools.partial(_search, True),
    all: functools.partial(_search, False),
    sorted: _sorted,
}
