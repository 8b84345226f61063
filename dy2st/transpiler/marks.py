"""Converted code is marked from within, so that no registry has to follow copies and pickles of it."""

from types import CodeType

CONVERTED = ("dy2st", "converted")


def is_converted(code: CodeType) -> bool:
    """Whether this is the code of a converted function, or of a function or block nested in one."""
    last = code.co_consts[-1] if code.co_consts else None
    return isinstance(last, tuple) and last == CONVERTED
