"""Rules for numbers."""

import math

import numpy as np

from dy2st.runtime import ops
from dy2st.runtime.ir import INDEX, Op, Value, constant
from dy2st.runtime.passes.rules.registry import (
    Builder,
    is_static,
    producer,
    rewrites,
    scalar_constant,
    uniform_value,
)


@rewrites(*(primitive for primitive in ops.ELEMENTWISE if primitive is not ops.power))
def drop_needless_broadcast(op: Op, build: Builder) -> Value | None:
    """An operand need not be stretched, or filled with one value, when another has the shape already.

    Not for `power`, where NumPy takes a different route for a scalar exponent.
    """
    if not op.result.ndim or not is_static(op.result):
        return None
    for place, operand in enumerate(op.operands):
        others = op.operands[:place] + op.operands[place + 1 :]
        if operand.ndim and is_static(operand) and any(other.shape == op.result.shape for other in others):
            stretch = producer(operand, ops.broadcast_op)
            small = uniform_value(operand) or (stretch.operands[0] if stretch else None)
            if small is not None and is_static(small):
                return build.emit(op.primitive, *others[:place], small, *others[place:], **op.attrs)
    return None


@rewrites(ops.add, ops.exact_add, ops.subtract, ops.exact_subtract)
def drop_zero_term(op: Op, build: Builder) -> Value | None:
    """Among floats only `x + -0.0` and `x - 0.0` are `x`: `-0.0 + 0.0` is `0.0`."""
    is_sum = op.primitive in (ops.add, ops.exact_add)
    kind = op.result.dtype.kind
    for x, term in (op.operands, op.operands[::-1])[: 2 if is_sum else 1]:
        zero = scalar_constant(term)
        if zero == 0 and (kind in "iu" or (kind == "f" and (math.copysign(1, zero) < 0) == is_sum)):
            return x
    return None


@rewrites(ops.multiply, ops.exact_multiply, ops.divide, ops.floor_divide)
def drop_unit_factor(op: Op, build: Builder) -> Value | None:
    """Not for complex numbers, where `inf * (1 + 0j)` has a NaN part, nor where `//` rounds."""
    is_product = op.primitive in (ops.multiply, ops.exact_multiply)
    kinds = "iu" if op.primitive is ops.floor_divide else "iuf"
    for x, factor in (op.operands, op.operands[::-1])[: 2 if is_product else 1]:
        if scalar_constant(factor) == 1 and x.dtype.kind in kinds and x.dtype == op.result.dtype:
            return x
    return None


@rewrites(ops.add, ops.subtract)
def merge_integer_offsets(op: Op, build: Builder) -> Value | None:
    """`(i + a) + b` is `i + (a + b)`, since integers wrap alike in any order."""
    if op.result.type != INDEX:
        return None
    x, offset = op.operands
    if op.primitive is ops.add and x.constant is not None:
        return build.emit(ops.add, offset, x)
    inner = producer(x, ops.add, ops.subtract)
    if inner is None or offset.constant is None or inner.operands[1].constant is None:
        return None
    combine = ops.add if inner.primitive is op.primitive else ops.subtract
    return build.emit(inner.primitive, inner.operands[0], build.emit(combine, inner.operands[1], offset))


@rewrites(ops.subtract)
def cancel_integer_terms(op: Op, build: Builder) -> Value | None:
    """`(a + b) - a` is `b`, and `a - (a - b)` is `b`. Integers only: floats round, and `inf - inf` is NaN."""
    left, right = op.operands
    if op.result.type != INDEX:
        return None
    if left is right:
        return constant(0, INDEX.dtype)
    total, difference = producer(left, ops.add), producer(right, ops.subtract)
    if total and right in total.operands:
        return total.operands[1 - total.operands.index(right)]
    return difference.operands[1] if difference and difference.operands[0] is left else None


@rewrites(ops.power)
def expand_small_power(op: Op, build: Builder) -> Value | None:
    """These exponents need at most one correctly rounded operation, which is how NumPy computes them."""
    x, exponent = op.operands[0], scalar_constant(op.operands[1])
    if x.dtype.kind not in "iuf":
        return None
    if exponent == 1:
        return x
    if exponent == 2:
        return build.emit(ops.multiply, x, x) if not x.ndim else build.emit(ops.square, x)
    if exponent == -1 and x.dtype.kind == "f":
        return build.emit(ops.divide, constant(1, x.dtype), x)
    return None


@rewrites(ops.positive, ops.stop_gradient)
def drop_identity(op: Op, build: Builder) -> Value | None:
    """Gradients are taken before a program is simplified."""
    return op.operands[0]


@rewrites(ops.negative)
def cancel_double_negation(op: Op, build: Builder) -> Value | None:
    inner = producer(op.operands[0], ops.negative)
    return inner.operands[0] if inner and build.is_intact(inner.operands[0]) else None


@rewrites(ops.cast)
def drop_needless_cast(op: Op, build: Builder) -> Value | None:
    """To the same dtype, or back from a wider one of the same kind, which held every value."""
    (x,) = op.operands
    if x.dtype == op.result.dtype:
        return x
    inner = producer(x, ops.cast)
    if inner is None or not build.is_intact(source := inner.operands[0]):
        return None
    lossless = source.dtype.kind in ("b", x.dtype.kind) and np.can_cast(source.dtype, x.dtype)
    return source if lossless and source.dtype == op.result.dtype else None
