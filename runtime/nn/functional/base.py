"""What the functions share: taking their inputs, and running as one step of the eager tape."""

from collections.abc import Callable, Sequence
from typing import Any, NoReturn

import numpy as np

from dy2st.runtime import ops
from dy2st.runtime.ops import Array, Primitive, recorder
from dy2st.runtime.tensor import Tensor, to_tensor


def _never_recorded(*operands: Array, **attrs: Any) -> NoReturn:
    raise TypeError("a composite is recorded as the ops that it is made of")


class Composite(Primitive):
    """A function of ops that eager code runs on bare arrays and differentiates in one step.

    A program holds only the ops inside it, so back ends and exporters never meet one.
    """

    def __init__(self, body: Callable[..., Array], vjp: Any, multiple_results: bool = False) -> None:
        name = body.__name__.lstrip("_")
        super().__init__(name, body, _never_recorded, vjp=vjp, multiple_results=multiple_results)

    def __post_init__(self) -> None:
        """Unlike a primitive, it is not registered by name."""

    def __call__(self, *operands: Array, **attrs: Any) -> Any:
        if recorder.get() is None:
            for operand in operands:
                if isinstance(operand, Tensor):
                    return operand._apply(self, operands, attrs)
        return self.kernel(*operands, **attrs)


def composite(*vjp: Callable[..., Array] | None) -> Callable[[Callable[..., Array]], Composite]:
    """Takes one gradient rule for each operand. They must agree with the gradient of the body."""
    return lambda body: Composite(body, vjp)


def as_tensor(x: Array) -> Any:
    return x if isinstance(x, Tensor) else to_tensor(x)


def as_floats(x: Array) -> Any:
    """A Tensor. Integers and bools become float32."""
    if not isinstance(x, Tensor):
        x = to_tensor(x)
    return x if x.dtype.kind in "fc" else ops.astype(x, np.float32)


def bare(x: Array, dtype: Any = None) -> Array:
    """The contents as an array that no gradient flows through."""
    if isinstance(x, Tensor):
        x = x._contents()
    elif not hasattr(x, "dtype"):
        x = ops.stack_nested(x)
    return x if dtype is None or x.dtype == dtype else ops.astype(x, dtype)


def axis_of(x: Array, axis: int) -> int:
    return int(np.lib.array_utils.normalize_axis_index(axis, x.ndim))


def with_axes(x: Array, axes: Sequence[int]) -> Array:
    """`ops.expand_dims` for axes that are not negative, and quick on an ndarray."""
    if type(x) is not np.ndarray or recorder.get() is not None:
        return ops.expand_dims(x, axes)
    shape = list(x.shape)
    for axis in axes:
        shape.insert(axis, 1)
    return x.reshape(shape)


def sum_over(x: Array, axes: tuple[int, ...]) -> Array:
    """The sum over sorted axes, which are kept with size 1."""
    return with_axes(ops.reduce_sum(x, axes=axes), axes)


def with_rank(name: str, x: Array, *ranks: int) -> Any:
    """`as_floats(x)`, which must have one of these numbers of axes."""
    x = as_floats(x)
    if x.ndim not in ranks:
        wanted = " or ".join(map(str, ranks))
        raise ValueError(f"{name} takes an input with {wanted} axes, got shape {ops.static_shape(x)}")
    return x


def require_shape(shape: tuple[Array, ...], wanted: tuple[Array, ...], what: str, input: Array) -> None:
    """Raise ValueError unless the shapes agree; at run time for sizes that are known only then."""
    if recorder.get() is None and shape == wanted:
        return
    known = tuple(size if isinstance(size, int) else None for size in shape)
    message = f"the shape {known} of {what} does not fit an input of shape {ops.static_shape(input)}"
    if len(shape) != len(wanted):
        raise ValueError(message)
    for size, other in zip(shape, wanted, strict=True):
        ops.check(size == other, error=ValueError, message=message)
