"""A loop keeps each array in a buffer of its own. These rewrites spare it copies that NumPy never makes."""

from __future__ import annotations

from typing import Any

from dy2st.runtime import ops
from dy2st.runtime.backends.native.chains import shorten_chains
from dy2st.runtime.backends.native.memory import holds_tiny_arrays
from dy2st.runtime.backends.native.usage import Usage
from dy2st.runtime.ir import INDEX, ArrayType, Block, Op, Program, Value, constant, substitute

# A longer body has other work to do while it waits.
_LONGEST_CHAINED = 100


def prepare(program: Program) -> None:
    if any(op.primitive is ops.while_op for op in program.block.walk()):
        _rewrite(program.block, Usage(program), is_in_loop=False)


def _rewrite(block: Block, usage: Usage, *, is_in_loop: bool) -> None:
    original, block.ops = block.ops, []
    for op in original:
        is_loop = op.primitive is ops.while_op
        for nested in op.blocks:
            _rewrite(nested, usage, is_in_loop=is_in_loop or is_loop)
        if is_loop and len(op.blocks[0].ops) <= _LONGEST_CHAINED:
            shorten_chains(op.blocks[0], usage.readers)
        slots = [slot for slot in ops.loop_slots(op) if slot.argument not in usage.pinned] if is_loop else []
        if shrinking := [slot for slot in slots if _only_shrinks(slot)]:
            _carry_bounds(block, op, shrinking)
        elif (
            is_in_loop
            and any(_is_only_read(slot, usage) for slot in slots)
            and op.operands[1].constant is None
        ):
            _skip_unless_entered(block, op)
        else:
            block.ops.append(op)


def _only_shrinks(slot: ops.LoopSlot) -> bool:
    """As in `rest = rest[1:]`."""
    view = slot.updated.op
    if view is None or view.primitive is not ops.index or view.operands[0] is not slot.argument:
        return False
    first, *others = view.attrs["key"] or [None]
    is_run = isinstance(first, ops.Slice) and first.step is None
    return is_run and all(entry == ops.Slice() for entry in others) and slot.argument.shape[0] is None


def _carry_bounds(block: Block, loop: Op, slots: list[ops.LoopSlot]) -> None:
    """Carry where each view starts and stops in the first array, instead of its elements."""
    (body,) = loop.blocks

    def emit(where: Block, primitive: ops.Primitive, *operands: Value, **attrs: Any) -> Value:
        return where.append(primitive, operands, attrs, position=loop.position).result

    def rows(where: Block, array: Value, run: ops.Slice, *bounds: Value) -> Value:
        return emit(where, ops.index, array, *bounds, key=(run, *[ops.Slice()] * (array.ndim - 1)))

    between, ends = ops.Slice(ops.OPERAND, ops.OPERAND), []
    for slot in slots:
        view, place = slot.updated.op, loop.results.index(slot.result)
        assert view is not None
        start, stop = body.add_argument(INDEX), body.add_argument(INDEX)
        current = rows(body, slot.initial, between, start, stop)
        body.ops.insert(0, body.ops.pop())
        onwards = ops.Slice(view.attrs["key"][0].start)
        tail = rows(body, current, onwards, *view.operands[1 : 1 + (onwards.start == ops.OPERAND)])
        next_start = emit(body, ops.subtract, stop, emit(body, ops.dim, tail, axis=0))
        body.yields += [
            next_start,
            emit(body, ops.add, next_start, emit(body, ops.dim, slot.updated, axis=0)),
        ]
        loop.operands += [constant(0, INDEX.dtype), emit(block, ops.dim, slot.initial, axis=0)]
        loop.results += [Value(INDEX, block, loop), Value(INDEX, block, loop)]
        del loop.operands[place + 2], loop.results[place], body.arguments[place + 1], body.yields[place + 1]
        substitute(body, {slot.argument: current})
        ends.append(loop.results[-2:])
    block.ops.append(loop)
    for slot, bounds in zip(slots, ends, strict=True):
        rows(block, slot.initial, between, *bounds)
        _take_over(block.ops[-1], [slot.result])


def _is_only_read(slot: ops.LoopSlot, usage: Usage) -> bool:
    is_large = isinstance(slot.result.type, ArrayType) and not holds_tiny_arrays(slot.result.type)
    return is_large and slot.result not in usage.wanted


def _skip_unless_entered(block: Block, loop: Op) -> None:
    """An inner loop that makes no trip then hands its arrays on as they are."""
    run, skip, results = Block(), Block(), loop.results
    enter, skip.yields = loop.operands[1], loop.operands[2:]
    loop.results = [Value(result.type, run, loop) for result in results]
    run.ops, run.yields = [loop], list(loop.results)
    _take_over(block.append(ops.if_op, [enter], blocks=[run, skip], position=loop.position), results)


def _take_over(op: Op, results: list[Value]) -> None:
    op.results = results
    for result in results:
        result.op = op
