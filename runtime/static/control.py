"""Branches and loops as functions. Outside `program_guard` they are Python's own `if` and `while`."""

from collections.abc import Callable, Sequence
from typing import Any

from dy2st.runtime.static.blocks import record_cond, record_while
from dy2st.runtime.static.program import current_program


def cond(
    pred: Any, true_fn: Callable[[], Any] | None = None, false_fn: Callable[[], Any] | None = None
) -> Any:
    """The result of `true_fn()` if `pred`, which has one element, is true, and else that of `false_fn()`."""
    if current_program() is not None:
        return record_cond(pred, true_fn, false_fn)
    if pred:
        return None if true_fn is None else true_fn()
    return None if false_fn is None else false_fn()


def while_loop(cond: Callable[..., Any], body: Callable[..., Any], loop_vars: Sequence[Any]) -> list[Any]:
    """Replace `loop_vars` by `body(*loop_vars)` while `cond(*loop_vars)` holds, and give the last ones."""
    if not isinstance(loop_vars, (list, tuple)):
        raise TypeError("loop_vars must be a list or a tuple")
    if current_program() is not None:
        return record_while(cond, lambda *values: _next_values(body, values), list(loop_vars))
    values = list(loop_vars)
    while cond(*values):
        values = _next_values(body, values)
    return values


def _next_values(body: Callable[..., Any], values: Sequence[Any]) -> list[Any]:
    answer = body(*values)
    updated = list(answer) if isinstance(answer, (list, tuple)) else [answer]
    if len(updated) != len(values):
        raise ValueError(f"the loop's body gives {len(updated)} values for {len(values)} loop variables")
    return updated
