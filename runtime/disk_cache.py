"""Compiled code kept on disk between runs. It only saves time, so any trouble with it counts as a miss."""

from __future__ import annotations

import contextlib
import marshal
import os
import sys
from _blake2 import blake2b  # This is `hashlib.blake2b`, without the time that OpenSSL takes to load.
from typing import Any

SHARDS = 16  # each is trimmed alone, so a write never lists the whole cache
SHARD_BYTES = 16 << 20
SHARD_FILES = 512
_DIGEST_BYTES = 32
# Later versions also record which equal objects are one and the same.
_STABLE_FORMAT = 2


def digest_of(content: bytes | memoryview) -> bytes:
    return blake2b(content, digest_size=_DIGEST_BYTES).digest()


def key_of(*parts: Any) -> str:
    """`parts` are what `marshal` takes. Only this version of Python finds the key."""
    return digest_of(marshal.dumps((sys.version, parts), _STABLE_FORMAT)).hex()


def read(key: str) -> Any:
    """What was written, or None."""
    try:
        path = os.path.join(_shard(key), key)
        with open(path, "rb") as file:
            digest, content = file.read(_DIGEST_BYTES), file.read()
        os.utime(path)  # the least recently used go first
    except OSError:
        return None
    return marshal.loads(content) if digest == _digest(key, content) else None


def write(key: str, value: Any) -> None:
    content = marshal.dumps(value)
    with contextlib.suppress(OSError):
        shard = _shard(key)
        temporary = os.path.join(shard, os.urandom(16).hex())
        with open(temporary, "xb", opener=lambda path, flags: os.open(path, flags, 0o600)) as file:
            file.write(_digest(key, content) + content)
        os.replace(temporary, os.path.join(shard, key))  # readers see a whole file or none
        _trim(shard)


def _digest(key: str, content: bytes) -> bytes:
    return digest_of(key.encode() + content)


def _root() -> str:
    if chosen := os.environ.get("DY2ST_CACHE_DIR"):
        return chosen
    import platformdirs

    return platformdirs.user_cache_dir("dy2st")


def _shard(key: str) -> str:
    """The folder for `key`. Its files get run, so it is refused if others could have written them."""
    root = _root()
    shard = os.path.join(root, f"objects-{int(key, 16) % SHARDS:x}")
    if not os.path.isdir(shard):
        for folder in root, shard:
            os.makedirs(folder, mode=0o700, exist_ok=True)
    status = os.lstat(shard)
    if os.name == "posix" and (status.st_uid != os.getuid() or status.st_mode & 0o022):
        raise PermissionError(f"{shard} is not private")
    return shard


def _trim(shard: str) -> None:
    files = []
    for entry in list(os.scandir(shard)):
        with contextlib.suppress(FileNotFoundError):  # another writer moved it
            files.append((entry.stat(), entry.path))
    files.sort(key=lambda file: file[0].st_mtime_ns, reverse=True)
    total = 0
    for count, (status, path) in enumerate(files):
        total += status.st_size
        if count >= SHARD_FILES or total > SHARD_BYTES:
            with contextlib.suppress(FileNotFoundError):
                os.unlink(path)
