"""Primitives that work element by element. NumPy's ufuncs supply the kernels and the dtypes."""

import math
import operator
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from dy2st.runtime.ir import INDEX, ArrayType, Op, Value
from dy2st.runtime.ops.primitive import Array, NumberRangeError, Primitive, require
from dy2st.runtime.ops.shapes import (
    astype,
    broadcast_shapes,
    convert,
    may_not_broadcast,
    result_type,
    unbroadcast,
    weak_type,
)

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
        operand = operands[position]
        return astype(unbroadcast(rule(grad, out, *operands), operand), operand.dtype)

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


where = family(
    "where",
    np.where,
    _where_dtype,
    [None, lambda grad, out, c, x, y: where(c, grad, 0), lambda grad, out, c, x, y: where(c, 0, grad)],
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


add = elementwise(np.add, [lambda grad, out, x, y: grad, lambda grad, out, x, y: grad], onnx="Add")
subtract = elementwise(np.subtract, [lambda grad, out, x, y: grad, lambda grad, out, x, y: -grad], onnx="Sub")
multiply = elementwise(
    np.multiply, [lambda grad, out, x, y: grad * y, lambda grad, out, x, y: grad * x], onnx="Mul"
)
divide = elementwise(
    np.divide, [lambda grad, out, x, y: grad / y, lambda grad, out, x, y: -grad * out / y], onnx="Div"
)
floor_divide = elementwise(np.floor_divide)
remainder = elementwise(
    np.remainder, [lambda grad, out, x, y: grad, lambda grad, out, x, y: -grad * floor_divide(x, y)]
)
fmod = elementwise(np.fmod, [lambda grad, out, x, y: grad, lambda grad, out, x, y: -grad * trunc(x / y)])
power = elementwise(np.power, [_power_by_base, _power_by_exponent], raises=_power_raises, onnx="Pow")
negative = elementwise(np.negative, lambda grad, out, x: -grad, onnx="Neg")
positive = elementwise(np.positive, lambda grad, out, x: grad, onnx="Identity")
absolute = elementwise(np.absolute, lambda grad, out, x: grad * sign(x), onnx="Abs")
fabs = elementwise(np.fabs, lambda grad, out, x: grad * sign(x), onnx="Abs")
sign = elementwise(np.sign, onnx="Sign")
square = elementwise(np.square, lambda grad, out, x: grad * (2 * x))
reciprocal = elementwise(np.reciprocal, lambda grad, out, x: -grad * out * out, onnx="Reciprocal")
conjugate = elementwise(np.conjugate, lambda grad, out, x: conjugate(grad))
maximum = elementwise(np.maximum, _chosen(lambda x, y: greater(x, y)), onnx="Max")
minimum = elementwise(np.minimum, _chosen(lambda x, y: less(x, y)), onnx="Min")
fmax = elementwise(np.fmax, _chosen(lambda x, y: logical_or(greater(x, y), isnan(y))))
fmin = elementwise(np.fmin, _chosen(lambda x, y: logical_or(less(x, y), isnan(y))))
copysign = elementwise(np.copysign, [lambda grad, out, x, y: grad * sign(x) * sign(out), None])

floor = elementwise(np.floor, onnx="Floor")
ceil = elementwise(np.ceil, onnx="Ceil")
trunc = elementwise(np.trunc)
rint = elementwise(np.rint, onnx="Round")

sqrt = elementwise(np.sqrt, lambda grad, out, x: grad / (2 * out), onnx="Sqrt")
cbrt = elementwise(np.cbrt, lambda grad, out, x: grad / (3 * out * out))
exp = elementwise(np.exp, lambda grad, out, x: grad * out, onnx="Exp")
exp2 = elementwise(np.exp2, lambda grad, out, x: grad * out * math.log(2))
expm1 = elementwise(np.expm1, lambda grad, out, x: grad * (out + 1))
log = elementwise(np.log, lambda grad, out, x: grad / x, onnx="Log")
log2 = elementwise(np.log2, lambda grad, out, x: grad / (x * math.log(2)))
log10 = elementwise(np.log10, lambda grad, out, x: grad / (x * math.log(10)))
log1p = elementwise(np.log1p, lambda grad, out, x: grad / (1 + x))
logaddexp = elementwise(
    np.logaddexp, [lambda grad, out, x, y: grad * exp(x - out), lambda grad, out, x, y: grad * exp(y - out)]
)
sin = elementwise(np.sin, lambda grad, out, x: grad * cos(x), onnx="Sin")
cos = elementwise(np.cos, lambda grad, out, x: -grad * sin(x), onnx="Cos")
tan = elementwise(np.tan, lambda grad, out, x: grad * (1 + out * out), onnx="Tan")
arcsin = elementwise(np.arcsin, lambda grad, out, x: grad / sqrt(1 - x * x), onnx="Asin")
arccos = elementwise(np.arccos, lambda grad, out, x: -grad / sqrt(1 - x * x), onnx="Acos")
arctan = elementwise(np.arctan, lambda grad, out, x: grad / (1 + x * x), onnx="Atan")
arctan2 = elementwise(
    np.arctan2,
    [lambda grad, out, y, x: grad * x / (x * x + y * y), lambda grad, out, y, x: -grad * y / (x * x + y * y)],
)
hypot = elementwise(
    np.hypot, [lambda grad, out, x, y: grad * x / out, lambda grad, out, x, y: grad * y / out]
)
sinh = elementwise(np.sinh, lambda grad, out, x: grad * cosh(x), onnx="Sinh")
cosh = elementwise(np.cosh, lambda grad, out, x: grad * sinh(x), onnx="Cosh")
tanh = elementwise(np.tanh, lambda grad, out, x: grad * (1 - out * out), onnx="Tanh")
arcsinh = elementwise(np.arcsinh, lambda grad, out, x: grad / sqrt(x * x + 1), onnx="Asinh")
arccosh = elementwise(np.arccosh, lambda grad, out, x: grad / sqrt(x * x - 1), onnx="Acosh")
arctanh = elementwise(np.arctanh, lambda grad, out, x: grad / (1 - x * x), onnx="Atanh")

equal = elementwise(np.equal, onnx="Equal")
not_equal = elementwise(np.not_equal)
less = elementwise(np.less, onnx="Less")
less_equal = elementwise(np.less_equal, onnx="LessOrEqual")
greater = elementwise(np.greater, onnx="Greater")
greater_equal = elementwise(np.greater_equal, onnx="GreaterOrEqual")
isnan = elementwise(np.isnan, onnx="IsNaN")
isinf = elementwise(np.isinf, onnx="IsInf")
isfinite = elementwise(np.isfinite)
signbit = elementwise(np.signbit)
logical_and = elementwise(np.logical_and, onnx="And")
logical_or = elementwise(np.logical_or, onnx="Or")
logical_xor = elementwise(np.logical_xor, onnx="Xor")
logical_not = elementwise(np.logical_not, onnx="Not")

bitwise_and = elementwise(np.bitwise_and, onnx="BitwiseAnd")
bitwise_or = elementwise(np.bitwise_or, onnx="BitwiseOr")
bitwise_xor = elementwise(np.bitwise_xor, onnx="BitwiseXor")
invert = elementwise(np.invert, onnx="BitwiseNot")
left_shift = elementwise(np.left_shift)
right_shift = elementwise(np.right_shift)
bitwise_count = elementwise(np.bitwise_count)


def _float_dtype(dtype: np.dtype[Any]) -> np.dtype[Any]:
    require(dtype.kind == "f", "the operand must be a float")
    return dtype


def _erf(x: Array) -> Array:
    x = np.asarray(x)
    flat = np.fromiter(map(math.erf, x.ravel().tolist()), np.result_type(x.dtype, np.float16), x.size)
    return flat.reshape(x.shape)[()]


erf = family(
    "erf",
    _erf,
    _float_dtype,
    lambda grad, out, x: grad * (2 / math.sqrt(math.pi)) * exp(-x * x),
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


real = family("real", lambda z: np.array(z.real)[()], _part_dtype)
imag = family("imag", lambda z: np.array(z.imag)[()], _part_dtype)
make_complex = family("complex", _make_complex, _pair_dtype)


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
