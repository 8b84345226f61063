"""Tensors and the runtime's own functions, as the rest of capture sees them."""

from __future__ import annotations

from collections.abc import Callable
from types import FunctionType, MethodType
from typing import TYPE_CHECKING, Any

from dy2st.capture import attributes, branches, calls, containers, gradients, loops, templates
from dy2st.capture.failures import native
from dy2st.capture.guards import Source
from dy2st.capture.session import current, refuse
from dy2st.capture.tensor_values import assemble, is_tensor
from dy2st.capture.values import ABSENT, Run, python_type
from dy2st.runtime.autograd.mode import set_grad_enabled
from dy2st.runtime.autograd.traced import TensorList
from dy2st.runtime.tensor import Tensor
from dy2st.runtime.tracing import TracedList
from dy2st.transpiler import convert

if TYPE_CHECKING:
    from dy2st.capture.recipes import Recipe


def type_of(value: Any) -> type:
    """What `type(value)` gives in the undecorated function."""
    record = gradients.gradients().outside.get(value) if is_tensor(value) else None
    return type(record.real) if record else python_type(value)


def start() -> None:
    current().recording.gradients = gradients.CapturedGradients()


def adopt(real: Tensor, source: Source) -> Tensor:
    """The stand-in for an outside Tensor, whose type is guarded already."""
    return gradients.gradients().adopt(real, source)


def expression(recipe: Recipe, value: Tensor) -> str:
    """Source that gives the real Tensor."""
    if source := current().outside.stood_for.get(id(value)):
        return recipe.reference(source.name)
    if recipe.tensors is not None:
        return recipe.tensors.expression(value)
    return recipe.remember(value, f"{recipe.constant(Tensor)}({recipe.expression(value._data)})")


def snapshot(value: Tensor) -> Tensor:
    return value.clone()


def holds_tensors(run: Run) -> bool:
    """Whether every item is a Tensor, all of one dtype and rank."""
    item = run.item
    return (
        type(item) is templates.Node and item.assemble is assemble and type(item.parts[0]) is templates.Copied
    )


def traced_list(run: Run) -> Any:
    """A Run of arrays, scalars or Tensors, as NumPy's functions take it."""
    length = run.length if isinstance(run.length, int) else None
    if isinstance(run.item, templates.Scalar | templates.Copied):
        return TracedList(run.lists[0], length, isinstance(run.item, templates.Scalar) and run.item.is_python)
    if not holds_tensors(run):
        refuse("a list whose length depends on the data holds Tensors of different dtypes or ranks")
    return TensorList(run.lists[0], length)


def as_index(key: Any) -> Any:
    """An index into a Python sequence."""
    return key.item() if is_tensor(key) and not key.ndim and key.dtype.kind in "iu" else key


def get_attribute(value: Tensor, name: str) -> Any:
    twin = gradients.gradients().twin(value)
    record = gradients.gradients().outside.get(twin)
    kind = type(record.real) if record else Tensor
    if record is None or (hasattr(Tensor, name) and getattr(kind, name) is getattr(Tensor, name)):
        return native(getattr, twin, name)
    # What a subclass adds is ordinary outside state.
    found = attributes.lookup(kind, name)
    if isinstance(found, property) and isinstance(found.fget, FunctionType):
        return calls.call(convert(found.fget) if calls.is_trusted(found.fget) else found.fget, twin)
    if isinstance(found, FunctionType):
        return MethodType(found, twin)
    return attributes.get_stored(record.real, name, lambda: native(getattr, record.real, name))


def set_attribute(value: Tensor, name: str, new: Any) -> None:
    if new is ABSENT or name not in ("grad", "stop_gradient"):
        refuse(f"the attribute `{name}` of a Tensor is changed", final=True)
    if name == "stop_gradient":
        new = branches.decide(new)
    call_trusted(setattr, (value, name, new), {})


def are_identical(a: Tensor, b: Tensor) -> Any:
    """For two stand-ins that are different objects."""
    before_identity_test(a)
    before_identity_test(b)
    return False


def before_identity_test(value: Tensor) -> None:
    current().recording.ask_about_sharing()
    if value in gradients.gradients().outside:
        current().outside.tell_apart(gradients.gradients().outside[value].real)
    elif value._home is None and value._data.storage.links:
        refuse("the identity of a Tensor is tested, and it depends on the data", "Compare flags instead.")


def outside_context(manager: Any) -> Any:
    """What to enter for one of the runtime's context managers that was made outside; otherwise None."""
    if type(manager) is not set_grad_enabled:
        return None
    current().uses_modes = True
    return set_grad_enabled(current().outside.slot(manager, "enabled").original())


def call_trusted(function: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    current().uses_modes = True

    def hooked(value: Any) -> Any:
        is_callback = callable(value) and not isinstance(value, type) and not calls.is_trusted(value)
        return (lambda *a, **k: calls.call(value, *a, **k)) if is_callback else value

    def run(own: Any) -> Any:
        return calls.lifted(native(function, *own[0], **own[1]))

    given = tuple(map(hooked, args)), {name: hooked(value) for name, value in kwargs.items()}
    return containers.with_plain(given, run, for_numpy=True)


def model_of(function: Any) -> Callable[..., Any] | None:
    """The runtime's own control flow goes the way of Python's, so that its blocks may change any state."""
    if not calls.is_trusted(function) or not function.__module__.startswith("dy2st.runtime.static"):
        return None
    return {"cond": _cond, "while_loop": _while_loop}.get(getattr(function, "__name__", ""))


def _cond(pred: Any, true_fn: Any = None, false_fn: Any = None) -> Any:
    def run(arm: Any) -> Any:
        return None if arm is None else calls.call(arm)

    return branches.branch(pred, lambda: run(true_fn), lambda: run(false_fn))


def _while_loop(cond: Any, body: Any, loop_vars: Any) -> Any:
    carried = tuple(containers.all_of(loop_vars))

    def trip() -> None:
        nonlocal carried
        result = calls.call(body, *carried)
        carried = tuple(containers.all_of(result)) if isinstance(result, list | tuple) else (result,)

    loops.while_loop(lambda: calls.call(cond, *carried), trip, None)
    return list(carried)


def end() -> None:
    """The function has returned. Check what had to be assumed, and drop writes that change nothing."""
    capture, session = current(), gradients.gradients()
    session.check_assumptions(capture.recording.program.block)
    for record in session.outside.values():
        slot = capture.outside.written_slot(record.real, "_grad")
        if slot is not None and slot.value is slot.initial():
            del capture.outside.written[slot]
