"""Hooks that are registered inside the function, and called by a backward pass after it has returned."""

from collections.abc import Sequence
from types import BuiltinMethodType, CellType, FunctionType, MethodType, ModuleType
from typing import Any

import numpy as np

from dy2st.capture.session import current, refuse
from dy2st.capture.values import is_atom
from dy2st.runtime import ops
from dy2st.runtime.autograd.building import choose
from dy2st.runtime.autograd.cotangents import Cotangent
from dy2st.runtime.autograd.engine import call_hooks
from dy2st.runtime.autograd.reverse import Watcher
from dy2st.runtime.autograd.tape import Hook
from dy2st.runtime.ir import Value
from dy2st.runtime.tracing import current_scope


def _pin(value: Any, seen: set[int]) -> None:
    """Make sure that this very object is what each later call would have given the hook."""
    capture = current()
    if id(value) in seen or is_atom(value) or isinstance(value, ModuleType):
        return
    seen.add(id(value))
    if capture.outside.owns(value):
        capture.guards.require_same(capture.outside.source_of(value), value)
    elif type(value) is FunctionType:
        keywords = (value.__kwdefaults__ or {}).values()
        for part in [*(value.__closure__ or ()), *(value.__defaults__ or ()), *keywords]:
            _pin(part, seen)
    elif type(value) is CellType:
        _pin(value.cell_contents, seen)
    elif type(value) in (MethodType, BuiltinMethodType):
        _pin(value.__self__, seen)
        _pin(getattr(value, "__func__", None), seen)
    else:
        refuse(
            "a hook that runs after the call uses an array or an object that the call made or was given",
            "Register the hook outside the function, on one of its results.",
        )


def pinned(hook: Hook) -> Hook:
    """The hook, made fit to serve every call."""
    _pin(hook, set())
    return hook


def run_time_watcher(registered: Sequence[Hook]) -> Watcher:
    hooks = list(map(pinned, registered))

    def run_hooks(grad: Any) -> list[Any]:
        return [np.array(call_hooks(hooks, grad)._data, order="C")]

    def hooked(grad: Value) -> Value:
        attrs = {"function": run_hooks, "types": (grad.type,), "errors": (Exception,)}
        return current_scope().emit(ops.host, [grad], attrs).result

    def watch(grad: Cotangent) -> Cotangent:
        return grad._replace(value=choose(grad.present, lambda: hooked(grad.value), lambda: grad.value))

    return watch
