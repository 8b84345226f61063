import ctypes
import os
from concurrent.futures import ThreadPoolExecutor

import pytest

from dy2st.runtime import disk_cache
from dy2st.runtime.backends.native.llvm import I64, Builder, binding, host_target, load


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    host_target()  # Its answers are cached too.
    monkeypatch.setenv("DY2ST_CACHE_DIR", str(tmp_path / "cache"))
    return tmp_path / "cache"


def compile_and_call(number):
    b = Builder()
    b.define("main", I64, [], lambda: number, export=True)
    library = load(b.module)
    return ctypes.CFUNCTYPE(ctypes.c_int64)(library.address("main"))()


def test_code_seen_before_is_not_compiled_again(monkeypatch):
    assert [compile_and_call(1), compile_and_call(2)] == [1, 2]
    monkeypatch.delattr(binding, "object_code")
    assert [compile_and_call(1), compile_and_call(2)] == [1, 2]


@pytest.mark.parametrize(
    "damage", [lambda data: b"", lambda data: data[:-9], lambda data: data[:99] + data[:98:-1]]
)
def test_a_damaged_file_is_replaced(folder, damage):
    compile_and_call(3)
    [path] = folder.glob("*/*")
    intact = path.read_bytes()
    path.write_bytes(damage(intact))
    assert compile_and_call(3) == 3
    assert path.read_bytes() == intact


def test_an_unusable_folder_only_costs_time(folder):
    folder.write_text("not a folder")
    assert compile_and_call(4) == 4


@pytest.mark.skipif(os.name != "posix", reason="needs POSIX permissions")
def test_a_folder_that_others_can_write_is_not_trusted(folder):
    key = disk_cache.key_of("a")
    disk_cache.write(key, b"code")
    assert disk_cache.read(key) == b"code"
    [shard] = folder.iterdir()
    assert shard.stat().st_mode & 0o077 == 0
    shard.chmod(0o777)
    assert disk_cache.read(key) is None


def test_size_stays_bounded_under_concurrent_writers(folder, monkeypatch):
    monkeypatch.setattr(disk_cache, "SHARD_BYTES", 3000)
    keys = [disk_cache.key_of(str(number % 150)) for number in range(300)]
    with ThreadPoolExecutor(4) as writers:
        list(writers.map(lambda key: disk_cache.write(key, key.encode() * 10), keys))
    assert 0 < sum(path.stat().st_size for path in folder.glob("*/*")) <= 3000 * disk_cache.SHARDS
    assert all(disk_cache.read(key) in (None, key.encode() * 10) for key in keys)
