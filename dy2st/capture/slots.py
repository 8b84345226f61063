"""Fill a template's holes from a Python value, and make a Python value from filled holes."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from dy2st.capture.meetings import Meeting
from dy2st.capture.session import current
from dy2st.capture.state import Contents
from dy2st.capture.templates import (
    Copied,
    Either,
    Known,
    Node,
    Repeated,
    Scalar,
    Template,
    Unread,
    Viewed,
    assemble_contents,
    assemble_long_tuple,
    take_apart,
)
from dy2st.capture.tensor_values import is_whole
from dy2st.capture.values import ABSENT, Choice, Run, run_of
from dy2st.capture.views import collapsed_operands
from dy2st.jst import NO_VALUE
from dy2st.runtime import ops
from dy2st.runtime.ir import BOOL, INDEX, Value, constant
from dy2st.runtime.tracing import (
    Link,
    LoopScope,
    Scope,
    Storage,
    TracedArray,
    TracedNumber,
    current_scope,
    emit_if,
    value_of,
    wrap,
)
from dy2st.runtime.tracing.layout import inverse


class Source(NamedTuple):
    storage: Storage
    whole: bool


class Slot(NamedTuple):
    """What fills one hole: a value, or None on a path that has none, and the memory it was copied from."""

    value: Value | None
    sources: tuple[Source, ...] = ()


EMPTY = Slot(None)
MOST_LINKS_BY_DEFAULT = 16


def identity_of(made: Storage | TracedArray) -> Value:
    """Tells a whole array, given by its storage, or a view from every other ndarray object."""
    if made.identity is None:
        made.identity = _new_identity(made.scope)
    return made.identity


def _new_identity(scope: Scope) -> Value:
    trip, fresh = scope.trip_identity(), current().recording.fresh_identity()
    return fresh if trip.constant is not None else scope.emit(ops.add, [trip, fresh]).result


def identity_of_object(holder: Any) -> Value:
    """The same for all the copies that Runs make of a container or an instance."""
    capture = current()
    if id(holder) not in capture.identities:
        loops = (staging.scope for staging in capture.stagings if id(holder) in staging.holders)
        capture.identities[id(holder)] = _new_identity(trip_of(next(loops, current_scope()))), holder
    return capture.identities[id(holder)][0]


def trip_of(scope: Scope) -> Scope:
    """The body of the innermost loop, or else the root."""
    while scope.parent is not None and not isinstance(scope, LoopScope):
        scope = scope.parent
    return scope


def flatten(meeting: Meeting, template: Template, value: Any) -> list[Slot]:
    if not template.types:
        return []
    if value is NO_VALUE:
        return [EMPTY] * len(template.types)
    if type(value) is Choice:
        return _flatten_choice(meeting, template, value, current().facts.possible(value))
    match template:
        case Scalar():
            return [Slot(value_of(value))]
        case Copied():
            whole = is_whole(value.path)
            identity = identity_of(value.storage if whole else value)
            held = _transposed(value.value, template.layout.order) if template.is_turned else value.value
            return [Slot(held, (Source(value.storage, whole),)), Slot(identity)]
        case Viewed():
            operands = (
                value.operands if template.path == value.path else collapsed_operands(value, template.path)
            )
            return [*map(Slot, operands), Slot(identity_of(value))]
        case Repeated():
            run = recast(meeting, value, template.item)
            run.holder.note_read()
            lists = [Slot(items, (Source(run.holder, whole=True),)) for items in run.lists]
            return flatten(meeting, template.length, run.length) + lists
        case Either():
            return _flatten_member(meeting, template, value)
    assert type(template) is Node
    parts = _parts_for(template, value)
    slots = [
        slot
        for part, item in zip(template.parts, parts, strict=True)
        for slot in flatten(meeting, part, item)
    ]
    return [*slots, Slot(identity_of_object(value))] if template.is_frozen else slots


def _transposed(value: Value, axes: tuple[int, ...] | None) -> Value:
    return current_scope().emit(ops.transpose, [value], {"axes": axes}).result


def _parts_for(template: Node, value: Any) -> Sequence[Any]:
    if template.assemble is assemble_contents and value.kind in (object, dict):
        fields = dict(zip(value.keys, value.values, strict=True))
        return [fields.get(key.value, ABSENT) for key in template.form[1]]
    if template.assemble is assemble_long_tuple and type(value) is tuple:
        return [Contents(list, (), value)]
    parts = take_apart(value)
    assert parts is not None
    return parts[2]


def _flatten_member(meeting: Meeting, either: Either, value: Any) -> list[Slot]:
    (own,) = meeting.describe_all([value])
    position = next(k for k, member in enumerate(either.members) if meeting.join_alike(member, own) == member)
    types, places = either.layout
    slots = [Slot(constant(position, np.int64))] + [EMPTY] * (len(types) - 1)
    for place, slot in zip(places[position], flatten(meeting, either.members[position], value), strict=True):
        slots[place] = slot
    return slots


def _flatten_choice(
    meeting: Meeting, template: Template, choice: Choice, possible: Sequence[int]
) -> list[Slot]:
    first, *others = possible
    if not others:
        return flatten(meeting, template, choice.alternatives[first])
    scope = current_scope()
    with scope.child().entered() as then:
        chosen = flatten(meeting, template, choice.alternatives[first])
    with scope.child().entered() as otherwise:
        rest = _flatten_choice(meeting, template, choice, others)
    test = scope.emit(ops.equal, [choice.tag, constant(first, np.int64)]).result
    slots = select(test, then, otherwise, chosen, rest)
    if (
        type(template) is Either
        and len(others) == 1
        and _holds(chosen[0], first)
        and _holds(rest[0], others[0])
    ):
        slots[0] = Slot(choice.tag)
    return slots


def _holds(slot: Slot, number: int) -> bool:
    return slot.value is not None and slot.value.constant is not None and bool(slot.value.constant == number)


def select(test: Value, then: Scope, otherwise: Scope, first: list[Slot], second: list[Slot]) -> list[Slot]:
    """Emit the branch between two scopes, with a result for each hole that needs one."""
    scope, facts = current_scope(), current().facts
    merged: list[Value | None] = []
    pairs: dict[int, tuple[Value | None, Value | None]] = {}
    for (a, _), (b, _) in zip(first, second, strict=True):
        only = a if b is None or a is b or _equal_constants(a, b) else b if a is None else None
        if a is not None and b is not None and only is None and a.type == BOOL and _both_constant(a, b):
            only = test if a.constant else facts.negation(test)
        if (a is not None or b is not None) and (only is None or not scope.sees(only)):
            pairs[len(merged)] = a, b
        merged.append(only)
    if pairs or then.block.ops or otherwise.block.ops or then.written or otherwise.written:
        for place, result in zip(pairs, emit_if(test, then, otherwise, list(pairs.values())), strict=True):
            merged[place] = result
            a, b = pairs[place]
            if a is not None and b is not None and not a.type[0] and _both_constant(a, b):
                facts.note_selected(test, result, a, b)
    return [Slot(value, a.sources + b.sources) for value, a, b in zip(merged, first, second, strict=True)]


def _both_constant(a: Value, b: Value) -> bool:
    return a.constant is not None and b.constant is not None


def _equal_constants(a: Value | None, b: Value | None) -> bool:
    if a is None or b is None or a.constant is None or b.constant is None:
        return False
    return a.type == b.type and a.constant.tobytes() == b.constant.tobytes()


class Rebuilder:
    """Makes Python values from filled holes, and remembers the storages that it made for each hole."""

    def __init__(self, values: Sequence[Value | None]) -> None:
        self.values = values
        self.made: list[list[Storage]] = [[] for _ in values]
        self._next = iter(range(len(values)))

    def next(self, template: Template) -> Any:
        return self._build(template, self._next)

    def _build(self, template: Template, holes: Iterator[int]) -> Any:
        scope = current_scope()
        if type(template) is Node:
            value = template.assemble(template.form, [self._build(part, holes) for part in template.parts])
            if template.is_frozen:
                current().frozen[id(value)] = value
                current().identities[id(value)] = self.values[next(holes)] or scope.filler(INDEX), value
            return value
        own = [next(holes) for _ in template.types]
        if type(template) is Either:
            return self._build_choice(template, own)
        values = [
            self.values[hole] or scope.filler(type) for hole, type in zip(own, template.types, strict=True)
        ]
        match template:
            case Unread():
                return NO_VALUE
            case Known():
                return template.value
            case Scalar():
                return TracedNumber.of(wrap(values[0])) if template.is_python else wrap(values[0])
            case Viewed():
                view = TracedArray(template.storage, template.path, values[:-1])
                view.identity = values[-1] if values else None
                return view
            case Copied():
                storage = Storage(values[0], scope, layout=template.layout)
                if template.is_turned:
                    storage.initial = _transposed(values[0], inverse(template.layout.order or ()))
                    current().turned.append(storage)
                storage.writeable, storage.identity = template.writeable, values[1]
                self.made[own[0]].append(storage)
                return TracedArray(storage)
        assert type(template) is Repeated
        split = len(template.length.types)
        length = self._build(template.length, iter(own))
        run = Run(template.item, tuple(values[split:]), length, new_holder())
        for hole in own[split:]:
            self.made[hole].append(run.holder)
        return Contents(list, (), (run,))

    def _build_choice(self, either: Either, holes: list[int]) -> Any:
        tag = self.values[holes[0]] or constant(0, np.int64)

        def member(position: int) -> Any:
            return self._build(either.members[position], (holes[k] for k in either.layout[1][position]))

        if tag.constant is not None:
            return member(int(tag.constant))
        return Choice(tag, tuple(map(member, range(len(either.members)))))


def new_holder() -> Storage:
    return Storage(constant(False), current_scope())


def item_values(meeting: Meeting, template: Template, item: Any, holder: Storage) -> list[Value]:
    values = []
    for slot, type in zip(flatten(meeting, template, item), template.types, strict=True):
        values.append(slot.value or current_scope().filler(type))
        for storage, whole in slot.sources:
            link = Link(frozenset([meeting.site]), whole)
            _note_overlap(holder, storage, link)
            holder.inherit(storage, link)
    return values


def _note_overlap(holder: Storage, storage: Storage, link: Link) -> None:
    """Items of one Run may overlap if the memory is there already, or if later trips may add it again."""
    scope = trip_of(current_scope())
    is_older = scope.parent is not None and storage.scope.block in scope.parent.visible
    earlier = holder.links.get(storage)
    if earlier or is_older:
        link = link.then(earlier or link)
        if not link.whole:
            holder.link(current().overlapping, link)


def _new_lists(template: Template, rows: Sequence[Sequence[Value]]) -> tuple[Value, ...]:
    emit, types = current_scope().emit, template.types
    return tuple(
        emit(ops.list_new, [row[k] for row in rows], {"item": types[k]}).result for k in range(len(types))
    )


def next_holder(run: Run) -> Storage:
    run.holder.note_read()
    holder = new_holder()
    holder.inherit(run.holder, Link(frozenset(), whole=True))
    return holder


def recast(meeting: Meeting, contents: Contents, template: Template) -> Run:
    """A list's contents as a Run with this template, which fits all of its items."""
    meeting, run = meeting.items(), run_of(list(contents.values))
    if run is None:
        holder = new_holder()
        meeting.describe_all(contents.values)
        rows = [item_values(meeting, template, item, holder) for item in contents.values]
        return Run(template, _new_lists(template, rows), len(rows), holder)
    if run.item == template:
        return run
    holder, empty = next_holder(run), _new_lists(template, [])
    body = LoopScope(current_scope())
    meeting.keeps_references = True  # Items that another site passed by reference must stay so.
    with body.entered():
        carried = [body.carry(items.type) for items in empty]
        row = item_values(meeting, template, item_at(run, body.trip), holder)
        longer = [body.emit(ops.list_append, pair).result for pair in zip(carried, row, strict=True)]
    lists = body.finish(value_of(run.length), constant(True), empty, constant(True), longer)
    return Run(template, tuple(lists), run.length, holder)


def item_at(run: Run, position: Value) -> Any:
    run.holder.note_read()
    emit = current_scope().emit
    rebuilder = Rebuilder([emit(ops.list_get, [items, position]).result for items in run.lists])
    item = rebuilder.next(run.item)
    for made in rebuilder.made:
        for storage in made:
            storage.inherit(run.holder, Link(frozenset([current().site()]), whole=True))
    return item


def _links_to_follow(storage: Storage) -> list[tuple[Storage, Link]]:
    """A long chain of merges would link every pair. Drop those links until they turn out to matter."""
    capture, links = current(), list(storage.links.items())
    if len(links) <= MOST_LINKS_BY_DEFAULT or capture.plan.keep_all_links:
        return links
    capture.dropped_links = True
    return [(other, link) for other, link in links if other.outside or other is capture.overlapping]


class Sharing:
    """Which holes may hold memory that an older storage, or another hole, holds too."""

    def __init__(self, meeting: Meeting) -> None:
        self.meeting = meeting
        self.links: dict[tuple[int, Storage | int], Link] = {}
        self.is_new = True

    def _note(self, hole: int, other: Storage | int, link: Link) -> bool:
        known = self.links.get((hole, other))
        self.links[hole, other] = known.then(link) if known else link
        return known is None or known.whole != self.links[hole, other].whole

    def add_path(self, slots: Sequence[Slot]) -> bool:
        """Take in what one path leaves in the holes, and tell whether any of it is news."""
        site, self.is_new = frozenset([self.meeting.site]), False
        holes_of: dict[Storage, list[tuple[int, bool]]] = {}
        for hole, slot in enumerate(slots):
            for storage, whole in slot.sources:
                holes_of.setdefault(storage, []).append((hole, whole))
        news = False
        for storage, holes in holes_of.items():
            links = _links_to_follow(storage)
            for hole, whole in holes:
                direct = Link(site, whole)
                for other, link in [
                    (storage, direct),
                    *((s, direct.then(k)) for s, k in links),
                ]:
                    if other.scope.block in self.meeting.scope.visible:
                        news |= self._note(hole, other, link)
                    for twin, twin_whole in holes_of.get(other, ()):
                        if twin < hole:
                            news |= self._note(hole, twin, link.then(Link(site, twin_whole)))
        return news

    def apply(self, made: Sequence[Sequence[Storage]]) -> None:
        for (hole, other), link in self.links.items():
            for storage in made[hole]:
                for linked in made[other] if isinstance(other, int) else [other]:
                    storage.link(linked, link)
