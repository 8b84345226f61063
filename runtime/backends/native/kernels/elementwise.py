"""Lower an elementwise primitive on scalars or vectors."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import Any

import numpy as np

from dy2st.runtime.backends.native.kernels.emitter import Emitter, Fail, NoLowering
from dy2st.runtime.backends.native.kernels.lanes import (
    Complex,
    Lanes,
    cast,
    constant,
    is_supported,
    lane_count,
    load_lanes,
    select,
    splat,
    store_lanes,
)
from dy2st.runtime.backends.native.llvm import Builder
from dy2st.runtime.ops.primitive import Primitive

__all__ = [
    "Complex",
    "Lanes",
    "cast",
    "constant",
    "has_elementwise",
    "is_supported",
    "load_lanes",
    "lower_elementwise",
    "select",
    "splat",
    "store_lanes",
]


def lower_elementwise(
    b: Builder,
    op: Primitive,
    operands: Sequence[Lanes],
    fail: Fail,
    *,
    on_scalars: bool = False,
) -> Lanes:
    """Apply `op` to operands that have its loop dtypes. Scalars are repeated to match vectors.

    `fail(condition, error)` is called for errors that depend on the data. `on_scalars` is for
    operands that stand for NumPy's or Python's scalars instead of for elements of arrays.
    """
    if op.scalar is None:
        raise NoLowering
    lanes = max(map(lane_count, operands))
    emit = Emitter(b, fail, on_scalars=on_scalars)
    result: Lanes = op.scalar(emit, *(splat(b, operand, lanes) for operand in operands))
    return result


def has_elementwise(op: Primitive, loop_dtypes: Sequence[np.dtype[Any]]) -> bool:
    return op.scalar is not None and all(map(is_supported, loop_dtypes)) and _lowers(op, tuple(loop_dtypes))


@functools.lru_cache(maxsize=1024)
def _lowers(op: Primitive, dtypes: tuple[np.dtype[Any], ...]) -> bool:
    """Only complex operands are ever refused, and the rule itself knows which: try it."""
    if all(dtype.kind != "c" for dtype in dtypes):
        return True
    b = Builder()

    def write() -> None:
        lower_elementwise(b, op, [constant(b, 1, dtype) for dtype in dtypes], lambda *_: None)

    try:
        b.define("trial", None, [], write)
    except NoLowering:
        return False
    return True
