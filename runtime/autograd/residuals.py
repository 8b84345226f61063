"""Give a reversed block the values of its forward block: recompute the cheap ones, and save the others.

Inside a loop a value is saved on a list. One flat list serves all trips of all enclosing loops.
"""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterator, Mapping

from dy2st.runtime import ops
from dy2st.runtime.autograd.building import (
    Insertions,
    add_result,
    blocks_in,
    choose,
    copy_op,
    emit,
    home_of,
    index,
    is_list,
    open_scope,
    resolved,
)
from dy2st.runtime.ir import Block, ListType, Op, Value, substitute
from dy2st.runtime.records import dataclass

MEASURES = (ops.dim, ops.list_length)
# Reading a part is cheap, but recomputing it needs the whole.
PARTS = (ops.index, ops.gather, ops.list_get)
# Cheaper to compute again than to store and load.
CHEAP = frozenset(
    [
        *(ops.add, ops.subtract, ops.multiply, ops.negative, ops.maximum, ops.minimum, ops.where),
        *(ops.exact_add, ops.exact_subtract, ops.exact_multiply, ops.cast, ops.copy, ops.logical_not),
        *(ops.BY_UFUNC[comparison] for comparison in ops.COMPARISONS),
    ]
)


@dataclass(eq=False)
class Mirror:
    """A block of an `if` or a `while`, and the block that takes its gradient."""

    op: Op
    forward: Block
    reverse: Block
    parent: Mirror | None
    # For a loop, the number of trips that it made.
    count: Value | None = None

    def chain(self) -> Iterator[Mirror]:
        """This block, and those around it."""
        mirror: Mirror | None = self
        while mirror is not None:
            yield mirror
            mirror = mirror.parent

    def loops(self) -> list[Mirror]:
        return [mirror for mirror in self.chain() if mirror.count is not None]


def _is_whole_view(op: Op) -> bool:
    """Its operand is no larger than it is, so that is the one to save."""
    return op.primitive.is_view and (op.primitive is not ops.index or ops.is_whole(op.attrs["key"]))


def measure_early(forward: Block, reverse: Block) -> None:
    """Where only the size of an array or a list is needed, take it in the forward block and keep that."""
    insertions, moved = Insertions(forward), {}
    taken: dict[tuple[Value, int | None], Value] = {}
    for block in blocks_in(reverse):
        for op in block.ops:
            if op.primitive in MEASURES and op.operands[0].block is forward:
                key = op.operands[0], op.attrs.get("axis")
                if key not in taken:
                    with insertions.after(op.operands[0]):
                        taken[key] = emit(op.primitive, *op.operands, **op.attrs)
                moved[op.result] = taken[key]
        block.ops = [op for op in block.ops if not (op.primitive in MEASURES and op.result in moved)]
    insertions.apply()
    substitute(reverse, moved)


def plan(
    forward: Block,
    reverse: Block,
    at_hand: Collection[Value],
    is_fixed: Callable[[Value], bool],
    invariant: Collection[Value] = (),
) -> tuple[list[Value], list[Op]]:
    """The values to save, and the ops to run again. A fixed value is the same for the whole backward pass."""
    needed = {value for value in reverse.outer_values() if value.block is forward}
    for op in reversed(forward.ops):
        if _is_whole_view(op) and op.result in needed:
            needed.update(op.operands)
    free, fixed = set(at_hand), set()
    for op in forward.ops:
        if op.blocks or op.has_effect() or len(op.results) != 1 or is_list(op.result):
            continue
        available = all(x.block is not forward or x in free or x in needed for x in op.operands)
        reads_fixed = bool(op.operands) and (op.operands[0] in fixed or is_fixed(op.operands[0]))
        if _is_whole_view(op):
            is_cheap = True
        elif op.primitive in PARTS or op.primitive in MEASURES:
            is_cheap = reads_fixed or (op.operands[0] in needed and not is_list(op.operands[0]))
        else:
            is_cheap = op.primitive in CHEAP or op.result in invariant
        if available and is_cheap:
            free.add(op.result)
            if reads_fixed and op.primitive.is_view:
                fixed.add(op.result)
    wanted, again = set(reverse.outer_values()), []
    for op in reversed(forward.ops):
        if op.results and op.results[0] in free and op.results[0] in wanted:
            again.append(op)
            wanted.update(op.operands)
    return [value for value in forward.values() if value in wanted and value not in free], again[::-1]


def restore(reverse: Block, mapping: dict[Value, Value], again: list[Op], load: Callable[[], None]) -> None:
    """Begin the reversed block with `load`, which adds to `mapping`, and with the ops to run again."""
    later, reverse.ops = reverse.ops, []
    with open_scope(reverse).entered():
        load()
    for op in again:
        copy_op(op, mapping, reverse)
    reverse.ops += later
    substitute(reverse, mapping)


def _invariants(body: Block, unchanged: Collection[Value]) -> set[Value]:
    """The values within a loop that are the same on every trip."""
    inside = set(blocks_in(body))
    same = set(unchanged)
    for op in body.walk():
        is_plain = not op.blocks and not op.has_effect() and not any(map(is_list, op.operands))
        if is_plain and all(x.block not in inside or x in same for x in op.operands):
            same.update(op.results)
    return same


def _export(mirror: Mirror, value: Value) -> Value:
    """Outside loops, a value of an arm becomes one more result of the `if`."""
    for arm in mirror.op.blocks:
        arm.yields.append(value if arm is mirror.forward else open_scope(arm).filler(value.type))
    return add_result(mirror.op, value.type, home_of(mirror.op))


class _Stacks:
    """The lists that save the values of one block, threaded through the ops around it."""

    def __init__(self, mirror: Mirror) -> None:
        chain = list(mirror.chain())
        self.chain = chain[: chain.index(mirror.loops()[-1]) + 1][::-1]
        self.insertions = {each.forward: Insertions(each.forward) for each in self.chain}
        self.outside = Insertions(home_of(self.chain[0].op))
        # How long the lists are when the block's own op begins.
        self.start: Value | None = None

    def save(self, value: Value) -> Value:
        with self.outside.before(self.chain[0].op):
            items = emit(ops.list_new, item=value.array_type)
        return self._thread(self.chain, items, value)

    def _thread(self, chain: list[Mirror], items: Value, value: Value) -> Value:
        (mirror, *inner), type = chain, ListType(value.array_type)
        op, entering = mirror.op, items
        if mirror.count is not None:
            op.operands.append(items)
            entering = mirror.forward.add_argument(type)
        if inner:
            leaving = self._thread(inner, entering, value)
        else:
            if self.start is None and len(self.chain) > 1:
                with self.insertions[home_of(op)].before(op):
                    self.start = emit(ops.list_length, items)
            with self.insertions[mirror.forward].after(value):
                leaving = emit(ops.list_append, entering, value)
        for block in op.blocks:
            block.yields.append(leaving if block is mirror.forward else items)
        return add_result(op, type, home_of(op))

    def apply(self) -> None:
        for insertions in [self.outside, *self.insertions.values()]:
            insertions.apply()


def _on_entry(initial: Value, ends: Value, trip: Value, position: Value) -> Value:
    def previous() -> Value:
        return emit(ops.list_get, ends, emit(ops.subtract, position, index(1)))

    return choose(emit(ops.greater, trip, index(0)), previous, lambda: initial)


def carry_residuals(mirror: Mirror, aliases: Mapping[Value, Value]) -> None:
    forward, reverse, loops = mirror.forward, mirror.reverse, mirror.loops()
    measure_early(forward, reverse)
    # What a loop or a branch only passes on is at hand, unless it comes from this very block.
    passed_on = {value: resolved(value, aliases) for value in forward.values() if value in aliases}
    mapping = {value: source for value, source in passed_on.items() if source.block is not forward}
    varying = set(blocks_in(loops[-1].forward)) if loops else set()
    invariant = _invariants(loops[0].forward, mapping) if loops else set()
    at_hand = [*mapping, *forward.arguments[:1]]
    saved, again = plan(
        forward, reverse, at_hand, lambda x: resolved(x, aliases).block not in varying, invariant
    )
    again = [op for op in again if op.results[0] not in mapping]
    if not loops:
        mapping.update({value: _export(mirror, value) for value in saved})
        restore(reverse, mapping, again, lambda: None)
        return
    # What one trip begins with is what the trip before it ended with, so one list serves both.
    slots = ops.loop_slots(mirror.op) if mirror.count is not None else []
    shifted = [s for s in slots if s.argument in saved and s.updated in saved and s.updated.op is not None]
    saved = [value for value in saved if all(value is not slot.argument for slot in shifted)]
    stacks = _Stacks(mirror)
    lists = {value: stacks.save(value) for value in saved}
    stacks.apply()

    def load() -> None:
        position = stacks.start
        if mirror.count is not None:
            trip = emit(ops.subtract, emit(ops.subtract, mirror.count, index(1)), reverse.arguments[0])
            mapping[forward.arguments[0]] = trip
            position = trip if position is None else emit(ops.add, position, trip)
        if position is None:
            return
        for value, items in lists.items():
            mapping[value] = emit(ops.list_get, items, position)
        for slot in shifted:
            mapping[slot.argument] = _on_entry(slot.initial, lists[slot.updated], trip, position)

    restore(reverse, mapping, again, load)
