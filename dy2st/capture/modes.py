"""Settings of the calling thread that change what a function does: guards on them, and reading them."""

from contextvars import ContextVar
from typing import Any

from dy2st.capture import calls, float_errors
from dy2st.capture.session import current, refuse
from dy2st.capture.switch import setting
from dy2st.runtime import ops
from dy2st.runtime.autograd.mode import grad_enabled
from dy2st.runtime.inference import inference

SWITCHES = grad_enabled, inference


def guard_entry() -> None:
    guards = current().guards
    same_setting = f"{guards.constant(setting.get)}().backend == {guards.constant(setting.get().backend)}"
    guards.require(same_setting, "conversion is on, with the same back end")
    float_errors.guard_entry()


def guard_switches(values: list[bool]) -> None:
    """`values` are those of SWITCHES when the call began."""
    guards = current().guards
    if current().uses_modes:
        guards.require(f"{guards.constant(ops.recorder.get)}() is None", "no program is being recorded")
        for switch, value in zip(SWITCHES, values, strict=True):
            guards.require(f"{guards.constant(switch.get)}() is {value}", f"`{switch.name}` is {value}")


def read_context_variable(variable: ContextVar[Any], default: tuple[Any, ...]) -> Any:
    capture = current()
    if variable in SWITCHES:
        capture.uses_modes = True
        return variable.get()
    if default:
        refuse("a context variable is read with a default", "Give the variable itself the default.")
    source = capture.outside.source_of(variable)
    return capture.outside.adopt(variable.get(), capture.guards.read(f"{source.name}.get()", source.label))


def call_static(function: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    """A converted function that another one calls becomes part of the caller's program."""
    outside = current().outside
    target = outside.slot(function, "_target").original()
    if outside.slot(function, "_training").original():
        return calls.call(target, *args, **kwargs)
    token = inference.set(True)
    try:
        return calls.call(target, *args, **kwargs)
    finally:
        inference.reset(token)
