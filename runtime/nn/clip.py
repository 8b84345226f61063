"""Limits on gradients, which an optimizer takes as `grad_clip`. They leave `.grad` itself unchanged."""

from collections.abc import Sequence
from typing import Any

from dy2st.runtime import ops
from dy2st.runtime.nn.functional.base import bare
from dy2st.runtime.ops import Array
from dy2st.runtime.tensor import Tensor


class GradientClip:
    def measure(self, parameters: Sequence[Tensor]) -> Any:
        """Whatever `clip` needs to know about all gradients together."""

    def clip(self, grad: Array, measured: Any) -> Array:
        raise NotImplementedError


class ClipGradByValue(GradientClip):
    """Each element is kept in [min, max]; `min` defaults to `-max`."""

    def __init__(self, max: float, min: float | None = None) -> None:
        self.max, self.min = float(max), float(-max if min is None else min)
        if not self.min <= self.max:
            raise ValueError(f"min must not be above max, got {self.min} and {self.max}")

    def clip(self, grad: Array, measured: Any) -> Array:
        return ops.minimum(ops.maximum(grad, self.min), self.max)


def _squared_length(grad: Array) -> Array:
    """In float64, since the gradients worth clipping are the ones whose squares overflow."""
    return ops.reduce_sum(ops.square(ops.astype(grad, "float64")), axes=tuple(range(grad.ndim)))


class ClipGradByNorm(GradientClip):
    """Each gradient is scaled down to a Euclidean length of at most `clip_norm`."""

    def __init__(self, clip_norm: float) -> None:
        if not clip_norm > 0:
            raise ValueError(f"clip_norm must be positive, got {clip_norm!r}")
        self.clip_norm = float(clip_norm)

    def _scaled(self, grad: Array, squared_length: Array) -> Array:
        return grad * ops.astype(1 / ops.maximum(ops.sqrt(squared_length) / self.clip_norm, 1.0), grad.dtype)

    def clip(self, grad: Array, measured: Any) -> Array:
        return self._scaled(grad, _squared_length(grad))


class ClipGradByGlobalNorm(ClipGradByNorm):
    """All gradients are scaled by one factor, to a joint Euclidean length of at most `clip_norm`."""

    def measure(self, parameters: Sequence[Tensor]) -> Any:
        total = ops.astype(0, "float64")
        for parameter in parameters:
            if parameter.grad is not None:
                total = total + _squared_length(bare(parameter.grad))
        return total

    def clip(self, grad: Array, measured: Any) -> Array:
        return self._scaled(grad, measured)
