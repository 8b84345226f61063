"""Compute on whole arrays what the program computes on the elements that a mask picks.

`x[m] = f(y[m])` becomes `where(m, f(y), x)`, and `y[m].sum()` a sum with zeros elsewhere. Both fuse into
one pass over memory, where positions, gathers and a scatter take several.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

from dy2st.runtime import ops
from dy2st.runtime.ir import INDEX, Block, Op, Program, Shape, Value, constant, substitute
from dy2st.runtime.passes.liveness import use_counts
from dy2st.runtime.passes.rules import is_scalar, is_static, producer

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


class Picked(NamedTuple):
    """Describes a value that has one element for each true entry of a flat mask."""

    mask: Value
    ops_taken: int


def _mask_behind(positions: Sequence[Value], x: Value) -> Value | None:
    """The mask, over all of `x`, whose true entries these positions are."""
    found = producer(positions[0], ops.flatnonzero) if len(positions) == 1 else None
    size = x.array_type.size
    return found.operands[0] if found and size is not None and found.operands[0].shape == (size,) else None


def _stores_by_flat_position(op: Op) -> bool:
    if op.primitive is not ops.update or op.attrs.get("mode") == "add":
        return False
    flatten = ops.Step.of(ops.reshape_op, 0, shape=(op.result.array_type.size,))
    gather = ops.Step.of(ops.gather, 1)
    return op.attrs["path"] == (flatten, gather) or (op.attrs["path"] == (gather,) and op.result.ndim == 1)


class _Widener:
    def __init__(self) -> None:
        self.replaced: dict[Value, Value] = {}
        self.picked: dict[Value, Picked] = {}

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
        if op.primitive is ops.gather and op.operands[0].ndim == 1:
            if mask := _mask_behind(op.operands[1:], op.operands[0]):
                self.picked[op.result] = Picked(mask, 0)
        elif _works_by_element(op):
            arrays = [operand for operand in op.operands if not is_scalar(operand)]
            sources = [self.picked[array] for array in arrays if array in self.picked]
            if len(sources) == len(arrays) and len({source.mask for source in sources}) == 1:
                ops_taken = 1 + sum(source.ops_taken for source in sources)
                if ops_taken <= MOST_OPS:
                    self.picked[op.result] = Picked(sources[0].mask, ops_taken)

    def _widened_use(self, block: Block, op: Op) -> Value | None:
        def emit(primitive: ops.Primitive, *operands: Value, **attrs: Any) -> Value:
            return block.append(primitive, operands, attrs, position=op.position).result

        def whole(value: Value, shape: Shape) -> Value:
            source = value.op
            if source is None or is_scalar(value):
                return value
            if source.primitive is ops.gather:
                return emit(ops.reshape_op, source.operands[0], shape=shape)
            return emit(source.primitive, *(whole(x, shape) for x in source.operands), **source.attrs)

        def chosen(mask: Value, value: Value, otherwise: Value, shape: Shape) -> Value:
            return emit(ops.where, emit(ops.reshape_op, mask, shape=shape), whole(value, shape), otherwise)

        if _stores_by_flat_position(op):
            x, value, *positions = op.operands
            mask = _mask_behind(positions, x)
            if mask and (is_scalar(value) or (value in self.picked and self.picked[value].mask is mask)):
                return emit(ops.update, x, chosen(mask, value, x, x.shape), **{**op.attrs, "path": ()})
        elif (
            op.primitive in (ops.reduce_sum, ops.dim) and op.operands[0] in self.picked and not op.result.ndim
        ):
            (value,) = op.operands
            mask = self.picked[value].mask
            flattening = producer(mask, ops.reshape_op)
            shape = (
                flattening.operands[0].shape
                if flattening and is_static(flattening.operands[0])
                else mask.shape
            )
            term = constant(1, INDEX.dtype) if op.primitive is ops.dim else value
            terms = chosen(mask, term, constant(0, term.dtype), shape)
            return emit(ops.reduce_sum, terms, axes=tuple(range(len(shape))))
        return None


def _works_by_element(op: Op) -> bool:
    """And cannot fail on an element that the mask leaves out, as an integer to a negative power would."""
    if op.primitive is ops.update:
        return not op.attrs["path"] and not op.attrs.get("outside")
    if op.primitive is ops.power:
        return op.result.dtype.kind in "fc"
    return op.primitive in ops.ELEMENTWISE or op.primitive in (ops.cast, ops.copy)


def _remove_unused(root: Block, picked: dict[Value, Picked]) -> None:
    """Their sizes agree, which the dead code pass cannot know."""
    uses = use_counts(root)
    dead = set()
    for value in reversed(picked):
        if not uses[value] and value.op is not None:
            dead.add(value.op)
            uses.subtract(value.op.operands)
    for block in {value.block for value in picked if value.block is not None}:
        block.ops = [op for op in block.ops if op not in dead]
