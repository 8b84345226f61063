"""Whether a value needs a gradient, as the tape would say. After a branch, only the run can tell."""

from collections.abc import Iterable, Sequence

from dy2st.runtime import ops
from dy2st.runtime.autograd.activity import active_values, differentiated_operands, runs_at_least_once
from dy2st.runtime.autograd.building import (
    FALSE,
    TRUE,
    Insertions,
    add_result,
    either,
    emit,
    is_list,
    list_of,
    open_scope,
)
from dy2st.runtime.ir import BOOL, Block, ListType, Op, Type, Value

JOINING = (ops.list_stack, ops.list_concatenate)


def _is_list_op(op: Op) -> bool:
    return op.primitive is ops.list_get or is_list(op.results[0])


def _items(op: Op) -> list[Value]:
    """The lists and the items among the operands of a list op."""
    has_position = op.primitive in (ops.list_get, ops.list_set, ops.list_delete)
    return [op.operands[0], *op.operands[2:]] if has_position else op.operands


def _drop_doubtful(sequence: Sequence[Op], sure: set[Value], sources: set[Value]) -> None:
    for op in sequence:
        if op.primitive is ops.if_op:
            for arm in op.blocks:
                _drop_doubtful(arm.ops, sure, sources)
                sure.difference_update(
                    r for r, y in zip(op.results, arm.yields, strict=True) if y not in sure
                )
        elif op.primitive is ops.while_op:
            slots = ops.loop_slots(op)
            lost = [slot.argument for slot in slots if slot.initial not in sure]
            while True:
                sure.difference_update(lost)
                _drop_doubtful(op.blocks[0].ops, sure, sources)
                lost = [slot.argument for slot in slots if slot.argument in sure and slot.updated not in sure]
                if not lost:
                    break
            for slot in slots:
                if (slot.updated if runs_at_least_once(op) else slot.argument) not in sure:
                    sure.discard(slot.result)
        elif op.results and _is_list_op(op):
            if not sure.issuperset(_items(op)):
                sure.difference_update(op.results)
        elif sure.isdisjoint(differentiated_operands(op)):
            sure.difference_update(result for result in op.results if result not in sources)


class Needs:
    """A flag for each value: a bool scalar, or for a list one constant or a list of them."""

    def __init__(self, sequence: Sequence[Op], sources: Iterable[Value]) -> None:
        self.sources = set(sources)
        self.active = active_values(sequence, self.sources)
        empty_lists = {op.result for top in sequence for op in top.walk() if op.primitive is ops.list_new}
        self.sure = self.active | empty_lists
        _drop_doubtful(sequence, self.sure, self.sources)
        self._flags: dict[Value, Value] = {}

    def known(self, value: Value) -> bool | None:
        if value not in self.active:
            return False
        return True if value in self.sure else None

    def flag(self, value: Value) -> Value:
        known = self.known(value)
        return self._flags[value] if known is None else TRUE if known else FALSE

    def add_flags(self, block: Block) -> None:
        """Add the ops that compute the flags which are not known yet."""
        insertions = Insertions(block)
        for op in list(block.ops):
            doubtful = [result for result in op.results if self.known(result) is None]
            if op.primitive is ops.if_op:
                self._flag_branch(op, doubtful, block)
            elif op.primitive is ops.while_op:
                self._flag_loop(op, insertions)
            elif doubtful:
                with insertions.before(op):
                    self._flags.update(dict.fromkeys(doubtful, self._flag_of_result(op)))
        insertions.apply()

    def _carried_flag(self, value: Value) -> Value:
        flag = self.flag(value)
        if is_list(value) and not is_list(flag):
            return list_of(emit(ops.list_length, value), BOOL, lambda _: flag)
        return flag

    def _flag_of_result(self, op: Op) -> Value:
        if op.primitive in JOINING:
            flags = self._carried_flag(op.operands[0])
            padded = emit(ops.list_append, flags, FALSE)
            return emit(ops.reduce_any, emit(ops.list_stack, padded), axes=(0,))
        if _is_list_op(op):
            items = _items(op)
            operands = [self._carried_flag(x) if x in items else x for x in op.operands]
            return emit(op.primitive, *operands, **dict.fromkeys(op.attrs, BOOL))
        flag = FALSE
        for operand in differentiated_operands(op):
            flag = either(flag, self.flag(operand))
        return flag

    def _flag_branch(self, op: Op, doubtful: list[Value], home: Block) -> None:
        for arm in op.blocks:
            self.add_flags(arm)
            with open_scope(arm).entered():
                arm.yields += [self._carried_flag(arm.yields[op.results.index(r)]) for r in doubtful]
        for result in doubtful:
            self._flags[result] = add_result(op, _flag_type(result), home)

    def _flag_loop(self, op: Op, insertions: Insertions) -> None:
        (body,) = op.blocks
        slots = [slot for slot in ops.loop_slots(op) if self.known(slot.argument) is None]
        for slot in slots:
            with insertions.before(op):
                op.operands.append(self._carried_flag(slot.initial))
            self._flags[slot.argument] = body.add_argument(_flag_type(slot.argument))
            self._flags[slot.result] = add_result(op, _flag_type(slot.result), insertions.block)
        self.add_flags(body)
        with open_scope(body).entered():
            body.yields += [self._carried_flag(slot.updated) for slot in slots]


def _flag_type(value: Value) -> Type:
    return ListType(BOOL) if is_list(value) else BOOL
