"""Decide where a nest runs: in line, in a function of its own, in tiles, or shared out among threads."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Sequence

from dy2st.runtime.backends.native.arrays import Load, Restrider, Strided
from dy2st.runtime.backends.native.facts import Facts
from dy2st.runtime.backends.native.frame import Frame
from dy2st.runtime.backends.native.llvm import PTR, Value
from dy2st.runtime.backends.native.nests.loops import write_stage
from dy2st.runtime.backends.native.nests.parts import TASK_WORK
from dy2st.runtime.backends.native.nests.plan import is_tiny
from dy2st.runtime.backends.native.nests.products import write_product
from dy2st.runtime.backends.native.nests.statements import Stage
from dy2st.runtime.backends.native.nests.tasks import write_in_tasks
from dy2st.runtime.backends.native.nests.tiles import write_in_tiles
from dy2st.runtime.backends.native.sizes import Size, atoms_of, evaluate, interval, product

# Amounts of work, in instructions for one element each.
_SMALL_WORK = 1 << 12
_WITHOUT_GIL_WORK = 1 << 21
# What sharing saves besides instructions: for each point of an array that other cores have just written,
# and for each byte of an input that a loop folds again and again, which then stays in several caches.
_SPREAD_POINT_WORK, _REREAD_BYTE_WORK = 40, 2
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
        self._is_spread = b.module.likely_jobs > jobs or (self._is_spread and most < TASK_WORK)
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
            self.run(work, lambda: write_in_tiles(self._facts, stages, row_axes, weight))
        elif stages[0].is_product:
            self.run(work, lambda: write_product(self.b, stages[0]))
        else:
            self.run(work, lambda: write_in_tasks(self._facts, stages[0].collapsed(), weight))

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
                    bases[load.pointer] = load.address(self.b), load.offset

        def rebase(leaf: Strided) -> Strided:
            if not isinstance(leaf, Load):
                return leaf
            pointer, offset = bases[leaf.pointer]
            return dataclasses.replace(leaf, pointer=pointer, offset=leaf.offset - offset)

        return [stage.rebuilt(Restrider(rebase), stage.shape, stage.folded) for stage in stages]
