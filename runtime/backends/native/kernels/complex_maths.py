"""Complex arithmetic that follows NumPy's own formulas, so that the results agree bit for bit."""

from __future__ import annotations

import math
from collections.abc import Callable

import numpy as np

from dy2st.runtime.backends.native.kernels.floats import by_width, libm, per_lane, with_rare_path
from dy2st.runtime.backends.native.kernels.lanes import Complex
from dy2st.runtime.backends.native.llvm import F64, Builder, Value

_LARGEST_MULTIPLIED = 100  # NumPy multiplies out whole exponents below this


def fused_multiply(b: Builder, x: Complex, y: Complex) -> Complex:
    """The product as NumPy's array loop rounds it. Its scalars round as `x * y` does."""
    return Complex(b.fma(x.real, y.real, -(x.imag * y.imag)), b.fma(x.real, y.imag, x.imag * y.real))


def divide(b: Builder, x: Complex, y: Complex) -> Complex:
    """Smith's method: divide through by the larger part of y."""
    real_size, imag_size = b.intrinsic("fabs", y.real), b.intrinsic("fabs", y.imag)
    is_flat = real_size >= imag_size
    larger, smaller = b.select(is_flat, y.real, y.imag), b.select(is_flat, y.imag, y.real)
    ratio = smaller / larger
    scale = 1 / (larger + smaller * ratio)
    real = b.select(is_flat, x.real + x.imag * ratio, x.real * ratio + x.imag) * scale
    imag = b.select(is_flat, x.imag - x.real * ratio, x.imag * ratio - x.real) * scale
    is_zero = y.real.eq(0) & y.imag.eq(0)
    return Complex(b.select(is_zero, x.real * math.inf, real), b.select(is_zero, x.imag * math.inf, imag))


def reciprocal(b: Builder, x: Complex) -> Complex:
    is_flat = b.intrinsic("fabs", x.imag) <= b.intrinsic("fabs", x.real)
    larger, smaller = b.select(is_flat, x.real, x.imag), b.select(is_flat, x.imag, x.real)
    ratio = smaller / larger
    divisor = larger + smaller * ratio
    with np.errstate(all="ignore"):
        at_zero = float(np.reciprocal(0j).real)  # NaN or infinity, by the version of NumPy
    real = b.select(x.real.eq(0) & x.imag.eq(0), at_zero, b.select(is_flat, 1, ratio) / divisor)
    return Complex(real, -b.select(is_flat, ratio, 1) / divisor)


def absolute(b: Builder, x: Complex) -> Value:
    real, imag = b.intrinsic("fabs", x.real), b.intrinsic("fabs", x.imag)
    larger, smaller = b.select(real > imag, real, imag), b.select(real > imag, imag, real)
    ratio = b.select(smaller.eq(0) & larger.eq(0), 0, smaller / larger)
    size = b.intrinsic("sqrt", b.fma(ratio, ratio, 1)) * larger
    return b.select(real.eq(math.inf) | imag.eq(math.inf), math.inf, size)


def scalar_absolute(b: Builder, x: Complex) -> Value:
    return libm(b, "hypot", x.real, x.imag)


def stand_in_for_absolute(b: Builder, x: Complex, limit: float, exact: Callable[[], Value]) -> Value:
    """A value on the same side of `limit` as `abs(x)`. The squares decide, unless rounding might matter."""
    square = b.fma(x.real, x.real, x.imag * x.imag)
    margin = by_width(square, 1e-5, 1e-13)
    is_above, is_below = square > limit**2 * (1 + margin), square < limit**2 * (1 - margin)
    return with_rare_path(
        b, b.select(is_above, b.const(square.type, math.inf), 0), ~(is_above | is_below), exact
    )


def _call_libm(b: Builder, name: str, *parts: Value) -> list[Value]:
    """In doubles: both of our ABIs pass and return a complex double as two plain ones."""
    pair = "{ double, double }"
    b.module.declarations[name] = f"declare {pair} @{name}({', '.join(['double'] * len(parts))}) nounwind"
    arguments = ", ".join([b.typed(b.convert(part, F64)) for part in parts])
    result = b.fresh("%pair")
    b.statement(f"{result} = call {pair} @{name}({arguments})")
    return [b.convert(b.emit(F64, f"extractvalue {pair} {result}, {i}"), parts[0].type) for i in (0, 1)]


def from_libm(b: Builder, name: str, x: Complex) -> Complex:
    return Complex(*per_lane(b, name, lambda *parts: _call_libm(b, name, *parts), [x.real, x.imag], 2))


def power(b: Builder, base: Complex, exponent: Complex) -> Complex:
    def write(*parts: Value) -> list[Value]:
        return _scalar_power(b, Complex(*parts[:2]), Complex(*parts[2:]))

    return Complex(*per_lane(b, "power", write, [base.real, base.imag, exponent.real, exponent.imag], 2))


class _ComplexVariable:
    def __init__(self, b: Builder, initial: Complex) -> None:
        self._real, self._imag = b.variable(initial.real), b.variable(initial.imag)

    def get(self) -> Complex:
        return Complex(self._real.get(), self._imag.get())

    def set(self, x: Complex) -> None:
        self._real.set(x.real)
        self._imag.set(x.imag)


def _scalar_power(b: Builder, base: Complex, exponent: Complex) -> list[Value]:
    type, count = base.real.type, exponent.real
    one = Complex(b.const(type, 1), b.const(type, 0))
    result, done = _ComplexVariable(b, one), b.label("power")

    def finish_if(condition: Value, value: Complex) -> None:
        with b.if_(condition):
            result.set(value)
            b.jump(done)

    is_real = exponent.imag.eq(0)
    finish_if(is_real & count.eq(0), one)
    at_zero = b.select(count > 0, b.const(type, 0), math.nan)
    finish_if(base.real.eq(0) & base.imag.eq(0), Complex(at_zero, at_zero))
    size = b.intrinsic("fabs", count)
    with b.if_(is_real & (size < _LARGEST_MULTIPLIED) & b.intrinsic("trunc", count).eq(count)):
        finish_if(count.eq(1), base)
        finish_if(count.eq(2), base * base)
        finish_if(count.eq(3), base * (base * base))
        square, remaining = _ComplexVariable(b, base), b.variable(b.convert(size, type.with_kind("i")))
        with b.while_(lambda: remaining.get().ne(0)):
            with b.if_((remaining.get() & 1).ne(0)):
                result.set(result.get() * square.get())
            square.set(square.get() * square.get())
            remaining.set(remaining.get() >> 1)
        finish_if(count < 0, divide(b, one, result.get()))
    with b.else_():
        result.set(Complex(*_call_libm(b, "cpow", base.real, base.imag, exponent.real, exponent.imag)))
    b.place(done)
    final = result.get()
    return [final.real, final.imag]
