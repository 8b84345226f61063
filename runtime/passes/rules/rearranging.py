"""Move transposes and reshapes after the ops that read them, where they would force a copy."""

import math

from dy2st.runtime import ops
from dy2st.runtime.ir import Op, Shape, Value
from dy2st.runtime.passes.rules.registry import Builder, is_static, producer, rewrites


@rewrites(*ops.ELEMENTWISE, ops.cast)
def transpose_after_elementwise(op: Op, build: Builder) -> Value | None:
    """When all operands of the full size are transposed alike. With known sizes, broadcasting cannot fail."""
    whole = [x for x in op.operands if x.shape == op.result.shape]
    flips = [producer(x, ops.transpose) for x in whole]
    if not whole or not all(map(is_static, op.operands)) or not all(map(build.is_intact, whole)):
        return None
    orders = {flip.attrs["axes"] if flip else () for flip in flips}
    if len(orders) > 1 or not (axes := orders.pop()):
        return None
    back = tuple(map(axes.index, range(len(axes))))

    def flipped(x: Value) -> Value:
        if not x.ndim:
            return x
        key = (*[None] * (len(axes) - x.ndim), *[ops.Slice()] * x.ndim)
        return build.emit(ops.transpose, build.emit(ops.index, x, key=key), axes=back)

    return build.emit(
        ops.transpose, build.emit(op.primitive, *map(flipped, op.operands), **op.attrs), axes=axes
    )


@rewrites(*ops.REDUCTIONS)
def transpose_after_reduction(op: Op, build: Builder) -> Value | None:
    (x,), flip = op.operands, producer(op.operands[0], ops.transpose)
    if flip is None or not is_static(x) or not build.is_intact(x):
        return None
    axes = flip.attrs["axes"]
    folded = tuple(sorted(axes[axis] for axis in op.attrs["axes"]))
    result = build.emit(op.primitive, flip.operands[0], **{**op.attrs, "axes": folded})
    kept = [axis for axis in axes if axis not in folded]
    return (
        build.emit(ops.transpose, result, axes=tuple(map(sorted(kept).index, kept)))
        if len(kept) > 1
        else result
    )


@rewrites(*ops.ELEMENTWISE)
def merge_axes_after_elementwise(op: Op, build: Builder) -> Value | None:
    """What is broadcast along one of two merged axes cannot be read through the merge. Splits are free."""
    if not all(map(is_static, op.operands)):
        return None
    for merged in op.operands:
        merge = producer(merged, ops.reshape_op)
        if merge is None or merged.shape != op.result.shape or not build.is_intact(merged):
            continue
        fine = merge.operands[0]
        is_computed = fine.op is not None and fine.op.primitive in ops.ELEMENTWISE and build.is_local(fine)
        if is_computed and is_static(fine) and (runs := _runs_of_axes(fine.shape, merged.shape)):
            operands = [fine if x is merged else _split(x, runs, build) for x in op.operands]
            return build.emit(
                ops.reshape_op, build.emit(op.primitive, *operands, **op.attrs), shape=merged.shape
            )
    return None


def _runs_of_axes(fine: Shape, coarse: Shape) -> list[list[int]] | None:
    """For each size of `coarse`, the sizes of `fine` that it merges. None if any is split."""
    left, runs = [size or 0 for size in fine], list[list[int]]()
    for size in coarse:
        runs.append([])
        while left and math.prod(runs[-1]) != size:
            runs[-1].append(left.pop(0))
    is_exact = not left and tuple(map(math.prod, runs)) == tuple(coarse)
    return runs if is_exact and len(fine) > len(coarse) and 0 not in fine else None


def _split(x: Value, runs: list[list[int]], build: Builder) -> Value:
    if not x.ndim:
        return x
    pairs = zip(x.shape, runs[len(runs) - x.ndim :], strict=True)
    shape = tuple(1 if size == 1 else part for size, run in pairs for part in run)
    return build.emit(ops.reshape_op, x, shape=shape)
