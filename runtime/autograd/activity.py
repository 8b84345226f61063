"""Which values of a program a gradient can flow through."""

from collections.abc import Iterable, Sequence, Set

from dy2st.runtime import ops
from dy2st.runtime.autograd.building import is_true, resolved
from dy2st.runtime.autograd.rules import INEXACT, flows_to
from dy2st.runtime.ir import ListType, Op, Value


def is_inexact(value: Value) -> bool:
    return (value.type.item if isinstance(value.type, ListType) else value.type).dtype.kind in INEXACT


def differentiated_operands(op: Op) -> list[Value]:
    if op.primitive is ops.custom_gradient_op:
        return op.operands[len(op.results) :]
    return [operand for position, operand in enumerate(op.operands) if flows_to(op.primitive, position)]


def runs_at_least_once(loop: Op) -> bool:
    count, enter = loop.operands[:2]
    return is_true(enter) and count.constant is not None and bool(count.constant > 0)


def active_values(
    sequence: Sequence[Op], sources: Iterable[Value], barriers: Set[Value] = frozenset()
) -> set[Value]:
    """The values that depend on a source on some path that passes no barrier."""
    active = set(sources)
    _spread(sequence, active, barriers)
    return active


def _spread(sequence: Sequence[Op], active: set[Value], barriers: Set[Value]) -> None:
    for op in sequence:
        if op.primitive is ops.if_op:
            for arm in op.blocks:
                _spread(arm.ops, active, barriers)
                pairs = zip(op.results, arm.yields, strict=True)
                active.update(result for result, value in pairs if value in active and result not in barriers)
        elif op.primitive is ops.while_op:
            slots = ops.loop_slots(op)
            waking = [slot for slot in slots if slot.initial in active]
            while True:
                active.update(slot.argument for slot in waking)
                _spread(op.blocks[0].ops, active, barriers)
                waking = [slot for slot in slots if slot.updated in active and slot.argument not in active]
                if not waking:
                    break
            active.update(s.result for s in slots if s.argument in active and s.result not in barriers)
        elif not active.isdisjoint(op.operands) and not active.isdisjoint(differentiated_operands(op)):
            active.update(result for result in op.results if is_inexact(result) and result not in barriers)


def find_aliases(sequence: Sequence[Op]) -> dict[Value, Value]:
    """Values that a branch or a loop merely passes on, each with the value that it is."""
    aliases: dict[Value, Value] = {}

    def visit(op: Op) -> None:
        for block in op.blocks:
            for inner in block.ops:
                visit(inner)
        if op.primitive is ops.if_op:
            for result, *yields in zip(op.results, *(arm.yields for arm in op.blocks), strict=True):
                first, second = (resolved(value, aliases) for value in yields)
                if first is second and first.type == result.type:
                    aliases[result] = first
        elif op.primitive is ops.while_op:
            for slot in ops.loop_slots(op):
                if resolved(slot.updated, aliases) is slot.argument and slot.initial.type == slot.result.type:
                    aliases[slot.argument] = aliases[slot.result] = slot.initial

    for op in sequence:
        visit(op)
    return aliases
