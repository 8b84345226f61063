import time

import pytest

from dy2st.runtime import sources


@pytest.fixture
def module(tmp_path, monkeypatch):
    (tmp_path / "watched" / "inner").mkdir(parents=True)
    (tmp_path / "watched" / "__init__.py").touch()
    path = tmp_path / "watched" / "inner" / "module.py"
    path.write_text("x = 1")
    monkeypatch.syspath_prepend(tmp_path)
    sources.fingerprint.cache_clear()
    return path


def test_files_that_changed_since_the_import_have_no_fingerprint(module):
    assert sources.fingerprint("watched") is None


def test_an_edit_after_the_fingerprint_is_noticed(module, monkeypatch):
    monkeypatch.setattr(sources, "_IMPORTED_AT", time.time_ns() + 10**10)
    assert sources.fingerprint("watched")
    assert sources.are_unchanged("watched")
    module.write_text("x = 12")
    assert not sources.are_unchanged("watched")
