"""A status line on the terminal while a capture takes long."""

import contextlib
import sys
import threading
import time
from collections.abc import Iterator

QUIET_SECONDS = 1.0
_REFRESH_SECONDS = 0.2
_CLEAR_LINE = "\r\x1b[K"


@contextlib.contextmanager
def showing_progress(name: str) -> Iterator[None]:
    stream = sys.stderr
    if stream is None or not stream.isatty():
        yield
        return
    started, done = time.monotonic(), threading.Event()

    def show() -> None:
        if done.wait(QUIET_SECONDS):
            return
        while not done.is_set():
            stream.write(f"{_CLEAR_LINE}dy2st: compiling {name} ({time.monotonic() - started:.0f} s)")
            stream.flush()
            done.wait(_REFRESH_SECONDS)
        stream.write(_CLEAR_LINE)
        stream.flush()

    thread = threading.Thread(target=show, daemon=True)
    thread.start()
    try:
        yield
    finally:
        done.set()
        thread.join()
