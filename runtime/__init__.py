"""Tensors, gradients, layers and optimizers. Import it as `rt`."""

# Tensor comes first: it and the modules of `autograd` refer to each other.
from dy2st.runtime.tensor import Tensor, grad, to_tensor  # isort: skip
from dy2st.runtime.autograd.errors import GradientError
from dy2st.runtime.autograd.mode import enable_grad, is_grad_enabled, no_grad, set_grad_enabled

__all__ = [
    "GradientError",
    "Tensor",
    "enable_grad",
    "grad",
    "is_grad_enabled",
    "no_grad",
    "set_grad_enabled",
    "to_tensor",
]
