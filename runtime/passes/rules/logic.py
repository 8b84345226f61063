"""Rules for flags, tags and choices."""

from collections.abc import Sequence

from dy2st.runtime import ops
from dy2st.runtime.ir import BOOL, Op, Value, constant
from dy2st.runtime.passes.rules.registry import Builder, producer, rewrites, scalar_constant

DEEPEST_TAG = 4

_COMPARISONS = [ops.BY_UFUNC[ufunc] for ufunc in ops.COMPARISONS]
_SINKABLE = (ops.add, ops.subtract, ops.multiply)
_LOGICAL = {ops.bitwise_and: ops.logical_and, ops.bitwise_or: ops.logical_or, ops.invert: ops.logical_not}


@rewrites(*_LOGICAL)
def spell_flags_one_way(op: Op, build: Builder) -> Value | None:
    return build.emit(_LOGICAL[op.primitive], *op.operands) if op.result.type == BOOL else None


@rewrites(ops.logical_not)
def cancel_double_not(op: Op, build: Builder) -> Value | None:
    inner = producer(op.operands[0], ops.logical_not)
    return inner.operands[0] if inner and inner.operands[0].type == BOOL else None


@rewrites(ops.logical_and, ops.logical_or)
def settle_connective(op: Op, build: Builder) -> Value | None:
    """With a constant side, with both sides the same, or with one side the negation of the other."""
    if any(operand.type != BOOL for operand in op.operands):
        return None
    neutral = op.primitive is ops.logical_and
    for x, other in (op.operands, op.operands[::-1]):
        if other.constant is not None:
            return x if scalar_constant(other) == neutral else other
        negation = producer(other, ops.logical_not)
        if negation and negation.operands[0] is x:
            return constant(not neutral)
    return op.operands[0] if op.operands[0] is op.operands[1] else None


@rewrites(*_COMPARISONS)
def compare_with_itself(op: Op, build: Builder) -> Value | None:
    """Integers only: NaN differs from itself."""
    left, right = op.operands
    if left is right and not left.ndim and left.dtype.kind in "biu":
        return constant(op.primitive.kernel(0, 0))
    return None


def _is_tag(choices: Sequence[Value], depth: int) -> bool:
    """Whether at most one side is left to compare once a short tree of choices is opened."""
    unknown = [choice for choice in choices if choice.constant is None]
    if len(unknown) != 1:
        return not unknown
    inner = producer(unknown[0], ops.where)
    return inner is None or (depth > 0 and _is_tag(inner.operands[1:], depth - 1))


@rewrites(*_COMPARISONS)
def compare_tag(op: Op, build: Builder) -> Value | None:
    """A test of a value that was chosen among constants is a test of what chose it."""
    tag, wanted = op.operands
    if op.result.ndim or wanted.constant is None:
        return None
    if tag.type == BOOL:
        test, choices = tag, [constant(True), constant(False)]
    elif (cast := producer(tag, ops.cast)) and cast.operands[0].type == BOOL:
        test, choices = cast.operands[0], [constant(1, tag.dtype), constant(0, tag.dtype)]
    elif choice := producer(tag, ops.where):
        test, *choices = choice.operands
    else:
        return None
    if tag.dtype.kind not in "biu" and any(choice.constant is None for choice in choices):
        return None
    if not _is_tag(choices, DEEPEST_TAG):
        return None
    return build.emit(ops.where, test, *(build.emit(op.primitive, choice, wanted) for choice in choices))


@rewrites(ops.where)
def settle_choice(op: Op, build: Builder) -> Value | None:
    test, chosen, otherwise = op.operands
    if test.ndim or (op.result.ndim and (chosen.type != otherwise.type or None in chosen.shape)):
        return None
    if test.constant is not None or chosen is otherwise:
        return chosen if scalar_constant(test) else otherwise
    negation = producer(test, ops.logical_not)
    if negation and negation.operands[0].type == BOOL:
        return build.emit(ops.where, negation.operands[0], otherwise, chosen)
    return None


@rewrites(ops.where)
def skip_repeated_choice(op: Op, build: Builder) -> Value | None:
    """Inside one side of a choice, another on the same test goes the same way."""
    if op.result.ndim:
        return None
    test, *sides = op.operands
    for place, side in enumerate(sides):
        inner = producer(side, ops.where)
        if inner and inner.operands[0] is test:
            sides[place] = inner.operands[1 + place]
            return build.emit(ops.where, test, *sides)
    return None


def _is_leaf(sides: Sequence[Value]) -> bool:
    """Whether the choice can sink no further, so that long chains cost no deep recursion."""
    return not all(producer(side, *_SINKABLE) for side in sides)


@rewrites(ops.where)
def choose_operand(op: Op, build: Builder) -> Value | None:
    """`where(t, a + x, b + x)` is `where(t, a, b) + x`."""
    test, *sides = op.operands
    first, second = (producer(side, *_SINKABLE) for side in sides)
    if op.result.ndim or first is None or second is None or first.primitive is not second.primitive:
        return None
    if test.op is not None and set(test.op.operands) == set(sides):
        return None  # It is a minimum or a maximum, and both sides are computed anyway.
    for place in (0, 1):
        differing = first.operands[place], second.operands[place]
        operands = list(first.operands)
        if operands[1 - place] is second.operands[1 - place] and _is_leaf(differing):
            operands[place] = build.emit(ops.where, test, *differing)
            return build.emit(first.primitive, *operands)
    return None


@rewrites(ops.where)
def choose_flag_by_logic(op: Op, build: Builder) -> Value | None:
    test, chosen, otherwise = op.operands
    if op.result.type != BOOL:
        return None
    if chosen is test or scalar_constant(chosen) is True:
        return build.emit(ops.logical_or, test, otherwise)
    if otherwise is test or scalar_constant(otherwise) is False:
        return build.emit(ops.logical_and, test, chosen)
    if chosen.constant is not None:
        return build.emit(ops.logical_and, build.emit(ops.logical_not, test), otherwise)
    if otherwise.constant is not None:
        return build.emit(ops.logical_or, build.emit(ops.logical_not, test), chosen)
    return None
