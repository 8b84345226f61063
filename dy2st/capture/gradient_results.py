"""Tensors that leave a call. If they need gradients, the whole call is one node on the caller's tape."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from dy2st.capture.gradient_hooks import pinned, run_time_watcher
from dy2st.capture.gradients import OutsideTensor, gradients
from dy2st.capture.session import current, refuse
from dy2st.runtime import ops
from dy2st.runtime.autograd import errors
from dy2st.runtime.autograd.activity import active_values
from dy2st.runtime.autograd.building import is_list
from dy2st.runtime.autograd.identity import Identities
from dy2st.runtime.autograd.mode import enable_grad
from dy2st.runtime.autograd.needs import Needs
from dy2st.runtime.autograd.tape import Leaf, Node, released_node
from dy2st.runtime.autograd.traced import STOP, untracked
from dy2st.runtime.autograd.writes import note_writes
from dy2st.runtime.backends import Executable, compile_program
from dy2st.runtime.ir import Value
from dy2st.runtime.tensor import Tensor, from_node
from dy2st.runtime.tracing import Storage, TracedArray, current_scope
from dy2st.runtime.tracing.storage import C_ORDER

if TYPE_CHECKING:
    from dy2st.capture.recipes import Recipe


def _view(base: Tensor, path: ops.Path, *operands: Any) -> Any:
    with enable_grad():
        return ops.follow(base, path, operands)


def _leaf(array: Any, grad: Tensor | None) -> Tensor:
    leaf = Tensor(array, stop_gradient=False)
    leaf._grad = grad
    return leaf


def _with_grad(x: Tensor, grad: Tensor | None) -> Tensor:
    x._grad = grad
    return x


def _new_or_given(array: Any, node: Node | None, *given: Tensor) -> Tensor:
    """On some paths a result is one of the caller's own Tensors."""
    for x in given:
        if x._data is array and (node is None) == x.stop_gradient:
            return x
    return from_node(array, node)


def _rebase(x: Tensor, node: Node | None) -> None:
    """The program has written to `x`. Put that write on the tape."""
    if node is not None:
        with enable_grad():
            x.store(from_node(x._data, node))


def _needing_gradient(x: Tensor) -> Tensor:
    x.stop_gradient = False
    return x


class TensorResults:
    """The generated code looks in `nodes`: by a number for an array, and by its id for a list's item."""

    def __init__(self, recipe: Recipe) -> None:
        self.recipe, self.session = recipe, gradients()
        self.capture = current()
        self.block = self.capture.recording.program.block
        self.constant = recipe.constant
        self.wanted: list[Value] = []
        self.has_items = False
        self._bases: dict[Storage, str] = {}
        self._escaping_leaves: list[Value] = []

    @cached_property
    def released(self) -> set[Value]:
        return self.session.released_values(self.capture.recording.root)

    @cached_property
    def needs(self) -> Needs:
        return Needs(self.block.ops, self.session.leaves)

    @cached_property
    def live(self) -> set[Value]:
        """The values from which a backward pass can still get anywhere."""
        return active_values(self.block.ops, self.session.leaves, self.released)

    def _node(self, value: Value) -> str:
        if self.needs.known(value) is False:
            return "None"
        if self.needs.known(value) and value not in self.live:
            return f"{self.constant(released_node)}()"
        self.wanted.append(value)
        return f"nodes.get({len(self.wanted) - 1})"

    def _owner(self, storage: Storage) -> OutsideTensor | None:
        return next((r for r in self.session.outside.values() if r.array.storage is storage), None)

    def _base(self, storage: Storage) -> str:
        """A Tensor for a storage that the call made."""
        if storage not in self._bases:
            storage.layout = C_ORDER  # The tape knows the program's output as it is.
            array = self.recipe.expression(TracedArray(storage))
            if storage.scope.block in current_scope().visible:
                node = self._node(current_scope().read(storage))
            elif self.session.leaves:
                self.has_items, node = True, f"nodes.get(id({self.recipe.output(storage.initial)}))"
            else:
                node = "None"
            passed_on = [r.source.name for r in self.session.outside.values() if r.array.storage.identity]
            make = self.constant(_new_or_given if passed_on else from_node)
            self._bases[storage] = self.recipe.remember(
                storage, f"{make}({', '.join([array, node, *passed_on])})"
            )
        return self._bases[storage]

    def expression(self, x: Tensor) -> str:
        recipe, array, cell = self.recipe, x._tracked, self.session.cells.get(x)
        if x._node is not None:
            self._escaping_leaves.append(array.operands[-1])
            assert isinstance(x._node, Leaf) and cell is not None
            if x._node.hooks or x._node.post_hooks:
                refuse("a leaf that has hooks is made inside the function and outlives the call")
            made = f"{self.constant(_leaf)}({self._contents(x)}, {recipe.expression(cell.cell_contents)})"
        else:
            made = self._computed(x)
            if cell is not None:
                made = f"{self.constant(_with_grad)}({made}, {recipe.expression(cell.cell_contents)})"
        return recipe.remember(x, made)

    def _contents(self, x: Tensor) -> str:
        return self.recipe.expression(untracked(x._tracked))

    def _computed(self, x: Tensor) -> str:
        array, owner = x._tracked, self._owner(x._tracked.storage)
        plain = untracked(array)
        if STOP in array.path or (array.storage.outside and owner is None):
            return f"{self.constant(Tensor)}({self._contents(x)})"
        anchors = [
            own[0] for step, own, _ in ops.path_steps(array.path, array.operands) if step is ops.reroute
        ]
        skipped = owner.array.path if owner else ()
        is_of_inner_leaf = any(
            a in self.session.leaves and (not owner or a is not owner.anchor) for a in anchors
        )
        if is_of_inner_leaf or (anchors and not owner) or plain.path[: len(skipped)] != skipped:
            return self._base(ops.copy(array).storage)
        base = self.recipe.reference(owner.source.name) if owner else self._base(array.storage)
        path = plain.path[len(skipped) :]
        if not path:
            return base
        operands = "".join(f", {self.recipe.output(operand)}" for operand in plain.operands)
        return f"{self.constant(_view)}({base}, {self.constant(path)}{operands})"

    def finish(self) -> None:
        """Add the guards and the lines for what the call does to outside Tensors."""
        guards, lines, written = self.capture.guards, [], []
        for record in self.session.outside.values():
            (name, label), storage = record.source, record.array.storage
            if record.real._node is not None and (record.kind_matters or storage.was_written):
                is_leaf = f"(type({name}._node) is {self.constant(Leaf)})"
                guards.require(
                    f"{is_leaf} is {not record.is_computed}", f"`{label}` is a leaf or not, as before"
                )
            if storage.was_written:
                written.append(f"{name}._data")
            if record.is_rebased and (node := self._rebased_node(record)) != "None":
                lines.append(f"{self.constant(_rebase)}({name}, {node})")
            stops = record.twin._node is None
            if record.anchor is not None and not record.is_computed and (stops or record.real._node is None):
                lines.append(f"{name}.stop_gradient = {stops}")
            for kind, method in [("hooks", "register_hook"), ("post_hooks", "register_post_accumulate_hook")]:
                hooks = record.new_hooks.get(kind, {}).values()
                lines += [f"{name}.{method}({self.constant(pinned(hook))})" for hook in hooks]
        if written:
            lines.insert(0, f"{self.constant(note_writes)}({', '.join(written)})")
        self.recipe.lines[:0] = lines

    def _rebased_node(self, record: OutsideTensor) -> str:
        value = record.array.value
        node = self._node(value)
        if value in self.wanted:
            self.recipe.own_output(value)
        return node

    def compile(self, backend: str, arrays: str) -> tuple[Executable, str]:
        """The compiled program, and the statement that runs it on `arrays` and sets `out`."""
        program = self.capture.recording.program
        keys = [program.outputs.index(value) for value in self.wanted]
        lists = [k for k, value in enumerate(program.outputs) if self.has_items and is_list(value)]
        lists = [position for position in lists if program.outputs[position] in self.needs.active]
        if not keys and not lists:
            executable = compile_program(program, backend)
            running = f"{self.constant(executable.run)}({arrays})"
            return executable, f"out, nodes = {running}, {{}}" if self.has_items else f"out = {running}"

        from dy2st.runtime.autograd.compiled import CompiledGradient
        from dy2st.runtime.autograd.splitting import Problem

        outputs = list(dict.fromkeys(keys + lists))
        self._refuse_lost_gradients([program.outputs[position] for position in outputs])
        records = [record for record in self.session.outside.values() if record.anchor is not None]
        sources = [program.inputs.index(record.array.storage.initial) for record in records]
        hooked = {value: list(hooks.values()) for value, hooks in self.session.hooks.items() if hooks}
        watchers = {value: run_time_watcher(hooks) for value, hooks in hooked.items() if value in self.live}
        ends = [program.outputs[position] for position in outputs]
        if any(Identities(self.block).is_bypassed(value, ends, self.block.ops) for value in watchers):
            refuse(errors.BYPASSED, "Register the hook where the Tensor is made.")
        problem = Problem(program, sources, outputs, watchers, self.released, self._inner_anchors())
        of_tensors = {record.array.storage.initial for record in self.session.outside.values()}
        unwatched = {k for k, value in enumerate(program.inputs) if value not in of_tensors}
        gradient = CompiledGradient(problem, backend, unwatched)
        nodes = "".join(f"{self._source_node(record)}, " for record in records)
        runner = self.constant(_runner(gradient.run, keys, lists))
        return gradient.forward, f"out, nodes = {runner}([{arrays}], ({nodes}))"

    def _inner_anchors(self) -> list[Value]:
        return [anchor for anchor, leaf in self.session.leaves.items() if leaf not in self.session.outside]

    def _refuse_lost_gradients(self, outputs: Sequence[Value]) -> None:
        """The node gives gradients only to the program's inputs."""
        for anchor in self._inner_anchors():
            node = self.session.leaves[anchor]._node
            is_observed = anchor in self._escaping_leaves or (
                isinstance(node, Leaf) and (node.hooks or node.post_hooks)
            )
            if is_observed and not active_values(self.block.ops, [anchor], self.released).isdisjoint(outputs):
                refuse(
                    "a leaf that is made inside the function would get its gradient after the call",
                    "Make it outside and pass it in.",
                )

    def _source_node(self, record: OutsideTensor) -> str:
        tensor = record.source.name
        if record.real._node is None:
            tensor = f"{self.constant(_needing_gradient)}({tensor})"
        for _, _, attrs in ops.path_steps(record.array.path, ()):
            back = ops.Step.of(ops.transpose, 0, axes=tuple(np.argsort(attrs["axes"]).tolist()))
            tensor = f"{self.constant(_view)}({tensor}, {self.constant((back,))})"
        return f"{tensor}._node"


def _runner(run: Callable[..., Any], keys: Sequence[int], lists: Sequence[int]) -> Callable[..., Any]:
    def run_and_index(inputs: list[Any], sources: Sequence[Node]) -> tuple[Any, dict[int, Node | None]]:
        outputs, by_position = run(inputs, sources)
        if outputs is NotImplemented:
            return outputs, {}
        nodes = dict(enumerate(map(by_position.get, keys)))
        for position in lists:
            nodes.update(zip(map(id, outputs[position]), by_position.get(position, ()), strict=False))
        return outputs, nodes

    return run_and_index
