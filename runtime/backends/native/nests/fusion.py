"""Collect statements that can share loops, until one comes that cannot or a result is needed."""

from __future__ import annotations

import dataclasses
import math
from collections import Counter
from collections.abc import Callable, Iterator

from dy2st.runtime.backends.native.arrays import Buffer, Load
from dy2st.runtime.backends.native.llvm import Target
from dy2st.runtime.backends.native.nests.loops import usual_case
from dy2st.runtime.backends.native.nests.parts import most_folding_tasks
from dy2st.runtime.backends.native.nests.plan import plan
from dy2st.runtime.backends.native.nests.statements import Stage, Statement, likely_size
from dy2st.runtime.backends.native.sizes import Size

_MOST_STATEMENTS, _MOST_ACCESSES, _MOST_STAGES = 8, 24, 6
# Stages over fewer points than this stay in cache without being interleaved.
_TILED_POINTS = 1 << 14


class Nest:
    """Stages that run in order. With several, any block of rows can run through all of them on its own."""

    def __init__(self, stage: Stage, target: Target) -> None:
        self._target = target
        self.stages = [stage]
        # How many leading axes count as rows.
        self.row_axes = len(stage.shape)
        self.buffers = {buffer for access in stage.accesses for buffer in access.buffers}
        self.written = set(stage.written)

    @property
    def points(self) -> int:
        return max(math.prod(map(likely_size, stage.shape)) for stage in self.stages)

    def depends_on(self, other: Nest) -> bool:
        """Whether the order of the two matters."""
        return not (self.written.isdisjoint(other.buffers) and self.buffers.isdisjoint(other.written))

    def admit(self, stage: Stage) -> bool:
        """Take in a stage of one statement, if that keeps its meaning and is likely to pay."""
        if stage.is_sequential or self.stages[-1].is_sequential:
            return False
        sums = {b for own in self.stages if 0 in own.folded for s in own.folds for b in s.target.buffers}
        if any(buffer in sums for access in stage.accesses for buffer in access.buffers):
            return False
        if not self._join_last_stage(stage) and not self._add_stage(stage):
            return False
        self.buffers.update(buffer for access in stage.accesses for buffer in access.buffers)
        self.written |= stage.written
        return True

    def _join_last_stage(self, stage: Stage) -> bool:
        *earlier, last = self.stages
        if last.shape != stage.shape or (last.folds and stage.folds and last.folded != stage.folded):
            return False
        if last.is_product or stage.is_product:
            return False
        joined = Stage(last.shape, last.statements + stage.statements, last.folded or stage.folded)
        if len(joined.statements) > _MOST_STATEMENTS or len(joined.accesses) > _MOST_ACCESSES:
            return False
        folded_into = [statement.target for statement in joined.folds]
        if any(first != second or first in folded_into for first, second in _conflicts(last, stage)):
            return False
        row_axes = self._row_axes_with(joined if 0 in joined.folded else stage, earlier)
        if (earlier and not row_axes) or self._cost(joined) > self._cost(last) + self._cost(stage):
            return False
        self.stages[-1], self.row_axes = joined, row_axes
        return True

    def _add_stage(self, stage: Stage) -> bool:
        is_small = self.points < _TILED_POINTS and all(map(_is_static, self.stages)) and not self._has_product
        shares_memory = any(buffer in self.buffers for access in stage.accesses for buffer in access.buffers)
        if is_small or not shares_memory or len(self.stages) == _MOST_STAGES:
            return False
        row_axes = self._row_axes_with(stage, self.stages)
        if not row_axes or len(stage.shape) == len(self.stages[-1].shape) == 1:
            return False
        self.stages.append(stage)
        self.row_axes = row_axes
        return True

    def _row_axes_with(self, stage: Stage, others: list[Stage]) -> int:
        depth = min(self.row_axes, self._most_row_axes(stage))
        for other in others:
            depth = min(depth, self._most_row_axes(other))
            while depth and not _have_separate_rows(other, stage, depth):
                depth -= 1
        return depth

    @property
    def _has_product(self) -> bool:
        return any(stage.is_product for stage in self.stages)

    def _most_row_axes(self, stage: Stage) -> int:
        """Tiles can add up their sums, which pays where it saves a pass over a matrix."""
        if 0 not in stage.folded:
            return min([len(stage.shape), *stage.folded])
        is_sum = all(statement.fold == "add" for statement in stage.folds)
        return int(self._has_product and is_sum and most_folding_tasks(stage) >= 2)

    def _cost(self, stage: Stage) -> float:
        return plan(usual_case(stage).collapsed(), self._target).cost

    def finished(self, is_needed: Callable[[Buffer], bool]) -> list[Stage]:
        """The stages, without the stores that nothing will read."""
        stages_using = Counter(
            buffer
            for stage in self.stages
            for buffer in {b for access in stage.accesses for b in access.buffers}
        )

        def trimmed(statement: Statement) -> Statement:
            is_read = any(
                is_needed(buffer) or stages_using[buffer] > 1 for buffer in statement.target.buffers
            )
            if is_read or statement.fold or statement.is_ordered:
                return statement
            return dataclasses.replace(statement, is_forwarded_only=True)

        return [Stage(s.shape, tuple(map(trimmed, s.statements)), s.folded) for s in self.stages]


def _is_static(stage: Stage) -> bool:
    return all(isinstance(size, int) for size in stage.shape)


def _conflicts(first: Stage, second: Stage) -> Iterator[tuple[Load, Load]]:
    """The pairs of accesses, one from each stage, of which one may write what the other touches."""
    for early in first.accesses:
        for late in second.accesses:
            shares_buffer = any(buffer in late.buffers for buffer in early.buffers)
            if shares_buffer and (early in first.targets or late in second.targets):
                yield early, late


def _have_separate_rows(first: Stage, second: Stage, depth: int) -> bool:
    """Whether two stages meet only where the first `depth` indices are equal."""

    def footprint(access: Load, stage: Stage) -> tuple[object, ...]:
        inner: Counter[tuple[Size, Size]] = Counter(
            zip(stage.shape[depth:], access.strides[depth:], strict=True)
        )
        steps = {pair: count for pair, count in inner.items() if pair[1] != 0}
        return access.pointer, access.offset, access.strides[:depth], access.gathered, steps

    if first.shape[:depth] != second.shape[:depth]:
        return False
    return all(
        footprint(early, first) == footprint(late, second) for early, late in _conflicts(first, second)
    )
