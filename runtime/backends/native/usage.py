"""How a program uses its values, found before any code is written."""

from __future__ import annotations

import itertools
from collections import Counter, defaultdict

from dy2st.runtime import ops
from dy2st.runtime.backends.native.layouts.copies import transposed_base
from dy2st.runtime.ir import INDEX, Op, Program, Value, accepts
from dy2st.runtime.passes import Liveness

_SWEEPING = {*ops.ELEMENTWISE, *ops.REDUCTIONS, ops.matmul}


def _summed_axis(product: Op) -> tuple[Value, int | None]:
    """The untransposed matrix that is multiplied by a vector, and its axis that is summed."""
    left, right = product.operands
    matrix, axis = (left, 1) if left.ndim == 2 else (right, 0)
    base = transposed_base(matrix)
    return base, (axis if base is matrix else 1 - axis) if left.ndim + right.ndim == 3 else None


class Usage:
    def __init__(self, program: Program) -> None:
        self.liveness = Liveness(program.block)
        # How many ops and yields read the elements of each value.
        self.readers = Counter(program.outputs)
        # How many ops of a value's own block read all of it.
        self.sweeps: Counter[Value] = Counter()
        # The values that will need a buffer of their own: they are overwritten, carried or returned.
        self.wanted = set(program.outputs)
        # For each value that must be the caller's own array, the input that holds that array.
        self.pinned: dict[Value, Value] = {}
        # The int64 scalars from which positions or bounds of slices are computed.
        self.positions: set[Value] = set()
        # The products with a vector whose matrix is multiplied the other way by the one before or after.
        self.paired_products: set[Op] = set()
        self._feeds: dict[Value, list[Value]] = defaultdict(list)
        self._visit(program)

    def _visit(self, program: Program) -> None:
        all_ops = list(program.block.walk())
        for op in all_ops:
            if op.primitive is not ops.dim:
                self.readers.update(set(op.operands))
            if op.primitive in _SWEEPING:
                self.sweeps.update({x for x in op.operands if x.block is op.results[0].block})
            for block in op.blocks:
                self.readers.update(block.yields)
            if op.primitive is ops.if_op:
                for result, *yields in zip(op.results, *(arm.yields for arm in op.blocks), strict=True):
                    self._feeds[result] += yields
            elif op.primitive is ops.while_op:
                for slot in ops.loop_slots(op):
                    self._feeds[slot.result].append(slot.argument)
                    self._feeds[slot.argument] += [slot.initial, slot.updated, slot.result]
                    self.wanted.update((slot.initial, slot.updated))
            elif op.primitive.overwriting_kernel:
                self.wanted.add(op.operands[0])
        for op in reversed(all_ops):
            if op.primitive is ops.if_op:
                self.wanted.update(fed for r in op.results if r in self.wanted for fed in self._feeds[r])
        self._find_positions(all_ops)
        self._pair_products([op for op in all_ops if op.primitive is ops.matmul and op.result.ndim])
        self._pin(program, [op for op in all_ops if op.primitive is ops.update and op.attrs.get("outside")])

    def _pair_products(self, products: list[Op]) -> None:
        for first, second in itertools.pairwise(products):
            (matrix, axis), (other, other_axis) = _summed_axis(first), _summed_axis(second)
            if matrix is other and (axis, other_axis) == (1, 0) and first.result.block is second.result.block:
                self.paired_products.update((first, second))

    def _find_positions(self, all_ops: list[Op]) -> None:
        pending = [value for op in all_ops if op.primitive is ops.index for value in op.operands[1:]]
        pending += [value for op in all_ops if op.primitive is ops.update for value in op.operands[2:]]
        while pending:
            value = pending.pop()
            if value.type == INDEX and value not in self.positions:
                self.positions.add(value)
                pending += self._feeds.get(value) or (value.op.operands if value.op else ())

    def _pin(self, program: Program, writes: list[Op]) -> None:
        neighbours: dict[Value, list[Value]] = defaultdict(list)
        pending = [op.operands[0] for op in writes]
        for op in writes:
            neighbours[op.operands[0]].append(op.result)
            neighbours[op.result].append(op.operands[0])
        seen = set()
        while pending:
            value = pending.pop()
            if value not in seen:
                seen.add(value)
                for source in self._feeds.get(value, ()):
                    neighbours[value].append(source)
                    neighbours[source].append(value)
                    pending.append(source)
        for root in program.inputs:
            pending = [root] if root in seen else []
            while pending:
                value = pending.pop()
                if value not in self.pinned and accepts(value.type, root.type):
                    self.pinned[value] = root
                    pending += neighbours[value]
