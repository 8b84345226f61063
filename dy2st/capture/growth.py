"""Find Python ints that a loop multiplies, and that may therefore outgrow 64 bits."""

from collections import defaultdict

from dy2st.runtime import ops
from dy2st.runtime.ir import INDEX, Block, Op, Value

# These keep a number small, whatever went in.
_BOUNDING = (ops.remainder, ops.bitwise_and, ops.minimum)


def _flows(block: Block) -> dict[Value, list[Value]]:
    """For each int64 scalar, the scalars that it flows into, around loops too."""
    flows: dict[Value, list[Value]] = defaultdict(list)
    for op in block.walk():
        if op.primitive is ops.while_op:
            slots = ops.loop_slots(op)
            edges = [(source, target) for s in slots for source in (s[0], s[2]) for target in (s[1], s[3])]
        elif op.primitive is ops.if_op:
            edges = [edge for arm in op.blocks for edge in zip(arm.yields, op.results, strict=True)]
        else:
            edges = [
                (x, result) for x in op.operands for result in op.results if op.primitive not in _BOUNDING
            ]
        for source, target in edges:
            if source.type == INDEX == target.type:
                flows[source].append(target)
    return flows


def fast_growing_op(block: Block) -> Op | None:
    flows = _flows(block)
    for op in block.walk():
        if op.primitive in (ops.exact_multiply, ops.exact_add):
            reached, pending = set(), [op.result]
            while pending:
                new = set(flows[pending.pop()]) - reached
                reached |= new
                pending += new
            fed_back = [operand in reached for operand in op.operands]
            if all(fed_back) or (any(fed_back) and op.primitive is ops.exact_multiply):
                return op
    return None
