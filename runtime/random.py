"""Random Tensors, from one counter-based stream (SplitMix64) that is written in ordinary integer ops.

Eager code and every back end therefore draw the same bits, and a program carries its generator along.
"""

import math
import operator
from collections.abc import Sequence
from typing import Any

import numpy as np

from dy2st.runtime import ops
from dy2st.runtime.ops import Array, recorder
from dy2st.runtime.ops.random import STATE
from dy2st.runtime.tensor import Tensor, to_tensor
from dy2st.runtime.tracing import Traced, current_scope

_GAMMA = np.uint64(0x9E3779B97F4A7C15)
_ROUNDS = ((30, np.uint64(0xBF58476D1CE4E5B9)), (27, np.uint64(0x94D049BB133111EB)))


def _position() -> Array:
    if recorder.get() is None:
        return STATE.position
    return current_scope().recording.bind(STATE.position, "random_state")


def _scrambled(counters: Array) -> Array:
    bits = ops.multiply(counters, _GAMMA)
    for shift, multiplier in _ROUNDS:
        bits = ops.multiply(bits ^ (bits >> shift), multiplier)
    return bits ^ (bits >> 31)


def _top_bits(shape: Sequence[Array], width: int, advance: Array = True) -> Array:
    """Integers below `2 ** width`, as int64."""
    position, count = _position(), math.prod(shape)
    start = position[0]
    counters = ops.reshape(ops.add(ops.astype(ops.iota(count), np.uint64), start), shape)
    position[0] = ops.add(start, ops.astype(count * advance, np.uint64))
    return ops.astype(_scrambled(counters) >> (64 - width), np.int64)


def unit_uniform(shape: Sequence[Array], dtype: Any, advance: Array = True) -> Array:
    """A plain array of floats in [0, 1). The stream moves past them only if `advance`."""
    dtype = np.dtype(dtype)
    if dtype.kind != "f":
        raise TypeError(f"random samples must have a floating dtype, not {dtype}")
    width = min(np.finfo(dtype).nmant + 1, 53)
    return ops.astype(_top_bits(shape, width, advance), dtype) * 2.0**-width


def _shape(sizes: Any) -> list[Array]:
    """From one size, several, or one sequence of them."""
    if isinstance(sizes, list | tuple) and len(sizes) == 1:
        sizes = sizes[0]
    listed = sizes if isinstance(sizes, list | tuple) else [sizes]
    shape: list[Array] = [size if isinstance(size, Traced) else operator.index(size) for size in listed]
    for size in shape:
        ops.check(size >= 0, error=ValueError, message="negative dimensions are not allowed")
    return shape


def _shape_and_dtype(sizes: tuple[Any, ...], dtype: Any) -> tuple[list[Array], Any]:
    """After a sequence of sizes, the dtype may come by position."""
    if len(sizes) == 2 and isinstance(sizes[0], list | tuple):
        return _shape(sizes[0]), sizes[1]
    return _shape(sizes), dtype


def seed(value: int) -> None:
    """Make all later draws repeat: random Tensors, dropout and initializers."""
    number = value if isinstance(value, Traced) else np.uint64(operator.index(value) % 2**64)
    _position()[0] = _scrambled(ops.astype(number, np.uint64))
    STATE.seeded = True


def get_rng_state() -> Array:
    """An array with which `set_rng_state` resumes the stream from this point."""
    return ops.copy(_position())


def set_rng_state(state: Array) -> None:
    if getattr(state, "dtype", None) != np.uint64 or state.shape != (1,):
        raise ValueError("the state must be an array that get_rng_state() gave")
    _position()[...] = state
    STATE.seeded = True


def rand(*shape: Any, dtype: Any = "float32") -> Tensor:
    """Uniform samples in [0, 1)."""
    return Tensor(unit_uniform(*_shape_and_dtype(shape, dtype)))


def randn(*shape: Any, dtype: Any = "float32") -> Tensor:
    """Standard normal samples."""
    sizes, dtype = _shape_and_dtype(shape, dtype)
    working = np.float32 if np.dtype(dtype) == np.float16 else dtype
    radius = ops.sqrt(-2 * ops.log(1 - unit_uniform(sizes, working)))
    return Tensor(ops.astype(radius * ops.cos(math.tau * unit_uniform(sizes, working)), dtype))


def uniform(shape: Any, dtype: Any = "float32", min: float = -1.0, max: float = 1.0) -> Tensor:
    samples: Tensor = rand(shape, dtype=dtype) * (max - min) + min
    return samples


def normal(mean: Array = 0.0, std: Array = 1.0, shape: Any = None, dtype: Any = "float32") -> Tensor:
    """With no `shape`, one sample for each pair of `mean` and `std`. Gradients flow to both."""
    if shape is None:
        shape = getattr(mean + std, "shape", ())
    samples: Tensor = randn(shape, dtype=dtype) * std + mean
    return samples


def bernoulli(probability: Array) -> Tensor:
    """1 with the probability at each position, and otherwise 0."""
    chances = to_tensor(probability)
    samples: Tensor = ops.astype(chances > unit_uniform(chances.shape, np.float64), chances.dtype)
    return samples


def randint(low: int = 0, high: int | None = None, shape: Any = (1,), dtype: Any = "int64") -> Tensor:
    """Integers in [low, high), or in [0, low) with no `high`."""
    if high is None:
        low, high = 0, low
    limits = np.iinfo(dtype)
    ops.check(low < high, error=ValueError, message="low must be below high")
    fits = (low >= limits.min) & (high - 1 <= min(limits.max, 2**63 - 1)) & (high - low <= 2**53)
    ops.check(fits, error=ValueError, message=f"the range must fit {limits.dtype} and span at most 2 ** 53")
    return Tensor(ops.astype(_top_bits(_shape(shape), 63) % (high - low) + low, dtype))


def randperm(n: int, dtype: Any = "int64") -> Tensor:
    """The numbers below `n` in a random order."""
    return Tensor(ops.astype(np.argsort(_top_bits(_shape(n), 63), kind="stable"), dtype))
