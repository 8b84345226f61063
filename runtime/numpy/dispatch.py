"""The entry points through which NumPy calls reach traced values and Tensors."""

import importlib
from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np

from dy2st.runtime.ops import NotTraceable

Function = Callable[..., Any]


class TwoResults(NotTraceable):
    """The result's dtype depends on the data. A caller that can branch takes `first` where `test` holds."""

    def __init__(self, reason: str, test: Any, first: Any, second: Any) -> None:
        super().__init__(reason)
        self.test, self.first, self.second = test, first, second


@cache
def _routing() -> Any:
    """Loaded on first use: it is large, and it imports the traced values that import this module."""
    return importlib.import_module("dy2st.runtime.numpy.routing")


def call(function: Function, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    """What `function(*args, **kwargs)` gives, with traced values in place of arrays and numbers."""
    return _routing().call(function, args, kwargs)


def handles(function: Any) -> bool:
    """Whether `call` knows this callable. All that it knows are pure but for writes to their arguments."""
    return bool(_routing().handles(function))


def apply(function: Function, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    """Like `call`, but Tensors give Tensors even where NumPy would have converted them to ndarrays."""
    return _routing().apply(function, args, kwargs)


class NumpyProtocols:
    __slots__ = ()

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *args: Any, **kwargs: Any) -> Any:
        return apply(ufunc if method == "__call__" else getattr(ufunc, method), args, kwargs)

    def __array_function__(self, function: Any, types: Any, args: Any, kwargs: Any) -> Any:
        return apply(function, args, kwargs)
