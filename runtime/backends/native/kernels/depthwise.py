"""Convolutions with one channel and one filter to a group, which are too thin to be matrix products."""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Sequence

from dy2st.runtime.backends.native.kernels.matrix import (
    Matrix,
    ravel,
    store_every,
    unravel,
    vector_for,
    vector_steps,
)
from dy2st.runtime.backends.native.kernels.staging import Staging
from dy2st.runtime.backends.native.kernels.threads import parallel_range
from dy2st.runtime.backends.native.llvm import BOOL, Builder, Index, Type, Value

MOST_TAPS = 49  # they are unrolled
_TAPS_AT_ONCE = 9


def correlate(
    b: Builder,
    element: Type,
    planes: Index,
    staging: Staging,
    staged: Value,
    weights: Callable[[Index], Matrix],
    phases: Sequence[Sequence[tuple[int, int]]],
    steps: Sequence[int],
    out: Value,
    sizes: Sequence[int],
) -> None:
    """Each phase lists its taps, and fills every `steps`-th element of the output along each axis."""
    vector = vector_for(b, element, staging.axes[-1].count)

    def write_plane(plane: Index) -> None:
        source, kernel = b.offset(staged, element, plane * staging.channel_size), weights(plane).pointer
        target = b.offset(out, element, plane * math.prod(sizes))
        for phase, taps in zip(itertools.product(*map(range, steps)), phases, strict=True):
            counts = [
                len(range(first, size, step)) for first, size, step in zip(phase, sizes, steps, strict=True)
            ]
            factors = [(b.splat(b.load(element, kernel, tap), vector.lanes), offset) for tap, offset in taps]
            for line in b.range(0, math.prod(counts[:-1])):
                places = unravel(line, counts[:-1])
                for column, mask in vector_steps(b, counts[-1], vector.lanes, compact=True):
                    start, total = ravel([*places, column], staging.extents), b.const(vector, 0)
                    for factor, offset in factors:
                        total = b.fma(factor, b.load(vector, source, start + offset), total)
                    coordinates = [place * steps[i] + phase[i] for i, place in enumerate([*places, column])]
                    mask = b.const(BOOL.vector(vector.lanes), True) if mask is None else mask
                    store_every(b, total, target, ravel(coordinates, sizes), steps[-1], mask)

    parallel_range(b, planes, staging.positions // vector.lanes * sum(map(len, phases)) + 16, write_plane)


def weight_gradient(
    b: Builder,
    element: Type,
    batch: Index,
    groups: int,
    staging: Staging,
    staged: Value,
    grad: Value,
    out: Value,
) -> None:
    counts, offsets = [axis.count for axis in staging.axes], staging.offsets()
    vector, lines = vector_for(b, element, counts[-1]), math.prod(counts[:-1])

    def add_plane(plane: Index, some_offsets: Sequence[int]) -> list[Value]:
        source = b.offset(staged, element, plane * staging.channel_size)
        sums = [b.variable(b.const(vector, 0)) for _ in some_offsets]
        for line in b.range(0, lines):
            for column, mask in vector_steps(b, counts[-1], vector.lanes, compact=True):
                start = ravel([*unravel(line, counts[:-1]), column], staging.extents)
                factor = b.load(vector, grad, (plane * lines + line) * counts[-1] + column, mask)
                for total, offset in zip(sums, some_offsets, strict=True):
                    total.set(b.fma(factor, b.load(vector, source, start + offset, mask), total.get()))
        return [total.get() for total in sums]

    def write_group(group: Index) -> None:
        for first in range(0, len(offsets), _TAPS_AT_ONCE):
            some_offsets = offsets[first : first + _TAPS_AT_ONCE]
            sums = [b.variable(b.const(vector, 0)) for _ in some_offsets]
            for image in b.range(0, batch):
                for total, part in zip(sums, add_plane(image * groups + group, some_offsets), strict=True):
                    total.set(total.get() + part)
            for tap, total in enumerate(sums, first):
                b.store(b.reduce("add", total.get()), out, group * len(offsets) + tap)

    parallel_range(b, groups, batch * (staging.positions // vector.lanes + 1) * len(offsets), write_group)
