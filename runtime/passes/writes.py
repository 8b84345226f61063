"""Insert the copies that let a back end run every write in place.

An *owner* is a value that holds a whole buffer which something will overwrite. Views of it, and results
of `if` and `while` that may be it, are its *borrowers*. A write *claims* its operand, and so does each
edge of an `if` or `while` that leads to a write. A claim succeeds when the owner and its borrowers are
dead afterwards. Otherwise the smaller side is copied: the owner at the claim, or the borrowers where
they are defined. The caller's arrays cannot move, so for them it is always the readers that get a copy.
"""

from collections import defaultdict
from collections.abc import Iterable, Sequence

from dy2st.runtime import ops
from dy2st.runtime.ir import ArrayType, Block, ListType, Op, Position, Program, Value
from dy2st.runtime.passes.liveness import Liveness
from dy2st.runtime.records import dataclass


def plan_writes(program: Program) -> None:
    """Afterwards each op with an `overwriting_kernel` may overwrite its first operand.

    The back end may share memory between a view and its operand, along the edges of `if` and `while`,
    and between a list and its items. It holds values with no axes by value, except `outside_states`.
    Only the value that an `update` stores can overlap what it overwrites. Each output with axes is a
    whole buffer of its own, though the items of a list may be shared.
    """
    _Planner(program).run()


def outside_states(program: Program) -> set[Value]:
    """The values that must live in a caller's array, because an outside update is still to come."""
    written = [op.operands[0] for op in program.block.walk() if op.attrs.get("outside")]
    return _sources(program, written, through_loops=True)


def written_values(program: Program) -> set[Value]:
    """The values whose buffer an op, or the caller who gets it back, may overwrite."""
    written = [op.operands[0] for op in program.block.walk() if op.primitive.overwriting_kernel]
    return _sources(program, filter(_is_buffer, written + program.outputs), through_loops=False)


def _sources(program: Program, values: Iterable[Value], *, through_loops: bool) -> set[Value]:
    """These values, and those that become them along the edges of `if` and `while`."""
    feeds: dict[Value, Sequence[Value]] = {}
    for op in program.block.walk():
        if op.primitive is ops.if_op:
            arms = zip(*(arm.yields for arm in op.blocks), strict=True)
            feeds.update(zip(op.results, arms, strict=True))
        elif op.primitive is ops.while_op:
            for slot in ops.loop_slots(op):
                feeds[slot.argument] = slot.initial, slot.updated, slot.result
                if through_loops:
                    feeds[slot.result] = (slot.argument,)
    found: set[Value] = set()
    pending = list(values)
    while pending:
        value = pending.pop()
        if value not in found:
            found.add(value)
            pending += feeds.get(value, ())
    return found


def _is_buffer(value: Value) -> bool:
    return isinstance(value.type, ListType) or bool(value.type.shape)


def _may_borrow(value: Value, owner: Value) -> bool:
    if isinstance(value.type, ListType) or isinstance(owner.type, ListType):
        return type(value.type) is type(owner.type)
    return value.dtype == owner.dtype and (value.ndim > 0 or owner.ndim == 0)


def _cheaper_to_copy(borrowers: Sequence[Value], owner: Value) -> bool:
    if any(value.op is not None and value.op.primitive is ops.broadcast_op for value in borrowers):
        return False
    if not isinstance(owner.type, ArrayType):
        return False
    size = owner.type.size
    return size is None or sum(value.array_type.size or 0 for value in borrowers) < size


def _append_copy(block: Block, value: Value, position: Position | None) -> Value:
    if isinstance(value.type, ListType):
        return block.append(ops.list_widen, [value], {"item": value.type.item}, position=position).result
    return block.append(ops.copy, [value], position=position).result


@dataclass
class _Cursor:
    """How far the planner has come in a block."""

    block: Block
    is_loop: bool
    number: int = 0
    position: Position | None = None


class _Planner:
    def __init__(self, program: Program) -> None:
        self.program = program
        self.liveness = Liveness(program.block)
        self.outside = outside_states(program)
        self.wanted = written_values(program) - self.outside
        self.writable: set[Value] = set()
        self.owners: dict[Value, set[Value]] = {}
        self.borrowers: dict[Value, list[Value]] = defaultdict(list)
        # Values whose readers get a copy, and the places that must keep the original all the same.
        self.detached: set[Value] = set()
        self.outside_claims: list[tuple[list[Value], int, Value]] = []
        self.cursors: list[_Cursor] = []

    def run(self) -> None:
        for value in self.program.inputs:
            self._define(value, fresh=False)
        self._plan_block(self.program.block, self.program.outputs[:], is_output=True)
        if self.detached:
            self._detach(self.program.block, {})
            for values, place, original in self.outside_claims:
                values[place] = original

    def _define(self, value: Value, *, fresh: bool, owners: Iterable[Value] = ()) -> None:
        if fresh and value in self.wanted:
            self.writable.add(value)
        if value in self.writable or value in self.outside:
            self.owners[value] = {value}
            return
        self.owners[value] = {owner for owner in owners if _may_borrow(value, owner)}
        for owner in self.owners[value]:
            self.borrowers[owner].append(value)

    def _owners_of(self, values: Iterable[Value]) -> set[Value]:
        return {owner for value in values for owner in self.owners.get(value, ())}

    def _plan_block(
        self, block: Block, targets: Sequence[Value | None], *, is_loop: bool = False, is_output: bool = False
    ) -> None:
        """`targets` are the values that the yields become."""
        cursor = _Cursor(block, is_loop)
        self.cursors.append(cursor)
        original, block.ops = block.ops, []
        for op in original:
            cursor.position = op.position
            self._plan_op(op)
            block.ops.append(op)
            cursor.number += 1
        if is_output:
            for place in [place for place, value in enumerate(block.yields) if _is_buffer(value)]:
                self._claim(block.yields, place)
        else:
            self._claim_edges(block.yields, targets)
        self.cursors.pop()

    def _plan_op(self, op: Op) -> None:
        primitive = op.primitive
        if primitive is ops.if_op:
            for arm in op.blocks:
                self._plan_block(arm, op.results)
            for result, *yields in zip(op.results, *(arm.yields for arm in op.blocks), strict=True):
                self._define(result, fresh=True, owners=self._owners_of(yields))
        elif primitive is ops.while_op:
            self._plan_loop(op)
        elif primitive.is_view and _is_buffer(op.result):
            self._define(op.result, fresh=False, owners=self._owners_of(op.operands[:1]))
        else:
            self._separate_operands(op)
            is_outside = bool(op.attrs.get("outside"))
            if is_outside:
                self._claim_outside(op.operands, 0, beside=())
            elif primitive.overwriting_kernel and _is_buffer(op.operands[0]):
                self._claim(op.operands, 0, beside=())
            for result in op.results:
                self._define(result, fresh=not is_outside and primitive is not ops.list_get)

    def _separate_operands(self, op: Op) -> None:
        """Copy what a list would keep though it is written later, and what a write reads as it goes."""
        makes_list = any(isinstance(result.type, ListType) for result in op.results)
        if not makes_list and not op.primitive.overwriting_kernel:
            return
        target = self._owners_of(op.operands[:1])
        for place, operand in enumerate(op.operands):
            owners = self.owners.get(operand)
            if not owners or isinstance(operand.type, ListType):
                continue
            if makes_list or (owners & target and place > (1 if op.primitive is ops.update else 0)):
                self._copy(op.operands, place)

    def _plan_loop(self, op: Op) -> None:
        (body,) = op.blocks
        carried, outer = body.arguments[1:], self.liveness.outer[body]
        self._claim_edges(op.operands, [None, None, *carried], outer)
        slots = ops.loop_slots(op)
        shared = [slot for slot in slots if not self._is_claimed(slot.argument)]
        entering = self._owners_of(slot.initial for slot in shared)
        reachable = entering | self._owners_of(outer)
        for argument in carried:
            self._define(argument, fresh=True, owners=reachable)
        self._plan_block(body, [None, *carried], is_loop=True)
        leaving = self._owners_of(slot.updated for slot in shared)
        for slot in slots:
            owners = () if self._is_claimed(slot.argument) else entering | leaving
            self._define(slot.result, fresh=slot.argument in self.wanted, owners=owners)

    def _is_claimed(self, target: Value) -> bool:
        return target in self.wanted or target in self.outside

    def _claim_edges(
        self, values: list[Value], targets: Sequence[Value | None], also_live: Sequence[Value] = ()
    ) -> None:
        for place, target in enumerate(targets):
            if target is not None and self._is_claimed(target):
                claim = self._claim_outside if target in self.outside else self._claim
                claim(values, place, beside=[*values[:place], *values[place + 1 :], *also_live])

    def _claim(self, values: list[Value], place: int, beside: Sequence[Value] | None = None) -> None:
        """Make `values[place]` a buffer that nothing else reads afterwards, and none of `beside` shares."""
        value = values[place]
        if beside is None:
            beside = values[:place] + values[place + 1 :]
        if value in self.writable and self._is_of_this_trip(value) and not self._is_live(value, beside):
            readers = self._live_borrowers(value, beside)
            if not readers or _cheaper_to_copy(readers, value):
                self.detached.update(readers)
                return
        self._copy(values, place)

    def _claim_outside(self, values: list[Value], place: int, beside: Sequence[Value]) -> None:
        value = values[place]
        self.outside_claims.append((values, place, value))
        self.detached.update(self._live_borrowers(value, beside))
        if self._is_live(value, beside):
            self.detached.add(value)

    def _copy(self, values: list[Value], place: int) -> None:
        cursor = self.cursors[-1]
        values[place] = _append_copy(cursor.block, values[place], cursor.position)

    def _is_of_this_trip(self, value: Value) -> bool:
        """Whether the value is defined inside the innermost loop, so that no later trip needs it."""
        nearest = next(c for c in reversed(self.cursors) if c.is_loop or c.block is value.block)
        return nearest.block is value.block

    def _is_live(self, value: Value, beside: Sequence[Value]) -> bool:
        last_use = self.liveness.last_use
        return value in beside or any(last_use[c.block].get(value, -1) > c.number for c in self.cursors)

    def _live_borrowers(self, owner: Value, beside: Sequence[Value]) -> list[Value]:
        return [v for v in self.borrowers[owner] if v not in self.detached and self._is_live(v, beside)]

    def _detach(self, block: Block, copies: dict[Value, Value]) -> None:
        def copy_detached(values: list[Value], position: Position | None) -> None:
            for value in values:
                if value in self.detached:
                    copies[value] = _append_copy(block, value, position)

        original, block.ops = block.ops, []
        copy_detached(block.arguments, None)
        for op in original:
            op.operands[:] = [copies.get(value, value) for value in op.operands]
            for nested in op.blocks:
                self._detach(nested, copies)
            block.ops.append(op)
            copy_detached(op.results, op.position)
        block.yields[:] = [copies.get(value, value) for value in block.yields]
