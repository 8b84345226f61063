"""The graph that eager operations leave behind. Each node stands for one array that needs a gradient."""

from __future__ import annotations

import weakref
from collections.abc import Callable, Hashable, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from dy2st.runtime import tensor
from dy2st.runtime.autograd import writes
from dy2st.runtime.autograd.rules import INEXACT, pull_back
from dy2st.runtime.autograd.writes import Changed, changed_since, tick
from dy2st.runtime.ops import Array, Primitive, recorder

if TYPE_CHECKING:
    from dy2st.runtime.tensor import Tensor

Hook = Callable[["Tensor"], Any]


class HookHandle:
    """What registering a hook gives back."""

    def __init__(self, hooks: dict[HookHandle, Hook], hook: Hook) -> None:
        if not callable(hook):
            raise TypeError(f"a hook must be callable, not {type(hook).__name__}")
        self.hooks = hooks
        hooks[self] = hook

    def remove(self) -> bool:
        """Stop calling the hook. False if it was removed before."""
        if (scope := recorder.get()) is not None:
            scope.recording.gradients.remove_hook(self)  # type: ignore[attr-defined]
        return self.hooks.pop(self, None) is not None


class Node:
    """`sources` has the node of each operand, or None for one that needs no gradient."""

    __slots__ = ("hooks", "sources", "time")

    def __init__(self, sources: Sequence[Node | None]) -> None:
        self.time = tick()
        # None once a backward pass has released the node.
        self.sources: Sequence[Node | None] | None = sources
        self.hooks: dict[HookHandle, Hook] | None = None

    def pull_back(self, grad: Any, positions: list[int], create_graph: bool) -> Sequence[Any]:
        """A gradient or None for each of these sources: Tensors if `create_graph`, and otherwise ndarrays."""
        raise NotImplementedError

    def release(self) -> None:
        self.sources = None


def released_node() -> Node:
    """For a result whose backward pass ran inside a program."""
    node = Node(())
    node.sources = None
    return node


class Leaf(Node):
    """Where gradients end up: a parameter, or an input with `stop_gradient=False`."""

    __slots__ = ("owner", "post_hooks")

    def __init__(self, owner: Tensor) -> None:
        super().__init__(())
        self.owner = weakref.ref(owner)
        self.post_hooks: dict[HookHandle, Hook] | None = None


def attached(array: Array, node: Node | None) -> Array:
    """A saved value as the Tensor that it was, for a backward pass that is itself differentiated."""
    if not isinstance(array, np.ndarray | np.generic) or (node is None and isinstance(array, np.generic)):
        return array
    return tensor.from_node(np.asarray(array), node)


class Application(Node):
    """The result of one primitive."""

    __slots__ = ("attrs", "operands", "out", "primitive")

    def __init__(
        self,
        sources: Sequence[Node | None],
        primitive: Primitive,
        operands: Sequence[Array],
        attrs: dict[str, Any],
        out: Any,
    ) -> None:
        self.time = tick()
        self.sources = sources
        self.hooks = None
        self.primitive = primitive
        self.operands = operands
        self.attrs = attrs
        self.out = out

    def _saved(self, array: Array) -> Array:
        return Changed(array, self.primitive.name) if changed_since(array, self.time) else array

    def _saved_out(self, create_graph: bool) -> Any:
        return attached(self._saved(self.out), self) if create_graph else self._saved(self.out)

    def pull_back(self, grad: Any, positions: list[int], create_graph: bool) -> Sequence[Any]:
        operands, out = self.operands, self.out
        if create_graph or writes.latest > self.time:
            operands, out = list(map(self._saved, operands)), self._saved_out(create_graph)
            if create_graph:
                operands = list(map(attached, operands, self.sources or ()))
        return pull_back(self.primitive, positions, grad, out, operands, self.attrs)

    def release(self) -> None:
        self.sources = self.out = None
        self.operands = ()


class Parts(dict[Hashable, Any]):
    """The gradient of a node with several results: one entry for each result that got any."""

    # The entries that include what reaches them through the node's other results.
    whole: frozenset[Hashable] = frozenset()

    def __add__(self, other: Parts) -> Parts:
        for position, grad in other.items():
            self[position] = self[position] + grad if position in self else grad
        self.whole |= other.whole
        return self


class Result(Node):
    """One of the results of its only source."""

    __slots__ = ("__weakref__", "is_target", "position")

    def __init__(self, source: Node, position: Hashable) -> None:
        self.time = tick()
        self.sources = (source,)
        self.hooks = None
        self.position = position
        # Set while `grad` is finding this result's gradient.
        self.is_target = False

    def pull_back(self, grad: Any, positions: list[int], create_graph: bool) -> Sequence[Any]:
        return [Parts({self.position: grad})]


class PartialResult(Result):
    """A result that gets only part of its Tensor's gradient, so no hook and no `grad` may look at it."""

    __slots__ = ()


def results_of(node: Node | None, arrays: Sequence[Array]) -> list[Tensor]:
    """Tensors for the arrays that one node gave."""
    return [
        tensor.from_node(array, Result(node, k) if node and array.dtype.kind in INEXACT else None)
        for k, array in enumerate(map(np.asarray, arrays))
    ]


class MultipleApplication(Application):
    """A primitive with several results."""

    __slots__ = ()

    def _saved_out(self, create_graph: bool) -> Any:
        arrays = list(map(self._saved, self.out))
        if not create_graph:
            return arrays
        return [
            attached(array, Result(self, k) if array.dtype.kind in INEXACT else None)
            for k, array in enumerate(arrays)
        ]

    def pull_back(self, grad: Any, positions: list[int], create_graph: bool) -> Sequence[Any]:
        grads = [grad[k] if k in grad else np.zeros_like(array) for k, array in enumerate(self.out)]
        return super().pull_back(grads, positions, create_graph)
