"""NumPy's functions that call back into the user's code, which is converted like any other."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from dy2st.capture import attributes, branches, calls, containers, operators
from dy2st.capture.failures import native
from dy2st.capture.session import refuse
from dy2st.capture.values import python_type
from dy2st.runtime import ops
from dy2st.runtime.numpy.values import with_layout
from dy2st.runtime.tracing.layout import result_layout


def _apply_along_axis(func1d: Any, axis: Any, arr: Any, *args: Any, **kwargs: Any) -> Any:
    moved = calls.call(np.moveaxis, calls.call(np.asarray, arr), axis, -1)
    if 0 in moved.static_shape:
        refuse("`apply_along_axis` is given an empty array")

    def over(part: Any) -> Any:
        if part.ndim == 1:
            return calls.call(np.array, calls.call(func1d, part, *args, **kwargs))
        results = containers.list_of(calls.call(map, over, part))
        stacked = calls.call(np.stack, results)
        # NumPy casts every result to the dtype of the first.
        return calls.call(np.asarray, stacked, operators.get_item(results, 0).dtype)

    result, outer, place = over(moved), moved.ndim - 1, axis % moved.ndim
    inner = range(outer, result.ndim)
    return native(result.transpose, (*range(place), *inner, *range(place, outer)))


def _piecewise(x: Any, condlist: Any, funclist: Any, *args: Any, **kwargs: Any) -> Any:
    x, pieces = calls.call(np.asarray, x), containers.all_of(funclist)
    conditions = calls.call(np.array, condlist, bool)
    if not x.ndim or conditions.ndim != x.ndim + 1 or len(pieces) - len(conditions) not in (0, 1):
        refuse("`piecewise` is captured for an array with a list of conditions of its shape")
    result = calls.call(np.zeros_like, x)
    for condition, piece in zip([*conditions, ~conditions.any(axis=0)], pieces, strict=False):
        _fill_piece(result, x, condition, piece, args, kwargs)
    return result


def _fill_piece(result: Any, x: Any, condition: Any, piece: Any, args: Any, kwargs: dict[str, Any]) -> None:
    def fill(value: Any) -> None:
        operators.set_item(result, condition, value)

    def call_on_part() -> None:
        fill(calls.call(piece, operators.get_item(x, condition), *args, **kwargs))

    if calls.call(callable, piece):
        branches.branch(condition.any(), call_on_part, lambda: None)
    else:
        fill(piece)


def _call_vectorized(vectorized: Any, /, *args: Any) -> Any:
    function, otypes, *options = (
        attributes.get(vectorized, name) for name in ("pyfunc", "otypes", "signature", "excluded", "cache")
    )
    if not args or not calls.call(callable, function) or any(map(branches.decide, options)):
        refuse("`np.vectorize` is captured only with the option `otypes`")
    kinds = list(map(python_type, args))
    if not all(issubclass(kind, np.ndarray | np.generic | int | float | complex) for kind in kinds):
        refuse("a function made by `np.vectorize` is given something other than arrays and numbers")
    arrays = calls.call(np.broadcast_arrays, *args)
    columns = [native(array.flatten) for array in arrays]
    if otypes is None:
        message = "cannot call `vectorize` on size 0 inputs unless `otypes` is set"
        native(ops.check, columns[0].size > 0, error=ValueError, message=message)
        # NumPy finds the dtype by one more call, on NumPy scalars. Later, arrays give Python numbers.
        first = calls.call(np.asarray, calls.call(function, *(operators.get_item(x, 0) for x in columns)))
        wanted = attributes.get(first, "dtype")
    else:
        wanted = calls.call(np.dtype, operators.get_item(otypes, 0))

    def for_all(dtype: Any) -> Any:
        def for_one(*scalars: Any) -> Any:
            pairs = zip(scalars, kinds, strict=True)
            items = [x if issubclass(kind, np.generic) else x.item() for x, kind in pairs]
            return calls.call(dtype.type, calls.call(function, *items))

        results = calls.call(np.array, containers.list_of(calls.call(map, for_one, *columns)), dtype)
        if results.ndim != 1:
            refuse("a function given to `np.vectorize` has several results")
        result = ops.copy(calls.call(np.reshape, results, arrays[0].shape))
        return with_layout(result, result_layout(ops.add, args, {})) if result.ndim > 1 else result

    return branches.choose(wanted, for_all)


def _fromiter(iter: Any, dtype: Any, count: Any = -1) -> Any:
    items = calls.call(np.array, containers.list_of(iter), dtype)
    if items.ndim != 1 or type(count) is not int or count not in (-1, items.static_shape[0]):
        refuse("`fromiter` is captured when it takes all the numbers of its iterable")
    return items


MODELS: dict[Any, Callable[..., Any]] = {
    np.apply_along_axis: _apply_along_axis,
    np.fromiter: _fromiter,
    np.piecewise: _piecewise,
    np.vectorize.__call__: _call_vectorized,
}
