"""Rewritten code in the disk cache. Finding it there needs neither the passes nor a parser."""

import functools
import linecache
import sys
from types import CodeType, FunctionType
from typing import Any, NamedTuple

from dy2st.runtime import disk_cache, sources

_PACKAGES = "dy2st.transpiler", "gast"


class Converted(NamedTuple):
    code: CodeType
    runtime: str  # the name of the cell for `dy2st.jst`
    # The names that the rewrite looked for among the function's globals, and whether each was there.
    globals_seen: dict[str, bool]


def key_for(fn: FunctionType) -> str | None:
    """The source is part of the key, so a function is never rewritten only because it once had one."""
    code = fn.__code__
    text = "".join(linecache.getlines(code.co_filename, fn.__globals__))
    if not text or (transpiler := _transpiler_identity()) is None:
        return None
    try:
        return disk_cache.key_of("rewrite", transpiler, sys.flags.optimize, _without_slices(code), text)
    except ValueError:  # Some tool has put an object of its own among the constants.
        return None


def _without_slices(constant: Any) -> Any:
    """From Python 3.14 on, code holds slices, which keys cannot."""
    if isinstance(constant, CodeType):
        return constant.replace(co_consts=_without_slices(constant.co_consts))
    if isinstance(constant, tuple):
        return tuple(map(_without_slices, constant))
    return repr(constant) if isinstance(constant, slice) else constant


def read(key: str, fn: FunctionType) -> Converted | None:
    if (stored := disk_cache.read(key)) is None:
        return None
    converted = Converted(*stored)
    holds = all((name in fn.__globals__) is found for name, found in converted.globals_seen.items())
    return converted if holds else None


def write(key: str, converted: Converted) -> None:
    if sources.are_unchanged(*_PACKAGES):
        disk_cache.write(key, tuple(converted))


@functools.cache
def _transpiler_identity() -> str | None:
    files = sources.fingerprint(*_PACKAGES)
    return disk_cache.key_of(files) if files else None
