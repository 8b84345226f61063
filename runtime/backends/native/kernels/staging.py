"""A copy of an image in which every tap of a sliding window is a plain shift.

The copy is padded with zeros, and an axis with a stride is split into its phases: the elements
0, s, 2s, ..., then 1, s + 1, ... Output position p, counted along rows of the same pitch, then
reads tap t at `p + offset(t)`, so vectors of positions need no unfolding, masks or gathers.

The padding leaves gaps between the rows of positions. Where rows are short, each tap of the last axis gets
a phase of its own instead, which needs none.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Sequence
from functools import cached_property

import numpy as np

from dy2st.runtime.backends.native.kernels.matrix import load_every, ravel, unravel, vector_for
from dy2st.runtime.backends.native.kernels.threads import parallel_range
from dy2st.runtime.backends.native.llvm import BOOL, I64, Builder, Index, Type, Value
from dy2st.runtime.records import dataclass


@dataclass(frozen=True)
class Axis:
    """Output position p, below `count`, reads the input at `p * stride + tap`, or zero outside it."""

    size: int
    count: int
    stride: int
    taps: Sequence[int]
    is_unfolded: bool = False

    @cached_property
    def phases(self) -> list[int]:
        return sorted({self.split(tap)[0] for tap in self.taps})

    def split(self, tap: int) -> tuple[int, int]:
        """The tap's phase, and its shift within that."""
        return (tap, 0) if self.is_unfolded else (tap % self.stride, tap // self.stride)

    @property
    def lowest_shift(self) -> int:
        return self.split(min(self.taps))[1]

    @property
    def extent(self) -> int:
        return self.count + self.split(max(self.taps))[1] - self.lowest_shift

    @property
    def shared_zeros(self) -> int:
        """How far the padding that ends one row can double as that which starts the next."""
        filled = -(-(self.size - self.phases[0]) // self.stride) - self.lowest_shift
        return max(min(-self.lowest_shift, self.extent - filled, self.extent - self.count), 0)


class Staging:
    def __init__(self, axes: Sequence[Axis]) -> None:
        self.axes, last = axes, axes[-1]
        self.pitch = last.extent - last.shared_zeros
        self.extents = [*(axis.extent for axis in axes[:-1]), self.pitch]
        self.phase_counts = [len(axis.phases) for axis in axes]
        self.phase_size = math.prod(self.extents) + last.shared_zeros
        self.channel_size = self.phase_size * math.prod(self.phase_counts)
        self.positions = self.position([axis.count - 1 for axis in axes]) + 1

    def position(self, coordinates: Sequence[int]) -> int:
        return sum(coordinate * math.prod(self.extents[i + 1 :]) for i, coordinate in enumerate(coordinates))

    def offset(self, taps: Sequence[int]) -> int:
        pairs = list(zip(self.axes, taps, strict=True))
        phase = 0
        for axis, tap in pairs:
            phase = phase * len(axis.phases) + axis.phases.index(axis.split(tap)[0])
        return phase * self.phase_size + self.position(
            [axis.split(tap)[1] - axis.lowest_shift for axis, tap in pairs]
        )

    def offsets(self) -> list[int]:
        """Of all the taps, in C order."""
        return [self.offset(taps) for taps in itertools.product(*(axis.taps for axis in self.axes))]

    def write(self, b: Builder, element: Type, channels: Index, source: Value, staged: Value) -> None:
        """Copy contiguous `source` to `staged`."""
        vector, sizes = vector_for(b, element, self.axes[-1].extent), [axis.size for axis in self.axes]
        phase_tables = [table(b, axis.phases) for axis in self.axes]
        last, lanes = self.axes[-1], vector.lanes

        def write_phase(index: Index) -> None:
            channel, *numbers = unravel(index, [channels, *self.phase_counts])
            firsts = [
                b.load(I64, phases, number) + axis.lowest_shift * axis.stride
                for axis, phases, number in zip(self.axes, phase_tables, numbers, strict=True)
            ]
            plane, target = (
                b.offset(source, element, channel * math.prod(sizes)),
                b.offset(staged, element, index * self.phase_size),
            )
            for row in b.range(0, math.prod(self.extents[:-1])):
                places = unravel(row, self.extents[:-1])
                wanted = [firsts[i] + place * self.axes[i].stride for i, place in enumerate(places)]
                nearest = [b.min(b.max(at, 0), sizes[i] - 1) for i, at in enumerate(wanted)]
                is_real = b.const(BOOL, True)
                for at, real in zip(wanted, nearest, strict=True):
                    is_real &= at.eq(real)
                line = b.offset(plane, element, ravel([*nearest, 0], sizes))
                # Unrolled, the masks are the same for every row.
                for column in b.range(0, last.extent, lanes, unroll=last.extent <= 4 * lanes):
                    loaded = load_every(
                        b, vector, line, firsts[-1] + column * last.stride, last.stride, 0, last.size
                    )
                    mask = b.first_lanes(last.extent - column, lanes)
                    b.store(b.select(is_real, loaded, 0), target, row * self.pitch + column, mask)

        cycles = 4 * math.prod(self.extents[:-1]) * (last.extent // vector.lanes + 1)
        parallel_range(b, channels * math.prod(self.phase_counts), cycles, write_phase)


def table(b: Builder, numbers: Sequence[int] | Sequence[tuple[int, int]]) -> Value:
    return b.data(np.array(numbers, np.int64).tobytes())
