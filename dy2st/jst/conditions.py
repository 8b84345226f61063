"""`and`, `or`, chained comparisons and `assert`, all built on `IfElse`.

With `as_test`, only the truth of the result is wanted, so operands of any type give a bool.
"""

from typing import Any

from dy2st.jst.control_flow import IfElse
from dy2st.jst.graph_path import Thunk, active
from dy2st.jst.operations import Binary, Call
from dy2st.jst.statements import raising


def truth(value: Any) -> Any:
    path = active.get()
    return bool(value) if path is None else path.truth(value)


def _short_circuit(stop_on: bool, left_fn: Thunk, right_fn: Thunk, as_test: bool) -> Thunk:
    def evaluate() -> Any:
        left = left_fn()
        stop = (lambda: stop_on) if as_test else (lambda: left)
        go_on = (lambda: truth(right_fn())) if as_test else right_fn
        return IfElse(left, stop, go_on) if stop_on else IfElse(left, go_on, stop)

    return evaluate


def _fold(stop_on: bool, operands: tuple[Thunk, ...], as_test: bool) -> Any:
    rest = operands[-1]
    for operand in reversed(operands[:-1]):
        rest = _short_circuit(stop_on, operand, rest, as_test)
    return rest()


def And(*operands: Thunk, as_test: bool = False) -> Any:
    return _fold(False, operands, as_test)


def Or(*operands: Thunk, as_test: bool = False) -> Any:
    return _fold(True, operands, as_test)


def Compare(left: Any, *links: tuple[str, Thunk], as_test: bool = False) -> Any:
    """`a < b <= c` is `Compare(a, ("<", lambda: b), ("<=", lambda: c))`."""
    (symbol, right_fn), rest = links[0], links[1:]
    right = right_fn()
    result = Binary(left, symbol, right)
    if not rest:
        return result
    return And(lambda: result, lambda: Compare(right, *rest, as_test=as_test), as_test=as_test)


def Assert(test: Any, message_fn: Thunk | None = None) -> None:
    def fail() -> None:
        arguments = () if message_fn is None else (message_fn(),)
        raise raising(Call(AssertionError)(*arguments))

    IfElse(test, lambda: None, fail)
