"""The structure of a call with its arrays left out, so that the function can be saved later."""

from collections import OrderedDict
from typing import Any

import numpy as np

from dy2st.runtime.ir import ArrayType, Shape
from dy2st.runtime.records import dataclass
from dy2st.runtime.tensor import Tensor

_PLAIN = (type(None), bool, int, float, complex, str)
_HOLDERS = (tuple, list, dict, OrderedDict)
_DEEPEST = 32
_MOST_PARTS = 10_000


@dataclass(frozen=True)
class Example:
    """Stands for a "tensor", an "array" or a NumPy "scalar"."""

    kind: str
    shape: Shape
    dtype: np.dtype[Any]
    name: str | None = None

    @property
    def type(self) -> ArrayType:
        return ArrayType(self.shape, self.dtype)


@dataclass(frozen=True)
class Opaque:
    """Stands for any other object, without keeping it alive."""

    type_name: str


def signature_of(call: Any) -> Any:
    remaining = _MOST_PARTS

    def described(value: Any, depth: int) -> Any:
        nonlocal remaining
        if type(value) in _PLAIN or isinstance(value, np.dtype):
            return value
        if isinstance(value, Tensor):
            return Example("tensor", value.shape, value.dtype)
        if isinstance(value, np.ndarray | np.generic):
            return Example("array" if isinstance(value, np.ndarray) else "scalar", value.shape, value.dtype)
        is_named = isinstance(value, tuple) and hasattr(value, "_fields")
        if not (is_named or type(value) in _HOLDERS) or depth > _DEEPEST or len(value) > remaining:
            return Opaque(type(value).__name__)
        remaining -= len(value)
        if isinstance(value, dict):
            return {key: described(part, depth + 1) for key, part in value.items()}
        parts = [described(part, depth + 1) for part in value]
        return parts if isinstance(value, list) else tuple.__new__(type(value), parts)

    return described(call, 0)
