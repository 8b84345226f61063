"""The routines that every program needs, found in the disk cache without writing their text."""

from __future__ import annotations

from dy2st.runtime.backends.native.compiled import CacheSlot, Compiled
from dy2st.runtime.backends.native.loader.interpreter import immortal
from dy2st.runtime.backends.native.loader.libraries import Library

_found: list[Library] = []


def is_at_hand() -> bool:
    """Whether they need no compiling."""
    if not _found and (compiled := CacheSlot(None).read()):
        _found.append(immortal(compiled.library))
    return bool(_found)


def keep(library: Library) -> None:
    _found.append(library)
    CacheSlot(None).write(Compiled(library, (), None))


def library() -> Library:
    if not is_at_hand():
        from dy2st.runtime.backends.native.support.preloading import CORE

        keep(CORE.loaded())
    return _found[0]
