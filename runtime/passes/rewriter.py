"""One forward walk that folds constants, narrows types, applies the rules and reuses equal values."""

from collections.abc import Hashable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np

from dy2st.runtime import ops
from dy2st.runtime.ir import (
    BOOL,
    ArrayType,
    Block,
    ListType,
    Op,
    Position,
    Program,
    Value,
    accepts,
    constant,
    join,
)
from dy2st.runtime.passes.numbering import is_twin, signature
from dy2st.runtime.passes.rules import RULES, is_scalar

# A larger result is computed by the program, not stored in it.
LARGEST_FOLDED_SIZE = 256
MOST_IMPLIED_FLAGS = 16


def rewrite(program: Program) -> bool:
    rewriter = Rewriter()
    token = ops.recorder.set(None)
    try:
        with np.errstate(all="ignore"):
            rewriter.visit(program.block)
    finally:
        ops.recorder.reset(token)
    return rewriter.changed


class Rewriter:
    def __init__(self) -> None:
        self.changed = False
        self._block = Block()
        self._position: Position | None = None
        self._replaced: dict[Value, Value] = {}
        self._constants: dict[Hashable, Value] = {}
        self._overwritten: set[Value] = set()
        # What holds from here to the end of the block: ops that have run, and the outcomes of tests.
        self._available: dict[Hashable, Op] = {}
        self._facts: dict[Value, Value] = {}

    def emit(self, primitive: ops.Primitive, *operands: Value, **attrs: Any) -> Value:
        """For rules: the simplified result of a new op."""
        op = Op(primitive, operands, attrs, position=self._position)
        op.results = [Value(type, op=op) for type in primitive.result_types(op)]
        self._add(op)
        return self._current(op.result)

    def is_intact(self, value: Value) -> bool:
        """For rules: whether a new use of `value` here is free, rather than forcing a write to copy it."""
        while value.op is not None and value.op.primitive.is_view:
            value = value.op.operands[0]
        return value not in self._overwritten

    def is_local(self, value: Value) -> bool:
        return value.block is self._block

    def _current(self, value: Value) -> Value:
        if value in self._replaced:
            value = self._replaced[value]
        elif value.constant is not None and value.constant.size <= LARGEST_FOLDED_SIZE:
            return self._constants.setdefault((value.type, value.constant.tobytes()), value)
        return self._facts.get(value, value)

    def _replace(self, old: Sequence[Value], new: Sequence[Value]) -> None:
        self._replaced.update(zip(old, map(self._current, new), strict=True))
        self.changed = True

    @contextmanager
    def _scope(self, block: Block) -> Iterator[None]:
        outer, available, facts = self._block, len(self._available), len(self._facts)
        self._block = block
        yield
        self._block = outer
        while len(self._available) > available:
            self._available.popitem()
        while len(self._facts) > facts:
            self._facts.popitem()

    def _assume(self, test: Value, outcome: bool) -> None:
        for value, known in _implied(test, outcome).items():
            self._facts.setdefault(value, self._current(constant(known)))

    def visit(
        self, block: Block, targets: Sequence[Value] = (), known: Sequence[tuple[Value, bool]] = ()
    ) -> None:
        with self._scope(block):
            for test, outcome in known:
                self._assume(test, outcome)
            original, block.ops = block.ops, []
            for op in original:
                self._add(op)
            block.yields = self._fitted(block.yields, targets)

    def _fitted(self, values: Sequence[Value], targets: Sequence[Value]) -> list[Value]:
        """A list takes the very type of the value it becomes, so that one can stand for the other."""
        fitted = [self._current(value) for value in values]
        for place, target in enumerate(targets, len(values) - len(targets)):
            if isinstance(target.type, ListType) and fitted[place].type != target.type:
                fitted[place] = self.emit(ops.list_widen, fitted[place], item=target.type.item)
        return fitted

    def _inline(self, block: Block, yields: Sequence[Value], results: Sequence[Value]) -> None:
        for op in block.ops:
            self._add(op)
        self._replace(results, self._fitted(yields, results))

    def _keep(self, op: Op) -> None:
        for result in op.results:
            result.block = self._block
        self._block.ops.append(op)

    def _add(self, op: Op) -> None:
        op.operands = [self._current(operand) for operand in op.operands]
        self._position = op.position
        if op.primitive is ops.if_op:
            self._add_if(op)
        elif op.primitive is ops.while_op:
            self._add_loop(op)
        elif (results := self._simplified(op)) is not None:
            self._replace(op.results, results)
        else:
            self._keep(op)
            if op.primitive is ops.check:
                self._assume(op.operands[0], True)
            elif op.primitive.overwriting_kernel:
                self._overwritten.add(op.operands[0])

    def _simplified(self, op: Op) -> Sequence[Value] | None:
        """Values that can stand for the op's results."""
        try:
            self._narrow(op)
            folded = _fold(op)
            replacement = None if folded is not None else self._apply_rules(op)
        except (ValueError, IndexError) as error:  # Sizes that are now known do not fit.
            return self._fail(op, error)
        if folded is not None:
            return folded
        if replacement is not None:
            return [replacement]
        if op.primitive.has_effect(op) or not _is_worth_sharing(op):
            return None
        earlier = self._available.setdefault(signature(op), op)
        return earlier.results if earlier is not op and is_twin(op, earlier) else None

    def _apply_rules(self, op: Op) -> Value | None:
        for rule in RULES.get(op.primitive, ()):
            replacement = rule(op, self)
            if replacement is not None and accepts(op.result.type, replacement.type):
                return replacement
        return None

    def _narrow(self, op: Op) -> None:
        if op.blocks or not all(map(is_scalar, (*op.operands, *op.results))):
            for result, type in zip(op.results, op.primitive.result_types(op), strict=True):
                if type != result.type and isinstance(type, ArrayType):
                    result.type = type
                    self.changed = True

    def _fail(self, op: Op, error: Exception) -> list[Value]:
        attrs = {"error": type(error), "message": str(error)}
        self._add(Op(ops.check, [constant(False)], attrs, position=op.position))
        if op.primitive.overwriting_kernel:
            return [op.operands[0], *map(self._filler, op.results[1:])]
        return [self._filler(result) for result in op.results]

    def _filler(self, value: Value) -> Value:
        if isinstance(value.type, ListType):
            return self.emit(ops.list_new, item=value.type.item)
        return self.emit(ops.undefined, type=value.type)

    def _add_if(self, op: Op) -> None:
        (test,) = op.operands
        if test.constant is not None:
            taken = op.blocks[0 if test.constant else 1]
            self._inline(taken, taken.yields, op.results)
            return
        if test.op is not None and test.op.primitive is ops.logical_not and test.op.operands[0].type == BOOL:
            op.operands, op.blocks = list(test.op.operands), op.blocks[::-1]
            self._add(op)
            return
        for arm, outcome in zip(op.blocks, (True, False), strict=True):
            self.visit(arm, op.results, [(test, outcome)])
        self._position = op.position
        self._narrow(op)
        self._keep(op)
        first_with: dict[tuple[Value, Value], Value] = {}
        for result, chosen, otherwise in zip(op.results, *(arm.yields for arm in op.blocks), strict=True):
            first = first_with.setdefault((chosen, otherwise), result)
            if chosen is otherwise:
                self._replace([result], [chosen])
            elif first is not result:
                self._replace([result], [first])
            elif result.type == BOOL and chosen.constant is not None and otherwise.constant is not None:
                self._replace([result], [self.emit(ops.where, test, chosen, otherwise)])

    def _add_loop(self, op: Op) -> None:
        (body,) = op.blocks
        op.operands = self._fitted(op.operands, op.results)
        count, enter, *initial = op.operands
        trip, *carried = body.arguments
        most = None if count.constant is None else int(count.constant)
        if _is(enter, False) or (most is not None and most <= 0):
            self._replace(op.results, initial)
            return
        if _is(enter, True) and most is not None and (most == 1 or _is(body.yields[0], False)):
            self._replace(body.arguments, [constant(0, trip.dtype), *initial])
            self._inline(body, body.yields[1:], op.results)
            return
        first_with: dict[Hashable, ops.LoopSlot] = {}
        for slot in ops.loop_slots(op):
            first = first_with.setdefault((slot.initial, slot.updated, slot.argument.type), slot)
            if self._never_changes(slot):
                self._replace([slot.argument, slot.result], [slot.initial, slot.initial])
            elif first is not slot:
                self._replace([slot.argument, slot.result], [first.argument, first.result])
            else:
                self._overwritten.add(slot.initial)
            type = join(slot.initial.type, slot.updated.type)
            if type is not None and type != slot.argument.type:
                slot.argument.type = slot.result.type = type
                self.changed = True
        self.visit(body, carried, _known_on_entry(op))
        self._keep(op)

    def _never_changes(self, slot: ops.LoopSlot) -> bool:
        """Whether every path through a trip passes the value on, or sets it to its initial value."""
        seen = {slot.argument, slot.initial}
        pending = [slot.updated]
        while pending:
            value = self._current(pending.pop())
            if value in seen:
                continue
            seen.add(value)
            op = value.op
            if op is not None and op.primitive is ops.if_op:
                pending += [arm.yields[op.results.index(value)] for arm in op.blocks]
            elif op is not None and op.primitive is ops.where and not value.ndim:
                pending += op.operands[1:]
            else:
                return False
        return True


def _is(test: Value, outcome: bool) -> bool:
    return test.constant is not None and bool(test.constant) == outcome


def _known_on_entry(loop: Op) -> list[tuple[Value, bool]]:
    """A trip begins only if the test held, which settles a carried flag that the test is made of."""
    again = loop.blocks[0].yields[0]
    before, after = (_implied(test, True) for test in (loop.operands[1], again))
    known = []
    for slot in ops.loop_slots(loop):
        outcome = after.get(slot.updated)
        if outcome is not None and (before.get(slot.initial) == outcome or _is(slot.initial, outcome)):
            known.append((slot.argument, outcome))
    return known


def _implied(test: Value, outcome: bool) -> dict[Value, bool]:
    """The flags that are settled once `test` is known to have this outcome."""
    settled: dict[Value, bool] = {}
    pending = [(test, outcome)]
    while pending and len(settled) < MOST_IMPLIED_FLAGS:
        test, outcome = pending.pop()
        if test.constant is not None or test in settled or test.type != BOOL:
            continue
        settled[test] = outcome
        if test.op is not None and test.op.primitive is ops.logical_not:
            pending.append((test.op.operands[0], not outcome))
        elif test.op is not None and test.op.primitive is (ops.logical_and if outcome else ops.logical_or):
            pending += [(operand, outcome) for operand in test.op.operands]
        elif test.op is not None and test.op.primitive is ops.if_op:
            for arm, taken in zip(test.op.blocks, (True, False), strict=True):
                if _is(arm.yields[test.op.results.index(test)], not outcome):
                    pending.append((test.op.operands[0], not taken))
    return settled


def _is_worth_sharing(op: Op) -> bool:
    """A buffer that is made in order to be written would only have to be copied again."""
    return op.primitive not in (ops.copy, ops.undefined, ops.list_new, ops.list_widen) and (
        op.primitive.overwriting_kernel is None
    )


def _fold(op: Op) -> list[Value] | None:
    arrays = [operand.constant for operand in op.operands]
    if any(array is None for array in arrays) or op.primitive is ops.host or op.primitive.has_effect(op):
        return None
    for result in op.results:
        size = result.type.size if isinstance(result.type, ArrayType) else None
        if size is None or size > LARGEST_FOLDED_SIZE:
            return None
    try:
        folded = op.primitive.kernel(*arrays, **op.attrs)
    except BaseException as error:
        if isinstance(error, (Exception, *op.raises())):
            return None  # It will raise when the program reaches it.
        raise
    results = folded if op.primitive.multiple_results else [folded]
    return [constant(array, result.dtype) for array, result in zip(results, op.results, strict=True)]
