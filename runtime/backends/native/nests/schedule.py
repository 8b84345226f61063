"""Decide where a nest runs: in line, in a function of its own, in tiles, or shared out among threads."""

from __future__ import annotations

import dataclasses
import math
from collections.abc import Callable, Sequence

from dy2st.runtime.backends.native.arrays import Array, Buffer, Load, Restrider, Strided, contiguous_strides
from dy2st.runtime.backends.native.facts import Facts
from dy2st.runtime.backends.native.frame import Frame
from dy2st.runtime.backends.native.kernels.matrix import ceil_div, unravel
from dy2st.runtime.backends.native.kernels.threads import parallel_for
from dy2st.runtime.backends.native.llvm import I8, PTR, Index, Value
from dy2st.runtime.backends.native.nests.loops import usual_case, write_stage
from dy2st.runtime.backends.native.nests.plan import is_tiny, plan
from dy2st.runtime.backends.native.nests.statements import Stage, Statement, likely_size
from dy2st.runtime.backends.native.nests.transposing import write_in_blocks
from dy2st.runtime.backends.native.sizes import Size, atoms_of, evaluate, interval, product

# Amounts of work, in instructions for one element each.
_SMALL_WORK = 1 << 12
_THREADED_WORK = 1 << 20
_TASK_WORK = 1 << 18
_WITHOUT_GIL_WORK = 1 << 21
# What sharing saves besides instructions: for each point of an array that other cores have just written,
# and for each byte of an input that a loop folds again and again, which then stays in several caches.
_SPREAD_POINT_WORK, _REREAD_BYTE_WORK = 40, 2
_MOST_TASKS = 32
_TILE_POINTS = 1 << 12
_PARTIAL_BYTES = 128 << 10
# Past this many lines, the program's own function takes no more nests, to keep compile time linear.
_LONG_FUNCTION = 6000


class Scheduler:
    def __init__(self, frame: Frame, facts: Facts) -> None:
        self.b, self._frame, self._facts = frame.b, frame, facts
        # The number of the first atom made inside the innermost loop; None outside loops.
        self.loop_start: int | None = None
        # Whether the last large piece of work was shared among threads.
        self._is_spread = False

    def run(self, work: Size, write: Callable[[], None]) -> None:
        """Write code that does about this much work, and that neither fails nor calls Python."""
        b = self.b
        if self.loop_start is not None:
            self._frame.charge(evaluate(b, work))
        least, most = interval(work)
        if most <= _SMALL_WORK and b.line_count < _LONG_FUNCTION:
            write()
            return
        jobs = b.module.likely_jobs
        closure = b.closure("nest", [], write)
        self._is_spread = b.module.likely_jobs > jobs or (self._is_spread and most < _TASK_WORK)
        if most < _WITHOUT_GIL_WORK:
            b.call(closure.function, closure.captures)
            return
        is_long = least >= _WITHOUT_GIL_WORK or evaluate(b, work) >= _WITHOUT_GIL_WORK
        thread = b.variable(b.const(PTR, 0))
        with b.if_(is_long):
            thread.set(b.call_external("PyEval_SaveThread", PTR))
        b.call(closure.function, closure.captures)
        with b.if_(is_long):
            b.call_external("PyEval_RestoreThread", None, thread.get())

    def run_nest(self, stages: Sequence[Stage], row_axes: int) -> None:
        work = sum(stage.work for stage in stages)
        if len(stages) == 1 and self._is_inline(stages[0]):
            if self.loop_start is not None and stages[0].shape:
                self._frame.charge(evaluate(self.b, work))
            write_stage(self.b, stages[0])
            return
        stages, weight = self._rebased(stages), work + sum(map(self._cache_work, stages))
        if len(stages) > 1:
            self.run(work, lambda: self._write_tiles(stages, row_axes, weight))
        else:
            self.run(work, lambda: self._write_shared(stages[0].collapsed(), weight))

    def _cache_work(self, stage: Stage) -> Size:
        is_repeated_fold = self.loop_start is not None and len(stage.folds) == len(stage.statements)
        reread = [
            load.dtype.itemsize
            for load in (stage.accesses if is_repeated_fold else ())
            if 0 not in load.strides and not load.buffers[0].is_owned
        ]
        return product(stage.shape) * (_SPREAD_POINT_WORK * self._is_spread + _REREAD_BYTE_WORK * sum(reread))

    def _is_inline(self, stage: Stage) -> bool:
        """A slice that changes from trip to trip is likely to be short, and a call would show."""
        if not stage.shape or self.b.line_count >= _LONG_FUNCTION:
            return not stage.shape
        if is_tiny(stage):
            return True
        if self.loop_start is None or len(stage.shape) > 1:
            return False
        return any(atom.number >= self.loop_start for atom in atoms_of(stage.shape[0]))

    def _rebased(self, stages: Sequence[Stage]) -> list[Stage]:
        """Move offsets into the pointers, so that nests on different rows can share their code."""
        bases: dict[Value, tuple[Value, Size]] = {}
        for stage in stages:
            for load in stage.accesses:
                if load.pointer not in bases:
                    skipped = evaluate(self.b, load.offset * load.dtype.itemsize)
                    bases[load.pointer] = self.b.offset(load.pointer, I8, skipped), load.offset

        def rebase(leaf: Strided) -> Strided:
            if not isinstance(leaf, Load):
                return leaf
            pointer, offset = bases[leaf.pointer]
            return dataclasses.replace(leaf, pointer=pointer, offset=leaf.offset - offset)

        return [stage.rebuilt(Restrider(rebase), stage.shape, stage.folded) for stage in stages]

    def _in_parts(self, size: Size, step: Index, number: Index, most: int) -> tuple[Size, Size]:
        """The start and the length of one of the parts, of `step` items each, that `size` is cut into."""
        start = self._facts.unknown(number * step, 0)
        if step == 1 or (isinstance(size, int) and isinstance(step, int) and size % step == 0):
            return start, step
        length = self.b.min(evaluate(self.b, size - start), step)
        return start, self._facts.unknown(length, 0, min(most, interval(size)[1]))

    def _write_tiles(self, stages: Sequence[Stage], row_axes: int, work: Size) -> None:
        """Run a few rows at a time through all the stages, so that they stay in the nearest cache."""
        b = self.b
        for axis in reversed(range(row_axes - 1)):
            if all(stage.can_merge(axis) for stage in stages):
                stages, row_axes = [stage.merged(axis) for stage in stages], row_axes - 1
        steps: list[int] = []
        for axis, rows in enumerate(stages[0].shape[:row_axes]):
            row_points = max(math.prod(map(likely_size, stage.shape[axis + 1 :])) for stage in stages)
            steps.append(_even_step(rows, max(_TILE_POINTS // max(row_points, 1), 1)))
            if row_points <= 2 * _TILE_POINTS:
                break
        sizes = stages[0].shape[: len(steps)]
        counts = [ceil_div(evaluate(b, size), step) for size, step in zip(sizes, steps, strict=True)]
        tiles = math.prod(counts)

        def write_tile(tile: Index) -> None:
            cuts = zip(sizes, steps, unravel(tile, counts), strict=True)
            parts = [self._in_parts(size, step, number, step) for size, step, number in cuts]
            for stage in stages:
                for axis, part in enumerate(parts):
                    stage = stage.section(axis, *part)
                write_in_blocks(self._facts, stage)

        if interval(work)[1] < _THREADED_WORK:
            for tile in b.range(0, tiles):
                write_tile(tile)
            return
        tasks = b.min(self._task_count(work, _MOST_TASKS), tiles)

        def write_task(task: Index) -> None:
            for tile in b.range(task * tiles // tasks, (task + 1) * tiles // tasks):
                write_tile(tile)

        parallel_for(b, tasks, write_task, when=tasks > 1)

    def _task_count(self, work: Size, most: int) -> Index:
        """It depends on the work alone, so results do not depend on the number of threads."""
        amount = evaluate(self.b, work)
        count = self.b.min(amount // _TASK_WORK, most)
        if isinstance(amount, int):
            return count if amount >= _THREADED_WORK else 1
        return self.b.select(amount >= _THREADED_WORK, count, 1)

    def _write_shared(self, stage: Stage, work: Size) -> None:
        """Cut one axis into tasks. If it is a folded one, each task folds into results of its own."""
        b = self.b
        axis, most_tasks = self._axis_to_share(stage) if interval(work)[1] >= _THREADED_WORK else (None, 1)
        if axis is None:
            write_in_blocks(self._facts, stage)
            return
        tasks = self._task_count(work, most_tasks)
        step, count = self._cut(stage, axis, tasks)
        cuts = [(axis, step, count)]
        if _may_be_too_short(stage, axis):
            cuts.append((axis + 1, *self._cut(stage, axis + 1, b.max(tasks // count, 1))))
            count *= cuts[1][2]
        partials = [self._partials(stage, s, most_tasks) for s in stage.folds] if axis in stage.folded else []

        def write_task(task: Index) -> None:
            part = stage
            for (own, step, _), number in zip(cuts, unravel(task, [cut[2] for cut in cuts]), strict=True):
                most = step if isinstance(step, int) else interval(stage.shape[own])[1]
                part = part.section(own, *self._in_parts(stage.shape[own], step, number, most))
            rows = iter(partial.row(self._facts.unknown(task, 0)) for partial in partials)
            statements = [
                dataclasses.replace(s, target=next(rows).load) if s.fold and partials else s
                for s in part.statements
            ]
            write_in_blocks(self._facts, Stage(part.shape, tuple(statements), part.folded))

        parallel_for(b, count, write_task, when=count > 1)
        for statement, partial in zip(stage.folds, partials, strict=False):
            used = partial.section(0, 0, self._facts.unknown(count, 1, most_tasks))
            target = Array(partial.shape[1:], statement.target).repeated(used.shape)
            total = Stage(used.shape, (Statement(used.node, target.load, statement.fold),), (0,))
            write_stage(b, total, in_vectors=target.size != used.shape[0])

    def _cut(self, stage: Stage, axis: int, tasks: Index) -> tuple[Index, Index]:
        """The length of the parts of `axis`, and their number, which is from 1 to about `tasks`."""
        b, size = self.b, self.b.max(evaluate(self.b, stage.shape[axis]), 1)
        grain = 64 if plan(usual_case(stage), b.target).axis == axis else 1
        if isinstance(tasks, int) and isinstance(size, int):
            step = -(-size // (tasks * grain)) * grain
            if grain == 1 and axis not in stage.folded:
                step = _even_step(size, step)
            return step, ceil_div(size, step)
        length, count = b.variable(size), b.variable(1)
        with b.if_(tasks > 1, likely=False):  # dividing would show on short arrays
            length.set(ceil_div(size, tasks * grain) * grain)
            count.set(ceil_div(size, length.get()))
        return length.get(), count.get()

    def _axis_to_share(self, stage: Stage) -> tuple[int | None, int]:
        if any(statement.is_ordered for statement in stage.statements):
            return None, 1
        kept = [axis for axis in range(len(stage.shape)) if axis not in stage.folded]
        results = product([stage.shape[axis] for axis in kept])
        can_split_fold = not any(s.is_scan or s.position is not None for s in stage.folds)
        if 0 in stage.folded and can_split_fold and isinstance(results, int):
            result_bytes = results * sum(statement.target.dtype.itemsize for statement in stage.folds)
            most_tasks = min(_PARTIAL_BYTES // max(result_bytes, 1), _MOST_TASKS, likely_size(stage.shape[0]))
            if most_tasks >= 4:
                return 0, most_tasks
        longest = max(kept, key=lambda axis: min(likely_size(stage.shape[axis]), 8), default=None)
        return longest, _MOST_TASKS

    def _partials(self, stage: Stage, statement: Statement, tasks: int) -> Array:
        shape = (tasks, *(1 if axis in stage.folded else size for axis, size in enumerate(stage.shape)))
        dtype, count = statement.target.dtype, product(shape)
        assert isinstance(count, int)
        pointer = self.b.alloca(I8, max(count * dtype.itemsize, 2), align=64)
        return Array(shape, Load(dtype, 0, contiguous_strides(shape), pointer, (Buffer(is_owned=True),)))


def _may_be_too_short(stage: Stage, axis: int) -> bool:
    """Whether to cut the next axis too, as for a batch that may hold one image. Short rows stay whole."""
    if (
        isinstance(stage.shape[axis], int)
        or axis + 1 == len(stage.shape)
        or {axis, axis + 1} & {*stage.folded}
    ):
        return False
    return math.prod(map(likely_size, stage.shape[axis + 1 :])) >= _TILE_POINTS


def _even_step(size: Size, wanted: int) -> int:
    """If possible a step near `wanted` that divides `size`, so that all parts have a known length."""
    if not isinstance(size, int):
        return wanted
    steps = range(min(wanted, size), max(wanted // 2, wanted - 256), -1)
    return next((step for step in steps if size % step == 0), max(min(wanted, size), 1))
