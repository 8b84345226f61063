"""Rewrite rules. Each is exact: it keeps NaN, infinity, signed zero, overflow and errors."""

from dy2st.runtime.passes.rules import arithmetic, logic, views
from dy2st.runtime.passes.rules.registry import RULES, is_scalar, producer, uniform_value

__all__ = ["RULES", "arithmetic", "is_scalar", "logic", "producer", "uniform_value", "views"]
