"""Trigonometric functions and their inverses, in plain arithmetic so that they fuse."""

from __future__ import annotations

import math

from dy2st.runtime.backends.native.kernels import coefficients
from dy2st.runtime.backends.native.kernels.floats import (
    PI,
    bits_of,
    by_width,
    from_bits,
    libm,
    polynomial,
    round_product,
    split,
    with_rare_path,
)
from dy2st.runtime.backends.native.llvm import F32, F64, Builder, Value

_FUSED_HALF_PI = {32: split(PI / 2, 24, 24), 64: split(PI / 2, 53, 53)}
_UNFUSED_HALF_PI = split(PI / 2, 33, 33, 33)  # times a whole number below 2**20, each is exact


def _reduce(b: Builder, size: Value) -> tuple[Value, Value]:
    """Write `size` as n pi / 2 + r, with |r| <= pi / 4. Gives r and the integer n."""
    if not b.target.has_fma and size.type.bits == 32:
        r, quadrant = _reduce(b, b.convert(size, F64))
        return b.convert(r, F32), b.convert(quadrant, F32.with_kind("i"))
    whole, quadrant = round_product(b, size, float(2 / PI))
    for part in _FUSED_HALF_PI[size.type.bits] if b.target.has_fma else _UNFUSED_HALF_PI:
        size = b.fma(whole, -part, size)
    return size, quadrant


def _sine_and_cosine(b: Builder, x: Value) -> tuple[Value, Value]:
    """Both, for moderate x. LLVM drops what is unused, and shares the rest between calls."""
    r, quadrant = _reduce(b, b.intrinsic("fabs", x))
    square, width = r * r, x.type.bits
    sine = b.fma(r * square, polynomial(b, square, coefficients.SIN[width]), r)
    cosine = b.fma(square, polynomial(b, square, coefficients.COS[width]), 1)
    is_odd = (quadrant & 1).ne(0)

    def flip(value: Value, sign: Value) -> Value:
        return from_bits(b, bits_of(b, value) ^ (sign & (1 << width - 1)))

    return (
        flip(b.select(is_odd, cosine, sine), (quadrant << width - 2) ^ bits_of(b, x)),
        flip(b.select(is_odd, sine, cosine), (quadrant + 1) << width - 2),
    )


def _unless_huge(b: Builder, name: str, x: Value, usual: Value) -> Value:
    limit = by_width(x, 2.0**17, 2.0**30 if b.target.has_fma else 2.0**20)
    return with_rare_path(b, usual, b.intrinsic("fabs", x) > limit, lambda: libm(b, name, x))


def sin(b: Builder, x: Value) -> Value:
    return _unless_huge(b, "sin", x, _sine_and_cosine(b, x)[0])


def cos(b: Builder, x: Value) -> Value:
    return _unless_huge(b, "cos", x, _sine_and_cosine(b, x)[1])


def tan(b: Builder, x: Value) -> Value:
    sine, cosine = _sine_and_cosine(b, x)
    return _unless_huge(b, "tan", x, sine / cosine)


def _small_arctan(b: Builder, t: Value) -> Value:
    square = t * t
    return b.fma(t * square, polynomial(b, square, coefficients.ARCTAN[t.type.bits]), t)


def _first_quadrant_angle(b: Builder, rise: Value, run: Value) -> Value:
    is_steep = rise > run
    angle = _small_arctan(b, b.select(is_steep, run, rise) / b.select(is_steep, rise, run))
    return b.select(is_steep, math.pi / 2 - angle, angle)


def arctan(b: Builder, x: Value) -> Value:
    return b.intrinsic("copysign", _first_quadrant_angle(b, b.intrinsic("fabs", x), b.const(x.type, 1)), x)


def arctan2(b: Builder, y: Value, x: Value) -> Value:
    rise, run = b.intrinsic("fabs", y), b.intrinsic("fabs", x)
    diagonal = b.select(rise.eq(0), rise, math.pi / 4)  # also where the ratio is 0 / 0 or inf / inf
    angle = b.select(rise.eq(run), diagonal, _first_quadrant_angle(b, rise, run))
    return b.intrinsic("copysign", b.select(bits_of(b, x) < 0, math.pi - angle, angle), y)


def _other_leg(b: Builder, x: Value) -> Value:
    return b.intrinsic("sqrt", (1 - x) * (1 + x))


def arcsin(b: Builder, x: Value) -> Value:
    return b.intrinsic("copysign", _first_quadrant_angle(b, b.intrinsic("fabs", x), _other_leg(b, x)), x)


def arccos(b: Builder, x: Value) -> Value:
    angle = _first_quadrant_angle(b, _other_leg(b, x), b.intrinsic("fabs", x))
    return b.select(x < 0, math.pi - angle, angle)
