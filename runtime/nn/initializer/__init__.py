"""First values for parameters. Import it as `I`."""

from typing import Any

from dy2st.runtime.nn import parameter
from dy2st.runtime.nn.initializer.aliases import InitializerLike, as_initializer
from dy2st.runtime.nn.initializer.base import (
    Assign,
    Constant,
    Initializer,
    Normal,
    One,
    TruncatedNormal,
    Uniform,
    Zero,
)
from dy2st.runtime.nn.initializer.scaling import (
    HeNormal,
    HeUniform,
    VarianceScaling,
    XavierNormal,
    XavierUniform,
    calculate_gain,
)
from dy2st.runtime.nn.initializer.structured import Dirac, Identity, Orthogonal, Sparse

KaimingNormal, KaimingUniform = HeNormal, HeUniform


def initializer(init: InitializerLike, shape: Any, dtype: Any = "float32") -> parameter.Parameter:
    """A Tensor that has no memory until its `initialize()` fills and returns it."""
    return parameter.LazyParameter(as_initializer(init), shape, dtype, trainable=False)


__all__ = [
    "Assign",
    "Constant",
    "Dirac",
    "HeNormal",
    "HeUniform",
    "Identity",
    "Initializer",
    "KaimingNormal",
    "KaimingUniform",
    "Normal",
    "One",
    "Orthogonal",
    "Sparse",
    "TruncatedNormal",
    "Uniform",
    "VarianceScaling",
    "XavierNormal",
    "XavierUniform",
    "Zero",
    "calculate_gain",
    "initializer",
]
