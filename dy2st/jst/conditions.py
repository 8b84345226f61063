"""`and`, `or`, chained comparisons and `assert`, all built on `IfElse`.

With `as_test`, only the truth of the result is wanted, so operands of any type give a bool.
"""

from typing import Any

from dy2st.jst.control_flow import IfElse
from dy2st.jst.graph_path import Thunk, active
from dy2st.jst.operations import Binary, Call
from dy2st.jst.statements import raising

_MAX_NESTED = 8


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


def _fold(stop_on: bool, operands: tuple[Thunk, ...], as_test: bool) -> Thunk:
    if len(operands) == 1:
        return operands[0]
    # Halving keeps a long test shallow. It would take the truth of an operand twice in the value form.
    split = len(operands) // 2 if as_test and len(operands) > _MAX_NESTED else 1
    left, right = _fold(stop_on, operands[:split], as_test), _fold(stop_on, operands[split:], as_test)
    return _short_circuit(stop_on, left, right, as_test)


def And(*operands: Thunk, as_test: bool = False) -> Any:
    return _fold(False, operands, as_test)()


def Or(*operands: Thunk, as_test: bool = False) -> Any:
    return _fold(True, operands, as_test)()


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
