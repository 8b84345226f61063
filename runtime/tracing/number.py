"""A stand-in for a Python bool, int, float or complex, with Python's arithmetic rather than NumPy's.

An int is held as an int64. Where Python would go past that, the program raises NumberRangeError.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import reduce
from typing import TYPE_CHECKING, Any, NoReturn

import numpy as np

from dy2st.runtime import ops
from dy2st.runtime.ir import Shape, Value
from dy2st.runtime.numpy.dispatch import NumpyProtocols
from dy2st.runtime.numpy.methods import missing_attribute
from dy2st.runtime.ops import Array, NotTraceable, NumberRangeError
from dy2st.runtime.tracing.scope import Traced, value_of

PYTHON_TYPES: dict[str, type] = {"b": bool, "i": int, "u": int, "f": float, "c": complex}
DTYPES: dict[type, np.dtype[Any]] = {kind: np.dtype(kind) for kind in (bool, float, complex)}
DTYPES[int] = np.dtype(np.int64)
_TOWER = [bool, int, float, complex]
_LARGEST_EXACT_IN_FLOAT = 2**53

Rule = Callable[[type, Array, Array], Array]


def check_range(holds: Array, message: str = "a Python int grew past 64 bits") -> None:
    if isinstance(holds, Traced):
        ops.check(holds, error=NumberRangeError, message=message)
    elif not holds:
        raise NotTraceable(message)


def check_like(holds: Array, failing: Callable[[], object]) -> None:
    """Where `holds` is false, raise what this interpreter raises for `failing()`."""
    try:
        failing()
    except (ArithmeticError, ValueError) as error:
        ops.check(holds, error=type(error), message=str(error))


def _as(number: Any, kind: type) -> Array:
    """A Python number, traced or not, as a NumPy scalar of the dtype that holds `kind`."""
    if isinstance(number, TracedNumber):
        return ops.cast(number, dtype=DTYPES[kind]) if number.python_type is not kind else number
    if kind is int:
        check_range(-(2**63) <= number < 2**63)
    return DTYPES[kind].type(number)


def _exact_float(x: Array) -> Array:
    limit = _LARGEST_EXACT_IN_FLOAT
    exact = ops.logical_and(ops.less_equal(x, limit), ops.greater_equal(x, -limit))
    check_range(exact, "a Python int is too large to divide or compare exactly")
    return x


def _arithmetic(exact: ops.Primitive, inexact: ops.Primitive) -> Rule:
    return lambda kind, x, y: (exact if kind is int else inexact)(x, y)


def _divide(kind: type, x: Array, y: Array) -> Array:
    check_like(ops.not_equal(y, 0), lambda: kind(1) / kind(0))
    return ops.divide(_exact_float(x), _exact_float(y)) if kind is int else ops.divide(x, y)


def _floor_divide(kind: type, x: Array, y: Array) -> Array:
    check_like(ops.not_equal(y, 0), lambda: kind(1) // kind(0))
    if kind is int and (isinstance(y, Traced) or y == -1):
        check_range(ops.logical_or(ops.not_equal(y, -1), ops.not_equal(x, -(2**63))))
    return ops.floor_divide(x, y)


def _remainder(kind: type, x: Array, y: Array) -> Array:
    check_like(ops.not_equal(y, 0), lambda: kind(1) % kind(0))
    return ops.remainder(x, y)


def _complex_power(x: Array, y: Array) -> Array:
    """Python multiplies out a small whole power. Its errors at zero and infinity are left to it."""
    if isinstance(y, Traced) or y not in range(1, 101):
        check_range(ops.not_equal(x, 0), "a Python complex of zero is raised to a power")
        result = ops.power(x, y)
    else:
        squares, count = [x], int(y.real)
        while 2 ** len(squares) <= count:
            squares.append(ops.multiply(squares[-1], squares[-1]))
        result = reduce(ops.multiply, [square for bit, square in enumerate(squares) if count >> bit & 1])
    finite = ops.logical_and(ops.isfinite(result), ops.logical_and(ops.isfinite(x), ops.isfinite(y)))
    check_range(finite, "a power of a Python complex is not finite")
    return result


def _power(kind: type, x: Array, y: Array) -> Array:
    if kind is int and not isinstance(y, Traced) and y < 0:
        return _power(float, ops.astype(x, float), np.float64(y))
    if kind is int:
        if not isinstance(y, Traced) and y == 2:
            return ops.exact_multiply(x, x)
        check_range(ops.greater_equal(y, 0), "a Python int has a negative power")
        check_range(ops.less(ops.absolute(ops.power(ops.astype(x, float), ops.astype(y, float))), 9.2e18))
        return ops.power(x, y)
    if kind is complex:
        return _complex_power(x, y)
    finite = ops.logical_and(ops.isfinite(x), ops.isfinite(y))
    if isinstance(y, Traced) or y < 0:
        pole = ops.logical_and(finite, ops.logical_and(ops.equal(x, 0), ops.less(y, 0)))
        check_like(ops.logical_not(pole), lambda: float(0) ** -1)
    if isinstance(y, Traced) or y != np.floor(y):
        unreal = ops.logical_and(finite, ops.logical_and(ops.less(x, 0), ops.not_equal(y, ops.floor(y))))
        check_range(ops.logical_not(unreal), "a negative Python float has a fractional power")
    result = ops.multiply(x, x) if not isinstance(y, Traced) and y == 2 else ops.power(x, y)
    check_like(ops.logical_not(ops.logical_and(finite, ops.isinf(result))), lambda: float(2) ** 9999)
    return result


def _left_shift(kind: type, x: Array, y: Array) -> Array:
    check_like(ops.greater_equal(y, 0), lambda: kind(1) << -1)
    result = ops.left_shift(x, y)
    check_range(ops.equal(ops.right_shift(result, y), x))
    return result


def _right_shift(kind: type, x: Array, y: Array) -> Array:
    check_like(ops.greater_equal(y, 0), lambda: kind(1) >> -1)
    return ops.right_shift(x, y)


def _binary(ufunc: np.ufunc, rule: Rule | None = None, lowest: type = int, highest: type = complex) -> Any:
    """The forward and reflected methods. Beside anything but a Python number, NumPy decides."""

    def apply(left: Any, right: Any) -> Any:
        kinds = [getattr(x, "python_type", type(x)) for x in (left, right)]
        if kinds == [complex, np.float64]:  # np.float64 is a float, so Python's complex takes it.
            return apply(left, right.item())
        if not all(kind in _TOWER for kind in kinds):
            return (
                ufunc(left, right) if hasattr(left, "dtype") and hasattr(right, "dtype") else NotImplemented
            )
        kind = max([lowest, *kinds], key=_TOWER.index)
        if _TOWER.index(kind) > _TOWER.index(highest):
            return NotImplemented
        if ufunc in ops.COMPARISONS and kind in (float, complex):
            for operand, own in zip((left, right), kinds, strict=True):
                if own is int:
                    _exact_float(operand)
        x, y = _as(left, kind), _as(right, kind)
        return TracedNumber.of(rule(kind, x, y) if rule else ops.BY_UFUNC[ufunc](x, y))

    return (lambda self, other: apply(self, other)), (lambda self, other: apply(other, self))


class TracedNumber(Traced, NumpyProtocols):
    __slots__ = ("_value",)

    is_scalar = True
    ndim = 0
    shape: Shape = ()
    static_shape: Shape = ()
    size = 1

    def __init__(self, value: Value) -> None:
        self._value = value

    @staticmethod
    def of(scalar: Array) -> Any:
        """What `.item()` gives for a scalar or 0-d array: a real number if it is known already."""
        if scalar.dtype == np.uint64:
            check_range(ops.less(scalar, 2**63))
        value = value_of(ops.astype(scalar, DTYPES[PYTHON_TYPES[scalar.dtype.kind]]))
        return TracedNumber(value) if value.constant is None else value.constant.item()

    @property
    def value(self) -> Value:
        return self._value

    @property
    def dtype(self) -> np.dtype[Any]:
        return self._value.dtype

    @property
    def python_type(self) -> type:
        return PYTHON_TYPES[self.dtype.kind]

    def to_int(self) -> Any:
        if self.python_type is complex:
            int(1j)  # type: ignore[call-overload]  # Raises Python's own TypeError.
        if self.python_type is float:
            check_like(ops.logical_not(ops.isnan(self)), lambda: int(np.nan))
            check_like(ops.logical_not(ops.isinf(self)), lambda: int(np.inf))
            check_range(ops.less(ops.absolute(self), 2.0**63))
        return TracedNumber.of(_as(self, int))

    def __index__(self) -> int:
        if self.python_type not in (bool, int):
            raise TypeError(f"'{self.python_type.__name__}' object cannot be interpreted as an integer")
        return super().__index__()

    @property
    def real(self) -> Any:
        return TracedNumber.of(ops.real(self)) if self.python_type is complex else +self

    @property
    def imag(self) -> Any:
        return TracedNumber.of(ops.imag(self)) if self.python_type is complex else self.real.python_type(0)

    def conjugate(self) -> Any:
        return TracedNumber.of(ops.conjugate(self)) if self.python_type is complex else +self

    def __pos__(self) -> Any:
        return self.to_int() if self.python_type is bool else self

    def __neg__(self) -> Any:
        return 0 - self if self.python_type in (bool, int) else TracedNumber.of(ops.negative(self))

    def __abs__(self) -> Any:
        if self.python_type is int:
            check_range(ops.not_equal(self, -(2**63)))
        result = ops.absolute(+self)
        if self.python_type is complex:
            fits = ops.logical_or(ops.isfinite(result), ops.logical_not(ops.isfinite(self)))
            check_like(fits, lambda: abs(complex(1.5e308, 1.5e308)))
        return TracedNumber.of(result)

    def __invert__(self) -> Any:
        return TracedNumber.of(ops.invert(+self))

    def __divmod__(self, other: Any) -> tuple[Any, Any]:
        return self // other, self % other

    def __rdivmod__(self, other: Any) -> tuple[Any, Any]:
        return other // self, other % self

    __add__, __radd__ = _binary(np.add, _arithmetic(ops.exact_add, ops.add))
    __sub__, __rsub__ = _binary(np.subtract, _arithmetic(ops.exact_subtract, ops.subtract))
    __mul__, __rmul__ = _binary(np.multiply, _arithmetic(ops.exact_multiply, ops.multiply))
    __truediv__, __rtruediv__ = _binary(np.divide, _divide)
    __floordiv__, __rfloordiv__ = _binary(np.floor_divide, _floor_divide, highest=float)
    __mod__, __rmod__ = _binary(np.remainder, _remainder, highest=float)
    __pow__, __rpow__ = _binary(np.power, _power)
    __lshift__, __rlshift__ = _binary(np.left_shift, _left_shift, highest=int)
    __rshift__, __rrshift__ = _binary(np.right_shift, _right_shift, highest=int)
    __and__, __rand__ = _binary(np.bitwise_and, lowest=bool, highest=int)
    __or__, __ror__ = _binary(np.bitwise_or, lowest=bool, highest=int)
    __xor__, __rxor__ = _binary(np.bitwise_xor, lowest=bool, highest=int)
    __lt__ = _binary(np.less, highest=float)[0]
    __le__ = _binary(np.less_equal, highest=float)[0]
    __gt__ = _binary(np.greater, highest=float)[0]
    __ge__ = _binary(np.greater_equal, highest=float)[0]
    __eq__ = _binary(np.equal)[0]
    __ne__ = _binary(np.not_equal)[0]
    __hash__ = Traced.__hash__

    def __repr__(self) -> str:
        return f"<traced Python {self.python_type.__name__}>"

    if not TYPE_CHECKING:

        def __getattr__(self, name: str) -> NoReturn:
            raise missing_attribute(self.python_type, name)
