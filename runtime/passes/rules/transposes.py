"""Move transposes after the ops that read them, so that arrays are worked on in their order in memory."""

from dy2st.runtime import ops
from dy2st.runtime.ir import Op, Value
from dy2st.runtime.passes.rules.registry import Builder, is_static, producer, rewrites


@rewrites(*ops.ELEMENTWISE, ops.cast)
def transpose_after_elementwise(op: Op, build: Builder) -> Value | None:
    """When all operands of the full size are transposed alike. With known sizes, broadcasting cannot fail."""
    whole = [x for x in op.operands if x.shape == op.result.shape]
    flips = [producer(x, ops.transpose) for x in whole]
    if not whole or not all(map(is_static, op.operands)) or not all(map(build.is_intact, whole)):
        return None
    orders = {flip and flip.attrs["axes"] for flip in flips}
    if len(orders) > 1 or (axes := orders.pop()) is None:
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
