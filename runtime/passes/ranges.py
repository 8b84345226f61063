"""Bounds on integer scalars, and the pass that removes the tests which those bounds settle."""

import functools
import operator
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

import numpy as np

from dy2st.runtime import ops
from dy2st.runtime.ir import INDEX, ArrayType, Block, Op, Program, Value, constant, substitute

# No memory holds an axis this long, and no loop that only its test can end lives to run this many trips.
LONGEST_AXIS = 2**53
MOST_TRIPS = 2**62
# How far back to look for the steps by which a carried value grows.
_LONGEST_INDUCTION = 8

WRAPPING = {ops.exact_add: ops.add, ops.exact_subtract: ops.subtract, ops.exact_multiply: ops.multiply}
_ARITHMETIC: dict[ops.Primitive, Callable[[int, int], int]] = {
    ops.add: operator.add,
    ops.subtract: operator.sub,
    ops.multiply: operator.mul,
}


class Range(NamedTuple):
    """Both ends are included."""

    low: int
    high: int

    def within(self, other: "Range") -> bool:
        return other.low <= self.low and self.high <= other.high


def _hull(ranges: Iterable[Range]) -> Range:
    lows, highs = zip(*ranges, strict=True)
    return Range(min(lows), max(highs))


def _corners(operation: Callable[[int, int], int], left: Range, right: Range) -> Range:
    corners = [operation(x, y) for x in left for y in right]
    return Range(min(corners), max(corners))


@functools.cache
def _limits(dtype: np.dtype[Any]) -> Range:
    return Range(0, 1) if dtype.kind == "b" else Range(int(np.iinfo(dtype).min), int(np.iinfo(dtype).max))


def _is_integer(value: Value) -> bool:
    return isinstance(value.type, ArrayType) and not value.type.shape and value.type.dtype.kind in "biu"


class Ranges:
    """A bound holds wherever its value is defined, so it stays true when ops move."""

    def __init__(self, block: Block) -> None:
        self._known: dict[Value, Range] = {}
        self._visit(block)

    def of(self, value: Value) -> Range:
        if value.constant is not None:
            return Range(int(value.constant), int(value.constant))
        return self._known.get(value) or _limits(value.dtype)

    def cannot_overflow(self, op: Op) -> bool:
        """For a sum, difference or product of integer scalars."""
        return WRAPPING.get(op.primitive, op.primitive) in _ARITHMETIC and op.result in self._known

    def can_raise(self, op: Op) -> bool:
        """Like `op.primitive.raises`, but it knows which positions are in bounds."""
        if op.primitive is ops.index:
            return self._index_can_raise(op)
        return any(True for _ in op.primitive.raises(op))

    def is_speculable(self, op: Op) -> bool:
        """Whether the op may run where the program would not have run it."""
        if op.blocks or op.primitive.has_effect(op) or op.primitive is ops.host:
            return False
        return self.cannot_overflow(op) if op.primitive in WRAPPING else not self.can_raise(op)

    def _index_can_raise(self, op: Op) -> bool:
        entries = [entry for entry in op.attrs["key"] if entry is not None]
        operands = iter(op.operands[1:])
        for entry, size in zip(entries, op.operands[0].shape, strict=True):
            if isinstance(entry, ops.Slice):
                if entry.step == ops.OPERAND:
                    return True
                for _ in range(entry.count(ops.OPERAND)):
                    next(operands)
                continue
            position = self.of(next(operands)) if entry == ops.OPERAND else Range(entry, entry)
            if size is None or not position.within(Range(-size, size - 1)):
                return True
        return False

    def _note(self, value: Value, found: Range | None) -> None:
        if found is not None and found.within(_limits(value.dtype)):
            self._known[value] = found

    def _visit(self, block: Block) -> None:
        for op in block.ops:
            if op.primitive is ops.while_op:
                self._visit_loop(op)
            elif op.primitive is ops.if_op:
                for arm in op.blocks:
                    self._visit(arm)
                for result, *yields in zip(op.results, *(arm.yields for arm in op.blocks), strict=True):
                    if _is_integer(result):
                        self._note(result, _hull(map(self.of, yields)))
            elif len(op.results) == 1 and _is_integer(op.results[0]):
                self._note(op.results[0], self._of_size(op) or self._of_arithmetic(op))

    def _visit_loop(self, loop: Op) -> None:
        count, (body,) = loop.operands[0], loop.blocks
        trips = MOST_TRIPS if count.constant == ops.UNBOUNDED else max(self.of(count).high, 1)
        self._note(body.arguments[0], Range(0, trips - 1))
        slots = [slot for slot in ops.loop_slots(loop) if _is_integer(slot.argument)]
        for slot in slots:
            step = _growth(slot.updated, slot.argument, _LONGEST_INDUCTION)
            if step is not None:
                start, down, up = self.of(slot.initial), min(step.low, 0), max(step.high, 0)
                self._note(slot.argument, Range(start.low + down * trips, start.high + up * trips))
        self._visit(body)
        for slot in slots:
            self._note(slot.result, _hull([self.of(slot.initial), self.of(slot.updated)]))

    def _of_size(self, op: Op) -> Range | None:
        if op.primitive in (ops.dim, ops.list_length):
            return Range(0, LONGEST_AXIS)
        if op.primitive in (ops.argmax, ops.argmin):
            return Range(0, (op.operands[0].shape[op.attrs["axis"]] or LONGEST_AXIS) - 1)
        return None

    def _of_arithmetic(self, op: Op) -> Range | None:
        primitive = WRAPPING.get(op.primitive, op.primitive)
        if not all(map(_is_integer, op.operands)) or op.result.dtype.kind == "b":
            return None
        given = [self.of(operand) for operand in op.operands]
        if primitive is ops.cast:
            return given[0]
        if primitive is ops.where:
            return _hull(given[1:])
        if primitive is ops.negative:
            return Range(-given[0].high, -given[0].low)
        if len(given) != 2:
            return None
        left, right = given
        if primitive in _ARITHMETIC:
            return _corners(_ARITHMETIC[primitive], left, right)
        if primitive in (ops.maximum, ops.minimum):
            return _corners(max if primitive is ops.maximum else min, left, right)
        if primitive is ops.floor_divide and right.low > 0:
            return _corners(operator.floordiv, left, right)
        if primitive is ops.remainder and right.low >= 0:
            return Range(0, max(right.high - 1, 0))
        if primitive is ops.right_shift and right.within(Range(0, 63)):
            return _corners(operator.rshift, left, right)
        if primitive is ops.bitwise_and and max(left.low, right.low) >= 0:
            return Range(0, min(side.high for side in given if side.low >= 0))
        return None

    def outcome(self, op: Op) -> bool | None:
        """The result of a comparison, if the bounds settle it."""
        if op.primitive.kernel not in ops.COMPARISONS or op.result.ndim:
            return None
        left, right = map(self._real_bounds, op.operands)
        if left is None or right is None:
            return None
        if op.primitive in (ops.equal, ops.not_equal):
            apart = left[1] < right[0] or right[1] < left[0]
            return op.primitive is ops.not_equal if apart else None
        compare = _ORDERINGS[op.primitive]
        outcomes = {compare(left[0], right[1]), compare(left[1], right[0])}
        return outcomes.pop() if len(outcomes) == 1 else None

    def winner(self, op: Op) -> Value | None:
        """The operand that a maximum or minimum gives, if the bounds settle it."""
        if op.primitive in (ops.maximum, ops.minimum) and _is_integer(op.result):
            for smaller, larger in (op.operands, op.operands[::-1]):
                if self.of(smaller).high <= self.of(larger).low:
                    return larger if op.primitive is ops.maximum else smaller
        return None

    def _real_bounds(self, value: Value) -> tuple[float, float] | None:
        if _is_integer(value):
            return self.of(value)
        if value.dtype != np.float64:
            return None
        if value.constant is not None:
            return float(value.constant), float(value.constant)
        if value.op is not None and value.op.primitive is ops.cast and _is_integer(value.op.operands[0]):
            low, high = self.of(value.op.operands[0])
            return float(low), float(high)
        return None


_ORDERINGS: dict[ops.Primitive, Callable[[float, float], bool]] = {
    ops.less: operator.lt,
    ops.less_equal: operator.le,
    ops.greater: operator.gt,
    ops.greater_equal: operator.ge,
}


def _growth(value: Value, start: Value, reach: int) -> Range | None:
    """Bounds on `value - start`, where it is reached by adding constants."""
    if value is start:
        return Range(0, 0)
    op = value.op
    if op is None or not reach or value.type != INDEX:
        return None
    primitive = WRAPPING.get(op.primitive, op.primitive)
    if primitive in (ops.add, ops.subtract) and op.operands[1].constant is not None:
        step = int(op.operands[1].constant) * (1 if primitive is ops.add else -1)
        before = _growth(op.operands[0], start, reach - 1)
        return before and Range(before.low + step, before.high + step)
    if primitive is ops.if_op:
        choices = [arm.yields[op.results.index(value)] for arm in op.blocks]
    elif primitive is ops.where:
        choices = op.operands[1:]
    else:
        return None
    first, second = (_growth(choice, start, reach - 1) for choice in choices)
    return _hull([first, second]) if first and second else None


def apply_ranges(program: Program) -> bool:
    """Drop overflow checks that cannot fail, and fold comparisons whose outcome is certain."""
    ranges = Ranges(program.block)
    settled: dict[Value, Value] = {}
    for op in program.block.walk():
        if op.primitive in WRAPPING:
            if ranges.cannot_overflow(op):
                op.primitive = WRAPPING[op.primitive]
        elif (outcome := ranges.outcome(op)) is not None:
            settled[op.result] = constant(outcome)
        elif (winner := ranges.winner(op)) is not None:
            settled[op.result] = settled.get(winner, winner)
    if settled:
        substitute(program.block, settled)
    return bool(settled)
