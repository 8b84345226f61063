"""The passes that run before every compilation, in order."""

from collections.abc import Callable

from dy2st.runtime.ir import Program

PASSES: list[Callable[[Program], object]] = []


def simplify(program: Program) -> None:
    for run_pass in PASSES:
        run_pass(program)
