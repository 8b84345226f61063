"""The parts of the Array API standard that differ from NumPy's functions, and the float32 defaults."""

from typing import Any

import numpy as np

from dy2st.runtime import ops
from dy2st.runtime.numpy.dispatch import apply
from dy2st.runtime.numpy.namespace.exporting import tensor_result
from dy2st.runtime.tensor import Tensor

__all__ = [
    "argsort",
    "asarray",
    "can_cast",
    "empty",
    "erf",
    "expand_dims",
    "eye",
    "finfo",
    "from_dlpack",
    "full",
    "iinfo",
    "isdtype",
    "ones",
    "result_type",
    "sort",
    "where",
    "zeros",
]


def _or_float32(dtype: Any) -> Any:
    return np.float32 if dtype is None else dtype


def _default_dtype(*values: Any) -> Any:
    """float32 or complex64 for Python floats and complex numbers, and None where NumPy's choice stands."""
    kinds = {getattr(x, "python_type", type(x)) for x in values}
    if not kinds <= {bool, int, float, complex}:
        return None
    return np.complex64 if complex in kinds else np.float32 if float in kinds else None


def _uniform(function: Any, shape: Any, dtype: Any, device: Any) -> Any:
    if ops.recorder.get() is None:
        return Tensor(function(shape, _or_float32(dtype), device=device))
    return tensor_result(function, shape, _or_float32(dtype), device=device)


def zeros(shape: Any, dtype: Any = None, *, device: Any = None) -> Any:
    """A Tensor of zeros, float32 by default."""
    return _uniform(np.zeros, shape, dtype, device)


def ones(shape: Any, dtype: Any = None, *, device: Any = None) -> Any:
    """A Tensor of ones, float32 by default."""
    return _uniform(np.ones, shape, dtype, device)


def empty(shape: Any, dtype: Any = None, *, device: Any = None) -> Any:
    """A Tensor whose contents are to be written, float32 by default."""
    return zeros(shape, dtype, device=device)


def full(shape: Any, fill_value: Any, dtype: Any = None, *, device: Any = None) -> Any:
    """A Tensor filled with one value. A Python int or float gives float32 by default, a bool gives bool."""
    if dtype is None and getattr(fill_value, "python_type", type(fill_value)) is not bool:
        dtype = _default_dtype(fill_value, 0.0)
    return tensor_result(np.full, shape, fill_value, dtype, device=device)


def eye(n_rows: Any, n_cols: Any = None, /, k: Any = 0, dtype: Any = None, *, device: Any = None) -> Any:
    """A matrix with ones on diagonal `k`, float32 by default."""
    return tensor_result(np.eye, n_rows, n_cols, k, _or_float32(dtype), device=device)


def asarray(obj: Any, /, dtype: Any = None, *, device: Any = None, copy: bool | None = None) -> Any:
    """A Tensor that shares the memory of an array where it can. Gradients flow through it."""
    return tensor_result(np.asarray, obj, dtype, device=device, copy=copy)


def from_dlpack(x: Any, /, *, device: Any = None, copy: bool | None = None) -> Any:
    """A Tensor on the memory of an array from another library."""
    return asarray(x if isinstance(x, Tensor | np.ndarray) else np.from_dlpack(x), device=device, copy=copy)


def expand_dims(x: Any, /, axis: Any = 0) -> Any:
    """A view with a new axis of size 1."""
    return tensor_result(np.expand_dims, x, axis)


def where(condition: Any, /, *choices: Any) -> Any:
    """`where(condition, x, y)` picks from `x` or `y`. Between Python floats it gives float32."""
    dtype = _default_dtype(*choices)
    return tensor_result(
        np.where, condition, *(x if dtype is None else ops.astype(x, dtype) for x in choices)
    )


def erf(x: Any, /) -> Any:
    """The error function."""
    return ops.erf(asarray(x))


def sort(x: Any, /, axis: int = -1, *, descending: bool = False, stable: bool = True) -> Any:
    """A sorted copy."""
    result = tensor_result(np.sort, x, axis, stable=stable)
    return ops.copy(np.flip(result, axis)) if descending else result


def argsort(x: Any, /, axis: int = -1, *, descending: bool = False, stable: bool = True) -> Any:
    """The positions that would sort `x`. By default, equal elements keep their order."""
    if not descending:
        return tensor_result(np.argsort, x, axis, stable=stable)
    x = asarray(x)
    backwards = np.argsort(np.flip(x, axis), axis, stable=stable)
    return x.shape[axis] - 1 - np.flip(backwards, axis)


def _dtype_of(x: Any) -> Any:
    return x if isinstance(x, type) else getattr(x, "dtype", x)


def finfo(type: Any, /) -> Any:
    """The limits of a floating dtype, or of an array's."""
    return np.finfo(_dtype_of(type))


def iinfo(type: Any, /) -> Any:
    """The limits of an integer dtype, or of an array's."""
    return np.iinfo(_dtype_of(type))


def can_cast(from_: Any, to: Any, /, casting: Any = "safe") -> bool:
    """Whether promotion alone turns one dtype, or an array's, into another."""
    return np.can_cast(_dtype_of(from_), to, casting)


def isdtype(dtype: Any, kind: Any) -> bool:
    """Whether a dtype is of a kind, such as "integral" or "real floating"."""
    return np.isdtype(dtype, kind)


def result_type(*arrays_and_dtypes: Any) -> Any:
    """The dtype that promotion gives."""
    return apply(np.result_type, arrays_and_dtypes, {})


class NamespaceInfo:
    """The standard's inspection interface."""

    def __init__(self) -> None:
        self._numpy: Any = np.__array_namespace_info__()

    def capabilities(self) -> Any:
        return self._numpy.capabilities()

    def default_device(self) -> Any:
        return self._numpy.default_device()

    def devices(self) -> Any:
        return self._numpy.devices()

    def dtypes(self, *, device: Any = None, kind: Any = None) -> Any:
        return self._numpy.dtypes(device=device, kind=kind)

    def default_dtypes(self, *, device: Any = None) -> Any:
        single = {"real floating": np.dtype(np.float32), "complex floating": np.dtype(np.complex64)}
        return {**self._numpy.default_dtypes(device=device), **single}
