"""`reduce` and `accumulate` of the ufuncs that have no primitive for them, one element after another."""

from __future__ import annotations

from functools import partial
from typing import Any

import numpy as np

from dy2st.runtime import ir, ops
from dy2st.runtime.backends.native.arrays import Array
from dy2st.runtime.backends.native.facts import all_of
from dy2st.runtime.backends.native.kernels.elementwise import lower_elementwise
from dy2st.runtime.backends.native.kernels.matrix import Matrix
from dy2st.runtime.backends.native.kernels.rules.batches import as_lines, run_or_call_numpy
from dy2st.runtime.backends.native.kernels.rules.library import (
    allocate_results,
    axis_of,
    lowers_call,
    operand_of,
    takes,
)
from dy2st.runtime.backends.native.llvm import Condition, Type, Value
from dy2st.runtime.backends.native.lowering import Lowering
from dy2st.runtime.backends.native.sizes import evaluate

# The kinds of dtype that each takes. None of them can fail, and each gives the dtype that it gets.
_KINDS: dict[Any, str] = {
    **dict.fromkeys((np.logaddexp, np.logaddexp2, np.hypot, np.divide), "f"),
    **dict.fromkeys((np.fmax, np.fmin, np.subtract), "fiu"),
    **dict.fromkeys((np.bitwise_and, np.bitwise_or, np.bitwise_xor), "biu"),
    **dict.fromkeys((np.logical_and, np.logical_or, np.logical_xor), "b"),
    **dict.fromkeys((np.gcd, np.lcm), "iu"),
}
# NumPy's loops take many lines at once, which wins when there are many elements.
_MOST_ELEMENTS = 2048
# Our logarithm is made for vectors: one result comes later than the C library's.
_MOST_LOGARITHMS = 256


def _fold(ufunc: np.ufunc, method: str, cx: Lowering, op: ir.Op, /, array: Any, axis: Any = 0) -> list[Array]:
    b, value, is_running = cx.b, operand_of(array, _KINDS[ufunc]), method == "accumulate"
    own, element = axis_of(axis, value.ndim), Type.of(value.dtype)
    source = cx.stored(value)
    lines = as_lines(source, own)
    n, batch = evaluate(b, source.shape[own]), lines.shape[:-2]
    most = _MOST_LOGARITHMS if ufunc in (np.logaddexp, np.logaddexp2) else _MOST_ELEMENTS
    # A reduction may start from the ufunc's identity, which shows only if there is nothing else to combine.
    applies = all_of([n > (0 if is_running else 1), evaluate(b, source.size) <= most])
    takes(applies is not False)
    [out] = allocate_results(cx, op, (source.shape if is_running else batch, value.dtype))

    def write(line: Matrix, target: Matrix) -> Condition:
        folded = b.variable(line.load(b, element, 0, 0))
        for i in b.range(1, n):
            if is_running:
                target.store(b, folded.get(), 0, i - 1)
            pair = [folded.get(), line.load(b, element, 0, i)]
            combined = lower_elementwise(b, ops.BY_UFUNC[ufunc], pair, lambda *_: None)
            assert isinstance(combined, Value)
            folded.set(combined)
        target.store(b, folded.get(), 0, n - 1 if is_running else 0)
        return True

    targets = as_lines(out, own) if is_running else out.with_contiguous_shape((*batch, 1, 1))
    run_or_call_numpy(cx, op, [out], [lines, targets], 16 * source.shape[own], applies, write, share=False)
    return [out]


for _ufunc in _KINDS:
    for _method in ("reduce", "accumulate"):
        lowers_call(f"numpy.{_ufunc.__name__}.{_method}")(partial(_fold, _ufunc, _method))
