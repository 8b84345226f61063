"""What a graph path is told, and that nothing is kept from it."""

import ast
import operator
import traceback

import pytest

from dy2st import jst
from dy2st.transpiler import convert, is_converted, rewritten_source
from tests.transpiler import programs
from tests.transpiler.passthrough import PassThrough, using

OFFSET = 1


class Recording(PassThrough):
    def __init__(self):
        super().__init__()
        self.events = []

    def __getattribute__(self, name):
        attribute = super().__getattribute__(name)
        if name not in vars(jst.GraphPath) or name.startswith("_"):
            return attribute

        def record(*arguments):
            self.events.append((name, *arguments))
            return attribute(*arguments)

        return record

    def of(self, *names):
        return [event[1:] for event in self.events if event[0] in names]


def record(fn, *arguments):
    with using(Recording()) as path:
        convert(fn)(*arguments)
    return path


def hook_name(node):
    return ast.unparse(node.func) if isinstance(node, ast.Call) else ""


def escapes(node):
    """Whether this node operates on a value that no hook has seen."""
    match node:
        case ast.BinOp() | ast.BoolOp() | ast.Compare() | ast.JoinedStr() | ast.Assert() | ast.Match():
            return True
        case ast.UnaryOp(operand=operand):
            return not isinstance(operand, ast.Constant)
        case ast.Attribute(value=ast.Name(id=name)):
            return not name.startswith(("_jst", "__finally"))
        case ast.Attribute(value=value) | ast.Subscript(value=value):
            return not hook_name(value).endswith((".Ref", ".Updating", ".Outer"))
        case ast.AugAssign(target=target):
            return not hook_name(target.value).endswith(".Updating")
        case ast.If(test=test) | ast.While(test=test) | ast.IfExp(test=test):
            return not hook_name(test).endswith(".decide")
        case ast.For(iter=value) | ast.comprehension(iter=value) | ast.Starred(value=value):
            return not hook_name(value).endswith((".iterate", ".keys"))
        case ast.Call(func=callee):
            return not (isinstance(callee, ast.Attribute | ast.Lambda) or hook_name(callee).endswith(".Call"))
    return False


@pytest.mark.parametrize(
    "name",
    [name for name in vars(programs) if name.startswith("case_") and name != "case_generator_function"],
)
def test_no_operation_escapes_the_hooks(name):
    tree = ast.parse(rewritten_source(getattr(programs, name), hooks=True))
    assert [ast.unparse(node) for node in ast.walk(tree) if escapes(node)] == []


def test_only_variables_that_are_never_read_again_are_dead():
    def f(x):
        total = previous = 0
        for index in range(x):
            square = index * index
            total += square + previous
            previous = captured = watched = index
        return total, lambda: captured, watched

    [(_, _, variables, until)] = record(f, 2).of("for_loop")
    assert variables.names == ("index", "square", "total", "previous", "captured", "watched")
    assert variables.dead == ("index", "square")
    assert until is None


def test_only_doubtful_reads_are_checked():
    def f(x):
        if x:
            both = one = 1
        else:
            both = 2
        return both + one + x

    assert record(f, 1).of("bound") == [(1, "one", False)]


def test_outside_names_are_loaded_and_inner_closures_are_not():
    free = 2

    def f(x):
        return abs((lambda: x)() + free + OFFSET)

    assert [name_fn() for (name_fn,) in record(f, 1).of("load")] == [abs, 2, 1]


def test_augmented_assignment_reads_operates_and_writes():
    def f(items):
        items[:1] += [2]

    path = record(f, [1])
    assert [event[0] for event in path.events] == ["get_item", "operate", "set_item"]
    assert path.of("operate")[0][0] is operator.iadd


def test_handlers_finalizers_and_imports_are_announced():
    def f():
        try:
            import os.path
            from math import pi
        except (KeyError, ValueError):
            return None
        except:  # noqa: E722
            return None
        finally:
            pass
        return os, pi

    path = record(f)
    assert path.events[0] == ("finalizing",)
    assert path.of("handling")[0][0]() == ((KeyError, ValueError), BaseException)
    assert [origin for _, *origin in path.of("imported")] == [["os", None], ["math", "pi"]]


def test_a_class_statement_is_refused_before_it_runs():
    assert record(programs.case_definitions, 0, []).refusals == []
    assert record(programs.case_definitions, 3, []).refusals == ["a `class` statement"]


def test_nested_code_counts_as_converted():
    def f(x):
        return (lambda: x) if x else None

    assert is_converted(convert(f)(1).__code__)
    assert not is_converted(f(1).__code__)


def test_tracebacks_show_the_users_function_and_line():
    def f(x):
        for _ in range(2):
            if x:
                return [
                    x,
                    x / 0,
                ]

    def last_user_frame(fn):
        with pytest.raises(ZeroDivisionError) as caught:
            fn(1)
        frame = [frame for frame in traceback.extract_tb(caught.tb) if frame.filename == __file__][-1]
        return frame.name, frame.lineno, frame.colno, frame.end_colno

    assert last_user_frame(convert(f)) == last_user_frame(f)
