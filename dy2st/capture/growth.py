"""Judge how likely a program is to find that a Python number does not fit 64 bits."""

from collections import defaultdict

from dy2st.runtime import ops
from dy2st.runtime.ir import INDEX, Block, Op, Value

# These keep a number small, whatever went in.
_BOUNDING = (ops.remainder, ops.bitwise_and, ops.minimum)


def _flows(block: Block, ignored: tuple[ops.Primitive, ...]) -> dict[Value, list[Value]]:
    """For each int64 scalar, the scalars that it flows into, around loops too."""
    flows: dict[Value, list[Value]] = defaultdict(list)
    for op in block.walk():
        if op.primitive is ops.while_op:
            edges = [
                (source, target)
                for initial, argument, updated, result in ops.loop_slots(op)
                for source in (initial, updated)
                for target in (argument, result)
            ]
        elif op.primitive is ops.if_op:
            edges = [edge for arm in op.blocks for edge in zip(arm.yields, op.results, strict=True)]
        else:
            edges = [(x, result) for x in op.operands for result in op.results if op.primitive not in ignored]
        for source, target in edges:
            if source.type == INDEX == target.type:
                flows[source].append(target)
    return flows


def fast_growing_op(block: Block, *, even_if_reduced: bool = False) -> Op | None:
    """An op by which a loop multiplies a Python int. `%` or `&` may reduce it again on each trip."""
    flows = _flows(block, () if even_if_reduced else _BOUNDING)
    for op in block.walk():
        if op.primitive in (ops.exact_multiply, ops.exact_add):
            reached: set[Value] = set()
            pending = [op.result]
            while pending:
                new = set(flows[pending.pop()]) - reached
                reached |= new
                pending += new
            fed_back = [operand in reached for operand in op.operands]
            if all(fed_back) or (any(fed_back) and op.primitive is ops.exact_multiply):
                return op
    return None


def does_more_than_count(block: Block) -> bool:
    """Whether anything but addition, which needs centuries of trips to overflow, can leave the range."""
    return any(
        op.primitive is ops.exact_multiply
        or any(issubclass(error, ops.NumberRangeError) for error in op.primitive.raises(op))
        for op in block.walk()
    )
