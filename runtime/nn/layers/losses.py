"""Each loss of `functional` as a layer. It takes that function's options by keyword."""

from collections.abc import Callable
from typing import Any, ClassVar

from dy2st.runtime.nn import arguments
from dy2st.runtime.nn.functional import losses
from dy2st.runtime.nn.layer import Layer
from dy2st.runtime.ops import Array


class _Loss(Layer):
    _function: Callable[..., Any]
    _reductions: ClassVar[tuple[str, ...]] = losses.REDUCTIONS

    def __init__(self, reduction: str = "mean", **options: Any) -> None:
        self.reduction = arguments.choice("reduction", reduction, self._reductions)
        self.options = options

    def forward(self, input: Array, label: Array) -> Any:
        return self._function(input, label, reduction=self.reduction, **self.options)


class CrossEntropyLoss(_Loss):
    _function = staticmethod(losses.cross_entropy)


class NLLLoss(_Loss):
    _function = staticmethod(losses.nll_loss)


class MSELoss(_Loss):
    _function = staticmethod(losses.mse_loss)


class L1Loss(_Loss):
    _function = staticmethod(losses.l1_loss)


class SmoothL1Loss(_Loss):
    _function = staticmethod(losses.smooth_l1_loss)


class BCELoss(_Loss):
    _function = staticmethod(losses.binary_cross_entropy)


class BCEWithLogitsLoss(_Loss):
    _function = staticmethod(losses.binary_cross_entropy_with_logits)


class KLDivLoss(_Loss):
    _function = staticmethod(losses.kl_div)
    _reductions = (*losses.REDUCTIONS, "batchmean")
