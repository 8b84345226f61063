"""Values in generated code. Python operators on them write instructions."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, TypeAlias

from dy2st.runtime.backends.native.llvm.types import Type

if TYPE_CHECKING:
    from dy2st.runtime.backends.native.llvm.instructions import Instructions
    from dy2st.runtime.backends.native.llvm.module import Body


def _forward(operator: str) -> Callable[[Value, Operand], Value]:
    def method(self: Value, other: Operand) -> Value:
        return self.builder.binary(operator, self, other)

    return method


def _reflected(operator: str) -> Callable[[Value, Operand], Value]:
    def method(self: Value, other: Operand) -> Value:
        return self.builder.binary(operator, other, self)

    return method


def _comparison(operator: str) -> Callable[[Value, Operand], Value]:
    def method(self: Value, other: Operand) -> Value:
        return self.builder.compare(operator, self, other)

    return method


class Value:
    """A typed scalar or vector.

    Operators are the machine's, not Python's: integers wrap, `//` and `%` truncate and must not
    divide by zero, and shifts must stay below the width. A Python number takes the other operand's
    type, and a scalar is repeated to match a vector. `==` compares identity; use `eq` and `ne`.
    """

    __slots__ = ("builder", "name", "number", "owner", "type")
    __array_ufunc__ = None  # makes NumPy scalars defer to the reflected operators

    def __init__(
        self, builder: Instructions, type: Type, name: str, owner: Body | None, number: float | None = None
    ) -> None:
        self.builder, self.type, self.name = builder, type, name
        self.owner = owner  # None for constants and globals, which every function may use
        self.number = number  # what every lane holds, if this is such a constant

    __add__, __radd__ = _forward("+"), _reflected("+")
    __sub__, __rsub__ = _forward("-"), _reflected("-")
    __mul__, __rmul__ = _forward("*"), _reflected("*")
    __truediv__, __rtruediv__ = _forward("/"), _reflected("/")
    __floordiv__, __rfloordiv__ = _forward("//"), _reflected("//")
    __mod__, __rmod__ = _forward("%"), _reflected("%")
    __and__, __rand__ = _forward("&"), _reflected("&")
    __or__, __ror__ = _forward("|"), _reflected("|")
    __xor__, __rxor__ = _forward("^"), _reflected("^")
    __lshift__, __rlshift__ = _forward("<<"), _reflected("<<")
    __rshift__, __rrshift__ = _forward(">>"), _reflected(">>")
    __lt__, __le__ = _comparison("<"), _comparison("<=")
    __gt__, __ge__ = _comparison(">"), _comparison(">=")
    eq, ne = _comparison("=="), _comparison("!=")

    def __neg__(self) -> Value:
        if self.type.kind == "f":
            return self.builder.emit(self.type, f"fneg {self.builder.typed(self)}")
        return 0 - self

    def __invert__(self) -> Value:
        return self ^ -1

    def __bool__(self) -> bool:
        raise TypeError("a value in generated code has no truth while compiling; use `if_` or `select`")

    def __repr__(self) -> str:
        return f"<{self.type!r} {self.name}>"


Operand: TypeAlias = Value | float
Index: TypeAlias = Value | int  # an I64, or a number known while compiling
Condition: TypeAlias = Value | bool
