"""Cut a nest's work into parts: the arithmetic that tiles and tasks have in common."""

from __future__ import annotations

import dataclasses
from collections.abc import Sequence

from dy2st.runtime.backends.native.arrays import Array, Buffer, Load, contiguous_strides
from dy2st.runtime.backends.native.facts import Facts
from dy2st.runtime.backends.native.llvm import I8, Builder, Index
from dy2st.runtime.backends.native.nests.loops import write_stage
from dy2st.runtime.backends.native.nests.statements import Stage, Statement
from dy2st.runtime.backends.native.sizes import Size, evaluate, interval, product

# Amounts of work, in instructions for one element each.
THREADED_WORK, TASK_WORK = 1 << 20, 1 << 18
MOST_TASKS = 32
_PARTIAL_BYTES = 128 << 10


def count_tasks(b: Builder, work: Size, most: int) -> Index:
    """It depends on the work alone, so results do not depend on the number of threads."""
    amount = evaluate(b, work)
    count = b.min(amount // TASK_WORK, most)
    if isinstance(amount, int):
        return count if amount >= THREADED_WORK else 1
    return b.select(amount >= THREADED_WORK, count, 1)


def even_step(size: Size, wanted: int) -> int:
    """If possible a step near `wanted` that divides `size`, so that all parts have a known length."""
    if not isinstance(size, int):
        return wanted
    steps = range(min(wanted, size), max(wanted // 2, wanted - 256), -1)
    return next((step for step in steps if size % step == 0), max(min(wanted, size), 1))


def span_of_part(facts: Facts, size: Size, step: Index, number: Index) -> tuple[Size, Size]:
    """The start and the length of one of the parts, of `step` items each, that `size` is cut into."""
    start = facts.unknown(number * step, 0)
    if isinstance(step, int) and (step == 1 or (isinstance(size, int) and size % step == 0)):
        return start, step
    most = min(step, interval(size)[1]) if isinstance(step, int) else interval(size)[1]
    return start, facts.unknown(facts.b.min(evaluate(facts.b, size - start), step), 0, most)


def most_folding_tasks(stage: Stage) -> int:
    """How many tasks have room for results of their own, when a folded axis is cut."""
    results = product([size for axis, size in enumerate(stage.shape) if axis not in stage.folded])
    if not isinstance(results, int) or any(s.is_scan or s.position is not None for s in stage.folds):
        return 0
    result_bytes = results * sum(statement.target.dtype.itemsize for statement in stage.folds)
    return min(_PARTIAL_BYTES // max(result_bytes, 1), MOST_TASKS)


def partial_results(b: Builder, stage: Stage, tasks: int) -> list[Array]:
    """For each fold, room on the stack for a row of results for each task."""
    shape = (tasks, *(1 if axis in stage.folded else size for axis, size in enumerate(stage.shape)))
    count, arrays = product(shape), []
    assert isinstance(count, int)
    for dtype in (statement.target.dtype for statement in stage.folds):
        pointer = b.alloca(I8, max(count * dtype.itemsize, 2), align=64)
        arrays.append(
            Array(shape, Load(dtype, 0, contiguous_strides(shape), pointer, (Buffer(is_owned=True),)))
        )
    return arrays


def folding_into(stage: Stage, results: Sequence[Array]) -> Stage:
    targets = iter(results)
    statements = [
        dataclasses.replace(s, target=next(targets).load) if s.fold else s for s in stage.statements
    ]
    return Stage(stage.shape, tuple(statements), stage.folded)


def write_totals(facts: Facts, stage: Stage, partials: Sequence[Array], tasks: Index) -> None:
    for statement, partial in zip(stage.folds, partials, strict=True):
        used = partial.section(0, 0, facts.unknown(tasks, 1, interval(partial.shape[0])[1]))
        target = Array(partial.shape[1:], statement.target).repeated(used.shape)
        total = Stage(used.shape, (Statement(used.node, target.load, statement.fold),), (0,))
        write_stage(facts.b, total, in_vectors=target.size != used.shape[0])
