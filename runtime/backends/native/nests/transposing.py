"""Operands that lie across a stage's vectors are transposed to the stack, a block at a time."""

from __future__ import annotations

from collections.abc import Iterator

from dy2st.runtime.backends.native.arrays import Buffer, Load, Restrider, Strided
from dy2st.runtime.backends.native.facts import Facts
from dy2st.runtime.backends.native.kernels.matrix import Matrix, block_length
from dy2st.runtime.backends.native.kernels.packing import pack
from dy2st.runtime.backends.native.llvm import F32, F64
from dy2st.runtime.backends.native.nests.loops import usual_case, write_stage
from dy2st.runtime.backends.native.nests.plan import BLOCK_DEPTH, crossing_loads, plan
from dy2st.runtime.backends.native.nests.statements import Stage
from dy2st.runtime.backends.native.sizes import Size, Sizes, evaluate

_LENGTH = 64  # of a block, along the vectors
_CARRIERS = {4: F32, 8: F64}
# For each axis, where a block starts and how long it is.
Spans = dict[int, tuple[Size, Size]]


def write_in_blocks(facts: Facts, stage: Stage) -> None:
    """Like `write_stage`."""
    b, stage = facts.b, stage.collapsed()
    is_usual = usual_case(stage).leaves == stage.leaves
    spread = plan(stage, b.target).spread if is_usual and len(stage.shape) > 1 else ()
    across, loads = crossing_loads(stage, spread, b.target)
    if not loads:
        write_stage(b, stage)
        return
    along = spread[0][0]
    others = [(axis, 1) for axis in range(len(stage.shape)) if axis not in (along, across)]
    # A folded axis is one block, even an empty one, whose results must still be stored.
    whole: Spans = {axis: (0, stage.shape[axis]) for axis in stage.folded}
    steps = [*others, (across, BLOCK_DEPTH), (along, _LENGTH)]
    for cut in _blocks(facts, stage.shape, [(axis, step) for axis, step in steps if axis not in whole]):
        spans = whole | cut
        block = _with_loads(stage, {load: _transposed(facts, load, spans, along, across) for load in loads})
        for axis, span in spans.items():
            block = block.section(axis, *span)
        write_stage(b, block)


def _with_loads(stage: Stage, copies: dict[Strided, Strided]) -> Stage:
    return stage.rebuilt(Restrider(lambda leaf: copies.get(leaf, leaf)), stage.shape, stage.folded)


def _transposed(facts: Facts, load: Load, spans: Spans, along: int, across: int) -> Load:
    """What stands for `load` inside this block."""
    b, element = facts.b, _CARRIERS[load.dtype.itemsize]
    room = b.alloca(element, BLOCK_DEPTH * _LENGTH, align=64)
    first = sum((start * load.strides[axis] for axis, (start, _) in spans.items()), load.offset)
    source = Matrix(b.offset(load.pointer, element, evaluate(b, first)), 1, evaluate(b, load.strides[along]))
    depth, length = (evaluate(b, spans[axis][1]) for axis in (across, along))
    pack(b, element, source, depth, length, Matrix(room, _LENGTH, 1))
    strides = tuple({along: 1, across: _LENGTH}.get(axis, 0) for axis in range(len(spans)))
    offset = -spans[along][0] - spans[across][0] * _LENGTH
    return Load(load.dtype, offset, strides, room, (Buffer(is_owned=True),))


def _blocks(facts: Facts, shape: Sizes, steps: list[tuple[int, int]]) -> Iterator[Spans]:
    """Loops over the axes, each by its step."""
    if not steps:
        yield {}
        return
    (axis, step), *inner = steps
    b, size = facts.b, evaluate(facts.b, shape[axis])
    for start in b.range(0, size, step):
        length = facts.unknown(block_length(b, size, start, step), 1, step) if step > 1 else 1
        span = facts.unknown(start, 0), length
        for spans in _blocks(facts, shape, inner):
            yield {axis: span, **spans}
