"""Matrix products."""

from __future__ import annotations

from dy2st.runtime import ir, ops
from dy2st.runtime.backends.native.arrays import Array, Order
from dy2st.runtime.backends.native.kernels.elementwise import is_supported
from dy2st.runtime.backends.native.kernels.matmul import Matrix, matmul, numpy_is_faster
from dy2st.runtime.backends.native.kernels.matvec import CACHED_BYTES
from dy2st.runtime.backends.native.kernels.packing import pack
from dy2st.runtime.backends.native.kernels.rules.batches import each_matrix
from dy2st.runtime.backends.native.llvm import Type
from dy2st.runtime.backends.native.lowering import Lowering, lowers
from dy2st.runtime.backends.native.lowerings.broadcasting import common_shape, stretched
from dy2st.runtime.backends.native.lowerings.elementwise import apply
from dy2st.runtime.backends.native.lowerings.reductions import fold
from dy2st.runtime.backends.native.sizes import Size, evaluate, product

# A product of more multiply-adds than this is shared among threads by itself, instead of with its batch.
_LARGE_PRODUCT = 1 << 24


def _inner_size(cx: Lowering, op: ir.Op) -> Size:
    left, right = (cx.array(operand).shape for operand in op.operands)
    sizes = left[-1], right[-2 if len(right) > 1 else 0]
    cx.require_as_kernel(cx.facts.equal(*sizes), op)
    return min(sizes, key=lambda size: not isinstance(size, int))


@lowers(ops.matmul)
def lower_matmul(cx: Lowering, op: ir.Op) -> Array | None:
    dtype = op.result.dtype
    if not is_supported(dtype):
        return None
    k = _inner_size(cx, op)
    if not op.result.ndim:  # a dot product fuses like any other sum
        factors = [cx.array(operand).arranged((k,), [0]).node for operand in op.operands]
        return fold(cx, Array((k,), apply(ops.multiply, dtype, *factors)), "add", [0])
    # A vector is read once for every few lines of the matrix.
    left, right = (cx.contiguous(x) if x.ndim == 1 else cx.stored(x) for x in op.operands)
    own_shape = left.shape[-2:-1] + (right.shape[-1:] if right.ndim > 1 else ())
    if left.ndim == 1:
        left = left.arranged((1, k), [None, 0])
    if right.ndim == 1:
        right = right.arranged((k, 1), [0, None])
    batch = common_shape(cx, op, [left.shape[:-2], right.shape[:-2]])
    m, n = left.shape[-2], right.shape[-1]
    if numpy_is_faster(dtype, *(size if isinstance(size, int) else None for size in (m, n, k))):
        return None
    order = cx.orders.get(op.result) if len(own_shape) == 2 and not batch else None
    out = cx.allocate((*batch, m, n), dtype, order=order)
    left, right = (stretched(cx, array, batch + array.shape[-2:]) for array in (left, right))

    shape = batch + own_shape
    if batch and not any(right.load.strides[:-2]):  # one matrix serves the whole batch
        rows = product((*batch, m))
        merged = left.reshaped((rows, k))
        if merged is not None:
            right = right.arranged((k, n), [len(batch), len(batch) + 1])
            left, out, m = merged, out.with_contiguous_shape((rows, n)), rows

    def write() -> None:
        sizes = [evaluate(cx.b, size) for size in (m, n, k)]
        work = evaluate(cx.b, m * n * k)

        def multiply(*operands: Matrix) -> None:
            matmul(cx.b, dtype, sizes[0], sizes[1], sizes[2], *operands)

        each_matrix(cx, [left, right, out], work // 8 + 8, multiply, share=work < _LARGE_PRODUCT)

    cx.run_kernel(out.size * k, write)
    return out if order else out.with_contiguous_shape(shape)


def repacked(cx: Lowering, value: ir.Value, order: Order) -> Array:
    """A real matrix of a known size in this order. Lines are aligned, unless it is too large to care."""
    b, lines = cx.b, cx.stored(value).transposed(order)
    element, (rows, columns) = Type.of(lines.dtype), lines.shape
    assert isinstance(rows, int) and isinstance(columns, int)
    lanes, (pitch, step) = b.lanes(element), lines.load.strides
    is_aligned = lines.own_buffer is not None and columns % lanes == 0
    if step == 1 and (is_aligned or rows * columns * element.size > CACHED_BYTES):
        return lines.transposed(order)
    room = cx.allocate((-(-rows // lanes) * lanes, -(-columns // lanes) * lanes), lines.dtype)

    def write() -> None:
        source = Matrix(cx.address(lines), evaluate(b, pitch), evaluate(b, step))
        pack(b, element, source, rows, columns, Matrix(cx.address(room), evaluate(b, room.shape[1]), 1))

    cx.run_kernel(rows * columns, write)
    return room.section(0, 0, rows).section(1, 0, columns).transposed(order)
