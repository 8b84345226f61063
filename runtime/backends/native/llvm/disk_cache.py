"""Object code kept on disk between runs. It only saves time, so any trouble with it counts as a miss."""

from __future__ import annotations

import contextlib
import hashlib
import os
import tempfile
from pathlib import Path

import platformdirs

SHARDS = 16  # each is trimmed alone, so a write never lists the whole cache
SHARD_BYTES = 16 << 20
SHARD_FILES = 256
_DIGEST_BYTES = hashlib.sha256().digest_size


def key_of(*parts: str) -> str:
    return hashlib.sha256("\0".join(parts).encode()).hexdigest()


def read(key: str) -> bytes | None:
    try:
        path = _shard(key) / key
        content = path.read_bytes()
        os.utime(path)  # the least recently used go first
    except OSError:
        return None
    digest, code = content[:_DIGEST_BYTES], content[_DIGEST_BYTES:]
    return code if digest == _digest(key, code) else None


def write(key: str, code: bytes) -> None:
    with contextlib.suppress(OSError):
        shard = _shard(key)
        descriptor, temporary = tempfile.mkstemp(dir=shard)
        with os.fdopen(descriptor, "wb") as file:
            file.write(_digest(key, code) + code)
        os.replace(temporary, shard / key)  # readers see a whole file or none
        _trim(shard)


def _digest(key: str, code: bytes) -> bytes:
    return hashlib.sha256(key.encode() + code).digest()


def _shard(key: str) -> Path:
    """The folder for `key`. Its files get run, so it is refused if others could have written them."""
    root = Path(os.environ.get("DY2ST_CACHE_DIR") or platformdirs.user_cache_dir("dy2st"))
    root.mkdir(mode=0o700, parents=True, exist_ok=True)
    shard = root / f"objects-{int(key, 16) % SHARDS:x}"
    shard.mkdir(mode=0o700, exist_ok=True)
    status = shard.lstat()
    if os.name == "posix" and (status.st_uid != os.getuid() or status.st_mode & 0o022):
        raise PermissionError(f"{shard} is not private")
    return shard


def _trim(shard: Path) -> None:
    files = []
    for path in shard.iterdir():
        with contextlib.suppress(FileNotFoundError):  # another writer moved it
            files.append((path.stat(), path))
    files.sort(key=lambda file: file[0].st_mtime_ns, reverse=True)
    total = 0
    for count, (status, path) in enumerate(files):
        total += status.st_size
        if count >= SHARD_FILES or total > SHARD_BYTES:
            path.unlink(missing_ok=True)
