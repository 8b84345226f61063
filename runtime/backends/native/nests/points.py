"""Evaluate expressions, and store results, at one index of a nest or at a vector of them."""

from __future__ import annotations

import math
from collections.abc import Sequence

from dy2st.runtime import ops
from dy2st.runtime.backends.native.arrays import Apply, Load, Node, Strided, Uniform, carrier, jump_of
from dy2st.runtime.backends.native.kernels import lanes
from dy2st.runtime.backends.native.kernels.complex_maths import stand_in_for_absolute
from dy2st.runtime.backends.native.kernels.elementwise import Lanes, lower_elementwise
from dy2st.runtime.backends.native.llvm import I64, Builder, Index, Type, Value
from dy2st.runtime.backends.native.nests.plan import is_dense, lane_offsets
from dy2st.runtime.backends.native.sizes import Size, evaluate, interval
from dy2st.runtime.records import dataclass, field, replace

_ORDERINGS = ops.less, ops.less_equal, ops.greater, ops.greater_equal


def is_complex_size(node: Node) -> bool:
    return isinstance(node, Apply) and node.primitive is ops.absolute and node.operands[0].dtype.kind == "c"


def _already_checked(condition: Value, error: Exception) -> None:
    """An op tests for its errors where it stands, not where its expression is evaluated."""


def _is_vector(index: Index) -> bool:
    return isinstance(index, Value) and index.type.lanes > 1


def shuffled(b: Builder, x: Lanes, picks: Sequence[int]) -> Lanes:
    return lanes.from_parts(*(b.shuffle(part, None, picks) for part in lanes.parts(x)))


@dataclass
class Point:
    b: Builder
    indices: dict[int, Index] = field(default_factory=dict)
    # As in `Plan`. Empty for a scalar.
    spread: tuple[tuple[int, int], ...] = ()
    # How many steps along the first axis of the spread are inside the shape, if not all.
    count: Index | None = None
    # A value that is the same in every lane stays a scalar.
    known: dict[Node, Lanes] = field(default_factory=dict)

    def at(self, axis: int, index: Index) -> Point:
        return replace(self, indices={**self.indices, axis: index}, known=dict(self.known))

    @property
    def lanes(self) -> int:
        return math.prod(extent for _, extent in self.spread)

    @property
    def mask(self) -> Value | None:
        if self.count is None:
            return None
        return self.b.first_lanes(self.count * (self.lanes // self.spread[0][1]), self.lanes)

    def value(self, node: Node) -> Lanes:
        if node not in self.known:
            self.known[node] = self._evaluate(node)
        return self.known[node]

    def _evaluate(self, node: Node) -> Lanes:
        if isinstance(node, Uniform):
            return node.value
        if isinstance(node, Apply):
            operands = [self._operand(node, operand) for operand in node.operands]
            if node.primitive is ops.cast:
                return lanes.cast(self.b, operands[0], node.dtype)
            return lower_elementwise(self.b, node.primitive, operands, _already_checked, **node.attributes)
        if isinstance(node, Load):
            return self._load(node)
        assert isinstance(node, Strided)
        return self.position(node, I64)

    def _operand(self, node: Apply, operand: Node) -> Lanes:
        """Comparing `abs(z)` with a constant seldom takes the root."""
        limit = node.operands[-1].value if isinstance(node.operands[-1], Uniform) else None
        if not (node.primitive in _ORDERINGS and is_complex_size(operand) and isinstance(limit, Value)):
            return self.value(operand)
        if limit.number is None or not 1e-15 < limit.number < 1e15 or operand in self.known:
            return self.value(operand)
        z = self.value(operand.children[0])
        rare = replace(self, known=dict(self.known))
        assert isinstance(z, lanes.Complex)
        return stand_in_for_absolute(self.b, z, limit.number, lambda: lanes.parts(rare.value(operand))[0])

    def position(self, leaf: Strided, type: Type) -> Value:
        """The leaf's offset in each lane, as an integer of this type."""
        first, steps = (self.b.coerce(self._first_index(leaf), I64), self._lane_steps(leaf))
        return self.b.convert(first, type) + (self.b.convert(steps, type) if isinstance(steps, Value) else 0)

    def _first_index(self, leaf: Strided) -> Index:
        total = evaluate(self.b, leaf.offset)
        for axis, stride in enumerate(leaf.strides):
            if stride != 0:
                total = self.indices[axis] * evaluate(self.b, stride) + total
        return total

    def _lane_steps(self, leaf: Strided) -> Index:
        offsets = lane_offsets(leaf.strides, self.spread)
        if offsets is not None:
            return self.b.const_vector(I64, offsets) if any(offsets) else 0
        total: Index = 0
        for axis, _ in self.spread:
            steps = lane_offsets([int(other == axis) for other in range(len(leaf.strides))], self.spread)
            total = self.b.const_vector(I64, steps or []) * evaluate(self.b, leaf.strides[axis]) + total
        return total

    def _start(self, load: Load) -> Index:
        """Where the first lane's element lies; or, for a gather, a vector with each lane's start."""
        first = self._first_index(load)
        if load.gathered is None:
            return first
        gathered = self.value(load.gathered)
        assert isinstance(gathered, Value)
        return gathered + first

    def _lane_indices(self, load: Load, start: Index) -> list[Index]:
        """Where the element of each lane lies that is known to be inside the shape."""
        indices = [start]
        for axis, extent in self.spread:
            stride = evaluate(self.b, load.strides[axis])
            indices = [index + stride * step for index in indices for step in range(extent)]
        assert not isinstance(self.count, Value)
        return indices if self.count is None else indices[: self.count * self.lanes // self.spread[0][1]]

    def _load(self, load: Load) -> Lanes:
        if (jump := jump_of(load)) and lane_offsets(load.strides, self.spread) == list(range(self.lanes)):
            is_past = self.value(jump.is_past)
            if isinstance(is_past, Value) and _is_vector(is_past):
                return self._load_across_jump(load, is_past, jump.distance)
        b, dtype, start = self.b, carrier(load.dtype), self._start(load)
        offsets = lane_offsets(load.strides, self.spread)
        if not _is_vector(start):
            if self.lanes == 1 or (offsets is not None and not any(offsets)):
                return lanes.load_lanes(b, dtype, 1, load.pointer, start)
            if offsets == list(range(self.lanes)):
                return lanes.load_lanes(b, dtype, self.lanes, load.pointer, start, self.mask)
            if offsets is not None and is_dense(offsets):
                return self._load_span(load, start, offsets)
            stride = load.strides[self.spread[0][0]]
            if len(self.spread) == 1 and interval(stride) == (0, 1):
                return self._load_maybe_stretched(load, start, stride)
            if not isinstance(self.count, Value):  # separate loads are quicker than a gather instruction
                items = [
                    lanes.load_lanes(b, dtype, 1, load.pointer, i) for i in self._lane_indices(load, start)
                ]
                items += items[-1:] * (self.lanes - len(items))
                return lanes.from_parts(*map(b.pack, zip(*map(lanes.parts, items), strict=True)))
        return lanes.load_lanes(b, dtype, self.lanes, load.pointer, start + self._lane_steps(load), self.mask)

    def _load_across_jump(self, load: Load, is_past: Value, distance: Size) -> Lanes:
        b, first, inside = self.b, self._first_index(load), self.mask
        sides = []
        for side, start in ((is_past, first + evaluate(b, distance)), (~is_past, first)):
            mask = side if inside is None else side & inside
            sides.append(lanes.load_lanes(b, carrier(load.dtype), self.lanes, load.pointer, start, mask))
        return lanes.select(b, is_past, *sides)

    def _load_maybe_stretched(self, load: Load, start: Index, stride: Size) -> Lanes:
        """`stride` is 1 or 0."""
        b, dtype = self.b, carrier(load.dtype)
        is_whole = b.coerce(evaluate(b, stride), I64).ne(0)
        mask = b.splat(is_whole, self.lanes) if (inside := self.mask) is None else inside & is_whole
        whole = lanes.load_lanes(b, dtype, self.lanes, load.pointer, start, mask)
        return lanes.select(b, is_whole, whole, lanes.load_lanes(b, dtype, 1, load.pointer, start))

    def _load_span(self, load: Load, start: Index, offsets: list[int]) -> Lanes:
        """Load all that lies between the lanes' elements, and pick those."""
        b, lowest = self.b, min(offsets)
        span, mask = max(offsets) - lowest + 1, None
        axis, extent = self.spread[0]
        stride = load.strides[axis]
        assert isinstance(stride, int)
        if self.count is not None and stride != 0:
            mask = b.first_lanes(span - (extent - self.count) * abs(stride), span)
            if stride < 0:
                mask = b.shuffle(mask, None, range(span)[::-1])
        loaded = lanes.load_lanes(b, carrier(load.dtype), span, load.pointer, start + lowest, mask)
        return shuffled(b, loaded, [offset - lowest for offset in offsets])

    def store(self, target: Load, value: Lanes) -> None:
        b, start = self.b, self._start(target)
        value = lanes.splat(b, value, self.lanes)
        if not _is_vector(start) and lane_offsets(target.strides, self.spread) == list(range(self.lanes)):
            lanes.store_lanes(b, value, target.pointer, start, self.mask)
        elif not _is_vector(start) and not isinstance(self.count, Value):
            for lane, index in enumerate(self._lane_indices(target, start)):
                lanes.store_lanes(b, shuffled(b, value, [lane]), target.pointer, index)
        else:
            lanes.store_lanes(b, value, target.pointer, start + self._lane_steps(target), self.mask)
