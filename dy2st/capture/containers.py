"""Lists, dicts and sets: their real contents, their methods, and who may see them."""

from __future__ import annotations

import collections
import operator
from collections.abc import Callable
from types import BuiltinFunctionType, FunctionType, GeneratorType, ModuleType
from typing import Any

import numpy as np

from dy2st.capture import (
    attributes,
    branches,
    calls,
    effects,
    gaps,
    hashed,
    iteration,
    loops,
    operators,
    runs,
    tables,
    tensors,
    texts,
)
from dy2st.capture.failures import native, pure
from dy2st.capture.session import current, refuse
from dy2st.capture.state import DICT_VIEWS
from dy2st.capture.tensor_values import is_tensor
from dy2st.capture.values import (
    ABSENT,
    CONTAINERS,
    MAPPINGS,
    SEQUENCES,
    TABLES,
    Choice,
    LongTuple,
    Symbolic,
    TracedRange,
    as_tuple,
    is_atom,
    is_symbolic,
    python_type,
    run_of,
    same_kind_tuple,
)
from dy2st.runtime.tracing import Traced, TracedArray, TracedNumber

_CHANGING = {
    *("append", "appendleft", "clear", "extend", "extendleft", "insert", "pop", "popleft", "remove"),
    *("reverse", "rotate", "sort", "move_to_end", "popitem", "setdefault", "update", "add", "discard"),
    *("difference_update", "intersection_update", "symmetric_difference_update"),
}
SEARCHES = {"count", "index", "remove"}
_RUN_METHODS: dict[str, Callable[..., Any]] = {
    "append": lambda own, item: runs.append(own, item),
    "appendleft": lambda own, item: runs.insert(own, 0, item),
    "insert": lambda own, index, item: runs.insert(own, index, item),
    "pop": lambda own, index=-1: runs.pop(own, index),
    "popleft": lambda own: runs.pop(own, 0),
}


class ChoiceInside(Exception):
    """`plain` met a Choice. The caller branches on it and tries again."""

    def __init__(self, choice: Choice) -> None:
        self.choice = choice


def contents(container: Any) -> Any:
    """The object to read: the private copy of an outside container, and otherwise the value itself."""
    own = contents_with_gaps(container)
    gaps.require_none(own)
    return own


def contents_with_gaps(container: Any) -> Any:
    if type(container) is LongTuple:
        return [container.run]
    if hashed.table_of(container) is not None:
        refuse("this needs every key of a dict or set whose keys depend on the data", hashed.USE_AN_ARRAY)
    outside = current().outside
    return (
        outside.shadow(container).value
        if type(container) in CONTAINERS and outside.owns(container)
        else container
    )


def require_unfrozen(holder: Any) -> None:
    if id(holder) in current().namespaces:
        refuse("an object's `__dict__` is changed", "Use `setattr` or `delattr`.", final=True)
    if id(holder) in current().frozen:
        refuse(
            f"a {type(holder).__name__} is changed while it is an item of a list that depends on the data, "
            "or after a path that depends on the data has given it two names",
            "Keep nested data in an array, or replace the whole item.",
        )


def change(container: Any, apply: Callable[[Any], Any]) -> Any:
    require_unfrozen(container)
    outside = current().outside
    if not outside.owns(container):
        return apply(container)
    shadow = outside.shadow(container)
    outside.note_written(container, shadow)
    result = apply(shadow.value)
    effects.note_write(shadow)
    return container if result is shadow.value else result


def append(items: list[Any], item: Any) -> None:
    def add(own: list[Any]) -> None:
        (runs.append if run_of(own) else list.append)(own, item)

    outside = current().outside
    if not outside.owns(items) or outside.is_opened(items):
        change(items, add)
        return
    tail = outside.tail(items)
    outside.note_written(items, tail)
    add(tail.value)
    effects.note_write(tail, appended=[item])


def extend(items: list[Any], iterable: Any) -> None:
    loops.for_loop(list_of(items) if iterable is items else iterable, lambda item: append(items, item))


def list_of(iterable: Any = ()) -> list[Any]:
    """`list(iterable)`. It is a Run only if the data decides its length."""
    iterable = iteration.iterate(iterable)
    if type(iterable) is not iteration.LazyGenerator:
        span = iterable.remaining_span()
        if span is None or (isinstance(count := span.length(), int) and count <= loops.FEW_TRIPS):
            return list(iterable)
    items: list[Any] = []
    extend(items, iterable)
    return items


def tuple_of(iterable: Any) -> Any:
    items = list_of(iterable)
    is_short = isinstance(count := length(items), int) and count <= loops.FEW_TRIPS
    return as_tuple(runs.settled(items) if is_short else items)


def all_of(iterable: Any) -> list[Any]:
    """The items one by one."""
    if type(iterable) in (list, tuple):
        return list(runs.settled(contents(iterable)))
    return runs.settled(list_of(iterable))


def has_length(value: Any) -> bool:
    return hasattr(python_type(value), "__len__")


def length(value: Any) -> Any:
    if type(value) is Choice:
        return branches.choose(value, length)
    if isinstance(value, TracedArray) or is_tensor(value):
        return value.shape[0] if value.ndim else pure(len, value)
    if type(value) in TABLES:
        return value.length
    if (table := hashed.table_of(value)) is not None:
        return hashed.length(table)
    if type(value) is TracedRange:
        return iteration.range_length(value)
    if method := attributes.python_method(value, "__len__"):
        return method()
    outside = current().outside
    if type(value) in CONTAINERS and outside.owns(value) and not outside.is_opened(value):
        outside.before_reading(value)
        source = outside.slot(value, "__len__").source
        return outside.adopt(len(value), outside.guards.read(f"len({source.name})", f"len({source.label})"))
    if has_length(value):
        attributes.require_stateless(value, "__len__")
    own = contents_with_gaps(value)
    return run.length if (run := run_of(own)) else gaps.resolve(own, lambda: pure(len, own))


def plain(value: Any, *, for_numpy: bool = False, compared: bool = False) -> Any:
    """`value` as nests of constants and traced values only, which code that we do not see may read."""
    kind = type(value)
    if is_atom(value) or isinstance(value, Traced) or is_tensor(value):
        return value
    if kind is Choice:
        first, *others = current().facts.possible(value)
        if others:
            raise ChoiceInside(value)
        return plain(value.alternatives[first], for_numpy=for_numpy, compared=compared)

    def each(items: Any) -> list[Any]:
        return [plain(item, for_numpy=for_numpy, compared=compared) for item in items]

    if kind is LongTuple:
        items = plain(contents(value), for_numpy=for_numpy, compared=compared)
        return tuple(items) if type(items) is list else items
    if kind is slice:
        return slice(*each((value.start, value.stop, value.step)))
    if kind in CONTAINERS or kind in DICT_VIEWS or kind is frozenset:
        value = contents(value)
        if run_of(value):
            return runs.as_arrays(value) if for_numpy else each(runs.settled(value))
        if kind in MAPPINGS:
            pairs = dict(zip(value, each(value.values()), strict=True))
            return pairs if kind is collections.defaultdict else kind(pairs)
        items = each(value)
        if all(map(operator.is_, items, value)):
            return value
        return items if kind in DICT_VIEWS else kind(items)
    if isinstance(value, tuple) and not current().outside.owns(value):
        if not compared or not _has_python_comparison(value):
            return same_kind_tuple(value, each(value))
    elif isinstance(value, type | FunctionType | BuiltinFunctionType | ModuleType | np.ufunc) or (
        for_numpy and calls.is_numpy_helper(value)
    ):
        return value
    elif isinstance(value, Symbolic):
        if for_numpy and isinstance(value, TABLES):
            return plain(tables.for_numpy(value), for_numpy=True)
        if for_numpy and kind is TracedRange:
            return plain(list_of(value), for_numpy=True)
        refuse(
            f"a {python_type(value).__name__} that depends on the data is used where Python needs a real one"
        )
    elif (
        compared
        and attributes.lookup(kind, "__eq__") is vars(object)["__eq__"]
        and not _has_python_comparison(value)
    ):
        current().outside.tell_apart(value)
        return value
    elif not (current().outside.owns(value) or id(value) in current().instances or kind is GeneratorType):
        return value
    refuse(f"{attributes.describe(value)} is passed to code that is not converted")


def _has_python_comparison(value: Any) -> bool:
    names = ("__eq__", "__hash__", "__lt__", "__gt__", "__le__", "__ge__")
    return any(isinstance(attributes.lookup(type(value), name), FunctionType) for name in names)


def with_plain(values: Any, use: Callable[[Any], Any], **options: bool) -> Any:
    """`use(plain(values))`, in one branch for each way that the Choices inside can turn out."""
    try:
        converted = plain(values, **options)
    except ChoiceInside as found:
        choice = found.choice
    else:
        return use(converted)
    return branches.choose(choice, lambda _: with_plain(values, use, **options))


def key(value: Any) -> Any:
    """A value that is about to be hashed."""
    try:
        value = plain(value, compared=True)
    except ChoiceInside:
        refuse("a dict key or set member depends on the data", "Index an array instead.")
    parts = value if isinstance(value, tuple) else [value]
    if any(map(is_symbolic, parts)):
        for part in parts:
            if isinstance(part, TracedNumber):
                loops.prefer_constant(part)
        if python_type(value) is not np.ndarray:
            refuse("a dict key or set member depends on the data", "Index an array instead.")
        raise TypeError("unhashable type: 'numpy.ndarray'")
    if is_tensor(value):
        tensors.before_identity_test(value)
    return value


def mapping(value: Any) -> dict[Any, Any]:
    if type(value) is Choice:
        value = branches.choose(value, lambda chosen: dict(mapping(chosen)))
    if type(value) in MAPPINGS:
        return dict(contents(value))
    if not hasattr(python_type(value), "keys"):
        raise TypeError(f"'{python_type(value).__name__}' object is not a mapping")
    names = all_of(calls.call(attributes.get(value, "keys")))
    return {key(name): operators.get_item(value, name) for name in names}


def _has_traced_key(pair: Any) -> bool:
    return type(pair) is tuple and len(pair) == 2 and isinstance(pair[0], Traced)


def _as_pair(pair: Any) -> list[Any]:
    parts = all_of(pair)
    native(dict, [[None] * len(parts)])  # Raises Python's own error for any other length.
    return parts


def pairs_of(source: Any = (), /, **named: Any) -> dict[Any, Any]:
    """`dict(source, **named)`."""
    if type(source) in MAPPINGS and not named and (table := hashed.table_of(source)):
        return hashed.copy_into({}, table)  # type: ignore[no-any-return]
    if type(source) is Choice or hasattr(python_type(source), "keys"):
        return {**mapping(source), **named}
    items = contents(source) if type(source) is list else list_of(source)
    if not named and (run_of(items) or any(map(_has_traced_key, items))):
        made: dict[Any, Any] = {}
        loops.for_loop(items, lambda pair: operators.set_item(made, *_as_pair(pair)))
        return made
    pairs = [all_of(pair) for pair in all_of(items)]
    return native(dict, [[key(pair[0]), *pair[1:]] if pair else pair for pair in pairs], **named)  # type: ignore[no-any-return]


def call_method(container: Any, name: str, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    kind = type(container)
    if name.startswith("__"):
        if not hasattr(operator, name) and name != "__len__":
            refuse(f"`{kind.__name__}.{name}` is called directly")
        return calls.call(getattr(operator, name, len), container, *args)
    if not kwargs and (method := hashed.method(container, name, args)):
        return method(*args)
    if kind is list and name in ("append", "extend") and len(args) == 1 and not kwargs:
        return (append if name == "append" else extend)(container, *args)
    if kind in SEQUENCES and name in _RUN_METHODS and not kwargs:
        if name in ("pop", "insert") and args and type(args[0]) is Choice:
            return branches.choose(
                args[0], lambda index: call_method(container, name, (index, *args[1:]), {})
            )
        position_is_traced = name in ("pop", "insert") and any(map(is_symbolic, args[:1]))
        if position_is_traced or run_of(contents(container)):
            return change(container, lambda own: _RUN_METHODS[name](own, *args))
    if kind is list and name == "copy":
        return list(contents(container))
    if kind is list and name in ("reverse", "sort") and not args:
        sort = name == "sort"
        items = calls.call(sorted, container, **kwargs) if sort else list_of(calls.call(reversed, container))
        return change(container, lambda own: own.__setitem__(slice(None), items))
    if kind in MAPPINGS and name == "get" and args and not kwargs:
        default = args[1] if len(args) > 1 else None
        return branches.choose(args[0], lambda chosen: operators.look_up(container, chosen, lambda: default))
    if kind in MAPPINGS and name == "update":
        args, kwargs = (contents(pairs_of(*args, **kwargs)),), {}
    elif kind is set and name not in ("add", "discard", "remove"):
        args = tuple([key(item) for item in all_of(arg)] for arg in args)
    elif kind is set or kind in MAPPINGS:
        args = (*map(key, args[:1]), *args[1:])
    elif name in ("extend", "extendleft") and len(args) == 1 and not kwargs:
        items, add = list_of(args[0]), name.replace("extend", "append")
        if run_of(items) or run_of(contents(container)):
            return loops.for_loop(items, lambda item: call_method(container, add, (item,), {}))
        args = (items,)
    elif name in SEARCHES and not kwargs:
        return search_method(container, name, args)

    def run(own: Any) -> Any:
        if run_of(own) and name != "clear":
            items = runs.settled(own)
            if name not in _CHANGING:
                return native(getattr(items, name), *args, **kwargs)
            runs.refill(own, items)
        return native(getattr(own, name), *args, **kwargs)

    return gaps.resolve(
        contents_with_gaps(container),
        lambda: change(container, run) if name in _CHANGING else run(contents(container)),
        only=args[:1] if name in ("pop", "setdefault") else None,
    )


def search_method(items: Any, name: str, args: tuple[Any, ...]) -> Any:
    """`count`, `index` and `remove`."""
    if len(args) != 1:
        return with_plain((items, args), lambda own: pure(getattr(own[0], name), *own[1]), compared=True)
    found = operators.search(items, args[0], count_all=name == "count")
    if name == "count":
        return found

    def missing() -> None:
        kind = python_type(items)
        message = texts.build(
            _message, kind, name, args[0] if kind is not tuple and name == "index" else None
        )
        raise ValueError(message)

    branches.branch(found < 0, missing, lambda: None)
    return found if name == "index" else operators.set_item(items, found, ABSENT)


def _message(kind: Any, name: str, wanted: Any) -> str:
    """What this interpreter says when the search fails."""
    try:
        getattr(kind(), name)(wanted)
    except ValueError as error:
        return str(error)
    return ""
