"""Graph mode by hand: build a program op by op, then run it."""

from dy2st.runtime.static.control import cond, while_loop
from dy2st.runtime.static.executor import Executor
from dy2st.runtime.static.files import deserialize_program, serialize_program
from dy2st.runtime.static.program import Program, current_program, data, program_guard

__all__ = [
    "Executor",
    "Program",
    "cond",
    "current_program",
    "data",
    "deserialize_program",
    "program_guard",
    "serialize_program",
    "while_loop",
]
