"""What all optimizers share.

Whatever changes from step to step lives in arrays that exist from the start, so a converted step is
one program from its first call, and a new learning rate is only a new input to it.
"""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import Any, ClassVar

import numpy as np

from dy2st.runtime.nn import arguments
from dy2st.runtime.nn.clip import GradientClip
from dy2st.runtime.nn.functional.base import bare
from dy2st.runtime.nn.layer import checked_state
from dy2st.runtime.ops import Array
from dy2st.runtime.optimizer.lr import LRScheduler
from dy2st.runtime.tensor import Tensor

# Tensors, or groups: dicts with "params" and, if wanted, "learning_rate" (a factor) and "weight_decay".
Parameters = Iterable[Tensor] | Iterable[Mapping[str, Any]]


class Slot:
    """One parameter, its own options, and the arrays that the optimizer keeps for it."""

    def __init__(self, parameter: Tensor, rate_factor: float, decay: float, state_count: int) -> None:
        if not isinstance(parameter, Tensor):
            raise TypeError(f"an optimizer changes Tensors, not {type(parameter).__name__}")
        self.parameter = parameter
        self.rate_factor = rate_factor * getattr(parameter, "learning_rate", 1.0)
        self.decay = decay or None
        # float16 is too coarse for running averages.
        self.dtype = np.promote_types(parameter.dtype, np.float32)
        self.state = tuple([np.zeros(parameter.shape, self.dtype) for _ in range(state_count)])


class Optimizer:
    """A subclass names its arrays in `state_names` and defines `update`."""

    state_names: ClassVar[tuple[str, ...]] = ()

    def __init__(
        self,
        learning_rate: float | LRScheduler = 0.001,
        parameters: Parameters | None = None,
        weight_decay: float | None = None,
        grad_clip: GradientClip | None = None,
    ) -> None:
        if not isinstance(grad_clip, GradientClip | None):
            raise TypeError(f"grad_clip must be one of nn.ClipGradBy*, not {type(grad_clip).__name__}")
        self.grad_clip = grad_clip
        self.scheduler = learning_rate if isinstance(learning_rate, LRScheduler) else None
        if isinstance(learning_rate, LRScheduler):
            self._rate = learning_rate.rate
        else:
            self._rate = np.array([arguments.not_negative("learning_rate", learning_rate)])
        self._slots = self._make_slots(parameters, weight_decay or 0.0)

    def _make_slots(self, parameters: Any, weight_decay: float) -> list[Slot]:
        if parameters is None or isinstance(parameters, Tensor):
            raise TypeError("`parameters` must be a list of Tensors, such as layer.parameters()")
        slots: dict[Tensor, Slot] = {}
        for entry in parameters:
            group: Mapping[str, Any] = entry if isinstance(entry, Mapping) else {"params": [entry]}
            for key in group:
                arguments.choice("a group's key", key, ("params", "learning_rate", "weight_decay"))
            factor = arguments.not_negative("learning_rate", group.get("learning_rate", 1.0))
            decay = arguments.not_negative("weight_decay", group.get("weight_decay", weight_decay))
            for parameter in [group["params"]] if isinstance(group["params"], Tensor) else group["params"]:
                slot = Slot(parameter, factor, decay, len(self.state_names))
                slots.setdefault(parameter, slot)
        if not slots:
            raise ValueError("the optimizer was given no parameters")
        return list(slots.values())

    @property
    def parameters(self) -> list[Tensor]:
        return [slot.parameter for slot in self._slots]

    def begin_step(self) -> Any:
        """A tuple of numbers for each parameter, which `update` gets after its other arguments."""
        return [()] * len(self._slots)

    def update(
        self, state: tuple[Array, ...], value: Array, grad: Array, rate: Array, *numbers: Array
    ) -> Array:
        """The parameter's new value. All arguments are bare and of one dtype; `state` is changed in place."""
        raise NotImplementedError

    def decayed(self, value: Array, grad: Array, decay: float, rate: Array) -> tuple[Array, Array]:
        """The value and the gradient after weight decay, which is an L2 penalty here."""
        return value, grad + decay * value

    def step(self) -> None:
        """Update each parameter that has a gradient."""
        clip, rate = self.grad_clip, self._rate[0]
        measured = None if clip is None else clip.measure(self.parameters)
        for slot, numbers in zip(self._slots, self.begin_step(), strict=True):
            parameter = slot.parameter
            if parameter.grad is None:
                continue
            value, grad = bare(parameter, slot.dtype), bare(parameter.grad, slot.dtype)
            own_rate, *numbers = [slot.dtype.type(number) for number in (rate * slot.rate_factor, *numbers)]
            if clip is not None:
                grad = clip.clip(grad, measured)
            if slot.decay is not None:
                value, grad = self.decayed(value, grad, slot.decay, own_rate)
            parameter.set_value(self.update(slot.state, value, grad, own_rate, *numbers))

    def clear_grad(self) -> None:
        for slot in self._slots:
            slot.parameter.clear_grad()

    zero_grad = clear_gradients = clear_grad

    def get_lr(self) -> float:
        return float(self._rate[0])

    def set_lr(self, value: float) -> None:
        if self.scheduler is not None:
            raise RuntimeError("a scheduler sets this optimizer's learning rate")
        if not value >= 0:
            raise ValueError("the learning rate cannot be negative")
        self._rate[0] = value

    def _arrays(self) -> dict[str, Any]:
        arrays = {"learning_rate": self._rate}
        if self.scheduler is not None:
            arrays["scheduler_epoch"] = self.scheduler.epoch
        for position, slot in enumerate(self._slots):
            for name, array in zip(self.state_names, slot.state, strict=True):
                arrays[f"{position}.{name}"] = array
        return arrays

    def state_dict(self) -> dict[str, Array]:
        """Copies of all that training needs to resume. Parameters go by their position."""
        return {name: array.copy() for name, array in self._arrays().items()}

    def set_state_dict(self, state_dict: Mapping[str, Array]) -> None:
        arrays = self._arrays()
        if set(arrays) != set(state_dict):
            differing = sorted(set(arrays) ^ set(state_dict))
            raise ValueError(f"the state dict is of another optimizer: they differ in {differing}")
        values = {name: checked_state(name, state_dict[name], array) for name, array in arrays.items()}
        for name, value in values.items():
            arrays[name][...] = value

    load_state_dict = set_state_dict
