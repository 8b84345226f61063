"""What all initializers share, and the ones that are a single startup op."""

import math
from typing import Any, NamedTuple

import numpy as np

from dy2st.runtime import ops
from dy2st.runtime.ir import ArrayType
from dy2st.runtime.nn import arguments
from dy2st.runtime.ops import Array, Primitive
from dy2st.runtime.tensor import Tensor

Shape = tuple[int, ...]


class Fill(NamedTuple):
    """An op with no operands that gives a parameter's first value."""

    primitive: Primitive
    attrs: dict[str, Any]


class Initializer:
    """Chooses a parameter's first value. A subclass defines `generate`, and `check` if it needs to."""

    def check(self, shape: Shape) -> None:
        """Raise ValueError for a shape that this initializer cannot fill."""

    def generate(self, shape: Shape, dtype: np.dtype[Any]) -> Array:
        """An array of this shape."""
        raise NotImplementedError(f"{type(self).__name__} must define generate(shape, dtype)")

    def fill(self, shape: Shape, dtype: np.dtype[Any]) -> Fill:
        """The startup op for a parameter."""

        def checked() -> list[Array]:
            array = np.array(self.generate(shape, dtype), dtype, order="C")
            if array.shape != shape:
                raise ValueError(f"{type(self).__name__} gave shape {array.shape} in place of {shape}")
            return [array]

        return Fill(ops.host, {"function": checked, "types": (ArrayType(shape, dtype),)})

    def sample(self, shape: Shape, dtype: np.dtype[Any]) -> Array:
        """A new C-ordered array, as the startup op would give it."""
        self.check(shape)
        primitive, attrs = self.fill(shape, dtype)
        token = ops.recorder.set(None)
        try:
            result = primitive.kernel(**attrs)
        finally:
            ops.recorder.reset(token)
        return result[0] if primitive.multiple_results else result

    def __call__(self, tensor: Tensor) -> Tensor:
        """Overwrite a Tensor that exists already."""
        if ops.recorder.get() is not None:
            raise ops.NotTraceable("an initializer is applied to a Tensor")
        tensor.set_value(self.sample(tensor.shape, tensor.dtype))
        return tensor

    def __repr__(self) -> str:
        options = ", ".join(f"{name}={value!r}" for name, value in vars(self).items())
        return f"{type(self).__name__}({options})"


class SingleOp(Initializer):
    """An initializer that one of the startup primitives expresses."""

    def distribution(self, shape: Shape) -> tuple[Primitive, dict[str, Any]]:
        raise NotImplementedError

    def generate(self, shape: Shape, dtype: np.dtype[Any]) -> Array:
        primitive, numbers = self.distribution(shape)
        return primitive.kernel(shape=shape, dtype=dtype, **numbers)

    def fill(self, shape: Shape, dtype: np.dtype[Any]) -> Fill:
        if type(self).generate is not SingleOp.generate:
            return super().fill(shape, dtype)
        primitive, numbers = self.distribution(shape)
        return Fill(primitive, {"shape": shape, "dtype": dtype, **numbers})


class Constant(SingleOp):
    def __init__(self, value: complex = 0.0) -> None:
        self.value = np.asarray(value).item()
        if not isinstance(self.value, int | float | complex):
            raise TypeError(f"the value must be a number, not {type(value).__name__}")

    def distribution(self, shape: Shape) -> tuple[Primitive, dict[str, Any]]:
        return ops.fill_constant, {"value": self.value}


class Zero(Constant):
    def __init__(self) -> None:
        super().__init__(0)


class One(Constant):
    def __init__(self) -> None:
        super().__init__(1)


class Uniform(SingleOp):
    def __init__(self, low: float = -1.0, high: float = 1.0) -> None:
        if not low <= high:
            raise ValueError(f"low must not be above high, got {low} and {high}")
        self.low, self.high = float(low), float(high)

    def distribution(self, shape: Shape) -> tuple[Primitive, dict[str, Any]]:
        return ops.uniform_random, {"low": self.low, "high": self.high}


class Normal(SingleOp):
    def __init__(self, mean: float = 0.0, std: float = 1.0) -> None:
        self.mean, self.std = float(mean), arguments.not_negative("std", std)

    def distribution(self, shape: Shape) -> tuple[Primitive, dict[str, Any]]:
        return ops.gaussian_random, {"mean": self.mean, "std": self.std}


class TruncatedNormal(SingleOp):
    """A normal distribution cut to the values between `a` and `b`."""

    def __init__(self, mean: float = 0.0, std: float = 1.0, a: float = -2.0, b: float = 2.0) -> None:
        if not (a < b and 0 < std < math.inf and math.isfinite(mean)):
            raise ValueError(f"expected a < b, std > 0 and a finite mean, got {a=}, {b=}, {std=}, {mean=}")
        self.mean, self.std, self.a, self.b = float(mean), float(std), float(a), float(b)

    def distribution(self, shape: Shape) -> tuple[Primitive, dict[str, Any]]:
        a, b = (self.a - self.mean) / self.std, (self.b - self.mean) / self.std
        return ops.truncated_gaussian_random, {"mean": self.mean, "std": self.std, "a": a, "b": b}


class Assign(Initializer):
    """The contents of an array."""

    def __init__(self, value: Array) -> None:
        self.value = np.array(value)

    def check(self, shape: Shape) -> None:
        if self.value.shape != shape:
            raise ValueError(f"an array of shape {self.value.shape} cannot initialize shape {shape}")

    def generate(self, shape: Shape, dtype: np.dtype[Any]) -> Array:
        return self.value


def require_rank(initializer: Initializer, shape: Shape, lowest: int, highest: float = math.inf) -> None:
    if not lowest <= len(shape) <= highest:
        wanted = {lowest: f"{lowest}", math.inf: f"at least {lowest}"}.get(highest, f"{lowest} to {highest}")
        raise ValueError(f"{type(initializer).__name__} needs {wanted} dimensions, got shape {shape}")
