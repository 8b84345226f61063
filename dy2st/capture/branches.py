"""Branches on traced values: run both arms from the same state, then merge what they leave."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from dy2st.capture import attributes, containers, effects, hashed
from dy2st.capture.failures import end_unless_theirs
from dy2st.capture.meetings import Meeting
from dy2st.capture.session import current, refuse
from dy2st.capture.slots import Rebuilder, Sharing, Slot, flatten, select
from dy2st.capture.state import State
from dy2st.capture.templates import Unread
from dy2st.capture.values import Choice, Text, TracedRange, is_atom
from dy2st.jst import UndefinedVar, Variables
from dy2st.runtime import ops
from dy2st.runtime.ir import Value, constant
from dy2st.runtime.tensor import Tensor
from dy2st.runtime.tracing import Scope, TracedArray, TracedNumber, current_scope, emit_if

Thunk = Callable[[], Any]

DEEPEST_NESTING = 128
_RESULT = "the result"


def truth(value: Any) -> bool | TracedNumber:
    """`bool(value)`, which is traced if the data decides it."""
    if is_atom(value) and not attributes.is_user_object(value):
        return bool(value)
    if type(value) is Choice:
        return choose(value, truth)  # type: ignore[no-any-return]
    if isinstance(value, Tensor):
        value = value._data
    if isinstance(value, TracedArray) and value.ndim:
        sizes = [2 if size is None else min(size, 2) for size in value.static_shape]
        try:
            bool(np.zeros(sizes))
        except ValueError as error:
            ops.check(value.size == 1, error=ValueError, message=str(error))
        value = ops.getitem(value, (0,) * value.ndim)
    if isinstance(value, TracedArray | TracedNumber):
        test = TracedNumber.of(value if value.dtype.kind == "b" else ops.not_equal(value, 0))
        known = current().facts.truth(test.value) if isinstance(test, TracedNumber) else test
        return test if known is None else known
    if type(value) is Text:
        refuse("the truth of a string that depends on the data is tested")
    if method := attributes.python_method(value, "__bool__"):
        return truth(method())
    if type(value) is TracedRange or containers.has_length(value):
        return truth(containers.length(value))
    attributes.require_stateless(value, "__bool__")
    return True


def negate(value: Any) -> bool | TracedNumber:
    test = truth(value)
    return not test if isinstance(test, bool) else TracedNumber(current().facts.negation(test.value))


def decide(value: Any) -> bool:
    test = truth(value)
    if not isinstance(test, bool):
        refuse(
            "this test depends on the data, in code that must stay plain Python, such as a generator",
            "Collect the items in a list, with an ordinary loop.",
        )
    return test


class Arm(NamedTuple):
    scope: Scope
    left: dict[Any, Any] | None  # what it changed, and its result; None if it always raises


def run_nested(scope: Scope, body: Thunk) -> tuple[bool, Any]:
    """Trace `body` in `scope`. An error there becomes an op that raises when the path is taken."""
    capture = current()
    if len(scope.visible) > DEEPEST_NESTING:
        refuse(
            f"branches and loops on the data nest more than {DEEPEST_NESTING} deep",
            "If a function calls itself until the data stops it, write it as a `while` loop.",
            final=True,
        )
    with scope.entered():
        try:
            outcome = True, body()
        except Exception as error:
            end_unless_theirs(error)
            effects.emit_raise(error)
            outcome = False, None
    if capture.ending is not None:
        raise capture.ending
    return outcome


def _run_arm(test: Value, outcome: bool, arm_fn: Thunk, state: State) -> Arm:
    def body() -> Any:
        current().facts.assume(test, outcome)
        return arm_fn()

    scope = current_scope().child()
    finished, result = run_nested(scope, body)
    changes = state.undo()
    return Arm(scope, {**changes, _RESULT: result} if finished else None)


def branch(test: Any, true_fn: Thunk, false_fn: Thunk, variables: Variables | None = None) -> Any:
    test = truth(test)
    if isinstance(test, bool):
        return true_fn() if test else false_fn()
    capture, scope, condition = current(), current_scope(), test.value
    with hashed.snapshot([true_fn, false_fn], variables) as state:
        then = _run_arm(condition, True, true_fn, state)
        otherwise = None if then.left is None else _run_arm(condition, False, false_fn, state)
    if otherwise is None:
        # Only the other arm goes on, so it needs no block and nothing needs merging.
        emit_if(condition, then.scope, scope.child(), [])
        capture.facts.assume(condition, False)
        return false_fn()
    merged = _merge(condition, then, otherwise, state)
    if otherwise.left is None:
        capture.facts.assume(condition, True)
    result = merged.pop(_RESULT)
    state.assign(merged)
    return result


def _merge(test: Value, then: Arm, otherwise: Arm, state: State) -> dict[Any, Any]:
    meeting = Meeting(current().site(), current_scope(), state.holders)
    keys = list({**(then.left or {}), **(otherwise.left or {})})
    values = [
        [arm.left[key] if key in arm.left else state.before(key) for key in keys] if arm.left else None
        for arm in (then, otherwise)
    ]
    described = []
    for arm, own in zip((then, otherwise), values, strict=True):
        with arm.scope.entered():
            described.append(meeting.describe_all(own) if own else [Unread()] * len(keys))
    templates = list(map(meeting.join, *described))
    sharing = Sharing(meeting)
    filled: list[list[Slot]] = []
    for arm, own in zip((then, otherwise), values, strict=True):
        with arm.scope.entered():
            filled.append(flatten_all(meeting, templates, own or None))
        sharing.add_path(filled[-1])
    for key in state.holders.keys() & keys:
        # A Run has taken what it held before the branch.
        containers.require_unfrozen(state.holders[key])
    rebuilder = Rebuilder([slot.value for slot in select(test, then.scope, otherwise.scope, *filled)])
    merged = {key: rebuilder.next(template) for key, template in zip(keys, templates, strict=True)}
    sharing.apply(rebuilder.made)
    return merged


def flatten_all(meeting: Meeting, templates: Sequence[Any], values: Sequence[Any] | None) -> list[Slot]:
    if values is None:
        return [Slot(None) for template in templates for _ in template.types]
    return [slot for pair in zip(templates, values, strict=True) for slot in flatten(meeting, *pair)]


def choose(value: Any, use: Callable[[Any], Any], *, may_be_unbound: bool = False) -> Any:
    """`use(value)`, with one branch for each alternative if it is a Choice."""
    if type(value) is not Choice:
        return use(value)
    facts = current().facts
    answers: dict[int, Any] = _Answers()

    def among(possible: list[int]) -> Any:
        first, *others = possible

        def use_first() -> Any:
            answers[first] = use(value.alternatives[first])
            return answers[first]

        if not others:
            return use_first()
        test = current_scope().emit(ops.equal, [value.tag, constant(first, np.int64)]).result
        facts.imply(test, value.tag, [first], others)
        return branch(TracedNumber(test), use_first, lambda: among(others))

    # A variable that is read with no check is one that the transpiler has proved bound.
    possible = facts.possible(value)
    bound = [k for k in possible if may_be_unbound or type(value.alternatives[k]) is not UndefinedVar]
    result = among(bound or possible)
    if isinstance(result, TracedNumber) and all(type(answer) is bool for answer in answers.values()):
        split = ([k for k, answer in answers.items() if answer is outcome] for outcome in (True, False))
        facts.imply(result.value, value.tag, *split)
    return result


class _Answers(dict[int, Any]):
    """Not a plain dict, which the arms' closures would expose as state to merge."""


def choose_all(values: Sequence[Any], use: Callable[..., Any]) -> Any:
    """`use(*values)`, with no Choice among the values."""
    values = tuple(values)
    for position, value in enumerate(values):
        if type(value) is Choice:
            before, after = values[:position], values[position + 1 :]
            return choose(value, lambda chosen: choose_all((*before, chosen, *after), use))  # noqa: B023
    return use(*values)
