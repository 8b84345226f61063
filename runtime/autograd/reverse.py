"""The gradient of a program: sweep its ops from last to first, recording each one's rule.

A branch gets a branch, and a loop gets a loop that takes the trips in reverse. These refer to values
inside the forward blocks as if they could see them, and `residuals` then carries those across.
"""

import functools
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence

import numpy as np

from dy2st.runtime import ops
from dy2st.runtime.autograd import cotangents, errors
from dy2st.runtime.autograd.activity import active_values, find_aliases, runs_at_least_once
from dy2st.runtime.autograd.building import (
    FALSE,
    TRUE,
    add_result,
    compute,
    either,
    emit,
    home_of,
    index,
    inline,
    is_list,
    is_true,
    nested_scope,
    open_scope,
)
from dy2st.runtime.autograd.cotangents import Cotangent, pack, unpack
from dy2st.runtime.autograd.errors import GradientError
from dy2st.runtime.autograd.list_rules import LIST_RULES
from dy2st.runtime.autograd.residuals import Mirror, carry_residuals
from dy2st.runtime.autograd.rules import flows_to, pull_back
from dy2st.runtime.autograd.sums import Sums
from dy2st.runtime.ir import INDEX, Block, Op, Position, Program, Value
from dy2st.runtime.ops import Step
from dy2st.runtime.tracing import Recording, current_scope, value_of, wrap

# Their rules only move, add or select, so an absent gradient gives zeros whatever the operands hold.
KEEP_ZEROS = frozenset(
    [
        *(ops.add, ops.subtract, ops.negative, ops.positive, ops.where, ops.maximum, ops.minimum),
        *(ops.copy, ops.cast, ops.reshape_op, ops.transpose, ops.broadcast_op, ops.concatenate, ops.reroute),
        *(ops.reduce_sum, ops.sum_to, ops.cumsum, ops.index, ops.gather, ops.update, ops.list_get),
    ]
)

Incoming = Sequence[Cotangent | None]
# Sees the whole gradient of one value, and gives the gradient that goes on.
Watcher = Callable[[Cotangent], Cotangent]


def _any_present(incoming: Incoming) -> Value:
    return functools.reduce(either, (grad.present for grad in incoming if grad), FALSE)


def _fail(message: str, present: Value) -> None:
    """As on the tape, it is an error only once a gradient gets here."""
    attrs = {"error": GradientError, "message": message}
    current_scope().emit(ops.check, [emit(ops.logical_not, present)], attrs)


class Reverse:
    """One backward pass over `sequence`, recorded at the end of `block`."""

    def __init__(
        self,
        sequence: Sequence[Op],
        sources: Iterable[Value],
        block: Block,
        watchers: Mapping[Value, Watcher] | None = None,
        released: Collection[Value] = (),
        create_graph: bool = False,
    ) -> None:
        self.sequence = list(sequence)
        self.sources = list(sources)
        self.watchers = watchers or {}
        self.released = released
        self.create_graph = create_graph
        self.aliases = find_aliases(self.sequence)
        self.active = active_values(self.sequence, self.sources)
        self.position: Position | None = None
        self.scope = open_scope(block, Recording(Program(block), lambda: self.position))
        # Each block comes after the blocks nested in it.
        self.mirrors: list[Mirror] = []
        self.enclosing: Mirror | None = None
        self.found: dict[Value, Cotangent] = {}
        # The results whose nodes an eager pass would release.
        self.visited: set[Value] = set()
        self._trip_counts: dict[Op, Value] = {}
        # For each loop, the values whose gradients it carries, and whether each is sure on every trip.
        self._carried: dict[Op, dict[Value, bool]] = {}

    def run(self, seeds: Iterable[tuple[Value, Cotangent]]) -> dict[Value, Cotangent]:
        """The gradient of each source that one can reach. The forward ops gain the results it needs."""
        self.found = dict.fromkeys(self.sources, Cotangent(FALSE, FALSE))
        sums = Sums(self.active, self.aliases, {*self.sources, *self.watchers})
        with self.scope.entered(), np.errstate(all="ignore"):
            for value, grad in seeds:
                sums.add(value, grad)
            self._sweep(self.sequence, sums)
            for value in list(sums.grads):
                self._take(value, sums)
        for mirror in self.mirrors:
            carry_residuals(mirror, self.aliases)
        return {value: grad for value, grad in self.found.items() if grad.present is not FALSE}

    def _take(self, value: Value, sums: Sums) -> Cotangent | None:
        grad = sums.grads.pop(value, None)
        if grad is not None and value in self.watchers:
            grad = cotangents.fitted(self.watchers[value](grad), value)
        if grad is not None and value in self.found:
            self.found[value] = grad
        return grad

    def _sweep(self, sequence: Sequence[Op], sums: Sums) -> None:
        for op in sequence[::-1]:
            incoming = [self._take(result, sums) for result in op.results]
            if not any(incoming):
                continue
            self.position = op.position
            flag, *others = {grad.present for grad in incoming if grad}
            # Selecting zeros is faster than a branch, but its own gradient could be zero times NaN.
            is_cheap = op.primitive in KEEP_ZEROS or (
                op.primitive in ops.ELEMENTWISE and not self.create_graph
            )
            if others or is_true(flag) or is_list(flag) or is_cheap:
                self._pull_back(op, incoming, sums)
            else:
                self._pull_back_if(flag, op, incoming, sums)

    def _pull_back_if(self, flag: Value, op: Op, incoming: Incoming, sums: Sums) -> None:
        sure = [grad and Cotangent(grad.value) for grad in incoming]
        self._branch(flag, [lambda inner: self._pull_back(op, sure, inner), lambda inner: None], sums)

    def _pull_back(self, op: Op, incoming: Incoming, sums: Sums) -> None:
        primitive, grad = op.primitive, incoming[0]
        # Residuals and trip counts may have added results since `incoming` was gathered.
        incoming = [*incoming, *[None] * (len(op.results) - len(incoming))]
        if primitive is ops.if_op:
            self._if(op, incoming, sums)
        elif primitive is ops.while_op:
            self._while(op, incoming, sums)
        elif self.active.isdisjoint(op.operands) or primitive is ops.stop_gradient:
            return
        elif op.results[0] in self.released:
            _fail(errors.RELEASED, _any_present(incoming))
        elif grad and primitive in LIST_RULES:
            LIST_RULES[primitive](sums, op, grad)
        elif grad and (
            primitive is ops.gather or (primitive is ops.index and not ops.is_whole(op.attrs["key"]))
        ):
            step = Step.of(primitive, len(op.operands) - 1, **op.attrs)
            sums.add_part(op.operands[0], (step,), op.operands[1:], grad)
        else:
            self._apply_rule(op, incoming, sums)
        if not op.blocks and not primitive.is_view and primitive not in LIST_RULES:
            self.visited.update(op.results)

    def _apply_rule(self, op: Op, incoming: Incoming, sums: Sums) -> None:
        present = _any_present(incoming)
        grads = [(grad or cotangents.absent(r)).value for grad, r in zip(incoming, op.results, strict=True)]
        try:
            parts = self._rule_results(op, grads)
        except GradientError as error:
            _fail(str(error), present)
            return
        for operand, part in parts:
            if not is_true(present) and op.primitive not in KEEP_ZEROS:
                part = compute(lambda flag, x: ops.where(flag, x, 0), present, part)
            sums.add(operand, Cotangent(part, present))

    def _rule_results(self, op: Op, grads: list[Value]) -> list[tuple[Value, Value]]:
        primitive = op.primitive
        if primitive is ops.custom_gradient_op:
            return list(zip(op.operands[len(grads) :], inline(op.blocks[0], grads), strict=True))
        positions = [k for k, x in enumerate(op.operands) if x in self.active and flows_to(primitive, k)]
        if primitive is ops.update:
            positions.reverse()  # Read the written part before it is cleared, so that can happen in place.
        grad, out, operands = (list(map(wrap, values)) for values in (grads, op.results, op.operands))
        if not primitive.multiple_results:
            (grad,), (out,) = grad, out
        parts = zip(positions, pull_back(primitive, positions, grad, out, operands, op.attrs), strict=True)
        return [(op.operands[position], value_of(part)) for position, part in parts if part is not None]

    def _branch(self, test: Value, arms: Sequence[Callable[[Sums], None]], sums: Sums) -> None:
        """The sums pass through the branch, so that an arm can add to one in place."""
        scopes, ends = [nested_scope() for _ in arms], [sums.with_grads(dict(sums.grads)) for _ in arms]
        for arm, scope, end in zip(arms, scopes, ends, strict=True):
            with scope.entered():
                arm(end)
        changed = {
            value: all(value in end.grads and end.grads[value].is_sure for end in ends)
            for each in ends
            for value, grad in each.grads.items()
            if grad is not sums.grads.get(value)
        }
        for scope, end in zip(scopes, ends, strict=True):
            with scope.entered():
                for value, sure in changed.items():
                    scope.block.yields += pack(end.grads.get(value), value, sure)
        results = iter(current_scope().emit(ops.if_op, [test], blocks=[s.block for s in scopes]).results)
        for value, sure in changed.items():
            sums.grads[value] = unpack(results, sure)

    def _sweep_block(
        self, mirror: Mirror, seeds: Iterable[tuple[Value, Cotangent | None]], sums: Sums
    ) -> None:
        self.enclosing = mirror
        for value, grad in seeds:
            if grad is not None:
                sums.add(value, grad)
        self._sweep(mirror.forward.ops, sums)
        self.enclosing = mirror.parent
        self.mirrors.append(mirror)

    def _if(self, op: Op, incoming: Incoming, sums: Sums) -> None:
        def reversed_arm(arm: Block) -> Callable[[Sums], None]:
            def sweep(inner: Sums) -> None:
                mirror = Mirror(op, arm, current_scope().block, self.enclosing)
                self._sweep_block(mirror, zip(arm.yields, incoming, strict=True), inner)

            return sweep

        self._branch(op.operands[0], list(map(reversed_arm, op.blocks)), sums)

    def _trip_count(self, loop: Op) -> Value:
        (body,), (count, enter) = loop.blocks, loop.operands[:2]
        if is_true(enter) and is_true(body.yields[0]):
            return count
        if loop not in self._trip_counts:
            loop.operands.append(index(0))
            body.add_argument(INDEX)
            body.yields.append(body.append(ops.add, [body.arguments[0], index(1)]).result)
            self._trip_counts[loop] = add_result(loop, INDEX, home_of(loop))
        return self._trip_counts[loop]

    def _while(self, op: Op, incoming: Incoming, sums: Sums) -> None:
        """The reversed loop carries gradients: those of carried values, and the sums for outer ones."""
        slots = {slot.argument: slot for slot in ops.loop_slots(op)}
        first = dict(sums.grads)
        for slot, grad in zip(slots.values(), incoming, strict=True):
            if grad and slot.result in self.aliases:
                sums.add(slot.initial, grad)
                first.update(sums.grads)
            elif grad:
                first[slot.argument] = grad
        count = self._trip_count(op)
        carried = self._carried.setdefault(op, {})
        wanted = dict.fromkeys([*carried, *(argument for argument in slots if argument in first)], True)
        known_mirrors, body = len(self.mirrors), None
        while True:
            for value, sure in wanted.items():
                wanted[value] = sure and carried.get(value, True) and value in first and first[value].is_sure
            if body is not None and wanted == carried:
                break
            carried.update(wanted)
            del self.mirrors[known_mirrors:]
            body, last = self._reversed_body(op, count, carried, sums)
            wanted = {value: value in last and last[value].is_sure for value in [*carried, *last]}

        initial = []
        for value, sure in carried.items():
            initial += pack(first.get(value), slots[value].result if value in slots else value, sure)
            with open_scope(body, self.scope.recording).entered():
                body.yields += pack(last.get(value), value, sure)
        results = iter(current_scope().emit(ops.while_op, [count, TRUE, *initial], blocks=[body]).results)
        totals = {value: unpack(results, sure) for value, sure in carried.items()}
        if runs_at_least_once(op):
            totals.update({value: Cotangent(totals[value].value) for value in last if last[value].is_sure})
        sums.grads.update({value: total for value, total in totals.items() if value not in slots})
        for value, total in totals.items():
            if value in slots:
                sums.add(slots[value].initial, total)

    def _reversed_body(
        self, op: Op, count: Value, carried: dict[Value, bool], sums: Sums
    ) -> tuple[Block, dict[Value, Cotangent]]:
        """One trip back, on the assumption that `carried` is right, and the gradients that it ends with."""
        with nested_scope().entered() as scope:
            body = scope.block
            body.add_argument(INDEX)
            body.yields = [TRUE]
            grads = {}
            for value, sure in carried.items():
                grads[value] = unpack(map(body.add_argument, cotangents.carried_types(value, sure)), sure)
            seeds = [(slot.updated, grads.pop(slot.argument, None)) for slot in ops.loop_slots(op)]
            mirror = Mirror(op, op.blocks[0], body, self.enclosing, count)
            self._sweep_block(mirror, seeds, sums.with_grads(grads))
            for argument in mirror.forward.arguments:
                if argument in self.watchers and argument in grads:
                    grads[argument] = cotangents.fitted(self.watchers[argument](grads[argument]), argument)
        return body, grads
