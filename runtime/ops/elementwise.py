"""Primitives that work element by element. NumPy's ufuncs supply the kernels and the dtypes."""

import math
import operator
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from dy2st.runtime.ir import INDEX, ArrayType, Op, Value
from dy2st.runtime.ops.primitive import Array, NumberRangeError, Primitive, require, static_shape
from dy2st.runtime.ops.shapes import (
    astype,
    broadcast_shapes,
    convert,
    may_be_stretched,
    may_not_broadcast,
    result_type,
    unbroadcast,
    weak_type,
)
from dy2st.runtime.ops.vectorized import error_function, select

Rule = Callable[..., Array]

# Every primitive of this family, and the one for each ufunc.
ELEMENTWISE: set[Primitive] = set()
BY_UFUNC: dict[np.ufunc, Primitive] = {}

COMPARISONS = (np.equal, np.not_equal, np.less, np.less_equal, np.greater, np.greater_equal)


def _broadcast_raises(op: Op) -> Iterator[type[BaseException]]:
    if may_not_broadcast(*(operand.shape for operand in dict.fromkeys(op.operands))):
        yield ValueError


def _fitted(rule: Rule, position: int) -> Rule:
    """Give a rule's result the shape and dtype of its operand."""

    def fitted(grad: Array, out: Array, *operands: Array) -> Array:
        operand, part = operands[position], rule(grad, out, *operands)
        if type(part) is np.ndarray and part.shape == operand.shape and part.dtype is operand.dtype:
            return part
        shape = static_shape(operand)
        others = (static_shape(other) for k, other in enumerate(operands) if k != position)
        stretches = None in shape and may_be_stretched(shape, others)
        return astype(unbroadcast(part, operand, stretches), operand.dtype)

    return fitted


def family(
    name: str,
    kernel: Callable[..., Any],
    result_dtype: Callable[..., np.dtype[Any]],
    vjp: Rule | Sequence[Rule | None] | None = None,
    **fields: Any,
) -> Primitive:
    """Operands broadcast against each other, and gradients are summed back."""

    def infer(*operands: Value) -> ArrayType:
        shape = broadcast_shapes(*(operand.shape for operand in operands))
        return ArrayType(shape, result_dtype(*(operand.dtype for operand in operands)))

    rules = [vjp] if callable(vjp) else vjp
    fitted = rules and [rule and _fitted(rule, position) for position, rule in enumerate(rules)]
    primitive = Primitive(name, kernel, infer, vjp=fitted, **{"raises": _broadcast_raises, **fields})
    ELEMENTWISE.add(primitive)
    return primitive


def elementwise(ufunc: np.ufunc, vjp: Rule | Sequence[Rule | None] | None = None, **fields: Any) -> Primitive:
    """In a program, the operands already have the dtypes of the loop that NumPy would choose."""

    def prepare(*operands: Array) -> list[Array]:
        kinds = [weak_type(operand) for operand in operands]
        if ufunc in COMPARISONS:
            kinds = _compared_kinds(operands, kinds)
        loop = ufunc.resolve_dtypes((*kinds, None))
        return [convert(operand, dtype) for operand, dtype in zip(operands, loop, strict=False)]

    def result_dtype(*dtypes: np.dtype[Any]) -> np.dtype[Any]:
        *loop, result = ufunc.resolve_dtypes((*dtypes, None))
        require(tuple(loop) == dtypes, "the operands must be cast first")
        return result

    BY_UFUNC[ufunc] = family(ufunc.__name__, ufunc, result_dtype, vjp, prepare=prepare, **fields)
    return BY_UFUNC[ufunc]


def _compared_kinds(operands: Sequence[Array], kinds: list[Any]) -> list[Any]:
    """NumPy compares a Python int with any integer array exactly, even one that cannot hold it."""
    if not all(kind is int or (isinstance(kind, np.dtype) and kind.kind in "iu") for kind in kinds):
        return kinds
    exact = list(kinds)
    for position, (operand, other) in enumerate(zip(operands, reversed(kinds), strict=True)):
        if kinds[position] is not int:
            continue
        if type(operand) is not int or other is int:
            exact[position] = INDEX.dtype
        elif not np.iinfo(other).min <= operand <= np.iinfo(other).max:
            exact[position] = np.dtype(np.int64 if operand < 2**63 else np.uint64)
    return exact


def _where_dtype(condition: np.dtype[Any], x: np.dtype[Any], y: np.dtype[Any]) -> np.dtype[Any]:
    require(condition.kind == "b" and x == y, "the operands must be cast first")
    return x


def _prepare_where(condition: Array, x: Array, y: Array) -> list[Array]:
    dtype = result_type(x, y)
    return [astype(condition, bool), astype(x, dtype), astype(y, dtype)]


where: Primitive = family(
    "where",
    select,
    _where_dtype,
    [None, lambda grad, out, c, x, y: where(c, grad, 0), lambda grad, out, c, x, y: where(c, 0, grad)],
    scalar=lambda emit, condition, x, y: emit.select(condition, x, y),
    prepare=_prepare_where,
    onnx="Where",
    keeps_0d=True,
)


def _chosen(beats: Callable[[Array, Array], Array]) -> list[Rule]:
    """The gradient of maximum and its kin goes to the winner; a tie splits it evenly."""

    def share(grad: Array, x: Array, y: Array) -> Array:
        return where(beats(x, y), grad, where(equal(x, y), grad * 0.5, 0))

    return [lambda grad, out, x, y: share(grad, x, y), lambda grad, out, x, y: share(grad, y, x)]


def _power_raises(op: Op) -> Iterator[type[BaseException]]:
    yield from _broadcast_raises(op)
    exponent = op.operands[1]
    if exponent.dtype.kind == "i" and (exponent.constant is None or np.any(exponent.constant < 0)):
        yield ValueError


def _power_by_base(grad: Array, out: Array, x: Array, y: Array) -> Array:
    if isinstance(y, int | float | np.number):
        return grad * y * (x if y == 2 else power(x, y - 1 if y != 0 else 0))
    return grad * y * power(x, where(equal(y, 0), 0, y - 1))


def _power_by_exponent(grad: Array, out: Array, x: Array, y: Array) -> Array:
    x = astype(x, out.dtype)
    return grad * out * log(where(equal(x, 0), 1, x))


add = elementwise(
    np.add,
    [lambda grad, out, x, y: grad, lambda grad, out, x, y: grad],
    scalar=lambda emit, x, y: emit.add(x, y),
    onnx="Add",
)
subtract = elementwise(
    np.subtract,
    [lambda grad, out, x, y: grad, lambda grad, out, x, y: -grad],
    scalar=lambda emit, x, y: x - y,
    onnx="Sub",
)
multiply = elementwise(
    np.multiply,
    [lambda grad, out, x, y: grad * y, lambda grad, out, x, y: grad * x],
    scalar=lambda emit, x, y: emit.multiply(x, y),
    onnx="Mul",
)
divide = elementwise(
    np.divide,
    [lambda grad, out, x, y: grad / y, lambda grad, out, x, y: -grad * out / y],
    scalar=lambda emit, x, y: emit.divide(x, y),
    onnx="Div",
)
floor_divide = elementwise(np.floor_divide, scalar=lambda emit, x, y: emit.maths("floor_divide", x, y))
remainder = elementwise(
    np.remainder,
    [lambda grad, out, x, y: grad, lambda grad, out, x, y: -grad * floor_divide(x, y)],
    scalar=lambda emit, x, y: emit.maths("remainder", x, y),
)
fmod = elementwise(
    np.fmod,
    [lambda grad, out, x, y: grad, lambda grad, out, x, y: -grad * trunc(x / y)],
    scalar=lambda emit, x, y: emit.maths("fmod", x, y),
)
power = elementwise(
    np.power,
    [_power_by_base, _power_by_exponent],
    scalar=lambda emit, x, y: emit.power(x, y),
    raises=_power_raises,
    onnx="Pow",
)
negative = elementwise(np.negative, lambda grad, out, x: -grad, scalar=lambda emit, x: -x, onnx="Neg")
positive = elementwise(np.positive, lambda grad, out, x: grad, scalar=lambda emit, x: x, onnx="Identity")
absolute = elementwise(
    np.absolute, lambda grad, out, x: grad * sign(x), scalar=lambda emit, x: emit.absolute(x), onnx="Abs"
)
fabs = elementwise(
    np.fabs, lambda grad, out, x: grad * sign(x), scalar=lambda emit, x: emit.absolute(x), onnx="Abs"
)
sign: Primitive = elementwise(np.sign, scalar=lambda emit, x: emit.sign(x), onnx="Sign")
square = elementwise(
    np.square, lambda grad, out, x: grad * (2 * x), scalar=lambda emit, x: emit.multiply(x, x)
)
reciprocal = elementwise(
    np.reciprocal,
    lambda grad, out, x: -grad * out * out,
    scalar=lambda emit, x: emit.reciprocal(x),
    onnx="Reciprocal",
)
conjugate: Primitive = elementwise(
    np.conjugate, lambda grad, out, x: conjugate(grad), scalar=lambda emit, x: emit.conjugate(x)
)
maximum = elementwise(
    np.maximum,
    _chosen(lambda x, y: greater(x, y)),
    scalar=lambda emit, x, y: emit.extreme(">", x, y),
    onnx="Max",
)
minimum = elementwise(
    np.minimum,
    _chosen(lambda x, y: less(x, y)),
    scalar=lambda emit, x, y: emit.extreme("<", x, y),
    onnx="Min",
)
fmax = elementwise(
    np.fmax,
    _chosen(lambda x, y: logical_or(greater(x, y), isnan(y))),
    scalar=lambda emit, x, y: emit.extreme(">", x, y, skip_nan=True),
)
fmin = elementwise(
    np.fmin,
    _chosen(lambda x, y: logical_or(less(x, y), isnan(y))),
    scalar=lambda emit, x, y: emit.extreme("<", x, y, skip_nan=True),
)
copysign = elementwise(
    np.copysign,
    [lambda grad, out, x, y: grad * sign(x) * sign(out), None],
    scalar=lambda emit, x, y: emit.intrinsic("copysign", x, y),
)

heaviside = elementwise(np.heaviside, scalar=lambda emit, x, y: emit.heaviside(x, y))
nextafter = elementwise(np.nextafter, scalar=lambda emit, x, y: emit.libm("nextafter", x, y))
gcd = elementwise(np.gcd, scalar=lambda emit, x, y: emit.maths("gcd", x, y))
lcm = elementwise(np.lcm, scalar=lambda emit, x, y: emit.maths("lcm", x, y))

floor = elementwise(np.floor, scalar=lambda emit, x: emit.round("floor", x), onnx="Floor")
ceil = elementwise(np.ceil, scalar=lambda emit, x: emit.round("ceil", x), onnx="Ceil")
trunc: Primitive = elementwise(np.trunc, scalar=lambda emit, x: emit.round("trunc", x))
rint = elementwise(np.rint, scalar=lambda emit, x: emit.round("rint", x), onnx="Round")

sqrt = elementwise(
    np.sqrt, lambda grad, out, x: grad / (2 * out), scalar=lambda emit, x: emit.sqrt(x), onnx="Sqrt"
)
cbrt = elementwise(
    np.cbrt, lambda grad, out, x: grad / (3 * out * out), scalar=lambda emit, x: emit.libm("cbrt", x)
)
exp = elementwise(
    np.exp,
    lambda grad, out, x: grad * out,
    scalar=lambda emit, x: emit.maths("exp", x, complex_name="cexp"),
    onnx="Exp",
)
exp2 = elementwise(
    np.exp2, lambda grad, out, x: grad * out * math.log(2), scalar=lambda emit, x: emit.maths("exp2", x)
)
expm1 = elementwise(
    np.expm1, lambda grad, out, x: grad * (out + 1), scalar=lambda emit, x: emit.maths("expm1", x)
)
log = elementwise(
    np.log,
    lambda grad, out, x: grad / x,
    scalar=lambda emit, x: emit.maths("log", x, complex_name="clog"),
    onnx="Log",
)
log2 = elementwise(
    np.log2, lambda grad, out, x: grad / (x * math.log(2)), scalar=lambda emit, x: emit.maths("log2", x)
)
log10 = elementwise(
    np.log10, lambda grad, out, x: grad / (x * math.log(10)), scalar=lambda emit, x: emit.maths("log10", x)
)
log1p = elementwise(
    np.log1p, lambda grad, out, x: grad / (1 + x), scalar=lambda emit, x: emit.maths("log1p", x)
)
logaddexp = elementwise(
    np.logaddexp,
    [lambda grad, out, x, y: grad * exp(x - out), lambda grad, out, x, y: grad * exp(y - out)],
    scalar=lambda emit, x, y: emit.maths("logaddexp", x, y),
)
logaddexp2 = elementwise(
    np.logaddexp2,
    [lambda grad, out, x, y: grad * exp2(x - out), lambda grad, out, x, y: grad * exp2(y - out)],
    scalar=lambda emit, x, y: emit.maths("logaddexp2", x, y),
)
sin = elementwise(
    np.sin,
    lambda grad, out, x: grad * cos(x),
    scalar=lambda emit, x: emit.maths("sin", x, complex_name="csin"),
    onnx="Sin",
)
cos: Primitive = elementwise(
    np.cos,
    lambda grad, out, x: -grad * sin(x),
    scalar=lambda emit, x: emit.maths("cos", x, complex_name="ccos"),
    onnx="Cos",
)
tan = elementwise(
    np.tan,
    lambda grad, out, x: grad * (1 + out * out),
    scalar=lambda emit, x: emit.maths("tan", x, complex_name="ctan"),
    onnx="Tan",
)
arcsin = elementwise(
    np.arcsin,
    lambda grad, out, x: grad / sqrt(1 - x * x),
    scalar=lambda emit, x: emit.maths("arcsin", x, complex_name="casin"),
    onnx="Asin",
)
arccos = elementwise(
    np.arccos,
    lambda grad, out, x: -grad / sqrt(1 - x * x),
    scalar=lambda emit, x: emit.maths("arccos", x, complex_name="cacos"),
    onnx="Acos",
)
arctan = elementwise(
    np.arctan,
    lambda grad, out, x: grad / (1 + x * x),
    scalar=lambda emit, x: emit.maths("arctan", x, complex_name="catan"),
    onnx="Atan",
)
arctan2 = elementwise(
    np.arctan2,
    [lambda grad, out, y, x: grad * x / (x * x + y * y), lambda grad, out, y, x: -grad * y / (x * x + y * y)],
    scalar=lambda emit, x, y: emit.maths("arctan2", x, y),
)
hypot = elementwise(
    np.hypot,
    [lambda grad, out, x, y: grad * x / out, lambda grad, out, x, y: grad * y / out],
    scalar=lambda emit, x, y: emit.libm("hypot", x, y),
)
sinh = elementwise(
    np.sinh,
    lambda grad, out, x: grad * cosh(x),
    scalar=lambda emit, x: emit.maths("sinh", x, complex_name="csinh"),
    onnx="Sinh",
)
cosh: Primitive = elementwise(
    np.cosh,
    lambda grad, out, x: grad * sinh(x),
    scalar=lambda emit, x: emit.maths("cosh", x, complex_name="ccosh"),
    onnx="Cosh",
)
tanh = elementwise(
    np.tanh,
    lambda grad, out, x: grad * (1 - out * out),
    scalar=lambda emit, x: emit.maths("tanh", x, complex_name="ctanh"),
    onnx="Tanh",
)
arcsinh = elementwise(
    np.arcsinh,
    lambda grad, out, x: grad / sqrt(x * x + 1),
    scalar=lambda emit, x: emit.maths("arcsinh", x, complex_name="casinh"),
    onnx="Asinh",
)
arccosh = elementwise(
    np.arccosh,
    lambda grad, out, x: grad / sqrt(x * x - 1),
    scalar=lambda emit, x: emit.maths("arccosh", x, complex_name="cacosh"),
    onnx="Acosh",
)
arctanh = elementwise(
    np.arctanh,
    lambda grad, out, x: grad / (1 - x * x),
    scalar=lambda emit, x: emit.maths("arctanh", x, complex_name="catanh"),
    onnx="Atanh",
)

equal = elementwise(np.equal, scalar=lambda emit, x, y: emit.compare("==", x, y), onnx="Equal")
not_equal = elementwise(np.not_equal, scalar=lambda emit, x, y: emit.compare("!=", x, y))
less: Primitive = elementwise(np.less, scalar=lambda emit, x, y: emit.compare("<", x, y), onnx="Less")
less_equal = elementwise(
    np.less_equal, scalar=lambda emit, x, y: emit.compare("<=", x, y), onnx="LessOrEqual"
)
greater: Primitive = elementwise(
    np.greater, scalar=lambda emit, x, y: emit.compare(">", x, y), onnx="Greater"
)
greater_equal = elementwise(
    np.greater_equal, scalar=lambda emit, x, y: emit.compare(">=", x, y), onnx="GreaterOrEqual"
)
isnan: Primitive = elementwise(np.isnan, scalar=lambda emit, x: emit.isnan(x), onnx="IsNaN")
isinf = elementwise(np.isinf, scalar=lambda emit, x: emit.isinf(x), onnx="IsInf")
isfinite = elementwise(np.isfinite, scalar=lambda emit, x: emit.isfinite(x))
signbit = elementwise(np.signbit, scalar=lambda emit, x: emit.signbit(x))
logical_and = elementwise(np.logical_and, scalar=lambda emit, x, y: emit.truth(x) & emit.truth(y), onnx="And")
logical_or: Primitive = elementwise(
    np.logical_or, scalar=lambda emit, x, y: emit.truth(x) | emit.truth(y), onnx="Or"
)
logical_xor = elementwise(np.logical_xor, scalar=lambda emit, x, y: emit.truth(x) ^ emit.truth(y), onnx="Xor")
logical_not = elementwise(np.logical_not, scalar=lambda emit, x: ~emit.truth(x), onnx="Not")

bitwise_and = elementwise(np.bitwise_and, scalar=lambda emit, x, y: x & y, onnx="BitwiseAnd")
bitwise_or = elementwise(np.bitwise_or, scalar=lambda emit, x, y: x | y, onnx="BitwiseOr")
bitwise_xor = elementwise(np.bitwise_xor, scalar=lambda emit, x, y: x ^ y, onnx="BitwiseXor")
invert = elementwise(np.invert, scalar=lambda emit, x: ~x, onnx="BitwiseNot")
left_shift = elementwise(np.left_shift, scalar=lambda emit, x, y: emit.left_shift(x, y))
right_shift = elementwise(np.right_shift, scalar=lambda emit, x, y: emit.right_shift(x, y))
bitwise_count = elementwise(
    np.bitwise_count, scalar=lambda emit, x: emit.cast(emit.intrinsic("ctpop", emit.absolute(x)), np.uint8)
)


def _float_dtype(dtype: np.dtype[Any]) -> np.dtype[Any]:
    require(dtype.kind == "f", "the operand must be a float")
    return dtype


erf = family(
    "erf",
    error_function,
    _float_dtype,
    lambda grad, out, x: grad * (2 / math.sqrt(math.pi)) * exp(-x * x),
    scalar=lambda emit, x: emit.maths("erf", x),
    prepare=lambda x: [astype(x, np.result_type(result_type(x), np.float16))],
    onnx="Erf",
)


def _part_dtype(dtype: np.dtype[Any]) -> np.dtype[Any]:
    require(dtype.kind == "c", "the operand must be complex")
    return np.finfo(dtype).dtype


def _pair_dtype(re: np.dtype[Any], im: np.dtype[Any]) -> np.dtype[Any]:
    require(re == im and re in (np.float32, np.float64), "the parts must be floats of one size")
    return np.result_type(re, np.complex64)


def _make_complex(re: Array, im: Array) -> Array:
    result = np.empty(np.broadcast_shapes(np.shape(re), np.shape(im)), np.result_type(re, im, 1j))
    result.real, result.imag = re, im
    return result[()]


real = family("real", lambda z: np.array(z.real)[()], _part_dtype, scalar=lambda emit, z: z.real)
imag = family("imag", lambda z: np.array(z.imag)[()], _part_dtype, scalar=lambda emit, z: z.imag)
make_complex = family("complex", _make_complex, _pair_dtype, scalar=lambda emit, re, im: emit.complex(re, im))


def _exact(name: str, operation: Callable[[int, int], int], **fields: Any) -> Primitive:
    """Arithmetic on Python ints held as int64 scalars: it raises NumberRangeError, never wraps.

    That error is no part of the program's meaning, so an unused result may still be dropped.
    """

    def kernel(x: Array, y: Array) -> Array:
        try:
            return np.int64(operation(int(x), int(y)))
        except OverflowError:
            raise NumberRangeError("a Python int grew past 64 bits") from None

    def infer(x: Value, y: Value) -> ArrayType:
        require(x.type == y.type == INDEX, "the operands must be int64 scalars")
        return INDEX

    return Primitive(name, kernel, infer, **fields)


exact_add = _exact("exact_add", operator.add, onnx="Add")
exact_subtract = _exact("exact_subtract", operator.sub, onnx="Sub")
exact_multiply = _exact("exact_multiply", operator.mul, onnx="Mul")
