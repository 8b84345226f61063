"""`int`, `float`, `round` and the `math` module on traced numbers, with Python's results and errors."""

from __future__ import annotations

import cmath
import functools
import math
import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from dy2st.capture import attributes, branches, containers, effects, operators
from dy2st.capture.failures import native, pure
from dy2st.capture.session import refuse
from dy2st.capture.tensor_values import is_tensor
from dy2st.capture.values import python_type, stand_in
from dy2st.runtime import ops
from dy2st.runtime.ir import ArrayType
from dy2st.runtime.tracing import Traced, TracedNumber
from dy2st.runtime.tracing.number import DTYPES, check_like

Model = Callable[..., Any]


def _is_traced(value: Any) -> bool:
    return isinstance(value, Traced) or is_tensor(value)


def _modelled(function: Any, traced_rule: Model, special: str | None = None) -> Model:
    """Python's own function, unless an argument is traced or the first one has a special method."""

    def chosen(*args: Any, **kwargs: Any) -> Any:
        if special and args and (method := attributes.python_method(args[0], special)):
            return method(*args[1:])
        if any(map(_is_traced, args)):
            return traced_rule(*args, **kwargs)
        return containers.with_plain((args, kwargs), lambda own: pure(function, *own[0], **own[1]))

    return lambda *args, **kwargs: branches.choose_all(args, functools.partial(chosen, **kwargs))


def _scalar(value: Any, convert: Callable[[Any], Any]) -> Any:
    """The Python number in a traced scalar, after any error that `convert` has for such a value."""
    if is_tensor(value):
        value = value.item()
    if not isinstance(value, Traced):
        return value
    real = stand_in(value)
    if np.ndim(real) or (np.iscomplexobj(real) and convert is not complex):
        if python_type(value) is complex or np.size(real) != 1:
            native(convert, real)
        refuse(
            f"`{convert.__name__}` is given an array with axes or a complex NumPy scalar", "Use `.item()`."
        )
    return value if isinstance(value, TracedNumber) else TracedNumber.of(value)


def _to_int(value: Any) -> Any:
    number = _scalar(value, int)
    return number.to_int() if isinstance(number, TracedNumber) else native(int, number)


def _to_float(value: Any) -> Any:
    if not _is_traced(value):
        return native(math.ldexp, containers.plain(value), 0)
    number = _scalar(value, float)
    return TracedNumber.of(ops.astype(number, np.float64))


def _to_complex(real: Any, imag: Any = 0) -> Any:
    parts = [_scalar(part, complex) for part in (real, imag)]
    if any(python_type(part) is complex for part in parts):
        return parts[0] if type(imag) is int and imag == 0 else in_python(complex, real, imag)
    return TracedNumber.of(ops.make_complex(*(ops.astype(part, np.float64) for part in parts)))


def _traced_index(value: Any) -> Any:
    if not is_tensor(value):
        native(operator.index, stand_in(value))
    elif value.dtype.kind not in "iu" or value.ndim:
        raise TypeError("only integer scalar arrays can be converted to a scalar index")
    return _to_int(value)


index = _modelled(operator.index, _traced_index, "__index__")


def _round(value: Any, ndigits: Any = None) -> Any:
    value = value.item() if is_tensor(value) else value
    if python_type(value) is np.ndarray or python_type(value) in (complex, np.bool_):
        native(round, stand_in(value))
    if ndigits is None:
        return _to_int(ops.rint(value) if value.dtype.kind == "f" else value)
    return in_python(round, value, ndigits) if python_type(value) in DTYPES else np.round(value, ndigits)


def _divmod(a: Any, b: Any) -> Any:
    if all(python_type(x) in DTYPES for x in (a, b)):
        check_like(b != 0, lambda: divmod(stand_in(a), type(stand_in(b))(0)))
    return operators.operate(operator.floordiv, a, b), operators.operate(operator.mod, a, b)


def _pow(base: Any, exp: Any, mod: Any = None) -> Any:
    return operators.operate(operator.pow, base, exp) if mod is None else in_python(pow, base, exp, mod)


def _usual_result_type(function: Callable[..., Any]) -> type:
    """For when the stand-ins lie outside the function's domain."""
    if function is pow:
        return int
    return float if getattr(math, function.__name__, None) is function else complex


def in_python(function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    """Have the program call a pure function of numbers that has no formula in ops."""
    args = tuple(_scalar(arg, complex) if is_tensor(arg) else arg for arg in args)
    try:
        kind = type(native(function, *stand_in(args), **kwargs))
    except (ValueError, ArithmeticError):
        kind = _usual_result_type(function)
    if kind not in DTYPES:
        refuse(f"`{function.__name__}` is not captured for values that depend on the data")

    def call(real: tuple[Any, ...], options: dict[str, Any]) -> tuple[Any]:
        result = function(*real, **options)
        if type(result) is not kind or (kind is int and not -(2**63) <= result < 2**63):
            raise ops.NumberRangeError(f"`{function.__name__}` gave a number that does not fit 64 bits")
        return (DTYPES[kind].type(result),)

    call.__name__ = function.__name__
    types = [ArrayType((), DTYPES[kind])]
    errors: tuple[type[Exception], ...] = (ValueError, OverflowError, ZeroDivisionError)
    errors += (ops.NumberRangeError,) if kind is int else ()
    return TracedNumber.of(
        *effects.call_python(call, (args, kwargs), types=types, errors=errors, is_pure=True)
    )


def _real_function(primitive: ops.Primitive, *, domain: bool = False, overflows: bool = False) -> Model:
    """`math` raises where C would turn finite arguments into NaN or infinity."""

    def rule(*args: Any) -> Any:
        operands = list(map(_to_float, args))
        result = primitive(*operands)
        if domain:
            is_nan = functools.reduce(ops.logical_or, map(ops.isnan, operands))
            check_like(ops.logical_or(is_nan, ops.logical_not(ops.isnan(result))), lambda: math.sqrt(-1))
        if domain or overflows:
            is_finite = functools.reduce(ops.logical_and, map(ops.isfinite, operands))
            blew_up = ops.logical_and(is_finite, ops.isinf(result))
            check_like(
                ops.logical_not(blew_up), (lambda: math.exp(1e9)) if overflows else (lambda: math.log(0))
            )
        return TracedNumber.of(result)

    return rule


def _rounded(primitive: ops.Primitive) -> Model:
    def rule(value: Any) -> Any:
        number = _scalar(value, float)
        return _to_int(TracedNumber.of(primitive(number)) if python_type(number) is float else number)

    return rule


def _math_log(x: Any, base: Any = None) -> Any:
    log = _real_function(ops.log, domain=True)
    return log(x) if base is None else log(x) / log(base)


def _math_pow(x: Any, y: Any) -> Any:
    x, y = _to_float(x), _to_float(y)
    is_pole = ops.logical_and(ops.equal(x, 0), ops.logical_and(ops.less(y, 0), ops.isfinite(y)))
    check_like(ops.logical_not(is_pole), lambda: math.pow(0, -1))
    return _real_function(ops.power, domain=True, overflows=True)(x, y)


def _hypot(*coordinates: Any) -> Any:
    if len(coordinates) == 2:
        return _real_function(ops.hypot)(*coordinates)
    return in_python(math.hypot, *coordinates)


def _math_rules() -> dict[Any, Model]:
    rules: dict[Any, Model] = {math.log: _math_log, math.pow: _math_pow, math.hypot: _hypot}
    rules |= {getattr(math, name): _rounded(getattr(ops, name)) for name in ("floor", "ceil", "trunc")}
    rules[math.degrees] = lambda x: _to_float(x) * (180 / math.pi)
    rules[math.radians] = lambda x: _to_float(x) * (math.pi / 180)
    groups = [
        ("tanh erf fabs cbrt isnan isinf isfinite copysign atan atan2 asinh", {}),
        ("sqrt log2 log10 log1p sin cos tan asin acos acosh atanh fmod", {"domain": True}),
        ("exp exp2 expm1 sinh cosh", {"overflows": True}),
    ]
    for names, checks in groups:
        for name in names.split():
            primitive = getattr(ops, f"arc{name[1:]}" if name.startswith("a") else name)
            rules[getattr(math, name)] = _real_function(primitive, **checks)
    others = [
        f for module in (math, cmath) for name, f in vars(module).items() if callable(f) and name[0] != "_"
    ]
    return {f: functools.partial(in_python, f) for f in others if f is not math.prod} | rules


MODELS: dict[Any, Model] = {
    int: _modelled(int, _to_int, "__int__"),
    float: _modelled(float, _to_float, "__float__"),
    complex: _modelled(complex, _to_complex, "__complex__"),
    abs: lambda value, /: operators.operate(operator.abs, value),
    round: _modelled(round, _round, "__round__"),
    divmod: _modelled(divmod, _divmod, "__divmod__"),
    pow: _pow,
    operator.index: index,
    **{function: _modelled(function, rule) for function, rule in _math_rules().items()},
}
