"""Whether a custom gradient gives the same sum when it gets its gradient in several parts."""

from dy2st.runtime import ops
from dy2st.runtime.ir import Block, Op, Value

# Linear in the first operand, whatever the others are.
_IN_FIRST = frozenset(
    [
        *(ops.negative, ops.positive, ops.divide, ops.copy, ops.cast, ops.stop_gradient, ops.reroute),
        *(ops.reshape_op, ops.transpose, ops.broadcast_op, ops.index, ops.gather),
        *(ops.reduce_sum, ops.sum_to, ops.cumsum),
    ]
)
# Linear in either operand, but not in both.
_PRODUCTS = frozenset([ops.multiply, ops.matmul])
# Linear in these operands together.
_SUMMANDS = {
    ops.add: slice(None),
    ops.subtract: slice(None),
    ops.concatenate: slice(None),
    ops.where: slice(1, None),
    ops.update: slice(2),
}


def _is_zero(value: Value) -> bool:
    while value.op is not None and value.op.primitive in _IN_FIRST and value.op.primitive is not ops.divide:
        value = value.op.operands[0]
    return value.constant is not None and not value.constant.any()


def _all_linear(values: list[Value], linear: set[Value]) -> bool:
    return all(value in linear or _is_zero(value) for value in values)


def _keeps_linear(op: Op, linear: set[Value]) -> bool:
    count = sum(operand in linear for operand in op.operands)
    if op.primitive in _SUMMANDS:
        return _all_linear(op.operands[_SUMMANDS[op.primitive]], linear)
    return count == 1 and (
        op.primitive in _PRODUCTS or (op.primitive in _IN_FIRST and op.operands[0] in linear)
    )


def _follow(block: Block, linear: set[Value]) -> bool:
    """Add what the block computes from linear values. False if some of that is not linear."""
    for op in block.ops:
        inner = [value for nested in op.blocks for value in nested.outer_values()]
        if op.primitive is ops.dim or linear.isdisjoint([*op.operands, *inner]):
            continue
        if op.primitive is ops.if_op:
            if not all(_follow(arm, linear) for arm in op.blocks):
                return False
            for result, *yields in zip(op.results, *(arm.yields for arm in op.blocks), strict=True):
                if linear.isdisjoint(yields):
                    continue
                if not _all_linear(yields, linear):
                    return False
                linear.add(result)
        elif _keeps_linear(op, linear) and op.result.dtype.kind == "f":
            linear.add(op.result)
        else:
            return False
    return True


def is_linear(rule: Block) -> bool:
    """True only if what the block yields is surely linear in its arguments."""
    linear = set(rule.arguments)
    return _follow(rule, linear) and _all_linear(rule.yields, linear)
