"""Run a kernel on each matrix of a batch."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from dy2st.runtime import ir
from dy2st.runtime.backends.native.arrays import Array
from dy2st.runtime.backends.native.facts import negate
from dy2st.runtime.backends.native.kernels.matrix import Matrix, unravel
from dy2st.runtime.backends.native.kernels.threads import parallel_range
from dy2st.runtime.backends.native.llvm import BOOL, Condition, Index, Value
from dy2st.runtime.backends.native.lowering import Lowering
from dy2st.runtime.backends.native.sizes import Size, evaluate, product


def as_lines(array: Array, axis: int) -> Array:
    """A batch of matrices of one row, which runs along `axis`."""
    others = [other for other in range(array.ndim) if other != axis]
    return array.arranged(
        [*(array.shape[other] for other in others), 1, array.shape[axis]], [*others, None, axis]
    )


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

    cost = b.select(share, cycles, 0) if isinstance(share, Value) else cycles if share else 0
    parallel_range(b, evaluate(b, product(batch)), cost, write_item, inline=True)


def run_or_call_numpy(
    cx: Lowering,
    op: ir.Op,
    results: Sequence[Array],
    arrays: Sequence[Array],
    work: Size,
    applies: Condition,
    write: Callable[..., Condition],
    *,
    share: bool = True,
) -> None:
    """Like `run_once_or_call_numpy`, where `write` takes `work` instructions for each matrix of `arrays`."""
    b = cx.b

    def write_all() -> Condition:
        succeeded = b.alloca(BOOL)
        b.store(b.const(BOOL, True), succeeded)

        def write_item(*matrices: Matrix) -> None:
            with b.if_(negate(write(*matrices)), likely=False):
                b.store(b.const(BOOL, False), succeeded)

        each_matrix(cx, arrays, evaluate(b, work) // 4, write_item, share=share)
        return b.load(BOOL, succeeded)

    run_once_or_call_numpy(cx, op, results, product(arrays[0].shape[:-2]) * work, applies, write_all)


def run_once_or_call_numpy(
    cx: Lowering,
    op: ir.Op,
    results: Sequence[Array | None],
    work: Size,
    applies: Condition,
    write: Callable[[], Condition],
) -> None:
    """Fill `results` through `write`, which takes `work` instructions and says if it succeeded.

    NumPy's kernel steps in if it did not, or if `applies` does not hold. None is a result that nothing reads.
    """
    b = cx.b
    succeeded = b.alloca(BOOL)
    b.store(b.const(BOOL, False), succeeded)

    def write_if_it_applies() -> None:
        with b.if_(applies):
            b.store(b.coerce(write(), BOOL), succeeded)

    cx.run_kernel(work, write_if_it_applies)
    cx.numpy.call_if(~b.load(BOOL, succeeded), op, results)
