"""Tell one state of a package's files from every other, so that what it made is never stale."""

from __future__ import annotations

import functools
import importlib.util
import os
import time
from collections.abc import Iterator

# Every module whose work is cached is read after this one.
_IMPORTED_AT = time.time_ns()
_SECOND = 10**9

# For each file: its path, its size, and the times of its last change.
Fingerprint = tuple[tuple[str, int, int, int], ...]


@functools.cache
def fingerprint(*packages: str) -> Fingerprint | None:
    """None if the files cannot be listed, or may not be those that this process has loaded."""
    files = _listing(packages)
    if not files or any(changed + _clock_step(changed) > _IMPORTED_AT for *_, changed in files):
        return None
    return files


def are_unchanged(*packages: str) -> bool:
    """Ask before keeping a result: modules load on first use, which may be long after the fingerprint."""
    return fingerprint(*packages) == _listing(packages)


def _clock_step(stamp: int) -> int:
    """How much later than its stamp a change may have happened."""
    return _SECOND // 50 if stamp % _SECOND else 2 * _SECOND


def _listing(packages: tuple[str, ...]) -> Fingerprint:
    files: list[tuple[str, int, int, int]] = []
    for package in packages:
        spec = importlib.util.find_spec(package)
        if spec is None or spec.origin is None:
            return ()
        try:
            for entry in _modules(os.path.dirname(spec.origin)):
                status = entry.stat()
                files.append((entry.path, status.st_size, status.st_mtime_ns, status.st_ctime_ns))
        except OSError:
            return ()
    return tuple(sorted(files))


def _modules(folder: str) -> Iterator[os.DirEntry[str]]:
    for entry in list(os.scandir(folder)):
        if entry.name.endswith((".py", ".pyc")):
            yield entry
        elif entry.name != "__pycache__" and entry.is_dir():
            yield from _modules(entry.path)
