"""The eager backward pass. Nodes run from the newest to the oldest, so sums have one fixed order."""

from __future__ import annotations

import operator
from collections.abc import Callable, Sequence
from heapq import heappop, heappush
from typing import TYPE_CHECKING, Any

import numpy as np

from dy2st.runtime import ops, tensor
from dy2st.runtime.autograd import errors
from dy2st.runtime.autograd.errors import GradientError
from dy2st.runtime.autograd.mode import grad_enabled
from dy2st.runtime.autograd.tape import Application, Hook, Leaf, Node, PartialResult, Result
from dy2st.runtime.autograd.writes import changed_error, changed_since, owner_of
from dy2st.runtime.ops import Array

if TYPE_CHECKING:
    from dy2st.runtime.tensor import Tensor


def fit_gradient(given: Any, like: Array, what: str) -> Tensor:
    """A gradient from the user, as a Tensor with the dtype of `like`, whose shape it must have."""
    grad = given if isinstance(given, tensor.Tensor) else tensor.to_tensor(given, like.dtype)
    have, want = ops.static_shape(grad), ops.static_shape(like)
    message = f"{what} has shape {have}, but the Tensor has shape {want}"
    if len(have) != len(want):
        raise ValueError(message)
    if have != want or None in have:
        for size, wanted in zip(grad.shape, like.shape, strict=True):
            ops.check(size == wanted, error=ValueError, message=message)
    fitted: Tensor = ops.astype(grad, like.dtype)
    return fitted


def as_tensor(grad: Any) -> Tensor:
    """A Tensor with memory of its own, which the user may keep or change."""
    copied = ops.copy(grad)
    return copied if isinstance(copied, tensor.Tensor) else tensor.Tensor(copied)


def call_hooks(hooks: Sequence[Hook], grad: Any, call: Callable[..., Any] = operator.call) -> Tensor:
    """Each hook gets a copy of the gradient, which it may change or replace."""
    for hook in hooks:
        shown = as_tensor(grad)
        answer = call(hook, shown)
        grad = shown if answer is None else fit_gradient(answer, shown, "the hook's result")
    result: Tensor = grad
    return result


def _leading_to(roots: Sequence[Node], targets: set[Node]) -> set[Node]:
    """The targets, and the nodes that a gradient passes through on its way to one."""
    oldest = min((target.time for target in targets), default=0)
    seen, pending = set(roots), list(roots)
    while pending:
        for source in pending.pop().sources or ():
            if source is not None and source not in seen and source.time >= oldest:
                seen.add(source)
                pending.append(source)
    needed = set(targets)
    for node in sorted(seen, key=lambda node: node.time):
        if node.sources is None and node not in targets:
            raise GradientError(errors.RELEASED)
        if not needed.isdisjoint(node.sources or ()):
            needed.add(node)
    return needed


_PARTIAL = frozenset([ops.index, ops.gather, ops.update])


def _writable(grad: Any, is_private: bool) -> Any:
    is_ready = is_private and type(grad) is np.ndarray and grad.flags.c_contiguous
    return grad if is_ready else np.array(grad, order="C")


def _pull_back_in_place(
    node: Application, grad: Any, positions: list[int], grads: dict[Node, Any], private: set[Node]
) -> Sequence[Any]:
    """Reading or writing a part costs as little going back. This adds the first operand's gradient itself."""
    whole, *others = node.operands
    source = (node.sources or ())[0] if positions[0] == 0 else None
    parts: list[Any] = [None] if source else []
    if node.primitive is ops.update:
        parts += [np.array(part) for part in node.pull_back(grad, positions[len(parts) :], False)]
        if source is not None:
            total = _writable(grad, node in private)
            if node.attrs.get("mode") != "add":
                ops.update.overwriting_kernel(
                    total, total.dtype.type(0), *others[1:], path=node.attrs["path"]
                )  # type: ignore[misc]
            grads[source] = grads[source] + total if source in grads else total
            private.add(source)
        return parts
    assert source is not None
    for indices in others:
        if changed_since(indices, node.time):
            raise changed_error(node.primitive.name, indices)
    total = (
        _writable(grads[source], source in private) if source in grads else np.zeros(whole.shape, whole.dtype)
    )
    if node.primitive is ops.index:
        total[ops.python_key(node.attrs["key"], others)] += grad
    else:
        np.add.at(total, tuple(others), grad)
    grads[source] = total
    private.add(source)
    return parts


class _Pass:
    """Gradients are ndarrays, or Tensors if the pass is itself recorded."""

    def __init__(self, create_graph: bool, retain_graph: bool) -> None:
        self.create_graph = create_graph
        self.retain_graph = retain_graph
        # The memory that results of this pass hold already.
        self.handed_out: set[int] = set()

    def taken(self, grad: Tensor) -> Any:
        return grad if self.create_graph else grad._data.copy()

    def owned(self, grad: Any) -> Tensor:
        """Rules give new arrays or views of their gradient, so most results need no copy."""
        if type(grad) is np.ndarray and grad.flags.carray:
            owner = owner_of(grad)
            if owner.size == grad.size and id(owner) not in self.handed_out:
                self.handed_out.add(id(owner))
                return tensor.from_node(grad, None)
        return as_tensor(grad)

    def hooked(self, node: Node, grad: Any) -> Any:
        return self.taken(call_hooks(list(node.hooks.values()), grad)) if node.hooks else grad

    def run(self, seeds: Sequence[tuple[Node, Tensor]], targets: set[Node] | None) -> dict[Node, Any]:
        """The gradients of the targets, or else of all leaves. The hooks of leaves are yet to be called."""
        needed = None if targets is None else _leading_to([node for node, _ in seeds], targets)
        grads: dict[Node, Any] = {}
        queue: list[tuple[int, Node]] = []
        for node, seed in seeds:
            if node in grads:
                grads[node] = grads[node] + self.taken(seed)
            elif needed is None or node in needed:
                grads[node] = self.taken(seed)
                heappush(queue, (-node.time, node))
        found: dict[Node, Any] = {}
        create_graph, retain_graph = self.create_graph, self.retain_graph
        # The nodes whose sums nothing else refers to, so that they may be changed in place.
        private: set[Node] = set()
        while queue:
            node = heappop(queue)[1]
            grad, sources = grads.pop(node), node.sources
            if type(node) is Leaf:
                found[node] = grad
                continue
            if node.hooks:
                grad = self.hooked(node, grad)
            if needed is None:
                if sources is None:
                    raise GradientError(errors.RELEASED)
                positions = [k for k, source in enumerate(sources) if source is not None]
            else:
                if targets and node in targets:
                    found[node] = grad
                    private.discard(node)
                positions = [k for k, source in enumerate(sources or ()) if source in needed]
                if sources is None or not positions:
                    continue
            if type(node) is Application and node.primitive in _PARTIAL and not create_graph:
                first = sources[0]
                if first is not None and first not in grads and positions[0] == 0:
                    heappush(queue, (-first.time, first))
                parts = _pull_back_in_place(node, grad, positions, grads, private)
            else:
                parts = node.pull_back(grad, positions, create_graph)
            for position, part in zip(positions, parts, strict=True):
                source = sources[position]
                if part is None or source is None:
                    continue
                if source in grads:
                    grads[source] = grads[source] + part
                else:
                    grads[source] = part
                    heappush(queue, (-source.time, source))
            if not retain_graph:
                node.release()
        return found

    def accumulate(self, leaf: Leaf, grad: Any) -> None:
        if leaf.hooks:
            grad = self.hooked(leaf, grad)
        owner = leaf.owner()
        if owner is None or owner._node is not leaf:
            return
        if owner._grad is None:
            owner._grad = self.owned(grad)
        elif self.create_graph:
            owner._grad = owner._grad + grad
        else:
            owner._grad = tensor.from_node(np.asarray(np.add(owner._grad._data, grad, order="C")), None)
        if leaf.post_hooks:
            for hook in list(leaf.post_hooks.values()):
                hook(owner)


def backward(output: Tensor, seed: Tensor, retain_graph: bool, create_graph: bool) -> None:
    node = output._current_node()
    if node is None:
        raise GradientError(errors.NO_GRADIENT)
    sweep = _Pass(create_graph, retain_graph)
    token = grad_enabled.set(create_graph)
    try:
        with np.errstate(all="ignore"):
            found = sweep.run([(node, seed)], None)
        # Leaves come last, so that a pass which fails leaves every `.grad` as it was.
        for leaf, grad in found.items():
            assert isinstance(leaf, Leaf)
            sweep.accumulate(leaf, grad)
    finally:
        grad_enabled.reset(token)


def gradients(
    outputs: Sequence[Tensor],
    seeds: Sequence[Tensor],
    inputs: Sequence[Tensor],
    retain_graph: bool,
    create_graph: bool,
) -> list[Tensor | None]:
    """The gradient for each input, or None if no output depends on it."""
    targets = [node for node in (x._current_node() for x in inputs) if node is not None]
    if len(targets) < len(inputs):
        raise GradientError(errors.STOPPED_INPUT)
    if any(isinstance(node, PartialResult) for node in targets):
        raise GradientError(errors.PARTIAL)
    results = [node for node in targets if isinstance(node, Result) and not node.is_target]
    for result in results:
        result.is_target = True
    roots = [(output._current_node(), seed) for output, seed in zip(outputs, seeds, strict=True)]
    sweep = _Pass(create_graph, retain_graph)
    token = grad_enabled.set(create_graph)
    try:
        with np.errstate(all="ignore"):
            found = sweep.run([(node, seed) for node, seed in roots if node is not None], set(targets))
        for node, grad in found.items():
            if isinstance(node, Leaf):
                found[node] = sweep.hooked(node, grad)
        return [sweep.owned(found[node]) if node in found else None for node in targets]
    finally:
        for result in results:
            result.is_target = False
        grad_enabled.reset(token)
