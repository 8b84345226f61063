"""The draws that native code makes through NumPy's C interface for random numbers, bit for bit alike."""

import ctypes
import functools
import struct
import threading
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from dy2st.runtime import ops
from dy2st.runtime.backends.native.loader.interpreter import capsule_reader
from dy2st.runtime.ir import ArrayType
from dy2st.runtime.numpy.values import as_array
from dy2st.runtime.ops import Array

_LARGEST_PARAMETER = 1e15


class _Method(NamedTuple):
    function: str
    # With their defaults. `size` comes after them.
    parameters: dict[str, Any]


class DirectDraw(NamedTuple):
    """Where `applies` holds, each element is `function(bit generator, *parameters)`."""

    function: str
    # "each", or for a function that fills a whole array with bounded integers: "lemire" or "masked".
    form: str
    applies: Array
    parameters: list[Array]


_UNIT = _Method("random_standard_uniform", {})
_UNIFORM = _Method("random_uniform", {"low": 0.0, "high": 1.0})
_INTEGERS = _Method("random_bounded_uint64_fill", {"low": None, "high": None})
_PLACED = {"loc": 0.0, "scale": 1.0}
# The methods whose C function has their name and their parameters.
_PLAIN: dict[str, dict[str, Any]] = {
    "standard_normal": {},
    "standard_exponential": {},
    "standard_cauchy": {},
    "normal": _PLACED,
    "laplace": _PLACED,
    "gumbel": _PLACED,
    "logistic": _PLACED,
    "lognormal": {"mean": 0.0, "sigma": 1.0},
    "exponential": {"scale": 1.0},
    "gamma": {"shape": None, "scale": 1.0},
    "beta": {"a": None, "b": None},
    "chisquare": {"df": None},
    "standard_t": {"df": None},
    "poisson": {"lam": 1.0},
}
_OF_GENERATOR = {name: _Method(f"random_{name}", parameters) for name, parameters in _PLAIN.items()}
_OF_GENERATOR |= {"random": _UNIT, "uniform": _UNIFORM, "integers": _INTEGERS}
# Its other distributions keep state of their own, or follow older formulas.
_OF_RANDOM_STATE = {
    "random": _UNIT,
    "random_sample": _UNIT,
    "rand": _UNIT,
    "uniform": _UNIFORM,
    "randint": _INTEGERS,
}
# All other parameters must be positive.
_UNRESTRICTED = {"loc", "mean"}


def direct_draw(
    owner: Any, name: str, args: Sequence[Any], kwargs: dict[str, Any], result: ArrayType
) -> DirectDraw | None:
    """NumPy must have accepted a call of this form. Values that it might refuse are left to it."""
    is_modern = type(owner) is np.random.Generator
    method = (_OF_GENERATOR if is_modern else _OF_RANDOM_STATE).get(name)
    if method is None or None in result.shape or not _address(method.function):
        return None
    names = [*method.parameters, "size"]
    if name != "rand" and (len(args) > len(names) or not kwargs.keys() <= {*names}):
        return None
    given = method.parameters | dict(zip(method.parameters, args, strict=False)) | kwargs
    values = [given[name] for name in method.parameters]
    if method is _INTEGERS and values[1] is None:
        values = [0, values[0]]
    if any(type(value) is int and abs(value) >= 2**63 for value in values):
        return None
    arrays = list(map(as_array, values))
    if any(
        x.dtype.char not in ("bhilq" if method is _INTEGERS else "bhilqfd") or None in ops.static_shape(x)
        for x in arrays
    ):
        return None
    if method is _INTEGERS:
        low, high = (ops.astype(x, np.int64) for x in arrays)
        form, last = "lemire" if is_modern else "masked", ops.subtract(ops.subtract(high, low), 1)
        return (
            None
            if low.ndim or high.ndim
            else DirectDraw(method.function, form, ops.less(low, high), [low, last])
        )
    parameters = [ops.astype(x, np.float64) for x in arrays]
    if method is _UNIFORM:
        parameters[1] = ops.subtract(parameters[1], parameters[0])
    applies: Array = np.True_
    for name, x in zip(method.parameters, parameters, strict=True):
        if name not in _UNRESTRICTED and name != "low":
            is_usual = ops.logical_and(ops.greater(x, 0), ops.less(x, _LARGEST_PARAMETER))
            applies = ops.logical_and(applies, ops.reduce_all(is_usual, axes=tuple(range(x.ndim))))
    return DirectDraw(method.function, "each", applies, parameters)


def locate(owner: Any, function: str) -> tuple[Any, ...]:
    """The addresses of the bit generator and of `function`, how to lock and unlock it, and itself."""
    if owner is np.random:
        bits = np.random.get_bit_generator()
    else:
        bits = owner.bit_generator if type(owner) is np.random.Generator else owner._bit_generator
    addresses = struct.pack("PP", capsule_reader()(bits.capsule, b"BitGenerator"), _address(function))
    # Locking takes ten times as long as a draw.
    is_shared = threading.active_count() > 1
    return addresses, *((bits.lock.acquire, bits.lock.release) if is_shared else (None, None)), bits


@functools.cache
def _address(function: str) -> int:
    """0 if this build of NumPy does not export it."""
    found = getattr(ctypes.CDLL(np.random._generator.__file__), function, None)
    return (found and ctypes.cast(found, ctypes.c_void_p).value) or 0
