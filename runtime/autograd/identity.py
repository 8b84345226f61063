"""One Tensor can be several values of a program, since branches, loops and lists pass it on.

The gradient of one of those values is the Tensor's whole gradient only if none of the others gets any.
"""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence

from dy2st.runtime import ops
from dy2st.runtime.autograd.activity import active_values, is_inexact
from dy2st.runtime.autograd.building import is_list
from dy2st.runtime.ir import Block, Op, Value


def _passes_on(op: Op) -> bool:
    return op.primitive is ops.list_get or any(map(is_list, op.results))


def _closure(start: Iterable[Value], edges: Mapping[Value, Sequence[Value]]) -> set[Value]:
    found, pending = set(), list(start)
    while pending:
        value = pending.pop()
        if value not in found and value.constant is None:
            found.add(value)
            pending += edges.get(value, ())
    return found


class Identities:
    def __init__(self, block: Block) -> None:
        self.block = block
        # For each value, those that it may be, or hold.
        self.origins: dict[Value, Sequence[Value]] = {}
        for op in block.walk():
            if op.primitive is ops.if_op:
                yields = zip(*(arm.yields for arm in op.blocks), strict=True)
                self.origins.update(zip(op.results, yields, strict=True))
            elif op.primitive is ops.while_op:
                for slot in ops.loop_slots(op):
                    self.origins[slot.argument] = self.origins[slot.result] = slot.initial, slot.updated
            elif op.primitive is ops.reroute:
                self.origins[op.result] = op.operands[1:]
            elif _passes_on(op):
                self.origins[op.result] = list(filter(is_inexact, op.operands))

    def is_bypassed(self, value: Value, outputs: Iterable[Value], sequence: Sequence[Op]) -> bool:
        """Whether a gradient from `outputs` can reach the Tensor behind `value` without passing `value`."""
        others = _closure([value], self.origins)
        if not is_list(value):
            others.discard(value)
            reached = active_values(sequence, others, {value}) if others else set()
            return any(output in reached for output in outputs if output is not value)
        holders = defaultdict(list)
        for holder, origins in self.origins.items():
            for origin in origins:
                holders[origin].append(holder)
        same = _closure(others, holders)
        users = [op for op in self.block.walk() if not op.blocks and not same.isdisjoint(op.operands)]
        computed = [result for op in users for result in op.results if op.results[0] not in self.origins]
        reached = active_values(sequence, filter(is_inexact, computed)) | (same - {value})
        return not reached.isdisjoint(outputs)
