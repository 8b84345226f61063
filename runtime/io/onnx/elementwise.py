"""Elementwise primitives, with NumPy's results where ONNX's operators give others or none."""

import functools
import math
import operator
from collections.abc import Callable

import numpy as np

from dy2st.runtime import ops
from dy2st.runtime.io.onnx import maths
from dy2st.runtime.io.onnx.builder import Builder, Wire
from dy2st.runtime.io.onnx.maths import signbit, where, with_sign
from dy2st.runtime.io.onnx.rules import RULES, lowers, require
from dy2st.runtime.ir import Op, Value

Formula = Callable[..., Wire]


def _by_kind(floats: Formula, integers: Formula) -> Formula:
    return lambda x, *others: (floats if x.kind == "f" else integers)(x, *others)


def _named(name: str) -> Formula:
    return lambda x, *others: x.apply(name, *others)


def _same(x: Wire) -> Wire:
    return x


def _nowhere(x: Wire) -> Wire:
    return x < x


def _truth(x: Wire) -> Wire:
    return x.cast(bool)


def _float_fmod(x: Wire, y: Wire) -> Wire:
    return x.apply("Mod", y, fmod=1)


def _signs_differ(rest: Wire, y: Wire) -> Wire:
    return ~rest.equals(0) & ((rest < 0) ^ (y < 0))


def _float_remainder(x: Wire, y: Wire) -> Wire:
    rest = _float_fmod(x, y)
    return with_sign(abs(where(_signs_differ(rest, y), rest + y, rest)), y)


def _float_floor_divide(x: Wire, y: Wire) -> Wire:
    """Not floor(x / y), which the rounding of the quotient can put off by one."""
    rest = _float_fmod(x, y)
    nearly = (x - rest) / y - _signs_differ(rest, y).cast(x.dtype)
    whole = nearly.apply("Floor")
    whole = whole + (nearly - whole > 0.5).cast(x.dtype)
    return where(y.equals(0), x / y, with_sign(abs(whole), x / y))


def _is_positive_number(y: Wire) -> bool:
    return y.number is not None and y.number > 0


def _safe_divisor(y: Wire) -> Wire:
    """The processor traps on 0, and on -1 under the smallest integer. Both leave no remainder."""
    if _is_positive_number(y):
        return y
    return where(y.equals(0) if y.kind == "u" else y.equals(0) | y.equals(-1), 1, y)


def _integer_fmod(x: Wire, y: Wire) -> Wire:
    divisor = _safe_divisor(y)
    return x - x / divisor * divisor  # onnxruntime's own goes by way of float64.


def _integer_floor_divide(x: Wire, y: Wire) -> Wire:
    divisor = _safe_divisor(y)
    quotient = x / divisor
    if x.kind == "i":
        quotient = quotient - _signs_differ(x - quotient * divisor, divisor).cast(x.dtype)
    return quotient if _is_positive_number(y) else where(y.equals(divisor), quotient, x * y)


def _integer_power(x: Wire, y: Wire) -> Wire:
    """By squaring, since onnxruntime's Pow rounds to float64."""

    def step(trip: Wire, result: Wire, base: Wire, rest: Wire) -> list[Wire]:
        odd = (rest & 1).equals(1)
        return [~(rest < 2).all(), where(odd, result * base, result), base * base, rest / 2]

    if y.number is not None and 1 <= y.number <= 8:
        return functools.reduce(operator.mul, [x] * y.number)
    one = x.builder.constant(1, x.dtype).expand((x + y).shape())
    return x.builder.loop(64, [one, x, y], step)[0]


def _float_power(x: Wire, y: Wire) -> Wire:
    if y.number == 0.5:
        return maths.sqrt(x)  # As NumPy does, which matters for -0.0 and -inf.
    return x * x if y.number == 2 else x.apply("Pow", y)


def _shifted(bits: Wire, count: Wire, direction: str) -> Wire:
    """A count that is negative or too large shifts everything out."""
    wide, count = bits.cast(np.uint64), count.cast(np.uint64)
    if count.number is not None and count.number < 64:
        return wide.apply("BitShift", count, direction=direction).cast(bits.dtype)
    moved = wide.apply("BitShift", count & 63, direction=direction)
    return where(count < 64, moved, 0).cast(bits.dtype)


def _right_shift(x: Wire, y: Wire) -> Wire:
    if x.kind == "u":
        return _shifted(x, y, "RIGHT")
    fill = -(x < 0).cast(x.dtype)
    return _shifted(x ^ fill, y, "RIGHT") ^ fill


def _magnitude(x: Wire) -> Wire:
    return x if x.kind == "u" else abs(x.cast(np.int64)).cast(np.uint64)


def _bitwise_count(x: Wire) -> Wire:
    bits = _magnitude(x)
    for width in (1, 2, 4, 8, 16, 32):
        low_halves = (2**64 - 1) // (2**width + 1)
        bits = (bits & low_halves) + (bits.apply("BitShift", width, direction="RIGHT") & low_halves)
    return bits


def _ignoring_nan(name: str) -> Formula:
    return _by_kind(lambda x, y: where(x.isnan(), y, where(y.isnan(), x, x.apply(name, y))), _named(name))


def _in_float64(formula: Formula) -> Formula:
    return lambda *operands: formula(*(x.cast(np.float64) for x in operands))


def _float32_only(name: str, formula: Formula) -> Formula:
    return lambda x: x.apply(name) if x.dtype == np.float32 else formula(x)


def _gcd(x: Wire, y: Wire) -> Wire:
    def step(trip: Wire, a: Wire, b: Wire) -> list[Wire]:
        rest = a.apply("Mod", _safe_divisor(b))
        return [~rest.equals(0).all(), where(b.equals(0), a, b), rest]

    shape = (x + y).shape()
    return x.builder.loop(ops.UNBOUNDED, [_magnitude(x).expand(shape), _magnitude(y).expand(shape)], step)[0]


def _lcm(x: Wire, y: Wire) -> Wire:
    return _magnitude(x) / _safe_divisor(_gcd(x, y)) * _magnitude(y)


def _heaviside(x: Wire, at_zero: Wire) -> Wire:
    return where(x.equals(0), at_zero, where(x.isnan(), x, (x > 0).cast(x.dtype)))


_FLOAT64_STAND_INS = {
    ops.tan: maths.tan,
    ops.arcsin: maths.arcsin,
    ops.arccos: maths.arccos,
    ops.arctan: maths.arctan,
    ops.erf: maths.erf,
}


# Operands arrive widened, and the result is cast to the op's dtype.
FORMULAS: dict[ops.Primitive, Formula] = {
    **{primitive: _named(primitive.onnx) for primitive in ops.ELEMENTWISE if primitive.onnx},
    **{primitive: _float32_only(str(primitive.onnx), f) for primitive, f in _FLOAT64_STAND_INS.items()},
    ops.gcd: _gcd,
    ops.lcm: _lcm,
    ops.heaviside: _heaviside,
    ops.floor_divide: _by_kind(_float_floor_divide, _integer_floor_divide),
    ops.remainder: _by_kind(_float_remainder, lambda x, y: x.apply("Mod", _safe_divisor(y))),
    ops.fmod: _by_kind(_float_fmod, _integer_fmod),
    ops.power: _by_kind(_float_power, _integer_power),
    ops.negative: operator.neg,
    ops.conjugate: _same,
    ops.square: lambda x: x * x,
    ops.reciprocal: _by_kind(lambda x: 1 / x, _in_float64(lambda x: 1 / x)),
    ops.fmax: _ignoring_nan("Max"),
    ops.fmin: _ignoring_nan("Min"),
    ops.copysign: lambda x, y: with_sign(abs(x), y),
    ops.floor: _by_kind(_named("Floor"), _same),
    ops.ceil: _by_kind(_named("Ceil"), _same),
    ops.trunc: _by_kind(lambda x: with_sign(abs(x).apply("Floor"), x), _same),
    ops.cbrt: _in_float64(maths.cbrt),
    ops.exp2: lambda x: x.builder.op("Pow", 2, x),
    ops.expm1: maths.expm1,
    ops.log2: _in_float64(maths.log2),
    ops.log10: _in_float64(maths.log10),
    ops.log1p: maths.log1p,
    ops.logaddexp: maths.logaddexp,
    ops.logaddexp2: maths.logaddexp2,
    ops.hypot: maths.hypot,
    ops.arctan2: _in_float64(maths.arctan2),
    ops.sinh: _in_float64(maths.sinh),
    ops.cosh: _in_float64(maths.cosh),
    ops.arcsinh: _in_float64(maths.arcsinh),
    ops.arccosh: _in_float64(maths.arccosh),
    ops.arctanh: _in_float64(maths.arctanh),
    ops.isnan: _by_kind(Wire.isnan, _nowhere),
    ops.isinf: _by_kind(Wire.isinf, _nowhere),
    ops.isfinite: _by_kind(lambda x: abs(x) < math.inf, lambda x: x.equals(x)),
    ops.signbit: signbit,
    ops.left_shift: lambda x, y: _shifted(x, y, "LEFT"),
    ops.right_shift: _right_shift,
    ops.bitwise_count: _bitwise_count,
}

# These need no widening.
_AS_THEY_ARE: dict[ops.Primitive, Formula] = {
    ops.where: where,
    ops.logical_and: lambda x, y: _truth(x) & _truth(y),
    ops.logical_or: lambda x, y: _truth(x) | _truth(y),
    ops.logical_xor: lambda x, y: _truth(x) ^ _truth(y),
    ops.logical_not: lambda x: ~_truth(x),
    ops.bitwise_and: operator.and_,
    ops.bitwise_or: operator.or_,
    ops.bitwise_xor: operator.xor,
    ops.invert: operator.invert,
}
RULES.update(
    dict.fromkeys(_AS_THEY_ARE, lambda builder, op, *operands: _AS_THEY_ARE[op.primitive](*operands))
)


@lowers(*FORMULAS.keys() - _AS_THEY_ARE.keys())
def _formula(builder: Builder, op: Op, *operands: Wire) -> Wire:
    wide = [operand.widened() for operand in operands]
    if op.primitive is ops.power and wide[1].kind == "i" and not _is_positive_number(wide[1]):
        message = "Integers to negative integer powers are not allowed."
        require(builder, op, (wide[1] >= 0).all(), ValueError, message)
    return FORMULAS[op.primitive](*wide).cast(op.result.dtype)


_COMPARISONS: dict[ops.Primitive, Formula] = {
    ops.equal: Wire.equals,
    ops.not_equal: lambda x, y: ~x.equals(y),
    ops.less: operator.lt,
    ops.less_equal: operator.le,
    ops.greater: operator.gt,
    ops.greater_equal: operator.ge,
}


@lowers(*_COMPARISONS)
def _compare(builder: Builder, op: Op, x: Wire, y: Wire) -> Wire:
    compare = _COMPARISONS[op.primitive]
    if x.dtype == y.dtype:
        return compare(x.widened(), y.widened())
    # int64 beside uint64: a negative number is below all of the other kind.
    signed = x if x.kind == "i" else y
    if_negative = bool(op.primitive.kernel(*((-1, 0) if signed is x else (0, -1))))
    return where(signed < 0, if_negative, compare(x.cast(np.uint64), y.cast(np.uint64)))


_EXACT: dict[ops.Primitive, Formula] = {
    ops.exact_add: operator.add,
    ops.exact_subtract: operator.sub,
    ops.exact_multiply: operator.mul,
}
# No array is this long, and no loop gets this far.
_LARGEST_COUNT = 2**50


def _bound(value: Value, depth: int = 6) -> int:
    """A magnitude that an int64 scalar cannot exceed."""
    if value.constant is not None:
        return abs(int(value.constant))
    if value.op is None or depth == 0:
        return 2**63
    if value.op.primitive in (ops.dim, ops.list_length):
        return _LARGEST_COUNT
    if value.op.primitive not in _EXACT:
        return 2**63
    left, right = (_bound(operand, depth - 1) for operand in value.op.operands)
    return left * right if value.op.primitive is ops.exact_multiply else left + right


@lowers(*_EXACT)
def _exact(builder: Builder, op: Op, x: Wire, y: Wire) -> Wire:
    formula = _EXACT[op.primitive]
    result = formula(x, y)
    if _bound(op.result) >= 2**63:
        # Wrapping is off by a multiple of 2**64, which dwarfs the rounding of floats.
        error = formula(x.cast(np.float64), y.cast(np.float64)) - result.cast(np.float64)
        require(builder, op, abs(error) < 2.0**62, ops.NumberRangeError, "a Python int grew past 64 bits")
    return result


@lowers(ops.cast)
def _cast(builder: Builder, op: Op, x: Wire, *, dtype: object) -> Wire:
    return x.cast(dtype)
