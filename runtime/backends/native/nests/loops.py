"""Write the loops of one stage: kept axes outside, folded ones inside, and one of them in vectors."""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import nullcontext

from dy2st.runtime.backends.native.arrays import Load, Node
from dy2st.runtime.backends.native.facts import all_of
from dy2st.runtime.backends.native.kernels.elementwise import Lanes
from dy2st.runtime.backends.native.llvm import Builder, Index
from dy2st.runtime.backends.native.nests.folds import Accumulator, accumulators, is_rounded_sum
from dy2st.runtime.backends.native.nests.plan import Plan, is_tiny, plan
from dy2st.runtime.backends.native.nests.points import Point
from dy2st.runtime.backends.native.nests.statements import Stage
from dy2st.runtime.backends.native.sizes import atoms_of, evaluate, interval, product, unstretched

# Budgets, in instructions, for the copies that unrolling makes.
_UNROLLED, _UNROLLED_TINY = 64, 400
_MOST_UNROLLED_TRIPS = 4
# A longer body keeps the processor busy without further chains.
_LONG_BODY = 24
# Independent accumulators that hide the latency of a fold.
_CHAINS = 4
_STRIP = 64
# How many values a lane adds up before its sum moves to the second level, by the width of the floats.
_BLOCK_STEPS = {4: 64, 8: 512}


def write_stage(b: Builder, stage: Stage, *, in_vectors: bool = True) -> None:
    """Where a size of 1 might be broadcast at run time, a second version of the loops covers that."""
    strides = [stride for leaf in stage.leaves for stride in leaf.strides]
    stretches = dict.fromkeys(atom for stride in strides for atom in atoms_of(stride) if atom.is_stretch)
    if not stretches:
        stage = stage.collapsed()
        _Loops(b, stage, plan(stage, b.target) if in_vectors else Plan()).write()
        return
    with b.if_(all_of(atom.value.eq(1) for atom in stretches), likely=True):
        write_stage(b, usual_case(stage))
    with b.else_():
        _Loops(
            b, stage, Plan() if stage.is_sequential else plan(usual_case(stage), b.target), is_rare=True
        ).write()


def usual_case(stage: Stage) -> Stage:
    if all(isinstance(stride, int) for leaf in stage.leaves for stride in leaf.strides):
        return stage
    return stage.view(stage.shape, lambda at, strides: (at, [unstretched(stride) for stride in strides]))


class _Loops:
    def __init__(self, b: Builder, stage: Stage, chosen: Plan, *, is_rare: bool = False) -> None:
        self.b, self.stage, self.plan = b, stage, chosen
        self._is_long = is_rare or stage.instructions > _LONG_BODY
        self._folds_lanes = chosen.axis in stage.folded
        spread = [axis for axis, _ in chosen.spread]
        order = [axis for axis in range(len(stage.shape)) if axis not in spread] + spread[:1]
        self._kept = [axis for axis in order if axis not in stage.folded]
        self._folded = [axis for axis in order if axis in stage.folded]
        self._strip: tuple[Index, Index] | None = None
        self._preloaded: dict[tuple[Index, ...], dict[Node, Lanes]] = {}
        self._chains = self._count_chains()
        self._unrolled = self._choose_unrolled()
        self._blocked_axis, self._block_length = self._choose_blocks()

    def _extent(self, axis: int) -> int:
        return self.plan.spread[0][1] if axis == self.plan.axis else 1

    def _most_steps(self, axis: int) -> int:
        return -(-max(interval(self.stage.shape[axis])[1], 0) // self._extent(axis))

    def _count_chains(self) -> int:
        stage, axis = self.stage, self.plan.axis
        if axis is None or not stage.folded or self._is_long:
            return 1
        has_registers = len(stage.folds) * _CHAINS * 4 <= self.b.target.vector_registers
        chains = _CHAINS if has_registers and stage.instructions <= _LONG_BODY // 2 else 2
        if self._folds_lanes:
            return chains if self._most_steps(axis) >= 2 * chains else 1
        is_long = any(self._most_steps(folded) > _MOST_UNROLLED_TRIPS for folded in stage.folded)
        return max(min(chains, self._most_steps(axis)), 1) if is_long else 1

    def _choose_unrolled(self) -> set[int]:
        tiny, unrolled = is_tiny(self.stage), set()
        instructions = self.stage.instructions
        for axis in reversed(self._kept + self._folded):
            steps = self._most_steps(axis)
            instructions *= steps
            fits = instructions <= (_UNROLLED_TINY if tiny else _UNROLLED)
            is_short = tiny or steps <= _MOST_UNROLLED_TRIPS
            if not (isinstance(self.stage.shape[axis], int) and fits and is_short):
                break
            unrolled.add(axis)
        return unrolled

    def _choose_blocks(self) -> tuple[int | None, int]:
        sums = [s.value.dtype for s in self.stage.folds if is_rounded_sum(s)]
        steps_left = min((_BLOCK_STEPS[4 if dtype.char in "fF" else 8] for dtype in sums), default=0)
        for axis in reversed(self._folded if sums else ()):
            chains = self._chains if axis == self.plan.axis else 1
            steps = max(-(-self._most_steps(axis) // chains), 1)
            if steps > 2 * steps_left:
                return axis, steps_left * chains * self._extent(axis)
            steps_left = max(steps_left // steps, 1)
        return None, 0

    def write(self) -> None:
        if any(self.stage.shape[axis] == 0 for axis in self._kept):
            return
        self._preload()
        for strip in self._strips():
            self._strip = strip
            for points in self._walk(self._kept, [Point(self.b)], self._folded, lambda: None):
                self._write_folded_loops(points)

    def _preload(self) -> None:
        """Gather, once and before all loops, the few scattered vectors that only unrolled axes choose."""
        order = self._kept + self._folded
        inner = [axis for axis in order if axis in self._unrolled]
        outer = [axis for axis in order if axis not in self._unrolled]
        if not outer or self.plan.axis not in inner or self._blocked_axis in inner:
            return
        scattered = [
            node
            for node in self.stage.nodes
            if isinstance(node, Load)
            and self._is_invariant(node, outer)
            and node.strides[self.plan.axis] not in (0, 1)
        ]
        if (
            not scattered
            or len(scattered) * math.prod(map(self._most_steps, inner)) > self.b.target.vector_registers // 2
        ):
            return
        for points in self._walk(inner, [Point(self.b)], outer, lambda: None):
            for point in points:
                self._preloaded[self._unrolled_place(point)] = {node: point.value(node) for node in scattered}

    def _unrolled_place(self, point: Point) -> tuple[Index, ...]:
        return tuple(point.indices[axis] for axis in sorted(self._unrolled))

    def _strips(self) -> Iterator[tuple[Index, Index] | None]:
        """When transposing, go through the vector's axis in strips, so that each cache line is read once."""
        b, axis = self.b, self.plan.axis
        if axis is None or self.stage.folded or self._most_steps(axis) * self._extent(axis) <= 2 * _STRIP:
            yield None
            return
        strides = [access.strides for access in self.stage.accesses]
        if not any(1 in own and interval(own[axis])[1] >= _STRIP for own in strides):
            yield None
            return
        size = evaluate(b, self.stage.shape[axis])
        for start in b.range(0, size, _STRIP):
            yield start, b.min(start + _STRIP, size)

    def _write_folded_loops(self, points: list[Point]) -> None:
        b, folds, is_blocked = self.b, self.stage.folds, self._blocked_axis is not None
        count = self._chains if self._folds_lanes else len(points)
        lanes = self.plan.lanes if self._folds_lanes else points[0].lanes
        length = interval(product([self.stage.shape[axis] for axis in self._folded]))[1]
        chains = [
            accumulators(b, self.stage, lanes, length=length, is_blocked=is_blocked) for _ in range(count)
        ]

        def spill() -> None:
            for each in itertools.chain(*chains):
                each.spill()

        for inner_points in self._walk(self._folded, points, [], spill):
            for point, chain in zip(inner_points, chains, strict=False):
                self._write_body(point, iter(chain))
        for place, statement in enumerate(folds):
            first, *others = running = [chain[place] for chain in chains]
            if self._folds_lanes:
                points[0].store(statement.target, first.result(others, across_lanes=True))
            elif not statement.is_scan:
                for point, own in zip(points, running, strict=True):
                    point.store(statement.target, own.result())

    def _write_body(self, point: Point, chain: Iterator[Accumulator]) -> None:
        if self._preloaded:
            point.known.update(self._preloaded[self._unrolled_place(point)])
        for statement in self.stage.statements:
            if statement.fold:
                own = next(chain)
                own.add(point)
                if statement.is_scan:
                    point.store(statement.target, own.result())
                continue
            value = point.value(statement.value)
            if not statement.is_forwarded_only:
                point.store(statement.target, value)
            point.known[statement.target] = value

    def _walk(
        self, axes: Sequence[int], points: list[Point], further: Sequence[int], spill: Callable[[], None]
    ) -> Iterator[list[Point]]:
        """Loops over `axes`. The caller writes their body once for each list of points that this yields."""
        if not axes:
            yield points
            return
        axis, *inner = axes
        self._hoist(points, [*axes, *further])
        size = evaluate(self.b, self.stage.shape[axis])
        if axis != self._blocked_axis:
            for stepped in self._steps(
                axis, points, *(self._strip if axis == self.plan.axis and self._strip else (0, size))
            ):
                yield from self._walk(inner, stepped, further, spill)
            return
        for start in self.b.range(0, size, self._block_length):
            for stepped in self._steps(axis, points, start, self.b.min(start + self._block_length, size)):
                yield from self._walk(inner, stepped, further, spill)
            spill()

    def _steps(self, axis: int, points: list[Point], start: Index, stop: Index) -> Iterator[list[Point]]:
        if axis == self.plan.axis:
            yield from self._vector_steps(axis, points[0], start, stop)
            return
        for index in self.b.range(start, stop, unroll=axis in self._unrolled):
            yield [point.at(axis, index) for point in points]

    def _vector_steps(self, axis: int, outer: Point, start: Index, stop: Index) -> Iterator[list[Point]]:
        """`start` is a multiple of every step taken here. `stop` is one too, or is the axis's end."""
        b, unroll = self.b, axis in self._unrolled
        extent, size, (_, *short) = self._extent(axis), self.stage.shape[axis], self.plan.spread

        def vector(index: Index, *, width: int = extent, count: Index | None = None) -> Point:
            indices = {**outer.indices, **{other: 0 for other, _ in short}, axis: index}
            return Point(b, indices, ((axis, width), *short), count, dict(outer.known))

        def end_of_whole(step: int) -> Index:
            return stop if isinstance(size, int) and size % step == 0 else stop - _modulo(stop, step)

        if self._chains > 1:
            end = end_of_whole(extent * self._chains)
            for index in b.range(start, end, extent * self._chains, unroll=unroll):
                yield [vector(index + chain * extent) for chain in range(self._chains)]
            if end is stop:
                return
            start = end
        rest = size % extent if isinstance(size, int) else None
        if rest != 0 and self._masks_every_step(axis):
            for index in b.range(start, stop, extent):
                left = b.min(stop - index, extent)
                yield [vector(index, count=None if left == extent else left)]
            return
        end = end_of_whole(extent)
        for index in b.range(start, end, extent, unroll=unroll):
            yield [vector(index)]
        if rest != 0:
            has_rest = end < stop
            with nullcontext() if has_rest is True else b.if_(has_rest):
                # A narrower vector, unlike a masked one, never stalls the loads that follow its store.
                yield [vector(end, count=stop - end) if rest is None else vector(end, width=rest)]

    def _masks_every_step(self, axis: int) -> bool:
        """It saves a copy of the body, but suits only a few steps: a long masked loop can be far slower."""
        is_dynamic = not isinstance(self.stage.shape[axis], int)
        return self.b.target.has_avx512 and is_dynamic and (self._chains > 1 or self._most_steps(axis) <= 2)

    def _hoist(self, points: Sequence[Point], loops: Sequence[int]) -> None:
        """Evaluate what these loops do not change. LLVM cannot tell that the stores leave it alone."""
        if self.plan.axis in loops:
            loops = [*loops, *(axis for axis, _ in self.plan.spread)]
        for node in self.stage.nodes:
            if node not in points[0].known and self._is_invariant(node, loops):
                for point in points:
                    point.value(node)

    def _is_invariant(self, node: Node, loops: Sequence[int]) -> bool:
        return not any(map(node.varies_along, loops)) and self.stage.written.isdisjoint(node.buffers_read)


def _modulo(size: Index, step: int) -> Index:
    return size & (step - 1) if step & (step - 1) == 0 else size % step
