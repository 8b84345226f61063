"""Calls that a program starts but cannot finish, and that Python then runs from the beginning.

That happens when a Python int outgrows 64 bits, when an op raises inside a `try` or a `with`, and when an
op raises after writes to outside state. This decides what each call must save for that to be sound.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from dy2st.capture import effects, float_errors, growth
from dy2st.capture.cache import Unfinished
from dy2st.capture.errors import Reason, Refusal
from dy2st.capture.inputs import Input
from dy2st.capture.replays import Journal
from dy2st.capture.session import current, end
from dy2st.runtime import ops
from dy2st.runtime.autograd.markers import erase_markers
from dy2st.runtime.ir import ArrayType, Block, Op, Program, Value

# In bytes: what is saved if an overflow is remote, and if it is plausible. More is saved if it is likely,
# or if the program's own work is much larger.
LARGEST_ROUTINE_BACKUP = 16_384
LARGEST_PRUDENT_BACKUP = 524_288
DWARFING = 32
# Costs, as the bytes that could be copied in the same time.
_COST_OF_OP = 8
_COST_OF_PYTHON_CALL = 32_768
_COST_OF_TWISTER_STATE = 131_072
_GUESSED_COUNT = 256
TEST_FIRST = "Test for the condition with `if` instead."


class Provision(NamedTuple):
    errors: tuple[type[BaseException], ...]  # those that call for a rerun
    # What to save before each run, as expressions.
    arrays: list[str]
    generators: list[str]
    can_rerun: bool
    # Whether a rerun would find every array as it was, and not just every one that it reads.
    is_undone: bool
    notes_are_exact: bool


def rerun_on_error(cause: str, *, is_handled: bool) -> None:
    """If an op raises, Python must see it. `is_handled` if the function may then go on and return."""
    capture = current()
    reason = Reason(capture.position(), cause, TEST_FIRST)
    if not (capture.plan.may_rerun_handlers if is_handled else capture.plan.may_rerun_cleanups):
        end(Refusal(reason, final=False))
    capture.error_reason = capture.error_reason or reason


def _find_owners(block: Block, states: set[Value], owners: dict[Value, Value]) -> None:
    """Add the input that each of `states` is a state of."""
    for op in block.ops:
        edges: list[tuple[Value, Value]] = []
        if op.primitive is ops.while_op:
            edges = [(slot.initial, v) for slot in ops.loop_slots(op) for v in (slot.argument, slot.result)]
        elif op.attrs.get("outside"):
            edges = [(op.operands[0], op.result)]
        owners.update({v: owners[source] for source, v in edges if source in owners and v in states})
        for nested in op.blocks:
            _find_owners(nested, states, owners)
            if op.primitive is ops.if_op:
                pairs = zip(nested.yields, op.results, strict=True)
                owners.update({v: owners[source] for source, v in pairs if source in owners and v in states})


class _Writes:
    """The inputs that a program writes. Writing again is harmless, unless the old values are read."""

    def __init__(self, program: Program) -> None:
        from dy2st.runtime.passes import outside_states

        program = program.clone()
        erase_markers(program)
        self.block = program.block
        self.inputs = dict(zip(program.inputs, current().inputs.inputs, strict=True))
        self.owners = {value: value for value in program.inputs}
        _find_owners(self.block, outside_states(program), self.owners)

    def _targets(self, op: Op) -> set[Value]:
        return {self.owners[part.operands[0]] for part in op.walk() if part.attrs.get("outside")}

    def overwritten(self, *, before_errors: bool = False) -> list[Input]:
        """Those that are both read and written, or only those written before an op that may raise."""
        written: set[Value] = set()
        exposed: set[Value] = set()
        for op in self.block.ops:
            own = self._targets(op)
            if op.raises():
                exposed = written | own if op.blocks else set(written)
            written |= own
        read: set[Value | None] = set()
        for op in self.block.walk():
            is_overwrite = op.attrs.get("outside") and op.attrs["mode"] == "set"
            if op.primitive not in (ops.while_op, ops.dim):
                read.update(map(self.owners.get, op.operands[1:] if is_overwrite else op.operands))
        wanted = read & (exposed if before_errors else written)
        return [given for value, given in self.inputs.items() if value in wanted]


def _work(op: Op) -> float:
    """A rough cost of running the op."""
    if op.primitive is ops.host:
        return _COST_OF_PYTHON_CALL
    if op.blocks:
        cost = max(sum(map(_work, block.ops)) for block in op.blocks)
        count = op.operands[0].constant if op.primitive is ops.while_op else 1
        return cost * (_GUESSED_COUNT if count is None or count == ops.UNBOUNDED else float(count))
    touched = op.operands[1:] if op.primitive in (ops.update, ops.index, ops.gather, ops.dim) else op.operands
    types = [value.type for value in touched if isinstance(value.type, ArrayType)]
    sizes = [(type.size or _GUESSED_COUNT) * type.dtype.itemsize for type in types if type.shape]
    return max([_COST_OF_OP, *sizes])


def _cost_of_saving(arrays: list[Input], generators: dict[str, Any]) -> int:
    twisters = sum(not isinstance(generator, np.random.Generator) for generator in generators.values())
    return twisters * _COST_OF_TWISTER_STATE + sum(given.real.nbytes for given in arrays)


def _is_worth_saving(cost: int, risk: growth.Risk, block: Block) -> bool:
    if cost <= LARGEST_ROUTINE_BACKUP or risk is growth.Risk.LIKELY:
        return True
    work = sum(map(_work, block.ops))
    if risk is growth.Risk.PLAUSIBLE:
        return cost <= max(2 * work, LARGEST_PRUDENT_BACKUP)
    return cost * DWARFING <= work


def _errors_to_rerun(
    block: Block, written: list[Input], *, are_exact: bool
) -> tuple[type[BaseException], ...]:
    """Drops the notes of writes where a rerun takes their place."""
    capture = current()
    notes = [op for op in block.walk() if op in capture.write_notes]
    commits = [op for op in block.walk() if op in capture.commits]
    has_float_checks = float_errors.add_checks(block)
    is_needed = capture.error_reason is not None or has_float_checks or not are_exact
    calls = {op for op in block.walk() if op.primitive is ops.host and op.has_effect()}
    is_cheap = (
        calls <= {*notes, *commits, *capture.raises}
        and _cost_of_saving(written, {}) <= LARGEST_ROUTINE_BACKUP
        and not capture.uses_modes
    )
    if not is_needed and not (notes and is_cheap):
        return ()
    errors = {error for op in block.ops for error in effects.may_raise(op)}
    # There is no rerun after Ctrl-C, so a program that may run for long keeps its notes for that.
    may_be_interrupted = not is_cheap and any(op.primitive is ops.while_op for op in block.walk())
    effects.drop_ops(block, {*commits} if may_be_interrupted else {*notes, *commits})
    return (Exception,) if capture.error_reason else tuple(errors)


def provide() -> Provision:
    capture = current()
    program, generators = capture.recording.program, capture.drawn_from
    block = program.block
    written = [given for given in capture.inputs.inputs if given.storage and given.storage.was_written]
    are_exact = effects.are_exact(block)
    errors = _errors_to_rerun(block, written, are_exact=are_exact)
    writes = _Writes(program) if written else None
    overwritten = writes.overwritten() if writes else []
    saved = writes.overwritten(before_errors=not capture.error_reason) if writes and errors else []
    is_rewound = bool(errors)
    # An overflow may come at any point, since passes are free to move the ops that find one.
    if (written or generators) and (risk := growth.risk_of_overflow(block)):
        wanted = written if _cost_of_saving(written, {}) <= LARGEST_ROUTINE_BACKUP else overwritten
        if _is_worth_saving(_cost_of_saving(wanted, generators), risk, block):
            saved, is_rewound = wanted, True
    return Provision(
        (ops.NumberRangeError, *errors),
        [given.expression for given in saved],
        list(generators) if is_rewound else [],
        can_rerun=len(saved) >= len(overwritten) and (is_rewound or not generators),
        is_undone=len(saved) == len(written),
        notes_are_exact=are_exact,
    )


def finish(
    unfinished: Unfinished, run: Callable[[], Any], warn: Callable[[Reason], None], *, full_graph: bool
) -> Any:
    """Have Python `run` the call that a program has given up."""
    error, provision = unfinished.error, unfinished.provision
    journal = vars(error).pop("dy2st_journal", None) or Journal()
    if isinstance(error, ops.NumberRangeError):
        position = getattr(error, "dy2st_position", None)
        reason = Reason(position, str(error), "Use NumPy numbers there, or turn conversion off.")
        if not provision.can_rerun:
            after = f"{reason.cause}, after the program had begun to draw or to write to arrays"
            raise reason.error_type(str(reason._replace(cause=after)))
        # A refusal promises that nothing has happened. Once something has, the call must be finished.
        if full_graph and provision.is_undone and not journal.counts:
            raise reason.error_type(str(reason))
        warn(reason)
    # After any other error this usually raises the same one, and leaves all state as it should be.
    with journal.repeating():
        result = run()
    if unfinished.reason is not None and not isinstance(error, ops.NumberRangeError | FloatingPointError):
        warn(unfinished.reason)
    return result
