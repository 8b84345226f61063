"""Rewrites Python functions so that their control flow and operations go through `dy2st.jst`."""

from dy2st.transpiler.conversion import convert, is_converted
from dy2st.transpiler.errors import SourceError
from dy2st.transpiler.listing import func_to_source_code, rewritten_source

__all__ = ["SourceError", "convert", "func_to_source_code", "is_converted", "rewritten_source"]
