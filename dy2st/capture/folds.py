"""Builtins that consume an iterable, as loops that can be staged."""

from __future__ import annotations

import functools
import math
import operator
from collections.abc import Callable
from typing import Any

from dy2st.capture import branches, calls, containers, iteration, loops, operators
from dy2st.capture.failures import native
from dy2st.capture.session import refuse
from dy2st.capture.values import ABSENT, is_atom, run_of


def _fold(step: Callable[[Any, Any], Any], iterable: Any, start: Any, if_empty: Callable[[], Any]) -> Any:
    """Start from the first item if `start` is ABSENT."""
    state = start

    def take(item: Any) -> None:
        nonlocal state
        state = branches.choose(state, lambda so_far: item if so_far is ABSENT else step(so_far, item))

    def add(item: Any) -> None:
        nonlocal state
        state = step(state, item)

    loops.for_loop(iterable, take if start is ABSENT else add)
    return (
        state
        if start is not ABSENT
        else branches.choose(state, lambda end: if_empty() if end is ABSENT else end)
    )


def _known_items(iterable: Any) -> Any:
    """The items, if Python itself can do the job on them."""
    items = containers.contents(iterable)
    return (
        items
        if type(items) in (list, tuple, set, range)
        and all(map(is_atom, items[:1] if type(items) is range else items))
        else None
    )


def _sum(iterable: Any, /, start: Any = 0) -> Any:
    if is_atom(start) and (items := _known_items(iterable)) is not None:
        return native(sum, items, start)
    return _fold(functools.partial(operators.operate, operator.add), iterable, start, lambda: start)


def _product(iterable: Any, /, *, start: Any = 1) -> Any:
    return _fold(functools.partial(operators.operate, operator.mul), iterable, start, lambda: start)


def _reduce(function: Any, iterable: Any, initial: Any = ABSENT, /) -> Any:
    step = functools.partial(calls.call, function)
    return _fold(step, iterable, initial, lambda: native(functools.reduce, max, []))


def _extreme(builtin: Any, beats: Any, /, *args: Any, key: Any = None, default: Any = ABSENT) -> Any:
    def if_empty() -> Any:
        return native(builtin, []) if default is ABSENT else default

    if not args:
        native(builtin)
    iterable = args[0] if len(args) == 1 else args
    if key is None:

        def better(best: Any, item: Any) -> Any:
            return branches.branch(operators.operate(beats, item, best), lambda: item, lambda: best)

        return _fold(better, iterable, ABSENT, if_empty)

    def better_pair(best: Any, pair: Any) -> Any:
        return branches.branch(operators.operate(beats, pair[0], best[0]), lambda: pair, lambda: best)

    pairs = iteration.Each(iteration.iterate(iterable), lambda x: iteration.Element((calls.call(key, x), x)))
    winner = _fold(better_pair, iteration.LazyGenerator(pairs), ABSENT, lambda: (None, if_empty()))
    return operators.get_item(winner, 1)


def _search(stop_on: bool, iterable: Any, /) -> Any:
    answer: Any = not stop_on

    def test(item: Any) -> None:
        nonlocal answer
        answer = branches.truth(item)

    loops.for_loop(iterable, test, until=lambda: answer if stop_on else branches.negate(answer))
    return answer


def has_filter(generator: iteration.LazyGenerator) -> bool:
    """A guess from its code. Either answer is sound: a generator that `first` has used cannot go on."""
    code = getattr(generator.each.body, "__code__", None)
    return code is not None and "When" in code.co_names


def first(generator: iteration.LazyGenerator, default: Any) -> Any:
    """`next(x for x in items if test(x))`."""
    found: Any = False
    result = default

    def take(item: Any) -> None:
        nonlocal found, result
        found, result = True, item

    loops.for_loop(generator, take, until=lambda: found)
    return branches.choose(result, lambda item: native(next, iter(())) if item is ABSENT else item)


def _sorted(iterable: Any, /, *, key: Any = None, reverse: Any = False) -> Any:
    items = containers.list_of(iterable)
    if run_of(items) is None:
        keys = items if key is None else [calls.call(key, item) for item in items]
        if all(map(is_atom, keys)):
            order = native(sorted, range(len(items)), key=keys.__getitem__, reverse=branches.decide(reverse))
            return [items[position] for position in order]
    refuse("`sorted` orders values that depend on the data", "Use `np.sort` or `np.argsort`.")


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
