"""Matrix products."""

from __future__ import annotations

from dy2st.runtime import ir, ops
from dy2st.runtime.backends.native.arrays import Array, Order
from dy2st.runtime.backends.native.kernels.elementwise import is_supported
from dy2st.runtime.backends.native.kernels.gemm import is_near
from dy2st.runtime.backends.native.kernels.matmul import Matrix, matmul, numpy_is_faster
from dy2st.runtime.backends.native.kernels.matvec import CACHED_BYTES
from dy2st.runtime.backends.native.kernels.packing import pack
from dy2st.runtime.backends.native.kernels.rules.batches import each_matrix
from dy2st.runtime.backends.native.kernels.tiles import panel_width
from dy2st.runtime.backends.native.llvm import Type
from dy2st.runtime.backends.native.lowering import Lowering, lowers
from dy2st.runtime.backends.native.lowerings.broadcasting import common_shape, stretched
from dy2st.runtime.backends.native.lowerings.elementwise import apply
from dy2st.runtime.backends.native.lowerings.reductions import fold
from dy2st.runtime.backends.native.nests.products import product_stage
from dy2st.runtime.backends.native.nests.statements import Stage, Statement, likely_size
from dy2st.runtime.backends.native.sizes import Size, evaluate, product

# A product of more multiply-adds than this is shared among threads by itself, instead of with its batch.
_LARGE_PRODUCT = 1 << 24
_SMALLEST_CUT_PRODUCT, _SHORTEST_RUN, _FEWEST_PARTS = 1 << 21, 256, 8
_LONGEST_TILED_ROW = 10 << 10
# Up to this many elements, the kernel that repacks would take longer to compile than it saves.
_MOST_PLAINLY_COPIED = 1 << 10
_PARTIAL_BYTES, _LARGEST_COPY = 1 << 20, 16 << 20


def _inner_size(cx: Lowering, op: ir.Op) -> Size:
    left, right = (cx.array(operand).shape for operand in op.operands)
    sizes = left[-1], right[-2 if len(right) > 1 else 0]
    cx.require_as_kernel(cx.facts.equal(*sizes), op)
    return _best_known(*sizes)


def _best_known(*equal_sizes: Size) -> Size:
    return min(equal_sizes, key=lambda size: not isinstance(size, int))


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
    if op in cx.usage.paired_products and (result := _queue_product(cx, left, right)):
        return result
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
            left, out = merged, out.with_contiguous_shape((rows, n))
    is_symmetric = left == _flipped(right)
    if parts := _count_parts(left, out):
        _multiply_in_parts(cx, left, right, out, parts, is_symmetric)
    else:
        _multiply(cx, cx.copy(left) if _is_better_copied(cx, left, out) else left, right, out, is_symmetric)
    return out if order else out.with_contiguous_shape(shape)


def _queue_product(cx: Lowering, left: Array, right: Array) -> Array | None:
    """As in `a.T @ f(a @ x)`. A matrix that stays in the nearest cache gains nothing from one pass."""
    matrix, vector, axis = (left, right, 1) if left.ndim == 2 else (right, left, 0)
    if matrix.load.strides[1] != 1:
        matrix, axis = _flipped(matrix), 1 - axis
    if not isinstance(matrix.size, int) or matrix.dtype.kind != "f" or matrix.load.strides[1] != 1:
        return None
    row_bytes = likely_size(matrix.shape[1]) * matrix.dtype.itemsize
    if matrix.size * matrix.dtype.itemsize <= 2 * CACHED_BYTES or not 64 < row_bytes <= _LONGEST_TILED_ROW:
        return None
    out = cx.allocate((matrix.shape[1 - axis],), matrix.dtype)
    cx.queue.submit(product_stage(matrix, vector, out, axis))
    return out


def _flipped(matrices: Array) -> Array:
    return matrices.transposed([*range(matrices.ndim - 2), matrices.ndim - 1, matrices.ndim - 2])


def _multiply(cx: Lowering, left: Array, right: Array, out: Array, is_symmetric: bool) -> None:
    (m, n), k = out.shape[-2:], _best_known(left.shape[-1], right.shape[-2])

    def write() -> None:
        sizes = [evaluate(cx.b, size) for size in (m, n, k)]
        work = evaluate(cx.b, m * n * k)

        def multiply(*operands: Matrix) -> None:
            matmul(cx.b, out.dtype, sizes[0], sizes[1], sizes[2], *operands, is_symmetric=is_symmetric)

        each_matrix(cx, [left, right, out], work // 8 + 8, multiply, share=work < _LARGE_PRODUCT)

    cx.run_kernel(out.size * k, write)


def _is_better_copied(cx: Lowering, left: Array, out: Array) -> bool:
    """The kernel would gather a large transposed operand again for every panel of columns."""
    if left.ndim != 2 or left.dtype.kind != "f" or not isinstance(left.size, int):
        return False
    element, (_, k), (_, stride) = Type.of(left.dtype), left.shape, left.load.strides
    has_panels = likely_size(out.shape[1]) > 3 * panel_width(cx.b, element) and out.is_contiguous
    is_far = isinstance(k, int) and isinstance(stride, int) and stride > 1 and not is_near(element, k, stride)
    return has_panels and is_far and left.size * element.size <= _LARGEST_COPY


def _count_parts(left: Array, out: Array) -> int:
    """How many runs to cut a long sum into, where the result is too small to be shared out. 0 is none."""
    k, points = left.shape[-1], out.size
    if left.ndim != 2 or left.dtype.kind != "f" or not isinstance(k, int) or not isinstance(points, int):
        return 0
    if 1 in out.shape or points * k < _SMALLEST_CUT_PRODUCT:
        return 0
    parts = min(k // _SHORTEST_RUN, _PARTIAL_BYTES // (points * left.dtype.itemsize))
    return parts if parts >= _FEWEST_PARTS else 0


def _multiply_in_parts(
    cx: Lowering, left: Array, right: Array, out: Array, parts: int, is_symmetric: bool
) -> None:
    (m, n), k = out.shape, left.shape[1]
    assert isinstance(k, int)
    step, rest = divmod(k, parts)
    partials = cx.allocate((parts + bool(rest), m, n), out.dtype)
    lefts = left.view((parts, m, step), lambda at, strides: (at, [strides[1] * step, *strides]))
    rights = right.view((parts, step, n), lambda at, strides: (at, [strides[0] * step, *strides]))
    _multiply(cx, lefts, rights, partials.section(0, 0, parts), is_symmetric)
    if rest:
        ends = left.section(1, k - rest, rest), right.section(0, k - rest, rest)
        _multiply(cx, *ends, partials.row(parts), is_symmetric)
    total = Statement(partials.node, out.repeated(partials.shape).load, "add")
    cx.queue.submit(Stage(partials.shape, (total,), (0,)))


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

    used = room.section(0, 0, rows).section(1, 0, columns)
    if rows * columns <= _MOST_PLAINLY_COPIED:
        cx.assign(used, lines)
    else:
        cx.run_kernel(rows * columns, write)
    return used.transposed(order)
