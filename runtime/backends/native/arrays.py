"""An array while it is being compiled: a shape, and an expression that gives the element at any index.

Views change the strides at the leaves of the expression, and elementwise ops add to its top, so neither
writes any code. That happens when a nest stores or reduces the expression.
"""

from __future__ import annotations

import dataclasses
import itertools
from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from dy2st.runtime.backends.native.kernels.elementwise import Lanes
from dy2st.runtime.backends.native.llvm import I8, Builder, Value
from dy2st.runtime.backends.native.sizes import Size, Sizes, evaluate, product
from dy2st.runtime.ir import INDEX
from dy2st.runtime.ops import Primitive, where
from dy2st.runtime.records import dataclass, field

# The instructions that a function such as exp is taken to need.
FUNCTION_COST = 20

DType: TypeAlias = np.dtype[Any]
# The axes of an array, from the outermost in memory to the innermost.
Order: TypeAlias = tuple[int, ...]
# Maps the offset and strides of a leaf to those it has in a view.
Restride: TypeAlias = Callable[[Size, Sizes], tuple[Size, Sequence[Size]]]


@dataclass(eq=False)
class Buffer:
    """Memory that arrays can point into. It is free when nothing uses it."""

    # The program may overwrite it; inputs and constants are only borrowed.
    is_owned: bool
    # Its place in the table of heap blocks. An owned buffer without one lies on the stack.
    slot: int | None = None
    # The program's values that read it, in a fixed order.
    users: dict[Any, None] = field(default_factory=dict)
    # For the memory of an ndarray: all of it, and that object.
    ndarray: tuple[Array, Value] | None = None


class Node:
    dtype: DType

    @property
    def children(self) -> Sequence[Node]:
        return ()

    @cached_property
    def nodes(self) -> tuple[Node, ...]:
        """This node and all below it, each once, children first."""
        below = [node for child in self.children for node in child.nodes]
        return (*dict.fromkeys(below), self)

    @cached_property
    def leaves(self) -> tuple[Strided, ...]:
        return tuple(node for node in self.nodes if isinstance(node, Strided))

    @cached_property
    def loads(self) -> tuple[Load, ...]:
        return tuple(node for node in self.nodes if isinstance(node, Load))

    @cached_property
    def buffers_read(self) -> tuple[Buffer, ...]:
        return tuple(dict.fromkeys(buffer for load in self.loads for buffer in load.buffers))

    @cached_property
    def cost(self) -> int:
        """Roughly the instructions that one element takes, besides plain loads."""
        return sum(node.own_cost for node in self.nodes)

    @property
    def own_cost(self) -> int:
        return 0

    def varies_along(self, axis: int) -> bool:
        return any(leaf.strides[axis] != 0 for leaf in self.leaves)


@dataclass(eq=False)
class Uniform(Node):
    """The same scalar everywhere. For a bool: sizes that are at least 0 if it is true, or if it is false."""

    dtype: DType
    value: Lanes
    if_true: Sizes = ()
    if_false: Sizes = ()


@dataclass(eq=False)
class Apply(Node):
    """An elementwise primitive."""

    dtype: DType
    primitive: Primitive
    operands: Sequence[Node]
    attributes: dict[str, Any] = field(default_factory=dict)
    instructions: int = 1

    @property
    def children(self) -> Sequence[Node]:
        return self.operands

    @property
    def own_cost(self) -> int:
        return self.instructions


@dataclass(unsafe_hash=True)
class Strided(Node):
    """Built on `offset + sum(index * stride)`. Along an axis of size 1 the stride is 0."""

    dtype: DType
    offset: Size
    strides: Sizes


class Position(Strided):
    """That int64 itself. Every int64 scalar takes this form."""

    @property
    def own_cost(self) -> int:
        return int(any(self.strides))


@dataclass(unsafe_hash=True)
class Load(Strided):
    """The element that far from `pointer`, and a further `gathered` elements on."""

    pointer: Value
    # It lies in one of these.
    buffers: tuple[Buffer, ...]
    gathered: Node | None = None

    @property
    def children(self) -> Sequence[Node]:
        return () if self.gathered is None else (self.gathered,)

    @property
    def own_cost(self) -> int:
        return 0 if self.gathered is None or jump_of(self) else 4

    def address(self, b: Builder) -> Value:
        """Where the element at index 0 lies, before any gather."""
        return b.offset(self.pointer, I8, evaluate(b, self.offset * self.dtype.itemsize))


class Jump(NamedTuple):
    """The simplest gather: where `is_past` holds, elements lie a fixed distance further on."""

    is_past: Node
    distance: Size


def jump_of(load: Load) -> Jump | None:
    choice = load.gathered
    if not isinstance(choice, Apply) or choice.primitive is not where:
        return None
    is_past, far, near = choice.operands
    if not (isinstance(far, Position) and isinstance(near, Position)):
        return None
    return None if near.offset != 0 or any(far.strides + near.strides) else Jump(is_past, far.offset)


class Restrider:
    """Rebuilds expressions with other leaves. What they share stays shared."""

    def __init__(self, change: Callable[[Strided], Strided]) -> None:
        self._change = change
        self._done: dict[Node, Node] = {}

    @staticmethod
    def for_view(shape: Sizes, restride: Restride) -> Restrider:
        def change(leaf: Strided) -> Strided:
            offset, given = restride(leaf.offset, leaf.strides)
            strides = tuple(0 if size == 1 else stride for size, stride in zip(shape, given, strict=True))
            if isinstance(leaf, Load):
                return Load(leaf.dtype, offset, strides, leaf.pointer, leaf.buffers, leaf.gathered)
            return Position(leaf.dtype, offset, strides)

        return Restrider(change)

    def __call__(self, node: Any) -> Any:
        if node is None or not node.leaves:
            return node
        if node not in self._done:
            self._done[node] = self._rebuild(node)
        return self._done[node]

    def _rebuild(self, node: Apply | Strided) -> Node:
        if isinstance(node, Apply):
            operands = [self(operand) for operand in node.operands]
            return Apply(node.dtype, node.primitive, operands, node.attributes, node.instructions)
        if isinstance(node, Load) and node.gathered is not None:
            node = dataclasses.replace(node, gathered=self(node.gathered))
        return self._change(node)


def contiguous_strides(shape: Sizes) -> Sizes:
    return tuple(0 if size == 1 else product(shape[axis + 1 :]) for axis, size in enumerate(shape))


@dataclass(frozen=True)
class Array:
    shape: Sizes
    node: Node

    @staticmethod
    def at(pointer: Value, buffer: Buffer, shape: Sizes, dtype: DType) -> Array:
        """The C-ordered array that starts at `pointer`."""
        return Array(shape, Load(dtype, 0, contiguous_strides(shape), pointer, (buffer,)))

    @staticmethod
    def of_size(size: Size) -> Array:
        return Array((), Position(INDEX.dtype, size, ()))

    @property
    def dtype(self) -> DType:
        return self.node.dtype

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> Size:
        return product(self.shape)

    @property
    def is_stored(self) -> bool:
        """Whether it is a strided view of memory."""
        return isinstance(self.node, Load) and self.node.gathered is None

    @property
    def load(self) -> Load:
        assert isinstance(self.node, Load)
        return self.node

    @property
    def is_contiguous(self) -> bool:
        return self.is_stored and self.load.strides == contiguous_strides(self.shape)

    @property
    def ndarray(self) -> Value | None:
        """The Python object, if this array is the whole of one."""
        source = self.load.buffers[0].ndarray if self.is_stored else None
        return source[1] if source is not None and source[0] == self else None

    def borrowed_from(self, owners: Sequence[Buffer]) -> Array:
        """This stored array, keeping `owners` from being reused."""
        return Array(self.shape, dataclasses.replace(self.load, buffers=(*self.load.buffers, *owners)))

    @property
    def own_buffer(self) -> Buffer | None:
        """The buffer, if this array fills the start of an owned one in C order."""
        if not self.is_contiguous or self.load.offset != 0 or len(self.load.buffers) != 1:
            return None
        return self.load.buffers[0] if self.load.buffers[0].is_owned else None

    def view(self, shape: Sequence[Size], restride: Restride) -> Array:
        return Array(tuple(shape), Restrider.for_view(tuple(shape), restride)(self.node))

    def arranged(self, shape: Sequence[Size], sources: Sequence[int | None]) -> Array:
        """The view whose axes are the `sources` among ours; it repeats along those that are None."""
        if tuple(shape) == self.shape and list(sources) == list(range(self.ndim)):
            return self
        return self.view(shape, lambda at, strides: (at, [0 if s is None else strides[s] for s in sources]))

    def transposed(self, axes: Sequence[int] | None) -> Array:
        return self if axes is None else self.arranged([self.shape[axis] for axis in axes], axes)

    def repeated(self, shape: Sequence[Size]) -> Array:
        """Broadcast to `shape`. Each of our sizes must be the one there, or be known to be 1."""
        return self.arranged(shape, [*[None] * (len(shape) - self.ndim), *range(self.ndim)])

    def section(self, axis: int, start: Size, length: Size) -> Array:
        shape = (*self.shape[:axis], length, *self.shape[axis + 1 :])
        return self.view(shape, lambda at, strides: (at + start * strides[axis], strides))

    def row(self, position: Size) -> Array:
        return self.view(self.shape[1:], lambda at, strides: (at + position * strides[0], strides[1:]))

    def with_contiguous_shape(self, shape: Sizes) -> Array:
        """Reshape an array that is contiguous."""
        return self.view(shape, lambda at, strides: (at, contiguous_strides(shape)))

    def reshaped(self, shape: Sizes) -> Array | None:
        """The same elements in another shape of that size, if strides can express that."""
        runs = _matching_runs(self.shape, shape)
        for leaf in self.node.leaves:
            for old, _ in runs:
                steps = leaf.strides
                if any(steps[a] != steps[z] * self.shape[z] for a, z in itertools.pairwise(old)):
                    return None

        def restride(offset: Size, strides: Sizes) -> tuple[Size, list[Size]]:
            result: list[Size] = [0] * len(shape)
            for old, new in runs:
                stride = strides[old[-1]] if old else 0
                for axis in reversed(new):
                    result[axis], stride = stride, stride * shape[axis]
            return offset, result

        return self.view(shape, restride)


def _matching_runs(old: Sizes, new: Sizes) -> list[tuple[list[int], list[int]]]:
    """Split the axes of two shapes of one size into the shortest runs that surely hold the same elements."""
    old_axes = [axis for axis, size in enumerate(old) if size != 1]
    new_axes = [axis for axis, size in enumerate(new) if size != 1]
    runs = []
    while old_axes or new_axes:
        ends = {product([new[axis] for axis in new_axes[:end]]): end for end in range(len(new_axes), 0, -1)}
        old_end, new_end = len(old_axes), len(new_axes)
        for end in range(1, len(old_axes)):
            size = product([old[axis] for axis in old_axes[:end]])
            if size in ends:
                old_end, new_end = end, ends[size]
                break
        runs.append((old_axes[:old_end], new_axes[:new_end]))
        old_axes, new_axes = old_axes[old_end:], new_axes[new_end:]
    return runs


def carrier(dtype: DType) -> DType:
    """The dtype in which registers hold elements: float16 is only ever moved, as its bits."""
    return np.dtype(np.uint16) if dtype == np.float16 else dtype
