"""The programs of one function, and the guards that choose among them."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any, NamedTuple

from dy2st.runtime.records import dataclass

if TYPE_CHECKING:
    from dy2st.capture.errors import Reason
    from dy2st.capture.guards import Guards
    from dy2st.capture.reruns import Provision
    from dy2st.runtime.backends.executable import Executable
    from dy2st.runtime.ir import Program

MOST_ENTRIES = 64

# What an entry gives for a call that it does not serve.
MISS: Any = object()


class Unfinished(Exception):
    """A program met an error that Python would have got past, or cleaned up after."""

    def __init__(self, error: Exception, reason: Reason | None, provision: Provision) -> None:
        self.error, self.reason, self.provision = error, reason, provision


class PlainCall(NamedTuple):
    """The rest of an entry that, after its guards, only runs native code and packs the results."""

    argument_count: int
    has_keywords: bool
    guards: list[str]
    run: str
    statements: list[str]
    answer: str
    # For `Unfinished`.
    reason: Reason | None
    provision: Provision


@dataclass(eq=False)
class CacheEntry:
    enter: Callable[[tuple[Any, ...], dict[str, Any]], Any]
    source: str
    guards: Guards
    program: Program | None = None
    executable: Executable | None = None
    # Set instead of the program when such calls cannot be captured.
    reason: Reason | None = None
    # The function's own switch when it was captured, and what that came to for its layer, if it has one.
    mode: bool = True
    training: bool = True
    # The `signature_of` the args and of the kwargs of the call that was captured.
    signature: Any = None
    number: int = 1
    retrace_reason: str = "first call"
    capture_seconds: float = 0.0
    compile_seconds: float = 0.0
    plain_call: PlainCall | None = None
    # Made from that on the entry's second use: a native gate, or None.
    gate: Any = MISS

    def failed_guard(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> str | None:
        """What no longer holds for this call, without running anything."""
        variables = {**self.guards.namespace, "args": args, "kwargs": kwargs}
        for line in self.guards.lines:
            try:
                if not line.is_condition:
                    exec(line.code, variables)
                elif not eval(line.code, variables):
                    return line.meaning
            except Exception:
                return line.meaning
        return None


class ProgramCache:
    """Its length counts programs. Entries are kept in order of last use, and the oldest go first."""

    def __init__(self) -> None:
        self.entries: tuple[CacheEntry, ...] = ()

    def __iter__(self) -> Iterator[CacheEntry]:
        return (entry for entry in self.entries if entry.program is not None)

    def __len__(self) -> int:
        return sum(1 for _ in self)

    def last(self) -> CacheEntry:
        """The entry whose program was used last."""
        for entry in self:
            return entry
        raise LookupError("the function has no program yet: call it first")

    def use(self, entry: CacheEntry) -> None:
        others = [other for other in self.entries if other is not entry]
        self.entries = (entry, *others[: MOST_ENTRIES - 1])

    def drop_oldest(self) -> None:
        """Make room for a faster program for calls that the latest one serves already."""
        self.entries = self.entries[:-1] or self.entries
