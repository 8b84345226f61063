"""Tensors, gradients, layers and optimizers. Import it as `rt`."""

import importlib
from typing import TYPE_CHECKING, Any

from dy2st.runtime import sources as sources  # It notes when the other modules are read.
from dy2st.runtime.collector import fewer_collections as _fewer_collections

# Tensor comes first: it and the modules of `autograd` refer to each other.
with _fewer_collections():
    from dy2st.runtime.tensor import Tensor, grad, to_tensor

from dy2st.runtime import random
from dy2st.runtime.autograd.custom import custom_gradient
from dy2st.runtime.autograd.errors import GradientError
from dy2st.runtime.autograd.mode import enable_grad, is_grad_enabled, no_grad, set_grad_enabled
from dy2st.runtime.numpy.namespace import MEMBERS as _ARRAY_FUNCTIONS
from dy2st.runtime.random import (
    bernoulli,
    get_rng_state,
    normal,
    rand,
    randint,
    randn,
    randperm,
    seed,
    set_rng_state,
    uniform,
)

if TYPE_CHECKING:
    from dy2st.runtime import nn, optimizer, static
    from dy2st.runtime.nn import LazyGuard, ParamAttr, create_parameter

__all__ = [
    "GradientError",
    "LazyGuard",
    "ParamAttr",
    "Tensor",
    "bernoulli",
    "create_parameter",
    "custom_gradient",
    "enable_grad",
    "get_rng_state",
    "grad",
    "is_grad_enabled",
    "nn",
    "no_grad",
    "normal",
    "optimizer",
    "rand",
    "randint",
    "randn",
    "random",
    "randperm",
    "seed",
    "set_grad_enabled",
    "set_rng_state",
    "static",
    "to_tensor",
    "uniform",
]

globals().update(_ARRAY_FUNCTIONS)


def __getattr__(name: str) -> Any:
    """Layers, optimizers and graph mode load on first use, so that importing stays quick."""
    if name in ("nn", "optimizer", "static"):
        return importlib.import_module(f"{__name__}.{name}")
    if name not in ("LazyGuard", "ParamAttr", "create_parameter"):
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    globals()[name] = getattr(importlib.import_module(f"{__name__}.nn"), name)
    return globals()[name]


def __dir__() -> list[str]:
    return [*dict.fromkeys([*globals(), *__all__])]
