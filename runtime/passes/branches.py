"""Passes over `if`: merge those that go the same way, share what both arms do, and flatten tiny ones."""

from collections.abc import Sequence

import numpy as np

from dy2st.runtime import ops
from dy2st.runtime.ir import INDEX, Block, Op, Program, Value, constant, substitute
from dy2st.runtime.passes.editing import adopt, transform_ops
from dy2st.runtime.passes.numbering import is_twin, signature
from dy2st.runtime.passes.ranges import Ranges
from dy2st.runtime.passes.rules import is_scalar

# Threading copies this many ops at most, and stops making blocks deeper at this depth.
MOST_DUPLICATED_OPS = 4
DEEPEST_THREADING = 12
# Both arms of a flattened `if` always run, so they must be this short, and made of quick ops.
MOST_SPECULATED_OPS = 6
_QUICK = {
    *(ops.BY_UFUNC[ufunc] for ufunc in ops.COMPARISONS),
    *(ops.add, ops.subtract, ops.multiply, ops.negative, ops.absolute, ops.maximum, ops.minimum),
    *(ops.logical_and, ops.logical_or, ops.logical_not, ops.logical_xor, ops.where, ops.cast),
    *(ops.bitwise_and, ops.bitwise_or, ops.bitwise_xor, ops.left_shift, ops.right_shift),
    *(ops.isnan, ops.isinf, ops.isfinite, ops.index),
}


def thread_branches(program: Program) -> bool:
    """Move an `if` into the arms of the one before it, where those settle its test."""
    return _thread_block(program.block, 0)


def _thread_block(block: Block, depth: int) -> bool:
    changed = False
    kept: list[Op] = []
    last_if: int | None = None
    for op in block.ops:
        if (
            op.primitive is ops.if_op
            and last_if is not None
            and _thread(kept[last_if], kept[last_if + 1 :], op)
        ):
            del kept[last_if + 1 :]
            changed = True
            continue
        if op.primitive is ops.if_op:
            last_if = len(kept)
        elif op.blocks or (last_if is not None and len(kept) - last_if > MOST_DUPLICATED_OPS):
            last_if = None
        kept.append(op)
    block.ops = kept
    if depth < DEEPEST_THREADING:
        for nested in (nested for op in kept for nested in op.blocks):
            changed |= _thread_block(nested, depth + 1)
    return changed


def _outcome(test: Value, known: dict[Value, Value], between: Sequence[Op]) -> bool | None:
    arrays = {value: source.constant for value, source in known.items()}
    for op in between:
        given = [arrays.get(operand, operand.constant) for operand in op.operands]
        if op.primitive in _QUICK - {ops.index} and all(x is not None and not x.ndim for x in given):
            with np.errstate(all="ignore"):
                arrays[op.result] = op.primitive.kernel(*given, **op.attrs)
    outcome = arrays.get(test)
    return None if outcome is None else bool(outcome)


def _thread(first: Op, between: Sequence[Op], second: Op) -> bool:
    mappings = [
        {first.operands[0]: constant(taken), **dict(zip(first.results, arm.yields, strict=True))}
        for arm, taken in zip(first.blocks, (True, False), strict=True)
    ]
    outcomes = [_outcome(second.operands[0], mapping, between) for mapping in mappings]
    if outcomes == [None, None] or first.operands[0].constant is not None:
        return False
    for arm, taken in zip(second.blocks, (True, False), strict=True):
        is_duplicated = (not taken) not in outcomes
        if is_duplicated and (len(arm.ops) > MOST_DUPLICATED_OPS or any(op.blocks for op in arm.ops)):
            return False
    moved = [result for op in (*between, second) for result in op.results]
    for arm, mapping, outcome in zip(first.blocks, mappings, outcomes, strict=True):
        tail = Block()
        if outcome is None:
            tail.ops, tail.yields = [*between, second], moved
        else:
            chosen = second.blocks[0 if outcome else 1]
            tail.ops = [*between, *chosen.ops]
            tail.yields = [*(result for op in between for result in op.results), *chosen.yields]
        tail = tail.clone(mapping)
        adopt(arm, tail.ops)
        arm.yields += tail.yields
    for result in moved:
        result.op = first
    first.results += moved
    return True


def hoist_common_ops(program: Program) -> bool:
    """An op that both arms run goes before the `if`, unless that would reorder errors or effects."""
    ranges = Ranges(program.block)

    def leads(op: Op, arm: Block, hoisted: set[Op]) -> bool:
        before = (other for other in arm.ops[: arm.ops.index(op)] if other not in hoisted)
        # A write that overtook a read of the old contents would force a copy.
        return all(not op.primitive.overwriting_kernel and ranges.is_speculable(other) for other in before)

    def hoist(block: Block, branch: Op) -> list[Value] | None:
        then, otherwise = branch.blocks
        candidates = {signature(op): op for op in reversed(then.ops) if not op.blocks}
        twins: dict[Value, Value] = {}
        hoisted: set[Op] = set()
        for op in otherwise.ops if candidates else ():
            twin = candidates.get(signature(op, [twins.get(value, value) for value in op.operands]))
            if twin is None or twin in hoisted or not is_twin(op, twin):
                continue
            is_free = ranges.is_speculable(op) and not op.primitive.overwriting_kernel
            if is_free or (leads(op, otherwise, hoisted) and leads(twin, then, hoisted)):
                hoisted.update((op, twin))
                twins.update(zip(op.results, twin.results, strict=True))
                adopt(block, [twin])
        if not hoisted:
            return None
        for arm in branch.blocks:
            arm.ops = [op for op in arm.ops if op not in hoisted]
        substitute(otherwise, twins)
        block.ops.append(branch)
        return branch.results

    return transform_ops(program, [ops.if_op], hoist)


def flatten_small_branches(program: Program) -> bool:
    """A short `if` on scalars becomes `where`, which needs no jump and lets a loop vectorise."""
    ranges = Ranges(program.block)

    def is_quick(op: Op) -> bool:
        if op.primitive is ops.check:
            return True
        if op.primitive in (ops.floor_divide, ops.remainder):
            return op.result.type == INDEX and op.operands[1].constant is not None
        return op.primitive in _QUICK and is_scalar(op.result) and ranges.is_speculable(op)

    def flatten(block: Block, branch: Op) -> list[Value] | None:
        inner = [op for arm in branch.blocks for op in arm.ops]
        if (
            len(inner) > MOST_SPECULATED_OPS
            or not all(map(is_scalar, branch.results))
            or not all(map(is_quick, inner))
        ):
            return None

        def emit(primitive: ops.Primitive, *operands: Value) -> Value:
            return block.append(primitive, operands, position=branch.position).result

        (test,) = branch.operands
        for arm, skipped in zip(branch.blocks, (emit(ops.logical_not, test), test), strict=True):
            for op in arm.ops:
                if op.primitive is ops.check:
                    op.operands = [emit(ops.logical_or, skipped, *op.operands)]
                adopt(block, [op])
        then, otherwise = branch.blocks
        return [emit(ops.where, test, *pair) for pair in zip(then.yields, otherwise.yields, strict=True)]

    return transform_ops(program, [ops.if_op], flatten)
