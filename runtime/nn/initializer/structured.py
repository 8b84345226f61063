"""Initializers that give a weight a structure."""

import math
from typing import Any

import numpy as np

from dy2st.runtime.nn import arguments
from dy2st.runtime.nn.initializer.base import Initializer, Shape, require_rank
from dy2st.runtime.ops import Array
from dy2st.runtime.ops.random import STATE


class Identity(Initializer):
    def check(self, shape: Shape) -> None:
        require_rank(self, shape, 2, 2)

    def generate(self, shape: Shape, dtype: np.dtype[Any]) -> Array:
        return np.eye(shape[0], shape[1], dtype=dtype)


class Sparse(Initializer):
    """Normal samples, with the fraction `sparsity` of each column set to zero."""

    def __init__(self, sparsity: float = 0.1, std: float = 0.01) -> None:
        self.sparsity = arguments.fraction("sparsity", sparsity)
        self.std = arguments.not_negative("std", std)

    def check(self, shape: Shape) -> None:
        require_rank(self, shape, 2, 2)

    def generate(self, shape: Shape, dtype: np.dtype[Any]) -> Array:
        generator = STATE.fork()
        weight = generator.normal(0, self.std, shape)
        # Rounded first, because 0.07 * 100 is a little over 7.
        weight[: math.ceil(round(self.sparsity * shape[0], 9))] = 0
        return generator.permuted(weight, axis=0)


class Dirac(Initializer):
    """A convolution weight that passes as many channels of each group through as it can."""

    def __init__(self, groups: int = 1) -> None:
        self.groups = arguments.size("groups", groups)

    def check(self, shape: Shape) -> None:
        require_rank(self, shape, 3, 5)
        if shape[0] % self.groups:
            raise ValueError(f"{self.groups} groups do not divide the first dimension of shape {shape}")

    def generate(self, shape: Shape, dtype: np.dtype[Any]) -> Array:
        weight: Array = np.zeros(shape, dtype)
        if weight.size:
            centre = [size // 2 for size in shape[2:]]
            weight[:, :, *centre] = np.tile(np.eye(shape[0] // self.groups, shape[1]), (self.groups, 1))
        return weight


class Orthogonal(Initializer):
    """Orthonormal rows or columns, whichever are fewer, once the axes after the first are flattened."""

    def __init__(self, gain: float = 1.0) -> None:
        self.gain = float(gain)

    def check(self, shape: Shape) -> None:
        require_rank(self, shape, 2)

    def generate(self, shape: Shape, dtype: np.dtype[Any]) -> Array:
        rows, columns = shape[0], math.prod(shape[1:])
        q, r = np.linalg.qr(STATE.fork().standard_normal((max(rows, columns), min(rows, columns))))
        # Undoing the signs that QR chose makes every orthogonal matrix equally likely.
        q *= self.gain * np.copysign(1, np.diagonal(r))
        return (q if rows >= columns else q.T).reshape(shape)
