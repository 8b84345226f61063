"""Everything that may stand for an initializer."""

import numbers
from collections.abc import Callable
from typing import Any

import numpy as np

from dy2st.runtime.nn.initializer import base, scaling, structured
from dy2st.runtime.nn.initializer.base import Initializer
from dy2st.runtime.tensor import Tensor

InitializerLike = Initializer | str | complex | np.number[Any] | np.ndarray[Any, Any] | Tensor

ALIASES: dict[str, Callable[[], Initializer]] = {
    "constant": base.Constant,
    "zeros": base.Zero,
    "zero": base.Zero,
    "ones": base.One,
    "one": base.One,
    "uniform": base.Uniform,
    "normal": base.Normal,
    "truncated_normal": base.TruncatedNormal,
    "xavier_uniform": scaling.XavierUniform,
    "xavier_normal": scaling.XavierNormal,
    "he_uniform": scaling.HeUniform,
    "he_normal": scaling.HeNormal,
    "kaiming_uniform": scaling.HeUniform,
    "kaiming_normal": scaling.HeNormal,
    "variance_scaling": scaling.VarianceScaling,
    "identity": structured.Identity,
    "sparse": structured.Sparse,
    "dirac": structured.Dirac,
    "orthogonal": structured.Orthogonal,
}


def as_initializer(init: Any) -> Initializer:
    if isinstance(init, Initializer):
        return init
    if isinstance(init, str):
        for alias, make in ALIASES.items():
            if alias.replace("_", "") == init.replace("_", "").lower():
                return make()
        raise ValueError(f"{init!r} names no initializer; the names are {', '.join(ALIASES)}")
    if isinstance(init, numbers.Complex):
        return base.Constant(init)  # type: ignore[arg-type]
    if isinstance(init, np.ndarray | Tensor):
        return base.Assign(init)
    raise TypeError(f"expected an initializer, its name, a number or an array, not {type(init).__name__}")
