"""`to_static`."""

import functools
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, ParamSpec, TypeVar, overload

from dy2st.capture.layers import is_layer
from dy2st.capture.static_function import StaticFunction
from dy2st.capture.static_method import StaticMethod
from dy2st.runtime.backends import check_backend

if TYPE_CHECKING:
    from dy2st.runtime import nn

P = ParamSpec("P")
R = TypeVar("R")
AnyLayer = TypeVar("AnyLayer", bound="nn.Layer")


@overload
def to_static(  # type: ignore[overload-overlap]
    target: AnyLayer, *, input_spec: Any = None, full_graph: bool = False, backend: str = "native"
) -> AnyLayer: ...


@overload
def to_static(
    target: Callable[P, R], *, input_spec: Any = None, full_graph: bool = False, backend: str = "native"
) -> StaticFunction[P, R]: ...


@overload
def to_static(
    target: None = None, *, input_spec: Any = None, full_graph: bool = False, backend: str = "native"
) -> Callable[[Callable[P, R]], StaticFunction[P, R]]: ...


def to_static(
    target: Any = None, *, input_spec: Any = None, full_graph: bool = False, backend: str = "native"
) -> Any:
    """Run a function, a method or a Layer as compiled programs that do what it does.

    What cannot be captured runs eagerly with one FallbackWarning, or raises ConversionError if
    `full_graph` is set. `backend` is "native" or "numpy". `input_spec` fixes the arguments' types.
    """
    check_backend(backend)
    options: dict[str, Any] = {"input_spec": input_spec, "full_graph": full_graph, "backend": backend}
    if target is None:
        return functools.partial(to_static, **options)
    if is_layer(target):
        target.forward = to_static(target.forward, **options)
        return target
    if isinstance(target, staticmethod | classmethod):
        return type(target)(to_static(target.__func__, **options))
    if isinstance(target, type) or not callable(target):
        raise TypeError(f"to_static takes a function, a method or a Layer, not {target!r}")
    if isinstance(target, StaticFunction | StaticMethod):
        options["input_spec"] = target.input_spec if input_spec is None else input_spec
        target = target.dygraph_function
    return StaticFunction(target, **options)
