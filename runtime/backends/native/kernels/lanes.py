"""Elements of any supported dtype in registers: one value, or a pair for complex numbers."""

from __future__ import annotations

from typing import Any, TypeAlias

import numpy as np

from dy2st.runtime.backends.native.llvm import I32, I64, Builder, Index, Type, Value
from dy2st.runtime.records import dataclass


@dataclass(frozen=True)
class Complex:
    real: Value
    imag: Value

    def __add__(self, other: Complex) -> Complex:
        return Complex(self.real + other.real, self.imag + other.imag)

    def __sub__(self, other: Complex) -> Complex:
        return Complex(self.real - other.real, self.imag - other.imag)

    def __mul__(self, other: Complex) -> Complex:
        real = self.real * other.real - self.imag * other.imag
        return Complex(real, self.real * other.imag + self.imag * other.real)

    def __neg__(self) -> Complex:
        return Complex(-self.real, -self.imag)

    def eq(self, other: Complex) -> Value:
        return self.real.eq(other.real) & self.imag.eq(other.imag)

    def ne(self, other: Complex) -> Value:
        return ~self.eq(other)


Lanes: TypeAlias = Value | Complex


def is_supported(dtype: np.dtype[Any]) -> bool:
    return dtype.isnative and (dtype.kind in "biu" or dtype.char in "fdFD")


def part_type(dtype: np.dtype[Any], lanes: int = 1) -> Type:
    """The type of a real dtype, or of each half of a complex one."""
    return Type.get("f", dtype.itemsize * 4, lanes) if dtype.kind == "c" else Type.of(dtype, lanes)


def parts(x: Lanes) -> tuple[Value, ...]:
    return (x.real, x.imag) if isinstance(x, Complex) else (x,)


def from_parts(*values: Value) -> Lanes:
    return Complex(*values) if len(values) == 2 else values[0]


def lane_count(x: Lanes) -> int:
    return parts(x)[0].type.lanes


def constant(b: Builder, number: Any, dtype: np.dtype[Any], lanes: int = 1) -> Lanes:
    number, type = dtype.type(number).item(), part_type(dtype, lanes)
    if dtype.kind == "c":
        return Complex(b.const(type, number.real), b.const(type, number.imag))
    return b.const(type, number)


def splat(b: Builder, x: Lanes, lanes: int) -> Lanes:
    return from_parts(*(b.splat(part, lanes) for part in parts(x)))


def select(b: Builder, condition: Value, x: Lanes, y: Lanes) -> Lanes:
    return from_parts(*(b.select(condition, *pair) for pair in zip(parts(x), parts(y), strict=True)))


def truth(x: Lanes) -> Value:
    if isinstance(x, Complex):
        return x.real.ne(0) | x.imag.ne(0)
    return x if x.type.kind == "b" else x.ne(0)


def cast(b: Builder, x: Lanes, dtype: np.dtype[Any]) -> Lanes:
    """`astype`."""
    if dtype.kind == "b":
        return truth(x)
    element = part_type(dtype)
    real = _cast_real(b, parts(x)[0], element)
    if dtype.kind != "c":
        return real
    return Complex(real, _cast_real(b, x.imag, element) if isinstance(x, Complex) else b.const(real.type, 0))


def _cast_real(b: Builder, x: Value, element: Type) -> Value:
    if x.type.kind == "f" and element.kind != "f":
        return _truncate(b, x, element)
    if x.number is None:
        return b.convert(x, element)
    with np.errstate(over="ignore"):  # constants stay constants, so that `x ** 2` can be expanded
        number = np.array(x.number).astype(x.type.dtype).astype(element.dtype).item()
    return b.const(element.vector(x.type.lanes), number)


def _truncate(b: Builder, x: Value, element: Type) -> Value:
    """NumPy leaves floats that do not fit to the processor, so we give what it gives."""
    if element.bits < 32 or (element.bits == 32 and element.kind == "u" and b.target.is_x86):
        return b.convert(_truncate(b, x, I64 if element.bits == 32 else I32), element)
    type = element.vector(x.type.lanes)
    if not b.target.is_x86:
        return b.call_external(
            f"llvm.fpto{'s' if type.kind == 'i' else 'u'}i.sat.{type.suffix}.{x.type.suffix}", type, x
        )
    limit = 1 << element.bits - 1
    if element.kind == "i":
        return b.select(b.intrinsic("fabs", x) < limit, b.convert(x, element), -limit)
    signed = _truncate(b, b.select(x >= limit, x - limit, x), I64)
    return b.bitcast(b.select(x >= limit, signed ^ limit, signed), type)


def load_lanes(
    b: Builder, dtype: np.dtype[Any], lanes: int, pointer: Value, index: Index = 0, mask: Value | None = None
) -> Lanes:
    """Like `Builder.load`, for any supported dtype."""
    type = part_type(dtype, lanes)
    if dtype.kind != "c":
        return b.load(type, pointer, index, mask)
    if lanes == 1 or _is_vector(index):
        return Complex(b.load(type, pointer, index * 2, mask), b.load(type, pointer, index * 2 + 1, mask))
    both = b.load(type.vector(2 * lanes), pointer, index * 2, _doubled(b, mask, lanes))
    return Complex(*(b.shuffle(both, None, range(part, 2 * lanes, 2)) for part in (0, 1)))


def store_lanes(b: Builder, x: Lanes, pointer: Value, index: Index = 0, mask: Value | None = None) -> None:
    """Like `Builder.store`, for any supported dtype."""
    lanes = lane_count(x)
    if not isinstance(x, Complex):
        b.store(x, pointer, index, mask)
    elif lanes == 1 or _is_vector(index):
        b.store(x.real, pointer, index * 2, mask)
        b.store(x.imag, pointer, index * 2 + 1, mask)
    else:
        both = b.shuffle(x.real, x.imag, [lane // 2 + lane % 2 * lanes for lane in range(2 * lanes)])
        b.store(both, pointer, index * 2, _doubled(b, mask, lanes))


def _is_vector(index: Index) -> bool:
    return isinstance(index, Value) and index.type.lanes > 1


def _doubled(b: Builder, mask: Value | None, lanes: int) -> Value | None:
    return (
        None
        if mask is None
        else b.shuffle(b.splat(mask, lanes), None, [lane // 2 for lane in range(2 * lanes)])
    )
