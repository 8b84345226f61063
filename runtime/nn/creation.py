"""How a layer's parameters come to be: their options, the lazy switch and the startup program."""

from __future__ import annotations

from collections.abc import Iterable
from contextlib import ContextDecorator
from contextvars import ContextVar
from typing import Any

import numpy as np

from dy2st.runtime import static
from dy2st.runtime.nn import arguments
from dy2st.runtime.nn.initializer.aliases import InitializerLike, as_initializer
from dy2st.runtime.nn.initializer.scaling import VarianceScaling
from dy2st.runtime.nn.parameter import LazyParameter, Parameter, refuse_under_capture
from dy2st.runtime.ops import Array
from dy2st.runtime.tensor import Tensor, from_node, to_tensor

_lazy_depth: ContextVar[int] = ContextVar("lazy_depth", default=0)


class LazyGuard(ContextDecorator):
    """Layers built inside get parameters with a shape and a dtype, but no memory."""

    def __enter__(self) -> None:
        _lazy_depth.set(_lazy_depth.get() + 1)

    def __exit__(self, *exception: object) -> None:
        _lazy_depth.set(_lazy_depth.get() - 1)


class ParamAttr:
    """The options of one parameter. `learning_rate` multiplies the optimizer's."""

    def __init__(
        self,
        name: str | None = None,
        initializer: InitializerLike | None = None,
        trainable: bool = True,
        learning_rate: float = 1.0,
    ) -> None:
        if not isinstance(name, str | None):
            raise TypeError(f"a parameter's name must be a str, not {type(name).__name__}")
        self.name = name
        self.initializer = None if initializer is None else as_initializer(initializer)
        self.trainable = bool(trainable)
        self.learning_rate = arguments.not_negative("learning_rate", learning_rate)


# None and True ask for the default. False, where a layer allows it, asks for no parameter.
AttrLike = ParamAttr | InitializerLike | None


def create_parameter(
    shape: Any,
    dtype: Any = "float32",
    attr: AttrLike = None,
    is_bias: bool = False,
    default_initializer: InitializerLike | None = None,
) -> Any:
    """A Parameter, or None if `attr` is False. By default a bias is zero and a weight uniform."""
    if attr is False:
        return None
    refuse_under_capture()
    if not isinstance(attr, ParamAttr):
        attr = ParamAttr(initializer=None if attr is True else attr)
    shape = arguments.sizes("shape", shape, lowest=0)
    if default_initializer is None:
        default_initializer = "zeros" if is_bias else VarianceScaling(1.0, "fan_avg", "uniform")
    initializer = attr.initializer or as_initializer(default_initializer)
    parameter = LazyParameter(initializer, shape, dtype or "float32", attr.trainable, attr.name)
    parameter.learning_rate = attr.learning_rate
    return parameter if _lazy_depth.get() else parameter.initialize()


def startup_program(parameters: Iterable[Parameter]) -> static.Program:
    """One op for each lazy parameter, in the order of their creation. Running it fills them."""
    program = static.Program()
    lazy = [parameter for parameter in parameters if isinstance(parameter, LazyParameter)]
    for parameter in sorted(lazy, key=lambda parameter: parameter.serial):
        primitive, attrs = parameter.initializer.fill(parameter.shape, parameter.dtype)
        value = program.block.append(primitive, [], attrs).result
        value.name, value.stop_gradient = parameter.name, parameter.stop_gradient
        # Looked up late: a second run finds a parameter that is no longer lazy.
        program.on_result[value] = lambda array, target=parameter: target.set_value(array)  # type: ignore[misc]
    return program


def convert_in_place(tensor: Tensor, dtype: Any) -> None:
    """Give a floating parameter or buffer another floating dtype."""
    if np.dtype(dtype).kind != "f":
        raise TypeError(f"expected a floating dtype, not {np.dtype(dtype)}")
    refuse_under_capture()
    if isinstance(tensor, LazyParameter):
        tensor._dtype = np.dtype(dtype)
    elif tensor.dtype != dtype:
        tensor._data, tensor._grad = tensor._data.astype(dtype), None


def as_buffer(value: Array) -> Tensor:
    """A layer that is built under `program_guard` outlives it, so its buffers get real memory."""
    if isinstance(value, Tensor):
        return value
    if static.current_program() is not None and isinstance(value, np.ndarray):
        return from_node(value.copy(), None)
    return to_tensor(value)
