"""Rewritten code from the disk cache."""

import linecache
from types import SimpleNamespace

import pytest

from dy2st.transpiler import SourceError, convert, translation

SOURCE = "def names(x):\n    if x:\n        return sorted(vars(x))[:2]\n    return 1\n"


@pytest.fixture
def define(tmp_path, monkeypatch):
    monkeypatch.setenv("DY2ST_CACHE_DIR", str(tmp_path / "cache"))
    path = tmp_path / "module.py"

    def define(source=SOURCE, **variables):
        path.write_text(source)
        linecache.clearcache()
        exec(compile(source, str(path), "exec"), variables)
        return variables["names"]

    return define


def test_a_function_seen_before_is_not_rewritten_again(define, monkeypatch):
    first = convert(define())
    monkeypatch.delattr(translation, "translate")
    second = convert(define())
    assert second.__code__ == first.__code__
    assert (second(SimpleNamespace(a=1)), second(0)) == (["a"], 1)


def test_an_edited_function_is_rewritten_again(define):
    assert convert(define())(0) == 1
    assert convert(define(SOURCE.replace("1", "2")))(0) == 2


def test_a_global_that_hides_a_builtin_is_noticed(define):
    source = SOURCE.replace("vars(x)", "locals()")
    assert convert(define(source, locals=lambda: "ba"))(1) == ["a", "b"]
    with pytest.raises(SourceError, match="uses `locals`"):
        convert(define(source))


def test_a_function_whose_source_is_gone_is_refused_as_before(define, tmp_path):
    convert(define())
    function = define()
    (tmp_path / "module.py").unlink()
    with pytest.raises(SourceError, match="not available"):
        convert(function)
