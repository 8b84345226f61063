"""Operators, calls, unpacking and formatting.

Where it can, the Python path hands its operand back, so that the interpreter does the work in the user's
own frame and words the errors.
"""

import builtins
import functools
import operator
from collections.abc import Callable, Sequence
from typing import Any

from dy2st.jst.graph_path import active

_ARITHMETIC = {
    "+": "add",
    "-": "sub",
    "*": "mul",
    "@": "matmul",
    "/": "truediv",
    "//": "floordiv",
    "%": "mod",
    "**": "pow",
    "<<": "lshift",
    ">>": "rshift",
    "&": "and",
    "|": "or",
    "^": "xor",
}
IN_PLACE = {f"{symbol}=": getattr(operator, f"i{name}") for symbol, name in _ARITHMETIC.items()}
_BINARY: dict[str, Callable[[Any, Any], Any]] = {
    **{symbol: getattr(operator, f"__{name}__") for symbol, name in _ARITHMETIC.items()},
    **IN_PLACE,
    "<": operator.lt,
    "<=": operator.le,
    "==": operator.eq,
    "!=": operator.ne,
    ">": operator.gt,
    ">=": operator.ge,
    "is": operator.is_,
    "is not": operator.is_not,
}
_UNARY: dict[str, Callable[[Any], Any]] = {"+": operator.pos, "-": operator.neg, "~": operator.invert}
_CONVERSIONS: dict[str, Callable[[Any], str]] = {"r": repr, "s": str, "a": ascii}


def _operate(op: Callable[..., Any], *operands: Any) -> Any:
    path = active.get()
    return op(*operands) if path is None else path.operate(op, *operands)


def Binary(left: Any, symbol: str, right: Any) -> Any:
    if symbol == "in":
        return _operate(operator.contains, right, left)
    if symbol == "not in":
        return Not(_operate(operator.contains, right, left))
    return _operate(_BINARY[symbol], left, right)


def Unary(symbol: str, operand: Any) -> Any:
    return _operate(_UNARY[symbol], operand)


def Not(operand: Any) -> Any:
    return _operate(operator.not_, operand)


def Call(fn: Any) -> Any:
    """`Call(fn)(...)` is `fn(...)`."""
    if (path := active.get()) is None:
        return fn
    return lambda *args, **kwargs: path.call(fn, args, kwargs)


def iterate(value: Any) -> Any:
    path = active.get()
    return value if path is None else path.iterate(value)


def arguments(value: Any) -> Any:
    path = active.get()
    return value if path is None else path.arguments(value)


def mapping(value: Any) -> Any:
    path = active.get()
    return value if path is None else path.mapping(value)


def key(value: Any) -> Any:
    path = active.get()
    return value if path is None else path.key(value)


def keys(values: Any) -> Any:
    """The operand of `*` in a set display."""
    path = active.get()
    return values if path is None else [path.key(value) for value in values]


@functools.lru_cache(maxsize=256)
def unpacker(before: int, after: int | None) -> Callable[[Any], Sequence[Any]]:
    """A function that unpacks with a real target list, whose errors differ between Python versions."""
    names = [f"item{index}" for index in range(before if after is None else before + 1 + after)]
    targets = [f"*{name}" if index == before else name for index, name in enumerate(names)]
    namespace: dict[str, Any] = {}
    source = f"def unpack(value): [{', '.join(targets)}] = value; return [{', '.join(names)}]"
    exec(compile(source, __file__, "exec"), namespace)
    unpack_fn: Callable[[Any], Sequence[Any]] = namespace["unpack"]
    return unpack_fn


def unpack(value: Any, before: int, after: int | None = None) -> Sequence[Any]:
    path = active.get()
    return unpacker(before, after)(value) if path is None else path.unpack(value, before, after)


def format(value: Any, conversion: str | None = None, spec: Any = "") -> Any:
    if (path := active.get()) is not None:
        return path.format(value, conversion, spec)
    return builtins.format(value if conversion is None else _CONVERSIONS[conversion](value), spec)


def join(*parts: Any) -> Any:
    path = active.get()
    return "".join(parts) if path is None else path.join(list(parts))
