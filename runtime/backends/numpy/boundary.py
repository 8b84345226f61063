"""Check what goes into a program, and give what comes out its promised form."""

import functools
from collections.abc import Callable, Collection, Sequence
from typing import Any

import numpy as np

from dy2st.runtime.ir import ArrayType, ListType, Type, Value

Check = Callable[[Any], bool]

_PYTHON_NUMBERS: dict[np.dtype[Any], Any] = {np.dtype(kind): kind for kind in (bool, int, float, complex)}


def input_check(inputs: Sequence[Value], written: Collection[Value]) -> Callable[[Sequence[Any]], bool]:
    checks = [_type_check(value.type) for value in inputs]
    written_places = [place for place, value in enumerate(inputs) if value in written]

    def accepts(given: Sequence[Any]) -> bool:
        if len(given) != len(checks):
            raise TypeError(f"the program takes {len(checks)} inputs, but got {len(given)}")
        for check, item in zip(checks, given, strict=True):
            if not check(item):
                return False
        return all(_can_be_written(given, place) for place in written_places)

    return accepts


def _can_be_written(given: Sequence[Any], place: int) -> bool:
    target = given[place]
    if type(target) is not np.ndarray or not target.flags.writeable:
        return False
    others = [*given[:place], *given[place + 1 :]]
    arrays = [item for other in others for item in (other if type(other) is list else [other])]
    return not any(type(item) is np.ndarray and np.may_share_memory(target, item) for item in arrays)


def _type_check(wanted: Type) -> Check:
    if isinstance(wanted, ListType):
        check_item = _type_check(wanted.item)
        return lambda given: type(given) is list and all(map(check_item, given))
    return _array_check(wanted) if wanted.shape else _scalar_check(wanted)


def _array_check(wanted: ArrayType) -> Check:
    shape, dtype = wanted

    def has_known_sizes(sizes: tuple[int, ...]) -> bool:
        return len(sizes) == len(shape) and all(a in (None, b) for a, b in zip(shape, sizes, strict=True))

    def check(given: Any) -> bool:
        if type(given) is not np.ndarray or given.dtype != dtype:
            return False
        flags = given.flags
        return flags.c_contiguous and flags.aligned and (given.shape == shape or has_known_sizes(given.shape))

    return check


def _scalar_check(wanted: ArrayType) -> Check:
    check_array = _array_check(wanted)
    python_type = _PYTHON_NUMBERS.get(wanted.dtype)

    def check(given: Any) -> bool:
        if type(given) is python_type:
            return python_type is not int or bool(-(2**63) <= given < 2**63)
        return bool(given.dtype == wanted.dtype) if isinstance(given, np.generic) else check_array(given)

    return check


def output_conversion(wanted: Type) -> Callable[[Any], Any]:
    if isinstance(wanted, ListType):
        copy = functools.partial(np.array, order="C") if wanted.item.shape else wanted.item.dtype.type
        return lambda items: [copy(item) for item in items]
    return np.ascontiguousarray if wanted.shape else wanted.dtype.type
