"""Compile the routines that every program needs while Python is busy with the first program."""

from __future__ import annotations

import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from dy2st.runtime.backends.native import core
from dy2st.runtime.backends.native.llvm import binding
from dy2st.runtime.backends.native.support import arguments, gate
from dy2st.runtime.backends.native.support.library import CORE

# Importing these loads LLVM, and registers the routines.
__all__ = ["CORE", "arguments", "binding", "core_loading", "gate"]


@contextmanager
def core_loading() -> Iterator[None]:
    """LLVM works without the GIL. The thread ends with the block, and imports nothing, so forks are safe."""
    if CORE.loader is not None:
        yield
        return
    module = CORE.module()

    def compile_core() -> None:
        with suppress(Exception):  # Linking the program then tries again, and raises where the user sees it.
            core.keep(CORE.load(module))

    CORE.loader = thread = threading.Thread(target=compile_core, name="dy2st compiler")
    with suppress(RuntimeError):  # No thread can start while the interpreter shuts down.
        thread.start()
    try:
        yield
    finally:
        CORE.wait()
