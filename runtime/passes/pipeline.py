"""The passes that run before every compilation, in order."""

from collections.abc import Callable

from dy2st.runtime.ir import Program
from dy2st.runtime.passes.branches import flatten_small_branches, hoist_common_ops, thread_branches
from dy2st.runtime.passes.dead_code import remove_dead_code
from dy2st.runtime.passes.invariants import hoist_invariants
from dy2st.runtime.passes.loops import carry_repeated_work, peel_first_trip, unroll_short_loops
from dy2st.runtime.passes.masks import widen_masked_ops
from dy2st.runtime.passes.ranges import apply_ranges
from dy2st.runtime.passes.rewriter import rewrite
from dy2st.runtime.passes.tags import drop_tagged_constants

# A pass changes the program in place, and says whether it did.
Pass = Callable[[Program], bool]

CLEANUP: list[Pass] = [rewrite, remove_dead_code]
RESTRUCTURING: list[Pass] = [
    apply_ranges,
    hoist_common_ops,
    flatten_small_branches,
    thread_branches,
    drop_tagged_constants,
    widen_masked_ops,
    hoist_invariants,
    unroll_short_loops,
    peel_first_trip,
    carry_repeated_work,
]
# One pass makes work for another, but a fixed number of rounds keeps the time linear.
MOST_ROUNDS = 5


def _run(passes: list[Pass], program: Program) -> bool:
    return any([run_pass(program) for run_pass in passes])


def simplify(program: Program) -> None:
    """Make the program smaller and faster. Take gradients first: `stop_gradient` does not survive."""
    _run(CLEANUP, program)
    for _ in range(MOST_ROUNDS):
        restructured = _run(RESTRUCTURING, program)
        if not _run(CLEANUP, program) and not restructured:
            break
