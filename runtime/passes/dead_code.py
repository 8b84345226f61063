"""Remove the ops, results and carried values that no output, effect or error depends on."""

from itertools import compress

from dy2st.runtime import ops
from dy2st.runtime.ir import Block, Op, Program, Value
from dy2st.runtime.passes.ranges import Ranges


def remove_dead_code(program: Program) -> bool:
    marker = _Marker(program)
    return marker.sweep(program.block)


def _may_not_end(op: Op) -> bool:
    return op.primitive is ops.while_op and bool(op.operands[0].constant == ops.UNBOUNDED)


class _Marker:
    def __init__(self, program: Program) -> None:
        self.needed: set[Op | Value] = set()
        self.parents: dict[Op, Op] = {}
        # What a result of `if` or `while`, or a carried value, is made from.
        self.sources: dict[Value, list[Op | Value]] = {}
        everything = list(program.block.walk())
        for op in everything:
            self._link(op)
        self._mark(list(program.outputs))
        ranges = None
        # Asking an op what it raises is slow, so ask only those that nothing else has kept.
        for op in reversed(everything):
            if op not in self.needed:
                ranges = ranges or Ranges(program.block)
                if op.primitive.has_effect(op) or _may_not_end(op) or ranges.can_raise(op):
                    self._mark([op])

    def _link(self, op: Op) -> None:
        for block in op.blocks:
            self.parents.update(dict.fromkeys(block.ops, op))
        if op.primitive is ops.if_op:
            for result, *yields in zip(op.results, *(arm.yields for arm in op.blocks), strict=True):
                self.sources[result] = [op, *yields]
        elif op.primitive is ops.while_op:
            for slot in ops.loop_slots(op):
                self.sources[slot.result] = [op, slot.argument]
                self.sources[slot.argument] = [slot.initial, slot.updated]

    def _mark(self, pending: list[Op | Value]) -> None:
        while pending:
            item = pending.pop()
            if item in self.needed:
                continue
            self.needed.add(item)
            if isinstance(item, Value):
                pending += self.sources.get(item) or ([item.op] if item.op else [])
                continue
            if item in self.parents:
                pending.append(self.parents[item])
            if item.primitive is ops.while_op:
                pending += [*item.operands[:2], item.blocks[0].yields[0]]
            else:
                pending += item.operands

    def sweep(self, block: Block) -> bool:
        kept = [op for op in block.ops if op in self.needed]
        changed = len(kept) < len(block.ops)
        block.ops = kept
        for op in kept:
            if op.blocks:
                changed |= self._drop_results(op)
                for nested in op.blocks:
                    changed |= self.sweep(nested)
        return changed

    def _drop_results(self, op: Op) -> bool:
        is_loop = op.primitive is ops.while_op
        used = [value in self.needed for value in (op.blocks[0].arguments[1:] if is_loop else op.results)]
        op.results = list(compress(op.results, used))
        for block in op.blocks:
            block.yields = list(compress(block.yields, [True, *used] if is_loop else used))
        if is_loop:
            op.operands = list(compress(op.operands, [True, True, *used]))
            op.blocks[0].arguments = list(compress(op.blocks[0].arguments, [True, *used]))
        return not all(used)
