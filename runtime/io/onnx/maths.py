"""Elementary functions that ONNX lacks, or that onnxruntime has for float32 alone, at full precision."""

import functools
import math
from collections.abc import Callable

import numpy as np

from dy2st.runtime.io.onnx.builder import NDArray, Operand, Wire

Unary = Callable[[Wire], Wire]

_ERF_STEPS = 64
_ERF_SATURATES = 6
_ERF_TERMS = 8


def where(test: Wire, chosen: Operand, other: Operand) -> Wire:
    return test.builder.where(test, chosen, other)


def exp(x: Wire) -> Wire:
    return x.apply("Exp")


def log(x: Wire) -> Wire:
    return x.apply("Log")


def sqrt(x: Wire) -> Wire:
    return x.apply("Sqrt")


def signbit(x: Wire) -> Wire:
    """ONNX cannot see the sign of a NaN."""
    return (x < 0) | (1 / x < 0)


def with_sign(magnitude: Wire, x: Wire) -> Wire:
    one = x.builder.constant(1, magnitude.dtype)
    return magnitude * where(signbit(x), -1, one)


def _odd(function: Unary) -> Unary:
    return lambda x: with_sign(function(abs(x)), x)


def expm1(x: Wire) -> Wire:
    """Dividing by the logarithm of the rounded power cancels its rounding error."""
    power = exp(x)
    return where(abs(x) > 0.5, power - 1, where(power.equals(1), x, (power - 1) * (x / log(power))))


def log1p(x: Wire) -> Wire:
    rounded = x + 1
    corrected = log(rounded) * (x / (rounded - 1))
    return where(rounded.equals(1) | x.equals(np.inf), x, corrected)


def _logarithm(x: Wire, base: int) -> Wire:
    """Exact at powers of the base, so that floor and ceil of it are right."""
    nearly = log(x) / math.log(base)
    whole = nearly.apply("Round")
    return where(x.builder.op("Pow", base, whole).equals(x), whole, nearly)


def log2(x: Wire) -> Wire:
    return _logarithm(x, 2)


def log10(x: Wire) -> Wire:
    return _logarithm(x, 10)


@_odd
def cbrt(x: Wire) -> Wire:
    root = x.apply("Pow", 1 / 3)
    return where(root.equals(0) | root.isinf(), root, root - (root - x / (root * root)) / 3)


def hypot(x: Wire, y: Wire) -> Wire:
    large, small = abs(x).apply("Max", abs(y)), abs(x).apply("Min", abs(y))
    ratio = where(large.equals(0), 0, small / large)
    return where(x.isinf() | y.isinf(), np.inf, large * sqrt(1 + ratio * ratio))


def logaddexp(x: Wire, y: Wire) -> Wire:
    return where(x.equals(y), x + math.log(2), x.apply("Max", y) + log1p(exp(-abs(x - y))))


def logaddexp2(x: Wire, y: Wire) -> Wire:
    smaller = x.builder.op("Pow", 2, -abs(x - y))
    return where(x.equals(y), x + 1, x.apply("Max", y) + log1p(smaller) / math.log(2))


def tan(x: Wire) -> Wire:
    return x.apply("Sin") / x.apply("Cos")


@_odd
def arctan(x: Wire) -> Wire:
    """Start from float32. What is left of the angle is so small that it equals its own tangent."""
    x = x.apply("Min", 1e30)
    guess = x.cast(np.float32).apply("Atan").cast(x.dtype)
    sine, cosine = guess.apply("Sin"), guess.apply("Cos")
    return guess + (x * cosine - sine) / (cosine + x * sine)


def arctan2(y: Wire, x: Wire) -> Wire:
    both_zero, both_infinite = y.equals(0) & x.equals(0), y.isinf() & x.isinf()
    angle = arctan(where(both_zero, 0, where(both_infinite, 1, abs(y) / abs(x))))
    return with_sign(where(signbit(x), math.pi - angle, angle), y)


def arcsin(x: Wire) -> Wire:
    return arctan(x / sqrt((1 - x) * (1 + x)))


def arccos(x: Wire) -> Wire:
    return 2 * arctan(sqrt((1 - x) / (1 + x)))


@_odd
def sinh(x: Wire) -> Wire:
    less = expm1(x)
    return where(x > 20, cosh(x), 0.5 * (less + less / (less + 1)))


def cosh(x: Wire) -> Wire:
    root = exp(abs(x) * 0.5)  # exp(x) overflows a little before cosh(x) does.
    return (0.5 * root) * root + (0.5 / root) / root


@_odd
def arcsinh(x: Wire) -> Wire:
    return where(x > 1e9, log(x) + math.log(2), log1p(x + x * x / (1 + sqrt(1 + x * x))))


def arccosh(x: Wire) -> Wire:
    above = x - 1
    return where(x > 1e9, log(x) + math.log(2), log1p(above + sqrt(above) * sqrt(x + 1)))


@_odd
def arctanh(x: Wire) -> Wire:
    return 0.5 * log1p(2 * x / (1 - x))


@functools.cache
def _erf_series() -> NDArray:
    """Row n holds the Taylor coefficient of degree n at each point of a grid."""
    grid = np.arange(_ERF_SATURATES * _ERF_STEPS + 1) / _ERF_STEPS
    rows = [np.array([math.erf(x) for x in grid])]
    slope = 2 / math.sqrt(math.pi) * np.exp(-grid * grid)
    for degree in range(1, _ERF_TERMS):
        hermite = np.polynomial.Hermite.basis(degree - 1)(-grid)
        rows.append(slope * hermite / math.factorial(degree))
    return np.array(rows)


@_odd
def erf(x: Wire) -> Wire:
    bounded = where(x > _ERF_SATURATES, _ERF_SATURATES, x)
    nearest = where(x.isnan(), 0, (bounded * _ERF_STEPS).apply("Round"))
    offset, positions = bounded - nearest / _ERF_STEPS, nearest.cast(np.int64)
    terms = [x.builder.constant(row).take(positions) for row in _erf_series()[::-1]]
    return functools.reduce(lambda total, term: total * offset + term, terms)
