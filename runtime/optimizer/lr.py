"""Learning rates that follow a schedule. Give one as `learning_rate`, and call its `step()`.

The epoch and the rate live in arrays, so `step()` may also be called inside a converted function.
"""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from dy2st.runtime.nn import arguments
from dy2st.runtime.ops import Array


class LRScheduler:
    """A subclass sets its own attributes, then calls `__init__`, and defines `rate_at`."""

    def __init__(self, learning_rate: float) -> None:
        self.base_lr = arguments.not_negative("learning_rate", learning_rate)
        self.epoch = np.zeros(1, np.int64)
        self.rate: np.ndarray[Any, Any] = np.array([self.rate_at(self.epoch[0])], np.float64)

    def rate_at(self, epoch: Array) -> Array:
        raise NotImplementedError(f"{type(self).__name__} must define rate_at(epoch)")

    def step(self, epoch: int | None = None) -> None:
        """Move on to the next epoch, or to the given one."""
        self.epoch[0] = self.epoch[0] + 1 if epoch is None else epoch
        self.rate[0] = self.rate_at(self.epoch[0])

    @property
    def last_epoch(self) -> int:
        return int(self.epoch[0])

    def get_lr(self) -> float:
        return float(self.rate[0])

    __call__ = get_lr


class StepDecay(LRScheduler):
    """Multiplied by `gamma` after every `step_size` epochs."""

    def __init__(self, learning_rate: float, step_size: int, gamma: float = 0.1) -> None:
        self.step_size = arguments.size("step_size", step_size)
        self.gamma = arguments.not_negative("gamma", gamma)
        super().__init__(learning_rate)

    def rate_at(self, epoch: Array) -> Array:
        return self.base_lr * self.gamma ** (epoch // self.step_size)


class ExponentialDecay(StepDecay):
    def __init__(self, learning_rate: float, gamma: float) -> None:
        super().__init__(learning_rate, 1, gamma)


class MultiStepDecay(LRScheduler):
    """Multiplied by `gamma` at each of the `milestones`."""

    def __init__(self, learning_rate: float, milestones: Sequence[int], gamma: float = 0.1) -> None:
        self.milestones = np.array(arguments.sizes("milestones", milestones, lowest=0), np.int64)
        self.gamma = arguments.not_negative("gamma", gamma)
        super().__init__(learning_rate)

    def rate_at(self, epoch: Array) -> Array:
        return self.base_lr * self.gamma ** (self.milestones <= epoch).sum()


class CosineAnnealingDecay(LRScheduler):
    """Half a cosine, which reaches `eta_min` at epoch `T_max`."""

    def __init__(self, learning_rate: float, T_max: int, eta_min: float = 0.0) -> None:
        self.T_max = arguments.size("T_max", T_max)
        self.eta_min = arguments.not_negative("eta_min", eta_min)
        super().__init__(learning_rate)

    def rate_at(self, epoch: Array) -> Array:
        return self.eta_min + (self.base_lr - self.eta_min) * (1 + np.cos(np.pi * epoch / self.T_max)) / 2


class LambdaDecay(LRScheduler):
    """Multiplied by `lr_lambda(epoch)`."""

    def __init__(self, learning_rate: float, lr_lambda: Callable[[Any], Any]) -> None:
        self.lr_lambda = lr_lambda
        super().__init__(learning_rate)

    def rate_at(self, epoch: Array) -> Array:
        return self.base_lr * self.lr_lambda(epoch)


class LinearWarmup(LRScheduler):
    """From `start_lr` to `end_lr` in `warmup_steps`, and then `learning_rate`: a number or a schedule."""

    def __init__(
        self, learning_rate: float | LRScheduler, warmup_steps: int, start_lr: float, end_lr: float
    ) -> None:
        self.after = learning_rate if isinstance(learning_rate, LRScheduler) else None
        self.warmup_steps = arguments.size("warmup_steps", warmup_steps)
        self.start_lr = arguments.not_negative("start_lr", start_lr)
        self.end_lr = arguments.not_negative("end_lr", end_lr)
        super().__init__(learning_rate.base_lr if isinstance(learning_rate, LRScheduler) else learning_rate)

    def rate_at(self, epoch: Array) -> Array:
        if epoch < self.warmup_steps:
            return self.start_lr + (self.end_lr - self.start_lr) * epoch / self.warmup_steps
        return np.float64(
            self.base_lr if self.after is None else self.after.rate_at(epoch - self.warmup_steps)
        )
