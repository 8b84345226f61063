"""Copy part of a matrix, with any strides, into rows of whole vectors."""

from __future__ import annotations

from dy2st.runtime.backends.native.kernels.matrix import Matrix, transposed, vector_steps
from dy2st.runtime.backends.native.kernels.shared import shared_function
from dy2st.runtime.backends.native.llvm import I64, PTR, Builder, Index, Type, Value


def pack(b: Builder, element: Type, source: Matrix, rows: Index, columns: Index, buffer: Matrix) -> None:
    """Copy `source` to `buffer`, which has room for whole vectors along both axes."""
    vector = element.vector(b.lanes(element))
    if source.column_stride != 1 and source.row_stride == 1:
        function = shared_function(b, _pack_transposed, [vector], _PACK_PARAMETERS)
    else:
        function = shared_function(b, _pack_rows, [vector, source.column_stride == 1], _PACK_PARAMETERS)
    b.call(
        function,
        source.pointer,
        source.row_stride,
        source.column_stride,
        rows,
        columns,
        buffer.pointer,
        buffer.row_stride,
    )


_PACK_PARAMETERS = PTR, I64, I64, I64, I64, PTR, I64


def _pack_rows(
    b: Builder,
    vector: Type,
    is_contiguous: bool,
    pointer: Value,
    row_stride: Value,
    column_stride: Value,
    rows: Value,
    columns: Value,
    buffer: Value,
    buffer_row: Value,
) -> None:
    source = Matrix(pointer, row_stride, 1 if is_contiguous else column_stride)
    for row in b.range(0, rows):
        for column, mask in vector_steps(b, columns, vector.lanes):
            b.prefetch(source.at(b, vector, row + 16, column).pointer)
            b.store(source.load(b, vector, row, column, mask), buffer, row * buffer_row + column)


def _pack_transposed(
    b: Builder,
    vector: Type,
    pointer: Value,
    _: Value,
    column_stride: Value,
    rows: Value,
    columns: Value,
    buffer: Value,
    buffer_row: Value,
) -> None:
    lanes = vector.lanes
    for column in b.range(0, columns, lanes):
        starts = [
            b.offset(pointer, vector, b.min(column + i, columns - 1) * column_stride) for i in range(lanes)
        ]
        for row, mask in vector_steps(b, rows, lanes, compact=True):
            square = transposed(b, [b.load(vector, start, row, mask) for start in starts])
            for i, line in enumerate(square):
                b.store(line, buffer, (row + i) * buffer_row + column)
