"""Where paths meet, each path's value is described by a template, and the templates are joined."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from functools import reduce
from typing import Any

import numpy as np

from dy2st.capture import tensor_values
from dy2st.capture.inputs import holds_numbers
from dy2st.capture.session import current, refuse
from dy2st.capture.state import Contents, is_mutable, wrapped_holders
from dy2st.capture.templates import (
    SIMPLIFY_IT,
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
    assemble_hashed,
    assemble_holder,
    assemble_long_tuple,
    take_apart,
)
from dy2st.capture.values import (
    ABSENT,
    NUMBERS,
    Choice,
    Run,
)
from dy2st.capture.views import collapsed_path
from dy2st.jst import NO_VALUE
from dy2st.runtime.ir import INDEX, ArrayType, Value
from dy2st.runtime.ir import join as join_types
from dy2st.runtime.records import dataclass, field, replace
from dy2st.runtime.tracing import Scope, TracedArray, TracedNumber, TracedScalar
from dy2st.runtime.tracing.layout import joined_layout, view_layout
from dy2st.runtime.tracing.number import DTYPES

MOST_ALTERNATIVES = 32
# A view that has taken the same step more often than this will not settle.
MOST_REPEATS = 3
# A value that can be a tuple of more lengths than this is taken to be one that grows.
MOST_TUPLE_LENGTHS = 4


@dataclass
class Meeting:
    """A place where paths meet: the end of a branch, the head of a loop, or an item of a Run."""

    site: Hashable
    # Values that this scope can see existed before the paths parted.
    scope: Scope
    # The containers and instances that existed then, by id. They keep their identity.
    holders: dict[int, Any]
    # Items of a Run outlive any scope, so they keep no traced value as a Known.
    for_items: bool = False
    # Arrays that the scope can see pass by reference, whatever the site.
    keeps_references: bool = False
    _fresh: set[int] = field(default_factory=set)
    _enclosing: list[int] = field(default_factory=list)

    def items(self) -> Meeting:
        return Meeting(self.site, current().recording.root, {}, for_items=True)

    def describe_all(self, values: Sequence[Any]) -> list[Template]:
        """Describe the values that one path leaves."""
        self._fresh, frozen = set(), len(current().frozen)
        templates = [self.describe(value) for value in values]
        # An object may have been frozen after its first name was described.
        return templates if len(current().frozen) == frozen else self.describe_all(values)

    def describe(self, value: Any) -> Template:
        if value is NO_VALUE:
            return Unread()
        if type(value) is Choice:
            fresh, members = set(self._fresh), []
            for alternative in value.alternatives:
                others, self._fresh = self._fresh, set(fresh)
                members.append(self.describe(alternative))
                self._fresh |= others
            if self._sees(value) and all(type(member) is Known for member in members):
                return Known(value)
            return reduce(self.join, members)
        if type(value) is Contents and value.values and type(run := value.values[0]) is Run:
            return Repeated(run.item, self.describe(run.length))
        if self._sees(value):
            # A closure, say, keeps the very objects that another name would get copies of.
            for holder in wrapped_holders(value):
                if id(holder) not in self.holders:
                    self._note_name(holder)
            return Known(value)
        return self.opened(value)

    def _note_name(self, holder: Any) -> None:
        """Each name of a new object gets a copy of it, which is sound for as long as none of them changes."""
        if self.for_items or id(holder) in self._fresh:
            current().frozen[id(holder)] = holder
        self._fresh.add(id(holder))

    def _sees(self, value: Any) -> bool:
        """Whether this very object means the same after the paths have met."""
        if isinstance(value, TracedNumber | Choice):
            return not self.for_items and self.scope.sees(
                value.tag if isinstance(value, Choice) else value.value
            )
        if isinstance(value, TracedArray):
            needed = (*value.operands, *filter(None, [value.identity]))
            is_older = value.scope.block in self.scope.visible and all(map(self.scope.sees, needed))
            return not self.for_items and is_older
        if tensor_values.is_tensor(value):
            is_older = value._home is None or value._home.block in self.scope.visible
            return is_older and all(map(self._sees, tensor_values.take_apart(value)[1]))
        if type(value) in NUMBERS or isinstance(value, np.generic):
            return not self.for_items
        return id(value) in self.holders or take_apart(value) is None

    def _sees_storage(self, array: TracedArray) -> bool:
        return array.storage.scope.block in self.scope.visible

    def opened(self, value: Any) -> Template:
        """The template of all values like this one."""
        kind = type(value)
        if isinstance(value, TracedNumber) or (kind in NUMBERS and (kind is not int or abs(value) < 2**63)):
            return Scalar(DTYPES[getattr(value, "python_type", kind)], is_python=True)
        if isinstance(value, TracedArray) and not value.is_scalar:
            is_exact = self.keeps_references or self.site in current().plan.exact_sites
            if is_exact and self._sees_storage(value):
                if (path := collapsed_path(value)) is not None:
                    return Viewed(value.storage, path, (INDEX,) * path[0].operand_count)
                if any(value.path.count(step) > MOST_REPEATS for step in value.path if step.name == "index"):
                    refuse("a view takes a new form on each trip of a loop", SIMPLIFY_IT)
                return Viewed(value.storage, value.path, tuple(x.type for x in value.operands))
            layout = view_layout(value)
            is_turned = bool(layout.order) and not self.for_items and current().plan.turns_arrays
            # A write to an outside array makes us trace again by reference, which checks it there.
            return Copied(value.type, layout, value.writeable or value.storage.outside, is_turned)
        if isinstance(value, TracedArray | np.generic) and holds_numbers(value.dtype):
            return Scalar(value.dtype, is_python=False)
        if tensor_values.is_tensor(value) and self.site in current().plan.exact_sites and self._sees(value):
            return Known(value)
        if kind is Choice:
            return reduce(self.join, [self.describe(alternative) for alternative in value.alternatives])
        parts = None if id(value) in self.holders else take_apart(value)
        if parts is None:
            return Known(value)
        if is_mutable(value):
            self._note_name(value)
        is_frozen = is_mutable(value) and id(value) in current().frozen
        if id(value) in self._enclosing:
            refuse(f"a {kind.__name__} that depends on the data contains itself", SIMPLIFY_IT)
        self._enclosing.append(id(value))
        described = tuple(map(self.describe, parts[2]))
        self._enclosing.pop()
        return Node(parts[0], parts[1], described, is_frozen)

    def join(self, a: Template, b: Template) -> Template:
        if a == b or type(b) is Unread:
            return a
        if type(a) is Unread:
            return b
        members = list(self.members(a))
        for new in self.members(b):
            for position, member in enumerate(members):
                if (joined := self.join_alike(member, new)) is not None:
                    members[position] = joined
                    break
            else:
                members.append(new)
        opened = [self.opened(m.value) if type(m) is Known and type(m.value) is tuple else m for m in members]
        if sum(map(_is_tuple, opened)) > MOST_TUPLE_LENGTHS:
            others = [member for member, own in zip(members, opened, strict=True) if not _is_tuple(own)]
            growing: list[Template] = [_of_any_length(own) for own in opened if _is_tuple(own)]
            members = [*others, reduce(self.join, growing)]
        if len(members) > MOST_ALTERNATIVES:
            refuse(f"a value can take more than {MOST_ALTERNATIVES} different forms", SIMPLIFY_IT)
        return members[0] if len(members) == 1 else Either(self._sharing_holes(members))

    def _sharing_holes(self, members: list[Template]) -> tuple[Template, ...]:
        """A Python float and an np.float64 then share one hole, and code that uses either is the same."""
        opened = [self.opened(m.value) if type(m) is Known and _is_scalar(m.value) else m for m in members]
        dtypes = [own.dtype for own in opened if type(own) is Scalar]
        pairs = zip(members, opened, strict=True)
        return tuple(own if type(own) is Scalar and dtypes.count(own.dtype) > 1 else m for m, own in pairs)

    def members(self, template: Template) -> tuple[Template, ...]:
        if type(template) is Known and type(template.value) is Choice:
            template = self.opened(template.value)
        return template.members if type(template) is Either else (template,)

    def join_alike(self, a: Template, b: Template) -> Template | None:
        """One template for both, or None if they can only be alternatives."""
        if a == b:
            return a
        a, b = (self.opened(t.value) if type(t) is Known else t for t in (a, b))
        if a == b:
            return a
        if type(a) is Copied and type(b) is Copied and a.writeable == b.writeable:
            type_ = join_types(a.type, b.type)
            if isinstance(type_, ArrayType):
                layout = joined_layout(a.layout, b.layout)
                return Copied(type_, layout, a.writeable, a.is_turned and b.is_turned and bool(layout.order))
        if _is_tuple(a) and _is_tuple(b) and (a == _of_any_length(a) or b == _of_any_length(b)):
            a, b = _of_any_length(a), _of_any_length(b)
        if type(a) is Node and type(b) is Node and a.assemble is b.assemble:
            if _kind_held(a) in (object, dict) and a.form != b.form:
                keys = _all_keys(a, b)
                a, b = _with_keys(a, keys), _with_keys(b, keys)
            if a.form == b.form and len(a.parts) == len(b.parts):
                parts = tuple(map(self.join, a.parts, b.parts))
                if a.assemble is assemble_hashed and type(parts[0]) is Either:
                    refuse("the data decides which keys a dict or set starts from", SIMPLIFY_IT, final=True)
                return replace(a, parts=parts, is_frozen=a.is_frozen or b.is_frozen)
        if _kind_held(a) is list and _kind_held(b) is list:
            first, second = self.repeated(a), self.repeated(b)
            return Repeated(
                self.items().join(first.item, second.item), self.join(first.length, second.length)
            )
        if any(type(node) is Node and node.assemble is assemble_hashed for node in (a, b)):
            refuse(
                "the data decides both the keys of a dict or set and where it is made",
                SIMPLIFY_IT,
                final=True,
            )
        if _kind_held(a) is not None:
            refuse("the members of a set depend on the data", "Keep a flag for each one in an array.")
        return None

    def repeated(self, contents: Template) -> Repeated:
        if type(contents) is Repeated:
            return contents
        assert type(contents) is Node
        items = self.items()
        nothing: Template = Unread()
        return Repeated(
            reduce(items.join, map(items.loosened, contents.parts), nothing), Known(len(contents.parts))
        )

    def loosened(self, template: Template) -> Template:
        """The template as this meeting would have described its values."""
        if type(template) is Known:
            return self.describe_all([template.value])[0]
        if type(template) is Viewed and template.storage.scope.block not in self.scope.visible:
            operands = [Value(INDEX) for step in template.path for _ in range(step.operand_count)]
            return self.opened(TracedArray(template.storage, template.path, operands))
        if type(template) is Copied:
            return replace(template, is_turned=False)
        if type(template) is Either:
            return reduce(self.join, map(self.loosened, template.members))
        if type(template) is Node:
            parts = tuple(map(self.loosened, template.parts))
            return replace(template, parts=parts, is_frozen=template.assemble is assemble_holder)
        return template


def _kind_held(template: Template) -> Any:
    if type(template) is Repeated:
        return list
    return template.form[0] if type(template) is Node and template.assemble is assemble_contents else None


def _all_keys(a: Node, b: Node) -> tuple[Known, ...]:
    """The keys of both. For dicts, in an order that agrees with each."""
    (kind, first), (_, second) = a.form, b.form
    if kind is object:
        return tuple(dict.fromkeys((*first, *second)))
    current().has_gaps = True
    keys, pending = [], list(second)
    for key in first:
        if key in pending:
            position = pending.index(key)
            keys += pending[:position]
            del pending[: position + 1]
        keys.append(key)
    keys += pending
    if len({key.value for key in keys}) < len(keys):
        refuse("the order of a dict's keys depends on the data", "Set every key before the branch or loop.")
    return tuple(keys)


def _with_keys(node: Node, keys: tuple[Known, ...]) -> Node:
    """An attribute or a key that only one path sets is ABSENT on the other."""
    kind, own = node.form
    parts = dict(zip(own, node.parts, strict=True))
    return Node(assemble_contents, (kind, keys), tuple(parts.get(key, Known(ABSENT)) for key in keys))


def _is_scalar(value: Any) -> bool:
    return type(value) in NUMBERS or isinstance(value, np.generic | TracedNumber | TracedScalar)


def _is_tuple(template: Template) -> bool:
    return type(template) is Node and (template.form is tuple or template.assemble is assemble_long_tuple)


def _of_any_length(node: Any) -> Node:
    if node.form is not tuple:
        return node  # type: ignore[no-any-return]
    return Node(assemble_long_tuple, None, (Node(assemble_contents, (list, ()), node.parts),))
