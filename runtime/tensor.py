"""An array that remembers how it was computed, so that it can be differentiated."""

from __future__ import annotations

import copy
from collections.abc import Callable, Iterator, Sequence
from typing import Any, Self

import numpy as np

from dy2st.runtime import ops
from dy2st.runtime.autograd import eager, engine, errors, session, tape, traced
from dy2st.runtime.autograd.errors import GradientError
from dy2st.runtime.autograd.mode import grad_enabled, no_grad
from dy2st.runtime.autograd.writes import note_write
from dy2st.runtime.ir import Shape
from dy2st.runtime.numpy import dispatch
from dy2st.runtime.numpy.methods import ArrayMethods
from dy2st.runtime.ops import Array, Path, Primitive, recorder
from dy2st.runtime.tracing import Traced, TracedArray, TracedList, current_scope

_NO_ATTRS: dict[str, Any] = {}
_new = object.__new__


def _shortcut(primitive: Primitive, name: str) -> Callable[[Tensor, Any], Any]:
    """An operator that handles the commonest operands itself, and leaves the rest to ArrayMethods."""
    general, kernel, reflected = getattr(ArrayMethods, name), primitive.kernel, name.startswith("__r")

    def operator(self: Tensor, other: Any) -> Any:
        kind = type(other)
        if kind is float or kind is int:
            array, source = other, None
        elif isinstance(other, Tensor):
            array, source = other._data, other._node if other._view is None else other._current_node()
        else:
            return general(self, other)
        if recorder.get() is not None:
            return general(self, other)
        own = self._node if self._view is None else self._current_node()
        arrays = (array, self._data) if reflected else (self._data, array)
        out = kernel(*arrays)
        result = _new(Tensor)
        result._data = out = out if type(out) is np.ndarray else np.asarray(out)
        result._node = result._view = result._grad = None
        if (own is not None or source is not None) and grad_enabled.get():
            sources = (source, own) if reflected else (own, source)
            result._node = tape.Application(sources, primitive, arrays, _NO_ATTRS, out)
        return result

    operator.__name__ = name
    return operator


def _method(primitive: Primitive) -> Callable[[Tensor], Any]:
    return lambda self: primitive(self)


class Tensor(ArrayMethods, ops.Wrapper):
    """Acts as an ndarray does, and has a gradient. Make one with `to_tensor`.

    `Tensor(array)` shares the array's memory. Gradients cannot notice writes made through the array.
    """

    __slots__ = ("__weakref__", "_data", "_grad", "_home", "_node", "_tracked", "_view")

    # An ndarray, or a TracedArray while a program is being recorded. No gradient flows through it.
    _data: Any
    # None unless the Tensor needs a gradient. In a recording, only leaves have one.
    _node: tape.Node | None
    _view: eager.View | None
    _grad: Any
    # Set only in a recording: the view of `_data` that gradients do flow through.
    _tracked: TracedArray
    # Set only in a recording: the scope that made this object, or None if it stands for several.
    _home: Any

    is_scalar = False

    def __init__(self, data: Array, stop_gradient: bool = True) -> None:
        self._node = self._view = self._grad = None
        if isinstance(data, Tensor):
            data = data._contents()
        if isinstance(data, Traced) or (recorder.get() is not None and type(self) is Tensor):
            self._tracked = traced.as_array(data)
            self._data, self._home = traced.stopped(self._tracked), recorder.get()
        else:
            self._data = np.asarray(data)
            if self._data.dtype.kind not in "biufc":
                raise TypeError(f"a Tensor holds numbers, not values of dtype {self._data.dtype}")
        if not stop_gradient:
            self.stop_gradient = False

    _apply = eager.apply

    def _current_node(self) -> tape.Node | None:
        if self._view is not None and not self._view.is_current(self._node):
            eager.renew_view(self)
        return self._node

    def _contents(self) -> Array:
        return self._data if recorder.get() is None else session.current_session().twin(self)._data

    __add__, __radd__ = _shortcut(ops.add, "__add__"), _shortcut(ops.add, "__radd__")
    __sub__, __rsub__ = _shortcut(ops.subtract, "__sub__"), _shortcut(ops.subtract, "__rsub__")
    __mul__, __rmul__ = _shortcut(ops.multiply, "__mul__"), _shortcut(ops.multiply, "__rmul__")
    __truediv__, __rtruediv__ = _shortcut(ops.divide, "__truediv__"), _shortcut(ops.divide, "__rtruediv__")
    __matmul__ = _shortcut(ops.matmul, "__matmul__")
    __hash__ = object.__hash__

    @property
    def shape(self) -> tuple[Any, ...]:
        data = self._data
        if type(data) is np.ndarray:
            shape: tuple[int, ...] = data.shape
            return shape
        return self.static_shape if recorder.get() is None else tuple(data.shape)

    @property
    def static_shape(self) -> Shape:
        data = self._data
        shape: Shape = data.shape if type(data) is np.ndarray else ops.static_shape(data)
        return shape

    @property
    def dtype(self) -> np.dtype[Any]:
        dtype: np.dtype[Any] = self._data.dtype
        return dtype

    @property
    def ndim(self) -> int:
        ndim: int = self._data.ndim
        return ndim

    @property
    def size(self) -> Any:
        return self._data.size

    @property
    def name(self) -> str | None:
        """The name that `static.data` gave it."""
        data = self._data
        is_input = (
            isinstance(data, TracedArray) and not data.storage.outside and not traced.untracked(data).path
        )
        return data.storage.initial.name if is_input else None

    def numpy(self) -> Any:
        """A copy of the contents, as an ndarray."""
        return ops.copy(self._contents())

    def item(self, *position: Any) -> Any:
        return self._contents().item(*position)

    def tolist(self) -> Any:
        return self._contents().tolist()

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Any:
        if copy is False:
            raise ValueError("a Tensor gives only copies of its contents; use `copy=None`")
        return np.array(self._contents(), dtype)

    def __bool__(self) -> bool:
        return bool(self._contents())

    def __int__(self) -> int:
        return int(self.item())

    def __float__(self) -> float:
        return float(self.item())

    def __complex__(self) -> complex:
        return complex(self.item())

    def __round__(self, ndigits: int | None = None) -> Any:
        return round(self.item(), ndigits)

    def __trunc__(self) -> int:
        return int(self)

    def __index__(self) -> int:
        index: int = self._contents().__index__()
        return index

    def __len__(self) -> int:
        return len(self._data)

    def __iter__(self) -> Iterator[Tensor]:
        if not self.ndim:
            raise TypeError("iteration over a 0-d Tensor")
        return (self[position] for position in range(len(self)))

    def __getitem__(self, subscript: Any) -> Tensor:
        if recorder.get() is None and (key := eager.basic_key(subscript, self._data.ndim)) is not None:
            return eager.read(self, subscript, key)
        parsed = ops.parse(self, subscript)
        part: Tensor = ops.read(self, parsed)
        # NumPy gives one element as a scalar, which later writes do not reach.
        return ops.copy(part) if parsed.is_element else part

    def __setitem__(self, subscript: Any, value: Array) -> None:
        parsed = ops.parse(self, subscript)
        self.store(ops.lay_out(self, parsed, value), parsed.path, parsed.operands)

    def store(self, value: Array, path: Path = (), operands: Sequence[Array] = (), mode: str = "set") -> None:
        """Write `value`, which has this dtype, to the part that `path` leads to."""
        (eager.store if recorder.get() is None else traced.store)(self, value, path, operands, mode)

    def set_value(self, value: Array) -> None:
        """Overwrite the contents in place with a value that broadcasts to them. No gradient sees this."""
        if recorder.get() is None:
            self._data[...] = value._data if isinstance(value, Tensor) else value
            note_write(self._data)
        else:
            with no_grad():
                self[...] = value

    def detach(self) -> Tensor:
        """A Tensor that shares this one's memory and needs no gradient."""
        return Tensor(self._contents())

    def clone(self) -> Tensor:
        """A copy that gradients flow through."""
        copied: Tensor = ops.copy(self)
        return copied

    # Methods that ndarray lacks, and that code written for other frameworks calls.
    abs, exp, log = map(_method, (ops.absolute, ops.exp, ops.log))
    sqrt, square, tanh = map(_method, (ops.sqrt, ops.square, ops.tanh))
    cast, matmul, pow = ArrayMethods.astype, __matmul__, ArrayMethods.__pow__

    def numel(self) -> Any:
        return self.size

    def unsqueeze(self, axis: Any) -> Any:
        return dispatch.apply(np.expand_dims, (self, axis), {})

    @property
    def stop_gradient(self) -> bool:
        """False if a backward pass gives this Tensor a gradient."""
        if recorder.get() is not None:
            return session.current_session().stops_gradient(self)
        if isinstance(self._data, TracedArray):
            with self._data.storage.scope.entered():
                return self.stop_gradient
        return self._current_node() is None

    @stop_gradient.setter
    def stop_gradient(self, stop: bool) -> None:
        if not stop and self.dtype.kind != "f":
            raise TypeError(f"only a Tensor of real floats can have a gradient, not one of {self.dtype}")
        if isinstance(self._data, Traced):
            with (current_scope() if recorder.get() else self._tracked.storage.scope).entered():
                session.current_session().set_stop_gradient(self, stop)
        elif stop:
            self._node = self._view = None
        elif self._current_node() is None:
            self._node, self._view = tape.Leaf(self), None

    @property
    def is_leaf(self) -> bool:
        """Whether no recorded operation made this Tensor. Only leaves get a `.grad`."""
        if recorder.get() is not None:
            return session.current_session().is_leaf(self)
        return isinstance(self._current_node(), tape.Leaf | None)

    @property
    def grad(self) -> Any:
        """The sum of the gradients from each `backward()` since `clear_grad()`: a Tensor, or None."""
        return self._grad if recorder.get() is None else session.current_session().read_grad(self)

    @grad.setter
    def grad(self, grad: Any) -> None:
        fitted = None if grad is None else engine.fit_gradient(grad, self, "the gradient")
        if recorder.get() is None:
            self._grad = fitted
        else:
            session.current_session().write_grad(self, fitted)

    def clear_grad(self) -> None:
        """Set `.grad` to None."""
        self.grad = None

    clear_gradient = clear_grad

    def backward(
        self, grad_tensor: Any = None, retain_graph: bool | None = None, create_graph: bool = False
    ) -> None:
        """Add the gradient of `(self * grad_tensor).sum()` to `.grad` of each leaf that it depends on."""
        retain = create_graph if retain_graph is None else retain_graph
        run = engine.backward if recorder.get() is None else session.current_session().backward
        run(self, _seed(self, grad_tensor), retain, create_graph)

    def register_hook(self, hook: tape.Hook) -> tape.HookHandle:
        """Call `hook` with this Tensor's whole gradient in each backward pass. Its result replaces that."""
        if recorder.get() is not None:
            return session.current_session().register_hook(self, hook)
        node = self._current_node()
        if node is None:
            raise GradientError(errors.STOPPED_HOOK)
        if isinstance(node, tape.PartialResult):
            raise GradientError(errors.PARTIAL)
        if node.hooks is None:
            node.hooks = {}
        return tape.HookHandle(node.hooks, hook)

    def register_post_accumulate_hook(self, hook: tape.Hook) -> tape.HookHandle:
        """Call `hook` with this leaf once a backward pass has completed its `.grad`."""
        if recorder.get() is not None:
            return session.current_session().register_post_hook(self, hook)
        if not isinstance(self._node, tape.Leaf):
            raise GradientError(errors.NOT_A_LEAF)
        if self._node.post_hooks is None:
            self._node.post_hooks = {}
        return tape.HookHandle(self._node.post_hooks, hook)

    def __getstate__(self) -> tuple[Any, ...]:
        """A copied or pickled Tensor is a leaf with no hooks."""
        grad = None if self.grad is None else self.grad.detach()
        return self._contents(), self.stop_gradient, grad, getattr(self, "__dict__", None)

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        data, stop_gradient, grad, attributes = state
        Tensor.__init__(self, data, stop_gradient)
        self._grad = grad
        if attributes:
            vars(self).update(attributes)

    def __copy__(self) -> Self:
        return self.__deepcopy__({})

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        twin = memo[id(self)] = _new(type(self))
        data, *rest = self.__getstate__()
        # A lazy parameter's placeholder has no memory, and its copy must have none either.
        is_placeholder = type(data) is np.ndarray and not data.flags.writeable and not any(data.strides)
        twin.__setstate__((data if is_placeholder else ops.copy(data), *copy.deepcopy(rest, memo)))
        return twin

    def __format__(self, spec: str) -> str:
        if not spec:
            return str(self)
        return format(self._contents().reshape(()) if self.size == 1 else self._contents(), spec)

    def __repr__(self) -> str:
        if isinstance(self._data, Traced):
            return f"Tensor({self._data!r})"
        return f"Tensor({np.array2string(self._data, separator=', ', prefix='Tensor(')}, dtype={self.dtype})"


def from_node(array: Array, node: tape.Node | None) -> Tensor:
    """The quick way to make an eager Tensor. `array` must be an ndarray."""
    result = _new(Tensor)
    result._data = array
    result._node = node
    result._view = result._grad = None
    return result


def _leaves(nest: Any) -> Iterator[Any]:
    if isinstance(nest, list | tuple):
        for part in nest:
            yield from _leaves(part)
    else:
        yield nest


def _contents_of(nest: Any) -> Any:
    if isinstance(nest, list | tuple):
        return [_contents_of(part) for part in nest]
    return nest._contents() if isinstance(nest, Tensor) else nest


def _is_python_number(x: Any) -> bool:
    if isinstance(x, TracedList):
        return x.of_numbers
    return getattr(x, "python_type", type(x)) in (bool, int, float, complex)


def to_tensor(data: Any, dtype: Any = None, stop_gradient: bool = True) -> Tensor:
    """A new leaf with a copy of `data`. Arrays keep their dtype, and Python floats become float32."""
    if recorder.get() is None:
        array = np.array(data, dtype, order="C")
    elif isinstance(data, TracedList):
        array = dispatch.call(np.array, (data, dtype), {})
    elif any(isinstance(leaf, Traced | Tensor) for leaf in _leaves(data)):
        array = ops.stack_nested(_contents_of(data))
        array = ops.copy(array if dtype is None else ops.convert(array, np.dtype(dtype)))
    else:
        array = np.array(data, dtype)
    if dtype is None and array.dtype.kind in "fc" and all(map(_is_python_number, _leaves(data))):
        array = ops.astype(array, np.float32 if array.dtype.kind == "f" else np.complex64)
    return Tensor(array, stop_gradient)


def _seed(output: Tensor, given: Any) -> Tensor:
    if given is not None:
        return engine.fit_gradient(given, output, "the starting gradient")
    if recorder.get() is None:
        data = output._data
        return from_node(np.ones(data.shape, data.dtype) if data.ndim else np.array(1, data.dtype), None)
    return Tensor(ops.full(output.shape, 1, output.dtype))


def _tensors(given: Tensor | Sequence[Tensor], name: str) -> list[Tensor]:
    tensors = [given] if isinstance(given, Tensor | np.ndarray | np.generic | Traced) else list(given)
    for x in tensors:
        if not isinstance(x, Tensor):
            raise TypeError(f"the {name} of grad() must be Tensors, not {type(x).__name__}")
    return tensors


def grad(
    outputs: Tensor | Sequence[Tensor],
    inputs: Tensor | Sequence[Tensor],
    create_graph: bool = False,
    *,
    grad_outputs: Any = None,
    retain_graph: bool | None = None,
    allow_unused: bool = False,
) -> list[Any]:
    """The gradient of the sum of all outputs, weighted by `grad_outputs`, for each input.

    No `.grad` changes. An input that the outputs do not depend on gets zeros, or None if `allow_unused`.
    With `create_graph`, the results can be differentiated in turn.
    """
    results, sources = _tensors(outputs, "outputs"), _tensors(inputs, "inputs")
    if grad_outputs is None:
        grad_outputs = [None] * len(results)
    elif not isinstance(grad_outputs, list | tuple):
        grad_outputs = [grad_outputs]
    if len(grad_outputs) != len(results):
        raise ValueError(f"grad() got {len(grad_outputs)} grad_outputs for {len(results)} outputs")
    seeds = list(map(_seed, results, grad_outputs))
    retain = create_graph if retain_graph is None else retain_graph
    if recorder.get() is not None:
        return session.current_session().gradients(
            results, seeds, sources, retain, create_graph, allow_unused
        )
    grads = engine.gradients(results, seeds, sources, retain, create_graph)
    if allow_unused:
        return grads
    return [
        Tensor(np.zeros(x.shape, x.dtype)) if g is None else g for x, g in zip(sources, grads, strict=True)
    ]
