"""Transformations of programs. Each changes the program that it is given."""

from dy2st.runtime.passes.liveness import Liveness
from dy2st.runtime.passes.pipeline import simplify
from dy2st.runtime.passes.writes import outside_states, plan_writes

__all__ = ["Liveness", "outside_states", "plan_writes", "simplify"]
