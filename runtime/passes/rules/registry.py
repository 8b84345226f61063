"""How a rule is declared, and the questions that rules ask about values."""

from collections import defaultdict
from collections.abc import Callable
from typing import Any, Protocol

from dy2st.runtime import ops
from dy2st.runtime.ir import ArrayType, Op, Value, constant


class Builder(Protocol):
    def emit(self, primitive: ops.Primitive, *operands: Value, **attrs: Any) -> Value: ...

    def is_intact(self, value: Value) -> bool: ...

    def is_local(self, value: Value) -> bool: ...


# Gives a value to use in place of the op's result, or None if the rule does not match.
# The op is then dropped, so the replacement must raise whatever the op would have.
Rule = Callable[[Op, Builder], Value | None]

RULES: dict[ops.Primitive, list[Rule]] = defaultdict(list)


def rewrites(*primitives: ops.Primitive) -> Callable[[Rule], Rule]:
    def register(rule: Rule) -> Rule:
        for primitive in primitives:
            RULES[primitive].append(rule)
        return rule

    return register


def producer(value: Value, *primitives: ops.Primitive) -> Op | None:
    """The op that made `value`, if it is one of these."""
    return value.op if value.op is not None and value.op.primitive in primitives else None


def is_scalar(value: Value) -> bool:
    return isinstance(value.type, ArrayType) and not value.type.shape


def is_static(value: Value) -> bool:
    return None not in value.shape


def scalar_constant(value: Value) -> Any:
    """The Python number that a constant with no axes holds, and otherwise None."""
    return value.constant.item() if value.constant is not None and not value.ndim else None


def uniform_value(value: Value) -> Value | None:
    """The scalar that fills `value`, if it is known to be filled with one."""
    while op := producer(value, ops.copy, ops.broadcast_op, ops.index):
        if op.primitive is ops.index and op.operands[0].ndim:
            break
        value = op.operands[0]
    if not value.ndim:
        return value
    array = value.constant
    if array is None or not array.size:
        return None
    first = array.flat[0].tobytes()
    is_uniform = array.flat[-1].tobytes() == first and array.tobytes() == first * array.size
    return constant(array.flat[0]) if is_uniform else None
