"""`numpy.fft`, along axes whose lengths are known powers of two."""

from __future__ import annotations

from functools import partial
from typing import Any

import numpy as np

from dy2st.runtime import ir
from dy2st.runtime.backends.native.arrays import Array
from dy2st.runtime.backends.native.kernels import fourier
from dy2st.runtime.backends.native.kernels.matrix import Matrix
from dy2st.runtime.backends.native.kernels.rules.batches import as_lines, each_matrix, run_once_or_call_numpy
from dy2st.runtime.backends.native.kernels.rules.library import (
    allocate_results,
    axis_of,
    lowers_call,
    operand_of,
    takes,
)
from dy2st.runtime.backends.native.llvm import BOOL, Condition, Value
from dy2st.runtime.backends.native.lowering import Lowering
from dy2st.runtime.backends.native.sizes import Size, evaluate, product

# The power of the length by which a forward transform is divided.
_POWERS = {None: 0.0, "backward": 0.0, "ortho": 0.5, "forward": 1.0}
# On lines that are longer, or are not rows, NumPy wins if it has many to take side by side.
_LONGEST_CACHED, _MOST_UNCACHED = 1024, 1 << 14


def _known(size: Size) -> int:
    takes(isinstance(size, int) and size > 0)
    assert isinstance(size, int)
    return size


def _transform(
    kind: str, cx: Lowering, op: ir.Op, a: Any, sizes: list[Any], axes: list[Any], norm: Any
) -> list[Array]:
    """`kind` is the transform along the last of `axes`. The others are complex, in the same direction."""
    b, value, inverse = cx.b, operand_of(a, "f" if kind == "rfft" else "fc"), kind.startswith("i")
    axes = [axis_of(axis, value.ndim) for axis in axes]
    takes(norm in tuple(_POWERS) and 0 < len(set(axes)) == len(axes) == len(sizes))
    given = cx.array(value).shape
    lengths = {axis: _known(given[axis]) for axis in axes}
    if kind == "irfft":
        lengths[axes[-1]] = 2 * (lengths[axes[-1]] - 1)
    lengths |= {axis: size for axis, size in zip(axes, sizes, strict=True) if size is not None}
    takes(all(type(n) is int and 4 <= n <= fourier.LONGEST and n.bit_count() == 1 for n in lengths.values()))

    complex_dtype = np.result_type(value.dtype, np.complex64)
    shape = [lengths.get(axis, size) for axis, size in enumerate(given)]
    if kind == "rfft":
        shape[axes[-1]] = lengths[axes[-1]] // 2 + 1
    is_cached = axes == [value.ndim - 1] and lengths[axes[0]] <= _LONGEST_CACHED
    applies = is_cached or evaluate(b, product(shape)) <= _MOST_UNCACHED
    takes(applies is not False)
    stages = [cx.stored(value)]
    [out] = allocate_results(
        cx, op, (shape, np.finfo(complex_dtype).dtype if kind == "irfft" else complex_dtype)
    )
    order = axes if kind == "irfft" else axes[::-1]
    for axis in order[:-1]:
        resized = tuple(shape[own] if own == axis else size for own, size in enumerate(stages[-1].shape))
        is_final = resized == out.shape and kind != "irfft"
        stages.append(out if is_final else cx.allocate(resized, complex_dtype))
    stages.append(out)
    scratch = cx.allocate((fourier.scratch_size(max(lengths.values())),), np.dtype(np.float64))

    def write_axis(axis: int, arrays: list[Array], is_finite: Value) -> None:
        n = lengths[axis]
        scale = n ** -(1 - _POWERS[norm] if inverse else _POWERS[norm])

        def write_line(*rows: Matrix) -> None:
            pairs = zip(rows, arrays, strict=True)
            source, target = (
                fourier.Line(row, array.dtype, _known(array.shape[axis])) for row, array in pairs
            )
            succeeded = fourier.transform(b, n, source, target, scale, cx.address(scratch), inverse=inverse)
            b.store(b.load(BOOL, is_finite) & succeeded, is_finite)

        each_matrix(cx, [as_lines(array, axis) for array in arrays], 0, write_line, share=False)

    def write() -> Condition:
        is_finite = b.alloca(BOOL)
        b.store(b.const(BOOL, True), is_finite)
        for step, axis in enumerate(order):
            write_axis(axis, stages[step : step + 2], is_finite)
        return b.load(BOOL, is_finite)

    run_once_or_call_numpy(cx, op, [out], 16 * len(axes) * out.size, applies, write)
    return [out]


def _along_one(
    kind: str, cx: Lowering, op: ir.Op, /, a: Any, n: Any = None, axis: Any = -1, norm: Any = None
) -> list[Array]:
    return _transform(kind, cx, op, a, [n], [axis], norm)


def _along_two(
    kind: str, cx: Lowering, op: ir.Op, /, a: Any, s: Any = None, axes: Any = (-2, -1), norm: Any = None
) -> list[Array]:
    return _along_many(kind, cx, op, a, s, axes, norm)


def _along_many(
    kind: str, cx: Lowering, op: ir.Op, /, a: Any, s: Any = None, axes: Any = None, norm: Any = None
) -> list[Array]:
    if axes is None and s is None:
        axes = list(range(operand_of(a, "fc").ndim))
    takes(isinstance(axes, list | tuple) and (s is None or (isinstance(s, list | tuple) and None not in s)))
    return _transform(kind, cx, op, a, [None] * len(axes) if s is None else list(s), list(axes), norm)


for _kind in ("fft", "ifft", "rfft", "irfft"):
    for _suffix, _rule in (("", _along_one), ("2", _along_two), ("n", _along_many)):
        lowers_call(f"numpy.fft.{_kind}{_suffix}")(partial(_rule, _kind))
