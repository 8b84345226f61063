"""Loops: as one op of the graph where that is possible and worthwhile, and otherwise trip by trip."""

from __future__ import annotations

from collections.abc import Callable, Container, Hashable, Iterator
from typing import Any

import numpy as np

from dy2st.capture import branches, hashed, iteration
from dy2st.capture.errors import Refusal
from dy2st.capture.meetings import Meeting
from dy2st.capture.session import current, refuse
from dy2st.capture.slots import Rebuilder, Sharing, Slot
from dy2st.capture.state import State, is_mutable
from dy2st.capture.templates import SIMPLIFY_IT, Copied, Either, Known, Node, Scalar, Template
from dy2st.capture.values import Choice
from dy2st.jst import UndefinedVar, Variables
from dy2st.jst.graph_path import Thunk
from dy2st.runtime import ops
from dy2st.runtime.ir import INDEX, Block, Op, Value, constant
from dy2st.runtime.records import dataclass, field
from dy2st.runtime.tracing import AliasHazard, LoopScope, Scope, TracedNumber, current_scope, value_of

# A loop of fewer trips is always unrolled. One of up to FEW_TRIPS is, if that makes a better graph.
FEWEST_STAGED_TRIPS = 3
FEW_TRIPS = 256
# After a refusal the shortest loops are unrolled first: that often suffices, and keeps the graph small.
UNROLLING_STEPS = (8, FEW_TRIPS)
MOST_UNROLLED_TRIPS = 20_000
MOST_WIDENINGS = 12


@dataclass(eq=False)
class Staging:
    """A loop that is being traced as a loop of the graph."""

    site: Hashable
    count: Any  # None for a `while`
    # Python could run it instead: nothing that decides its first trip depends on the data.
    is_optional: bool
    block: Block | None = None
    unroll: bool = False
    # Where the loop stands, and the containers and instances that are older than it.
    scope: Scope = field(default_factory=current_scope)
    holders: Container[int] = ()


def while_loop(condition_fn: Thunk, body_fn: Thunk, variables: Variables | None) -> None:
    site, trips = _site(body_fn), 0
    # The graph's loop tests at the end of a trip, so it also carries what the test assigns.
    assigned_by_test: set[str] = _Names()

    def test() -> Any:
        before = variables.get() if variables else ()
        result = branches.truth(condition_fn())
        if variables:
            pairs = zip(variables.names, before, variables.get(), strict=True)
            assigned_by_test.update(name for name, old, new in pairs if old is not new)
        return result

    def trip(_: Any) -> Any:
        body_fn()
        return test()

    while (enter := test()) is not False:
        is_due = enter is not True or trips in (current().plan.unroll_up_to, FEW_TRIPS)
        staging = Staging(site, None, is_optional=enter is True)
        if is_due and _try_staging(
            staging, enter, trip, variables, assigned_by_test, may_be_constant=not trips
        ):
            return
        count_trip()
        trips += 1
        body_fn()


class _Names(set[str]):
    """Not a plain set, which the loop's closure would expose as state to carry."""


def for_loop(
    iterable: Any,
    body_fn: Callable[[Any], Any],
    variables: Variables | None = None,
    until: Thunk | None = None,
) -> None:
    cursor = iteration.iterate(iterable)
    if type(cursor) is iteration.LazyGenerator and cursor.is_unstarted:
        cursor.push(body_fn, variables, until)
        return
    span = cursor.remaining_span()
    if span is not None and _stage_span(span, body_fn, variables, until):
        cursor.finish(exhausted=until is None)
        return
    _unroll(cursor, body_fn, variables, until)


def _unroll(
    cursor: iteration.Cursor, body_fn: Callable[[Any], Any], variables: Variables | None, until: Thunk | None
) -> None:
    stopped: Any = False
    has_looked_ahead = False
    for item in cursor:
        count_trip()
        has_looked_ahead |= stopped is not False
        if stopped is False:
            body_fn(item)
        else:
            branches.branch(stopped, lambda: None, lambda: body_fn(item), variables)  # noqa: B023
        stopped = until is not None and branches.truth(until())
        if stopped is True:
            break
        if stopped is not False and not cursor.can_look_ahead():
            branches.branch(
                stopped, lambda: None, lambda: _go_on(cursor, body_fn, variables, until), variables
            )
            break
    if has_looked_ahead or not isinstance(stopped, bool):
        cursor.finish(exhausted=False)


def _go_on(cursor: iteration.Cursor, *loop: Any) -> None:
    """The remaining trips, on the path where the loop has not stopped. No other path takes items."""
    lent, scope = current().lent_cursors, current_scope()
    lent[scope] = []
    try:
        _unroll(cursor, *loop)
    finally:
        for advanced in lent.pop(scope):
            advanced.finish(exhausted=False)


def _stage_span(
    span: iteration.Span, body_fn: Callable[[Any], Any], variables: Variables | None, until: Thunk | None
) -> bool:
    count = span.length()
    is_fixed = isinstance(count, int)
    if is_fixed and (count < FEWEST_STAGED_TRIPS or count <= current().plan.unroll_up_to):
        return False

    def trip(position: Any) -> Any:
        before = span.version()
        body_fn(span.at(position))
        if span.version() != before:
            refuse("a list changes while a loop runs over it", "Loop over a copy of it, or use `while`.")
        return until is None or branches.negate(until())

    staging = Staging(_site(body_fn), count, is_optional=is_fixed)
    return _try_staging(
        staging, True, trip, variables, set(), may_be_constant=is_fixed and count <= FEW_TRIPS
    )


def _site(body_fn: Callable[..., Any]) -> Hashable:
    return current().site(), getattr(body_fn, "__code__", None)


def count_trip() -> None:
    capture = current()
    capture.unrolled_trips += 1
    if capture.unrolled_trips > MOST_UNROLLED_TRIPS:
        refuse(
            f"loops that cannot stay loops of the graph take more than {MOST_UNROLLED_TRIPS:,} trips",
            "Keep the loop's data in arrays, and loop over a `range`.",
            final=True,
        )


def prefer_constant(number: Any, most_trips: int = FEW_TRIPS) -> None:
    """If unrolling a short loop would make this traced number a constant, unroll that loop."""
    stagings = {staging.block: staging for staging in current().stagings}
    needed = []
    for value in _origins(value_of(number)):
        staging = stagings.get(value.block)
        is_short = staging and isinstance(staging.count, int) and staging.count <= most_trips
        if staging is None or not is_short or value.op is not None or value.ndim:
            return
        needed.append(staging)
    if needed:
        outermost = min(needed, key=current().stagings.index)
        outermost.unroll = True
        refuse("a loop's counter picks from Python objects")


def _origins(value: Value) -> Iterator[Value]:
    """The values that `value` is computed from by arithmetic on scalars."""
    pending, seen = [value], {value}
    while pending:
        value = pending.pop()
        if value.op is not None and not value.op.blocks and all(x.type[0] == () for x in value.op.operands):
            pending += [operand for operand in value.op.operands if operand not in seen]
            seen.update(value.op.operands)
        elif value.constant is None:
            yield value


def _try_staging(
    staging: Staging,
    enter: Any,
    trip: Callable[[Any], Any],
    variables: Variables | None,
    also_live: set[str],
    *,
    may_be_constant: bool,
) -> bool:
    """Stage the loop, or leave everything as it was and tell the caller to unroll it."""
    capture = current()
    if staging.is_optional and staging.site in capture.plan.unrolled_sites:
        return False
    with hashed.snapshot([trip], variables) as state:
        return _stage(_Loop(staging, trip, state, also_live), enter, may_be_constant=may_be_constant)


def _stage(loop: _Loop, enter: Any, *, may_be_constant: bool) -> bool:
    capture, staging = current(), loop.staging
    staging.holders = loop.state.holders
    capture.stagings.append(staging)
    try:
        loop.widen()
    except Refusal as refusal:
        is_for_outer = any(outer.unroll for outer in capture.stagings[:-1])
        too_long = isinstance(staging.count, int) and staging.count > MOST_UNROLLED_TRIPS
        if not staging.is_optional or refusal.final or is_for_outer or too_long:
            raise
        capture.ending = None
        capture.plan.unrolled_sites.add(staging.site)
        loop.forget_trip()
        return False
    finally:
        capture.stagings.pop()
    if staging.is_optional and may_be_constant and loop.is_pure_python():
        loop.forget_trip()
        return False
    capture.staged_by_choice |= staging.is_optional
    loop.emit(enter)
    return True


class _Loop:
    """Traces the body until the templates of what it carries stop widening."""

    def __init__(
        self, staging: Staging, trip: Callable[[Any], Any], state: State, also_live: set[str]
    ) -> None:
        self.staging, self.trip, self.state, self.also_live = staging, trip, state, also_live
        self.scope = current_scope()
        self.meeting = Meeting(current().site(), self.scope, state.holders)
        self.templates: dict[Any, Template] = {}
        self.spoiled = len(current().recording.spoiled)
        self.frozen = len(current().frozen)
        self.again: Any = False
        self.initial: list[Slot] = []
        self.updated: list[Slot] = []
        self.body = LoopScope(self.scope)
        self.sharing = Sharing(self.meeting)
        self._guess()

    def _hint_key(self, name: str) -> tuple[Hashable, str, Template | None]:
        value = self.state.before(name)
        return self.staging.site, name, self.meeting.opened(value) if not _is_compound(value) else None

    def _guess(self) -> None:
        """Start wide, or nested loops would be traced a number of times that is exponential in depth."""
        for name in self.state.named().keys() - self.state.dead:
            key = self._hint_key(name)
            *_, at_entry = key
            guess = current().loop_hints.get(key, at_entry if type(at_entry) in (Scalar, Either) else None)
            if guess is not None and at_entry is not None:
                self.templates[name] = self.meeting.join(Known(self.state.before(name)), guess)
        self.templates = {name: self.templates[name] for name in self.state.named() if name in self.templates}

    def forget_trip(self) -> None:
        self.state.undo()
        current().recording.unspoil(self.spoiled)
        while len(current().frozen) > self.frozen:
            current().frozen.popitem()

    def widen(self) -> None:
        for _ in range(MOST_WIDENINGS):
            unsettled = self._trace_trip()
            if unsettled is None:
                self._remember_hints()
                return
            current().recording.unspoil(self.spoiled)
        refuse(f"{unsettled} takes a new form on each trip of this loop", SIMPLIFY_IT)

    def _trace_trip(self) -> str | None:
        """Trace one trip. Gives None if it settled, and otherwise names something that has not."""
        state, meeting, templates = self.state, self.meeting, self.templates
        if self.sharing.is_new:
            before = [state.before(key) for key in templates]
            joined = map(meeting.join, templates.values(), meeting.describe_all(before))
            templates.update(zip(templates, joined, strict=True))
            self.initial = branches.flatten_all(meeting, list(templates.values()), before)
            self.sharing.add_path(self.initial)
        body = self.body = LoopScope(self.scope)
        self.staging.block = body.block
        head = Rebuilder([body.carry(type) for template in templates.values() for type in template.types])

        def run() -> Any:
            state.assign({key: head.next(template) for key, template in templates.items()})
            self.sharing.apply(head.made)
            return self.trip(TracedNumber(body.trip))

        questions = current().recording.sharing_questions
        finished, again = branches.run_nested(body, run)
        state.dead -= self.also_live
        left = state.undo()
        if not finished:
            self.again, self.updated = False, [Slot(None)] * len(self.initial)
            return None
        keys = list({**templates, **left})
        values = [left[key] if key in left else state.before(key) for key in keys]
        starts = meeting.describe_all([state.before(key) for key in keys])
        with body.entered():
            ends = meeting.describe_all(values)
            widened = {
                key: meeting.join(templates.get(key, start), end)
                for key, start, end in zip(keys, starts, ends, strict=True)
            }
            for key, start in zip(keys, starts, strict=True):
                # A Run or a Choice can keep its form while what fills its holes changes.
                is_newly_carried = key not in templates and widened[key].types
                if is_newly_carried or widened[key] != templates.get(key, start):
                    self.templates, self.sharing = widened, Sharing(meeting)
                    return state.label(key)
            self.again = again
            self.updated = branches.flatten_all(meeting, list(templates.values()), values[: len(templates)])
        return self._settle_sharing(head, was_asked=current().recording.sharing_questions > questions)

    def _settle_sharing(self, head: Rebuilder, *, was_asked: bool) -> str | None:
        """A write in one trip must not be able to reach what a later trip reads under another name."""
        for storage in self.body.at_entry:
            if storage.stale is not None:
                raise AliasHazard(storage.stale)
        news = False
        while self.sharing.add_path(self.updated):
            news = True
            self.sharing.apply(head.made)
        # The trip was traced without those links. That matters to writes, to `is`, and to merged arrays.
        carried = {storage for made in head.made for storage in made}
        left = (source.storage for slot in self.updated for source in slot.sources)
        merged = any(storage not in carried and not carried.isdisjoint(storage.links) for storage in left)
        wrote = self.body.written or any(op.primitive is ops.update for op in self.body.block.walk())
        return "which arrays share memory" if news and (wrote or merged or was_asked) else None

    def _remember_hints(self) -> None:
        for name, template in self.templates.items():
            if isinstance(name, str) and _is_closed(template):
                current().loop_hints[self._hint_key(name)] = template

    def is_pure_python(self) -> bool:
        """Whether the loop only computes with Python numbers that are known already."""
        block = self.body.block
        values = [slot.value for slot in self.initial if slot.value is not None]
        return (
            not self.body.at_entry
            and not block.outer_values()
            and all(value.constant is not None or _is_constant_list(value) for value in values)
            and all(_is_python_level(op) for op in block.walk())
        )

    def emit(self, enter: Any) -> None:
        count = self.staging.count
        initial, updated = ([slot.value for slot in slots] for slots in (self.initial, self.updated))
        carried = self.body.block.arguments[1:]
        with self.body.entered():
            again = value_of(self.again)
        limit = None if count is None else value_of(count)
        results = self.body.finish(limit, value_of(enter), initial, again, updated)
        if enter is True and (count is None or isinstance(count, int)):
            trips = count if self.again is True else None
            facts = zip(results, initial, carried, updated, strict=True)
            results = [_final_value(*fact, trips) for fact in facts]
        end = Rebuilder(results)
        self.state.assign({key: end.next(template) for key, template in self.templates.items()})
        self.sharing.apply(end.made)


def _final_value(
    result: Value, first: Value | None, carried: Value, later: Value | None, trips: int | None
) -> Value:
    """After a loop that surely runs, a tag or a count is often known without running it."""
    if later is None or carried.type[0] != ():
        return result
    if later.constant is not None:
        return later
    if trips is None or first is None or first.constant is None or carried.type != INDEX:
        return result
    step = 0
    while (
        later.op is not None
        and later.op.primitive is ops.exact_add
        and later.op.operands[1].constant is not None
    ):
        step += int(later.op.operands[1].constant)
        later = later.op.operands[0]
    total = int(first.constant) + trips * step
    return constant(total, np.int64) if later is carried and abs(total) < 2**63 else result


def _is_compound(value: Any) -> bool:
    if type(value) is Choice:
        return any(map(_is_compound, value.alternatives))
    return isinstance(value, tuple) or is_mutable(value)


def _is_closed(template: Template) -> bool:
    """Whether it refers to no object of one particular trace."""
    if type(template) is Known:
        return template.value is None or type(template.value) is UndefinedVar
    if type(template) is Either:
        return all(map(_is_closed, template.members))
    if type(template) is Node:
        return all(map(_is_closed, template.parts))
    return isinstance(template, Scalar | Copied)


def _is_constant_list(value: Value) -> bool:
    op = value.op
    return (
        op is not None and op.primitive is ops.list_new and all(x.constant is not None for x in op.operands)
    )


def _is_python_level(op: Op) -> bool:
    types: list[Any] = [getattr(result.type, "item", result.type) for result in op.results]
    return op.primitive is not ops.while_op and not op.has_effect() and all(not type.shape for type in types)
