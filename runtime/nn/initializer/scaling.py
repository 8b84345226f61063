"""Initializers whose spread follows the number of inputs and outputs of a weight."""

import math
from typing import Any

from dy2st.runtime import ops
from dy2st.runtime.nn import arguments
from dy2st.runtime.nn.initializer.base import Shape, SingleOp, require_rank
from dy2st.runtime.ops import Primitive

# The standard deviation of a standard normal that is cut at -2 and 2.
_TRUNCATED_STD = math.sqrt(1 - 4 * math.exp(-2) / math.sqrt(math.tau) / math.erf(math.sqrt(2)))
_GAINS = {"linear": 1.0, "conv1d": 1.0, "conv2d": 1.0, "sigmoid": 1.0, "tanh": 5 / 3, "relu": math.sqrt(2)}


def calculate_gain(nonlinearity: str, negative_slope: float = 0.01) -> float:
    """The factor on a weight's spread that makes up for the activation after it."""
    gains = {**_GAINS, "leaky_relu": math.sqrt(2 / (1 + negative_slope**2))}
    return gains[arguments.choice("nonlinearity", nonlinearity, gains)]


def _fans(shape: Shape) -> dict[str, float]:
    if len(shape) < 2:
        fan_in = fan_out = math.prod(shape)
    else:
        fan_out, fan_in = (size * math.prod(shape[2:]) for size in shape[:2])
    return {"fan_in": fan_in, "fan_out": fan_out, "fan_avg": (fan_in + fan_out) / 2}


class VarianceScaling(SingleOp):
    """Zero mean, and a variance of `scale / fan`."""

    def __init__(self, scale: float = 1.0, mode: str = "fan_in", distribution: str = "truncated_normal"):
        self.scale = arguments.not_negative("scale", scale)
        self.mode = arguments.choice("mode", mode, _fans(()))
        families = ("truncated_normal", "untruncated_normal", "normal", "uniform")
        self.family = arguments.choice("distribution", distribution, families)

    def distribution(self, shape: Shape) -> tuple[Primitive, dict[str, Any]]:
        std = math.sqrt(self.scale / max(_fans(shape)[self.mode], 1))
        if self.family == "uniform":
            return ops.uniform_random, {"low": -math.sqrt(3) * std, "high": math.sqrt(3) * std}
        if self.family == "truncated_normal":
            numbers = {"mean": 0.0, "std": std / _TRUNCATED_STD, "a": -2.0, "b": 2.0}
            return ops.truncated_gaussian_random, numbers
        return ops.gaussian_random, {"mean": 0.0, "std": std}


class _ForWeights(VarianceScaling):
    def check(self, shape: Shape) -> None:
        require_rank(self, shape, 2)


class XavierUniform(_ForWeights):
    def __init__(self, gain: float = 1.0) -> None:
        super().__init__(gain**2, "fan_avg", "uniform")


class XavierNormal(_ForWeights):
    def __init__(self, gain: float = 1.0) -> None:
        super().__init__(gain**2, "fan_avg", "normal")


class HeUniform(_ForWeights):
    def __init__(self, negative_slope: float = 0.0, mode: str = "fan_in", nonlinearity: str = "leaky_relu"):
        super().__init__(calculate_gain(nonlinearity, negative_slope) ** 2, mode, "uniform")


class HeNormal(_ForWeights):
    def __init__(self, negative_slope: float = 0.0, mode: str = "fan_in", nonlinearity: str = "leaky_relu"):
        super().__init__(calculate_gain(nonlinearity, negative_slope) ** 2, mode, "normal")
