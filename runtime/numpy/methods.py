"""The operators and methods of ndarray, shared by traced arrays and Tensors."""

import functools
import importlib
import operator
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any

import numpy as np

from dy2st.runtime import ops
from dy2st.runtime.numpy.dispatch import NumpyProtocols, apply
from dy2st.runtime.ops import Array, NotTraceable, Wrapper, recorder

Method = Callable[..., Any]

_PLAIN_OPERANDS = frozenset([bool, int, float, complex, np.ndarray])
_ARRAY_OPERANDS = (NumpyProtocols, np.number, np.bool_)
_SEQUENCES = (tuple, list)
_CHEAP_POWERS = {2: ops.square, 0.5: ops.sqrt, -1: ops.reciprocal}


@functools.cache
def _all_axes(ndim: int) -> tuple[int, ...]:
    return tuple(range(ndim))


def _is_operand(x: Any) -> bool:
    return type(x) in _PLAIN_OPERANDS or isinstance(x, _ARRAY_OPERANDS)


def _beside_other_types(ufunc: np.ufunc, x: Array, other: Any, operands: tuple[Any, Any]) -> Any:
    """NumPy converts nearly anything to an array. Tensors leave unknown types their turn."""
    if other is None and ufunc in (np.equal, np.not_equal):
        never = ops.logical_and(x, False)
        return NotImplemented if x.is_scalar else never if ufunc is np.equal else ~never
    if isinstance(other, list | tuple | range):
        repeats = x.is_scalar and ufunc is np.multiply and not isinstance(other, range)
        return NotImplemented if repeats else apply(ufunc, operands, {})
    if isinstance(x, Wrapper) or getattr(other, "__array_ufunc__", True) is None:
        return NotImplemented
    return apply(ufunc, operands, {})


def _power(x: Array, exponent: Array) -> Array:
    """An array's `**` takes the cheaper ufunc for a few Python numbers, which differs at the edges."""
    if type(exponent) in (int, float) and exponent in _CHEAP_POWERS and isinstance(x, ArrayMethods):
        if exponent == 2 and (x.dtype.kind == "f" or (type(exponent) is int and not x.is_scalar)):
            return ops.square(x)
        if x.dtype.kind in "fc" and not x.is_scalar and (exponent == 0.5 or type(exponent) is int):
            return _CHEAP_POWERS[exponent](x)
    return ops.power(x, exponent)


def _forward(ufunc: np.ufunc, compute: Method | None = None) -> Method:
    compute = compute or ops.BY_UFUNC[ufunc]

    def method(self: Array, other: Any) -> Any:
        if type(other) is type(self) or _is_operand(other):
            return compute(self, other)
        return _beside_other_types(ufunc, self, other, (self, other))

    return method


def _arithmetic(ufunc: np.ufunc, python: Method, compute: Method | None = None) -> tuple[Method, ...]:
    """The forward, reflected and in-place methods."""
    compute = compute or ops.BY_UFUNC[ufunc]
    forward = _forward(ufunc, compute)

    def reflected(self: Array, other: Any) -> Any:
        if type(other) is complex and self.is_scalar and self.dtype == np.float64:
            return python(other, self.item())  # np.float64 is a float, so Python's complex takes it.
        if _is_operand(other):
            return compute(other, self)
        return _beside_other_types(ufunc, self, other, (other, self))

    def in_place(self: Array, other: Any) -> Any:
        result = forward(self, other)
        if self.is_scalar or result is NotImplemented:
            return result
        if result.dtype != self.dtype or result.ndim != self.ndim or ufunc is np.matmul:
            return apply(ufunc, (self, other), {"out": self})
        self.store(result)
        return self

    return forward, reflected, in_place


def _unary(ufunc: np.ufunc) -> Method:
    primitive = ops.BY_UFUNC[ufunc]
    return lambda self: primitive(self)


def _like_function(function: Method) -> Method:
    def method(self: Array, *args: Any, **kwargs: Any) -> Any:
        return apply(function, (self, *args), kwargs)

    method.__name__, method.__doc__ = function.__name__, f"As `numpy.{function.__name__}`."
    return method


def _reducing(function: Method, reduce: Method) -> Method:
    """The commonest calls, over one axis or all of a float array, go straight to the primitive."""
    general = _like_function(function)

    @functools.wraps(general)
    def method(self: Array, axis: Any = None, *args: Any, keepdims: Any = False, **kwargs: Any) -> Any:
        ndim = self.ndim
        plain = axis is None or (type(axis) is int and -ndim <= axis < ndim)
        if args or kwargs or not (plain and ndim) or self.dtype.char not in "fd":
            return general(
                self, axis, *args, **kwargs, **({} if keepdims is False else {"keepdims": keepdims})
            )
        axes = _all_axes(ndim) if axis is None else (axis % ndim,)
        result = reduce(self, axes=axes)
        return ops.expand_dims(result, axes) if keepdims else result

    return method


def _mean(x: Array, axes: tuple[int, ...]) -> Array:
    return ops.reduce_sum(x, axes=axes) / ops.count_along(x, axes)


def _same_kind(x: Array, result: Array) -> Array:
    """Methods of a NumPy scalar give a scalar where those of an array give a 0-d array."""
    return result[()] if x.is_scalar and not result.ndim else result


def _one_sequence(values: tuple[Any, ...]) -> Any:
    return values[0] if len(values) == 1 else values


class FlatView:
    """What `x.flat` gives: the elements in C order, to read and to write."""

    def __init__(self, base: Array) -> None:
        self.base = base
        self.is_taken = False  # by a loop of converted code

    def __len__(self) -> int:
        return operator.index(self.base.size)

    def __iter__(self) -> Iterator[Array]:
        return (self[position] for position in range(len(self)))

    def _check(self, subscript: Any) -> None:
        """Unlike a flat array, `flat` takes no new axes, and reads a lone bool as a position."""
        for entry in subscript if isinstance(subscript, tuple) else [subscript]:
            if entry is None:
                raise IndexError("`flat` takes no new axis")
            if isinstance(entry, bool) or (getattr(entry, "dtype", None) == np.bool_ and not entry.ndim):
                if recorder.get() is not None:
                    raise NotTraceable("`flat` is subscripted with a single bool")
                raise IndexError("`flat` takes no single bool")

    def __getitem__(self, subscript: Any) -> Array:
        self._check(subscript)
        return self.base.reshape(-1)[subscript].copy()

    def __setitem__(self, subscript: Any, value: Any) -> None:
        self._check(subscript)
        elements = self.base.flatten()
        if np.ndim(value):
            np.put(elements, ops.getitem(ops.iota(elements.size), subscript), value)
        else:
            elements[subscript] = value
        self.base[...] = elements.reshape(self.base.shape)


class ArrayMethods(NumpyProtocols):
    """A subclass provides `dtype`, `ndim`, `shape`, `size`, `is_scalar`, subscripts and `store`."""

    __slots__ = ()

    if TYPE_CHECKING:
        is_scalar: bool

        @property
        def dtype(self) -> np.dtype[Any]: ...
        @property
        def ndim(self) -> int: ...
        @property
        def shape(self) -> tuple[Any, ...]: ...
        @property
        def size(self) -> Any: ...
        def __getitem__(self, subscript: Any) -> Array: ...
        def __setitem__(self, subscript: Any, value: Array) -> None: ...

    __add__, __radd__, __iadd__ = _arithmetic(np.add, operator.add)
    __sub__, __rsub__, __isub__ = _arithmetic(np.subtract, operator.sub)
    __mul__, __rmul__, __imul__ = _arithmetic(np.multiply, operator.mul)
    __truediv__, __rtruediv__, __itruediv__ = _arithmetic(np.divide, operator.truediv)
    __floordiv__, __rfloordiv__, __ifloordiv__ = _arithmetic(np.floor_divide, operator.floordiv)
    __mod__, __rmod__, __imod__ = _arithmetic(np.remainder, operator.mod)
    __pow__, __rpow__, __ipow__ = _arithmetic(np.power, operator.pow, _power)
    __matmul__, __rmatmul__, __imatmul__ = _arithmetic(np.matmul, operator.matmul, ops.matmul)
    __lshift__, __rlshift__, __ilshift__ = _arithmetic(np.left_shift, operator.lshift)
    __rshift__, __rrshift__, __irshift__ = _arithmetic(np.right_shift, operator.rshift)
    __and__, __rand__, __iand__ = _arithmetic(np.bitwise_and, operator.and_)
    __or__, __ror__, __ior__ = _arithmetic(np.bitwise_or, operator.or_)
    __xor__, __rxor__, __ixor__ = _arithmetic(np.bitwise_xor, operator.xor)
    __lt__ = _forward(np.less)
    __le__ = _forward(np.less_equal)
    __gt__ = _forward(np.greater)
    __ge__ = _forward(np.greater_equal)
    __eq__ = _forward(np.equal)
    __ne__ = _forward(np.not_equal)
    __neg__ = _unary(np.negative)
    __pos__ = _unary(np.positive)
    __abs__ = _unary(np.absolute)
    __invert__ = _unary(np.invert)

    def __divmod__(self, other: Any) -> Any:
        return apply(np.divmod, (self, other), {})

    def __rdivmod__(self, other: Any) -> Any:
        return apply(np.divmod, (other, self), {})

    def __contains__(self, item: Any) -> bool:
        return bool((self == item).any())

    def __array_namespace__(self, *, api_version: str | None = None) -> Any:
        numpy = np.empty(0).__array_namespace__(api_version=api_version)  # type: ignore[arg-type]
        return importlib.import_module("dy2st.runtime") if isinstance(self, Wrapper) else numpy

    def __dlpack__(self, **options: Any) -> Any:
        return np.asarray(self).__dlpack__(**options)

    def __dlpack_device__(self) -> Any:
        return np.empty(0).__dlpack_device__()

    all = _like_function(np.all)
    any = _like_function(np.any)
    argmax = _like_function(np.argmax)
    argmin = _like_function(np.argmin)
    argpartition = _like_function(np.argpartition)
    argsort = _like_function(np.argsort)
    choose = _like_function(np.choose)
    cumprod = _like_function(np.cumprod)
    cumsum = _like_function(np.cumsum)
    diagonal = _like_function(np.diagonal)
    dot = _like_function(np.dot)
    max = _reducing(np.max, ops.reduce_max)
    mean = _reducing(np.mean, _mean)
    min = _reducing(np.min, ops.reduce_min)
    nonzero = _like_function(np.nonzero)
    prod = _like_function(np.prod)
    ravel = _like_function(np.ravel)
    repeat = _like_function(np.repeat)
    round = _like_function(np.round)
    searchsorted = _like_function(np.searchsorted)
    squeeze = _like_function(np.squeeze)
    std = _like_function(np.std)
    sum = _reducing(np.sum, ops.reduce_sum)
    swapaxes = _like_function(np.swapaxes)
    take = _like_function(np.take)
    trace = _like_function(np.trace)
    var = _like_function(np.var)

    @property
    def T(self) -> Array:
        return self if self.is_scalar else ops.transpose(self, axes=_all_axes(self.ndim)[::-1])

    @property
    def mT(self) -> Array:
        return apply(np.matrix_transpose, (self,), {})

    @property
    def real(self) -> Array:
        return apply(np.real, (self,), {})

    @real.setter
    def real(self, value: Any) -> None:
        self._set_part(0, value)

    @property
    def imag(self) -> Array:
        return apply(np.imag, (self,), {})

    @imag.setter
    def imag(self, value: Any) -> None:
        if self.dtype.kind != "c":
            raise TypeError("array does not have imaginary part to set")
        self._set_part(1, value)

    def _set_part(self, which: int, value: Any) -> None:
        if self.dtype.kind == "c":
            parts = [ops.real(self), ops.imag(self)]
            parts[which] = ops.with_item(parts[which], ..., value)
            value = ops.make_complex(*parts)
        self[...] = value

    @property
    def flat(self) -> FlatView:
        return FlatView(self)

    @flat.setter
    def flat(self, value: Any) -> None:
        FlatView(self)[:] = value

    @property
    def itemsize(self) -> int:
        return self.dtype.itemsize

    @property
    def nbytes(self) -> Any:
        return self.size * self.dtype.itemsize

    @property
    def device(self) -> str:
        return "cpu"

    def to_device(self, device: Any, /, *, stream: Any = None) -> Array:
        np.empty(0).to_device(device, stream=stream)
        return self

    def astype(
        self, dtype: Any, order: str = "K", casting: Any = "unsafe", subok: bool = True, copy: bool = True
    ) -> Array:
        if casting != "unsafe":
            np.empty(0, self.dtype).astype(dtype, casting=casting)
        if order != "K":
            return _same_kind(self, apply(np.array, (self, dtype), {"order": order, "copy": copy or None}))
        return _same_kind(self, apply(np.astype, (self, dtype), {} if copy is True else {"copy": copy}))

    def copy(self, order: str = "C") -> Array:
        return _same_kind(self, ops.copy(self) if order == "C" else apply(np.copy, (self, order), {}))

    def __copy__(self) -> Array:
        return self.copy("K")

    def flatten(self, order: str = "C") -> Array:
        return ops.copy(apply(np.ravel, (self, order), {}))

    def reshape(self, *shape: Any, **options: Any) -> Array:
        if not shape:
            raise TypeError("reshape() takes exactly 1 argument (0 given)")
        sizes = _one_sequence(shape)
        if not options and type(sizes) in _SEQUENCES and recorder.get() is None:
            for size in sizes:
                if type(size) is not int:
                    break
            else:
                return ops.reshape_op(self, shape=tuple(sizes))  # The kernel works out a size of -1.
        return apply(np.reshape, (self, sizes), options)

    def transpose(self, *axes: Any) -> Array:
        return apply(np.transpose, (self, _one_sequence(axes) if axes else None), {})

    def view(self, dtype: Any = None) -> Array:
        if dtype is None or np.dtype(dtype) == self.dtype:
            return _same_kind(self, self[...])
        return apply(np.ndarray.view, (self, np.dtype(dtype)), {})

    def clip(self, min: Any = None, max: Any = None, out: Any = None, **options: Any) -> Array:
        return apply(np.clip, (self, min, max), {"out": out, **options})

    def compress(self, condition: Any, *args: Any, **kwargs: Any) -> Array:
        return apply(np.compress, (condition, self, *args), kwargs)

    def conjugate(self) -> Array:
        return ops.conjugate(self) if self.dtype.kind == "c" else self

    conj = conjugate

    def fill(self, value: Any) -> None:
        if np.ndim(value):
            raise ValueError("setting an array element with a sequence.")
        if not self.is_scalar:
            self[...] = value

    def put(self, indices: Any, values: Any, mode: str = "raise") -> None:
        apply(np.put, (self, indices, values, mode), {})

    def _reorder(self, function: Method, *args: Any, axis: int, **kwargs: Any) -> None:
        result = apply(function, (self, *args), {"axis": operator.index(axis), **kwargs})
        if not self.is_scalar:
            self[...] = result

    def sort(self, axis: int = -1, kind: Any = None, order: Any = None, *, stable: Any = None) -> None:
        self._reorder(np.sort, axis=axis, kind=kind, order=order, stable=stable)

    def partition(self, kth: Any, axis: int = -1, kind: str = "introselect", order: Any = None) -> None:
        self._reorder(np.partition, kth, axis=axis, kind=kind, order=order)


def missing_attribute(kind: type, name: str) -> Exception:
    """The error for an attribute that a stand-in for `kind` lacks. Special names are often just probed."""
    if not name.startswith("_") and hasattr(kind, name) and recorder.get() is not None:
        return NotTraceable(f"`{kind.__name__}.{name}` is not captured")
    module = "" if kind.__module__ == "builtins" else f"{kind.__module__}."
    return AttributeError(f"'{module}{kind.__name__}' object has no attribute {name!r}")
