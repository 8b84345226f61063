"""Nests that are yet to be written, so that later statements can still join them."""

from __future__ import annotations

from collections.abc import Callable, Container

from dy2st.runtime.backends.native.arrays import Buffer
from dy2st.runtime.backends.native.nests.fusion import Nest
from dy2st.runtime.backends.native.nests.producers import Epilogue, Producer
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
        # It comes before all the nests that wait.
        self._producer: Producer | None = None

    def uses(self, buffer: Buffer) -> bool:
        if self._producer is not None and buffer in self._producer.buffers:
            return True
        return any(buffer in nest.buffers for nest in self._waiting)

    def writes_any_of(self, buffers: Container[Buffer]) -> bool:
        if self._producer is not None and self._producer.out.load.buffers[0] in buffers:
            return True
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
            if not stage.shape and (self._producer is None or not self._producer.must_precede(own)):
                self._scheduler.run_nest([stage], 0)
                return
        self._waiting.append(own)
        while len(self._waiting) > _MOST_WAITING or self._first_is_outgrown_by(own):
            self._write_first()

    def defer(self, producer: Producer) -> None:
        """Run a kernel, at the latest on the next `flush`."""
        self.flush()
        self._producer = producer

    def _first_is_outgrown_by(self, nest: Nest) -> bool:
        first = self._waiting[0]
        return first is not nest and first.points < nest.points * _SMALLER_BY

    def flush(self) -> None:
        while self._waiting:
            self._write_first()
        self._write_producer(None)

    def _write_producer(self, epilogue: Epilogue | None) -> None:
        producer, self._producer = self._producer, None
        if producer is not None:
            self._scheduler.run(producer.work, lambda: producer.write(epilogue))

    def _write_first(self) -> None:
        nest = self._waiting.pop(0)
        stages = nest.finished(lambda buffer: self._is_needed(buffer) or self.uses(buffer))
        if self._producer is not None and self._producer.must_precede(nest):
            epilogue = self._producer.epilogue(stages, self._scheduler.facts)
            self._write_producer(epilogue)
            if epilogue is not None:
                return
        self._scheduler.run_nest(stages, nest.row_axes)
