"""Move out of a loop what every trip would compute alike."""

from dy2st.runtime import ops
from dy2st.runtime.ir import Block, Op, Program, Value
from dy2st.runtime.passes.editing import adopt
from dy2st.runtime.passes.ranges import Ranges
from dy2st.runtime.passes.writes import written_values


def hoist_invariants(program: Program) -> bool:
    if not any(op.primitive is ops.while_op for op in program.block.walk()):
        return False
    return _hoist_in(program.block, Ranges(program.block), written_values(program))


def _hoist_in(block: Block, ranges: Ranges, written: set[Value]) -> bool:
    changed = False
    original, block.ops = block.ops, []
    for op in original:
        for nested in op.blocks:
            changed |= _hoist_in(nested, ranges, written)
        if op.primitive is ops.while_op:
            changed |= _hoist_from(op, block, ranges, written)
        block.ops.append(op)
    return changed


def _hoist_from(loop: Op, outer: Block, ranges: Ranges, written: set[Value]) -> bool:
    (body,) = loop.blocks
    count, enter = loop.operands[:2]
    # An op that can raise may move only if it is certain to be the first such op that the loop runs.
    comes_first = ranges.of(count).low > 0 and ranges.of(enter).low > 0
    original, body.ops = body.ops, []
    for op in original:
        if _is_invariant(op, body, written) and (comes_first or ranges.is_speculable(op)):
            adopt(outer, [op])
        else:
            body.ops.append(op)
            comes_first = comes_first and ranges.is_speculable(op)
    return len(body.ops) < len(original)


def _is_invariant(op: Op, body: Block, written: set[Value]) -> bool:
    if op.blocks or any(operand.block is body for operand in op.operands) or op.primitive.has_effect(op):
        return False
    # Filling a buffer afresh is cheaper than copying one that was filled before the loop.
    return op.primitive not in (ops.copy, ops.undefined, ops.list_new) or op.result not in written
