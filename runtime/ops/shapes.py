"""Primitives that rearrange, copy and convert arrays."""

import itertools
import math
import operator
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from dy2st.runtime import ops
from dy2st.runtime.ir import INDEX, ArrayType, Op, Shape, Value
from dy2st.runtime.ops.primitive import Array, NotTraceable, Primitive, recorder, require, static_shape


def broadcast_shapes(*shapes: Shape) -> Shape:
    """NumPy's rule. An unknown size beside a known one other than 1 must equal it or be 1."""
    result: list[int | None] = []
    for sizes in itertools.zip_longest(*map(reversed, shapes), fillvalue=1):
        known = set(sizes) - {1, None}
        if len(known) > 1:
            listed = " ".join(str(shape).replace(" ", "") for shape in shapes)
            raise ValueError(f"operands could not be broadcast together with shapes {listed} ")
        result.append(known.pop() if known else None if None in sizes else 1)
    return tuple(reversed(result))


def may_not_broadcast(*shapes: Shape) -> bool:
    for sizes in itertools.zip_longest(*map(reversed, shapes), fillvalue=1):
        if None in sizes and len(sizes) - sizes.count(1) > 1:
            return True
    return False


def may_not_stretch(source: Shape, target: Shape) -> bool:
    """Whether unknown sizes could keep `source` from broadcasting to exactly `target`."""
    return any(a != 1 and None in (a, b) for a, b in zip(reversed(source), reversed(target), strict=False))


def check_stretches(source: Shape, target: Shape) -> None:
    pairs = zip(reversed(source), reversed(target), strict=False)
    if len(source) > len(target) or any(a not in (1, None, b) and b is not None for a, b in pairs):
        raise ValueError(f"could not broadcast input array from shape {source} into shape {target}")


def split_sizes(sizes: Iterable[Array]) -> tuple[Shape, list[Array]]:
    """A `shape` attribute, with None for each traced size, and those sizes as operands."""
    shape: list[int | None] = []
    traced = []
    for size in sizes:
        try:
            shape.append(operator.index(size))
        except NotTraceable:
            shape.append(None)
            traced.append(as_index(size))
    return tuple(shape), traced


def as_index(x: Array) -> Array:
    """A traced integer as the int64 that ops take for sizes and positions."""
    if x.dtype.kind not in "iu":
        raise TypeError(f"'{x.dtype}' object cannot be interpreted as an integer")
    return astype(x, INDEX.dtype)


def fill_sizes(shape: Shape, sizes: Iterable[Any]) -> tuple[Any, ...]:
    given = iter(sizes)
    return tuple(next(given) if size is None else size for size in shape)


def _check_sizes(shape: Shape, sizes: Sequence[Value]) -> None:
    require(all(size.type == INDEX for size in sizes), "sizes must be int64 scalars")
    require(shape.count(None) == len(sizes), "each unknown size needs one operand")
    require(all(size is None or type(size) is int for size in shape), "sizes must be integers")
    if any(size is not None and size < 0 for size in shape):
        raise ValueError("negative dimensions are not allowed")


def check_axis(x: Value, axis: int) -> None:
    require(type(axis) is int and 0 <= axis < x.ndim, f"axis {axis} is out of range")


def _infer_dim(x: Value, *, axis: int) -> ArrayType:
    check_axis(x, axis)
    return INDEX


dim = Primitive("dim", lambda x, *, axis: np.int64(x.shape[axis]), _infer_dim)


def _infer_reshape(x: Value, *sizes: Value, shape: Shape) -> ArrayType:
    _check_sizes(shape, sizes)
    result, size = ArrayType(shape, x.dtype), x.array_type.size
    if size is not None and result.size not in (None, size):
        raise ValueError(f"cannot reshape array of size {size} into shape {shape}")
    return result


def _reshape(x: Array, *sizes: Any, shape: Shape) -> Array:
    if sizes and min(sizes) < 0:
        raise ValueError("negative dimensions are not allowed")
    return np.asarray(x).reshape(fill_sizes(shape, sizes) if sizes else shape)


# C order. Whether NumPy would give a view or a copy is decided while tracing.
reshape_op = Primitive(
    "reshape",
    _reshape,
    _infer_reshape,
    vjp=[lambda grad, out, x, *sizes, shape: reshape(grad, x.shape)],
    raises=lambda op: [ValueError] if None in op.operands[0].shape + op.result.shape else [],
    is_view=True,
    keeps_0d=True,
)


def reshape(x: Array, sizes: Sequence[Array]) -> Array:
    """Sizes may be traced, and one that is known may be -1."""
    shape, traced = split_sizes(sizes)
    if shape.count(-1) > 1:
        raise ValueError("can only specify one unknown dimension")
    if -1 in shape:
        rest = math.prod(size for size, known in zip(sizes, shape, strict=True) if known != -1)
        total = math.prod(x.shape)
        if isinstance(rest, int | np.integer) and (rest <= 0 or (isinstance(total, int) and total % rest)):
            raise ValueError(f"cannot reshape array of size {static_shape(x)} into shape {shape}")
        if not isinstance(rest, int | np.integer):
            ops.check(rest > 0, error=ValueError, message=f"cannot reshape an array into shape {shape}")
        missing = total // rest if isinstance(rest, int | np.integer) else ops.floor_divide(total, rest)
        shape, traced = split_sizes(missing if k == -1 else s for s, k in zip(sizes, shape, strict=True))
    return reshape_op(x, *traced, shape=shape)


def _infer_broadcast(x: Value, *sizes: Value, shape: Shape) -> ArrayType:
    _check_sizes(shape, sizes)
    check_stretches(x.shape, shape)
    return ArrayType(shape, x.dtype)


def _broadcast_raises(op: Op) -> list[type[BaseException]]:
    from_dim = all(size.op is not None and size.op.primitive is dim for size in op.operands[1:])
    return [ValueError] if not from_dim or may_not_stretch(op.operands[0].shape, op.result.shape) else []


broadcast_op = Primitive(
    "broadcast",
    lambda x, *sizes, shape: np.broadcast_to(x, fill_sizes(shape, sizes)),
    _infer_broadcast,
    vjp=[lambda grad, out, x, *sizes, shape: unbroadcast(grad, x)],
    raises=_broadcast_raises,
    is_view=True,
    keeps_0d=True,
)


def broadcast_to(x: Array, sizes: Sequence[Array]) -> Array:
    shape, traced = split_sizes(sizes)
    return broadcast_op(x, *traced, shape=shape)


def _sum_to(x: Array, *sizes: Any, shape: Shape) -> Array:
    target = fill_sizes(shape, sizes)
    check_stretches(target, x.shape)
    axes = tuple(axis for axis, size in enumerate(target) if size != x.shape[axis])
    return np.add.reduce(x, axis=axes, dtype=x.dtype, keepdims=True)


def _infer_sum_to(x: Value, *sizes: Value, shape: Shape) -> ArrayType:
    _check_sizes(shape, sizes)
    require(len(shape) == x.ndim, "the rank must stay the same")
    return ArrayType(shape, x.dtype)


# Undoes a broadcast whose stretched axes are known only at run time.
sum_to = Primitive(
    "sum_to",
    _sum_to,
    _infer_sum_to,
    vjp=[lambda grad, out, x, *sizes, shape: broadcast_to(grad, x.shape)],
)


def may_be_stretched(shape: Shape, others: Iterable[Shape]) -> bool:
    """Whether an unknown size of `shape` could be a 1 that broadcasting against the others widens."""
    pairs = (pair for other in others for pair in zip(reversed(shape), reversed(other), strict=False))
    return any(own is None and size != 1 for own, size in pairs)


def unbroadcast(grad: Array, x: Array, unknown_sizes_too: bool = True) -> Array:
    """Sum `grad` over the axes along which `x` was stretched."""
    if type(grad) is type(x) is np.ndarray and grad.shape == x.shape:
        return grad
    have, want = static_shape(grad), static_shape(x)
    if len(have) > len(want):
        grad = ops.reduce_sum(grad, axes=tuple(range(len(have) - len(want))))
        have = have[len(have) - len(want) :]
    stretched = tuple(axis for axis, size in enumerate(want) if size == 1 and have[axis] != 1)
    if stretched:
        grad = ops.expand_dims(ops.reduce_sum(grad, axes=stretched), stretched)
    if unknown_sizes_too and None in want:
        shape, traced = split_sizes(x.shape)
        grad = sum_to(grad, *traced, shape=shape)
    return grad


def _infer_transpose(x: Value, *, axes: tuple[int, ...]) -> ArrayType:
    if sorted(axes) != list(range(x.ndim)):
        raise ValueError("axes don't match array")
    return ArrayType(tuple(x.shape[axis] for axis in axes), x.dtype)


transpose: Primitive = Primitive(
    "transpose",
    lambda x, *, axes: np.asarray(x).transpose(axes),
    _infer_transpose,
    vjp=[lambda grad, out, x, *, axes: transpose(grad, axes=tuple(map(axes.index, range(len(axes)))))],
    is_view=True,
    keeps_0d=True,
)

# A new C-ordered array.
copy = Primitive(
    "copy",
    lambda x: np.array(x, order="C"),
    lambda x: x.array_type,
    vjp=[lambda grad, out, x: grad],
    scalar=lambda emit, x: x,
    keeps_0d=True,
)

stop_gradient = Primitive(
    "stop_gradient",
    lambda x: x,
    lambda x: x.array_type,
    is_view=True,
    keeps_0d=True,
)


def _cast(x: Array, *, dtype: np.dtype[Any]) -> Array:
    x = np.asarray(x)
    converted = (x.real if x.dtype.kind == "c" and dtype.kind not in "cb" else x).astype(dtype)
    return converted if converted.ndim else converted[()]


cast = Primitive(
    "cast",
    _cast,
    lambda x, *, dtype: ArrayType(x.shape, dtype),
    vjp=[lambda grad, out, x, *, dtype: astype(grad, x.dtype)],
)


def astype(x: Array, dtype: Any) -> Array:
    """`x` as `dtype`; `x` itself if it has that dtype already."""
    dtype = np.dtype(dtype)
    # Not `==` on a missing dtype: NumPy reads None as float64.
    return x if hasattr(x, "dtype") and x.dtype == dtype else cast(x, dtype=dtype)


def weak_type(x: Array) -> Any:
    """What promotion sees: int, float or complex for a Python number, and otherwise the dtype."""
    kind = getattr(x, "python_type", type(x))
    if kind in (int, float, complex):
        return kind
    return np.dtype(bool) if kind is bool else x.dtype


def result_type(*operands: Array) -> np.dtype[Any]:
    kinds = map(weak_type, operands)
    return np.result_type(*(kind() if isinstance(kind, type) else kind for kind in kinds))


def convert(x: Array, dtype: np.dtype[Any]) -> Array:
    """Like `astype`, but a Python number that does not fit raises, as NumPy has it."""
    if type(x) in (bool, int, float, complex):
        with np.errstate(over="ignore"):
            return dtype.type(x)
    if weak_type(x) is int and dtype.kind in "iu" and dtype != INDEX.dtype and recorder.get():
        limits = np.iinfo(dtype)
        fits = ops.logical_and(
            ops.greater_equal(x, limits.min), ops.less_equal(x, min(limits.max, 2**63 - 1))
        )
        ops.check(fits, error=OverflowError, message=f"Python integer out of bounds for {dtype}")
    return astype(x, dtype)


def promote(*operands: Array) -> list[Array]:
    dtype = result_type(*operands)
    return [convert(operand, dtype) for operand in operands]


def full(sizes: Sequence[Array], fill: Array, dtype: Any) -> Array:
    return copy(broadcast_to(convert(fill, np.dtype(dtype)), sizes))


def zeros_like(x: Array) -> Array:
    return full(x.shape, 0, x.dtype)


def _infer_iota(*sizes: Value, shape: Shape) -> ArrayType:
    _check_sizes(shape, sizes)
    require(len(shape) == 1, "iota has one axis")
    return ArrayType(shape, INDEX.dtype)


# 0, 1, 2, ... as int64. A negative run-time size gives an empty array.
iota_op = Primitive(
    "iota", lambda *sizes, shape: np.arange(*fill_sizes(shape, sizes), dtype=np.int64), _infer_iota
)


def iota(size: Array) -> Array:
    shape, traced = split_sizes([size])
    return iota_op(*traced, shape=shape)


def _infer_concatenate(*parts: Value, axis: int) -> ArrayType:
    first = parts[0]
    if any(part.ndim != first.ndim or not part.ndim for part in parts):
        raise ValueError("all the input arrays must have the same number of dimensions, and at least one")
    check_axis(first, axis)
    require(all(part.dtype == first.dtype for part in parts), "the parts must share a dtype")
    shape: list[int | None] = []
    for position, sizes in enumerate(zip(*(part.shape for part in parts), strict=True)):
        known = [size for size in sizes if size is not None]
        if position == axis:
            shape.append(sum(known) if len(known) == len(sizes) else None)
        elif len(set(known)) > 1:
            raise ValueError("all the input array dimensions except for the concatenation axis must match")
        else:
            shape.append(known[0] if known else None)
    return ArrayType(tuple(shape), first.dtype)


def _concatenate_raises(op: Op) -> list[type[BaseException]]:
    axis = op.attrs["axis"]
    unknown = any(None in part.shape[:axis] + part.shape[axis + 1 :] for part in op.operands)
    return [ValueError] if unknown and len(op.operands) > 1 else []


def _concatenate_vjp(grad: Array, out: Array, *parts: Array, axis: int) -> list[Array | None]:
    ends = list(itertools.accumulate((part.shape[axis] for part in parts), initial=0))
    before = (slice(None),) * axis
    read = operator.getitem if type(grad) is np.ndarray else ops.getitem
    pieces = [read(grad, (*before, slice(start, stop))) for start, stop in itertools.pairwise(ends)]
    return [
        astype(piece, part.dtype) if part.dtype.kind == "f" else None
        for piece, part in zip(pieces, parts, strict=True)
    ]


concatenate = Primitive(
    "concatenate",
    lambda *parts, axis: np.concatenate(parts, axis),
    _infer_concatenate,
    vjp=_concatenate_vjp,
    prepare=lambda *parts, axis: promote(*parts),
    raises=_concatenate_raises,
)
