"""Passes that move work between the trips of a loop."""

from collections.abc import Hashable, Sequence

import numpy as np

from dy2st.runtime import ops
from dy2st.runtime.ir import Block, Op, Program, Value, constant, substitute
from dy2st.runtime.passes.editing import adopt, transform_ops
from dy2st.runtime.passes.numbering import is_twin, signature
from dy2st.runtime.passes.ranges import Ranges
from dy2st.runtime.passes.rules import is_scalar

# Copies of a body cost compile time, so they are limited to this many ops.
MOST_UNROLLED_TRIPS = 4
MOST_COPIED_OPS = 48


def _append_trip(block: Block, body: Block, trip: int, carried: Sequence[Value]) -> list[Value]:
    """Run a copy of the body in `block`, and give its yields."""
    bare = Block()
    bare.ops, bare.yields = body.ops, body.yields
    copy = bare.clone(dict(zip(body.arguments, [constant(trip, np.int64), *carried], strict=True)))
    adopt(block, copy.ops)
    return copy.yields


def _is_small(body: Block, copies: int) -> bool:
    for count, op in enumerate(body.walk(), 1):
        if count * copies > MOST_COPIED_OPS or op.primitive is ops.while_op:
            return False
    return True


def _has_exact_types(loop: Op) -> bool:
    """A copied trip would otherwise be typed for wider operands than it gets."""
    slots = ops.loop_slots(loop)
    return all(slot.initial.type == slot.argument.type == slot.updated.type for slot in slots)


def unroll_short_loops(program: Program) -> bool:
    """A few trips of scalar work, as over the three axes of space, become straight code."""

    def unroll(block: Block, loop: Op) -> list[Value] | None:
        count, enter, *carried = loop.operands
        (body,) = loop.blocks
        if count.constant is None or not enter.constant or not body.yields[0].constant:
            return None
        trips = int(count.constant)
        if trips > MOST_UNROLLED_TRIPS or not _is_small(body, trips) or not _has_exact_types(loop):
            return None
        computed = [result for op in body.walk() if op.primitive in ops.ELEMENTWISE for result in op.results]
        if not all(map(is_scalar, computed)):
            return None
        for trip in range(trips):
            _, *carried = _append_trip(block, body, trip, carried)
        return carried

    return transform_ops(program, [ops.while_op], unroll)


def peel_first_trip(program: Program) -> bool:
    """Where a branch only tells the first trip from the rest, as after `best = None`, run that trip apart."""

    def peel(block: Block, loop: Op) -> list[Value] | None:
        (body,) = loop.blocks
        if not _is_small(body, 1) or not _branches_on_first_trip(loop) or not _has_exact_types(loop):
            return None

        def emit(block: Block, primitive: ops.Primitive, *operands: Value) -> Value:
            return block.append(primitive, operands, position=loop.position).result

        count, enter, *initial = loop.operands
        one = constant(1, np.int64)
        runs = emit(block, ops.logical_and, enter, emit(block, ops.greater_equal, count, one))
        taken, skipped = Block(), Block()
        after_first = _append_trip(taken, body, 0, initial)
        remaining = count if count.constant == ops.UNBOUNDED else emit(taken, ops.subtract, count, one)
        original, body.ops = body.ops, []
        trip, body.arguments[0] = body.arguments[0], Value(one.type, body)
        shifted = emit(body, ops.add, body.arguments[0], one)
        body.ops += original
        substitute(body, {trip: shifted})
        rest = taken.append(ops.while_op, [remaining, *after_first], {}, [body], loop.position)
        taken.yields, skipped.yields = list(rest.results), initial
        return block.append(ops.if_op, [runs], {}, [taken, skipped], loop.position).results

    return transform_ops(program, [ops.while_op], peel)


def _branches_on_first_trip(loop: Op) -> bool:
    slots = ops.loop_slots(loop)
    tags = {s.argument for s in slots if s.initial.constant is not None and s.updated.constant is not None}
    for op in loop.blocks[0].walk() if tags else ():
        if op.primitive in (ops.if_op, ops.where) and op.operands[0] in tags:
            return True
        if op.primitive is ops.equal and op.operands[0] in tags and op.operands[1].constant is not None:
            tags.add(op.result)
    return False


def carry_repeated_work(program: Program) -> bool:
    """A trip often begins with a product that the last one ended with, for its test. Carry it over."""
    ranges = Ranges(program.block)

    def carry(block: Block, loop: Op) -> list[Value] | None:
        (body,) = loop.blocks
        repeated = _repeated_ops(loop, ranges)
        costly = _costly_ops(repeated)
        if not costly:
            return None
        before = {slot.argument: slot.initial for slot in ops.loop_slots(loop)}
        first_trip = Block()
        first_trip.ops = list(repeated)
        adopt(block, first_trip.clone(before).ops)
        body.yields += [repeated[op].result for op in costly]
        substitute(body, {op.result: body.add_argument(op.result.type) for op in costly})
        operands = loop.operands + [before[op.result] for op in costly]
        return block.append(ops.while_op, operands, {}, [body], loop.position).results[: len(loop.results)]

    return transform_ops(program, [ops.while_op], carry)


def _repeated_ops(loop: Op, ranges: Ranges) -> dict[Op, Op]:
    """Each op of the next trip that this one runs already, with the op that does."""
    (body,) = loop.blocks
    plain = [op for op in body.ops if not op.blocks and len(op.results) == 1]
    if sum(map(_is_costly, plain)) < 2:
        return {}
    available: dict[Hashable, Op] = {signature(op): op for op in plain}
    later = {slot.argument: slot.updated for slot in ops.loop_slots(loop)}
    repeated = {}
    for op in plain:
        if any(value.block is body and value not in later for value in op.operands):
            continue
        twin = available.get(signature(op, [later.get(value, value) for value in op.operands]))
        if twin is not None and twin is not op and is_twin(op, twin) and ranges.is_speculable(op):
            repeated[op] = twin
            later[op.result] = twin.result
    return repeated


def _is_costly(op: Op) -> bool:
    """Worth a buffer between trips, where cheaper ops are better computed again in passing."""
    return (
        op.primitive in (ops.matmul, ops.exp, ops.log, ops.sin, ops.cos, ops.tanh)
        or op.primitive in ops.REDUCTIONS
    )


def _costly_ops(repeated: dict[Op, Op]) -> list[Op]:
    """What follows from a costly op counts too. Those that the rest of the trip does not use die later."""
    costly: dict[Op, None] = {}
    for op in repeated:
        if not op.primitive.is_view and (_is_costly(op) or any(value.op in costly for value in op.operands)):
            costly[op] = None
    return list(costly)
