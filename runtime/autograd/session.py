"""Backward passes, leaves and hooks within a program that is being recorded.

This class serves programs built by hand. Capture subclasses it, because there Python's own state counts.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

from dy2st.runtime import ops, tensor
from dy2st.runtime.autograd import engine, errors, traced
from dy2st.runtime.autograd.activity import active_values, is_inexact
from dy2st.runtime.autograd.building import FALSE, blocks_in, choose, either, emit, is_list, is_true
from dy2st.runtime.autograd.cotangents import Cotangent
from dy2st.runtime.autograd.errors import GradientError
from dy2st.runtime.autograd.identity import Identities
from dy2st.runtime.autograd.mode import set_grad_enabled
from dy2st.runtime.autograd.needs import Needs
from dy2st.runtime.autograd.reverse import Reverse, Watcher
from dy2st.runtime.autograd.tape import Hook, HookHandle, Leaf
from dy2st.runtime.ir import Block, Op, Value
from dy2st.runtime.ops import NotTraceable
from dy2st.runtime.tracing import LoopScope, Scope, TracedArray, current_scope, value_of, wrap

if TYPE_CHECKING:
    from dy2st.runtime.tensor import Tensor


def open_scopes() -> list[Scope]:
    """The scopes being recorded, from the outermost in."""
    scopes = [current_scope()]
    while scopes[-1].parent is not None:
        scopes.append(scopes[-1].parent)
    return scopes[::-1]


def recorded_ops() -> list[Op]:
    """The ops that have run by this point."""
    return [op for scope in open_scopes() for op in scope.block.ops]


def _loop_entries() -> list[Value]:
    """What comes into the loops that are still being recorded. It is not known yet what these depend on."""
    loops = [scope for scope in open_scopes() if isinstance(scope, LoopScope)]
    entries = [value for loop in loops for value in (*loop.block.arguments, *loop.at_entry.values())]
    return list(filter(is_inexact, entries))


def _hold(value: Value) -> Op:
    """An op whose operand stays this value, when closing a loop puts another one in its place."""
    return current_scope().emit(ops.list_length if is_list(value) else ops.stop_gradient, [value])


def _held(holders: Sequence[Op]) -> list[Value]:
    return [holder.operands[0] for holder in holders]


def gradient_tensor(value: Value, create_graph: bool) -> Tensor:
    return tensor.Tensor(wrap(value if create_graph else emit(ops.stop_gradient, value), as_array=True))


def added(known: Tensor | None, grad: Tensor) -> Tensor:
    return grad if known is None else known + grad


class Session:
    def __init__(self) -> None:
        # Each leaf, by the value that gathers its gradient.
        self.leaves: dict[Value, Tensor] = {}
        self.hooks: dict[Value, dict[HookHandle, Hook]] = {}
        # Values that a backward pass has been through, with the block that it was in.
        self.released: dict[Value, Block] = {}
        # Facts assumed before they could be known. Each is checked if its op is in the finished program.
        self._assumptions: list[tuple[Op, Callable[[Block], None]]] = []
        self._twins: dict[Tensor, Tensor] = {}

    def twin(self, x: Tensor) -> Tensor:
        """The traced Tensor that stands for `x`. An eager one is an input, read on each run."""
        if isinstance(x._data, TracedArray):
            return x
        if x not in self._twins:
            if not x._data.flags.c_contiguous:
                raise NotTraceable(
                    "a program cannot read a strided view that was taken outside it; take it inside"
                )
            array = current_scope().recording.bind(x._data, x.name or "tensor")
            twin = self._twins[x] = tensor.Tensor(array)
            if x._current_node() is not None:
                self.add_leaf(twin, array.storage.initial)
        return self._twins[x]

    def call(self, function: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
        """Call the user's code."""
        return function(*args, **kwargs)

    def call_for_later(self, function: Callable[..., Any], *args: Any) -> Any:
        """Record the user's code for a block that may run later, or never."""
        return function(*args)

    def add_leaf(self, x: Tensor, anchor: Value) -> None:
        traced.as_leaf(x, anchor)
        x._node, self.leaves[anchor] = Leaf(x), x

    def stops_gradient(self, x: Tensor) -> bool:
        x = self.twin(x)
        if x._node is not None or traced.REROUTE in x._tracked.path:
            return traced.STOP in x._tracked.path
        value, sequence = x._tracked.value, recorded_ops()
        known = Needs(sequence, self.leaves).known(value)
        if known:
            return False
        if known is None:
            return self.doubtful_stop_gradient()
        if _loop_entries():
            self.require_constant(value, "whether a Tensor needs a gradient depends on the trips of a loop")
        return True

    def is_leaf(self, x: Tensor) -> bool:
        return self.twin(x)._node is not None or self.stops_gradient(x)

    def note_tracked_write(self, array: TracedArray) -> None:
        if traced.REROUTE in array.path:
            raise GradientError(errors.LEAF_WRITE)

    def remove_hook(self, handle: HookHandle) -> None:
        """Called before the hook is removed."""

    def before_sweep(self, outputs: Sequence[Value], targets: Sequence[Tensor] | None) -> None:
        """Called as a backward pass begins, with the inputs of `grad` if that began it."""

    def doubtful_stop_gradient(self) -> bool:
        return False

    def set_stop_gradient(self, x: Tensor, stop: bool) -> None:
        if stop:
            x._node, x._tracked = None, x._data
        elif x._node is None and (traced.STOP in x._tracked.path or self.stops_gradient(x)):
            self.add_leaf(x, self.new_anchor(x))

    def new_anchor(self, x: Tensor) -> Value:
        value = traced.untracked(x._tracked).value
        is_free_input = (
            value.op is None and value.block is open_scopes()[0].block and value not in self.leaves
        )
        return value if is_free_input and traced.STOP not in x._tracked.path else _hold(value).result

    def read_grad(self, x: Tensor) -> Any:
        return self.twin(x)._grad

    def write_grad(self, x: Tensor, grad: Any) -> None:
        self.twin(x)._grad = grad

    def register_hook(self, x: Tensor, hook: Hook) -> HookHandle:
        x = self.twin(x)
        if isinstance(x._node, Leaf):
            x._node.hooks = x._node.hooks or {}
            return HookHandle(x._node.hooks, hook)
        if not _loop_entries() and self.stops_gradient(x):
            raise GradientError(errors.STOPPED_HOOK)
        return HookHandle(self.hooks.setdefault(self._own_value(x), {}), hook)

    def register_post_hook(self, x: Tensor, hook: Hook) -> HookHandle:
        leaf = self.twin(x)._node
        if not isinstance(leaf, Leaf):
            raise GradientError(errors.NOT_A_LEAF)
        leaf.post_hooks = leaf.post_hooks or {}
        return HookHandle(leaf.post_hooks, hook)

    def _own_value(self, x: Tensor) -> Value:
        """The value that every use of `x` goes through."""
        array = x._tracked
        if x._node is not None:
            return array.operands[-1]
        if array.path:
            holder = _hold(current_scope().read(array.storage))
            around = {scope.block for scope in open_scopes()}

            def check(block: Block) -> None:
                loops = [op.blocks[0] for op in block.walk() if op.primitive is ops.while_op]
                if any(body not in around and holder.operands[0] in body.outer_values() for body in loops):
                    raise NotTraceable("the gradient of a view is asked for, and a loop reads its memory")

            self._assumptions.append((holder, check))
        return array.value

    def require_constant(self, value: Value, message: str) -> None:
        """Assume that `value` needs no gradient."""
        holder = _hold(value)

        def check(block: Block) -> None:
            if holder.operands[0] in active_values(block.ops, self.leaves):
                raise NotTraceable(message)

        self._assumptions.append((holder, check))

    def _assume_trip_is_enough(self, outputs: Sequence[Value], sources: Sequence[Value]) -> None:
        """A backward pass within a loop goes back no further than the start of the trip."""
        entries = [value for value in _loop_entries() if value not in sources]
        if not entries:
            return
        sequence = recorded_ops()
        held = [list(map(_hold, values)) for values in (outputs, sources, entries)]

        def check(block: Block) -> None:
            ends, starts, entered = map(_held, held)
            carried = active_values(block.ops, starts).intersection(entered)
            carried = {value for value in carried if not self.is_anchor(value)}
            inside = [op for op in sequence if set(starts).isdisjoint(op.results)]
            if not active_values(inside, carried).isdisjoint(ends):
                raise NotTraceable(
                    "a backward pass in a loop reaches a Tensor from before this trip that is not detached"
                )

        self._assumptions.append((held[0][0], check))

    def _assume_whole(self, value: Value, outputs: Sequence[Value]) -> None:
        """Assume that the gradient of `value` is all that its Tensor gets."""
        if value.op is not None and not value.op.blocks and value.op.primitive is not ops.list_get:
            return
        sequence, held = recorded_ops(), [_hold(output) for output in outputs]

        def check(block: Block) -> None:
            if Identities(block).is_bypassed(value, _held(held), sequence):
                raise NotTraceable(errors.BYPASSED)

        self._assumptions += [(holder, check) for holder in held[:1]]

    def check_assumptions(self, block: Block) -> None:
        present = set(block.walk()) if self._assumptions else ()
        for op, check in self._assumptions:
            if op in present:
                check(block)

    def apply_hooks(self, hooks: Sequence[Hook], grad: Tensor) -> Tensor:
        return engine.call_hooks(hooks, grad, self.call)

    def watcher(self, hooks: Sequence[Hook], create_graph: bool) -> Watcher:
        """Runs the hooks of a value that is not a leaf."""

        def hooked(value: Value) -> Value:
            grad = self.apply_hooks(hooks, gradient_tensor(value, create_graph))
            return value_of(traced.operand_of(grad))

        return lambda grad: grad._replace(
            value=choose(grad.present, lambda: hooked(grad.value), lambda: grad.value)
        )

    def _sweep(
        self,
        seeds: Sequence[tuple[Tensor, Tensor]],
        sources: Sequence[Value],
        retain: bool,
        create_graph: bool,
    ) -> dict[Value, Cotangent]:
        scope = current_scope()
        pairs = [
            (self.twin(x)._tracked.value, Cotangent(value_of(traced.operand_of(seed)))) for x, seed in seeds
        ]
        if pairs:
            self._assume_trip_is_enough([value for value, _ in pairs], sources)
        hooked = {value: list(hooks.values()) for value, hooks in self.hooks.items() if hooks}
        for value in [*hooked, *(source for source in sources if source not in self.leaves)]:
            self._assume_whole(value, [output for output, _ in pairs])
        watchers = {value: self.watcher(hooks, create_graph) for value, hooks in hooked.items()}
        sweep = Reverse(
            recorded_ops(), sources, scope.block, watchers, self.released_values(scope), create_graph
        )
        sweep.scope.recording.gradients = self
        found = sweep.run(pairs)
        if not retain:
            self.released.update(dict.fromkeys(sweep.visited, scope.block))
        return found

    def released_values(self, scope: Scope) -> set[Value]:
        """Those that are released on every path that gets here."""
        within = {block: set(blocks_in(block)) for block in set(self.released.values()) - scope.visible}
        return {
            value
            for value, block in self.released.items()
            if block in scope.visible or value.block in within[block]
        }

    def backward(self, output: Tensor, seed: Tensor, retain: bool, create_graph: bool) -> None:
        self.before_sweep([self.twin(output)._tracked.value], None)
        with set_grad_enabled(create_graph):
            found = self._sweep([(output, seed)], self.backward_sources(), retain, create_graph)
            reached = FALSE
            for grad in found.values():
                reached = either(reached, grad.present)
            if not is_true(reached):
                current_scope().emit(
                    ops.check, [reached], {"error": GradientError, "message": errors.NO_GRADIENT}
                )
            # The newest leaf comes first, as on the tape.
            leaves = [(self.leaves[anchor], grad) for anchor, grad in found.items() if self.is_anchor(anchor)]
            for leaf, grad in sorted(leaves, key=lambda pair: -pair[0]._node.time if pair[0]._node else 0):
                self.accumulate(leaf, grad, create_graph)

    def backward_sources(self) -> list[Value]:
        return list(filter(current_scope().sees, self.leaves))

    def is_anchor(self, value: Value) -> bool:
        leaf = self.leaves.get(value)
        return leaf is not None and leaf._node is not None and leaf._tracked.operands[-1] is value

    def leaf_hooks(self, leaf: Tensor, kind: str) -> list[Hook]:
        """`kind` is "hooks" or "post_hooks"."""
        owners = [real for real, twin in self._twins.items() if twin is leaf and isinstance(real._node, Leaf)]
        return [hook for x in [*owners, leaf] for hook in (getattr(x._node, kind) or {}).values()]

    def accumulate(self, leaf: Tensor, grad: Cotangent, create_graph: bool) -> None:
        """By hand, a leaf that this run does not reach gets zeros."""
        total = self.apply_hooks(self.leaf_hooks(leaf, "hooks"), gradient_tensor(grad.value, create_graph))
        self.write_grad(leaf, added(self.read_grad(leaf), total))
        for hook in self.leaf_hooks(leaf, "post_hooks"):
            self.call(hook, leaf)

    def gradients(
        self,
        outputs: Sequence[Tensor],
        seeds: Sequence[Tensor],
        inputs: Sequence[Tensor],
        retain: bool,
        create_graph: bool,
        allow_unused: bool,
    ) -> list[Any]:
        inputs = list(map(self.twin, inputs))
        targets = [self._target(x) for x in inputs]
        self.before_sweep([self.twin(output)._tracked.value for output in outputs], inputs)
        with set_grad_enabled(create_graph):
            found = self._sweep(list(zip(outputs, seeds, strict=True)), targets, retain, create_graph)
            grads = []
            for x, target in zip(inputs, targets, strict=True):
                unused = None if allow_unused else tensor.Tensor(ops.zeros_like(x._data))
                grads.append(
                    self.deliver(x, found[target], unused, create_graph) if target in found else unused
                )
            return grads

    def _target(self, x: Tensor) -> Value:
        target = self._own_value(x)
        if x._node is None:
            holder = _hold(target)

            def check(block: Block) -> None:
                known = Needs(block.ops, self.leaves).known(holder.operands[0])
                if not known:
                    raise NotTraceable("an input of grad() inside a loop may have `stop_gradient=True`")

            if _loop_entries():
                self._assumptions.append((holder, check))
            elif self.stops_gradient(x):
                raise GradientError(errors.STOPPED_INPUT)
        return target

    def deliver(self, x: Tensor, grad: Cotangent, unused: Tensor | None, create_graph: bool) -> Any:
        """One result of `grad`."""
        hooks = self.leaf_hooks(x, "hooks") if x._node is not None else []
        return self.apply_hooks(hooks, gradient_tensor(grad.value, create_graph))


def current_session() -> Session:
    recording = current_scope().recording
    if recording.gradients is None:
        recording.gradients = Session()
    session: Session = recording.gradients
    return session
