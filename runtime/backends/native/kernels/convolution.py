"""Convolution and its two gradients, as matrix products over a staged copy of the image.

Arrays are contiguous, with the layouts of the `conv` primitives. Weights are read in place.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from dy2st.runtime.backends.native.kernels import depthwise
from dy2st.runtime.backends.native.kernels.gemm import Operands, count_thin_columns, gemm
from dy2st.runtime.backends.native.kernels.matrix import (
    Matrix,
    block_length,
    blocks,
    ceil_div,
    ravel,
    store_every,
    unravel,
)
from dy2st.runtime.backends.native.kernels.matvec import dot_products
from dy2st.runtime.backends.native.kernels.staging import Axis, Staging, table
from dy2st.runtime.backends.native.kernels.threads import parallel_range
from dy2st.runtime.backends.native.kernels.tiles import (
    CHUNK_ROWS,
    Taps,
    multiply_panel,
    panel_width,
    with_panel_columns,
)
from dy2st.runtime.backends.native.llvm import I64, Builder, Index, Type, Value
from dy2st.runtime.records import dataclass, replace

_COPIED_ROWS = 8
_MOST_UNPACKED_POSITIONS = 256
_FEWEST_UNFOLDED_FILTERS, _LONGEST_UNFOLDED_ROW = 64, 30


@dataclass(frozen=True)
class Convolution:
    """`channels` and `filters` are those of one group. Only the batch may be unknown while compiling."""

    element: Type
    batch: Index
    groups: int
    channels: int
    filters: int
    sizes: Sequence[int]
    counts: Sequence[int]
    window: Sequence[int]
    stride: Sequence[int]
    before: Sequence[int]  # the padding at the start of each axis
    dilation: Sequence[int]

    @property
    def taps(self) -> int:
        return math.prod(self.window)

    @property
    def is_pointwise(self) -> bool:
        return self.taps == math.prod(self.stride) == 1 and tuple(self.sizes) == tuple(self.counts)

    @property
    def is_depthwise(self) -> bool:
        return (
            self.channels == self.filters == 1
            and self.taps <= depthwise.MOST_TAPS
            and math.prod(self.stride) <= depthwise.MOST_TAPS
        )

    def reaches(self, axis: int) -> list[int]:
        """Where each tap of the first window falls in the input."""
        return [tap * self.dilation[axis] - self.before[axis] for tap in range(self.window[axis])]

    def input_staging(self) -> Staging:
        return Staging(
            [Axis(size, self.counts[i], self.stride[i], self.reaches(i)) for i, size in enumerate(self.sizes)]
        )

    def forward_staging(self) -> Staging:
        """Unfolding takes longer to copy, which only many filters repay."""
        *outer, last = self.input_staging().axes
        is_unfolded = self.filters >= _FEWEST_UNFOLDED_FILTERS and last.count <= _LONGEST_UNFOLDED_ROW
        return Staging([*outer, replace(last, is_unfolded=is_unfolded and bool(outer))])

    def gradient_staging(self) -> tuple[Staging, list[list[tuple[int, int]]]]:
        """For each phase of the input, also the weight and the staged gradient that its taps read."""
        axes, phases_by_axis = [], []
        for i, stride in enumerate(self.stride):
            phases: list[list[tuple[int, int]]] = [[] for _ in range(stride)]
            for tap, reach in enumerate(self.reaches(i)):
                phases[reach % stride].append((tap, -(reach // stride)))
            shifts = [shift for phase in phases for _, shift in phase]
            axes.append(Axis(self.counts[i], -(-self.sizes[i] // stride), 1, shifts))
            phases_by_axis.append(phases)
        staging = Staging(axes)

        def offsets(taps_and_shifts: Sequence[tuple[int, int]]) -> tuple[int, int]:
            taps, shifts = zip(*taps_and_shifts, strict=True)
            return int(np.ravel_multi_index(taps, self.window)), staging.offset(shifts)

        return staging, [
            [*map(offsets, itertools.product(*phase))] for phase in itertools.product(*phases_by_axis)
        ]

    def group_weights(self, b: Builder, weight: Value, item: Index) -> Matrix:
        """Filters by channels, at the first tap. An item is one group of one image."""
        _, group = unravel(item, [self.batch, self.groups])
        start = b.offset(weight, self.element, group * (self.filters * self.channels * self.taps))
        return Matrix(start, self.channels * self.taps, self.taps)


class Room(NamedTuple):
    """The elements of scratch memory that a kernel needs."""

    per_image: int
    fixed: int


def convolve_room(b: Builder, conv: Convolution) -> Room:
    return _staged_room(b, conv, conv.forward_staging(), conv.channels)


def input_gradient_room(b: Builder, conv: Convolution) -> Room:
    return _staged_room(b, conv, conv.gradient_staging()[0], conv.filters)


def _staged_room(b: Builder, conv: Convolution, staging: Staging, channels: int) -> Room:
    per_image = 0 if conv.is_pointwise else conv.groups * channels * staging.channel_size
    return Room(per_image, b.lanes(conv.element))  # a vector may be read from the very last position


def convolve(b: Builder, conv: Convolution, x: Value, weight: Value, out: Value, scratch: Value) -> None:
    def weights(item: Index) -> Matrix:
        return conv.group_weights(b, weight, item)

    product = _Product(b, conv, conv.filters, conv.channels, weights, out, conv.counts, is_forward=True)
    staging, staged = conv.forward_staging(), x if conv.is_pointwise else scratch
    if not conv.is_pointwise:
        staging.write(b, conv.element, conv.batch * conv.groups * conv.channels, x, scratch)
    # With one tap, the staged copy holds just the elements that are read. Few of them need no packing.
    is_small = staging.positions <= min(conv.filters, _MOST_UNPACKED_POSITIONS) and b.target.has_masked_loads
    if conv.taps == 1 and not is_small:
        product.write_pointwise(staged)
    else:
        product.write(staging, staged, [list(enumerate(staging.offsets()))], [1] * len(conv.sizes))


def input_gradient(
    b: Builder, conv: Convolution, grad: Value, weight: Value, out: Value, scratch: Value
) -> None:
    """Each phase of the input is reached by some of the taps, and is a convolution of `grad` with those."""

    def weights(item: Index) -> Matrix:
        return conv.group_weights(b, weight, item).T

    product = _Product(b, conv, conv.channels, conv.filters, weights, out, conv.sizes)
    if conv.is_pointwise:
        product.write_pointwise(grad)
        return
    staging, taps = conv.gradient_staging()
    staging.write(b, conv.element, conv.batch * conv.groups * conv.filters, grad, scratch)
    product.write(staging, scratch, taps, conv.stride)


@dataclass
class _Product:
    """For each item, `rows` output channels, each a sum over `depth` input channels and their taps."""

    b: Builder
    conv: Convolution
    rows: int
    depth: int
    weights: Callable[[Index], Matrix]
    out: Value
    sizes: Sequence[int]
    # Then each filter's weights are contiguous, in the order of the sum.
    is_forward: bool = False

    def write_pointwise(self, source: Value) -> None:
        b, element, positions = self.b, self.conv.element, math.prod(self.sizes)

        def operands(item: Index) -> Operands:
            right = Matrix(source, positions, 1).at(b, element, item * self.depth, 0)
            out = Matrix(self.out, positions, 1).at(b, element, item * self.rows, 0)
            return Operands(self.weights(item), right, out)

        gemm(b, element, self.rows, positions, self.depth, operands, self.conv.batch * self.conv.groups)

    def write(
        self,
        staging: Staging,
        staged: Value,
        phases: Sequence[Sequence[tuple[int, int]]],
        steps: Sequence[int],
    ) -> None:
        """Each phase lists its taps, and fills every `steps`-th element of the output along each axis."""
        b, element, items = self.b, self.conv.element, self.conv.batch * self.conv.groups
        if self.conv.is_depthwise and not self.conv.is_pointwise:
            depthwise.correlate(
                b, element, items, staging, staged, self.weights, phases, steps, self.out, self.sizes
            )
            return
        tap_table = table(b, [tap for phase in phases for tap in phase])
        tap_bounds = table(b, [0, *itertools.accumulate(map(len, phases))])
        width = panel_width(b, element)
        chunk_rows = min(self.rows, CHUNK_ROWS)
        is_one_tap = [*map(list, phases)] == [[(0, 0)]]
        # Without gaps, sums go straight to their places.
        is_direct = staging.extents[1:] == list(self.sizes[1:]) and math.prod(steps) == 1
        has_dots = is_direct and self.is_forward
        thin = (
            count_thin_columns(b, element, staging.positions, self.depth * self.conv.taps) if has_dots else 0
        )
        positions = staging.positions - thin
        panels, chunks = ceil_div(positions, width), ceil_div(self.rows, chunk_rows)
        # The larger operand is passed over only once.
        weights_are_larger = self.rows * self.conv.taps > staging.channel_size

        def write_block(index: Index) -> None:
            if weights_are_larger:
                item, chunk, panel, phase = unravel(index, [items, chunks, panels, len(phases)])
            else:
                item, panel, chunk, phase = unravel(index, [items, panels, chunks, len(phases)])
            first_row, first = chunk * chunk_rows, panel * width
            rows = block_length(b, self.rows, first_row, chunk_rows)
            first_tap = b.load(I64, tap_bounds, phase)
            taps = Taps(
                b.offset(tap_table, I64, first_tap * 2), b.load(I64, tap_bounds, phase + 1) - first_tap
            )
            left = self.weights(item).at(b, element, first_row, 0)
            right = Matrix(staged, staging.channel_size, 1).at(b, element, item * self.depth, first)
            block = Matrix(b.alloca(element, chunk_rows * width + b.lanes(element), align=64), width, 1)
            if is_direct:
                block = Matrix(self.out, staging.positions, 1).at(
                    b, element, item * self.rows + first_row, first
                )

            def multiply(columns: Index) -> None:
                multiply_panel(
                    b,
                    element,
                    rows,
                    columns,
                    self.depth,
                    left,
                    right,
                    block,
                    all_rows=self.rows,
                    taps=None if is_one_tap else taps,
                )

            with_panel_columns(b, positions, first, width, multiply)
            if thin:
                with b.if_(first + width >= positions):
                    last = right.at(b, element, 0, positions - first)
                    self._write_thin_end(
                        thin, rows, left, last, taps, block.at(b, element, 0, positions - first)
                    )
            if is_direct:
                return
            # A few channels at a time, as planes often lie a multiple of the cache's period apart.
            for row, count in blocks(b, rows, _COPIED_ROWS):
                part = block.at(b, element, row, 0)
                self._copy_out(
                    staging, part, item, first_row + row, count, first, unravel(phase, steps), steps
                )

        cycles = (
            chunk_rows * (width // b.lanes(element)) * (self.depth * self.conv.taps // len(phases) // 2 + 4)
        )
        parallel_range(b, items * chunks * panels * len(phases), cycles, write_block)

    def _write_thin_end(
        self, count: int, rows: Index, weights: Matrix, staged: Matrix, taps: Taps, out: Matrix
    ) -> None:
        b, element, window = self.b, self.conv.element, self.conv.taps
        depth = self.depth * window
        unfolded = Matrix(b.alloca(element, count * depth, align=64), depth, 1)
        for tap in b.range(0, window):
            offset = b.load(I64, taps.offsets, tap * 2 + 1)
            for channel in b.range(0, self.depth):
                values = staged.load(b, element.vector(count), channel, offset)
                unfolded.T.store(b, values, channel * window + tap, 0)
        filters = Matrix(weights.pointer, depth, 1)
        dot_products(b, element, count, rows, depth, unfolded, filters.T, out.T)

    def _copy_out(
        self,
        staging: Staging,
        block: Matrix,
        item: Index,
        first_row: Index,
        rows: Index,
        first: Index,
        phase: Sequence[Index],
        steps: Sequence[int],
    ) -> None:
        """Store the positions of a block that are real outputs, and not the gaps between their lines."""
        b, element, pitch = self.b, self.conv.element, staging.pitch
        vector, end = element.vector(b.lanes(element)), b.min(first + block.row_stride, staging.positions)
        out = Matrix(self.out, math.prod(self.sizes), 1).at(b, element, item * self.rows + first_row, 0)
        for line in b.range(first // pitch, ceil_div(end, pitch)):
            places = unravel(line, staging.extents[:-1])
            coordinates = [place * steps[i] + phase[i] for i, place in enumerate(places)]
            stop = b.min(end - line * pitch, ceil_div(self.sizes[-1] - phase[-1], steps[-1]))
            for coordinate, size in zip(coordinates, self.sizes, strict=False):
                stop = b.select(coordinate < size, stop, 0)
            for column in b.range(b.max(first - line * pitch, 0), stop, vector.lanes):
                mask = b.first_lanes(stop - column, vector.lanes)
                position = ravel([*coordinates, column * steps[-1] + phase[-1]], self.sizes)
                for row in b.range(0, rows):
                    value = block.load(b, vector, row, line * pitch + column - first)
                    store_every(b, value, out.pointer, out.index(row, position), steps[-1], mask)
