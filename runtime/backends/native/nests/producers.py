"""A kernel that waits for the elementwise nest after it, and runs that on each block while it is in cache."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TypeAlias

from dy2st.runtime.backends.native.arrays import Array, Buffer
from dy2st.runtime.backends.native.facts import Facts
from dy2st.runtime.backends.native.llvm import Index
from dy2st.runtime.backends.native.nests.fusion import Nest
from dy2st.runtime.backends.native.nests.loops import write_stage
from dy2st.runtime.backends.native.nests.statements import Stage
from dy2st.runtime.backends.native.sizes import Size

# Takes the start and the length, along each axis, of a block of the result that is complete.
Epilogue: TypeAlias = Callable[..., None]


@dataclass
class Producer:
    """`write(epilogue)` fills `out`. Its blocks count the axes from `rank - 1` on as one."""

    out: Array
    inputs: Sequence[Array]
    rank: int
    work: Size
    write: Callable[[Epilogue | None], None]

    @property
    def buffers(self) -> set[Buffer]:
        return {buffer for array in (self.out, *self.inputs) for buffer in array.load.buffers}

    def must_precede(self, nest: Nest) -> bool:
        return not (nest.buffers.isdisjoint(self.out.load.buffers) and nest.written.isdisjoint(self.buffers))

    def epilogue(self, stages: Sequence[Stage], facts: Facts) -> Epilogue | None:
        """The stages as an epilogue, if each element of theirs needs only the same one of `out`."""
        if any(stage.shape != stages[0].shape for stage in stages):
            return None
        stage = self._in_block_axes(Stage(stages[0].shape, sum((each.statements for each in stages), ())))
        if stage is None:
            return None

        def write(*spans: tuple[Index, Index]) -> None:
            part = stage
            for axis, (start, length) in enumerate(spans):
                part = part.section(axis, facts.unknown(start, 0), facts.unknown(length, 0))
            write_stage(facts.b, part)

        return write

    def _in_block_axes(self, stage: Stage) -> Stage | None:
        shape, [own] = self.out.shape, self.out.load.buffers
        kept = [axis for axis, size in enumerate(shape) if size != 1]
        if stage.folds or stage.is_sequential or stage.shape != tuple(shape[axis] for axis in kept):
            return None
        stage = stage.view(
            shape,
            lambda at, strides: (at, [strides[kept.index(a)] if a in kept else 0 for a in range(len(shape))]),
        )
        changing = [self.out.load, *stage.targets]
        for access, changed in itertools.product(stage.accesses, changing):
            if access != changed and not set(access.buffers).isdisjoint(changed.buffers):
                return None
        if not stage.written.isdisjoint(self.buffers - {own}):
            return None
        while len(stage.shape) > self.rank:
            if not stage.can_merge(len(stage.shape) - 2):
                return None
            stage = stage.merged(len(stage.shape) - 2)
        return stage
