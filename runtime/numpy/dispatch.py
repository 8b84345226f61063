"""How NumPy calls on traced values and Tensors reach our versions of the functions."""

from collections.abc import Callable
from typing import Any

import numpy as np

from dy2st.runtime import ops


def call(function: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    if isinstance(function, np.ufunc) and function in ops.BY_UFUNC and not kwargs:
        return ops.BY_UFUNC[function](*args)
    if function is np.matmul:
        return ops.matmul(*args)
    raise ops.NotTraceable(f"`{function.__name__}` is not captured")


class NumpyProtocols:
    __slots__ = ()

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *args: Any, **kwargs: Any) -> Any:
        return call(ufunc if method == "__call__" else getattr(ufunc, method), args, kwargs)

    def __array_function__(self, function: Any, types: Any, args: Any, kwargs: Any) -> Any:
        return call(function, args, kwargs)
