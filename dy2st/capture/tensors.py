"""Tensors and the runtime's own functions, as the rest of capture sees them."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from dy2st.capture import branches, calls, containers, loops, templates
from dy2st.capture.failures import native
from dy2st.capture.guards import Source
from dy2st.capture.session import current, refuse
from dy2st.capture.tensor_values import is_tensor
from dy2st.capture.values import ABSENT, Run, python_type
from dy2st.runtime.backends import compile_program
from dy2st.runtime.backends.executable import Executable
from dy2st.runtime.tensor import Tensor
from dy2st.runtime.tracing import TracedList

if TYPE_CHECKING:
    from dy2st.capture.recipes import Recipe


def type_of(value: Any) -> type:
    """What `type(value)` gives in the undecorated function."""
    return python_type(value)


def adopt(real: Tensor, source: Source) -> Tensor:
    """The stand-in for an outside Tensor, whose type is guarded already."""
    capture = current()
    capture.uses_modes = True
    if not real.stop_gradient:
        refuse("gradients are not captured yet")
    return Tensor(
        capture.outside.adopt(real._data, capture.guards.read(f"{source.name}._data", source.label))
    )


def expression(recipe: Recipe, value: Tensor) -> str:
    """Source that gives the real Tensor."""
    if source := current().outside.stood_for.get(id(value)):
        return recipe.reference(source.name)
    return recipe.remember(value, f"{recipe.constant(Tensor)}({recipe.expression(value._data)})")


def snapshot(value: Tensor) -> Tensor:
    return value.clone()


def traced_list(run: Run) -> Any:
    """A Run of arrays, scalars or Tensors, as NumPy's functions take it."""
    if not isinstance(run.item, templates.Scalar | templates.Copied):
        refuse("a list of Tensors whose length depends on the data is stacked")
    return TracedList(run.lists[0], run.length if isinstance(run.length, int) else None)


def as_index(key: Any) -> Any:
    """An index into a Python sequence."""
    return key.item() if is_tensor(key) and not key.ndim and key.dtype.kind in "iu" else key


def get_attribute(value: Tensor, name: str) -> Any:
    return native(getattr, value, name)


def set_attribute(value: Tensor, name: str, new: Any) -> None:
    if new is ABSENT or name not in ("grad", "stop_gradient"):
        refuse(f"the attribute `{name}` of a Tensor is changed", final=True)
    native(setattr, value, name, new)


def are_identical(a: Tensor, b: Tensor) -> Any:
    """For two stand-ins that are different objects."""
    before_identity_test(a)
    before_identity_test(b)
    return False


def before_identity_test(value: Tensor) -> None:
    if value._data.storage.links:
        refuse("the identity of a Tensor is tested, and it depends on the data", "Compare flags instead.")


def outside_context(manager: Any) -> Any:
    """What to enter for one of the runtime's context managers that was made outside; otherwise None."""
    return None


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


def _cond(pred: Any, true_fn: Any, false_fn: Any) -> Any:
    return branches.branch(pred, lambda: calls.call(true_fn), lambda: calls.call(false_fn))


def _while_loop(cond: Any, body: Any, loop_vars: Any) -> Any:
    carried = tuple(containers.all_of(loop_vars))

    def trip() -> None:
        nonlocal carried
        result = calls.call(body, *carried)
        carried = tuple(containers.all_of(result)) if isinstance(result, list | tuple) else (result,)

    loops.while_loop(lambda: calls.call(cond, *carried), trip, None)
    return list(carried)


def finish(recipe: Recipe) -> None:
    """Add what a call must do for Tensors, after its result has been described."""


def compile_call(backend: str) -> tuple[Executable, Callable[..., Any]]:
    """The compiled program, and the function through which a call runs it."""
    executable = compile_program(current().recording.program, backend)
    return executable, executable.run
