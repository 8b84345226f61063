"""Recording a program by running ordinary code on values that stand for arrays and numbers."""

from dy2st.runtime.tracing.array import TracedArray, TracedScalar, lift, wrap
from dy2st.runtime.tracing.control import LoopScope, emit_if
from dy2st.runtime.tracing.number import TracedNumber
from dy2st.runtime.tracing.recording import Recording
from dy2st.runtime.tracing.scope import Scope, Traced, TracedList, current_scope, value_of
from dy2st.runtime.tracing.storage import AliasHazard, Link, Storage

__all__ = [
    "AliasHazard",
    "Link",
    "LoopScope",
    "Recording",
    "Scope",
    "Storage",
    "Traced",
    "TracedArray",
    "TracedList",
    "TracedNumber",
    "TracedScalar",
    "current_scope",
    "emit_if",
    "lift",
    "value_of",
    "wrap",
]
