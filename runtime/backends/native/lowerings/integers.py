"""Ops on int64 and bool scalars, which keep what the range analysis knows of them."""

from __future__ import annotations

import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from dy2st.runtime import ir, ops
from dy2st.runtime.backends.native.arrays import Array, Position, Uniform
from dy2st.runtime.backends.native.facts import all_of, any_of, negate
from dy2st.runtime.backends.native.llvm import BOOL, I64, U64, Condition, Value
from dy2st.runtime.backends.native.lowering import Lowering, lowers
from dy2st.runtime.backends.native.lowerings import elementwise
from dy2st.runtime.backends.native.nests.points import Point
from dy2st.runtime.backends.native.sizes import (
    HIGHEST,
    LOWEST,
    Size,
    Sizes,
    exact_quotient,
    interval,
    terms_of,
)

# Past these, a polynomial costs more to evaluate than it is likely to prove.
_MOST_TERMS, _HIGHEST_DEGREE = 6, 2

_OPERATIONS: dict[ops.Primitive, Callable[..., Any]] = {
    ops.add: operator.add,
    ops.subtract: operator.sub,
    ops.multiply: operator.mul,
    ops.negative: operator.neg,
    ops.exact_add: operator.add,
    ops.exact_subtract: operator.sub,
    ops.exact_multiply: operator.mul,
}
_OVERFLOWS = {ops.exact_add: "sadd", ops.exact_subtract: "ssub", ops.exact_multiply: "smul"}

ScalarRule = Callable[..., Array | None]


def _on_int64_scalars(*primitives: ops.Primitive) -> Callable[[ScalarRule], ScalarRule]:
    """Register `rule(cx, op, *sizes)`. Other operands, and a result of None, get the usual lowering."""

    def register(rule: ScalarRule) -> ScalarRule:
        def dispatch(cx: Lowering, op: ir.Op) -> Array | None:
            applies = all(operand.type == ir.INDEX for operand in op.operands)
            result = rule(cx, op, *map(cx.size, op.operands)) if applies else None
            return result or elementwise.default_rule(cx, op)

        lowers(*primitives)(dispatch)
        return rule

    return register


def _is_simple(size: Size) -> bool:
    terms = terms_of(size)
    return len(terms) <= _MOST_TERMS and all(len(atoms) <= _HIGHEST_DEGREE for atoms in terms)


def _opaque(cx: Lowering, op: ir.Op, low: int, high: int, **bounds: Sizes) -> Array:
    """The op's usual result, known to lie within these bounds."""
    result = elementwise.default_rule(cx, op)
    assert result is not None
    value = Point(cx.b).value(result.node)
    assert isinstance(value, Value)
    return Array.of_size(cx.facts.unknown(value, low, high, **bounds))


def exact_scalar(cx: Lowering, array: Array) -> Array:
    """An element of an int64 array may have wrapped, and is then no longer its polynomial."""
    if array.shape or not isinstance(array.node, Position) or cx.facts.fits(array.node.offset):
        return array
    wrapped = array.node.offset
    if isinstance(wrapped, int):
        return Array.of_size((wrapped - LOWEST) % 2**64 + LOWEST)
    return Array.of_size(cx.facts.unknown(cx.facts.value(wrapped)))


@lowers(ops.add, ops.subtract, ops.multiply, ops.negative)
def lower_arithmetic(cx: Lowering, op: ir.Op) -> Array | None:
    """Positions stay positions, so that `a[i + 1]` and `a[np.arange(n) + 1]` are plain views."""
    if op.result.dtype != ir.INDEX.dtype:
        return elementwise.default_rule(cx, op)
    shape, operands = elementwise.broadcast_operands(cx, op)
    nodes = [operand.node for operand in operands if isinstance(operand.node, Position)]
    is_product = op.primitive is ops.multiply
    if len(nodes) < len(operands) or (is_product and all(any(node.strides) for node in nodes)):
        return elementwise.combine(op, shape, operands)
    operation = _OPERATIONS[op.primitive]
    offset = operation(*(node.offset for node in nodes))
    if is_product:
        left, right = nodes
        strides = [
            a * right.offset + z * left.offset for a, z in zip(left.strides, right.strides, strict=True)
        ]
    else:
        strides = [operation(*column) for column in zip(*(node.strides for node in nodes), strict=True)]
    if not all(map(_is_simple, [offset, *strides])) or max(map(abs, terms_of(offset).values())) > HIGHEST:
        return elementwise.combine(op, shape, operands)
    return exact_scalar(cx, Array(shape, Position(ir.INDEX.dtype, offset, tuple(strides))))


@lowers(*_OVERFLOWS)
def lower_exact(cx: Lowering, op: ir.Op) -> Array:
    facts, operation = cx.facts, _OPERATIONS[op.primitive]
    left, right = map(cx.size, op.operands)
    result = operation(left, right)
    fits: Condition = facts.fits(result)
    if not fits and not isinstance(result, int):
        fits = ~cx.b.overflows(_OVERFLOWS[op.primitive], facts.value(left), facts.value(right))
    cx.require(fits, lambda: ops.NumberRangeError("a Python int grew past 64 bits"))
    if _is_simple(result) and max(map(abs, terms_of(result).values())) <= HIGHEST:
        return Array.of_size(result)
    return Array.of_size(facts.unknown(operation(facts.value(left), facts.value(right)), *interval(result)))


@_on_int64_scalars(ops.maximum, ops.minimum)
def lower_extreme(cx: Lowering, op: ir.Op, left: Size, right: Size) -> Array:
    return Array.of_size((cx.facts.maximum if op.primitive is ops.maximum else cx.facts.minimum)(left, right))


@_on_int64_scalars(ops.absolute)
def lower_absolute(cx: Lowering, op: ir.Op, size: Size) -> Array | None:
    return Array.of_size(cx.facts.maximum(size, -size)) if cx.facts.proves(size + HIGHEST) else None


def floor_quotient(cx: Lowering, size: Size, divisor: Size) -> Size:
    """For a `size` that is at least 0 and a `divisor` that is at least 1."""
    b, facts = cx.b, cx.facts
    if isinstance(divisor, int) and (quotient := exact_quotient(size, divisor)) is not None:
        return quotient
    if isinstance(size, int) and isinstance(divisor, int):
        return size // divisor

    def compute() -> Size:
        value = b.convert(facts.value(size), U64) // b.convert(facts.value(divisor), U64)
        (low, high), (least, most) = interval(size), interval(divisor)
        bounds = max(low, 0) // max(most, 1), high // max(least, 1)
        return facts.unknown(b.convert(value, I64), *bounds, upper=(size,))

    return facts.once(("quotient", size, divisor), compute)


@_on_int64_scalars(ops.floor_divide)
def lower_floor_divide(cx: Lowering, op: ir.Op, size: Size, divisor: Size) -> Array | None:
    if not cx.facts.proves(divisor - 1):
        return None
    if divisor == 1 or cx.facts.proves(size):
        return Array.of_size(floor_quotient(cx, size, divisor))
    (low, high), least = interval(size), max(interval(divisor)[0], 1)
    if isinstance(divisor, int) and divisor.bit_count() == 1:
        shifted = cx.facts.value(size) >> divisor.bit_length() - 1
        return Array.of_size(cx.facts.unknown(shifted, low // divisor, high // divisor))
    return _opaque(cx, op, min(low, 0) // least, max(high, 0) // least)


@_on_int64_scalars(ops.remainder)
def lower_remainder(cx: Lowering, op: ir.Op, size: Size, divisor: Size) -> Array | None:
    b, facts = cx.b, cx.facts
    if not facts.proves(divisor - 1):
        return None
    if isinstance(divisor, int) and divisor.bit_count() == 1:
        value = facts.value(size) & (divisor - 1)
    elif facts.proves(size + divisor) and facts.proves(2 * divisor - 1 - size):  # as in `(i + 1) % n`
        given, period = facts.value(size), facts.value(divisor)
        value = b.select(given < 0, given + period, b.select(given >= period, given - period, given))
    elif facts.proves(size):
        value = b.convert(b.convert(facts.value(size), U64) % b.convert(facts.value(divisor), U64), I64)
    else:
        return _opaque(cx, op, 0, HIGHEST, upper=(divisor - 1,))
    return Array.of_size(facts.unknown(value, 0, upper=(divisor - 1,)))


@_on_int64_scalars(ops.bitwise_and)
def lower_and(cx: Lowering, op: ir.Op, *sizes: Size) -> Array | None:
    limits = tuple(size for size in sizes if cx.facts.proves(size))
    return _opaque(cx, op, 0, HIGHEST, upper=limits) if limits else None


@_on_int64_scalars(ops.right_shift)
def lower_right_shift(cx: Lowering, op: ir.Op, size: Size, count: Size) -> Array | None:
    if not isinstance(count, int) or not 0 <= count < 64:
        return None
    low, high = interval(size)
    return _opaque(cx, op, max(low, LOWEST) >> count, min(high, HIGHEST) >> count)


@lowers(ops.cast)
def lower_cast(cx: Lowering, op: ir.Op) -> Array | None:
    result, source = elementwise.lower_cast(cx, op), op.operands[0].dtype
    is_widened = source.kind in "biu" and source.itemsize < 8 and op.result.type == ir.INDEX
    if result is None or not is_widened or not cx.is_ready(result):
        return result
    limits = (0, 1) if source.kind == "b" else (np.iinfo(source).min, np.iinfo(source).max)
    value = Point(cx.b).value(result.node)
    assert isinstance(value, Value)
    return Array.of_size(cx.facts.unknown(value, *limits))


# Conditions


def _truth(cx: Lowering, holds: Condition, if_true: Sizes = (), if_false: Sizes = ()) -> Array:
    return Array((), Uniform(ir.BOOL.dtype, cx.b.coerce(holds, BOOL), if_true, if_false))


@_on_int64_scalars(ops.less, ops.less_equal, ops.greater, ops.greater_equal)
def lower_order(cx: Lowering, op: ir.Op, left: Size, right: Size) -> Array:
    if op.primitive in (ops.greater, ops.greater_equal):
        left, right = right, left
    if op.primitive in (ops.less, ops.greater):
        return _truth(cx, negate(cx.facts.at_most(right, left)), (right - left - 1,), (left - right,))
    return _truth(cx, cx.facts.at_most(left, right), (right - left,), (left - right - 1,))


@_on_int64_scalars(ops.equal, ops.not_equal)
def lower_equality(cx: Lowering, op: ir.Op, left: Size, right: Size) -> Array:
    gaps = left - right, right - left
    if_unequal = tuple(gap - 1 for gap in gaps if cx.facts.proves(gap))
    if op.primitive is ops.equal:
        return _truth(cx, cx.facts.equal(left, right), gaps, if_unequal)
    return _truth(cx, negate(cx.facts.equal(left, right)), if_unequal, gaps)


@lowers(ops.logical_and, ops.logical_or, ops.logical_not)
def lower_logic(cx: Lowering, op: ir.Op) -> Array | None:
    nodes = [cx.array(operand).node for operand in op.operands if operand.type == ir.BOOL]
    known = [node for node in nodes if isinstance(node, Uniform)]
    if len(known) < len(op.operands):
        return elementwise.default_rule(cx, op)
    conditions = [cx.condition(operand) for operand in op.operands]
    if_true = tuple(size for node in known for size in node.if_true)[-_MOST_TERMS:]
    if_false = tuple(size for node in known for size in node.if_false)[-_MOST_TERMS:]
    if op.primitive is ops.logical_not:
        return _truth(cx, negate(conditions[0]), if_false, if_true)
    if op.primitive is ops.logical_and:
        return _truth(cx, all_of(conditions), if_true=if_true)
    return _truth(cx, any_of(conditions), if_false=if_false)


@lowers(ops.where)
def lower_where(cx: Lowering, op: ir.Op) -> Array | None:
    test, *choices = op.operands
    if op.result.type != ir.INDEX:
        return elementwise.default_rule(cx, op)
    sizes, holds = [cx.size(choice) for choice in choices], cx.condition(test)
    if isinstance(holds, bool):
        return Array.of_size(sizes[0 if holds else 1])
    return Array.of_size(cx.facts.one_of(cx.b.select(holds, *map(cx.facts.value, sizes)), *sizes))


@lowers(ops.check)
def lower_check(cx: Lowering, op: ir.Op) -> list[Array]:
    (holds,), error, message = op.operands, op.attrs["error"], op.attrs["message"]
    cx.require(cx.condition(holds), lambda: error(message))
    cx.learn(cx.array(holds), True)
    return []
