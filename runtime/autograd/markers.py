"""Take the ops that only steer gradients out of a program that is about to run."""

from dy2st.runtime import ops
from dy2st.runtime.ir import Block, Program, Value, substitute

MARKERS = (ops.stop_gradient, ops.reroute, ops.custom_gradient_op)


def erase_markers(program: Program) -> None:
    replaced: dict[Value, Value] = {}

    def visit(block: Block) -> None:
        for op in block.ops:
            if op.primitive in MARKERS:
                for result, operand in zip(op.results, op.operands, strict=False):
                    replaced[result] = replaced.get(operand, operand)
            else:
                for nested in op.blocks:
                    visit(nested)
        block.ops = [op for op in block.ops if op.primitive not in MARKERS]

    visit(program.block)
    substitute(program.block, replaced)
