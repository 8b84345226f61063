"""A lock that a forked child does not inherit from a thread that it does not have."""

import os
import threading


class ProcessLock:
    """Call it for this process's own reentrant lock."""

    def __init__(self) -> None:
        self._locks: dict[int, threading.RLock] = {}

    def __call__(self) -> "threading.RLock":
        return self._locks.setdefault(os.getpid(), threading.RLock())
