"""What the functions share: taking their inputs, and running as one step of the eager tape."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from dy2st.runtime import ops
from dy2st.runtime.ops import Array, OneStep, recorder
from dy2st.runtime.tensor import Tensor, to_tensor


def composite(
    *vjp: Callable[..., Array] | None, kernel: Callable[..., Array] | None = None
) -> Callable[[Callable[..., Array]], OneStep]:
    """Takes one gradient rule for each operand. They must agree with the gradient of the body."""
    return lambda body: OneStep(body, vjp, kernel=kernel)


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
