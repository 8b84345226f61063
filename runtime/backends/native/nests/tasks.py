"""Share one stage among threads."""

from __future__ import annotations

import math

from dy2st.runtime.backends.native.facts import Facts
from dy2st.runtime.backends.native.kernels.matrix import ceil_div, unravel
from dy2st.runtime.backends.native.kernels.threads import parallel_for
from dy2st.runtime.backends.native.llvm import Builder, Index
from dy2st.runtime.backends.native.nests import parts
from dy2st.runtime.backends.native.nests.loops import usual_case
from dy2st.runtime.backends.native.nests.plan import plan
from dy2st.runtime.backends.native.nests.statements import Stage, likely_size
from dy2st.runtime.backends.native.nests.transposing import write_in_blocks
from dy2st.runtime.backends.native.sizes import Size, evaluate, interval

_LONG_ROW = 1 << 12


def write_in_tasks(facts: Facts, stage: Stage, work: Size) -> None:
    """Cut one axis into tasks. If it is a folded one, each task folds into results of its own."""
    b = facts.b
    axis, most_tasks = _axis_to_share(stage) if interval(work)[1] >= parts.THREADED_WORK else (None, 1)
    if axis is None:
        write_in_blocks(facts, stage)
        return
    tasks = parts.count_tasks(b, work, most_tasks)
    step, count = _cut(b, stage, axis, tasks)
    cuts = [(axis, step, count)]
    if _may_be_too_short(stage, axis):
        cuts.append((axis + 1, *_cut(b, stage, axis + 1, b.max(tasks // count, 1))))
        count *= cuts[1][2]
    partials = parts.partial_results(b, stage, most_tasks) if axis in stage.folded else []

    def write_task(task: Index) -> None:
        part = stage
        for (own, step, _), number in zip(cuts, unravel(task, [cut[2] for cut in cuts]), strict=True):
            part = part.section(own, *parts.span_of_part(facts, stage.shape[own], step, number))
        if partials:
            part = parts.folding_into(part, [partial.row(facts.unknown(task, 0)) for partial in partials])
        write_in_blocks(facts, part)

    parallel_for(b, count, write_task, when=count > 1)
    if partials:
        parts.write_totals(facts, stage, partials, count)


def _cut(b: Builder, stage: Stage, axis: int, tasks: Index) -> tuple[Index, Index]:
    """The length of the parts of `axis`, and their number, which is from 1 to about `tasks`."""
    size = b.max(evaluate(b, stage.shape[axis]), 1)
    grain = 64 if plan(usual_case(stage), b.target).axis == axis else 1
    if isinstance(tasks, int) and isinstance(size, int):
        step = -(-size // (tasks * grain)) * grain
        if grain == 1 and axis not in stage.folded:
            step = parts.even_step(size, step)
        return step, ceil_div(size, step)
    length, count = b.variable(size), b.variable(1)
    with b.if_(tasks > 1, likely=False):  # dividing would show on short arrays
        length.set(ceil_div(size, tasks * grain) * grain)
        count.set(ceil_div(size, length.get()))
    return length.get(), count.get()


def _axis_to_share(stage: Stage) -> tuple[int | None, int]:
    if any(statement.is_ordered for statement in stage.statements):
        return None, 1
    if 0 in stage.folded and (most := min(parts.most_folding_tasks(stage), likely_size(stage.shape[0]))) >= 4:
        return 0, most
    kept = [axis for axis in range(len(stage.shape)) if axis not in stage.folded]
    return max(kept, key=lambda axis: min(likely_size(stage.shape[axis]), 8), default=None), parts.MOST_TASKS


def _may_be_too_short(stage: Stage, axis: int) -> bool:
    """Whether to cut the next axis too, as for a batch that may hold one image. Short rows stay whole."""
    if isinstance(stage.shape[axis], int) or {axis, axis + 1} & {*stage.folded}:
        return False
    return math.prod(map(likely_size, stage.shape[axis + 1 :])) >= _LONG_ROW
