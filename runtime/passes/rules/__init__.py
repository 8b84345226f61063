"""Rewrite rules. Each is exact: it keeps NaN, infinity, signed zero, overflow and errors."""

from dy2st.runtime.passes.rules import arithmetic, logic, rearranging, views
from dy2st.runtime.passes.rules.registry import RULES, is_scalar, is_static, producer

__all__ = ["RULES", "arithmetic", "is_scalar", "is_static", "logic", "producer", "rearranging", "views"]
