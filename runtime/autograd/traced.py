"""Tensors in a program that is being recorded. The program's own ops are their tape.

Such a Tensor has two views of one storage: gradients flow through `_tracked` and stop at `_data`.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from dy2st.runtime import ops, tensor
from dy2st.runtime.autograd import session
from dy2st.runtime.autograd.mode import grad_enabled
from dy2st.runtime.autograd.rules import INEXACT
from dy2st.runtime.ir import Value
from dy2st.runtime.ops import Array, Path, Primitive, Step
from dy2st.runtime.tracing import TracedArray, TracedList, current_scope, lift, value_of, wrap

if TYPE_CHECKING:
    from dy2st.runtime.tensor import Tensor

STOP = Step.of(ops.stop_gradient, 0)
REROUTE = Step.of(ops.reroute, 1)


def as_array(x: Array) -> TracedArray:
    """A traced array that can be written to, for a scalar too."""
    if isinstance(x, TracedArray) and not x.is_scalar:
        return x
    array: TracedArray = lift(x) if ops.static_shape(x) else wrap(value_of(x), as_array=True)
    return array


def untracked(array: TracedArray) -> TracedArray:
    """The same view without the steps that steer gradients."""
    if STOP not in array.path and REROUTE not in array.path:
        return array
    path: list[Step] = []
    operands: list[Value] = []
    for step, (_, own, _) in zip(array.path, ops.path_steps(array.path, array.operands), strict=True):
        if step not in (STOP, REROUTE):
            path.append(step)
            operands.extend(own)
    return TracedArray(array.storage, tuple(path), operands)


def stopped(array: TracedArray) -> TracedArray:
    if array.dtype.kind not in INEXACT or array.path[-1:] == (STOP,):
        return array
    plain = untracked(array)
    return TracedArray(plain.storage, (*plain.path, STOP), plain.operands)


def as_leaf(x: Tensor, anchor: Value) -> None:
    """From now on the gradient of `x` goes to `anchor`, whatever is written to `x`."""
    plain = untracked(x._tracked)
    x._tracked = TracedArray(plain.storage, (*plain.path, REROUTE), (*plain.operands, anchor))


def operand_of(x: Array) -> Array:
    """What a primitive is applied to in place of `x`."""
    if not isinstance(x, tensor.Tensor):
        return x
    x = session.current_session().twin(x)
    return x._tracked if grad_enabled.get() else x._data


def apply(primitive: Primitive, operands: Sequence[Array], attrs: dict[str, Any]) -> Any:
    out = current_scope().apply(primitive, [operand_of(operand) for operand in operands], attrs)
    if primitive.multiple_results:
        return [tensor.Tensor(result) for result in out]
    return tensor.Tensor(out)


def store(x: Tensor, value: Array, path: Path, operands: Sequence[Array], mode: str) -> None:
    state, scope = session.current_session(), current_scope()
    x, value = state.twin(x), operand_of(value)
    operands = [operand_of(operand) for operand in operands]
    array, storage = x._tracked, x._tracked.storage
    if x.dtype.kind not in INEXACT:
        array.store(value, path, operands, mode)
    elif grad_enabled.get() and STOP not in array.path:
        state.note_tracked_write(array)
        array.store(value, path, operands, mode)
    else:
        if grad_enabled.get():
            state.require_constant(
                value_of(value), "a value that needs a gradient is stored in a detached Tensor"
            )
        # As on the tape, the contents change while the gradient goes where it went before.
        before = scope.read(storage)
        x._data.store(value, path, operands, mode)
        scope.write(storage, scope.emit(ops.reroute, [scope.read(storage), before]).result)


class TensorList(TracedList, ops.Wrapper):
    """A list of Tensors whose length is known only at run time. Joining its items gives a Tensor."""

    __slots__ = ("gives_tensors",)

    def __init__(self, value: Value, length: int | None, gives_tensors: bool = True) -> None:
        super().__init__(value, length)
        self.gives_tensors = gives_tensors

    def _contents(self) -> TracedList:
        return TracedList(self.value, self.length)

    def numpy(self) -> TensorList:
        return TensorList(self.value, self.length, gives_tensors=False)

    def _apply(self, primitive: Primitive, operands: Sequence[Array], attrs: dict[str, Any]) -> Any:
        out = current_scope().apply(primitive, [operand_of(operand) for operand in operands], attrs)
        if isinstance(out, TracedList):
            return TensorList(out.value, None, self.gives_tensors)
        if primitive is ops.list_length:
            return out
        result = tensor.Tensor(out)
        if not self.gives_tensors:
            return result.numpy()
        return result if grad_enabled.get() else result.detach().clone()
