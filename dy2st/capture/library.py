"""Parts of the standard library that are compiled or generated, and so cannot be converted as they are."""

from __future__ import annotations

import bisect
import builtins
import collections
import dataclasses
import functools
import heapq
import inspect
import math
import operator
from collections.abc import Callable
from types import FunctionType, ModuleType
from typing import Any

import numpy as np

from dy2st.capture import attributes, calls, containers, effects, loops, operators, texts
from dy2st.capture.failures import native
from dy2st.capture.session import current, refuse
from dy2st.capture.values import MAPPINGS, Choice, is_atom, put_all, python_type
from dy2st.runtime.ir import ArrayType
from dy2st.runtime.tracing import TracedNumber


@functools.cache
def _without_accelerator(module: ModuleType) -> dict[str, Any]:
    """The module's own Python versions of the functions that it otherwise takes from C."""

    def refusing_import(name: str, *details: Any) -> Any:
        if name == f"_{module.__name__}":
            raise ImportError(name)
        return __import__(name, *details)

    namespace = {
        "__name__": module.__name__,
        "__builtins__": {**vars(builtins), "__import__": refusing_import},
    }
    filename = str(module.__file__)
    from pathlib import Path

    exec(compile(Path(filename).read_bytes(), filename, "exec"), namespace)
    return namespace


def _python_version(module: ModuleType, name: str) -> Callable[..., Any]:
    return lambda *args, **kwargs: calls.call(_without_accelerator(module)[name], *args, **kwargs)


def _of_sequences(function: Callable[..., float]) -> Callable[..., Any]:
    def call(*real: Any) -> tuple[Any]:
        return (np.float64(function(*real)),)

    def model(*iterables: Any) -> Any:
        lists = list(map(containers.list_of, iterables))
        if all(is_atom(item) for items in lists for item in items):
            return native(function, *lists)
        types, errors = [ArrayType((), np.dtype(float))], (ValueError, OverflowError, TypeError)
        return TracedNumber.of(*effects.call_python(call, lists, types=types, errors=errors, is_pure=True))

    return model


def generated_method(function: FunctionType, instance: Any) -> Callable[..., Any] | None:
    """What a method that `dataclass` has generated does. It has no source to convert."""
    models: dict[str, Callable[..., Any]] = {
        "__init__": _initialize,
        "__eq__": _equal,
        "__repr__": _represent,
    }
    model = models.get(function.__name__)
    if model is None or inspect.unwrap(function).__code__.co_filename != "<string>":
        return None
    owner = next(
        (base for base in type(instance).__mro__ if vars(base).get(function.__name__) is function), None
    )
    return functools.partial(model, owner) if dataclasses.is_dataclass(owner) else None


def _initialize(owner: Any, instance: Any, /, *args: Any, **kwargs: Any) -> None:
    outside, signature = current().outside, inspect.signature(owner.__init__)
    given = native(signature.bind, instance, *args, **kwargs).arguments
    stored = dataclasses.fields(owner)
    assign = attributes.set_stored if owner.__dataclass_params__.frozen else attributes.set
    for_post_init = []
    for field in owner.__dataclass_fields__.values():
        if field not in stored and field.name not in signature.parameters:
            continue
        if field.init and field.name in given:
            value = given[field.name]
        elif field.default_factory is not dataclasses.MISSING:
            value = calls.call(outside.slot(field, "default_factory").original())
        elif field.default is not dataclasses.MISSING:
            value = outside.slot(field, "default").original()
        else:
            continue
        if field in stored:
            assign(instance, field.name, value)
        else:
            for_post_init.append(value)
    if hasattr(owner, "__post_init__"):
        calls.call(attributes.get(instance, "__post_init__"), *for_post_init)


def _equal(owner: Any, instance: Any, other: Any, /) -> Any:
    if python_type(other) is not type(instance):
        return NotImplemented
    names = [field.name for field in dataclasses.fields(owner) if field.compare]
    return operators.operate(
        operator.eq, *(tuple(attributes.get(x, n) for n in names) for x in (instance, other))
    )


def _represent(owner: Any, instance: Any, /) -> Any:
    parts = [f"{type(instance).__qualname__}("]
    for field in dataclasses.fields(owner):
        if field.repr:
            parts.append(f"{', ' if len(parts) > 1 else ''}{field.name}=")
            parts.append(texts.to_string(repr, attributes.get(instance, field.name)))
    return texts.join([*parts, ")"])


def _count(counter: Any, iterable: Any = None, /) -> None:
    def add(key: Any, amount: Any = 1) -> None:
        operators.set_item(
            counter, key, operators.operate(operator.add, operators.get_item(counter, key), amount)
        )

    if python_type(iterable) in MAPPINGS:
        loops.for_loop(calls.call(attributes.get(iterable, "items")), lambda pair: add(*pair))
    elif type(iterable) is Choice or hasattr(python_type(iterable), "keys"):
        refuse("a Counter is given a mapping that is not a dict")
    elif iterable is not None:
        loops.for_loop(iterable, add)


def _counter(iterable: Any = None, /) -> Any:
    counter: Any = collections.Counter()
    if type(iterable) in MAPPINGS:
        put_all(counter, containers.mapping(iterable))
    else:
        _count(counter, iterable)
    return counter


def _most_common(counter: Any, n: Any = None) -> Any:
    pairs = calls.call(attributes.get(counter, "items"))
    ordered = calls.call(sorted, pairs, key=lambda pair: operators.get_item(pair, 1), reverse=True)
    return ordered if n is None else operators.get_item(ordered, slice(calls.call(max, n, 0)))


MODELS: dict[Any, Callable[..., Any]] = {
    collections.Counter: _counter,
    collections.Counter.update: _count,
    collections.Counter.most_common: _most_common,
    math.fsum: _of_sequences(math.fsum),
    math.dist: _of_sequences(math.dist),
    **{
        getattr(module, name): _python_version(module, name)
        for module, names in (
            (heapq, ("heappush", "heappop", "heapify", "heapreplace", "heappushpop")),
            (bisect, ("bisect_left", "bisect_right", "insort_left", "insort_right")),
        )
        for name in names
    },
}
