"""Where each value is used for the last time."""

from collections import Counter

from dy2st.runtime.ir import Block, Op, Value


def use_counts(root: Block) -> Counter[Value]:
    counts = Counter(root.yields)
    for op in root.walk():
        counts.update(op.operands)
        for block in op.blocks:
            counts.update(block.yields)
    return counts


class Liveness:
    """Facts about one block and all those nested in it, as they are when this is made."""

    def __init__(self, root: Block) -> None:
        # For each value that a block uses, the number of the last op to do so, itself or in its blocks.
        # The yields come after the last op.
        self.last_use: dict[Block, dict[Value, int]] = {}
        # The values of enclosing blocks that a block uses.
        self.outer: dict[Block, list[Value]] = {}
        self._visit(root)

    def uses(self, op: Op) -> list[Value]:
        """The operands, and the outer values of the op's blocks."""
        return op.operands + [value for block in op.blocks for value in self.outer[block]]

    def _visit(self, block: Block) -> None:
        last_use: dict[Value, int] = {}
        for number, op in enumerate(block.ops):
            for nested in op.blocks:
                self._visit(nested)
            for value in self.uses(op):
                last_use[value] = number
        last_use.update(dict.fromkeys(block.yields, len(block.ops)))
        self.last_use[block] = last_use
        self.outer[block] = [v for v in last_use if v.block is not block and v.constant is None]
