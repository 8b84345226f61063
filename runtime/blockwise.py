"""Run a long elementwise formula on large eager arrays, one cache-sized block at a time."""

from collections.abc import Callable

import numpy as np

from dy2st.runtime.ops import Array, recorder

_BLOCK_BYTES = 1 << 17


def blockwise(formula: Callable[..., Array], *arrays: Array) -> Array:
    """`formula(*arrays)`, which may write to them. They and the result have one shape and dtype."""
    first = arrays[0]
    if recorder.get() is not None or first.nbytes <= 2 * _BLOCK_BYTES:
        return formula(*arrays)
    out = np.empty(first.shape, first.dtype)
    rows = max(_BLOCK_BYTES * len(first) // first.nbytes, 1)
    for start in range(0, len(first), rows):
        out[start : start + rows] = formula(*[array[start : start + rows] for array in arrays])
    return out
