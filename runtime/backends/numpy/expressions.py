"""One op as a Python expression.

Arrays are ndarrays and scalars are NumPy scalars, with two exceptions that keep loop counters cheap:
an int64 scalar is a Python int, and a bool scalar may be a Python bool.
"""

import functools
import math
import re
from collections.abc import Sequence
from typing import Any

import numpy as np

from dy2st.runtime import ops
from dy2st.runtime.ir import BOOL, INDEX, ArrayType, Op, Value
from dy2st.runtime.passes.ranges import Ranges

_COMPARISONS = {
    ops.equal: "==",
    ops.not_equal: "!=",
    ops.less: "<",
    ops.less_equal: "<=",
    ops.greater: ">",
    ops.greater_equal: ">=",
}
_BITWISE = {ops.bitwise_and: "&", ops.bitwise_or: "|", ops.bitwise_xor: "^"}
_LOGICAL = {ops.logical_and: "&", ops.logical_or: "|", ops.logical_xor: "^"}
_ARITHMETIC = {
    ops.add: "+",
    ops.subtract: "-",
    ops.multiply: "*",
    ops.divide: "/",
    ops.floor_divide: "//",
    ops.remainder: "%",
    ops.left_shift: "<<",
    ops.right_shift: ">>",
}
_EXACT = {ops.exact_add: "+", ops.exact_subtract: "-", ops.exact_multiply: "*"}


class Compound(str):
    """An expression that needs brackets to be an operand."""


def _atom(text: str) -> str:
    return f"({text})" if isinstance(text, Compound) else text


def _infix(symbol: str, texts: Sequence[str]) -> str:
    return Compound(f" {symbol} ".join(map(_atom, texts)))


def _within_int64(number: int) -> int:
    if -(2**63) <= number < 2**63:
        return number
    raise ops.NumberRangeError("a Python int grew past 64 bits")


def _wrapped(number: int) -> int:
    return number if -(2**63) <= number < 2**63 else (number + 2**63) % 2**64 - 2**63


def subscript(key: ops.Key, texts: Sequence[str]) -> str:
    given = iter(texts)

    def part(entry: Any) -> str:
        return next(given) if entry == ops.OPERAND else str(entry)

    def span(entry: ops.Slice) -> str:
        parts = entry[:2] if entry.step is None else entry
        return ":".join("" if bound is None else part(bound) for bound in parts)

    entries = [span(entry) if isinstance(entry, ops.Slice) else part(entry) for entry in key]
    while len(entries) > 1 and entries[-1] == ":":
        entries.pop()
    return f"[{', '.join(entries) or '()'}]"


class Expressions:
    """Objects reach the code through `namespace`, so no text of the user's is ever part of it."""

    def __init__(self, ranges: Ranges) -> None:
        self.ranges = ranges
        self.namespace: dict[str, Any] = {
            "np": np,
            "exact": _within_int64,
            "wrap": _wrapped,
            "choose": _choose,
        }
        self._constants: dict[Value, str] = {}

    def bind(self, hint: str, thing: Any) -> str:
        name = re.sub(r"\W", "_", hint, flags=re.ASCII) + f"_{len(self.namespace)}"
        self.namespace[name] = thing
        return name

    def constant(self, value: Value) -> str:
        assert value.constant is not None
        if value.type in (BOOL, INDEX):
            number = value.constant.item()
            return Compound(number) if number < 0 else str(number)
        if value not in self._constants:
            self._constants[value] = self.bind("constant", value.constant[()])
        return self._constants[value]

    def scalar_type(self, dtype: np.dtype[Any]) -> str:
        self.namespace[f"{dtype.name}_"] = dtype.type
        return f"{dtype.name}_"

    def held(self, value: Value, text: str) -> str:
        """Any scalar or 0-d array, in the form in which the code holds it."""
        if not isinstance(value.type, ArrayType) or value.ndim:
            return text
        return f"int({text})" if value.type == INDEX else f"{self.scalar_type(value.dtype)}({text})"

    def _for_numpy(self, value: Value, text: str) -> str:
        return f"{self.scalar_type(value.dtype)}({text})" if value.type in (BOOL, INDEX) else text

    def call(self, op: Op, texts: Sequence[str], *, overwrite: bool = False, as_given: int = 0) -> str:
        """A call of the op's kernel. The first `as_given` operands are not converted."""
        kernel: Any = op.primitive.overwriting_kernel if overwrite else op.primitive.kernel
        if vars(np).get(op.name) is kernel and not op.attrs:
            name = f"np.{op.name}"
        else:
            name = self.bind(op.name, functools.partial(kernel, **op.attrs) if op.attrs else kernel)
        converted = map(self._for_numpy, op.operands[as_given:], texts[as_given:])
        return f"{name}({', '.join([*texts[:as_given], *converted])})"

    def expression(self, op: Op, texts: Sequence[str]) -> str:
        """The op's one result. Each operand is evaluated once, in order."""
        plain = self._operator(op, texts) or self._access(op, texts)
        if plain is not None:
            return plain
        text = self.call(op, texts)
        gives_scalars = isinstance(op.primitive.kernel, np.ufunc) or op.primitive in ops.REDUCTIONS
        return text if gives_scalars and op.result.type != INDEX else self.held(op.result, text)

    def _operator(self, op: Op, texts: Sequence[str]) -> str | None:
        primitive = op.primitive
        if primitive in _EXACT:
            return f"exact({_infix(_EXACT[primitive], texts)})"
        if primitive not in ops.ELEMENTWISE:
            return None
        dtypes = {operand.dtype for operand in op.operands}
        if len(dtypes) > 1:
            return None
        is_bool = BOOL.dtype in dtypes
        symbol = _COMPARISONS.get(primitive) or _BITWISE.get(primitive)
        if symbol or (is_bool and primitive in _LOGICAL):
            return _infix(symbol or _LOGICAL[primitive], _with_literal(op, texts))
        if primitive is ops.logical_not and op.result.type == BOOL:
            return Compound(f"not {_atom(texts[0])}")
        if is_bool:
            return None
        if op.result.type == INDEX:
            return self._integer_operator(op, texts)
        if primitive in _ARITHMETIC and op.operands[0].dtype == op.result.dtype:
            return _infix(_ARITHMETIC[primitive], _with_literal(op, texts))
        if primitive is ops.power and not op.result.ndim:
            return _infix("**", texts)
        if (
            primitive is ops.square
            and not op.result.ndim
            and op.result.dtype.kind == "f"
            and texts[0].isidentifier()
        ):
            return _infix("*", [texts[0], texts[0]])
        if primitive is ops.negative:
            return Compound(f"-{_atom(texts[0])}")
        return f"abs({texts[0]})" if primitive is ops.absolute else None

    def _integer_operator(self, op: Op, texts: Sequence[str]) -> str | None:
        """Python's own arithmetic where it cannot leave 64 bits, and otherwise NumPy's, which wraps."""
        if op.primitive in (ops.maximum, ops.minimum):
            return f"{op.name[:3]}({', '.join(texts)})"
        if op.primitive not in _ARITHMETIC:
            return None
        symbol, right = _ARITHMETIC[op.primitive], op.operands[1].constant
        if self.ranges.cannot_overflow(op) or (
            symbol in ("//", "%", ">>") and right is not None and right > 0
        ):
            return _infix(symbol, texts)
        if symbol in ("+", "-", "*"):
            return f"wrap({_infix(symbol, texts)})"
        return f"int({_infix(symbol, [self._for_numpy(op.operands[0], texts[0]), texts[1]])})"

    def _access(self, op: Op, texts: Sequence[str]) -> str | None:
        primitive = op.primitive
        if primitive is ops.index and op.operands[0].ndim:
            text = _atom(texts[0]) + subscript(op.attrs["key"], texts[1:])
            return f"int({text})" if op.result.type == INDEX else text
        if primitive is ops.dim:
            return f"{_atom(texts[0])}.shape[{op.attrs['axis']:d}]"
        if primitive is ops.list_length:
            return f"len({texts[0]})"
        if primitive is ops.matmul and op.result.type != INDEX:
            return _infix("@", texts)
        if primitive is ops.transpose and op.attrs["axes"] == (1, 0):
            return f"{_atom(texts[0])}.T"
        if primitive is ops.copy and op.result.ndim:
            return f"{_atom(texts[0])}.copy()"
        if primitive is ops.where and not op.result.ndim:
            if not any(set(text) & set("([ ") for text in texts[1:]):
                return Compound(f"{texts[1]} if {_atom(texts[0])} else {texts[2]}")
            return f"choose({', '.join(texts)})"
        if primitive in (ops.real, ops.imag) and not op.result.ndim:
            return f"{_atom(texts[0])}.{op.name}"
        if primitive in ops.REDUCTIONS and op.operands[0].ndim and op.result.dtype.kind in "fc":
            return f"np.{ops.REDUCTIONS[primitive].__name__}.reduce({texts[0]}, {op.attrs['axes']})"
        if primitive is ops.cast and not op.result.ndim and _is_widening(op):
            return self.held(op.result, texts[0])
        return None


def _choose(test: Any, chosen: Any, otherwise: Any) -> Any:
    return chosen if test else otherwise


def _is_widening(cast: Op) -> bool:
    return bool(np.can_cast(cast.operands[0].dtype, cast.result.dtype))


def _with_literal(op: Op, texts: Sequence[str]) -> list[str]:
    """Spell out one real constant. NumPy gives it the dtype of the operand beside it."""
    spelled = list(texts)
    for place, operand in enumerate(op.operands):
        if operand.constant is not None and not operand.ndim and operand.dtype.kind in "iuf":
            number = operand.constant.item()
            if math.isfinite(number):
                text = repr(number)
                spelled[place] = Compound(text) if text.startswith("-") else text
                break
    return spelled
