"""Reading and writing parts of an array.

`index` takes a view and `gather` picks by arrays of positions. `update` is the only write: it follows
a path of views, which may end in a gather, and stores there.
"""

import operator
from collections.abc import Iterator, Sequence
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from dy2st.runtime import ops
from dy2st.runtime.ir import INDEX, ArrayType, Op, Value
from dy2st.runtime.ops.primitive import PRIMITIVES, Array, Primitive, require
from dy2st.runtime.ops.shapes import broadcast_shapes, check_stretches, may_not_broadcast, may_not_stretch

# In a key, stands for the next operand: an int64 scalar.
OPERAND = "?"


class Slice(NamedTuple):
    """A slice that can be hashed. Each part is an int, None or OPERAND."""

    start: int | str | None = None
    stop: int | str | None = None
    step: int | str | None = None

    def __str__(self) -> str:
        parts = self if self.step is not None else self[:2]
        return ":".join("" if part is None else str(part) for part in parts)


# One entry for each axis of the array, and None for each new axis.
Key = tuple[int | str | Slice | None, ...]


def python_key(key: Key, operands: Sequence[Any]) -> tuple[Any, ...]:
    given = iter(operands)

    def fill(part: Any) -> Any:
        return next(given) if part == OPERAND else part

    return tuple(slice(*map(fill, entry)) if isinstance(entry, Slice) else fill(entry) for entry in key)


@lru_cache(maxsize=4096)
def _constant_key(key: Key) -> tuple[Any, ...]:
    return (*python_key(key, ()), ...)


def _index(x: Array, *operands: Array, key: Key) -> Array:
    if not operands:
        return x[_constant_key(key)]
    return x[(*python_key(key, [*map(operator.index, operands)]), ...)]


def _infer_index(x: Value, *operands: Value, key: Key) -> ArrayType:
    entries = [entry for entry in key if entry is not None]
    parts = [part for entry in entries for part in (entry if isinstance(entry, Slice) else [entry])]
    require(all(part in (None, OPERAND) or type(part) is int for part in parts), "a key holds integers")
    require(len(entries) == x.ndim, "a key has one entry for each axis")
    require([operand.type for operand in operands] == [INDEX] * parts.count(OPERAND), "wrong operands")
    shape: list[int | None] = []
    axes = enumerate(x.shape)
    for entry in key:
        if entry is None:
            shape.append(1)
            continue
        axis, size = next(axes)
        if isinstance(entry, Slice):
            if entry.step == 0:
                raise ValueError("slice step cannot be zero")
            shape.append(
                None if size is None or OPERAND in entry else len(range(size)[python_key((entry,), ())[0]])
            )
        elif isinstance(entry, int) and size is not None and not -size <= entry < size:
            raise IndexError(f"index {entry} is out of bounds for axis {axis} with size {size}")
    return ArrayType(tuple(shape), x.dtype)


def _index_raises(op: Op) -> Iterator[type[BaseException]]:
    entries = [entry for entry in op.attrs["key"] if entry is not None]
    for entry, size in zip(entries, op.operands[0].shape, strict=True):
        if isinstance(entry, Slice):
            if entry.step == OPERAND:
                yield ValueError
        elif entry == OPERAND or size is None:
            yield IndexError


def _spread(grad: Array, x: Array, operands: Sequence[Array], step: "Step", mode: str) -> Array:
    return update(ops.zeros_like(x), grad, *operands, path=(step,), mode=mode)


def is_whole(key: Key) -> bool:
    """Whether the key keeps every element, and at most adds axes."""
    return all(entry is None or entry == Slice() for entry in key)


def _index_vjp(grad: Array, out: Array, x: Array, *operands: Array, key: Key) -> Array:
    if is_whole(key):
        return index(grad, key=tuple(0 if entry is None else entry for entry in key))
    return _spread(grad, x, operands, Step.of(index, len(operands), key=key), "set")


# Always a view, a 0-d one too. Negative positions count from the end, and slices are clamped.
index = Primitive(
    "index",
    _index,
    _infer_index,
    vjp=[_index_vjp],
    raises=_index_raises,
    is_view=True,
    keeps_0d=True,
)


def _infer_gather(x: Value, *positions: Value) -> ArrayType:
    require(0 < len(positions) <= x.ndim, "too many or too few index arrays")
    require(all(p.dtype == INDEX.dtype for p in positions), "positions must be int64")
    try:
        picked = broadcast_shapes(*(p.shape for p in positions))
    except ValueError as error:
        raise IndexError(f"shape mismatch: indexing arrays do not match: {error}") from None
    return ArrayType(picked + x.shape[len(positions) :], x.dtype)


def _gather_raises(op: Op) -> list[type[BaseException]]:
    for positions, size in zip(op.operands[1:], op.operands[0].shape, strict=False):
        known = positions.constant
        if known is None or size is None or np.any((known < -size) | (known >= size)):
            return [IndexError]
    return [IndexError] if may_not_broadcast(*(p.shape for p in op.operands[1:])) else []


def _gather_vjp(grad: Array, out: Array, x: Array, *positions: Array) -> Array:
    return _spread(grad, x, positions, Step.of(gather, len(positions)), "add")


# `x[p0, p1, ...]` on the leading axes, as a new array.
gather = Primitive(
    "gather",
    lambda x, *positions: x[tuple(map(np.asarray, positions))],
    _infer_gather,
    vjp=[_gather_vjp],
    raises=_gather_raises,
)

# The positions of the true entries of a flat bool array.
flatnonzero = Primitive(
    "flatnonzero",
    lambda mask: np.flatnonzero(mask).astype(np.int64, copy=False),
    lambda mask: ArrayType((None,), INDEX.dtype),
)


class Step(NamedTuple):
    """One link of an update's path: a primitive, how many operands it takes, and its attributes."""

    name: str
    operand_count: int
    attrs: tuple[tuple[str, Any], ...]

    @classmethod
    def of(cls, primitive: Primitive, operand_count: int, **attrs: Any) -> "Step":
        return cls(primitive.name, operand_count, tuple(attrs.items()))

    def __str__(self) -> str:
        parts = [", ".join(map(str, value)) for _, value in self.attrs]
        return f"{self.name}({'; '.join(parts)})"


Path = tuple[Step, ...]
PATH_VIEWS = ("index", "transpose", "reshape")


def path_steps(
    path: Path, operands: Sequence[Any]
) -> Iterator[tuple[Primitive, Sequence[Any], dict[str, Any]]]:
    """Each step as (primitive, its operands after the array, its attributes)."""
    used = 0
    for step in path:
        yield PRIMITIVES[step.name], operands[used : used + step.operand_count], dict(step.attrs)
        used += step.operand_count


def follow(x: Array, path: Path, operands: Sequence[Array]) -> Array:
    """Read what an update with this path would write."""
    for primitive, own, attrs in path_steps(path, operands):
        x = primitive(x, *own, **attrs)
    return x


def path_ops(x: Value, path: Path, operands: Sequence[Value]) -> list[Op]:
    """The path as typed ops that belong to no block."""
    steps = []
    for primitive, own, attrs in path_steps(path, operands):
        op = Op(primitive, [x, *own], attrs)
        x = Value(primitive.result_types(op)[0], op=op)
        op.results = [x]
        steps.append(op)
    return steps


def _update_in_place(
    x: Array, value: Array, *operands: Any, path: Path, mode: str = "set", outside: bool = False
) -> Array:
    x = target = np.asarray(x, order="C")
    for primitive, own, attrs in path_steps(path, operands):
        if primitive is gather:
            positions = tuple(map(np.asarray, own))
            if mode == "add":
                np.add.at(target, positions, value)
            else:
                target[positions] = value.copy() if np.may_share_memory(value, target) else value
            return x
        target = primitive.kernel(target, *own, **attrs)
    if mode == "add":
        target += value
    else:
        np.copyto(target, value)
    return x


def _infer_update(
    x: Value, value: Value, *operands: Value, path: Path, mode: str = "set", outside: bool = False
) -> ArrayType:
    require(mode in ("set", "add") and value.dtype == x.dtype, "wrong mode or dtype")
    require(all(step.name in PATH_VIEWS for step in path[:-1]), "a path is made of views")
    require(all(step.name in (*PATH_VIEWS, "gather") for step in path[-1:]), "a path is made of views")
    require(all(step.operand_count >= 0 for step in path), "wrong number of operands")
    require(sum(step.operand_count for step in path) == len(operands), "wrong number of operands")
    steps = path_ops(x, path, operands)
    check_stretches(value.shape, (steps[-1].result if steps else x).shape)
    return x.array_type


def _update_raises(op: Op) -> Iterator[type[BaseException]]:
    x, value, *operands = op.operands
    steps = path_ops(x, op.attrs["path"], operands)
    for step in steps:
        yield from step.primitive.raises(step)
    if may_not_stretch(value.shape, (steps[-1].result if steps else x).shape):
        yield ValueError


def _update_vjp_base(
    grad: Array, out: Array, x: Array, value: Array, *operands: Array, path: Path, **attrs: Any
) -> Array:
    if attrs.get("mode") == "add":
        return grad
    return update(grad, grad.dtype.type(0), *operands, path=path)


def _update_vjp_value(
    grad: Array, out: Array, x: Array, value: Array, *operands: Array, path: Path, **attrs: Any
) -> Array:
    part = follow(grad, path, operands)
    if attrs.get("mode") != "add" and path and path[-1].name == "gather":
        # Where positions repeat, only the last write reaches the result.
        order = ops.reshape(ops.iota(part.size), part.shape)
        winners = update(ops.full(grad.shape, -1, np.int64), order, *operands, path=path)
        part = ops.where(ops.equal(follow(winners, path, operands), order), part, 0)
    return ops.unbroadcast(part, value)


# `x` with `value`, broadcast, stored at the path ("set": the last write wins) or added there ("add").
# Every reshape in the path is a view when `x` is C-ordered. All checks come before the first store.
# With `outside=True`, `x` is the current state of a program input, and the caller's array changes now.
update = Primitive(
    "update",
    lambda x, *operands, **attrs: _update_in_place(np.array(x, order="C"), *operands, **attrs),
    _infer_update,
    vjp=[_update_vjp_base, _update_vjp_value],
    overwriting_kernel=_update_in_place,
    raises=_update_raises,
    has_effect=lambda op: bool(op.attrs.get("outside")),
    keeps_0d=True,
)


def expand_dims(x: Array, axes: Sequence[int]) -> Array:
    """A view with new axes of size 1 at these positions of the result."""
    x = np.asarray(x) if type(x) in (bool, int, float, complex) else x
    return index(x, key=_expanding_key(x.ndim + len(axes), *axes))


@lru_cache(maxsize=1024)
def _expanding_key(ndim: int, *axes: int) -> Key:
    wanted = {operator.index(axis) % ndim for axis in axes}
    return tuple(None if axis in wanted else Slice() for axis in range(ndim))
