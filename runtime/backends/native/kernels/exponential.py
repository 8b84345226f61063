"""Exponentials, logarithms and what derives from them, in plain arithmetic so that they fuse.

Every function is within a few ULP, and gives a scalar the same bits as a lane of a vector.
"""

from __future__ import annotations

import math
from fractions import Fraction

from dy2st.runtime.backends.native.kernels import coefficients
from dy2st.runtime.backends.native.kernels.floats import (
    LN2,
    LN10,
    at_least,
    at_most,
    avx512,
    bits_of,
    by_width,
    exponent_bias,
    fraction_bits,
    from_bits,
    has_wide_instructions,
    polynomial,
    power_of_two,
    round_product,
    split,
)
from dy2st.runtime.backends.native.llvm import I32, Builder, Value

LOG2_E = float(1 / LN2)
# The leading parts are short enough for their product with any exponent to be exact.
# What they leave of log(2) is positive, so an infinite exponent gives an infinite sum.
LN2_PARTS = {32: split(LN2, 15), 64: split(LN2, 42)}
_LOG10_2_PARTS = {32: split(LN2 / LN10, 15), 64: split(LN2 / LN10, 40)}
_LOG10_E_PARTS = {32: split(Fraction(1) / LN10, 24), 64: split(Fraction(1) / LN10, 53)}
_NAN_IF_NEGATIVE = 0b1100  # and otherwise a mantissa from 1 to 2, even for -0


def _reduce(b: Builder, x: Value) -> tuple[Value, Value, Value]:
    """Write x as n log(2) + r. Gives r, and n as a float and as an integer."""
    whole, exponent = round_product(b, x, LOG2_E)
    high, low = LN2_PARTS[x.type.bits]
    return b.fma(whole, -low, b.fma(whole, -high, x)), whole, exponent


def _small_exp(b: Builder, r: Value) -> Value:
    return b.fma(r * r, polynomial(b, r, coefficients.EXP[r.type.bits]), r + 1)


def _small_expm1(b: Builder, r: Value) -> Value:
    return b.fma(r * r, polynomial(b, r, coefficients.EXP[r.type.bits]), r)


def scale(b: Builder, x: Value, whole: Value, exponent: Value) -> Value:
    """`x * 2**n` with one rounding, for n given as a float and as an integer."""
    if has_wide_instructions(b, x):
        return avx512(b, "scalef", x, whole)
    half = exponent >> 1  # two steps, as 2**n itself may be out of range
    return x * power_of_two(b, half) * power_of_two(b, exponent - half)


def _clamp(b: Builder, x: Value, single: float, double: float) -> Value:
    limit = by_width(x, single, double)
    return at_most(b, at_least(b, x, -limit), limit)


def exp(b: Builder, x: Value) -> Value:
    r, whole, exponent = _reduce(b, _clamp(b, x, 105, 746))
    return scale(b, _small_exp(b, r), whole, exponent)


def exp2(b: Builder, x: Value) -> Value:
    x = _clamp(b, x, 152, 1076)
    whole, exponent = round_product(b, x, 1.0)
    return scale(b, _small_exp(b, (x - whole) * float(LN2)), whole, exponent)


def _half_expm1(b: Builder, x: Value) -> Value:
    """`expm1(x) / 2`, which stays finite for a little longer than `exp(x)` does."""
    r, _, exponent = _reduce(b, at_most(b, at_least(b, x, -40), by_width(x, 89.7, 710.7)))
    quarter = power_of_two(b, exponent - 2)
    return b.fma(quarter, _small_expm1(b, r), quarter - 0.25) * 2


def _unless_tiny(b: Builder, x: Value, result: Value) -> Value:
    """For functions that are x itself near zero: keeps subnormals and the sign of zero."""
    return b.select(b.intrinsic("fabs", x) < 1e-20, x, result)


def expm1(b: Builder, x: Value) -> Value:
    return _unless_tiny(b, x, _half_expm1(b, x) * 2)


def sinh(b: Builder, x: Value) -> Value:
    half = _half_expm1(b, b.intrinsic("fabs", x))
    bounded = at_most(b, half, 1e30)
    return _unless_tiny(b, x, b.intrinsic("copysign", half + bounded / b.fma(bounded, 2, 1), x))


def cosh(b: Builder, x: Value) -> Value:
    half = _half_expm1(b, b.intrinsic("fabs", x)) + 0.5
    return half + 0.25 / half


def tanh(b: Builder, x: Value) -> Value:
    size = at_most(b, b.intrinsic("fabs", x), 20)
    r, _, exponent = _reduce(b, size + size)
    power = power_of_two(b, exponent)
    small = _small_expm1(b, r)
    ratio = b.fma(power, small, power - 1) / b.fma(power, small, power + 1)
    return b.intrinsic("copysign", ratio, x)


def erf(b: Builder, x: Value) -> Value:
    size = at_most(b, b.intrinsic("fabs", x), by_width(x, 4, 6))
    near = b.fma(size, polynomial(b, size * size, coefficients.ERF_NEAR[x.type.bits]), size)
    r, _, exponent = _reduce(b, polynomial(b, size - 1, coefficients.ERF_FAR[x.type.bits]))
    far = b.fma(-_small_exp(b, r), power_of_two(b, exponent), 1)
    return b.intrinsic("copysign", b.select(size < 1, near, far), x)


def decompose(b: Builder, x: Value) -> tuple[Value, Value]:
    """Write a positive x as (1 + f) * 2**n, with 1 + f between sqrt(1/2) and sqrt(2). Gives f and n."""
    if has_wide_instructions(b, x):
        mantissa, whole = avx512(b, "getmant", x, mode=_NAN_IF_NEGATIVE), avx512(b, "getexp", x)
        is_high = mantissa >= 2 * math.sqrt(0.5)
        return b.select(is_high, mantissa * 0.5, mantissa) - 1, b.select(is_high, whole + 1, whole)
    digits = fraction_bits(x.type)
    is_subnormal = x < 2.0 ** (1 - exponent_bias(x.type))
    bits = bits_of(b, b.select(is_subnormal, x * 2.0**digits, x))
    exponent = (bits - bits_of(b, b.const(x.type, math.sqrt(0.5)))) >> digits
    whole = b.convert(exponent if b.target.has_avx512 else b.convert(exponent, I32), x.type.element)
    return from_bits(b, bits - (exponent << digits)) - 1, b.select(is_subnormal, whole - digits, whole)


def _log_correction(b: Builder, f: Value) -> Value:
    """`log(1 + f) - f`."""
    s = f / (f + 2)
    square = s * s
    half_f_squared = f * f * 0.5
    series = polynomial(b, square, coefficients.LOG[f.type.bits])
    return b.fma(s, b.fma(square, series, half_f_squared), -half_f_squared)


def _with_log_limits(b: Builder, x: Value, result: Value) -> Value:
    limit = b.select(x.eq(0), -math.inf, b.select(x < 0, math.nan, x))
    return b.select((x > 0) & (x < math.inf), result, limit)


def _log_plus(b: Builder, x: Value, small: Value | None) -> Value:
    f, whole = decompose(b, x)
    high, low = LN2_PARTS[x.type.bits]
    tail = whole * low if small is None else b.fma(whole, low, small)
    result = b.fma(whole, high, f + (_log_correction(b, f) + tail))
    # Those instructions make n infinite for zero and infinity, and f NaN below zero.
    return result if has_wide_instructions(b, x) and small is None else _with_log_limits(b, x, result)


def log(b: Builder, x: Value) -> Value:
    return _log_plus(b, x, None)


def log1p(b: Builder, x: Value) -> Value:
    rounded = x + 1
    return _unless_tiny(b, x, _log_plus(b, rounded, (x - (rounded - 1)) / rounded))


def log2(b: Builder, x: Value) -> Value:
    f, whole = decompose(b, x)
    return _with_log_limits(b, x, b.fma(f + _log_correction(b, f), LOG2_E, whole))


def log10(b: Builder, x: Value) -> Value:
    """Summed from the smallest term up, so that powers of ten give whole numbers."""
    f, whole = decompose(b, x)
    high, low = _LOG10_2_PARTS[x.type.bits]
    factor, factor_rest = _LOG10_E_PARTS[x.type.bits]
    tail = b.fma(_log_correction(b, f), factor, b.fma(f, factor_rest, whole * low))
    return _with_log_limits(b, x, b.fma(whole, high, b.fma(f, factor, tail)))


def _log1p_or_log_of_double(b: Builder, x: Value, usual: Value) -> Value:
    """`log1p(usual)`, or `log(2 x)` where x is so large that `usual` may have overflowed."""
    is_large = x > 1e9
    return log1p(b, b.select(is_large, x - 1, usual)) + b.select(is_large, b.const(x.type, float(LN2)), 0)


def arcsinh(b: Builder, x: Value) -> Value:
    size = b.intrinsic("fabs", x)
    square = size * size
    usual = size + square / (b.intrinsic("sqrt", square + 1) + 1)
    return b.intrinsic("copysign", _log1p_or_log_of_double(b, size, usual), x)


def arccosh(b: Builder, x: Value) -> Value:
    excess = b.select(x < 1, math.nan, x - 1)
    return _log1p_or_log_of_double(b, x, excess + b.intrinsic("sqrt", b.fma(excess, excess, excess * 2)))


def arctanh(b: Builder, x: Value) -> Value:
    size = b.intrinsic("fabs", x)
    return b.intrinsic("copysign", log1p(b, (size + size) / (1 - size)) * 0.5, x)


def logaddexp(b: Builder, x: Value, y: Value) -> Value:
    usual = b.select(x > y, x, y) + log1p(b, exp(b, -b.intrinsic("fabs", x - y)))
    return b.select(x.eq(y), x + float(LN2), usual)


def logaddexp2(b: Builder, x: Value, y: Value) -> Value:
    usual = b.fma(log1p(b, exp2(b, -b.intrinsic("fabs", x - y))), LOG2_E, b.select(x > y, x, y))
    return b.select(x.eq(y), x + 1, usual)
