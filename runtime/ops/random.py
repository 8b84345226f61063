"""The random state, and the ops with which a startup program fills parameters."""

import math
import os
from collections.abc import Callable
from typing import Any

import numpy as np

from dy2st.runtime.ir import ArrayType
from dy2st.runtime.ops.primitive import Array, Primitive, require

__all__ = ["fill_constant", "gaussian_random", "truncated_gaussian_random", "uniform_random"]


class RandomState:
    """The position in the one stream of random numbers. Programs advance the array in place."""

    def __init__(self) -> None:
        self.position = np.frombuffer(os.urandom(8), np.uint64).copy()
        self.seeded = False

    def fork(self) -> "np.random.Generator":
        """A NumPy generator for one initializer. Until a seed is set, NumPy's global state decides."""
        if not self.seeded:
            return np.random.default_rng(np.random.randint(2**32, size=4, dtype=np.uint32))
        self.position += 1
        return np.random.default_rng(self.position)


STATE = RandomState()


def _infer_filled(*, shape: tuple[int, ...], dtype: np.dtype[Any], **numbers: Any) -> ArrayType:
    require(all(type(size) is int and size >= 0 for size in shape), "sizes must be known and not negative")
    require(all(isinstance(n, int | float | complex) for n in numbers.values()), "attributes are numbers")
    return ArrayType(shape, dtype)


def _sampler(name: str, draw: Callable[..., Array]) -> Primitive:
    """`draw(generator, shape, dtype, **numbers)` is asked for float32 or float64."""

    def kernel(*, shape: tuple[int, ...], dtype: np.dtype[Any], **numbers: float) -> Array:
        drawn = draw(STATE.fork(), shape, np.float32 if dtype == np.float32 else np.float64, **numbers)
        return np.asarray(drawn, dtype)

    return Primitive(name, kernel, _infer_filled, has_effect=lambda op: True, keeps_0d=True)


def _scaled(samples: Array, scale: float, offset: float) -> Array:
    samples *= scale
    samples += offset
    return samples


def _uniform(generator: Any, shape: tuple[int, ...], dtype: type, *, low: float, high: float) -> Array:
    return _scaled(generator.random(shape, dtype), high - low, low)


def _gaussian(generator: Any, shape: tuple[int, ...], dtype: type, *, mean: float, std: float) -> Array:
    return _scaled(generator.standard_normal(shape, dtype), std, mean)


def _accepted_normals(generator: Any, count: int, a: float, b: float) -> Array:
    """Propose `count` standard normals in [a, b] and keep a good share, wherever the interval lies."""
    if b <= 0:
        return -_accepted_normals(generator, count, -b, -a)
    nearest = max(a, 0.0)
    if a < 0.5 and b - a > 2:
        proposed = generator.standard_normal(count)
        return proposed[(proposed >= a) & (proposed <= b)]
    if (b - a) * nearest > 1:
        rate = (a + math.hypot(a, 2)) / 2
        proposed = a + generator.exponential(1 / rate, count)
        chance = np.exp(-((proposed - rate) ** 2) / 2) * (proposed <= b)
    else:
        proposed = generator.uniform(a, b, count)
        chance = np.exp((nearest - proposed) * (nearest + proposed) / 2)
    return proposed[generator.random(count) < chance]


def _truncated_gaussian(
    generator: Any, shape: tuple[int, ...], dtype: type, *, mean: float, std: float, a: float, b: float
) -> Array:
    if not a < b:
        raise ValueError(f"the lower bound must be below the upper one, got {a} and {b}")
    samples = np.empty(math.prod(shape))
    filled = 0
    while filled < len(samples):
        accepted = _accepted_normals(generator, len(samples) - filled, a, b)
        samples[filled : filled + len(accepted)] = accepted
        filled += len(accepted)
    return _scaled(samples, std, mean).reshape(shape)


fill_constant = Primitive(
    "fill_constant", lambda *, shape, dtype, value: np.full(shape, value, dtype), _infer_filled, keeps_0d=True
)
uniform_random = _sampler("uniform_random", _uniform)
gaussian_random = _sampler("gaussian_random", _gaussian)
# Here `a` and `b` count standard deviations from the mean.
truncated_gaussian_random = _sampler("truncated_gaussian_random", _truncated_gaussian)
