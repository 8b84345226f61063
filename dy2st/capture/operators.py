"""Operators, subscripts and membership, for every kind of value that traced code can hold."""

from __future__ import annotations

import collections
import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from dy2st.capture import (
    attributes,
    branches,
    calls,
    containers,
    gaps,
    hashed,
    iteration,
    loops,
    runs,
    tables,
    tensors,
    texts,
)
from dy2st.capture.failures import native, pure
from dy2st.capture.session import current, keep_references, refuse
from dy2st.capture.slots import identity_of, identity_of_object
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
    Text,
    TracedRange,
    builtin_base,
    is_atom,
    is_symbolic,
    python_type,
    run_of,
)
from dy2st.runtime import ops
from dy2st.runtime.numpy.methods import FlatView
from dy2st.runtime.tracing import Traced, TracedArray, TracedNumber, wrap

Operator = Callable[..., Any]

_MIRRORED = {"lt": "gt", "gt": "lt", "le": "ge", "ge": "le", "eq": "eq", "ne": "ne"}


def _is_numeric(value: Any) -> bool:
    return isinstance(value, Traced | np.generic) or is_tensor(value)


def operate(op: Operator, *operands: Any) -> Any:
    if op is operator.not_:
        return branches.negate(*operands)
    if any(type(operand) is Choice for operand in operands):
        return branches.choose_all(operands, lambda *chosen: operate(op, *chosen))
    if op is operator.is_:
        return are_identical(*operands)
    if op is operator.is_not:
        return branches.negate(are_identical(*operands))
    if op is operator.contains:
        return _contains(*operands)
    name = op.__name__.strip("_")
    if any(map(attributes.is_user_object, operands)):
        result = _by_special_methods(name, operands)
        if result is not NotImplemented:
            return result
    kinds = list(map(python_type, operands))
    if kinds[0] is str and (result := texts.operate(name, *operands)) is not NotImplemented:
        return result
    is_repeat = name == "mul" and kinds[-1] in (list, tuple)
    is_container = kinds[0] in CONTAINERS or issubclass(kinds[0], tuple) or is_repeat
    if is_container and (result := _on_containers(op, name, *operands)) is not NotImplemented:
        return result
    for_numpy = any(map(_is_numeric, operands))
    return containers.with_plain(
        operands, lambda own: calls.lifted(pure(op, *own)), for_numpy=for_numpy, compared=not for_numpy
    )


def _by_special_methods(name: str, operands: tuple[Any, ...]) -> Any:
    left, *rest = operands
    attempts = [(left, f"__{name}__", rest)]
    if rest:
        (right,) = rest
        base = name[1:] if name.startswith("i") and hasattr(operator, f"__{name[1:]}__") else name
        attempts += [(left, f"__{base}__", rest)] if base != name else []
        reflected = right, f"__{_MIRRORED.get(base, 'r' + base)}__", [left]
        defers = getattr(type(right), "__array_ufunc__", ABSENT) is None
        if _is_numeric(left) and not isinstance(left, TracedNumber) and not defers:
            return NotImplemented
        if type(right) is not type(left) or base in _MIRRORED:
            is_subclass = type(right) is not type(left) and issubclass(type(right), type(left))
            attempts.insert(len(attempts) - 1 if is_subclass else len(attempts), reflected)
    for receiver, special, arguments in attempts:
        method = attributes.python_method(receiver, special)
        if (
            method is None
            and special == "__ne__"
            and (equals := attributes.python_method(receiver, "__eq__"))
        ):
            result = equals(*arguments)
            result = result if result is NotImplemented else branches.negate(result)
        else:
            result = method(*arguments) if method else NotImplemented
        if result is not NotImplemented:
            return result
    if name in ("eq", "ne") and all(builtin_base(python_type(x)) in (object, type(None)) for x in operands):
        same = are_identical(*operands)
        return same if name == "eq" else not same
    return NotImplemented


def _on_containers(op: Operator, name: str, left: Any, right: Any = ABSENT) -> Any:
    """The operations that move items about without looking at them, and comparisons of sequences."""
    if right is ABSENT:
        return NotImplemented
    if name == "mul" and type(left) not in (list, tuple):
        left, right = right, left
    kind = type(left)
    if name == "iadd" and kind in SEQUENCES and not isinstance(right, Traced):
        containers.call_method(left, "extend", (right,), {})
        return left
    if name in ("add", "iadd") and isinstance(left, tuple) and isinstance(right, tuple):
        return native(tuple.__add__, left, right)
    if name in ("add", "iadd") and python_type(left) is python_type(right) is tuple:
        return containers.tuple_of(_on_containers(op, "add", *map(containers.list_of, (left, right))))
    if name == "add" and kind is list and type(right) is list:
        joined = list(containers.contents(left))
        containers.extend(joined, right)
        return joined
    if name in ("mul", "imul") and python_type(right) in (int, bool):
        if name == "mul" and kind is list and (is_symbolic(right) or run_of(containers.contents(left))):
            if is_symbolic(right):
                loops.prefer_constant(right)
            repeated: list[Any] = []
            loops.for_loop(calls.call(range, +right), lambda _: containers.extend(repeated, left))
            return repeated
        if name == "imul" and kind is list:
            set_item(left, slice(None), _on_containers(operator.mul, "mul", left, right))
            return left
        return native(operator.mul, runs.settled(containers.contents(left)), right)
    if name in _MIRRORED and any(
        all(issubclass(python_type(x), k) for x in (left, right)) for k in (list, tuple)
    ):
        if name not in ("eq", "ne"):
            return _sequences_ordered(op, left, right)
        equal = _sequences_equal(left, right)
        return equal if name == "eq" else branches.negate(equal)
    if (
        kind in (*MAPPINGS, set)
        and type(right) in (*MAPPINGS, *DICT_VIEWS, set, frozenset)
        and name not in _MIRRORED
    ):
        items, other = containers.contents(left), containers.contents(right)
        if name.startswith("i"):
            return containers.change(left, lambda own: native(op, own, other))
        return native(op, items, other)
    if python_type(left) in CONTAINERS and name.startswith("i"):
        refuse(f"a {python_type(left).__name__} is changed in place by an operator that is not captured")
    return NotImplemented


def _same_or_equal(a: Any, b: Any) -> Any:
    """As Python compares items. A traced number stands for no one object, so it is always compared."""
    is_object = not isinstance(a, TracedNumber) and type(a) is not Choice
    return (is_object and a is b) or branches.truth(operate(operator.eq, a, b))


def _sequences_equal(left: Any, right: Any) -> Any:
    def compare_items() -> Any:
        equal: Any = True

        def compare(pair: tuple[Any, Any]) -> None:
            nonlocal equal
            equal = _same_or_equal(*pair)

        loops.for_loop(calls.call(zip, left, right), compare, until=lambda: branches.negate(equal))
        return equal

    return branches.branch(containers.length(left) == containers.length(right), compare_items, lambda: False)


def _sequences_ordered(op: Operator, left: Any, right: Any) -> Any:
    """The first items that differ decide; failing that, the lengths."""
    answer: Any = op(containers.length(left), containers.length(right))
    is_decided: Any = False

    def decide(a: Any, b: Any) -> None:
        nonlocal answer, is_decided
        answer, is_decided = operate(op, a, b), True

    def compare(pair: tuple[Any, Any]) -> None:
        branches.branch(_same_or_equal(*pair), lambda: None, lambda: decide(*pair))

    loops.for_loop(calls.call(zip, left, right), compare, until=lambda: is_decided)
    return answer


def search(items: Any, wanted: Any, *, count_all: bool) -> Any:
    """How many items are equal to `wanted`, or else the position of the first, or -1."""
    result: Any = 0 if count_all else -1

    def hit(position: Any) -> None:
        nonlocal result
        result = result + 1 if count_all else position

    def compare(pair: tuple[Any, Any]) -> None:
        branches.branch(_same_or_equal(pair[1], wanted), lambda: hit(pair[0]), lambda: None)

    loops.for_loop(calls.call(enumerate, items), compare, until=None if count_all else lambda: result >= 0)
    return result


def are_identical(a: Any, b: Any) -> Any:
    if a is b or python_type(a) is not python_type(b):
        return a is b
    outside = current().outside
    if python_type(a) is bool:
        return a == b
    if is_tensor(a):
        return tensors.are_identical(a, b)
    if python_type(a) is np.ndarray and isinstance(a, TracedArray) and isinstance(b, TracedArray):
        current().recording.ask_about_sharing()
        outside.tell_apart(np.empty(0))
        if (link := a.storage.links.get(b.storage)) is None:
            if a.storage is not b.storage or a.path != b.path:
                return False
            return not a.path or TracedNumber.of(ops.equal(wrap(identity_of(a)), wrap(identity_of(b))))
        if a.path or b.path or not link.whole:
            keep_references(link)
        return TracedNumber.of(ops.equal(wrap(identity_of(a.storage)), wrap(identity_of(b.storage))))
    if python_type(a) is np.bool_:
        return branches.truth(a == b)
    if any(is_symbolic(x) and not isinstance(x, iteration.Cursor) for x in (a, b)) or isinstance(a, tuple):
        refuse(f"`is` compares two values of type {python_type(a).__name__}", "Use `==`.")
    if id(a) in current().identities and id(b) in current().identities:
        return TracedNumber.of(ops.equal(wrap(identity_of_object(a)), wrap(identity_of_object(b))))
    if outside.owns(a) and outside.owns(b):
        outside.tell_apart(a)
    return False


def _contains(container: Any, item: Any) -> Any:
    kind = python_type(container)
    if method := attributes.python_method(container, "__contains__"):
        return branches.truth(method(item))
    if isinstance(container, TracedArray):
        return branches.truth(calls.call(np.any, operate(operator.eq, container, item)))
    if (table := hashed.table_of(container)) and not kind.__name__.endswith(("values", "items")):
        return hashed.look_up(table, item, lambda: False, lambda _: True)
    is_hashed = kind in (*MAPPINGS, set, frozenset)
    if is_hashed and not (isinstance(item, Traced) and getattr(item, "is_scalar", False)):
        if kind in MAPPINGS:
            return look_up(container, item, lambda: False, present=lambda _: True)
        if table := hashed.table_for(container, item):
            return hashed.look_up(table, item, lambda: False, lambda _: True)
        return native(operator.contains, containers.contents(container), containers.key(item))
    if kind in MAPPINGS and _is_searchable(containers.contents(container), item):
        return look_up(container, item, lambda: False, present=lambda _: True)
    if kind in (str, bytes) or (is_atom(container) and is_atom(item)):
        return containers.with_plain((container, item), lambda own: pure(operator.contains, *own))
    found: Any = False

    def compare(candidate: Any) -> None:
        nonlocal found
        found = _same_or_equal(candidate, item)

    loops.for_loop(container, compare, until=lambda: found)
    return found


def look_up(
    mapping: Any, key: Any, absent: Callable[[], Any], present: Callable[[Any], Any] = lambda value: value
) -> Any:
    """One item of a dict. For an outside dict, that item alone is guarded."""
    is_traced = isinstance(key, Traced) and getattr(key, "is_scalar", False)
    if table := hashed.table_of(mapping) if is_traced else hashed.table_for(mapping, key):
        return hashed.look_up(table, key, absent, present)
    if is_traced:
        loops.prefer_constant(key, tables.MOST_PLAIN_ROWS)
        items = containers.contents(mapping)
        if _is_searchable(items, key):
            return _search_keys(items, key, absent, present)
        loops.prefer_constant(key)
        return _look_up_traced(tuple(items.items()), key, absent, present)
    outside, key = current().outside, containers.key(key)
    if outside.owns(mapping) and not outside.is_opened(mapping) and is_atom(key):
        found = outside.slot(mapping, key, is_item=True).original()
    else:
        found = native(containers.contents_with_gaps(mapping).get, key, ABSENT)
        if gaps.is_gap(found):
            return branches.choose(found, lambda item: absent() if item is ABSENT else present(item))
    return absent() if found is ABSENT else present(found)


def _is_searchable(mapping: Any, key: Any) -> bool:
    """Many ints that lead to numbers, and an integer to look for."""
    if len(mapping) <= runs.MOST_BRANCHES or key.dtype.kind not in "iu" or key.dtype == np.uint64:
        return False
    are_ints = all(type(own) is int and abs(own) < 2**63 for own in mapping)
    return are_ints and type(mapping) is dict and runs.are_like_numbers(list(mapping.values()))


def _search_keys(mapping: Any, key: Any, absent: Callable[[], Any], present: Callable[[Any], Any]) -> Any:
    ordered = sorted(mapping)
    keys, values = calls.lifted(np.array(ordered, np.int64)), tuple(mapping[own] for own in ordered)
    position = ops.minimum(calls.call(np.searchsorted, keys, key), len(ordered) - 1)
    return branches.branch(keys[position] == key, lambda: present(runs.get(values, position)), absent)


def _look_up_traced(
    items: tuple[tuple[Any, Any], ...], key: Any, absent: Callable[[], Any], present: Callable[[Any], Any]
) -> Any:
    if not items:
        return absent()
    (candidate, value), rest = items[0], items[1:]
    matches = isinstance(candidate, int | float | np.number) and key == candidate
    return branches.branch(
        matches, lambda: present(value), lambda: _look_up_traced(rest, key, absent, present)
    )


def _missing_key(mapping: Any, key: Any) -> Any:
    if type(mapping) is collections.Counter:
        return 0
    factory = mapping.default_factory if type(mapping) is collections.defaultdict else None
    if factory is None:
        raise KeyError(key)
    if current().outside.owns(mapping):
        factory = current().outside.slot(mapping, "default_factory").original()
    value = calls.call(factory)
    set_item(mapping, key, value)
    return value


def _is_traced_integer(index: Any) -> bool:
    return isinstance(index, TracedNumber | TracedArray) and not index.ndim and index.dtype.kind in "biu"


def _has_traced_bounds(index: Any) -> bool:
    return type(index) is slice and any(map(is_symbolic, (index.start, index.stop, index.step)))


def _subscript(key: Any) -> Any:
    """A tuple has one entry for each axis, so it must not pass for a list of positions."""
    return tuple(containers.all_of(key)) if type(key) is LongTuple else key


def get_item(value: Any, key: Any) -> Any:
    if type(value) is Choice or type(key) is Choice:
        return branches.choose_all((value, key), get_item)
    kind, outside = python_type(value), current().outside
    if _is_numeric(value):
        return containers.with_plain(
            _subscript(key), lambda own: calls.lifted(pure(operator.getitem, value, own)), for_numpy=True
        )
    if type(value) in TABLES:
        return tables.get(value, key)
    if calls.is_numpy_helper(value):
        return calls.call_numpy(operator.getitem, (value, key), {})
    if method := attributes.python_method(value, "__getitem__"):
        return method(key)
    if kind in MAPPINGS:
        return look_up(value, key, lambda: _missing_key(value, key))
    if _is_traced_integer(key) and runs.is_long_text(value):
        return runs.letter_at(value, key)
    if kind not in (*SEQUENCES, tuple, range) and not (isinstance(value, tuple) and not outside.owns(value)):
        attributes.require_stateless(value, "__getitem__")
        if isinstance(key, TracedNumber):
            loops.prefer_constant(key)
        return containers.with_plain((value, key), lambda own: calls.lifted(pure(operator.getitem, *own)))
    key = tensors.as_index(key)
    if kind is list and outside.owns(value) and not outside.is_opened(value) and type(key) is int:
        outside.before_reading(value)
        found = outside.slot(value, key, is_item=True).original()
        return native(operator.getitem, [], 0) if found is ABSENT else found
    items = containers.contents(value)
    if not (
        run_of(items) or type(value) is TracedRange or _is_traced_integer(key) or _has_traced_bounds(key)
    ):
        return pure(operator.getitem, items, key)
    if type(key) is slice:
        if kind not in (list, tuple):
            refuse(f"a {kind.__name__} is sliced where the data decides", "Use an array or a list.")
        picked = calls.call(map, lambda k: runs.get(items, k), positions_of(key, items))
        return containers.list_of(picked) if kind is list else containers.tuple_of(picked)
    if kind is range:
        span = iteration.span_of(value)
        assert span is not None
        length, key = span.length(), TracedNumber.of(key) if hasattr(key, "dtype") else key
        ops.check(
            (key < length) & (key >= -length), error=IndexError, message="range object index out of range"
        )
        return span.at(key % length)
    if not _is_traced_integer(key):
        key = native(operator.index, key)
    return runs.get(items, key)


def positions_of(part: slice, items: Any) -> TracedRange:
    """`range(len(items))[part]`."""
    length, step = containers.length(items), 1 if part.step is None else native(operator.index, part.step)
    native(range, 0, 1, step)
    low, high = (0, length) if step > 0 else (-1, length - 1)

    def clamped(bound: Any, default: Any) -> Any:
        if bound is None:
            return default
        bound = ops.as_index(bound) if isinstance(bound, Traced) else native(operator.index, bound)
        wrapped = ops.where(ops.less(bound, 0), ops.add(bound, length), bound)
        return TracedNumber.of(ops.minimum(ops.maximum(wrapped, low), high))

    return TracedRange(
        clamped(part.start, low if step > 0 else high), clamped(part.stop, high if step > 0 else low), step
    )


def set_item(value: Any, key: Any, new: Any) -> None:
    """Assign an item, or delete it if `new` is ABSENT."""
    kind = type(value)
    given: tuple[Any, ...] = () if new is ABSENT else (new,)
    op: Operator = operator.delitem if new is ABSENT else operator.setitem
    if kind is Choice or type(key) is Choice:
        branches.choose_all((value, key), lambda chosen, index: set_item(chosen, index, new))
    elif _is_numeric(value) or kind is FlatView:
        containers.with_plain((_subscript(key), *given), lambda own: pure(op, value, *own), for_numpy=True)
    elif method := attributes.python_method(value, f"__{op.__name__}__"):
        method(key, *given)
    elif kind in TABLES:
        tables.put(value, key, new)
    elif kind in MAPPINGS and (table := hashed.table_for(value, key)):
        containers.require_unfrozen(value)
        (hashed.put if given else hashed.pop)(table, key, *given)
    elif kind in MAPPINGS:
        key = containers.key(key)
        gaps.resolve(
            containers.contents_with_gaps(value),
            lambda: containers.change(value, lambda own: native(op, own, key, *given)),
            only=(key,),
        )
    elif kind in SEQUENCES:
        _set_in_sequence(value, op, tensors.as_index(key), given)
    elif is_atom(value) or type(value) is Text or isinstance(value, tuple):
        pure(op, value, key, *given)
    else:
        refuse(f"an item of {attributes.describe(value)} is assigned", final=True)


def _set_in_sequence(sequence: Any, op: Operator, index: Any, given: tuple[Any, ...]) -> None:
    is_run = run_of(containers.contents(sequence)) is not None
    if type(index) is slice and type(sequence) is list:
        given = tuple(map(containers.list_of, given))
        is_whole = index.start is index.stop is index.step is None
        if not is_whole and (is_run or _has_traced_bounds(index) or any(map(run_of, given))):
            _set_slice(sequence, index, *given)
            return
    if type(index) is not slice and (is_run or _is_traced_integer(index)):
        change = runs.put if given else runs.pop
        containers.change(sequence, lambda own: change(own, index, *given))
    else:
        containers.change(sequence, lambda own: native(op, own, index, *given))


def _set_slice(items: list[Any], part: slice, new: list[Any] | None = None) -> None:
    """`items[part] = new`, or `del items[part]`, where the data decides the bounds or a length."""
    positions = positions_of(part, items)
    start, step, count = positions.start, positions.step, iteration.range_length(positions)

    def overwrite() -> None:
        loops.for_loop(calls.call(zip, positions, new), lambda pair: set_item(items, *pair))

    def splice() -> None:
        joined = get_item(items, slice(None, start))
        containers.extend(joined, new or [])
        containers.extend(joined, get_item(items, slice(start + count, None)))
        set_item(items, slice(None), joined)

    def mismatch() -> None:
        message = "attempt to assign sequence of size {} to extended slice of size {}"
        raise ValueError(texts.build(str.format, message, containers.length(new), count))

    if new is not None:
        branches.branch(count == containers.length(new), overwrite, splice if step == 1 else mismatch)
    elif step == 1:
        splice()
    else:
        from_the_end = positions if step < 0 else iteration.backwards(positions)
        loops.for_loop(from_the_end, lambda position: set_item(items, position, ABSENT))
