"""Give an op a copy of its operand, made outside as many loops as possible."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

from dy2st.runtime import ops
from dy2st.runtime.ir import Block, Op, Program, Value


class Read(NamedTuple):
    """`reader` would take a copy of `value`, made in `block` just before the op `before`."""

    value: Value
    reader: Op
    block: Block
    before: Op
    # For a copy inside a loop: how many times, at least, the reader runs for each.
    repeats: int = 1


class Nesting:
    def __init__(self, program: Program) -> None:
        # For each block, how many loops are around it.
        self.depths = {program.block: 0}
        self._parents: dict[Block, tuple[Block, Op]] = {}
        self.placed_ops = list(self._walk(program.block))

    def _walk(self, block: Block) -> Iterator[tuple[Op, Block]]:
        for op in block.ops:
            yield op, block
            for nested in op.blocks:
                self._parents[nested] = block, op
                self.depths[nested] = self.depths[block] + (op.primitive is ops.while_op)
                yield from self._walk(nested)

    def read(self, value: Value, reader: Op, block: Block) -> Read:
        """A copy moves out of a block that may not run only if it then runs once for the whole call."""
        read, home = Read(value, reader, block, reader), value.block
        while block is not home and block in self._parents:
            block, around = self._parents[block]
            trips = _fewest_trips(around) if around.primitive is ops.while_op else 0
            if not trips and home is not None and self.depths[home]:
                break
            if around.primitive is ops.while_op:
                read = Read(value, reader, block, around, read.repeats * trips)
        return read


def _fewest_trips(loop: Op) -> int:
    count, enters, goes_on = (value.constant for value in (*loop.operands[:2], loop.blocks[0].yields[0]))
    if count is None or not enters or count <= 0:
        return 0
    return int(count) if goes_on else 1


def add_copies(reads: Iterable[Read]) -> dict[Read, Value]:
    """Reads of one value that would be served in the same block share their copy."""
    added: dict[Op, list[Op]] = defaultdict(list)
    shared: dict[tuple[Value, Block], Value] = {}
    copies = {}
    for read in reads:
        value, reader, block, before, _ = read
        if (value, block) not in shared:
            added[before].append(detached_op(block, ops.copy, value, before))
            shared[value, block] = added[before][-1].result
        copies[read] = shared[value, block]
        reader.operands = [copies[read] if operand is value else operand for operand in reader.operands]
    for block in {block for _, block in shared}:
        block.ops = [each for op in block.ops for each in (*added.get(op, ()), op)]
    return copies


def detached_op(block: Block, primitive: ops.Primitive, operand: Value, like: Op, **attrs: Any) -> Op:
    """An op for `block`, which the caller must put in its place."""
    block.append(primitive, [operand], attrs, position=like.position)
    return block.ops.pop()


def transposed_base(value: Value) -> Value:
    return value.op.operands[0] if value.op and value.op.primitive is ops.transpose else value
