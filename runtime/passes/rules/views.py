"""Rules for sizes, views, copies and writes."""

from collections.abc import Sequence
from typing import Any

from dy2st.runtime import ops
from dy2st.runtime.ir import INDEX, Op, Value, constant
from dy2st.runtime.passes.rules.registry import (
    Builder,
    is_scalar,
    is_static,
    producer,
    rewrites,
    scalar_constant,
)

_SIZED = (ops.reshape_op, ops.broadcast_op, ops.sum_to)


@rewrites(ops.dim)
def read_known_size(op: Op, build: Builder) -> Value | None:
    """From the type, or from the op that was told the size."""
    (x,), axis = op.operands, op.attrs["axis"]
    if x.shape[axis] is not None:
        return constant(x.shape[axis], INDEX.dtype)
    while inner := producer(x, ops.copy):
        x = inner.operands[0]
    sized = producer(x, *_SIZED)
    return ops.fill_sizes(sized.attrs["shape"], sized.operands[1:])[axis] if sized else None


@rewrites(*_SIZED, ops.iota_op)
def inline_constant_sizes(op: Op, build: Builder) -> Value | None:
    first = 0 if op.primitive is ops.iota_op else 1
    known = [scalar_constant(size) for size in op.operands[first:]]
    if all(size is None for size in known) or any(size is not None and size < 0 for size in known):
        return None
    rest = [size for size in op.operands[first:] if size.constant is None]
    shape = ops.fill_sizes(op.attrs["shape"], known)
    return build.emit(op.primitive, *op.operands[:first], *rest, shape=shape)


def _with_constants(key: ops.Key, operands: Sequence[Value]) -> tuple[ops.Key, list[Value]]:
    filled = ops.python_key(key, [ops.OPERAND if x.constant is None else int(x.constant) for x in operands])
    entries = [ops.Slice(e.start, e.stop, e.step) if isinstance(e, slice) else e for e in filled]
    return tuple(entries), [operand for operand in operands if operand.constant is None]


@rewrites(ops.index)
def inline_constant_positions(op: Op, build: Builder) -> Value | None:
    x, *operands = op.operands
    if all(operand.constant is None for operand in operands):
        return None
    key, rest = _with_constants(op.attrs["key"], operands)
    return build.emit(ops.index, x, *rest, key=key)


@rewrites(ops.update)
def inline_constant_destination(op: Op, build: Builder) -> Value | None:
    x, value, *operands = op.operands
    if all(operand.constant is None for operand in operands):
        return None
    path: list[ops.Step] = []
    rest: list[Value] = []
    for primitive, own, attrs in ops.path_steps(op.attrs["path"], operands):
        if primitive is ops.index:
            attrs["key"], own = _with_constants(attrs["key"], own)
        path.append(ops.Step.of(primitive, len(own), **attrs))
        rest += own
    if len(rest) == len(operands):
        return None
    return build.emit(ops.update, x, value, *rest, **{**op.attrs, "path": tuple(path)})


@rewrites(*_SIZED)
def drop_same_shape(op: Op, build: Builder) -> Value | None:
    """Each size is known to be the operand's, or was read from it."""
    x, *sizes = op.operands
    wanted = ops.fill_sizes(op.attrs["shape"], sizes)

    def is_own(axis: int, size: Any) -> bool:
        if not isinstance(size, Value):
            return bool(size == x.shape[axis])
        read = producer(size, ops.dim)
        return read is not None and read.operands[0] is x and read.attrs["axis"] == axis

    return x if len(wanted) == x.ndim and all(map(is_own, range(x.ndim), wanted)) else None


@rewrites(ops.reshape_op)
def merge_reshapes(op: Op, build: Builder) -> Value | None:
    """Both read in C order, so the shape in between does not matter."""
    inner = producer(op.operands[0], ops.reshape_op)
    if inner is None or not is_static(inner.operands[0]) or not build.is_intact(inner.result):
        return None
    return build.emit(ops.reshape_op, inner.operands[0], *op.operands[1:], **op.attrs)


@rewrites(ops.transpose)
def merge_transposes(op: Op, build: Builder) -> Value | None:
    (x,), axes = op.operands, op.attrs["axes"]
    if axes == tuple(range(x.ndim)):
        return x
    inner = producer(x, ops.transpose)
    if inner is None or not build.is_intact(x):
        return None
    return build.emit(ops.transpose, inner.operands[0], axes=tuple(inner.attrs["axes"][k] for k in axes))


def _is_whole(entry: Any, size: int | None) -> bool:
    if not isinstance(entry, ops.Slice) or ops.OPERAND in entry:
        return False
    if size is None:
        return entry.start in (None, 0) and entry.stop is None and entry.step in (None, 1)
    (part,) = ops.python_key((entry,), ())
    return bool(range(size)[part] == range(size))


@rewrites(ops.index)
def drop_whole_index(op: Op, build: Builder) -> Value | None:
    x, key = op.operands[0], op.attrs["key"]
    return x if len(key) == x.ndim and all(map(_is_whole, key, x.shape)) else None


@rewrites(ops.index)
def merge_constant_indices(op: Op, build: Builder) -> Value | None:
    """With every position and size known, neither view can raise, and ranges compose."""
    inner = producer(op.operands[0], ops.index)
    if inner is None or len(op.operands) > 1 or len(inner.operands) > 1:
        return None
    x = inner.operands[0]
    if not is_static(x) or op.result.array_type.size == 0 or not build.is_intact(x):
        return None
    merged: list[Any] = []
    sizes, outer = iter(x.shape), iter(op.attrs["key"])
    for entry in inner.attrs["key"]:
        size = 1 if entry is None else next(sizes)
        assert size is not None
        if isinstance(entry, int):
            merged.append(entry)
            continue
        while (applied := next(outer)) is None:
            merged.append(None)
        if entry is None:
            merged += [None] if isinstance(applied, ops.Slice) else []
        elif isinstance(applied, int):
            merged.append(range(size)[slice(*entry)][applied])
        else:
            merged.append(_as_slice(range(size)[slice(*entry)][slice(*applied)], size))
    return build.emit(ops.index, x, key=(*merged, *outer))


def _as_slice(positions: range, size: int) -> ops.Slice:
    if positions == range(size):
        return ops.Slice()
    stop = positions.stop if positions.stop >= 0 else None
    return ops.Slice(positions.start, stop, None if positions.step == 1 else positions.step)


@rewrites(ops.index)
def read_back_stored_element(op: Op, build: Builder) -> Value | None:
    """The write checked the same positions."""
    write = producer(op.operands[0], ops.update)
    if write is None or op.result.ndim or write.attrs.get("mode") == "add":
        return None
    step = ops.Step.of(ops.index, len(op.operands) - 1, **op.attrs)
    same_place = write.attrs["path"] == (step,) and write.operands[2:] == op.operands[1:]
    return write.operands[1] if same_place else None


@rewrites(ops.copy)
def drop_needless_copy(op: Op, build: Builder) -> Value | None:
    """Values never change, so a copy only says where one is cheap: of a small view, or on a rare path."""
    (x,) = op.operands
    is_view = x.op is not None and x.op.primitive.is_view
    return x if is_scalar(x) or (build.is_local(x) and not is_view) else None


@rewrites(ops.update)
def replace_whole_contents(op: Op, build: Builder) -> Value | None:
    """When every element is stored, the old contents do not matter."""
    x, value = op.operands[:2]
    if op.attrs["path"] or op.attrs.get("outside") or not is_static(x) or not is_static(value):
        return None
    if op.attrs.get("mode") == "add":
        return build.emit(ops.add, x, value)
    return build.emit(ops.copy, build.emit(ops.broadcast_op, value, shape=x.shape))
