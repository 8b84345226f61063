"""Finding the right source, or saying why not."""

import doctest
import functools
import gc
import linecache
import sys
import weakref
import zipfile
import zipimport
from concurrent.futures import ThreadPoolExecutor
from importlib.util import module_from_spec
from pathlib import Path

import pytest

from dy2st.transpiler import SourceError, convert, func_to_source_code, is_converted
from dy2st.transpiler.limits import MAX_LINES, MAX_NESTING

SIGN = "def f(x):\n    return 1 if x > 0 else -1\n"


def test_signature_is_kept_and_not_evaluated_again():
    evaluated = []

    def f(x: evaluated.append("annotation"), y=evaluated.append("default"), *, z=3):  # noqa: B008
        """Doc."""
        return x, y, z

    converted = convert(f)
    assert converted(1) == (1, None, 3)
    assert (converted.__qualname__, converted.__doc__) == (f.__qualname__, "Doc.")
    assert evaluated.count("default") == 1 and evaluated.count("annotation") <= 1


def test_wrapper_is_converted_not_the_wrapped():
    @functools.wraps(abs)
    def wrapper(x):
        return -abs(x)

    assert convert(wrapper)(3) == -3


def test_lambdas_on_one_line_are_told_apart():
    functions = [
        lambda x: x + 1,
        lambda x: x + 1.0,
        lambda x, f=lambda y: -y: f(x),
        (lambda: lambda x: x * 5)(),
    ]
    assert [repr(convert(f)(2)) for f in functions] == ["3", "3.0", "-2", "10"]


def test_function_with_asserts_that_pytest_rewrote():
    def f(x):
        assert x > 0
        return x

    assert convert(f)(1) == 1
    with pytest.raises(AssertionError):
        convert(f)(0)


@pytest.mark.parametrize(
    "source",
    [
        'class A:\n\tdef f(x):\n\t\ttext = """a\nb"""\n\t\treturn len(text) - 2\nf = A.f',
        "if True:\n  @(lambda g: g)\n  # note\n  def f(\nx,\n): return (x\n)\n",
        "def f(x):\n    return x\n    unreachable = '''\ntext'''\n",
        "import math\nfrom os import path\ndef f(x):\n    return math.floor(x) * len(path.join('a'.upper()))",
        "table = dict(\n    a=0, f=lambda x:\n  x)\nf = table['f']",
        "from __future__ import annotations\ndef f(x):\n    def g(y: Missing): return y\n    return g(x)",
        "class Scale:\n    by = 1\n    def f(x): return Scale.by\nf = Scale.f",
        "def f(x): return f(x - 1) + 1 if x else 0",
    ],
)
def test_layouts(load, source):
    assert convert(load(source).f)(1) == 1


@pytest.mark.parametrize(
    "edit", [("1 if", "2 if"), ("1 if", "1.0 if"), (">", ">="), ("def", "\ndef"), (":", "")]
)
def test_edited_file_is_refused(load, edit):
    module = load(SIGN)
    Path(module.__file__).write_text(SIGN.replace(*edit))
    with pytest.raises(SourceError, match="edited since"):
        convert(module.f)


def test_reloaded_module_uses_the_new_text(load):
    assert convert(load(SIGN, name="reloaded").f)(5) == 1
    assert convert(load(SIGN.replace("1 if", "100 if"), name="reloaded").f)(5) == 100


def test_no_source():
    namespace = {}
    exec(SIGN, namespace)
    with pytest.raises(SourceError, match="not available"):
        convert(namespace["f"])


def test_notebook_cell(monkeypatch):
    """IPython registers each cell with linecache, under a name that is no file."""
    name = "<ipython-input-1-abc>"
    monkeypatch.setitem(linecache.cache, name, (len(SIGN), None, SIGN.splitlines(keepends=True), name))
    namespace = {}
    exec(compile(SIGN, name, "exec"), namespace)
    assert convert(namespace["f"])(-2) == -1


def test_real_jupyter_kernel():
    pytest.importorskip("ipykernel")
    from jupyter_client.manager import run_kernel

    cells = [
        f"import math, sys; sys.path.insert(0, {str(Path(__file__).parents[2])!r})",
        "%time pass\ndef f(x):\n    return math.floor(x) if x > 0 else -1",
        "from dy2st.transpiler import convert\nassert convert(f)(2.5) == 2",
    ]
    with run_kernel() as client:
        replies = [client.execute_interactive(cell, timeout=60)["content"] for cell in cells]
    assert [reply.get("evalue") for reply in replies] == [None] * 3


def test_doctest():
    text = ">>> def f(x):\n...     return 1 if x else 2\n>>> convert(f)(0)\n2\n"
    test = doctest.DocTestParser().get_doctest(text, {"convert": convert}, "sample", None, 0)
    assert tuple(doctest.DocTestRunner().run(test)) == (0, 2)


def test_zip_import(tmp_path):
    with zipfile.ZipFile(tmp_path / "bundle.zip", "w") as archive:
        archive.writestr("zipped.py", SIGN)
    spec = zipimport.zipimporter(str(tmp_path / "bundle.zip")).find_spec("zipped")
    module = module_from_spec(spec)
    spec.loader.exec_module(module)
    assert convert(module.f)(3) == 1


@pytest.mark.parametrize(
    ("source", "reason"),
    [
        ("def f(): return locals()", "locals"),
        ("def f(x): return eval('x')", "eval"),
        ("def f(): return vars()", "vars"),
        ("import sys\ndef f(): return sys._getframe()", "_getframe"),
        ("import inspect\ndef f(): return inspect.stack()", "stack"),
        ("async def f(): pass", "async"),
        ("def f():\n    async def g(): pass", "async"),
        ("def f(x):\n" + "    x = 1\n" * MAX_LINES, "longer than"),
        ("def f(x): return x" + " + x" * MAX_NESTING, "nests"),
    ],
    ids=lambda value: value[:30],
)
def test_refusals_name_the_cause(load, source, reason):
    limit = sys.getrecursionlimit()
    with pytest.raises(SourceError, match=reason):
        convert(load(source).f)
    assert sys.getrecursionlimit() == limit


def test_a_users_own_eval_is_an_ordinary_function(load):
    assert convert(load("def eval(x): return x\ndef f(x): return eval(x)").f)(4) == 4


def test_code_is_rewritten_once_and_not_kept_alive(load):
    module = load(SIGN)
    with ThreadPoolExecutor(4) as pool:
        codes = [fn.__code__ for fn in pool.map(convert, [module.f] * 8)]
    assert all(code is codes[0] and is_converted(code) for code in codes)
    reference = weakref.ref(codes[0])
    del module, codes
    gc.collect()
    assert reference() is None


def test_func_to_source_code(load):
    module = load(
        "class A:\n"
        "    def f(self):  # trailing\n"
        "# whole line\n"
        "        return '# kept', f'''a\n"
        "    {1} # kept too'''\n"
        "pair = 0, lambda x: x  # trailing\n"
    )
    expected = "def f(self):\n    return '# kept', f'''a\n    {1} # kept too'''\n"
    assert func_to_source_code(module.A().f) == expected
    assert func_to_source_code(module.pair[1]) == "lambda x: x\n"
