"""The maximum under a sliding window, or where it lies, a vector of windows at a time."""

from __future__ import annotations

import math
from collections.abc import Sequence

from dy2st.runtime.backends.native.kernels.matrix import load_every, ravel, unravel, vector_for
from dy2st.runtime.backends.native.kernels.threads import parallel_range
from dy2st.runtime.backends.native.llvm import I32, I64, Builder, Index, Type, Value

MOST_POSITIONS = 1 << 30  # in one plane, whose positions are held in 32 bits
_MOST_UNROLLED_TAPS = 3


def max_pool(
    b: Builder,
    element: Type,
    planes: Index,
    sizes: Sequence[int],
    counts: Sequence[int],
    window: Sequence[int],
    stride: Sequence[int],
    before: Sequence[int],
    x: Value,
    out: Value,
    *,
    positions: bool,
) -> None:
    """Write each window's maximum, or with `positions`, the index in `x` of its first maximum."""
    vector, width, step = vector_for(b, element, counts[-1]), sizes[-1], stride[-1]
    lanes = vector.lanes

    def write_vector(plane: Index, places: Sequence[Index], column: Index, target: Index) -> None:
        start = plane * math.prod(sizes)
        first = column * step - before[-1]
        firsts = b.iota(lanes, I32) * step + b.convert(b.coerce(first, I64), I32)

        def line_of(taps: Sequence[Index]) -> Index:
            """A line of the padding stands for the nearest real one, which the window holds too."""
            wanted = [place * stride[i] - before[i] + taps[i] for i, place in enumerate(places)]
            return ravel([*(b.min(b.max(at, 0), sizes[i] - 1) for i, at in enumerate(wanted)), 0], sizes)

        def narrow(index: Index) -> Value:
            return b.convert(b.coerce(index, I64), I32)

        best = b.variable(b.const(vector, -math.inf))
        winner = b.variable(b.intrinsic("smax", firsts, 0) + narrow(line_of([0] * len(places))))
        outer_taps = math.prod(window[:-1])
        for outer in b.range(0, outer_taps, unroll=outer_taps <= _MOST_UNROLLED_TAPS):
            line = line_of(unravel(outer, window[:-1]))
            for tap in b.range(0, window[-1], unroll=window[-1] <= _MOST_UNROLLED_TAPS):
                columns = firsts + narrow(tap)
                value = load_every(b, vector, b.offset(x, element, start + line), first + tap, step, 0, width)
                current = best.get()
                # Like np.maximum, the value takes the later of two zeros.
                beats = ~(value <= current) if positions else ~(value < current)
                wins = beats & current.eq(current) & (columns >= 0) & (columns < width)
                best.set(b.select(wins, value, current))
                winner.set(b.select(wins, columns + narrow(line), winner.get()))
        result = b.convert(winner.get(), I64) + start if positions else best.get()
        b.store(result, out, target + column, b.first_lanes(counts[-1] - column, lanes))

    def write_plane(plane: Index) -> None:
        lines = math.prod(counts[:-1])
        for column in b.range(0, counts[-1], lanes):  # outermost, so that the masks are computed once
            for line in b.range(0, lines):
                write_vector(plane, unravel(line, counts[:-1]), column, (plane * lines + line) * counts[-1])

    vectors = math.prod(counts[:-1]) * -(-counts[-1] // lanes)
    parallel_range(b, planes, 3 * vectors * math.prod(window), write_plane)
