"""Gradients within a capture, where `.grad`, hooks and `stop_gradient` are Python state too."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from types import CellType
from typing import Any

from dy2st.capture import attributes, branches, calls
from dy2st.capture.failures import end_unless_theirs, native
from dy2st.capture.guards import Source
from dy2st.capture.session import current, keep_references, refuse
from dy2st.capture.state import State
from dy2st.runtime import ops
from dy2st.runtime.autograd import errors, traced
from dy2st.runtime.autograd.activity import active_values
from dy2st.runtime.autograd.building import choose, inline
from dy2st.runtime.autograd.cotangents import Cotangent
from dy2st.runtime.autograd.engine import call_hooks
from dy2st.runtime.autograd.errors import GradientError
from dy2st.runtime.autograd.reverse import Watcher
from dy2st.runtime.autograd.session import Session, added, gradient_tensor, recorded_ops
from dy2st.runtime.autograd.tape import Hook, HookHandle, Leaf
from dy2st.runtime.ir import Value
from dy2st.runtime.records import dataclass, field
from dy2st.runtime.tensor import Tensor
from dy2st.runtime.tracing import Scope, TracedArray, TracedNumber, current_scope, value_of, wrap

BEFORE_THE_CALL = "Do it before the call."


@dataclass(eq=False)
class OutsideTensor:
    real: Tensor
    source: Source
    twin: Tensor
    # The program's input, as the Tensor sees it.
    array: TracedArray
    # Where its gradient gathers, once it needs one.
    anchor: Value | None = None
    # Being a leaf or not is guarded only if it matters.
    kind_matters: bool = False
    # What it has been overwritten with is part of its graph now.
    is_rebased: bool = False
    # Those that the function registers, under "hooks" and "post_hooks".
    new_hooks: dict[str, dict[HookHandle, Hook]] = field(default_factory=dict)

    @property
    def is_computed(self) -> bool:
        """It has a graph of its own, on the caller's tape."""
        return not isinstance(self.real._node, Leaf | None)


def _when(flag: Value, then: Callable[[], Any], otherwise: Callable[[], Any]) -> Any:
    test = bool(flag.constant) if flag.constant is not None else TracedNumber(flag)
    return branches.branch(test, then, otherwise)


class CapturedGradients(Session):
    def __init__(self) -> None:
        super().__init__()
        # By their stand-ins.
        self.outside: dict[Tensor, OutsideTensor] = {}
        # `.grad` of the Tensors that the function made. Branches and loops know how to merge cells.
        self.cells: dict[Tensor, CellType] = {}
        self.handles: dict[HookHandle, Scope] = {}

    def adopt(self, real: Tensor, source: Source) -> Tensor:
        capture, name = current(), source.name
        capture.uses_modes = True
        data, reading = native(getattr, real, "_data"), f"{name}._data"
        if isinstance(data, TracedArray):
            refuse(f"`{source.label}` belongs to a program that is built by hand", final=True)
        if capture.outside.owns(data):
            # Two Tensors of one array have a gradient each, so each needs an input.
            data, reading = data[...], f"{reading}[...]"
        array = capture.outside.adopt(data, capture.guards.read(reading, source.label))
        if not isinstance(array, TracedArray):
            refuse(f"`{source.label}` has dtype {data.dtype}, which a program cannot hold", final=True)
        twin = Tensor(array)
        twin._home = capture.recording.root
        record = self.outside[twin] = OutsideTensor(real, source, twin, array)
        needs_gradient = real._current_node() is not None
        node = f"({name}._node if {name}._view is None else {name}._current_node())"
        meaning = f"`{source.label}.stop_gradient` is {not needs_gradient}"
        capture.guards.require(f"{node} is {'not ' if needs_gradient else ''}None", meaning)
        if needs_gradient:
            self._anchor_outside(record)
        return twin

    def _anchor_outside(self, record: OutsideTensor) -> None:
        array, root = record.array, current().recording.root
        if any(step.name != "transpose" for step in array.path):
            cause = f"`{record.source.label}` needs a gradient, and overlaps an array that is written"
            refuse(cause, "Pass a copy of one of them.", final=True)
        if record.anchor is None:
            record.anchor = array.storage.initial
            for primitive, _, attrs in ops.path_steps(array.path, ()):
                record.anchor = root.emit(primitive, [record.anchor], attrs).result
        if record.is_computed:
            self.leaves[array.storage.initial] = record.twin
        else:
            self.add_leaf(record.twin, record.anchor)

    def twin(self, x: Tensor) -> Tensor:
        if isinstance(x._data, TracedArray):
            return x
        outside, name = current().outside, x.name or "a Tensor"
        source = outside.source_of(x) if outside.owns(x) else Source(current().guards.constant(x), name)
        twin: Tensor = outside.adopt(x, source)
        return twin

    def call(self, function: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
        return calls.call(function, *args, **kwargs)

    def call_for_later(self, function: Callable[..., Any], *args: Any) -> Any:
        state, objects = State([function], None), len(current().runtime_objects)
        try:
            result = calls.call(function, *args)
        except Exception as error:
            end_unless_theirs(error)
            refuse(f"a function that the backward pass would call raises {type(error).__name__}: {error}")
        if state.undo() or len(current().runtime_objects) > objects:
            refuse(
                "a custom gradient, or a hook inside a branch or loop, changes Python state",
                "Have it only compute its result.",
            )
        return result

    def note_tracked_write(self, array: TracedArray) -> None:
        owners = [record for record in self.outside.values() if record.array.storage is array.storage]
        for record in owners:
            record.kind_matters = record.is_rebased = True
            if record.new_hooks:
                refuse(f"`{record.source.label}` is written after a hook was registered on it")
        super().note_tracked_write(array)

    def require_identity(self, x: Tensor, what: str) -> None:
        """After a branch or in a loop, `x` stands for the contents of a Tensor, but not for the object."""
        if x._home is None:
            for link in list(x._data.storage.links.values()):
                keep_references(link)
            refuse(f"{what} of a Tensor is used, and the data decides which Tensor that is")

    def _require_home(self, x: Tensor, what: str) -> None:
        storage = x._data.storage
        if x._home is None and any(other.outside for other in storage.links):
            self.require_identity(x, what)
        if (x._home or storage.scope) is not current_scope():
            refuse(
                f"{what} of an older Tensor is changed inside a branch or loop that depends on the data",
                "Change it beforehand, or on a new Tensor such as `x.detach()`.",
            )

    def doubtful_stop_gradient(self) -> bool:
        refuse("whether a Tensor needs a gradient is asked, and that depends on the data")

    def is_leaf(self, x: Tensor) -> bool:
        x = self.twin(x)
        if x in self.outside:
            self.outside[x].kind_matters = True
        if x._node is not None or self.stops_gradient(x):
            return True
        self.require_identity(x, "`is_leaf`")
        return False

    def set_stop_gradient(self, x: Tensor, stop: bool) -> None:
        is_so_already = x._tracked is x._data if stop else x._node is not None
        if is_so_already:
            return
        record = self.outside.get(x)
        if (
            record is not None
            and not record.is_rebased
            and stop == (x._node is None and not record.is_computed)
        ):
            return
        self._require_home(x, "`stop_gradient`")
        if record is None:
            super().set_stop_gradient(x, stop)
            if x._node is not None:
                x._home = current_scope()
                self.cells.setdefault(x, CellType(None))
            return
        record.kind_matters = True
        was_used = record.anchor is None and record.array.storage.was_read
        if record.is_computed or record.is_rebased or (was_used and not stop):
            refuse(
                f"`{record.source.label}.stop_gradient` is changed after it has been used", BEFORE_THE_CALL
            )
        if stop:
            super().set_stop_gradient(x, True)
        else:
            self._anchor_outside(record)

    def new_anchor(self, x: Tensor) -> Value:
        return current_scope().emit(ops.stop_gradient, [x._data.value]).result

    def read_grad(self, x: Tensor) -> Any:
        x = self.twin(x)
        if x in self.outside:
            record = self.outside[x]
            slot = current().outside.slot(record.real, "_grad", f"{record.source.label}.grad")
            return attributes.read(slot, lambda: None)
        self.require_identity(x, "`.grad`")
        return self.cells[x].cell_contents if x in self.cells else None

    def write_grad(self, x: Tensor, grad: Any) -> None:
        x = self.twin(x)
        if x in self.outside:
            record = self.outside[x]
            attributes.write(
                current().outside.slot(record.real, "_grad", f"{record.source.label}.grad"), grad
            )
        elif x in self.cells:
            self.cells[x].cell_contents = grad
        elif grad is None:
            self.require_identity(x, "`.grad`")
        else:
            self._require_home(x, "`.grad`")
            self.cells[x] = CellType(grad)

    def _register(self, x: Tensor, hook: Hook, kind: str, inner: Callable[[Tensor, Hook], HookHandle]) -> Any:
        x = self.twin(x)
        self._require_home(x, "the set of hooks")
        record = self.outside.get(x)
        if record is None:
            handle = inner(x, hook)
        else:
            record.kind_matters |= kind == "post_hooks"
            if record.is_rebased:
                refuse(f"a hook is registered on `{record.source.label}` after a write to it")
            if x._node is None and (kind == "post_hooks" or not record.is_computed):
                raise GradientError(errors.STOPPED_HOOK if kind == "hooks" else errors.NOT_A_LEAF)
            handle = HookHandle(record.new_hooks.setdefault(kind, {}), hook)
        self.handles[handle] = current_scope()
        return handle

    def register_hook(self, x: Tensor, hook: Hook) -> Any:
        return self._register(x, hook, "hooks", super().register_hook)

    def register_post_hook(self, x: Tensor, hook: Hook) -> Any:
        return self._register(x, hook, "post_hooks", super().register_post_hook)

    def remove_hook(self, handle: HookHandle) -> None:
        if self.handles.get(handle) is not current_scope():
            refuse("a hook is removed that was registered outside the function, or on another path")

    def leaf_hooks(self, leaf: Tensor, kind: str) -> list[Hook]:
        record, capture = self.outside.get(leaf), current()
        if record is None:
            return super().leaf_hooks(leaf, kind)
        (name, label), new = record.source, list(record.new_hooks.get(kind, {}).values())
        if record.real._node is None:
            return new
        hooks = tuple((getattr(record.real._node, kind, None) or {}).values())
        if not hooks:
            capture.guards.require(f"not {name}._node.{kind}", f"`{label}` has no hooks")
            return new
        source = capture.guards.read(f"tuple({name}._node.{kind}.values())", f"the hooks of {label}")
        return [*capture.outside.adopt(hooks, source), *new]

    def watcher(self, hooks: Sequence[Hook], create_graph: bool) -> Watcher:
        scope = current_scope()

        def hooked(grad: Value) -> Tensor:
            return self.apply_hooks(hooks, gradient_tensor(grad, create_graph))

        def watch(grad: Cotangent) -> Cotangent:
            if current_scope().block is scope.block:
                with scope.entered():
                    unchanged = Tensor(wrap(grad.value))
                    result = _when(grad.present, lambda: hooked(grad.value), lambda: unchanged)
                    return grad._replace(value=value_of(traced.operand_of(result)))
            # The reversed blocks are not Python's, so here the hooks must be functions of the gradient alone.
            with scope.child().entered() as inner:
                given = gradient_tensor(inner.block.add_argument(grad.value.type), create_graph)
                result = call_hooks(hooks, given, self.call_for_later)
                inner.block.yields = [value_of(traced.operand_of(result))]
            if inner.outer_writes():
                refuse("a hook inside a branch or loop changes an array in place")
            return grad._replace(
                value=choose(grad.present, lambda: inline(inner.block, [grad.value])[0], lambda: grad.value)
            )

        return watch

    def before_sweep(self, outputs: Sequence[Value], targets: Sequence[Tensor] | None) -> None:
        """A pass that starts inside the program cannot go on along the caller's tape."""
        for record in self.outside.values():
            if record.anchor is None and not record.is_rebased:
                continue
            record.kind_matters = True
            current().outside.tell_apart(record.real)
            if not record.is_computed:
                continue
            others = [x for x in targets or () if x in self.outside and x is not record.twin]
            reached = active_values(recorded_ops(), [record.array.storage.initial])
            if (targets is None or others) and not reached.isdisjoint(outputs):
                refuse(
                    f"a backward pass reaches `{record.source.label}`, which was computed before the call",
                    "Pass it `detach()`ed, or call `backward()` outside the function.",
                    final=True,
                )

    def accumulate(self, leaf: Tensor, grad: Cotangent, create_graph: bool) -> None:
        hooks, post_hooks = self.leaf_hooks(leaf, "hooks"), self.leaf_hooks(leaf, "post_hooks")

        def add() -> None:
            total = self.apply_hooks(hooks, gradient_tensor(grad.value, create_graph))
            self.write_grad(leaf, branches.choose(self.read_grad(leaf), lambda old: added(old, total)))
            for hook in post_hooks:
                self.call(hook, leaf)

        _when(grad.present, add, lambda: None)

    def deliver(self, x: Tensor, grad: Cotangent, unused: Tensor | None, create_graph: bool) -> Any:
        hooks = self.leaf_hooks(x, "hooks") if x._node is not None or x in self.outside else []
        if not hooks and unused is not None:
            return gradient_tensor(grad.value, create_graph)
        return _when(
            grad.present,
            lambda: self.apply_hooks(hooks, gradient_tensor(grad.value, create_graph)),
            lambda: unused,
        )


def gradients() -> CapturedGradients:
    session: CapturedGradients = current().recording.gradients
    return session
