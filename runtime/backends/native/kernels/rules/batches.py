"""Run a kernel on each matrix of a batch."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from dy2st.runtime import ir
from dy2st.runtime.backends.native.arrays import Array
from dy2st.runtime.backends.native.facts import negate
from dy2st.runtime.backends.native.kernels.matrix import Matrix, at_most, unravel
from dy2st.runtime.backends.native.kernels.threads import PARALLEL_CYCLES, parallel_range
from dy2st.runtime.backends.native.llvm import BOOL, Condition, Index
from dy2st.runtime.backends.native.lowering import Lowering
from dy2st.runtime.backends.native.sizes import Size, evaluate, product


def each_matrix(
    cx: Lowering,
    arrays: Sequence[Array],
    cycles: Index,
    write: Callable[..., None],
    *,
    share: Condition = True,
) -> None:
    """Call `write` with the last two axes of stored arrays, for each index of the axes that they share.

    One call takes about `cycles`. Threads take part only if `share` holds.
    """
    b, batch = cx.b, arrays[0].shape[:-2]

    def write_item(item: Index) -> None:
        parts = list(arrays)
        for index in unravel(item, [evaluate(b, size) for size in batch]):
            position = cx.facts.unknown(index, 0)
            parts = [part.row(position) for part in parts]
        write(*(Matrix(cx.address(part), *(evaluate(b, s) for s in part.load.strides)) for part in parts))

    count = evaluate(b, product(batch))
    if at_most(count, 1) or share is False or at_most(count * cycles, PARALLEL_CYCLES):
        for item in b.range(0, count):
            write_item(item)
    else:
        parallel_range(b, count, cycles if share is True else b.select(share, cycles, 0), write_item)


def run_or_call_numpy(
    cx: Lowering,
    op: ir.Op,
    out: Array,
    arrays: Sequence[Array],
    work: Size,
    applies: Condition,
    write: Callable[..., Condition],
) -> None:
    """Fill `out` through `write`, which takes `work` instructions for each matrix and says if it succeeded.

    NumPy's kernel steps in if it did not, or if `applies` does not hold.
    """
    b = cx.b
    succeeded = b.alloca(BOOL)
    b.store(b.coerce(applies, BOOL), succeeded)

    def write_item(*matrices: Matrix) -> None:
        with b.if_(negate(write(*matrices)), likely=False):
            b.store(b.const(BOOL, False), succeeded)

    def write_all() -> None:
        with b.if_(applies):
            each_matrix(cx, arrays, evaluate(b, work) // 4, write_item)

    cx.run_kernel(product(arrays[0].shape[:-2]) * work, write_all)
    cx.numpy.call_if(~b.load(BOOL, succeeded), op, [out])
