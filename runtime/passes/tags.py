"""See through the tag of a variable that starts as a constant of another type.

After `total = 0`, a loop that adds floats carries a tag, which says whether `total` is still that int,
beside the float, which starts as 0.0. Choosing between the constant and the float is then needless.
"""

from dy2st.runtime import ops
from dy2st.runtime.ir import Op, Program, Value, substitute
from dy2st.runtime.passes.rules import is_scalar, producer

# How many pairs of values one proof may look at.
MOST_STEPS = 64


def drop_tagged_constants(program: Program) -> bool:
    """`where(tag == k, c, x)` is `x` if `x` holds `c` whenever the tag is `k`."""
    loops: dict[Value, Op] = {}
    replaced: dict[Value, Value] = {}
    for op in program.block.walk():
        if op.primitive is ops.while_op:
            loops.update(dict.fromkeys([*op.blocks[0].arguments[1:], *op.results], op))
        elif op.primitive is ops.where and is_scalar(op.result):
            test, fixed, payload = op.operands
            comparison = producer(test, ops.equal)
            if comparison and fixed.constant is not None and comparison.operands[1].constant is not None:
                tag, wanted = comparison.operands
                if _holds_when_tagged(tag, wanted, payload, fixed, loops):
                    replaced[op.result] = replaced.get(payload, payload)
    if replaced:
        substitute(program.block, replaced)
    return bool(replaced)


def _holds_when_tagged(
    tag: Value, wanted: Value, payload: Value, fixed: Value, loops: dict[Value, Op]
) -> bool:
    """By induction over the paths on which the two were set together."""
    assert fixed.constant is not None
    seen = set()
    pending = [(tag, payload)]
    while pending:
        tag, payload = pair = pending.pop()
        is_other_tag = tag.constant is not None and tag.constant != wanted.constant
        is_fixed = payload.constant is not None and payload.constant.tobytes() == fixed.constant.tobytes()
        if pair in seen or is_other_tag or is_fixed:
            continue
        seen.add(pair)
        (chooser, tags), (same, payloads) = _choices(tag, loops), _choices(payload, loops)
        if chooser is None or chooser != same or len(seen) > MOST_STEPS:
            return False
        pending += zip(tags, payloads, strict=True)
    return True


def _choices(value: Value, loops: dict[Value, Op]) -> tuple[object, list[Value]]:
    """What decides among the sources of a value, and those sources."""
    if value in loops:
        slot = next(slot for slot in ops.loop_slots(loops[value]) if value in (slot.argument, slot.result))
        return (loops[value], value is slot.result), [slot.initial, slot.updated]
    if branch := producer(value, ops.if_op):
        return branch.operands[0], [arm.yields[branch.results.index(value)] for arm in branch.blocks]
    if choice := producer(value, ops.where):
        return choice.operands[0], choice.operands[1:]
    return None, []
