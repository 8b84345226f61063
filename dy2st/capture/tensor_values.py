"""A Tensor as a value that passes through branches and loops."""

from collections.abc import Hashable
from typing import Any

from dy2st.runtime.tensor import Tensor


def is_tensor(value: Any) -> bool:
    return isinstance(value, Tensor)


def take_apart(value: Tensor) -> tuple[Hashable, tuple[Any, ...]]:
    """What must agree between paths, and the traced parts. `assemble` is the inverse."""
    return None, (value._tracked,)


def assemble(form: Any, parts: list[Any]) -> Tensor:
    return Tensor(parts[0])
