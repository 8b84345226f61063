"""A Tensor as a value that passes through branches and loops."""

from collections.abc import Hashable
from typing import Any

from dy2st.capture.values import Choice
from dy2st.runtime.autograd.traced import REROUTE, STOP
from dy2st.runtime.ops import Path
from dy2st.runtime.tensor import Tensor


def is_tensor(value: Any) -> bool:
    return isinstance(value, Tensor)


def is_whole(path: Path) -> bool:
    """Whether a view is its whole storage. Steps that only steer gradients do not count."""
    return all(step in (STOP, REROUTE) for step in path)


def take_apart(value: Tensor) -> tuple[Hashable, tuple[Any, ...]]:
    """What must agree between paths, and the traced parts. `assemble` is the inverse."""
    return None, (value._tracked,)


def assemble(form: Any, parts: list[Any]) -> Any:
    (array,) = parts
    if type(array) is Choice:
        return Choice(array.tag, tuple(assemble(form, [each]) for each in array.alternatives))
    joined = Tensor(array)
    joined._home = None
    return joined
