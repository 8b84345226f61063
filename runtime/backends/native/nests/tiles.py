"""Run a few rows at a time through all the stages of a nest, so that they stay in the nearest cache."""

from __future__ import annotations

import math
from collections.abc import Sequence

from dy2st.runtime import ops
from dy2st.runtime.backends.native.arrays import Apply, Array
from dy2st.runtime.backends.native.facts import Facts
from dy2st.runtime.backends.native.kernels.matrix import ceil_div, unravel
from dy2st.runtime.backends.native.kernels.threads import parallel_for
from dy2st.runtime.backends.native.llvm import Index
from dy2st.runtime.backends.native.nests import parts
from dy2st.runtime.backends.native.nests.loops import write_stage
from dy2st.runtime.backends.native.nests.products import write_product
from dy2st.runtime.backends.native.nests.statements import Stage, Statement, likely_size
from dy2st.runtime.backends.native.nests.transposing import write_in_blocks
from dy2st.runtime.backends.native.sizes import Size, evaluate, interval

_TILE_POINTS = 1 << 12
_PRODUCT_BYTES, _PRODUCT_ROWS = 24 << 10, 8


def write_in_tiles(facts: Facts, stages: Sequence[Stage], row_axes: int, work: Size) -> None:
    for axis in reversed(range(row_axes - 1)):
        if all(stage.can_merge(axis) for stage in stages):
            stages, row_axes = [stage.merged(axis) for stage in stages], row_axes - 1
    _Tiles(facts, stages, _steps(stages, row_axes)).write(work)


def _steps(stages: Sequence[Stage], row_axes: int) -> list[int]:
    """The extent of a tile along the first axes. It is 1 along all of them but the last."""
    if products := [stage for stage in stages if stage.is_product]:
        row_bytes = max(likely_size(stage.shape[1]) * stage.targets[0].dtype.itemsize for stage in products)
        return [max(_PRODUCT_BYTES // row_bytes // _PRODUCT_ROWS, 1) * _PRODUCT_ROWS]
    steps = []
    for axis, rows in enumerate(stages[0].shape[:row_axes]):
        row_points = max(math.prod(map(likely_size, stage.shape[axis + 1 :])) for stage in stages)
        steps.append(parts.even_step(rows, max(_TILE_POINTS // max(row_points, 1), 1)))
        if row_points <= 2 * _TILE_POINTS:
            break
    return steps


class _Tiles:
    """A stage may sum over the rows. Each task then adds up the sums of its tiles."""

    def __init__(self, facts: Facts, stages: Sequence[Stage], steps: Sequence[int]) -> None:
        self.b, self._facts, self._stages, self._steps = facts.b, facts, stages, steps
        self._sizes = stages[0].shape[: len(steps)]
        pairs = zip(self._sizes, steps, strict=True)
        self._counts = [ceil_div(evaluate(self.b, size), step) for size, step in pairs]
        summing = {place: stage for place, stage in enumerate(stages) if 0 in stage.folded}
        self._most_tasks = min([parts.MOST_TASKS, *map(parts.most_folding_tasks, summing.values())])
        self._partials = {
            place: parts.partial_results(self.b, stage, self._most_tasks) for place, stage in summing.items()
        }

    def write(self, work: Size) -> None:
        b, tiles = self.b, math.prod(self._counts)
        tasks: Index = 1
        if interval(work)[1] < parts.THREADED_WORK:
            self._write_task(0, 0, tiles)
        else:
            tasks = b.max(b.min(parts.count_tasks(b, work, self._most_tasks), tiles), 1)

            def write_task(task: Index) -> None:
                self._write_task(task, task * tiles // tasks, (task + 1) * tiles // tasks)

            parallel_for(b, tasks, write_task, when=tasks > 1)
        for place, partials in self._partials.items():
            parts.write_totals(self._facts, self._stages[place], partials, tasks)

    def _write_task(self, task: Index, first: Index, end: Index) -> None:
        b, facts = self.b, self._facts
        sums = {
            place: [partial.row(facts.unknown(task, 0)) for partial in partials]
            for place, partials in self._partials.items()
        }
        for own in (own for each in sums.values() for own in each):
            b.zero_bytes(own.load.address(b), evaluate(b, own.size * own.dtype.itemsize))
        (*_, size), (*_, step) = self._sizes, self._steps
        # Kernels are much faster for sizes that they know, so they get a version for the last tile.
        rest = size % step if isinstance(size, int) and any(stage.is_product for stage in self._stages) else 0
        for tile in b.range(first, end):
            cuts = zip(self._sizes, self._steps, unravel(tile, self._counts), strict=True)
            spans = [parts.span_of_part(facts, *cut) for cut in cuts]
            if not rest:
                self._write_tile(spans, sums)
                continue
            with b.if_(tile < self._counts[0] - 1):
                self._write_tile([(spans[0][0], step)], sums)
            with b.else_():
                self._write_tile([(size - rest, rest)], sums)

    def _write_tile(self, spans: Sequence[tuple[Size, Size]], sums: dict[int, list[Array]]) -> None:
        for place, stage in enumerate(self._stages):
            for axis, span in enumerate(spans):
                stage = stage.section(axis, *span)
            terms = [room.row(0) for room in parts.partial_results(self.b, stage, 1)] if place in sums else []
            stage = parts.folding_into(stage, terms) if terms else stage
            if stage.is_product:
                write_product(self.b, stage)
            else:
                write_in_blocks(self._facts, stage)
            for total, term in zip(sums.get(place, ()), terms, strict=True):
                added = Apply(total.dtype, ops.add, [total.node, term.node])
                write_stage(self.b, Stage(total.shape, (Statement(added, total.load),)))
