"""The memory behind a traced array, and what is known of who else may share it."""

from __future__ import annotations

from collections.abc import Hashable
from typing import TYPE_CHECKING, NamedTuple
from weakref import WeakKeyDictionary

from dy2st.runtime.ir import Value
from dy2st.runtime.ops.primitive import NotTraceable

if TYPE_CHECKING:
    from dy2st.runtime.tracing.scope import Scope


class Link(NamedTuple):
    """Two storages hold separate values in the program, but may be one memory in Python."""

    # The places that split them. Tracing again with those places told to keep references is exact.
    sites: frozenset[Hashable]
    # If they do share memory, they are the same array, not just overlapping views.
    whole: bool

    def then(self, other: Link) -> Link:
        return Link(self.sites | other.sites, self.whole and other.whole)


class Layout(NamedTuple):
    """How NumPy would arrange an array in memory. The program itself holds every array in C order."""

    # The axes from slowest to fastest. Empty for C order, and None if it cannot be told while recording.
    order: tuple[int, ...] | None
    # The elements surely fill one block of memory, and run forwards.
    is_dense: bool


C_ORDER, UNKNOWN_LAYOUT = Layout((), is_dense=True), Layout(None, is_dense=False)


class AliasHazard(NotTraceable):
    """A write to one storage could have been seen through another."""

    def __init__(self, link: Link) -> None:
        super().__init__(
            "an array is written in place, and whether another name shares it depends on the data"
        )
        self.link = link


class Storage:
    """A cell that holds a C-ordered array. A write gives the cell a new value in the current scope."""

    def __init__(
        self, value: Value, scope: Scope, *, outside: bool = False, layout: Layout = C_ORDER
    ) -> None:
        self.initial = value
        self.scope = scope
        # The caller can see this memory.
        self.outside = outside
        self.layout = layout
        self.writeable = True
        self.was_read = False
        self.was_written = False
        self.was_linked = False
        # Weak, so that arrays which the traced code has dropped cost nothing.
        self.links: WeakKeyDictionary[Storage, Link] = WeakKeyDictionary()
        # Set once a write elsewhere may have reached this memory.
        self.stale: Link | None = None
        # An int64 that is equal, at run time, for linked storages that are the same array.
        self.identity: Value | None = None

    def link(self, other: Storage, link: Link) -> None:
        if other is not self:
            self.was_linked = other.was_linked = True
            known = self.links.get(other)
            self.links[other] = other.links[self] = known.then(link) if known else link

    def inherit(self, source: Storage, link: Link) -> None:
        """This storage may be `source`, and so may share whatever that shares."""
        for other, further in list(source.links.items()):
            self.link(other, link.then(further))
        self.link(source, link)

    def note_read(self) -> None:
        if self.stale is not None:
            raise AliasHazard(self.stale)
        self.was_read = True

    def note_write(self) -> None:
        self.note_read()
        self.was_written = True
        self.scope.recording.links_mattered |= self.was_linked
        for other, link in list(self.links.items()):
            other.spoil(link)

    def spoil(self, link: Link) -> None:
        if self.outside:
            raise AliasHazard(link)
        if self.stale is None:
            self.stale = link
            self.scope.recording.spoiled.append(self)
