"""Random draws, which happen when the program runs: once each, in order, from the real generator."""

from __future__ import annotations

import functools
import sys
from collections.abc import Callable
from typing import Any

import numpy as np

from dy2st.capture import branches, calls, containers, effects, operators
from dy2st.capture.failures import native
from dy2st.capture.session import current, refuse
from dy2st.capture.values import python_type, stand_in
from dy2st.runtime.ir import INDEX, ArrayType
from dy2st.runtime.tracing import TracedNumber
from dy2st.runtime.tracing.number import DTYPES

# The methods of `random.Random` whose result has one type.
_STDLIB_RESULTS: dict[str, type] = {
    **dict.fromkeys(("random", "gauss", "normalvariate", "expovariate", "uniform", "betavariate"), float),
    **dict.fromkeys(("randint", "randrange"), int),
}
_PICKS = ("choice", "choices", "sample", "shuffle")


def _is_numpy_generator(value: Any) -> bool:
    return "numpy.random" in sys.modules and type(value) in (np.random.Generator, np.random.RandomState)


def _is_stdlib_generator(value: Any) -> bool:
    return "random" in sys.modules and type(value) is sys.modules["random"].Random


def is_generator(value: Any) -> bool:
    return _is_numpy_generator(value) or _is_stdlib_generator(value)


def is_draw(function: Any) -> bool:
    if "numpy.random" in sys.modules and any(function is known for known in _functions()):
        return True
    owner = getattr(function, "__self__", None) if type(function).__name__.endswith("method") else None
    return is_generator(owner)


def _functions() -> tuple[Callable[..., Any], ...]:
    return np.random.seed, np.random.default_rng, np.random.RandomState


def draw(function: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    owner = getattr(function, "__self__", None)
    if _is_stdlib_generator(owner) and function.__name__ in _PICKS and args:
        return branches.choose(
            args[0], lambda items: _pick(owner, function.__name__, items, args[1:], kwargs)
        )
    return containers.with_plain((args, kwargs), lambda own: _draw(function, *own), for_numpy=True)


def _draw(function: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    from dy2st.runtime.numpy import random as numpy_random

    owner = np.random if function is np.random.seed else getattr(function, "__self__", None)
    if owner is np.random or is_generator(owner):
        _note_drawn_from(owner)
    if _is_numpy_generator(owner):
        return numpy_random.draw(effects.runtime_object(owner), function.__name__, args, kwargs)
    if (
        _is_stdlib_generator(owner)
        and function.__name__ == "seed"
        and [*map(python_type, args)] == [int]
        and not kwargs
    ):
        return _seed_stdlib(effects.runtime_object(owner), *args)
    if _is_stdlib_generator(owner):
        return _draw_stdlib(owner, function.__name__, args, kwargs)
    if function is np.random.seed:
        return numpy_random.draw(lambda: np.random, "seed", args, kwargs)
    if current().stagings:
        refuse("a random generator is made inside a loop", "Make it before the loop.")
    generator = native(function, *stand_in(args), **{name: stand_in(value) for name, value in kwargs.items()})
    effects.create_at_runtime(generator, functools.partial(_create, function), (args, kwargs))
    current().made_generators.add(id(generator))
    return generator


def _note_drawn_from(generator: Any) -> None:
    capture = current()
    if id(generator) not in capture.made_generators:
        capture.drawn_from[capture.outside.source_of(generator).name] = generator


def _create(function: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    """With no seed it gets the one that NumPy would ask the system for, so that a rerun can have it too."""
    if any(seed is not None for seed in (*args, *kwargs.values())):
        return function(*args, **kwargs)
    seed = np.random.SeedSequence()
    effects.running.get().journal.seeds.append(seed.entropy)
    return function(seed if function is np.random.default_rng else np.random.MT19937(seed))


def _pick(owner: Any, name: str, items: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    """The real generator picks positions, which takes the same draws as picking the items."""
    kinds = [list] if name == "shuffle" else [list, tuple, range, *([] if name == "sample" else [np.ndarray])]
    if python_type(items) not in kinds:
        refuse(f"`random.{name}` is not captured for these arguments", "Give it a list.")
    _note_drawn_from(owner)
    generator, length = effects.runtime_object(owner), containers.length(items)

    def random(count: int, real: tuple[Any, ...], options: dict[str, Any]) -> tuple[Any]:
        positions = list(range(count)) if name == "shuffle" else range(count)
        picked = getattr(generator(), name)(positions, *real, **options)
        return (np.array(positions if name == "shuffle" else picked, np.int64)[()],)

    count = length if name == "shuffle" else kwargs.get("k", args[0] if name == "sample" and args else 1)
    shape = () if name == "choice" else (count if type(count) is int and count >= 0 else None,)
    (picked,) = effects.call_python(
        random,
        (length, args, kwargs),
        types=[ArrayType(shape, INDEX.dtype)],
        errors=(IndexError, ValueError, TypeError),
    )
    if name == "choice":
        return operators.get_item(items, picked)
    chosen = containers.list_of(calls.call(map, functools.partial(operators.get_item, items), picked))
    return operators.set_item(items, slice(None), chosen) if name == "shuffle" else chosen


def _seed_stdlib(generator: Callable[[], Any], number: Any) -> None:
    def seed(real: int) -> None:
        generator().seed(real)

    effects.call_python(seed, (number,))


def _draw_stdlib(owner: Any, name: str, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    kind = _STDLIB_RESULTS.get(name)
    is_python = all(type(x) in (int, float) or isinstance(x, TracedNumber) for x in (*args, *kwargs.values()))
    if kind is None or not is_python or any(type(x) is int and abs(x) >= 2**63 for x in args):
        refuse(f"`random.{name}` is not captured for these arguments", "Use a NumPy generator.", final=True)
    generator, dtype = effects.runtime_object(owner), DTYPES[kind]

    errors = (ValueError, ZeroDivisionError) if args or kwargs else ()
    if all(type(x) in (int, float) and abs(x) < 2**63 for x in (*args, *kwargs.values())):
        from dy2st.runtime.numpy.random import draw_by_method

        return TracedNumber.of(draw_by_method(generator, name, args, kwargs, ArrayType((), dtype), errors))

    def random(real: tuple[Any, ...], options: dict[str, Any]) -> tuple[Any]:
        return (dtype.type(getattr(generator(), name)(*real, **options)),)

    return TracedNumber.of(
        *effects.call_python(random, (args, kwargs), types=[ArrayType((), dtype)], errors=errors)
    )
