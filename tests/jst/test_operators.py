import operator
import threading

import pytest

from dy2st import jst
from dy2st.jst.operations import IN_PLACE
from tests.transpiler.passthrough import PassThrough, using

BINARY = ["+", "-", "*", "/", "//", "%", "**", "<<", ">>", "&", "|", "^", "<", "<=", "==", "!=", ">", ">="]


@pytest.mark.parametrize("symbol", BINARY)
def test_binary_operators_match_python(symbol):
    for left, right in [(7, 3), (3, 3), (2, 5)]:
        assert jst.Binary(left, symbol, right) == eval(f"left {symbol} right")


@pytest.mark.parametrize("symbol", IN_PLACE)
def test_every_in_place_operator_reaches_the_graph_path(symbol):
    class Naming(PassThrough):
        def operate(self, op, *operands):
            return op

    items = [1]
    with using(Naming()):
        exec(f"jst.Updating(items)[0] {symbol} 2", {"jst": jst, "items": items})
    assert items[0] is getattr(operator, items[0].__name__) is IN_PLACE[symbol]


def test_python_path_hands_operands_back():
    value = object()
    for hook in (
        jst.Ref,
        jst.Updating,
        jst.Call,
        jst.iterate,
        jst.mapping,
        jst.key,
        jst.context,
        jst.raising,
    ):
        assert hook(value) is value


def test_test_form_gives_a_bool_and_value_form_an_operand():
    assert jst.Or(lambda: 0, lambda: "text", lambda: 1 / 0) == "text"
    assert jst.Or(lambda: 0, lambda: "text", lambda: 1 / 0, as_test=True) is True
    assert jst.And(lambda: [], lambda: 1 / 0) == []
    assert jst.And(lambda: [], lambda: 1 / 0, as_test=True) is False


def test_a_graph_path_is_local_to_its_thread():
    seen = []
    with using(PassThrough()) as path:
        thread = threading.Thread(target=lambda: seen.append(jst.unsupported("elsewhere")))
        thread.start()
        thread.join()
        jst.unsupported("here")
    assert path.refusals == ["here"]
