"""Rewrites Python functions so that their control flow and operations go through `dy2st.jst`."""

from typing import TYPE_CHECKING, Any

from dy2st.transpiler.conversion import convert
from dy2st.transpiler.errors import SourceError
from dy2st.transpiler.marks import is_converted

if TYPE_CHECKING:
    from dy2st.transpiler.listing import func_to_source_code, rewritten_source

__all__ = ["SourceError", "convert", "func_to_source_code", "is_converted", "rewritten_source"]


def __getattr__(name: str) -> Any:
    """Listings need the passes, which a function that is in the disk cache does not."""
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from dy2st.transpiler import listing

    return getattr(listing, name)
