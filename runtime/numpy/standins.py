"""Run a real function on real arrays that have the types of traced ones, to see what it gives or raises."""

import itertools
import warnings
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from dy2st.runtime.ir import ArrayType, ListType
from dy2st.runtime.numpy.nests import leaves, map_leaves
from dy2st.runtime.numpy.values import raw
from dy2st.runtime.ops import NotTraceable, recorder
from dy2st.runtime.tracing import Traced, TracedArray, TracedList, TracedNumber
from dy2st.runtime.tracing.layout import arranged_like

# (shape, dtype, how many traced values came before) -> contents
Fill = Callable[[list[int], np.dtype[Any], int], Any]
# Each real array that stands in, with what it stands for.
Pairs = list[tuple[Any, Any]]


def _varied(direction: int) -> Fill:
    """Contents that pass most checks: ordered scalars, probabilities, positive definite matrices."""

    def fill(shape: list[int], dtype: np.dtype[Any], place: int) -> Any:
        if not shape:
            return 4 + direction * place if dtype.kind in "iu" else 0.5 + direction * place / 64
        if len(shape) > 1 and shape[-1] == shape[-2]:
            return np.eye(shape[-1])
        ramp = np.arange(1, shape[-1] + 1)
        return ramp / max(ramp.sum(), 1) if dtype.kind in "fc" else ramp - 1

    return fill


FILLS: list[Fill] = [_varied(1), lambda *_: 0, lambda *_: 1, _varied(-1)]


def is_constant(x: Any) -> bool:
    return not isinstance(x, Traced) or x.value.constant is not None


def has_unknown_size(x: Any) -> bool:
    return isinstance(x, TracedList) or (isinstance(x, TracedArray) and None in x.static_shape)


def _like(x: Any, array: Any) -> Any:
    """The array as the kind of object that `x` stands for."""
    if isinstance(x, TracedNumber):
        return array.item()
    if x.is_scalar:
        return array[()]
    array.flags.writeable = x.writeable
    return array


def blank(x: Any) -> Any:
    """The cheapest stand-in, for functions that look at types alone. Unknown sizes are 1."""
    if isinstance(x, TracedList):
        return stand_ins(x)[0]
    if not isinstance(x, TracedArray | TracedNumber):
        return x
    array = np.broadcast_to(x.dtype.type(0), [1 if size is None else size for size in x.static_shape])
    return _like(x, array) if x.is_scalar else array


def stand_ins(
    nest: Any, unknown: int = 1, fill: Fill = FILLS[1], offset: int = 0, longest: int | None = None
) -> tuple[Any, Pairs]:
    """Constants keep their contents. `offset` is added to the other integers. Axes are cut to `longest`."""
    places, pairs = itertools.count(), []

    def filled(type: ArrayType) -> Any:
        shape = [unknown if size is None else min(size, longest or size) for size in type.shape]
        array = np.empty(shape, type.dtype)
        array[...] = np.add(fill(shape, type.dtype, next(places)), offset if type.dtype.kind in "iu" else 0)
        return array

    def stand_in(x: Any) -> Any:
        x = raw(x)
        if not isinstance(x, Traced):
            return x.copy() if isinstance(x, np.ndarray) else x
        value = x.value
        if isinstance(value.type, ListType):
            return [filled(value.type.item)[()] for _ in range(unknown)]
        if value.constant is None:
            array = filled(value.type)
        else:
            array = np.array(value.constant[(slice(longest),) * value.ndim])
        return _like(x, arranged_like(x, array) if isinstance(x, TracedArray) else array)

    def paired(x: Any) -> Any:
        real = stand_in(x)
        if isinstance(real, np.ndarray):
            pairs.append((real, x))
        return real

    return map_leaves(paired, nest), pairs


def run_for_real(function: Callable[..., Any], args: Any, kwargs: dict[str, Any]) -> Any:
    token = recorder.set(None)
    try:
        with np.errstate(all="ignore"):
            return function(*args, **kwargs)
    finally:
        recorder.reset(token)


def _sizes_to_try(given: list[Any]) -> Iterator[int]:
    """An unknown size often has to match a known one, or to exceed an integer argument."""
    yield 3
    if any(map(has_unknown_size, given)):
        known = {size for x in given if isinstance(x, TracedArray | np.ndarray) for size in blank(x).shape}
        largest = max((abs(x) for x in given if type(x) is int and abs(x) < 4096), default=0)
        yield from sorted((known | {1, largest + 2}) - {3})


def probe(
    name: str, function: Callable[..., Any], call: Any, failure: Exception | None = None, offset: int = 0
) -> tuple[Any, Pairs]:
    """The result for some stand-ins of `call`, which is `(args, kwargs)`, and those stand-ins.

    If all fail, the error is raised as the user's own only when no choice of ours can have caused it: it
    never changed, or a composite met the same kind of error (`failure`) without any stand-ins.
    """
    given = [raw(x) for x in leaves(call)]
    errors: list[Exception] = []
    for unknown, fill in itertools.product(_sizes_to_try(given), FILLS):
        with np.errstate(all="ignore"):
            (args, kwargs), pairs = stand_ins(call, unknown, fill, offset)
        try:
            with warnings.catch_warnings(action="ignore"):
                return run_for_real(function, args, kwargs), pairs
        except Exception as error:
            errors.append(error)
    first, sized = errors[0], not any(map(has_unknown_size, given))
    if all(type(error) is type(first) and str(error) == str(first) for error in errors):
        by_data = isinstance(first, np.linalg.LinAlgError) and type(failure) is not type(first)
        if not by_data and (sized or isinstance(first, TypeError | np.exceptions.AxisError)):
            raise first from None
    if failure is not None and all(type(error) is type(failure) for error in errors):
        raise failure from None
    raise NotTraceable(f"the result of `{name}` cannot be foreseen for these arguments ({first})")
