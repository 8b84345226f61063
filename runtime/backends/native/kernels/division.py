"""Quotients and remainders, bit for bit as NumPy gives them. Nothing here traps."""

from __future__ import annotations

import math

from dy2st.runtime.backends.native.kernels.floats import fraction_bits, libm, with_rare_path
from dy2st.runtime.backends.native.llvm import Builder, Value


def _safe_divisor(b: Builder, y: Value) -> Value:
    """1 in place of the divisors that can trap. The remainder is rightly 0 for both."""
    return b.select(y.eq(0) | y.eq(-1) if y.type.kind == "i" else y.eq(0), 1, y)


def fmod(b: Builder, x: Value, y: Value) -> Value:
    """The remainder that has the sign of x."""
    if x.type.kind != "f":
        return x % _safe_divisor(b, y)
    if not b.target.has_fma:
        return libm(b, "fmod", x, y)
    size, divisor = b.intrinsic("fabs", x), b.intrinsic("fabs", y)
    quotient = b.intrinsic("trunc", size / divisor)
    # The rounded quotient is right or one too large, and either way the fused remainder is exact.
    rest = b.intrinsic("fma", -quotient, divisor, size)
    usual = b.intrinsic("copysign", b.select(rest < 0, rest + divisor, rest), x)
    is_rare = (quotient >= 2.0 ** fraction_bits(x.type)) | divisor.eq(math.inf)
    return with_rare_path(b, usual, is_rare, lambda: libm(b, "fmod", x, y))


def _signs_differ(rest: Value, y: Value) -> Value:
    return rest.ne(0) & (rest < 0).ne(y < 0)


def remainder(b: Builder, x: Value, y: Value) -> Value:
    """The remainder that has the sign of y."""
    rest = fmod(b, x, y)
    adjusted = b.select(_signs_differ(rest, y), rest + y, rest)
    if x.type.kind != "f":
        return adjusted
    return b.select(rest.eq(0), b.intrinsic("copysign", 0, y), adjusted)


def floor_divide(b: Builder, x: Value, y: Value) -> Value:
    rest = fmod(b, x, y)
    is_one_less = b.convert(_signs_differ(rest, y), x.type.element)
    if x.type.kind != "f":
        quotient = b.select(y.eq(0), 0, x // _safe_divisor(b, y) - is_one_less)
        return b.select(y.eq(-1), -x, quotient) if x.type.kind == "i" else quotient
    quotient = (x - rest) / y - is_one_less
    floor = b.intrinsic("floor", quotient)
    nearest = b.select(quotient - floor > 0.5, floor + 1, floor)
    return b.select(y.eq(0), x / y, b.select(quotient.eq(0), b.intrinsic("copysign", 0, x / y), nearest))


def _magnitude(b: Builder, x: Value) -> Value:
    return b.bitcast(b.select(x < 0, -x, x), x.type.with_kind("u"))


def gcd(b: Builder, x: Value, y: Value) -> Value:
    first, second = b.variable(_magnitude(b, x)), b.variable(_magnitude(b, y))
    with b.while_(lambda: b.reduce("or", second.get().ne(0))):
        dividend, divisor = first.get(), second.get()
        first.set(b.select(divisor.eq(0), dividend, divisor))
        second.set(fmod(b, dividend, divisor))
    return b.bitcast(first.get(), x.type)


def lcm(b: Builder, x: Value, y: Value) -> Value:
    divisor = b.bitcast(gcd(b, x, y), x.type.with_kind("u"))
    return b.bitcast(_magnitude(b, x) // _safe_divisor(b, divisor) * _magnitude(b, y), x.type)
