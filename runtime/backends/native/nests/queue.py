"""Nests that are yet to be written, so that later statements can still join them."""

from __future__ import annotations

from collections.abc import Callable, Container

from dy2st.runtime.backends.native.arrays import Buffer
from dy2st.runtime.backends.native.nests.fusion import Nest
from dy2st.runtime.backends.native.nests.schedule import Scheduler
from dy2st.runtime.backends.native.nests.statements import Stage

_MOST_WAITING = 4
# A nest can wait behind one with this many times its points. Larger ones would hold on to too much memory.
_SMALLER_BY = 4


class Queue:
    """`is_needed` says whether anything outside the queue may read a buffer."""

    def __init__(self, scheduler: Scheduler, is_needed: Callable[[Buffer], bool]) -> None:
        self._scheduler, self._is_needed = scheduler, is_needed
        self._waiting: list[Nest] = []

    def uses(self, buffer: Buffer) -> bool:
        return any(buffer in nest.buffers for nest in self._waiting)

    def writes_any_of(self, buffers: Container[Buffer]) -> bool:
        return any(buffer in buffers for nest in self._waiting for buffer in nest.written)

    def submit(self, stage: Stage) -> None:
        """Run a stage of one statement, at the latest on the next `flush`."""
        stage = stage.squeezed()
        own = Nest(stage, self._scheduler.b.target)
        for nest in reversed(self._waiting):
            if stage.shape and nest.admit(stage):
                return
            if nest.depends_on(own):
                break
        else:
            if not stage.shape:
                self._scheduler.run_nest([stage], 0)
                return
        self._waiting.append(own)
        while len(self._waiting) > _MOST_WAITING or self._first_is_outgrown_by(own):
            self._write_first()

    def _first_is_outgrown_by(self, nest: Nest) -> bool:
        first = self._waiting[0]
        return first is not nest and first.points < nest.points * _SMALLER_BY

    def flush(self) -> None:
        while self._waiting:
            self._write_first()

    def _write_first(self) -> None:
        nest = self._waiting.pop(0)
        stages = nest.finished(lambda buffer: self._is_needed(buffer) or self.uses(buffer))
        self._scheduler.run_nest(stages, nest.row_axes)
