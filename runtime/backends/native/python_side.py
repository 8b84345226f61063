"""The Python code that stands around a native function, and that it calls. It needs no compiler."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from dy2st.runtime import ir, ops
from dy2st.runtime.backends.native.encoding import remade_on_loading
from dy2st.runtime.backends.native.frame import note_position
from dy2st.runtime.backends.native.sizes import LARGEST_SIZE
from dy2st.runtime.backends.native.support import ragged


def is_ragged(type: ir.Type) -> bool:
    return isinstance(type, ir.ListType) and None in type.item.shape


def to_array(given: Any, type: ir.Type) -> np.ndarray[Any, Any]:
    """What native code takes for `given`. Raises TypeError unless that is of this type."""
    if isinstance(type, ir.ListType):
        items = [to_array(item, type.item) for item in given]
        if is_ragged(type):
            return ragged.pack(items)
        return np.array(items, type.item.dtype).reshape(len(items), *type.item.shape)
    array = np.asarray(given, order="C")
    if array.dtype != type.dtype or array.shape != type.shape:
        found = ir.ArrayType(array.shape, array.dtype)
        if not ir.accepts(type, found) or max(array.shape) > LARGEST_SIZE:
            raise TypeError(f"expected {type}, got {found}")
    return array if array.flags.aligned else array.copy()


def from_array(array: Any, type: ir.Type) -> Any:
    if not isinstance(type, ir.ListType):
        return array
    items = ragged.unpack(array, type.item) if is_ragged(type) else array
    return [item.copy() for item in items] if type.item.shape else list(items)


@remade_on_loading
def kernel_caller(
    primitive: ops.Primitive,
    attributes: dict[str, Any],
    position: ir.Position | None,
    operand_types: Sequence[ir.Type],
    result_types: Sequence[ir.Type],
) -> Callable[..., tuple[Any, ...]]:
    """Runs the kernel, and makes sure that native code gets the types it was compiled for."""
    kernel, is_single = np.errstate(all="ignore")(primitive.kernel), not primitive.multiple_results
    if primitive is ops.host and not attributes.get("pure"):  # Effects do no arithmetic of ours.
        kernel, attributes = attributes["function"], {}
    takes_lists = any(isinstance(type, ir.ListType) for type in operand_types)

    def call(*operands: Any) -> tuple[Any, ...]:
        try:
            given = map(from_array, operands, operand_types) if takes_lists else operands
            results = kernel(*given, **attributes)
            if is_single:
                return (to_array(results, result_types[0]),)
            if len(results) != len(result_types):
                raise TypeError(f"expected {len(result_types)} results, got {len(results)}")
            return tuple(map(to_array, results, result_types))
        except BaseException as error:
            note_position(error, position)
            raise

    return call


@remade_on_loading
def source_of_draws(function: Any) -> Callable[[], tuple[Any, ...]]:
    return functools.partial(function.source)


def with_lists(
    run: Callable[..., Any],
    input_types: Sequence[ir.Type],
    written: Sequence[int],
    output_types: Sequence[ir.Type],
) -> Callable[..., Any]:
    """`run` for a program that takes or gives lists. It writes the inputs whose places are in `written`."""
    from dy2st.runtime.backends.numpy.boundary import input_check

    values = [ir.Value(type) for type in input_types]
    accepts = input_check(values, [values[place] for place in written])

    def run_with_lists(*inputs: Any) -> Any:
        if not accepts(inputs):
            return NotImplemented
        packed = [
            to_array(given, type) if isinstance(type, ir.ListType) else given
            for given, type in zip(inputs, input_types, strict=True)
        ]
        outputs = run(*packed)
        return outputs if outputs is NotImplemented else tuple(map(from_array, outputs, output_types))

    return run_with_lists
