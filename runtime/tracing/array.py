"""Stand-ins for ndarrays and NumPy scalars. An array is a storage and a path of views into it."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any, NoReturn

import numpy as np

from dy2st.runtime import ops
from dy2st.runtime.ir import ArrayType, ListType, Shape, Value
from dy2st.runtime.numpy import dispatch
from dy2st.runtime.numpy.methods import ArrayMethods, missing_attribute
from dy2st.runtime.numpy.nests import map_leaves
from dy2st.runtime.ops import Array, NotTraceable, Path, Primitive, Step
from dy2st.runtime.tracing.layout import PARTS, contiguity, is_contiguous, layout_of, reshape_is_view
from dy2st.runtime.tracing.number import TracedNumber
from dy2st.runtime.tracing.scope import Traced, TracedList, current_scope, value_of
from dy2st.runtime.tracing.storage import C_ORDER, UNKNOWN_LAYOUT, Layout, Link, Storage


class TracedArray(Traced, ArrayMethods):
    __slots__ = ("__weakref__", "_seen", "identity", "operands", "path", "scope", "storage", "type")

    is_scalar = False

    def __init__(self, storage: Storage, path: Path = (), operands: Sequence[Value] = ()) -> None:
        self.storage = storage
        self.path = path
        self.operands = tuple(operands)
        steps = ops.path_ops(storage.initial, path, self.operands)
        self.type: ArrayType = (steps[-1].result if steps else storage.initial).array_type
        # Where a view was taken, and an int64 that tells it from other views of the same memory.
        self.scope = storage.scope
        self.identity: Value | None = None
        # The storage's value when the view was last read, and what the view held then.
        self._seen: tuple[Value, Value] | None = None

    @property
    def value(self) -> Value:
        scope = current_scope()
        self.storage.note_read()
        base = value = scope.read(self.storage)
        if self._seen and self._seen[0] is base and scope.sees(self._seen[1]):
            return self._seen[1]
        for primitive, operands, attrs in ops.path_steps(self.path, self.operands):
            (value,) = scope.recording.evaluate(scope, primitive, [value, *operands], attrs)
        self._seen = base, value
        return value

    @property
    def python_type(self) -> type:
        return np.ndarray

    @property
    def dtype(self) -> np.dtype[Any]:
        return self.type.dtype

    @property
    def ndim(self) -> int:
        return self.type.ndim

    @property
    def static_shape(self) -> Shape:
        return self.type.shape

    @property
    def shape(self) -> tuple[Any, ...]:
        """Ints, with a TracedNumber for each size that is known only at run time."""
        sizes = enumerate(self.type.shape)
        return tuple(TracedNumber.of(ops.dim(self, axis=k)) if n is None else n for k, n in sizes)

    @shape.setter
    def shape(self, shape: Any) -> None:
        """This changes the object itself, so it must be one that no other path or call can see."""
        view, storage = self.reshape(shape), self.storage
        if storage.outside or storage.scope is not current_scope() or view.storage is not storage:
            raise NotTraceable("the `shape` of an array that was made elsewhere is assigned")
        self.path, self.operands, self.type, self._seen = view.path, view.operands, view.type, view._seen

    @property
    def size(self) -> Any:
        return math.prod(self.shape)

    @property
    def writeable(self) -> bool:
        return self.storage.writeable and all(step.name != "broadcast" for step in self.path)

    def viewed(self, primitive: Primitive, operands: list[Value], attrs: dict[str, Any]) -> TracedArray:
        scope = current_scope()
        # Taking the view now makes a bad index raise now, as in NumPy.
        (value,) = scope.recording.evaluate(scope, primitive, [self.value, *operands], attrs)
        shares = reshape_is_view(self, attrs["shape"]) if primitive is ops.reshape_op else True
        if self.is_scalar or not shares:
            is_known = shares is not None or value.ndim < 2 or contiguity(self)
            separate = TracedArray(Storage(value, scope, layout=C_ORDER if is_known else UNKNOWN_LAYOUT))
            if shares is None:
                separate.storage.inherit(self.storage, Link(frozenset(), whole=False))
            return separate
        step = Step.of(primitive, len(operands), **attrs)
        # Three turns are one, so that a view which a loop keeps turning settles on a few forms.
        path = (
            self.path[:-1] if self.path[-2:] == (step, step) and _undoes_itself(step) else (*self.path, step)
        )
        view = TracedArray(self.storage, path, [*self.operands, *operands])
        view.scope, view._seen = scope, (scope.read(self.storage), value)
        return view

    def as_scalar(self) -> Array:
        """The NumPy scalar that a 0-d array holds now."""
        return wrap(self.value)

    def __getitem__(self, subscript: Any) -> Array:
        whole, subscript = _with_flat_mask(self, without_tensors(_without_lists(subscript)))
        parsed = ops.parse(whole, subscript)
        part = ops.read(whole, parsed)
        return part.as_scalar() if parsed.is_element else part

    def __setitem__(self, subscript: Any, value: Array) -> None:
        self._require_writeable()
        subscript, value = without_tensors(_without_lists((subscript, value)))
        if _is_whole_mask(self, subscript) and not isinstance(value, list | tuple | range):
            rank = len(ops.static_shape(value))
            if rank > 1:
                np.zeros(1)[np.ones(1, bool)] = np.zeros((1,) * rank)  # Raises NumPy's own TypeError.
            if not rank:
                ops.check_mask(self, subscript, 0)
                subscript, value = ..., ops.where(subscript, assignable(value, self.dtype), self)
        whole, subscript = _with_flat_mask(self, subscript)
        parsed = ops.parse(whole, subscript)
        if isinstance(value, TracedArray) and value.storage is self.storage and whole._is_part(parsed, value):
            return  # The store that ends `x[a:b] += y`, which has written already.
        # NumPy finds the place before it looks at the value, unless arrays pick the places.
        is_basic = all(step.name != "gather" for step in parsed.path)
        if (
            is_basic
            and isinstance(value, TracedNumber | TracedScalar)
            and not np.can_cast(value.dtype, self.dtype, "same_kind")
        ):
            ops.read(whole, parsed)
        try:
            whole.store(
                ops.lay_out(whole, parsed, assignable(value, self.dtype)), parsed.path, parsed.operands
            )
        except (ValueError, TypeError, OverflowError):
            if is_basic:
                ops.read(whole, parsed)
            raise

    def _is_part(self, parsed: ops.Subscript, view: TracedArray) -> bool:
        operands = (*self.operands, *map(value_of, parsed.operands))
        return view.path == self.path + parsed.path and view.operands == operands

    def _require_writeable(self) -> None:
        if not self.writeable:
            raise ValueError("assignment destination is read-only")

    def store(self, value: Array, path: Path = (), operands: Sequence[Array] = (), mode: str = "set") -> None:
        """Write `value`, which has this dtype, to the part that `path` leads to."""
        self._require_writeable()
        if any(step in PARTS for step in self.path):
            self._store_part(value, path, operands, mode)
            return
        scope, storage = current_scope(), self.storage
        values = [value_of(without_tensors(value)), *self.operands, *map(value_of, operands)]
        storage.note_write()
        attrs: dict[str, Any] = {"path": _writing_path(self.path + path), "mode": mode}
        if storage.outside:
            attrs["outside"] = True
        scope.write(
            storage, *scope.recording.evaluate(scope, ops.update, [scope.read(storage), *values], attrs)
        )

    def part(self, primitive: Primitive) -> TracedArray:
        """The view of a complex array that `ops.real` or `ops.imag` reads."""
        return TracedArray(self.storage, (*self.path, Step.of(primitive, 0)), self.operands)

    def _store_part(self, value: Array, path: Path, operands: Sequence[Array], mode: str) -> None:
        """Store whole complex numbers, with the other part as it is."""
        whole = TracedArray(self.storage, tuple(s for s in self.path if s not in PARTS), self.operands)
        old, value = ops.follow(whole, path, operands), without_tensors(value)
        parts = [self.dtype.type(0)] * 2 if mode == "add" else [ops.real(old), ops.imag(old)]
        parts[PARTS[1] in self.path] = value
        whole.store(ops.make_complex(*parts), path, operands, mode)

    def __len__(self) -> int:
        if not self.ndim:
            raise TypeError("len() of unsized object")
        if self.type.shape[0] is None:
            self._needs_contents("the length")
        return self.type.shape[0]

    def __iter__(self) -> Iterator[Array]:
        if not self.ndim:
            raise TypeError("iteration over a 0-d array")
        return (self[position] for position in range(len(self)))

    def __index__(self) -> int:
        if self.dtype.kind not in "iu" or self.ndim:
            raise TypeError("only integer scalar arrays can be converted to a scalar index")
        known = self.value.constant
        return super().__index__() if known is None else int(known)

    def item(self, *position: Any) -> Any:
        if 1 < len(position) != self.ndim:
            raise ValueError("incorrect number of indices for array")
        if position:
            return TracedNumber.of(self[position] if len(position) > 1 else self.reshape(-1)[position[0]])
        ops.check(
            self.size == 1, error=ValueError, message="can only convert an array of size 1 to a Python scalar"
        )
        return TracedNumber.of(ops.getitem(self, (0,) * self.ndim))

    def tolist(self) -> Any:
        return [ops.getitem(self, k).tolist() for k in range(len(self))] if self.ndim else self.item()

    def __repr__(self) -> str:
        return f"<traced {self.type}>"

    if not TYPE_CHECKING:

        def __getattr__(self, name: str) -> NoReturn:
            raise missing_attribute(self.python_type, name)


class TracedScalar(TracedArray):
    """A NumPy scalar. It cannot be written to, so `s += 1` makes a new one."""

    __slots__ = ()

    is_scalar = True

    @property
    def value(self) -> Value:
        return self.storage.initial

    @property
    def python_type(self) -> type:
        return self.dtype.type

    def is_integer(self) -> Any:
        self.python_type().is_integer()  # Complex and bool scalars lack the method.
        return TracedNumber.of(ops.logical_and(ops.isfinite(self), ops.equal(ops.floor(self), self)))

    def bit_count(self) -> Any:
        self.python_type().bit_count()  # Only integer scalars have the method.
        return TracedNumber.of(ops.bitwise_count(self))

    def _require_writeable(self) -> None:
        raise TypeError(f"'numpy.{self.dtype.type.__name__}' object does not support item assignment")


def without_tensors(nest: Any) -> Any:
    """With each Tensor converted to an ndarray, as NumPy does unless it hands the call to the Tensor."""

    def converted(x: Any) -> Any:
        tensor: Any = x
        return tensor.numpy() if isinstance(x, ops.Wrapper) else x

    return map_leaves(converted, nest)


def _without_lists(nest: Any) -> Any:
    """With an array for each list of run-time length. An empty one keeps its dtype, and so is an index."""

    def stacked(x: Any) -> Any:
        if not isinstance(x, TracedList):
            return x
        is_index = x.item_type.dtype.kind in "iu" and not x.item_type.shape
        return dispatch.apply(np.array, (x, x.item_type.dtype if is_index else None), {})

    return map_leaves(stacked, nest)


def _undoes_itself(step: Step) -> bool:
    attrs = dict(step.attrs)
    if step.name == "transpose":
        return all(attrs["axes"][axis] == place for place, axis in enumerate(attrs["axes"]))
    return step.name == "index" and all(entry in (ops.Slice(), ops.Slice(step=-1)) for entry in attrs["key"])


def _writing_path(path: Path) -> Path:
    """Leave out steps that take the whole array as it is."""
    whole = ops.Slice()
    return tuple(
        step
        for step in path
        if step.name != "stop_gradient"
        and (step.name != "index" or any(e != whole for e in step.attrs[0][1]))
    )


def _with_flat_mask(x: TracedArray, subscript: Any) -> tuple[TracedArray, Any]:
    """Merge the axes that a mask covers, which spares dividing each position into one for each axis."""
    is_mask = isinstance(subscript, TracedArray) and subscript.dtype.kind == "b"
    if not is_mask or not 1 < subscript.ndim <= x.ndim or not is_contiguous(x):
        return x, subscript
    ops.check_mask(x, subscript, 0)
    sizes = x.shape
    shape, traced = ops.split_sizes([math.prod(sizes[: subscript.ndim]), *sizes[subscript.ndim :]])
    step = Step.of(ops.reshape_op, len(traced), shape=shape)
    merged = TracedArray(x.storage, (*x.path, step), [*x.operands, *map(value_of, traced)])
    return merged, ops.reshape(subscript, [subscript.size])


def _is_whole_mask(x: TracedArray, subscript: Any) -> bool:
    return isinstance(subscript, TracedArray) and subscript.dtype.kind == "b" and subscript.ndim == x.ndim


def assignable(value: Array, dtype: np.dtype[Any]) -> Array:
    """NumPy stores a scalar in a signed integer array by way of `int()`, which can raise."""
    if isinstance(value, list | tuple | range):
        parts = [assignable(part, dtype) for part in value]
        return tuple(parts) if isinstance(value, tuple) else parts
    if not isinstance(value, Traced | ops.Wrapper):
        if isinstance(value, np.ndarray):
            return value
        converted = np.zeros(1, dtype)
        converted[0] = value
        return converted[0]
    if isinstance(value, TracedNumber | TracedScalar) and value.dtype != dtype:
        if value.dtype.kind == "c" and dtype.kind not in "bc":
            if isinstance(value, TracedNumber):
                assignable(1j, dtype)  # Raises NumPy's own TypeError.
            value = ops.real(value)
        if dtype.kind == "i" or (dtype.kind == "u" and isinstance(value, TracedNumber)):
            value = TracedNumber.of(value).to_int()
    return ops.convert(value, dtype)


def wrap(value: Value, *, as_array: bool = False, layout: Layout = C_ORDER) -> Array:
    """A traced value for an IR value. With no axes it is a NumPy scalar, a real one if it is known."""
    if isinstance(value.type, ListType):
        return TracedList(value)
    if value.ndim or as_array:
        return TracedArray(Storage(value, current_scope(), layout=layout))
    return TracedScalar(Storage(value, current_scope())) if value.constant is None else value.constant[()]


def lift(x: Array) -> TracedArray:
    """`x` if it is a traced array, and otherwise a new one with its contents."""
    if isinstance(x, TracedArray):
        return x
    layout = layout_of(x) if isinstance(x, np.ndarray) else C_ORDER
    return TracedArray(Storage(value_of(x), current_scope(), layout=layout))
