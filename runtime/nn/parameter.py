"""Tensors that layers own and optimizers change, and the form they have before they get memory."""

from __future__ import annotations

import copy
import itertools
import math
from typing import TYPE_CHECKING, Any, NoReturn, Self

import numpy as np

from dy2st.runtime import ops, static
from dy2st.runtime.autograd.tape import Leaf
from dy2st.runtime.nn import arguments
from dy2st.runtime.ops import Array
from dy2st.runtime.tensor import Tensor, to_tensor

if TYPE_CHECKING:
    from dy2st.runtime.nn.initializer.base import Initializer

_serials = itertools.count()


class ParameterCreatedInTrace(ops.NotTraceable):
    """Each eager call would make new parameters, where a program would keep the first ones."""

    def __init__(self) -> None:
        super().__init__("a layer with parameters is created inside the function; create it outside")


def refuse_under_capture() -> None:
    if ops.recorder.get() is not None and static.current_program() is None:
        raise ParameterCreatedInTrace


class Parameter(Tensor):
    """A leaf that a Layer finds among its attributes. It holds a copy of `data`."""

    is_lazy = False
    # Multiplies the learning rate of an optimizer that is given this parameter.
    learning_rate = 1.0

    def __init__(self, data: Array, trainable: bool = True, name: str | None = None) -> None:
        refuse_under_capture()
        token = ops.recorder.set(None)
        try:
            source = data.initialize() if isinstance(data, Parameter) else data
            super().__init__(to_tensor(source), stop_gradient=not trainable)
        finally:
            ops.recorder.reset(token)
        self._identify(name)

    def _identify(self, name: str | None) -> None:
        self._name = name
        self.serial = next(_serials)

    @property
    def name(self) -> str:
        return self._name or f"param_{self.serial}"

    @name.setter
    def name(self, name: str) -> None:
        self._name = name

    @property
    def trainable(self) -> bool:
        return not self.stop_gradient

    @trainable.setter
    def trainable(self, trainable: bool) -> None:
        self.stop_gradient = not trainable

    def initialize(self) -> Parameter:
        """Give a lazy parameter its first value. Does nothing to one that has a value."""
        return self

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        refuse_under_capture()
        twin = super().__deepcopy__(memo)
        twin._identify(self._name)
        return twin


class LazyParameter(Parameter):
    """Has a shape and a dtype but no contents. Once it is given some, it turns into a plain Parameter."""

    is_lazy = True

    def __init__(
        self,
        initializer: Initializer,
        shape: Any,
        dtype: Any,
        trainable: bool = True,
        name: str | None = None,
    ) -> None:
        refuse_under_capture()
        self._shape = arguments.sizes("shape", shape, lowest=0)
        self._dtype: np.dtype[Any] = np.dtype(dtype)
        if self._dtype.kind not in "biufc":
            raise TypeError(f"a parameter holds numbers, not values of dtype {self._dtype}")
        initializer.check(self._shape)
        self.initializer = initializer
        self._node = self._view = self._grad = None
        self.stop_gradient = not trainable
        self._identify(name)

    @property
    def _data(self) -> NoReturn:
        raise RuntimeError(
            f"the lazy parameter {self.name!r} has no value yet. Call its initialize(), run the layer's "
            "startup_program(), or load a state dict."
        )

    @property
    def shape(self) -> tuple[int, ...]:
        return self._shape

    @property
    def static_shape(self) -> tuple[int, ...]:
        return self._shape

    @property
    def dtype(self) -> np.dtype[Any]:
        return self._dtype

    @property
    def ndim(self) -> int:
        return len(self._shape)

    @property
    def size(self) -> int:
        return math.prod(self._shape)

    @property
    def stop_gradient(self) -> bool:
        return self._node is None

    @stop_gradient.setter
    def stop_gradient(self, stop: bool) -> None:
        if not stop and self._dtype.kind != "f":
            raise TypeError(f"only a parameter of real floats can be trained, not one of {self._dtype}")
        self._node = None if stop else self._node or Leaf(self)

    def adopt(self, array: Array) -> Parameter:
        """Take a C-ordered array of the right shape and dtype as the contents, with no copy."""
        refuse_under_capture()
        del self._shape, self._dtype, self.initializer
        ready: Any = self
        ready.__class__ = Parameter
        ready._data = array
        return self

    def initialize(self) -> Parameter:
        refuse_under_capture()
        return self.adopt(self.initializer.sample(self._shape, self._dtype))

    def set_value(self, value: Array) -> None:
        array = np.empty(self._shape, self._dtype)
        array[...] = value._data if isinstance(value, Tensor) else value
        self.adopt(array)

    def __getstate__(self) -> tuple[Any, ...]:
        return self.stop_gradient, vars(self)

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        stop_gradient, attributes = state
        vars(self).update(attributes)
        self._node = self._view = self._grad = None
        self.stop_gradient = stop_gradient

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        twin = memo[id(self)] = object.__new__(type(self))
        twin.__setstate__(copy.deepcopy(self.__getstate__(), memo))
        twin._identify(self._name)
        return twin

    def __repr__(self) -> str:
        return f"Parameter(lazy, shape={self._shape}, dtype={self._dtype}, initializer={self.initializer!r})"
