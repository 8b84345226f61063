"""Turn NumPy's functions into functions that give Tensors."""

from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from dy2st.runtime import ops
from dy2st.runtime.numpy.dispatch import apply
from dy2st.runtime.numpy.nests import leaves, map_leaves
from dy2st.runtime.ops.catalog import FUNCTIONS
from dy2st.runtime.tensor import Tensor
from dy2st.runtime.tracing import TracedArray, TracedList

Function = Callable[..., Any]

# Short cuts past the general routing, for the calls that eager code makes most.
_PRIMITIVES: dict[Any, Function] = {**ops.BY_UFUNC, np.matmul: ops.matmul}
_METHODS = {getattr(np, name): getattr(Tensor, name) for name in ("max", "mean", "min", "reshape", "sum")}
_OPERANDS = (Tensor, float, int)
_SINGLE_PRECISION = {np.dtype(np.float64): np.float32, np.dtype(np.complex128): np.complex64}


def _is_array(x: Any) -> bool:
    return isinstance(x, Tensor | TracedArray | np.ndarray | np.number | np.bool_)


def _names_dtype(x: Any) -> bool:
    try:
        return isinstance(x, str | type | np.dtype) and np.dtype(x).kind in "fc"
    except TypeError:
        return False


def _sets_precision(x: Any) -> bool:
    if isinstance(x, TracedList):
        item = x.item_type
        return not x.of_numbers and (item.ndim > 0 or item.dtype.kind in "fc")
    return (_is_array(x) and (x.ndim > 0 or x.dtype.kind in "fc")) or _names_dtype(x)


def tensor_result(function: Function, *args: Any, **kwargs: Any) -> Any:
    """Floats made from Python numbers alone are float32. Otherwise NumPy's rules decide."""
    result = apply(function, args, kwargs)
    if type(result) is Tensor:
        return result
    given = leaves([args, [x for key, x in kwargs.items() if key == "dtype" or not isinstance(x, str)]])
    narrow = {} if any(map(_sets_precision, given)) else _SINGLE_PRECISION

    def as_tensor(x: Any) -> Any:
        if isinstance(x, Tensor) or not _is_array(x):
            return x
        return Tensor(ops.astype(x, narrow.get(x.dtype, x.dtype)))

    return map_leaves(as_tensor, result)


def exported(function: Function, name: str) -> Function:
    primitive, count = _PRIMITIVES.get(function), getattr(function, "nin", None)
    method = _METHODS.get(function)

    def for_tensors(*args: Any, **kwargs: Any) -> Any:
        if args and isinstance(args[0], Tensor):
            if primitive and len(args) == count and not kwargs and isinstance(args[-1], _OPERANDS):
                return primitive(*args)
            if method and (function is not np.reshape or len(args) == 2):
                return method(*args, **kwargs)
        return tensor_result(function, *args, **kwargs)

    for_tensors.__name__ = for_tensors.__qualname__ = name
    for_tensors.__doc__ = f"NumPy's `{name}`, for Tensors."
    return for_tensors


def export(module: Any, names: Iterable[str]) -> dict[str, Function]:
    return {name: exported(getattr(module, name), name) for name in names}


def main_functions() -> dict[str, Function]:
    """Every ufunc, every function that a program may call, and those that give views or ask about types."""
    ufuncs = [name for name, member in vars(np).items() if isinstance(member, np.ufunc) and name != "isnat"]
    listed = [name.removeprefix("numpy.") for name in FUNCTIONS if name.rpartition(".")[0] == "numpy"]
    others = """
        array array_split astype atleast_1d atleast_2d atleast_3d broadcast_arrays broadcast_shapes
        broadcast_to concat copy diagonal dsplit empty_like flip fliplr flipud full_like hsplit imag
        matrix_transpose moveaxis ndim ones_like permute_dims ravel real reshape rollaxis rot90 shape size
        split squeeze swapaxes transpose unstack vsplit zeros_like"""
    return export(np, [*ufuncs, *listed, *others.split()])
