"""What Python's builtins, and the pure parts of its standard library, do with traced values."""

from __future__ import annotations

import builtins
import cmath
import collections
import copy
import functools
import inspect
import math
import operator
import typing
from collections.abc import Callable
from types import SimpleNamespace
from typing import Any

import numpy as np

from dy2st.capture import (
    attributes,
    branches,
    calls,
    containers,
    effects,
    folds,
    grids,
    hashed,
    iteration,
    itertools_models,
    library,
    messages,
    numbers,
    numpy_models,
    operators,
    state,
    statements,
    tensors,
    texts,
)
from dy2st.capture.failures import native, pure
from dy2st.capture.session import current, refuse
from dy2st.capture.tensor_values import is_tensor
from dy2st.capture.values import (
    ABSENT,
    CONTAINERS,
    NOTHING,
    TABLES,
    Choice,
    TracedRange,
    builtin_base,
    is_atom,
    is_symbolic,
    python_type,
)
from dy2st.jst import Each, Element, When
from dy2st.runtime import ops
from dy2st.runtime.tracing import TracedArray

Model = Callable[..., Any]
_NOT_GIVEN: Any = object()


def find(function: Any) -> Model | None:
    return _table().get(id(function)) or tensors.model_of(function)


def apply(model: Model, function: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    if inspect.isfunction(model):
        try:
            _signature(model).bind(*args, **kwargs)
        except TypeError as error:
            refuse(f"`{function.__name__}` is called in a way that is not captured ({error})")
    return model(*args, **kwargs)


_signature = functools.cache(inspect.signature)


def _pure(function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    return containers.with_plain((args, kwargs), lambda own: calls.lifted(pure(function, *own[0], **own[1])))


def _range(*bounds: Any) -> Any:
    def make(*chosen: Any) -> Any:
        own = list(map(numbers.index, chosen))
        if not any(map(is_symbolic, own)) or not 1 <= len(own) <= 3:
            return pure(range, *own)
        start, stop, step = (0, own[0], 1) if len(own) == 1 else (*own, 1)[:3]
        ops.check(step != 0, error=ValueError, message="range() arg 3 must not be zero")
        return TracedRange(start, stop, step)

    return make(*(branches.choose(bound, numbers.index) for bound in bounds))


def _enumerate(iterable: Any, start: Any = 0) -> Any:
    number = numbers.index(start)

    def numbered(item: Any) -> Element:
        nonlocal number
        number += 1
        return Element((number - 1, item))

    if type(iterable) is iteration.LazyGenerator and iterable.is_unstarted:
        return iteration.LazyGenerator(Each(iterable, numbered))
    cursors = iteration.counter(number), iteration.iterate(iterable)
    return iteration.ZipCursor(enumerate, cursors, lambda *pair: pair)


def _zip(*iterables: Any, strict: Any = False) -> Any:
    cursors = list(map(iteration.by_position, iterables))
    return iteration.ZipCursor(zip, cursors, lambda *items: items, branches.decide(strict))


def _map(function: Any, first: Any, /, *others: Any) -> Any:
    cursors = list(map(iteration.by_position, (first, *others)))
    return iteration.ZipCursor(map, cursors, lambda *items: calls.call(function, *items))


def _filter(function: Any, iterable: Any, /) -> Any:
    def keep(item: Any) -> iteration.Clause:
        test = item if function is None else calls.call(function, item)
        return When(test, lambda: Element(item))

    return iteration.LazyGenerator(Each(iteration.iterate(iterable), keep))


def _next(iterator: Any, default: Any = _NOT_GIVEN, /) -> Any:
    advance = attributes.python_method(iterator, "__next__")
    if advance is None and not isinstance(iterator, iteration.Cursor):
        attributes.require_stateless(iterator, "__next__")
        return pure(next, iterator)
    if type(iterator) is iteration.LazyGenerator and iterator.is_unstarted and folds.should_search(iterator):
        return folds.first(iterator, default if default is not _NOT_GIVEN else NOTHING)
    try:
        return advance() if advance else next(iterator)
    except StopIteration:
        if default is _NOT_GIVEN:
            raise
        return default


def _isinstance(value: Any, kinds: Any, /) -> Any:
    def test(chosen: Any) -> bool:
        kind = tensors.type_of(chosen)
        return bool(
            native(isinstance, chosen, kinds) if kind is type(chosen) else native(issubclass, kind, kinds)
        )

    return branches.choose(value, test)


def _getattr(value: Any, name: Any, default: Any = _NOT_GIVEN, /) -> Any:
    if default is _NOT_GIVEN:
        return attributes.get(value, _text(name))
    return attributes.get_or(value, _text(name), lambda found: found, lambda: default)


def _text(name: Any) -> str:
    if not isinstance(name, str):
        refuse("the name of an attribute depends on the data")
    return name


def _tuple(iterable: Any = (), /) -> Any:
    return branches.choose(
        iterable, lambda chosen: chosen if python_type(chosen) is tuple else containers.tuple_of(chosen)
    )


def _set_of(kind: type, iterable: Any = (), /) -> Any:
    items = containers.list_of(iterable)
    if kind is set and not all(map(is_atom, items)):
        return hashed.set_of(items)
    return kind(map(containers.key, containers.all_of(items)))


def _deque(iterable: Any = (), maxlen: Any = None) -> Any:
    queue = pure(collections.deque, (), maxlen)
    containers.call_method(queue, "extend", (iterable,), {})
    return queue


def _namespace(**fields: Any) -> Any:
    namespace = SimpleNamespace(**fields)
    current().instances[id(namespace)] = namespace
    return namespace


def _copy(value: Any, *, deep: bool) -> Any:
    """`copy.copy` and `copy.deepcopy`, for values with no copying rules of their own."""
    memo: dict[int, Any] = {}

    def duplicate(part: Any, is_top: bool = False) -> Any:
        if type(part) is Choice:
            return branches.choose(part, functools.partial(_copy, deep=deep))
        if not (deep or is_top) or is_atom(part) or getattr(part, "is_scalar", False) is True:
            return part
        if id(part) not in memo:
            memo[id(part)] = duplicate_parts(part)
        return memo[id(part)]

    def duplicate_parts(part: Any) -> Any:
        if type(part) in TABLES:
            refuse("a long list of lists is copied")
        if isinstance(part, TracedArray):
            return calls.call(np.copy, part)
        if is_tensor(part):
            return tensors.call_trusted(copy.copy, (part,), {})
        if type(part) is tuple:
            return tuple(map(duplicate, part))
        rules = ("__copy__", "__deepcopy__", "__reduce__", "__reduce_ex__", "__getstate__", "__setstate__")
        if type(part) in CONTAINERS:
            own = copy.copy(containers.contents(part))
            held = state.contents_of(own)
        elif builtin_base(type(part)) in (object, SimpleNamespace) and hasattr(part, "__dict__"):
            if any(attributes.python_method(part, rule) for rule in rules) or hasattr(part, "__slots__"):
                refuse(f"{attributes.describe(part)} has its own rules for copying")
            own, fields = calls.new_instance(type(part)), attributes.get(part, "__dict__")
            held = state.Contents(object, tuple(fields), tuple(fields.values()))
        else:
            refuse(f"{attributes.describe(part)} is copied")
        state.fill(own, state.Contents(held.kind, held.keys, tuple(map(duplicate, held.values))))
        return own

    return duplicate(value, is_top=True)


@functools.cache
def _table() -> dict[int, Model]:
    partial = functools.partial
    table: dict[Any, Model] = {
        len: lambda value, /: containers.length(value),
        range: _range,
        enumerate: _enumerate,
        zip: _zip,
        map: _map,
        filter: _filter,
        reversed: lambda value, /: iteration.backwards(value),
        iter: lambda value, /: iteration.iterate(value),
        next: _next,
        isinstance: _isinstance,
        type: lambda value, /: branches.choose(value, tensors.type_of),
        callable: lambda value, /: branches.choose(value, lambda x: not is_symbolic(x) and callable(x)),
        getattr: _getattr,
        hasattr: lambda value, name, /: attributes.has(value, _text(name)),
        setattr: lambda value, name, new, /: attributes.set(value, _text(name), new),
        delattr: lambda value, name, /: attributes.set(value, _text(name), ABSENT),
        vars: lambda value, /: attributes.get(value, "__dict__"),
        super: lambda kind, value, /: pure(super, kind, value),
        object: lambda: calls.new_instance(object),
        bool: lambda value=False, /: branches.truth(value),
        str: lambda value="", /: texts.to_string(str, value),
        repr: lambda value, /: texts.to_string(repr, value),
        format: lambda value, spec="", /: texts.format(value, None, spec),
        print: lambda *items, **options: effects.print_all(items, **options),
        list: lambda iterable=(), /: containers.list_of(iterable),
        tuple: _tuple,
        dict: containers.pairs_of,
        set: partial(_set_of, set),
        frozenset: partial(_set_of, frozenset),
        slice: partial(native, slice),
        collections.OrderedDict: lambda *a, **k: collections.OrderedDict(
            containers.contents(containers.pairs_of(*a, **k))
        ),
        collections.defaultdict: lambda f=None, /, *a, **k: collections.defaultdict(
            f, containers.pairs_of(*a, **k)
        ),
        collections.deque: _deque,
        SimpleNamespace: _namespace,
        functools.partial: partial(native, functools.partial),
        copy.copy: lambda value: _copy(value, deep=False),
        copy.deepcopy: lambda value: _copy(value, deep=True),
        typing.cast: lambda kind, value: value,
        np.errstate: lambda **modes: statements.ErrorState(_pure(dict, modes)),
        **numpy_models.MODELS,
        operator.getitem: operators.get_item,
        operator.setitem: operators.set_item,
        operator.delitem: lambda value, key, /: operators.set_item(value, key, ABSENT),
        operator.truth: branches.truth,
        operator.itemgetter: lambda key, /: partial(lambda value: operators.get_item(value, key)),
        operator.attrgetter: lambda name, /: partial(
            lambda x: functools.reduce(attributes.get, name.split("."), x)
        ),
        **folds.MODELS,
        **grids.MODELS,
        **messages.MODELS,
        **itertools_models.MODELS,
        **numbers.MODELS,
        **library.MODELS,
    }
    for name in operator.__all__:
        function = getattr(operator, name)
        if function not in table and (hasattr(int, f"__{name.strip('_')}__") or name in _OTHER_OPERATORS):
            table[function] = partial(operators.operate, function)
    others = [
        getattr(builtins, name)
        for name in ("ascii", "bin", "bytes", "chr", "hex", "issubclass", "oct", "ord")
    ]
    for function in (*others, *vars(math).values(), *vars(cmath).values()):
        if callable(function) and function not in table:
            table[function] = partial(_pure, function)
    return {id(function): model for function, model in table.items()}


_OTHER_OPERATORS = {
    *("matmul", "is_", "is_not", "not_", "contains", "iadd", "isub", "imul", "imatmul", "itruediv"),
    *("ifloordiv", "imod", "ipow", "ilshift", "irshift", "iand", "ior", "ixor"),
}
