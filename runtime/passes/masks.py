"""Compute on whole arrays what the program computes on the elements that a mask picks.

`x[m] = f(y[m])` becomes `where(m, f(y), x)`, and `y[m].sum()` a sum with zeros elsewhere. Both fuse into
one pass over memory, where positions, gathers and a scatter take several.
"""

import math
from collections.abc import Sequence
from typing import Any

from dy2st.runtime import ops
from dy2st.runtime.ir import BOOL, INDEX, ArrayType, Block, Op, Program, Value, constant, substitute
from dy2st.runtime.passes.liveness import use_counts
from dy2st.runtime.passes.rules import is_scalar, producer

# The unpicked elements are computed too, so a long formula is left to run on the picked ones alone.
MOST_OPS = 16


def widen_masked_ops(program: Program) -> bool:
    if not any(op.primitive is ops.flatnonzero for op in program.block.walk()):
        return False
    widener = _Widener()
    widener.visit(program.block)
    if not widener.replaced:
        return False
    substitute(program.block, widener.replaced)
    _remove_unused(program.block, widener.picked)
    return True


def _mask_behind(positions: Sequence[Value], shape: tuple[Any, ...]) -> Value | None:
    """The flat mask whose true entries these positions are, as `ops.nonzero` finds them."""
    if len(positions) != len(shape) or None in shape:
        return None
    flat = positions[0]
    for position, size in zip(positions[1:], shape[1:], strict=True):
        quotient, remainder = producer(flat, ops.floor_divide), producer(position, ops.remainder)
        if quotient is None or remainder is None or quotient.operands != remainder.operands:
            return None
        flat, divisor = quotient.operands
        if divisor.constant is None or divisor.ndim or divisor.constant != size:
            return None
    found = producer(flat, ops.flatnonzero)
    if found is None or found.operands[0].type != ArrayType((math.prod(shape),), BOOL.dtype):
        return None
    return found.operands[0]


class _Widener:
    def __init__(self) -> None:
        self.replaced: dict[Value, Value] = {}
        # For a value with one element per true entry of a mask: that mask, its shape, and the ops it took.
        self.picked: dict[Value, tuple[Value, tuple[Any, ...], int]] = {}

    def visit(self, block: Block) -> None:
        original, block.ops = block.ops, []
        for op in original:
            for nested in op.blocks:
                self.visit(nested)
            self._note_picked(op)
            replacement = self._widened_use(block, op)
            if replacement is None:
                block.ops.append(op)
            else:
                self.replaced[op.result] = replacement

    def _note_picked(self, op: Op) -> None:
        if op.primitive is ops.gather:
            mask = _mask_behind(op.operands[1:], op.operands[0].shape)
            if mask is not None:
                self.picked[op.result] = mask, op.operands[0].shape, 0
            return
        if not _works_by_element(op):
            return
        sources = [self.picked.get(operand) for operand in op.operands if not is_scalar(operand)]
        known = [source for source in sources if source is not None]
        if known and len(known) == len(sources) and len({source[:2] for source in known}) == 1:
            steps = 1 + sum(source[2] for source in known)
            if steps <= MOST_OPS:
                self.picked[op.result] = *known[0][:2], steps

    def _widened_use(self, block: Block, op: Op) -> Value | None:
        def emit(primitive: ops.Primitive, *operands: Value, **attrs: Any) -> Value:
            return block.append(primitive, operands, attrs, position=op.position).result

        def whole(value: Value) -> Value:
            source = value.op
            if source is None or is_scalar(value):
                return value
            if source.primitive is ops.gather:
                return source.operands[0]
            return emit(source.primitive, *map(whole, source.operands), **source.attrs)

        def chosen(value: Value, otherwise: Value, mask: Value, shape: tuple[Any, ...]) -> Value:
            return emit(ops.where, emit(ops.reshape_op, mask, shape=shape), whole(value), otherwise)

        if op.primitive is ops.update and [step.name for step in op.attrs["path"]] == ["gather"]:
            x, value, *positions = op.operands
            mask = _mask_behind(positions, x.shape)
            if mask is None or op.attrs.get("mode") == "add":
                return None
            if is_scalar(value) or self.picked.get(value, ())[:2] == (mask, x.shape):
                return emit(ops.update, x, chosen(value, x, mask, x.shape), **{**op.attrs, "path": ()})
        elif (
            op.primitive in (ops.reduce_sum, ops.dim) and op.operands[0] in self.picked and not op.result.ndim
        ):
            (value,) = op.operands
            mask, shape, _ = self.picked[value]
            if op.primitive is ops.dim:
                return emit(ops.reduce_sum, emit(ops.cast, mask, dtype=INDEX.dtype), axes=(0,))
            filled = chosen(value, constant(0, value.dtype), mask, shape)
            return emit(ops.reduce_sum, filled, axes=tuple(range(len(shape))))
        return None


def _works_by_element(op: Op) -> bool:
    """And cannot fail on an element that the mask leaves out, as an integer to a negative power would."""
    if op.primitive is ops.update:
        return not op.attrs["path"] and not op.attrs.get("outside")
    if op.primitive is ops.power:
        return op.result.dtype.kind in "fc"
    return op.primitive in ops.ELEMENTWISE or op.primitive in (ops.cast, ops.copy)


def _remove_unused(root: Block, picked: dict[Value, Any]) -> None:
    """Their sizes agree, which the dead code pass cannot know."""
    uses = use_counts(root)
    dead = set()
    for value in reversed(picked):
        if not uses[value] and value.op is not None:
            dead.add(value.op)
            uses.subtract(value.op.operands)
    for block in {value.block for value in picked if value.block is not None}:
        block.ops = [op for op in block.ops if op not in dead]
