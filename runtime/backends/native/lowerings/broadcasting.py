"""NumPy's broadcasting rule, for sizes that may be known only at run time."""

from __future__ import annotations

import functools
import itertools
import os
from collections.abc import Sequence

from dy2st.runtime import ir
from dy2st.runtime.backends.native.arrays import Array, DType
from dy2st.runtime.backends.native.facts import all_of, any_of
from dy2st.runtime.backends.native.llvm import BOOL, I64, Condition
from dy2st.runtime.backends.native.lowering import Lowering
from dy2st.runtime.backends.native.sizes import LARGEST_SIZE, Size, Sizes


def common_shape(cx: Lowering, op: ir.Op, shapes: Sequence[Sizes], first: Array | None = None) -> Sizes:
    """Raises what the op's kernel does if there is none. `first` is as in `require_as_kernel`."""
    common = []
    for sizes in itertools.zip_longest(*map(reversed, shapes), fillvalue=1):
        result: Size = 1
        for size in sorted(sizes, key=lambda size: not isinstance(size, int)):
            result = _common_size(cx, op, result, size, first)
        common.append(result)
    return tuple(reversed(common))


def _covered(cx: Lowering, size: Size) -> frozenset[Size]:
    """The sizes that are known to be `size` or 1."""
    return cx.facts.recall(("covered", size)) or frozenset((size, 1))


def _common_size(cx: Lowering, op: ir.Op, left: Size, right: Size, first: Array | None) -> Size:
    facts = cx.facts
    if right in _covered(cx, left):
        return left
    if left in _covered(cx, right):
        return right

    def compute() -> Size:
        are_equal, left_is_one = facts.equal(left, right), facts.equal(left, 1)
        cx.require_as_kernel(any_of([are_equal, left_is_one, facts.equal(right, 1)]), op, first)
        if are_equal is True or left_is_one is False:
            return left
        result = facts.one_of(cx.b.select(left_is_one, facts.value(right), facts.value(left)), left, right)
        facts.once(("covered", result), lambda: _covered(cx, left) | _covered(cx, right) | {result})
        return result

    return facts.once(("common", frozenset((left, right))), compute)


def can_stretch(cx: Lowering, shape: Sizes, target: Sizes) -> Condition:
    pairs = zip(reversed(shape), reversed(target), strict=False)
    return all_of(
        size in _covered(cx, wanted) or any_of([cx.facts.equal(size, wanted), cx.facts.equal(size, 1)])
        for size, wanted in pairs
    )


def stretched(cx: Lowering, array: Array, shape: Sizes) -> Array:
    """Broadcast to a shape that is known to suit."""
    own = shape[len(shape) - array.ndim :]
    factors = [_stride_factor(cx, size, wanted) for size, wanted in zip(array.shape, own, strict=True)]
    if any(factor != 1 for factor in factors):
        array = array.view(
            own, lambda at, strides: (at, [s * f for s, f in zip(strides, factors, strict=True)])
        )
    return array.repeated(shape)


def _stride_factor(cx: Lowering, size: Size, wanted: Size) -> Size:
    if size in (1, wanted):
        return 1

    def compute() -> Size:
        is_same = cx.facts.equal(size, wanted)
        if isinstance(is_same, bool):
            return int(is_same)
        return cx.facts.unknown(cx.b.convert(cx.b.coerce(is_same, BOOL), I64), 0, 1, is_stretch=True)

    return cx.facts.once(("stretch", size, wanted), compute)


def operand_for(cx: Lowering, value: ir.Value, shape: Sizes) -> Array:
    """An operand broadcast to `shape`. If that repeats its elements, they are computed only once."""
    own = (1,) * (len(shape) - value.ndim) + cx.array(value).shape
    is_repeated = any(size == 1 and wanted != 1 for size, wanted in zip(own, shape, strict=True))
    array = cx.for_repeated_use(value) if is_repeated or (shape and not value.ndim) else cx.array(value)
    return stretched(cx, array, shape)


def require_memory(cx: Lowering, shape: Sizes, dtype: DType) -> None:
    """An array that is never stored must still raise MemoryError if NumPy plainly could not hold it."""
    cx.require_room(shape, dtype, min(_most_bytes() // dtype.itemsize, LARGEST_SIZE))


@functools.cache
def _most_bytes() -> int:
    """Several times this machine's memory, rounded so that it is the same from run to run."""
    return 4 << (os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")).bit_length()
