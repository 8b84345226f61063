"""The `emit` that each elementwise primitive's `scalar` rule is handed."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np

from dy2st.runtime.backends.native.kernels import (
    complex_maths,
    division,
    exponential,
    lanes,
    power,
    trigonometry,
)
from dy2st.runtime.backends.native.kernels.floats import bits_of, libm
from dy2st.runtime.backends.native.kernels.lanes import Complex, Lanes
from dy2st.runtime.backends.native.llvm import Builder, Value

Fail: TypeAlias = Callable[[Value, Exception], None]

_INLINE: dict[str, Callable[..., Value]] = {
    function.__name__: function
    for function in (
        division.floor_divide, division.fmod, division.gcd, division.lcm, division.remainder,
        exponential.arccosh, exponential.arcsinh, exponential.arctanh, exponential.cosh, exponential.erf,
        exponential.exp, exponential.exp2, exponential.expm1, exponential.log, exponential.log1p,
        exponential.log2, exponential.log10, exponential.logaddexp, exponential.logaddexp2,
        exponential.sinh, exponential.tanh,
        trigonometry.arccos, trigonometry.arcsin, trigonometry.arctan, trigonometry.arctan2,
        trigonometry.cos, trigonometry.sin, trigonometry.tan,
    )
}  # fmt: skip


class NoLowering(Exception):
    """The operation cannot be written in native code for these operands."""


class Emitter:
    """NumPy's semantics on scalars and vectors alike. Operands share their lanes and loop dtype.

    `on_scalars` says that the operands stand for scalars, whose arithmetic NumPy rounds differently
    from that of arrays in a few places.
    """

    def __init__(self, builder: Builder, fail: Fail, *, on_scalars: bool) -> None:
        self.builder, self._fail, self._on_scalars = builder, fail, on_scalars

    # Building blocks

    def intrinsic(self, name: str, *operands: Value) -> Value:
        return self.builder.intrinsic(name, *operands)

    def libm(self, name: str, *operands: Value) -> Value:
        return libm(self.builder, name, *operands)

    def maths(self, name: str, *operands: Lanes, complex_name: str | None = None) -> Lanes:
        """One of our inline functions; for a complex operand, libm's `complex_name`."""
        if not isinstance(operands[0], Complex):
            return _INLINE[name](self.builder, *operands)
        return self._complex_libm(complex_name, operands[0])

    def _complex_libm(self, name: str | None, x: Complex) -> Complex:
        if name is None or "windows" in self.builder.target.triple:
            raise NoLowering
        return complex_maths.from_libm(self.builder, name, x)

    def cast(self, x: Lanes, dtype: Any) -> Lanes:
        return lanes.cast(self.builder, x, np.dtype(dtype))

    def truth(self, x: Lanes) -> Value:
        return lanes.truth(x)

    def select(self, condition: Value, x: Lanes, y: Lanes) -> Lanes:
        return lanes.select(self.builder, condition, x, y)

    # Arithmetic

    def add(self, x: Any, y: Any) -> Any:
        return x | y if _kind(x) == "b" else x + y

    def multiply(self, x: Any, y: Any) -> Any:
        if isinstance(x, Complex) and not self._on_scalars:
            return complex_maths.fused_multiply(self.builder, x, y)
        return x & y if _kind(x) == "b" else x * y

    def divide(self, x: Any, y: Any) -> Any:
        return complex_maths.divide(self.builder, x, y) if isinstance(x, Complex) else x / y

    def reciprocal(self, x: Lanes) -> Lanes:
        if isinstance(x, Complex):
            return complex_maths.reciprocal(self.builder, x)
        if x.type.kind == "f":
            return 1 / x
        return self.cast(self.reciprocal(self.cast(x, np.float64)), x.type.dtype)

    def power(self, base: Any, exponent: Any) -> Any:
        b = self.builder
        if isinstance(base, Complex):
            if exponent.real.number == 2 and exponent.imag.number == 0:
                return self.multiply(base, base)
            return complex_maths.power(b, base, exponent)
        if base.type.kind == "f":
            return power.float_power(b, base, exponent, on_scalars=self._on_scalars)
        if base.type.kind == "i" and (exponent.number is None or exponent.number < 0):
            error = ValueError("Integers to negative integer powers are not allowed.")
            self._fail(b.reduce("or", exponent < 0), error)
        return power.integer_power(b, base, exponent)

    def sqrt(self, x: Lanes) -> Lanes:
        return self._complex_libm("csqrt", x) if isinstance(x, Complex) else self.intrinsic("sqrt", x)

    def absolute(self, x: Lanes) -> Value:
        if isinstance(x, Complex):
            return (complex_maths.scalar_absolute if self._on_scalars else complex_maths.absolute)(
                self.builder, x
            )
        if x.type.kind == "i":
            return self.builder.select(x < 0, -x, x)
        return self.intrinsic("fabs", x) if x.type.kind == "f" else x

    def sign(self, x: Lanes) -> Value:
        if isinstance(x, Complex):
            raise NoLowering
        b = self.builder
        return b.select(x > 0, 1, b.select(x < 0, -1, b.select(x.eq(0), 0, x)))

    def heaviside(self, x: Value, at_zero: Value) -> Value:
        b = self.builder
        return b.select(x > 0, 1, b.select(x < 0, 0, b.select(x.eq(0), at_zero, x)))

    def round(self, intrinsic: str, x: Lanes) -> Lanes:
        """Round with "floor", "ceil", "trunc" or "rint". Integers are whole already."""
        if _kind(x) in "biu":
            return x
        return lanes.from_parts(*(self.intrinsic(intrinsic, part) for part in lanes.parts(x)))

    def complex(self, real: Value, imag: Value) -> Complex:
        return Complex(real, imag)

    def conjugate(self, x: Lanes) -> Lanes:
        return Complex(x.real, -x.imag) if isinstance(x, Complex) else x

    # Bits

    def left_shift(self, x: Value, count: Value) -> Value:
        return self.builder.select(self._is_within_width(count), x << count, 0)

    def right_shift(self, x: Value, count: Value) -> Value:
        shifted_out = x >> x.type.bits - 1 if x.type.kind == "i" else 0
        return self.builder.select(self._is_within_width(count), x >> count, shifted_out)

    def _is_within_width(self, count: Value) -> Value:
        return self.builder.bitcast(count, count.type.with_kind("u")) < count.type.bits

    def signbit(self, x: Value) -> Value:
        return bits_of(self.builder, x) < 0

    # Order and classes

    def compare(self, operator: str, x: Any, y: Any) -> Value:
        b = self.builder
        if isinstance(x, Complex):
            return self._compare_complex(operator, x, y)
        if x.type is y.type:
            return b.compare(operator, x, y)
        # NumPy compares int64 with uint64 exactly: a negative number is below every unsigned one.
        unsigned = x.type.with_kind("u")
        as_unsigned = b.compare(operator, b.bitcast(x, unsigned), b.bitcast(y, unsigned))
        if x.type.kind == "i":
            return b.select(x < 0, operator in ("<", "<=", "!="), as_unsigned)
        return b.select(y < 0, operator in (">", ">=", "!="), as_unsigned)

    def _compare_complex(self, operator: str, x: Complex, y: Complex) -> Value:
        if operator in ("==", "!="):
            return x.eq(y) if operator == "==" else x.ne(y)
        by_real = self.compare(operator[0], x.real, y.real) & x.imag.eq(x.imag) & y.imag.eq(y.imag)
        return by_real | (x.real.eq(y.real) & self.compare(operator, x.imag, y.imag))

    def extreme(self, operator: str, x: Lanes, y: Lanes, *, skip_nan: bool = False) -> Lanes:
        """The greater operand for ">" and the lesser for "<". NaN wins, unless it is skipped."""
        if (
            isinstance(x, Value)
            and isinstance(y, Value)
            and x.type.kind == "f"
            and not self.builder.target.is_x86
        ):
            name = {">": "max", "<": "min"}[operator] + ("num" if skip_nan else "imum")
            return self.intrinsic(name, x, y)  # here NumPy's instruction also orders the two zeros
        if isinstance(y, Value) and y.number and not math.isnan(y.number) and not skip_nan:
            # Without two zeros to choose between, this is a single instruction.
            return self.select(self.compare(operator, y, x), y, x)
        first_wins = self.compare(operator + "=" if isinstance(x, Complex) else operator, x, y)
        return self.select(self.isnan(y if skip_nan else x), x, self.select(first_wins, x, y))

    def isnan(self, x: Any) -> Any:
        return x.ne(x)

    def isinf(self, x: Lanes) -> Value:
        if isinstance(x, Complex):
            return self.isinf(x.real) | self.isinf(x.imag)
        return self.intrinsic("fabs", x).eq(math.inf) if x.type.kind == "f" else x.ne(x)

    def isfinite(self, x: Lanes) -> Value:
        if isinstance(x, Complex):
            return self.isfinite(x.real) & self.isfinite(x.imag)
        return self.intrinsic("fabs", x) < math.inf if x.type.kind == "f" else x.eq(x)


def _kind(x: Lanes) -> str:
    return "c" if isinstance(x, Complex) else x.type.kind
