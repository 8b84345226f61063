"""A converted function, bound to an instance."""

from __future__ import annotations

from collections.abc import Callable
from types import MethodType
from typing import TYPE_CHECKING, Any, Generic, ParamSpec, Self, TypeVar

from dy2st.capture.layers import is_layer

if TYPE_CHECKING:
    from dy2st.capture.cache import CacheEntry
    from dy2st.capture.static_function import StaticFunction
    from dy2st.runtime import nn
    from dy2st.runtime.ir import Program

P = ParamSpec("P")
R = TypeVar("R")


class StaticMethod(Generic[P, R]):
    """A StaticFunction read through an instance. All instances share its programs."""

    __slots__ = ("__func__", "__self__")

    def __init__(self, function: StaticFunction[Any, R], instance: Any) -> None:
        self.__func__, self.__self__ = function, instance

    def __call__(self, /, *args: P.args, **kwargs: P.kwargs) -> R:
        return self.__func__(self.__self__, *args, **kwargs)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__") and name not in ("__name__", "__qualname__"):
            raise AttributeError(name)
        return getattr(self.__func__, name)

    def __eq__(self, other: object) -> bool:
        same_function = isinstance(other, StaticMethod) and other.__func__ is self.__func__
        return same_function and other.__self__ is self.__self__  # type: ignore[attr-defined]

    def __hash__(self) -> int:
        return hash((self.__func__, id(self.__self__)))

    def __reduce__(self) -> tuple[Any, ...]:
        return getattr, (self.__self__, self.__func__.__name__)

    @property
    def __doc__(self) -> str | None:  # type: ignore[override]
        return self.__func__.__doc__

    @property
    def __wrapped__(self) -> Callable[P, R]:
        return self.dygraph_function

    @property
    def dygraph_function(self) -> Callable[P, R]:
        return MethodType(self.__func__.dygraph_function, self.__self__)

    @property
    def _layer(self) -> nn.Layer | None:
        return self.__self__ if is_layer(self.__self__) else None

    @property
    def training(self) -> bool:
        return self.__func__.training if self._layer is None else self._layer.training

    def entry_for(self, *args: Any, **kwargs: Any) -> CacheEntry:
        return self.__func__.entry_for(self.__self__, *args, **kwargs)

    def get_program(self, *args: Any, **kwargs: Any) -> Program:
        return self.__func__.get_program(self.__self__, *args, **kwargs)

    def train(self) -> Self:
        self.__func__._switch(True, self._layer)
        return self

    def eval(self) -> Self:
        self.__func__._switch(False, self._layer)
        return self
