"""What the passes that restructure blocks have in common."""

from collections.abc import Callable, Sequence

from dy2st.runtime import ops
from dy2st.runtime.ir import Block, Op, Program, Value

# (block, op) -> the values that stand for the op's results, after appending to the block what computes them.
# None leaves the op as it is.
Transform = Callable[[Block, Op], Sequence[Value] | None]


def adopt(block: Block, moved: Sequence[Op]) -> None:
    """Append ops that come from another block."""
    for op in moved:
        block.ops.append(op)
        for result in op.results:
            result.block = block


def transform_ops(program: Program, primitives: Sequence[ops.Primitive], transform: Transform) -> bool:
    """Offer `transform` each use of these primitives, innermost first. Says whether it took any."""
    replaced: dict[Value, Value] = {}

    def visit(block: Block) -> bool:
        changed = False
        original, block.ops = block.ops, []
        for op in original:
            if replaced:
                op.operands = [replaced.get(value, value) for value in op.operands]
            for nested in op.blocks:
                changed |= visit(nested)
            results = transform(block, op) if op.primitive in primitives else None
            if results is None:
                block.ops.append(op)
            else:
                replaced.update(zip(op.results, results, strict=True))
                changed = True
        block.yields = [replaced.get(value, value) for value in block.yields]
        return changed

    return visit(program.block)
