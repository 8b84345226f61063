"""Calls. A function is converted, modelled, or known to be pure; any other ends the capture unrun."""

from __future__ import annotations

import functools
import inspect
import io
import sys
from contextvars import ContextVar
from types import (
    BuiltinFunctionType,
    FunctionType,
    GeneratorType,
    MethodDescriptorType,
    MethodType,
    MethodWrapperType,
    SimpleNamespace,
    WrapperDescriptorType,
)
from typing import Any, NoReturn

import numpy as np

from dy2st.capture import (
    attributes,
    branches,
    containers,
    effects,
    iteration,
    library,
    models,
    modes,
    randomness,
    tensors,
    texts,
)
from dy2st.capture.failures import native, pure
from dy2st.capture.inputs import holds_numbers
from dy2st.capture.session import current, refuse
from dy2st.capture.state import DICT_VIEWS
from dy2st.capture.static_function import StaticFunction
from dy2st.capture.static_method import StaticMethod
from dy2st.capture.values import (
    ABSENT,
    CONTAINERS,
    Choice,
    builtin_base,
    is_atom,
    python_type,
    same_kind_tuple,
)
from dy2st.runtime import ops
from dy2st.runtime.numpy import dispatch
from dy2st.runtime.tracing import Traced, lift
from dy2st.transpiler import SourceError, convert, is_converted

# The parts of the runtime that hold Python state, and so are converted like the user's own code.
_CONVERTED_RUNTIME = ("dy2st.runtime.nn.", "dy2st.runtime.optimizer")
_TRUSTED_IN_NN = tuple(
    f"dy2st.runtime.nn.{name}" for name in ("functional", "initializer", "arguments", "creation", "parameter")
)


def _is_trusted_module(name: Any) -> bool:
    if not isinstance(name, str) or not name.startswith("dy2st.runtime"):
        return False
    return not name.startswith(_CONVERTED_RUNTIME) or name.startswith(_TRUSTED_IN_NN)


def is_trusted(function: Any) -> bool:
    """A function or class of the runtime, which takes traced values as they are."""
    if isinstance(function, FunctionType):
        # A decorator of ours may wrap the user's function, whose module it then reports.
        wraps_ours = _is_trusted_module(function.__module__) or str(function.__module__).startswith("numpy")
        return wraps_ours and _is_trusted_module(function.__globals__.get("__name__"))
    return _is_trusted_module((function if isinstance(function, type) else type(function)).__module__)


def is_numpy_helper(value: Any) -> bool:
    """`np.r_`, `np.mgrid` and their kin."""
    return any(value is helper for helper in (np.r_, np.c_, np.s_, np.index_exp, np.mgrid, np.ogrid))


def is_static_function(value: Any) -> bool:
    return type(value) is StaticFunction


def lifted(result: Any) -> Any:
    """An ndarray that real code has made must be traced from now on, since it may be written to."""
    if type(result) is np.ndarray:
        if not holds_numbers(result.dtype):
            refuse(f"an array of dtype {result.dtype} is made")
        return lift(result)
    if type(result) is list:
        return list(map(lifted, result))
    return same_kind_tuple(result, map(lifted, result)) if isinstance(result, tuple) else result


def call(function: Any, /, *args: Any, **kwargs: Any) -> Any:
    kind = type(function)
    if kind is FunctionType and (is_converted(function.__code__) or _is_ours(function)):
        return _wrap_generator(native(function, *args, **kwargs))
    if kind is Choice:
        return branches.choose(function, lambda chosen: call(chosen, *args, **kwargs))
    if (model := models.find(function)) is not None:
        return models.apply(model, function, args, kwargs)
    if randomness.is_draw(function):
        return randomness.draw(function, args, kwargs)
    if kind is MethodType:
        return _call_method(function, args, kwargs)
    if type(function) is StaticMethod:
        return call(*(attributes.get(function, name) for name in ("__func__", "__self__")), *args, **kwargs)
    if is_static_function(function):
        return modes.call_static(function, args, kwargs)
    if is_trusted(function):
        return tensors.call_trusted(function, args, kwargs)
    if dispatch.handles(function):
        return call_numpy(function, args, kwargs)
    if kind is FunctionType:
        return _call_python(function, args, kwargs)
    if isinstance(function, type):
        return _construct(function, args, kwargs)
    if kind is functools.partial:
        inner, first, named = (attributes.get(function, name) for name in ("func", "args", "keywords"))
        return call(inner, *first, *args, **{**containers.mapping(named), **kwargs})
    if kind in (BuiltinFunctionType, MethodWrapperType) and not inspect.ismodule(function.__self__):
        return _call_builtin_method(function, function.__self__, args, kwargs)
    if kind in (MethodDescriptorType, WrapperDescriptorType) and args:
        return _call_unbound(function, args, kwargs)
    if method := attributes.python_method(function, "__call__"):
        return method(*args, **kwargs)
    if not hasattr(python_type(function), "__call__"):  # noqa: B004
        raise TypeError(f"'{python_type(function).__name__}' object is not callable")
    _refuse_opaque(function)


def _is_ours(function: FunctionType) -> bool:
    return str(function.__globals__.get("__name__")).startswith(f"{__package__}.")


def _wrap_generator(result: Any) -> Any:
    return iteration.ForeignCursor(result) if type(result) is GeneratorType else result


def _name(function: Any) -> str:
    name = getattr(function, "__qualname__", None) or type(function).__name__
    module = getattr(function, "__module__", None)
    return (
        f"{module}.{name}"
        if isinstance(module, str) and module not in ("builtins", "__main__")
        else str(name)
    )


def _refuse_opaque(function: Any) -> NoReturn:
    refuse(
        f"`{_name(function)}` is not written in Python, and is not known to be free of effects", final=True
    )


def call_numpy(function: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    def run(own: tuple[Any, ...]) -> Any:
        try:
            return dispatch.call(function, own[0], dict(zip(kwargs, own[1], strict=True)))
        except dispatch.TwoResults as results:
            test, first, second = results.test, results.first, results.second
        return branches.branch(test, lambda: first, lambda: second)

    return containers.with_plain((args, tuple(kwargs.values())), run, for_numpy=True)


def _call_method(method: MethodType, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    if isinstance(method.__self__, Traced):
        if method.__name__ == "tolist" and ops.static_shape(method.__self__):
            return containers.list_of(call(map, lambda row: call(row.tolist), method.__self__))
        function = getattr(type(method.__self__), method.__name__, method.__func__)
        plain = method.__self__, args, kwargs
        return containers.with_plain(
            plain, lambda own: native(function, own[0], *own[1], **own[2]), for_numpy=True
        )
    return call(method.__func__, method.__self__, *args, **kwargs)


def _call_python(function: FunctionType, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    outside = current().outside
    if function.__globals__.get("__name__", "").startswith("namedtuple_"):
        return native(function, *args, **kwargs)
    if args and (generated := library.generated_method(function, args[0])):
        return generated(*args, **kwargs)
    outside.enter_function(function)
    try:
        twin = convert(function)
    except SourceError as error:
        refuse(
            f"`{_name(function)}` cannot be converted: {error.reason}",
            "Define it in a source file, in plain Python, or move the call out of the function.",
            final=True,
        )
    if function.__defaults__ and len(args) < function.__code__.co_argcount:
        twin.__defaults__ = outside.slot(function, "__defaults__").original()
    if function.__kwdefaults__:
        twin.__kwdefaults__ = containers.mapping(outside.slot(function, "__kwdefaults__").original())
    if not getattr(function, "_not_to_static", False):
        return _wrap_generator(native(twin, *args, **kwargs))
    token = unstaged.set(function)
    try:
        return _wrap_generator(native(twin, *args, **kwargs))
    finally:
        unstaged.reset(token)


# The innermost running function that is marked `not_to_static`. Its control flow stays Python's.
unstaged: ContextVar[FunctionType | None] = ContextVar("dy2st_unstaged", default=None)


def new_instance(kind: type, *args: Any) -> Any:
    """`__new__` of the builtin base of a class that the user wrote."""
    base = builtin_base(kind)
    if base is tuple:
        return native(tuple.__new__, kind, *map(containers.all_of, args))
    if base not in (object, SimpleNamespace) and not issubclass(base, BaseException):
        refuse(
            f"`{kind.__name__}` derives from `{base.__name__}`, whose methods are not converted", final=True
        )
    if hasattr(kind, "__del__"):
        refuse(f"`{kind.__name__}` has a `__del__`, which a program would not run", final=True)
    instance = native(base.__new__, kind, *(args if issubclass(base, BaseException) else ()))
    current().instances[id(instance)] = instance
    return instance


def _construct(kind: type, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    if method := attributes.python_method(kind, "__call__"):
        if issubclass(kind, sys.modules["enum"].Enum):
            return containers.with_plain(args, lambda own: pure(kind, *own))
        return method(*args, **kwargs)
    if builtin_base(kind) is kind:
        if not issubclass(kind, BaseException):
            _refuse_opaque(kind)
        return native(kind, *args, **kwargs)
    if isinstance(attributes.lookup(kind, "__new__"), staticmethod):
        instance = call(attributes.get(kind, "__new__"), kind, *args, **kwargs)
    else:
        instance = new_instance(kind, *args)
    if isinstance(instance, kind):
        if initialize := attributes.python_method(instance, "__init__"):
            initialize(*args, **kwargs)
        elif builtin_base(kind) is not object:
            native(kind.__init__, instance, *args, **kwargs)  # type: ignore[misc]
        elif (args or kwargs) and not isinstance(attributes.lookup(kind, "__new__"), staticmethod):
            raise TypeError(f"{kind.__name__}() takes no arguments")
    return instance


def _call_unbound(descriptor: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    def bind(receiver: Any) -> Any:
        if python_type(receiver) is not type(receiver) and issubclass(
            python_type(receiver), descriptor.__objclass__
        ):
            return call(attributes.get(receiver, descriptor.__name__), *args[1:], **kwargs)
        return call(native(descriptor.__get__, receiver), *args[1:], **kwargs)

    return branches.choose(args[0], bind)


def _call_builtin_method(method: Any, receiver: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    name, kind, capture = method.__name__, type(receiver), current()
    if kind in CONTAINERS:
        return containers.call_method(receiver, name, args, kwargs)
    if kind is tuple and name in containers.SEARCHES and not kwargs:
        return containers.search_method(receiver, name, args)
    if isinstance(receiver, io.TextIOBase) and name in ("write", "flush") and not kwargs:
        return effects.write_text(receiver, name, args)
    if kind is str and name in ("format", "join"):
        return texts.call_method(receiver, name, args, kwargs)
    if name == "__new__" and args and isinstance(args[0], type):
        return new_instance(*args)
    if name in ("__setattr__", "__delattr__") and not kwargs:
        return attributes.set_stored(receiver, args[0], args[1] if name == "__setattr__" else ABSENT)
    if name == "__getattribute__" and not kwargs:
        return attributes.get_stored(receiver, args[0], lambda: native(getattr, object(), *args))
    if name == "__init__" and not capture.outside.owns(receiver):
        return native(method, *args, **kwargs)
    if kind is ContextVar and name == "get":
        return modes.read_context_variable(receiver, args)
    is_value = (
        is_atom(receiver)
        or kind in DICT_VIEWS
        or (isinstance(receiver, tuple) and not capture.outside.owns(receiver))
    )
    if not is_value and not any(receiver is builtin for builtin in (int, float, str, bytes)):
        _refuse_opaque(method)
    if isinstance(receiver, np.generic) and not all(map(is_atom, (*args, *kwargs.values()))):
        return call(attributes.get(lift(receiver), name), *args, **kwargs)

    def run(own: Any) -> Any:
        return lifted(pure(getattr(own[0], name), *own[1], **own[2]))

    return containers.with_plain((receiver, args, kwargs), run, compared=True)
