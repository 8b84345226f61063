"""The table that says how each primitive becomes ONNX nodes."""

from collections.abc import Callable, Sequence
from typing import Any, TypeVar

from dy2st.runtime.io.errors import ExportError
from dy2st.runtime.io.onnx.builder import Builder, Wire
from dy2st.runtime.ir import Op
from dy2st.runtime.ops import Primitive, library_call

# (builder, op, *operands, **attrs) -> a wire, or one for each result.
Rule = Callable[..., Wire | Sequence[Wire]]
R = TypeVar("R", bound=Callable[..., Any])

RULES: dict[Primitive, Rule] = {}


def lowers(*primitives: Primitive) -> Callable[[R], R]:
    def register(rule: R) -> R:
        RULES.update(dict.fromkeys(primitives, rule))
        return rule

    return register


def lower(builder: Builder, op: Op, operands: Sequence[Wire]) -> Sequence[Wire]:
    if op.primitive not in RULES:
        name = op.attrs["function"] if op.primitive is library_call else op.name
        raise ExportError(f"`{name}` has no counterpart in ONNX")
    results = RULES[op.primitive](builder, op, *operands, **op.attrs)
    return [results] if isinstance(results, Wire) else results


def require(builder: Builder, op: Op, holds: Wire, error: type[BaseException], message: str) -> None:
    """Stop the run where NumPy would raise and ONNX would go on."""
    builder.check(holds, f"{error.__name__}: {message}" + (f" ({op.position})" if op.position else ""))
