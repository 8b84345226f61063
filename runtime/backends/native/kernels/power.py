"""Real powers."""

from __future__ import annotations

import math
from fractions import Fraction

from dy2st.runtime.backends.native.kernels import coefficients, exponential
from dy2st.runtime.backends.native.kernels.floats import (
    LN2,
    at_least,
    at_most,
    libm,
    polynomial,
    power_of_two,
    round_product,
    split,
    with_rare_path,
)
from dy2st.runtime.backends.native.llvm import F32, F64, Builder, Value

_TWO_THIRDS = split(Fraction(2, 3), 53)
_LARGEST_EXPANDED = 4  # beyond this, repeated multiplication loses more than a few ULP


def integer_power(b: Builder, base: Value, exponent: Value) -> Value:
    """Wraps like NumPy. A negative exponent, which the caller reports, gives an arbitrary number."""
    if exponent.number is not None and exponent.number >= 0:
        return _whole_power(b, base, int(exponent.number))
    remaining = b.variable(b.bitcast(exponent, exponent.type.with_kind("u")))
    square, result = b.variable(base), b.variable(b.const(base.type, 1))
    with b.while_(lambda: b.reduce("or", remaining.get().ne(0))):
        result.set(b.select((remaining.get() & 1).ne(0), result.get() * square.get(), result.get()))
        square.set(square.get() * square.get())
        remaining.set(remaining.get() >> 1)
    return result.get()


def float_power(b: Builder, base: Value, exponent: Value, *, on_scalars: bool) -> Value:
    known = exponent.number
    if known == 0.5 and not on_scalars:
        return b.intrinsic("sqrt", base)  # as the ufunc does, though pow differs at -0 and -inf
    if known is not None and abs(known) <= _LARGEST_EXPANDED and (2 * known) % 1 == 0:
        return _expanded_power(b, base, known)
    if base.type.lanes == 1 or (base.type.bits == 64 and not b.target.has_fma):
        return libm(b, "pow", base, exponent)  # its tables give it the lower latency

    size = b.intrinsic("fabs", base)
    result = (_single_power if base.type.bits == 32 else _double_power)(b, size, exponent)
    is_moderate = (size < math.inf) & (b.intrinsic("fabs", exponent) < 1e18)

    def write_rare() -> Value:
        signed = _with_sign_of_base(b, base, exponent, result)
        return with_rare_path(b, signed, ~is_moderate, lambda: libm(b, "pow", base, exponent))

    return with_rare_path(b, result, ~(is_moderate & (base > 0)), write_rare)


def _with_sign_of_base(b: Builder, base: Value, exponent: Value, size: Value) -> Value:
    """The power of a base that is zero or negative, from that of its absolute value."""
    size = b.select(base.eq(0), b.select(exponent > 0, b.const(base.type, 0), math.inf), size)
    is_whole = b.intrinsic("trunc", exponent).eq(exponent)
    is_odd = is_whole & b.intrinsic("trunc", exponent * 0.5).ne(exponent * 0.5)
    result = b.select(is_odd, b.intrinsic("copysign", size, base), size)
    return b.select((base < 0) & ~is_whole, math.nan, b.select(exponent.eq(0), 1, result))


def _single_power(b: Builder, base: Value, exponent: Value) -> Value:
    """In doubles, with polynomials only as long as a float32 result needs."""
    f, whole = (b.convert(part, F64) for part in exponential.decompose(b, base))
    s = f / (f + 2)
    series = polynomial(b, s * s, [2, 2 / 3, *coefficients.LOG_TAIL[32]])
    product = b.fma(whole, float(LN2), s * series) * b.convert(exponent, F64)
    product = at_most(b, at_least(b, product, -110), 110)
    whole, integer = round_product(b, product, exponential.LOG2_E)
    r = b.fma(whole, -float(LN2), product)
    return b.convert(polynomial(b, r, [1, 1, *coefficients.EXP[32]]) * power_of_two(b, integer), F32)


def _whole_power(b: Builder, base: Value, exponent: int) -> Value:
    if exponent <= 1:
        return base if exponent else b.const(base.type, 1)
    root = _whole_power(b, base, exponent // 2)
    return root * root * base if exponent % 2 else root * root


def _expanded_power(b: Builder, base: Value, exponent: float) -> Value:
    """A small multiple of one half, as products, quotients and a square root."""
    if exponent % 1:
        base = b.select(base.eq(-math.inf), math.inf, base + 0.0)  # pow treats -inf and -0 as positive
    if exponent < -1:
        # Dividing last keeps results whose reciprocal would overflow.
        return _expanded_power(b, base, exponent + 1) / base
    if exponent < 0:
        return 1 / _expanded_power(b, base, -exponent)
    result = _whole_power(b, base, int(exponent))
    return result * b.intrinsic("sqrt", base) if exponent % 1 else result


def _exact_sum(larger: Value, smaller: Value) -> tuple[Value, Value]:
    total = larger + smaller
    return total, smaller - (total - larger)


def _exact_product(b: Builder, x: Value, y: Value | float) -> tuple[Value, Value]:
    product = x * y
    return product, b.intrinsic("fma", x, y, -product)


def _long_log(b: Builder, x: Value) -> tuple[Value, Value]:
    """log(x) to about 65 bits, as a sum of two doubles, from 2 atanh(s) with s = f / (2 + f)."""
    f, whole = exponential.decompose(b, x)
    divisor, divisor_rest = _exact_sum(b.const(x.type, 2), f)
    inverse = 1 / divisor
    s = f * inverse
    s_rest = b.fma(-s, divisor_rest, b.intrinsic("fma", -s, divisor, f)) * inverse

    square, square_rest = _exact_product(b, s, s)
    cube, cube_rest = _exact_product(b, square, s)
    term, term_rest = _exact_product(b, cube, _TWO_THIRDS[0])
    term_rest = b.fma(b.fma(square_rest, s, cube_rest), _TWO_THIRDS[0], term_rest)
    series = b.fma(square, polynomial(b, square, coefficients.LOG_TAIL[64]), _TWO_THIRDS[1])
    slope = b.fma(b.fma(square, square, square), 2, 2)  # of 2 atanh, at s
    rest = b.fma(cube, series, b.fma(s_rest, slope, term_rest))

    high, low = exponential.LN2_PARTS[64]
    total, first_error = _exact_sum(whole * high, s + s)
    total, second_error = _exact_sum(total, term)
    return _exact_sum(total, b.fma(whole, low, first_error + second_error) + rest)


def _double_power(b: Builder, base: Value, exponent: Value) -> Value:
    """Within one ULP, so that results which a double can hold are exact."""
    logarithm, logarithm_rest = _long_log(b, base)
    product, rest = _exact_product(b, logarithm, exponent)
    clamped = at_most(b, at_least(b, product, -750), 750)
    rest = b.select(clamped.eq(product), b.fma(logarithm_rest, exponent, rest), 0)

    whole, integer = round_product(b, clamped, exponential.LOG2_E)
    high, low = exponential.LN2_PARTS[64]
    r, r_rest = _exact_sum(b.fma(whole, -high, clamped), b.fma(whole, -low, rest))
    leading, error = _exact_sum(b.const(r.type, 1), r)
    tail = b.fma(r * r, polynomial(b, r, coefficients.EXP[64]), b.fma(r_rest, leading, error))
    return exponential.scale(b, leading + tail, whole, integer)
