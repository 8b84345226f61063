"""Compile the routines that every program needs while Python is busy with the first program."""

from __future__ import annotations

import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from dy2st.runtime.backends.native.llvm import binding, load
from dy2st.runtime.backends.native.support import arguments
from dy2st.runtime.backends.native.support.library import CORE

# Importing these loads LLVM, and registers the routines.
__all__ = ["arguments", "binding", "core_loading"]


@contextmanager
def core_loading() -> Iterator[None]:
    """LLVM works without the GIL. The thread ends with the block, and imports nothing, so forks are safe."""
    if CORE.is_loaded:
        yield
        return
    module = CORE.module()

    def compile_core() -> None:
        with suppress(Exception):  # Linking the program then tries again, and raises where the user sees it.
            CORE.adopt(load(module))

    thread = threading.Thread(target=compile_core, name="dy2st compiler")
    with suppress(RuntimeError):  # No thread can start while the interpreter shuts down.
        thread.start()
    try:
        yield
    finally:
        if thread.is_alive():
            thread.join()
