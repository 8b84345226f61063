"""Calls that a program starts but cannot finish, and that Python then runs from the beginning.

That happens when a Python int outgrows 64 bits, and when an op raises inside a `try` or a `with`.
It is sound only if the program's effects so far can be taken back.
"""

from typing import NamedTuple

from dy2st.capture import effects, growth
from dy2st.capture.errors import Reason, Refusal
from dy2st.capture.session import current, end
from dy2st.runtime import ops

# In bytes. Larger arrays are saved only when a rerun is likely.
LARGEST_ROUTINE_BACKUP = 16_384
TEST_FIRST = "Test for the condition with `if` instead."


class Provision(NamedTuple):
    errors: type[Exception]  # those that call for a rerun
    backups: list[str] | None  # the arrays to save before each run; None if no rerun is possible


def rerun_on_error(cause: str, *, is_handled: bool) -> None:
    """If an op raises, Python must see it. `is_handled` if the function may then go on and return."""
    capture = current()
    reason = Reason(capture.position(), cause, TEST_FIRST)
    if not (capture.plan.may_rerun_handlers if is_handled else capture.plan.may_rerun_cleanups):
        end(Refusal(reason, final=False))
    capture.error_reason = capture.error_reason or reason


def provide() -> Provision:
    capture = current()
    block = capture.recording.program.block
    calls = (op for op in block.walk() if op.primitive is ops.host and op not in capture.write_notes)
    if any(op.has_effect() and not effects.is_raise(op) and op not in capture.commits for op in calls):
        if capture.error_reason is not None:
            end(Refusal(capture.error_reason, final=False))
        if growing := growth.fast_growing_op(block):
            cause = "a loop multiplies a Python int, which could outgrow 64 bits after a print or draw"
            reason = Reason(growing.position, cause, "Start it as `np.int64`, or as a float.")
            end(Refusal(reason, final=False))
        return Provision(ops.NumberRangeError, None)
    written = [given for given in capture.inputs.inputs if given.storage and given.storage.was_written]
    backups = [given.expression for given in written]
    is_cheap = (
        sum(given.real.nbytes for given in written) <= LARGEST_ROUTINE_BACKUP and not capture.uses_modes
    )
    # A rerun leaves outside state exactly right after an error, and spares each write its note.
    if capture.error_reason is not None or (
        is_cheap and any(op in capture.write_notes for op in block.walk())
    ):
        effects.drop_ops(block, {*capture.write_notes, *capture.commits})
        return Provision(Exception, backups)
    is_routine = is_cheap and growth.does_more_than_count(block)
    is_worthwhile = not written or is_routine or growth.fast_growing_op(block, even_if_reduced=True)
    return Provision(ops.NumberRangeError, backups if is_worthwhile else None)
