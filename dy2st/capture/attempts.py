"""Capture one call, trying again with what each failed attempt has taught."""

from __future__ import annotations

import contextlib
import contextvars
import inspect
import sys
from collections.abc import Callable, Iterator
from typing import Any, Generic, TypeVar

import numpy as np

from dy2st import jst
from dy2st.capture import calls, iteration, loops, modes, session, tensors
from dy2st.capture.errors import Reason, Refusal, Restart
from dy2st.capture.facts import Facts
from dy2st.capture.failures import end_unless_theirs
from dy2st.capture.guards import Guards, Source
from dy2st.capture.inputs import Inputs
from dy2st.capture.locks import ProcessLock
from dy2st.capture.outside import Outside
from dy2st.capture.session import Capture, Plan
from dy2st.capture.tracer import Tracer
from dy2st.capture.variation import Variation
from dy2st.runtime.inference import inference
from dy2st.runtime.ir import Position
from dy2st.runtime.records import dataclass, replace

Made = TypeVar("Made")

MOST_ATTEMPTS = 100
# Each level of the user's nesting takes some tens of our frames.
EXTRA_FRAMES = 5000


@dataclass
class Call:
    target: Any
    args: tuple[Any, ...]
    kwargs: dict[str, Any]
    training: bool = True
    may_rerun_cleanups: bool = False
    may_rerun_handlers: bool = False


@dataclass
class Outcome(Generic[Made]):
    """Exactly one of `made`, `reason` and `error` is set."""

    guards: Guards
    made: Made | None = None
    reason: Reason | None = None
    error: Exception | None = None  # the function raises this, whatever the data


def parameter_names(target: Any, count: int) -> list[str]:
    """Names for the positional parameters, and for as many more as `count` needs."""
    try:
        parameters = list(inspect.signature(target).parameters.values())
    except (TypeError, ValueError):
        parameters = []
    names = [p.name for p in parameters if p.kind in (p.POSITIONAL_ONLY, p.POSITIONAL_OR_KEYWORD)]
    rest = next((p.name for p in parameters if p.kind is p.VAR_POSITIONAL), "args")
    return names + [f"{rest}[{k}]" for k in range(count - len(names))]


def _start(target: Any) -> Position | None:
    code = getattr(getattr(target, "__func__", target), "__code__", None)
    return code and Position(code.co_filename, code.co_firstlineno, code.co_name)


def _adopt_call(call: Call) -> tuple[Any, list[Any], dict[str, Any]]:
    capture = session.current()
    guards, adopt = capture.guards, capture.outside.adopt
    keywords = f"tuple(kwargs) == {guards.constant(tuple(call.kwargs))}" if call.kwargs else "not kwargs"
    guards.require(f"len(args) == {len(call.args)} and {keywords}", "the same arguments are given")
    args = [
        adopt(value, guards.read(f"args[{position}]", name), is_argument=True)
        for position, (value, name) in enumerate(
            zip(call.args, parameter_names(call.target, len(call.args)), strict=False)
        )
    ]
    kwargs = {
        name: adopt(value, guards.read(f"kwargs[{guards.constant(name)}]", name), is_argument=True)
        for name, value in call.kwargs.items()
    }
    target = call.target
    if inspect.isfunction(target):
        capture.outside.source_of(target)
    else:
        target = adopt(
            target, Source(guards.constant(target), "self." + getattr(target, "__name__", "target"))
        )
    return target, args, kwargs


def _attempt(capture: Capture, call: Call, finish: Callable[[Any], Made]) -> Outcome[Made]:
    session.active.set(capture)
    capture.outside, capture.inputs, capture.facts = Outside(capture), Inputs(capture), Facts()
    tensors.start()
    switches = [switch.get() for switch in modes.SWITCHES]
    if not call.training:
        inference.set(True)
    jst.active.set(Tracer())
    with capture.recording.root.entered(), contextlib.ExitStack() as cleanup:
        cleanup.callback(iteration.close_generators)
        cleanup.callback(jst.active.set, Tracer())
        try:
            modes.guard_entry()
            target, args, kwargs = _adopt_call(call)
            try:
                result = calls.call(target, *args, **kwargs)
            finally:
                modes.guard_switches(switches)
                if capture.ending is not None:
                    raise capture.ending
        except Exception as error:
            end_unless_theirs(error)
            return Outcome(capture.guards, error=error)
        iteration.require_generators_finished()
        session.require_cheap_turns()
        jst.active.set(None)
        try:
            tensors.end()
            return Outcome(capture.guards, made=finish(result))
        except Exception as error:
            end_unless_theirs(error)
            raise


_depth_lock = ProcessLock()
_depth_users = 0


@contextlib.contextmanager
def _deep_stack() -> Iterator[None]:
    global _depth_users
    with _depth_lock():
        _depth_users += 1
        if _depth_users == 1:
            sys.setrecursionlimit(sys.getrecursionlimit() + EXTRA_FRAMES)
    try:
        yield
    finally:
        with _depth_lock():
            _depth_users -= 1
            if _depth_users == 0 and sys.getrecursionlimit() > EXTRA_FRAMES:
                sys.setrecursionlimit(sys.getrecursionlimit() - EXTRA_FRAMES)


def _hold_more_constant(plan: Plan, capture: Capture) -> bool:
    """After a refusal, let fewer things depend on the data, if that is possible."""
    variation = plan.variation
    if capture.staged_by_choice and plan.unroll_up_to < loops.FEW_TRIPS:
        plan.unroll_up_to = min(step for step in loops.UNROLLING_STEPS if step > plan.unroll_up_to)
        plan.unrolled_sites.clear()
        return True
    for kinds in ((int, np.integer), (tuple,), (float, complex)):
        if variation.used.intersection(kinds):
            allowed = tuple(kind for kind in variation.allowed if kind not in kinds)
            plan.variation = replace(variation, allowed=allowed, used=set())
            plan.unroll_up_to = 0
            plan.unrolled_sites.clear()
            return True
    return False


def capture_call(call: Call, variation: Variation, finish: Callable[[Any], Made]) -> Outcome[Made]:
    """`finish` is given the traced result, while the capture is still active."""
    plan, refused = Plan(replace(variation, used=set())), None
    plan.may_rerun_cleanups, plan.may_rerun_handlers = call.may_rerun_cleanups, call.may_rerun_handlers
    with _deep_stack():
        for _ in range(MOST_ATTEMPTS):
            capture = Capture(plan, _start(call.target))
            try:
                # A copy of the context, so that nothing which the attempt sets can outlive it.
                return contextvars.copy_context().run(_attempt, capture, call, finish)
            except Restart:
                continue
            except Refusal as refusal:
                # The first refusal has the widest guards, so it spares later calls the most attempts.
                guards = refused.guards if refused else capture.guards
                refused = Outcome[Made](guards, reason=refusal.reason)
                if capture.has_tables:
                    plan.allows_tables = False
                    plan.unrolled_sites.clear()
                elif capture.has_hash_tables:
                    # Unrolling may yet make the keys constants.
                    plan.allows_hashing = False
                    plan.hashed_at.clear()
                    plan.unrolled_sites.clear()
                elif refusal.final or not _hold_more_constant(plan, capture):
                    return refused
    cause = "too many arrays share memory in ways that depend on the data"
    return Outcome(capture.guards, reason=Reason(capture.start, cause, "Give each name its own array."))
