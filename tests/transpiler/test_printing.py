import ast
import inspect
import sys

import pytest

from dy2st import jst
from dy2st.transpiler import rewritten_source
from dy2st.transpiler.printing import to_source
from tests.transpiler import programs
from tests.transpiler.test_meaning import CASES, outcome

SYNTAX = [
    "x[1:2, ::3], x[()], x[a,], x[*a], x[(y := 1)], (1).real, (-1) ** 2, (yield)",
    "f'{x!r:>{width}} {{}}' + 'it\\'s\\n'",
    "def f(a, b=1, /, c=2, *d, e, **g) -> int:\n    '''One.\n\n    Two \\\\ \"quoted\"'''",
    "def f(a, b=1, /, c=2): return lambda a, /, b=1, *, c: (a, b)",
    "class A(B, metaclass=C):\n match x:\n  case [1, *r]:\n   def f():\n    'a\\n b'",
    "@(a or b)\nasync def f():\n    return [*a, *(b or c)], {**(a or b)}, (await x) ** 2, f(*(a or b))",
    "with (a, b) as c, (yield): x = (y := 1); del (a, b), c",
]
if sys.version_info >= (3, 12):
    SYNTAX += ["type A[T] = list[T]\ndef f[T: int, *U](x: T): pass\nclass B[T]: pass"]
if sys.version_info >= (3, 14):
    SYNTAX += ["t'{x!r} y'"]


@pytest.mark.parametrize("source", [*SYNTAX, inspect.getsource(programs)], ids=lambda source: source[:20])
def test_printed_text_parses_to_the_same_tree(source):
    assert ast.dump(ast.parse(to_source(ast.parse(source)))) == ast.dump(ast.parse(source))


@pytest.mark.parametrize("name", [name for name in CASES if name != "case_definitions"])
def test_the_code_shown_does_what_the_function_does(name):
    original = getattr(programs, name)
    namespace = {**vars(programs), "_jst": jst, "_jst_": jst}
    exec(rewritten_source(original), namespace)
    for n in range(6):
        assert outcome(namespace[name], n) == outcome(original, n)


def test_default_view_is_the_control_flow_alone():
    def f(x):
        while x.max() > 1:  # a comment
            x = x / 2
            if x[0] < 0:
                return None
        return x

    text = rewritten_source(f)
    for expected in (
        "_jst.while_loop(",
        "_jst.IfElse(x[0] < 0, true_fn_0,",
        "__return_0 = True",
        "x = x / 2",
    ):
        assert expected in text
    assert "#" not in text and "_jst.Call" not in text
    assert "_jst.Binary(x, '/', 2)" in rewritten_source(f, hooks=True)


def test_returns_in_both_arms_need_no_flag():
    def f(x):
        if x:
            return 1
        return 2

    assert "__return_0" not in rewritten_source(f)
