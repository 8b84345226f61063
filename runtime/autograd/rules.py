"""Apply a primitive's gradient rule. The arguments may be ndarrays, Tensors or traced values."""

from collections.abc import Sequence
from typing import Any

from dy2st.runtime import ops
from dy2st.runtime.autograd.errors import GradientError
from dy2st.runtime.ops import Array, Primitive

# Constant between their steps, so their gradient is zero rather than missing.
PIECEWISE_CONSTANT = frozenset([ops.floor, ops.ceil, ops.trunc, ops.rint, ops.sign, ops.floor_divide])
# Gradients flow through these kinds of dtype. Complex ones are followed only in order to be refused.
INEXACT = "fc"


def flows_to(primitive: Primitive, position: int) -> bool:
    """Whether the operand at this position takes part in the gradient."""
    rules = primitive.vjp
    if rules is None or callable(rules):
        return primitive is not ops.stop_gradient
    return position < len(rules) and rules[position] is not None


def pull_back(
    primitive: Primitive,
    positions: Sequence[int],
    grad: Any,
    out: Any,
    operands: Sequence[Array],
    attrs: dict[str, Any],
) -> list[Array | None]:
    """The gradients of the operands at `positions`. With several results, `grad` and `out` are lists."""
    rules = attrs.get("gradient", primitive.vjp)  # A `host` op may bring its own rule.
    if primitive is ops.library_call:
        rules = ops.library_gradient(**attrs)
    if "c" in ([result.dtype.kind for result in out] if primitive.multiple_results else out.dtype.kind):
        raise GradientError(f"`{primitive.name}` gives complex numbers, whose gradient is not supported")
    if rules is None:
        if primitive in PIECEWISE_CONSTANT:
            return [ops.zeros_like(operands[position]) for position in positions]
        name = attrs["function"] if primitive is ops.library_call else attrs.get("label", primitive.name)
        raise GradientError(
            f"`{name}` has no gradient. Apply it to a `detach()`ed Tensor, "
            "or give it one with `custom_gradient`."
        )
    if callable(rules):
        grads = rules(grad, out, *operands, **attrs)
        return [grads[position] for position in positions]
    parts = []
    for position in positions:
        rule = rules[position]
        parts.append(rule and rule(grad, out, *operands, **attrs))
    return parts
