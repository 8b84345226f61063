"""Judge how likely a program is to find that a Python number does not fit 64 bits."""

import enum
from collections import defaultdict

from dy2st.capture.session import current
from dy2st.runtime import ops
from dy2st.runtime.ir import INDEX, Block, Op, Value

# These keep a number small, whatever went in.
_BOUNDING = (ops.remainder, ops.bitwise_and, ops.minimum)
# Sizes, counts of trips and most arguments fit this many bits.
_SMALL = 31
_ANY = 63
_SUMS = (ops.exact_add, ops.exact_subtract)


class Risk(enum.IntEnum):
    NONE = 0  # It only counts, which needs centuries of trips to overflow.
    REMOTE = 1  # A number would have to be at the edge of the range already.
    PLAUSIBLE = 2  # It multiplies or adds up numbers that may be large.
    LIKELY = 3  # A loop multiplies.


def _flows(block: Block) -> dict[Value, list[Value]]:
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
            edges = [(x, result) for x in op.operands for result in op.results]
        for source, target in edges:
            if source.type == INDEX == target.type:
                flows[source].append(target)
    return flows


def _multiplies_in_a_loop(block: Block, flows: dict[Value, list[Value]]) -> bool:
    for op in block.walk():
        if op.primitive in (ops.exact_multiply, ops.exact_add):
            reached = _reached(op.result, flows)
            fed_back = [operand in reached for operand in op.operands]
            if all(fed_back) or (any(fed_back) and op.primitive is ops.exact_multiply):
                return True
    return False


def _reached(start: Value, flows: dict[Value, list[Value]]) -> set[Value]:
    reached: set[Value] = set()
    pending = [start]
    while pending:
        new = set(flows[pending.pop()]) - reached
        reached |= new
        pending += new
    return reached


class _Widths:
    """About how many bits each int64 scalar takes. A sum counts as wide as its wider term."""

    def __init__(self, block: Block, small_inputs: set[Value]) -> None:
        self.bits = {value: _SMALL if value in small_inputs else _ANY for value in block.arguments}
        # Each pass takes the widths one more trip around the loops.
        before = None
        while before != self.bits:
            before = dict(self.bits)
            self._visit(block)

    def of(self, value: Value) -> int:
        return self.bits.get(value, 0) if value.constant is None else int(value.constant).bit_length()

    def _visit(self, block: Block) -> None:
        for op in block.ops:
            if op.primitive is ops.while_op:
                self.bits[op.blocks[0].arguments[0]] = min(self.of(op.operands[0]), _SMALL)
                slots = [slot for slot in ops.loop_slots(op) if slot.argument.type == INDEX]
                for slot in slots:
                    widest = max(self.of(slot.initial), self.of(slot.updated), _SMALL)
                    self.bits[slot.argument] = self.bits[slot.result] = widest
            for nested in op.blocks:
                self._visit(nested)
            for position, result in enumerate(op.results):
                if result.type == INDEX and op.primitive is ops.if_op:
                    self.bits[result] = max(self.of(arm.yields[position]) for arm in op.blocks)
                elif result.type == INDEX and not op.blocks:
                    self.bits[result] = min(self.of_result(op), _ANY)

    def of_result(self, op: Op) -> int:
        if op.primitive in (ops.dim, ops.list_length, ops.argmax, ops.argmin):
            return _SMALL
        if op.primitive is ops.cast and op.operands[0].dtype.kind in "biu":
            return min(8 * op.operands[0].dtype.itemsize, _ANY)
        given = [self.of(operand) for operand in op.operands if operand.type == INDEX]
        if op.primitive not in (*ops.ELEMENTWISE, *_SUMS, ops.exact_multiply) or not given:
            return _ANY
        if op.primitive in (ops.exact_multiply, ops.multiply):
            return sum(given)
        if op.primitive in (ops.power, ops.left_shift):
            return _ANY + 1
        return min(given) if op.primitive in _BOUNDING else max(given)

    def risk(self, op: Op) -> Risk:
        if op.primitive in _SUMS:
            narrow, wide = sorted(map(self.of, op.operands))
            return Risk.PLAUSIBLE if narrow > _SMALL + 1 else Risk.REMOTE if wide >= _ANY else Risk.NONE
        if op.primitive in (ops.exact_multiply, ops.power, ops.left_shift) and op.result.type == INDEX:
            return Risk.PLAUSIBLE if self.of_result(op) > _ANY else Risk.NONE
        may_leave = any(issubclass(error, ops.NumberRangeError) for error in op.primitive.raises(op))
        return Risk.REMOTE if may_leave else Risk.NONE


def risk_of_overflow(block: Block) -> Risk:
    """Guards on the ints that the program is given keep the answer true for later calls."""
    capture, flows = current(), _flows(block)
    if _multiplies_in_a_loop(block, flows):
        return Risk.LIKELY
    exact = {op.result for op in block.walk() if op.primitive in (*_SUMS, ops.exact_multiply)}
    small = {
        value: given
        for value, given in zip(block.arguments, capture.inputs.inputs, strict=True)
        if value.type == INDEX
        and given.storage is None
        and abs(int(given.real)) < 2**_SMALL
        and not exact.isdisjoint(_reached(value, flows))
    }
    widths = _Widths(block, set(small))
    risk = max(map(widths.risk, block.walk()), default=Risk.NONE)
    if risk < Risk.PLAUSIBLE:
        for value, given in small.items():
            condition = f"-{2**_SMALL} < {given.expression} < {2**_SMALL}"
            capture.guards.require(condition, f"`{value.name}` fits 32 bits")
    return risk
