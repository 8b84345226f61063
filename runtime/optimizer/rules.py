"""The update rules."""

from collections.abc import Callable
from typing import Any

import numpy as np

from dy2st.runtime.blockwise import blockwise
from dy2st.runtime.nn import arguments
from dy2st.runtime.nn.clip import GradientClip
from dy2st.runtime.ops import Array
from dy2st.runtime.optimizer.base import Optimizer, Parameters
from dy2st.runtime.optimizer.lr import LRScheduler


def _below_one(name: str, value: float) -> float:
    if not 0 <= value < 1:
        raise ValueError(f"{name} must lie in [0, 1), got {value!r}")
    return float(value)


class SGD(Optimizer):
    def update(
        self, state: tuple[Array, ...], value: Array, grad: Array, rate: Array, *numbers: Array
    ) -> Array:
        return value - rate * grad


class Momentum(Optimizer):
    state_names = ("velocity",)

    def __init__(
        self,
        learning_rate: float | LRScheduler = 0.001,
        momentum: float = 0.9,
        parameters: Parameters | None = None,
        use_nesterov: bool = False,
        weight_decay: float | None = None,
        grad_clip: GradientClip | None = None,
    ) -> None:
        super().__init__(learning_rate, parameters, weight_decay, grad_clip)
        self.momentum = arguments.not_negative("momentum", momentum)
        self.use_nesterov = use_nesterov

    def update(
        self, state: tuple[Array, ...], value: Array, grad: Array, rate: Array, *numbers: Array
    ) -> Array:
        momentum, looks_ahead = self.momentum, self.use_nesterov

        def moved(value: Array, grad: Array, stored: Array) -> Array:
            velocity = stored[...] = momentum * stored + grad
            return value - rate * (grad + momentum * velocity if looks_ahead else velocity)

        return blockwise(moved, value, grad, *state)


class Adam(Optimizer):
    state_names = ("moment1", "moment2")

    def __init__(
        self,
        learning_rate: float | LRScheduler = 0.001,
        beta1: float = 0.9,
        beta2: float = 0.999,
        epsilon: float = 1e-8,
        parameters: Parameters | None = None,
        weight_decay: float | None = None,
        grad_clip: GradientClip | None = None,
    ) -> None:
        super().__init__(learning_rate, parameters, weight_decay, grad_clip)
        self.beta1, self.beta2 = _below_one("beta1", beta1), _below_one("beta2", beta2)
        self.epsilon = arguments.not_negative("epsilon", epsilon)
        # One count for each parameter, since a step may leave some without a gradient.
        self._steps = np.zeros(len(self._slots), np.int64)

    def _arrays(self) -> dict[str, Any]:
        return {**super()._arrays(), "steps": self._steps}

    def begin_step(self) -> Any:
        """Both bias corrections, folded into a factor on the rate and one on epsilon."""
        for position, slot in enumerate(self._slots):
            if slot.parameter.grad is not None:
                self._steps[position] += 1
        counts = np.maximum(self._steps, 1)
        roots = np.sqrt(1 - self.beta2**counts)
        return zip(roots / (1 - self.beta1**counts), self.epsilon * roots, strict=True)

    def update(
        self, state: tuple[Array, ...], value: Array, grad: Array, rate: Array, *numbers: Array
    ) -> Array:
        beta1, beta2 = self.beta1, self.beta2
        correction, epsilon = numbers

        def moved(value: Array, grad: Array, stored_mean: Array, stored_square: Array) -> Array:
            mean = stored_mean[...] = beta1 * stored_mean + (1 - beta1) * grad
            square = stored_square[...] = beta2 * stored_square + (1 - beta2) * (grad * grad)
            return value - (rate * correction) * mean / (np.sqrt(square) + epsilon)

        return blockwise(moved, value, grad, *state)


class AdamW(Adam):
    """Adam whose weight decay shrinks the parameter itself, and stays out of the moments."""

    def __init__(
        self,
        learning_rate: float | LRScheduler = 0.001,
        beta1: float = 0.9,
        beta2: float = 0.999,
        epsilon: float = 1e-8,
        parameters: Parameters | None = None,
        weight_decay: float | None = 0.01,
        grad_clip: GradientClip | None = None,
        apply_decay_param_fun: Callable[[str], bool] | None = None,
    ) -> None:
        """`apply_decay_param_fun(parameter.name)` says whether a parameter decays."""
        super().__init__(learning_rate, beta1, beta2, epsilon, parameters, weight_decay, grad_clip)
        for slot in self._slots:
            if apply_decay_param_fun and not apply_decay_param_fun(slot.parameter.name or ""):
                slot.decay = None

    def decayed(self, value: Array, grad: Array, decay: float, rate: Array) -> tuple[Array, Array]:
        return value * (1 - rate * decay), grad
