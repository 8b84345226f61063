"""The gradient of a convolution's weights.

It is the product of the staged input, as (channels x taps) by positions, with the transposed gradient.
The batch is cut into a fixed number of parts, whose sums are added at the end.
"""

from __future__ import annotations

import itertools
import math

from dy2st.runtime.backends.native.kernels import depthwise
from dy2st.runtime.backends.native.kernels.convolution import Convolution, Room
from dy2st.runtime.backends.native.kernels.matrix import Matrix, block_length, ceil_div, unravel, vector_steps
from dy2st.runtime.backends.native.kernels.packing import pack
from dy2st.runtime.backends.native.kernels.staging import table
from dy2st.runtime.backends.native.kernels.threads import parallel_range
from dy2st.runtime.backends.native.kernels.tiles import (
    CHUNK_ROWS,
    Taps,
    multiply_panel,
    panel_width,
    with_panel_columns,
)
from dy2st.runtime.backends.native.llvm import I64, Builder, Index, Value

_WANTED_TASKS = 8


def weight_gradient_room(b: Builder, conv: Convolution) -> Room:
    plan = _Plan(b, conv)
    if conv.is_depthwise:
        return Room(conv.groups * plan.staged_size, 0)
    return Room(conv.groups * (plan.flipped_size + plan.staged_size), plan.partial_size)


def weight_gradient(b: Builder, conv: Convolution, x: Value, grad: Value, out: Value, scratch: Value) -> None:
    plan, items = _Plan(b, conv), conv.batch * conv.groups
    if conv.is_depthwise:
        plan.staging.write(b, conv.element, items, x, scratch)
        depthwise.weight_gradient(b, conv.element, conv.batch, conv.groups, plan.staging, scratch, grad, out)
        return
    partial = Matrix(scratch, plan.columns, 1)
    flipped = b.offset(scratch, conv.element, plan.partial_size)
    staged = b.offset(flipped, conv.element, items * plan.flipped_size)
    plan.staging.write(b, conv.element, items * conv.channels, x, staged)
    plan.flip(grad, flipped)
    plan.multiply(staged, flipped, partial)
    plan.add_parts(partial, out)


class _Plan:
    def __init__(self, b: Builder, conv: Convolution) -> None:
        self.b, self.conv, self.element = b, conv, conv.element
        self.lanes, self.width = b.lanes(conv.element), panel_width(b, conv.element)
        self.staging, self.positions = conv.input_staging(), math.prod(conv.counts)
        self.rows, self.columns = conv.channels * conv.taps, self._whole_vectors(conv.filters)
        self.panels, self.chunks = -(-self.columns // self.width), -(-self.rows // CHUNK_ROWS)
        self.parts = max(_WANTED_TASKS // (conv.groups * self.panels * self.chunks), 1)
        self.partial_size = self.parts * conv.groups * self.rows * self.columns
        # For one group of one image:
        self.flipped_size = self._whole_vectors(self.positions) * self.columns
        self.staged_size = conv.channels * self.staging.channel_size

    def _whole_vectors(self, size: int) -> int:
        return -(-size // self.lanes) * self.lanes

    def _flipped(self, flipped: Value, item: Index) -> Matrix:
        return Matrix(self.b.offset(flipped, self.element, item * self.flipped_size), self.columns, 1)

    def flip(self, grad: Value, flipped: Value) -> None:
        b, conv = self.b, self.conv

        def write(item: Index) -> None:
            source = Matrix(grad, self.positions, 1).at(b, self.element, item * conv.filters, 0)
            pack(b, self.element, source.T, self.positions, conv.filters, self._flipped(flipped, item))

        parallel_range(b, conv.batch * conv.groups, 4 * self.flipped_size // self.lanes, write)

    def multiply(self, staged: Value, flipped: Value, partial: Matrix) -> None:
        b, conv, element, staging = self.b, self.conv, self.element, self.staging
        lines, length = itertools.product(*map(range, conv.counts[:-1])), conv.counts[-1]
        line_offsets = [
            (staging.position([*line, 0]), i * length * self.columns) for i, line in enumerate(lines)
        ]
        channel_starts = range(0, self.staged_size, staging.channel_size)
        row_offsets = [sum(pair) for pair in itertools.product(channel_starts, staging.offsets())]
        sizes = [self.parts, conv.groups, self.panels, self.chunks]

        def write_block(index: Index) -> None:
            part, group, panel, chunk = unravel(index, sizes)
            first_row, first_column = chunk * CHUNK_ROWS, panel * self.width
            rows = block_length(b, self.rows, first_row, CHUNK_ROWS)
            taps = Taps(
                table(b, line_offsets), len(line_offsets), b.offset(table(b, row_offsets), I64, first_row)
            )
            out = partial.at(b, element, (part * conv.groups + group) * self.rows + first_row, first_column)

            def write_panel(columns: Index) -> None:
                for row in b.range(0, rows):
                    b.zero_bytes(out.at(b, element, row, 0).pointer, columns * element.size)
                for image in b.range(part * conv.batch // self.parts, (part + 1) * conv.batch // self.parts):
                    item = image * conv.groups + group
                    left = Matrix(b.offset(staged, element, item * self.staged_size), 0, 1)
                    right = self._flipped(flipped, item).at(b, element, 0, first_column)
                    multiply_panel(
                        b,
                        element,
                        rows,
                        columns,
                        length,
                        left,
                        right,
                        out,
                        all_rows=self.rows,
                        accumulate=1,
                        taps=taps,
                    )

            with_panel_columns(b, self.columns, first_column, self.width, write_panel)

        vectors = min(self.rows, CHUNK_ROWS) * min(self.columns, self.width) // self.lanes
        parallel_range(
            b, math.prod(sizes), ceil_div(conv.batch, self.parts) * self.positions * vectors // 2, write_block
        )

    def add_parts(self, partial: Matrix, out: Value) -> None:
        b, conv = self.b, self.conv

        def write(index: Index) -> None:
            group, row = unravel(index, [conv.groups, self.rows])
            target = Matrix(b.offset(out, self.element, group * conv.filters * self.rows), 1, self.rows)
            for column, mask in vector_steps(b, conv.filters, self.lanes):
                total = b.variable(b.const(self.element.vector(self.lanes), 0))
                for part in b.range(0, self.parts):
                    total.set(
                        total.get()
                        + partial.load(b, total.type, part * conv.groups * self.rows + index, column)
                    )
                target.store(b, total.get(), row, column, mask)

        parallel_range(b, conv.groups * self.rows, 2 * self.columns, write)
