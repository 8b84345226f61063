"""The state of one attempt to capture a call."""

from __future__ import annotations

import sys
from collections.abc import Hashable
from contextvars import ContextVar
from types import FrameType
from typing import TYPE_CHECKING, Any, NoReturn

import numpy as np

from dy2st.capture.errors import ConversionError, Reason, Refusal, Restart
from dy2st.capture.guards import Guards, Source
from dy2st.runtime.ir import Op, Position, Value, constant
from dy2st.runtime.records import dataclass, field
from dy2st.runtime.tracing import Link, Recording, Scope, Storage, TracedArray
from dy2st.transpiler import is_converted

if TYPE_CHECKING:
    from dy2st.capture.effects import Note
    from dy2st.capture.facts import Facts
    from dy2st.capture.inputs import Inputs
    from dy2st.capture.loops import Staging
    from dy2st.capture.outside import Outside
    from dy2st.capture.state import State
    from dy2st.capture.variation import Variation

MOVE_IT_OUT = "Move this out of the function, and pass its result in as an argument."


@dataclass
class Plan:
    """What earlier attempts at this call have learned."""

    variation: Variation
    # Places where arrays must keep their identity through a branch or loop, at some cost in speed.
    exact_sites: set[Hashable] = field(default_factory=set)
    # Outside lists that are read as well as appended to, by id.
    opened_lists: set[int] = field(default_factory=set)
    # Input arrays that overlap while one of them is written.
    overlaps: list[list[np.ndarray[Any, Any]]] = field(default_factory=list)
    # Loops that Python could run by itself, and that failed as loops of the graph.
    unrolled_sites: set[Hashable] = field(default_factory=set)
    # Loops of up to this many trips are unrolled, though they could be loops of the graph.
    unroll_up_to: int = 0
    keep_all_links: bool = False
    # Comprehensions whose lists of lists are held flat, unless that has led to a refusal.
    table_sites: set[Hashable] = field(default_factory=set)
    allows_tables: bool = True
    # For a branch or loop: which of the dicts and sets that it can reach become hash tables before it,
    # and the length of their keys.
    hashed_at: dict[Hashable, dict[int, int | None]] = field(default_factory=dict)
    allows_hashing: bool = True
    # Whether arrays pass through branches and loops with their axes in NumPy's memory order.
    turns_arrays: bool = True
    # Whether an error inside a `finally` or `with`, and inside an `except`, may be left to Python.
    may_rerun_cleanups: bool = False
    may_rerun_handlers: bool = False


class _Recording(Recording):
    def bind(self, array: np.ndarray[Any, Any], name: str) -> TracedArray:
        capture = current()
        traced: TracedArray = capture.outside.adopt(array, Source(capture.guards.constant(array), name))
        return traced


class Capture:
    outside: Outside
    inputs: Inputs
    facts: Facts

    def __init__(self, plan: Plan, start: Position | None) -> None:
        self.plan = plan
        self.start = start
        self.guards = Guards()
        self.recording = _Recording(locate=self.position)
        # A Run's holder is linked with this if its items may be views of one array.
        self.overlapping = Storage(constant(False), self.recording.root)
        # Objects of the user's classes that were made during this capture, by id.
        self.instances: dict[int, Any] = {}
        # Containers that a list of run-time length holds by value, so that they must not change.
        self.frozen: dict[int, Any] = {}
        # Copies of objects' `__dict__`, which must not change either.
        self.namespaces: dict[int, Any] = {}
        # By the id of such an object: an int64 that its copies share, and the object, to keep it alive.
        self.identities: dict[int, tuple[Value, Any]] = {}
        # Once set, every hook raises it again, so that no `except` or `finally` can swallow it.
        self.ending: Refusal | Restart | None = None
        self.stagings: list[Staging] = []
        self.staged_by_choice = False
        self.has_tables = self.has_hash_tables = False
        # The branches and loops that are being traced, outermost first.
        self.open_states: list[tuple[FrameType, State]] = []
        # The storages that have passed through a branch or loop with their axes turned.
        self.turned: list[Storage] = []
        self.dropped_links = False
        self.unrolled_trips = 0
        # Whether any dict has keys that depend on the data.
        self.has_gaps = False
        # Branches that may advance outer iterators, and those that they have advanced.
        self.lent_cursors: dict[Scope, list[Any]] = {}
        self.generators: list[Any] = []
        # Whether the program depends on the gradient and inference switches.
        self.uses_modes = False
        self.loop_hints: dict[Hashable, Any] = {}
        # Ops that note a write to outside state, in case the program raises before it ends.
        self.write_notes: dict[Op, Note] = {}
        self.raises: set[Op] = set()
        # Ops that apply the writes to outside state, just before one of those, with what they copy.
        self.commits: dict[Op, list[Any]] = {}
        # The outside random generators that the program draws from, by their expressions.
        self.drawn_from: dict[str, Any] = {}
        # The ids of the stand-ins for those that each call makes anew.
        self.made_generators: set[int] = set()
        # Ops inside an `np.errstate`, with the modes that it sets.
        self.error_modes: dict[Op, dict[str, Any]] = {}
        # Set if Python must run the call again whenever an op raises.
        self.error_reason: Reason | None = None
        # Expressions, in the guards' variables, for the objects that ops use at run time.
        self.runtime_objects: dict[str, int] = {}

    def position(self) -> Position | None:
        frame = user_frame()
        return self.start if frame is None else _position_of(frame)

    def site(self) -> Hashable:
        """Names the running line of converted code, the same way in every attempt."""
        frame: FrameType | None = sys._getframe(1)
        while frame is not None and not is_converted(frame.f_code):
            frame = frame.f_back
        return frame and (frame.f_code.co_filename, frame.f_lineno)


def _position_of(frame: FrameType) -> Position:
    code = frame.f_code
    return Position(code.co_filename, frame.f_lineno or code.co_firstlineno, code.co_name)


def _call_into_library() -> Position | None:
    """If an installed package's code is running, the line of the user's own that called it."""
    frame = innermost = user_frame()
    while frame is not None and (not is_users(frame) or "site-packages" in frame.f_code.co_filename):
        frame = frame.f_back
    return None if frame is None or frame is innermost else _position_of(frame)


def is_users(frame: FrameType) -> bool:
    """Converted code, other than our own layers and the standard library."""
    package = frame.f_globals.get("__name__", "").partition(".")[0]
    return is_converted(frame.f_code) and package != "dy2st" and package not in sys.stdlib_module_names


def user_frame() -> FrameType | None:
    frame: FrameType | None = sys._getframe(1)
    while frame is not None and not is_users(frame):
        frame = frame.f_back
    return frame


active: ContextVar[Capture] = ContextVar("dy2st_capture")
current = active.get


def end(ending: Refusal | Restart) -> NoReturn:
    capture = current()
    capture.ending = capture.ending or ending
    raise capture.ending


def refuse(
    cause: str,
    advice: str = MOVE_IT_OUT,
    *,
    final: bool = False,
    error_type: type[ConversionError] = ConversionError,
) -> NoReturn:
    position = current().position()
    if caller := _call_into_library():
        cause = f"this calls a library that cannot be captured, at {position}: {cause}"
        position, advice = caller, MOVE_IT_OUT
    end(Refusal(Reason(position, cause, advice, error_type), final=final))


def keep_references(link: Link) -> NoReturn:
    """Trace again, with the places that separated two arrays keeping them as one."""
    exact = current().plan.exact_sites
    if link.sites <= exact:
        refuse(
            "an array is written in place or returned, and whether another name shares its memory "
            "depends on the data or on the array's layout",
            "Give each name its own array with `.copy()`.",
        )
    exact |= link.sites
    end(Restart())


def require_cheap_turns() -> None:
    """Trace again without turning arrays, if one is written in place: each write would move all of it."""
    capture = current()
    if any(storage.was_written or capture.uses_modes for storage in capture.turned):
        capture.plan.turns_arrays = False
        end(Restart())


def require_all_links() -> None:
    """Trace again if links between storages were dropped, and something then relied on links."""
    capture = current()
    if capture.dropped_links and capture.recording.links_mattered:
        capture.plan.keep_all_links = True
        end(Restart())
