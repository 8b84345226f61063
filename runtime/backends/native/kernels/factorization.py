"""inv, solve, det and cholesky, by elimination with partial pivoting, in doubles as NumPy computes them.

Each gives a condition: that every pivot was clearly usable. Otherwise the matrix is singular, nearly
so, or not finite, and the caller should let LAPACK decide between an answer and an error.
"""

from __future__ import annotations

import math

from dy2st.runtime.backends.native.kernels.matrix import Matrix, at_most, ceil_div, vector_steps
from dy2st.runtime.backends.native.kernels.shared import shared_function
from dy2st.runtime.backends.native.llvm import (
    BOOL,
    F64,
    I64,
    PTR,
    Builder,
    Condition,
    Index,
    Type,
    Value,
)

_LARGEST = 128  # beyond this, LAPACK's blocking wins
_MOST_DOUBLES = 2 * (_LARGEST + 8) ** 2  # enough for all that `fits`
_UNROLLED = 6
_CANCELLED = 1e-13  # a pivot this small beside its column may be zero under other rounding


def fits(n: Index, columns: Index) -> Condition:
    """Whether these kernels take a matrix of side n with this many right-hand sides."""
    return (n <= _LARGEST) & (n * columns <= _LARGEST**2)


def _row_length(b: Builder, n: Index, columns: Index) -> Index:
    """Never a multiple of 64, at which a column would crowd into a few sets of the cache."""
    length = padded(b, n) + padded(b, columns)
    return length + b.lanes(F64) * (1 - b.min(length % 64, 1))


def _workspace(b: Builder, n: Index, columns: Index) -> Value:
    """Zeroed rows for the matrix beside its right-hand sides, and one more."""
    size = (n + 1) * _row_length(b, n, columns)
    pointer = b.alloca(F64, size if isinstance(size, int) else _MOST_DOUBLES, align=64)
    b.zero_bytes(pointer, size * F64.size)
    return pointer


def solve(
    b: Builder,
    element: Type,
    n: Index,
    columns: Index,
    a: Matrix,
    right: Matrix | None,
    out: Matrix,
) -> Value:
    """`out = inv(a) @ right`, where None stands for the identity."""
    return _eliminate(b, element, n, columns, a, right, out)[0]


def det(b: Builder, element: Type, n: Index, a: Matrix) -> tuple[Value, Value]:
    """The condition, and the determinant as a double."""
    is_sound, product = _eliminate(b, element, n, 0, a, None, a)
    is_in_range = b.intrinsic("fabs", product) < math.inf  # NumPy sums logarithms, so it overflows later
    return is_sound & is_in_range, product


def cholesky(b: Builder, element: Type, n: Index, a: Matrix, out: Matrix) -> Value:
    """The lower factor, from the lower triangle of `a`."""
    if at_most(n, _UNROLLED):
        return _tiny_cholesky(b, element, n, a, out)
    work = Matrix(_workspace(b, n, 0), padded(b, n), 1)
    copy_matrix(b, n, n, element, a.T, F64, work)
    is_sound = b.alloca(BOOL)
    b.call(shared_function(b, _cholesky, [], [I64, PTR, PTR]), n, work.pointer, is_sound)
    for i in b.range(0, n):
        for j in b.range(0, n):
            out.store(b, b.convert(b.select(j <= i, work.load(b, F64, j, i), 0), element), i, j)
    return b.load(BOOL, is_sound)


def _is_tiny(n: Index, columns: Index) -> bool:
    return at_most(n, _UNROLLED) and at_most(columns, 8)


def padded(b: Builder, size: Index) -> Index:
    return ceil_div(size, b.lanes(F64)) * b.lanes(F64)


def _is_usable(b: Builder, pivot: Value, scale: Value) -> Value:
    return (pivot > scale * _CANCELLED) & (pivot > 1e-150) & (pivot < 1e150)


def copy_matrix(
    b: Builder, rows: Index, columns: Index, element: Type, source: Matrix, type: Type, target: Matrix
) -> None:
    lanes = b.lanes(F64) if source.column_stride == 1 and target.column_stride == 1 and columns != 1 else 1
    for row in b.range(0, rows):
        for column, mask in vector_steps(b, columns, lanes, compact=True):
            target.store(
                b,
                b.convert(source.load(b, element.vector(lanes), row, column, mask), type),
                row,
                column,
                mask,
            )


def _eliminate(
    b: Builder,
    element: Type,
    n: Index,
    columns: Index,
    a: Matrix,
    right: Matrix | None,
    out: Matrix,
) -> tuple[Value, Value]:
    if isinstance(n, int) and isinstance(columns, int) and _is_tiny(n, columns):
        return _tiny_eliminate(b, element, n, columns, a, right, out)
    work = Matrix(_workspace(b, n, columns), _row_length(b, n, columns), 1)
    sides = work.at(b, F64, 0, padded(b, n))
    copy_matrix(b, n, n, element, a, F64, work)
    if right is not None:
        copy_matrix(b, n, columns, element, right, F64, sides)
    else:
        for i in b.range(0, columns):
            sides.store(b, b.const(F64, 1), i, i)
    is_sound, product = b.alloca(BOOL), b.alloca(F64)
    function = shared_function(b, _eliminate_in_place, [], [I64, I64, PTR, PTR, PTR])
    b.call(function, n, work.row_stride, work.pointer, is_sound, product)
    copy_matrix(b, n, columns, F64, sides, element, out)
    return b.load(BOOL, is_sound), b.load(F64, product)


def _subtract_rows(
    b: Builder,
    work: Matrix,
    rows: tuple[Index, Index],
    columns: tuple[Index, Index],
    source: Index,
    factors: Matrix,
) -> None:
    """Take `factors[row, source]` times row `source` from each row, in whole vectors."""
    vector = F64.vector(b.lanes(F64))
    for row in b.range(*rows):
        factor = b.splat(-factors.load(b, F64, row, source), vector.lanes)
        for column in b.range(columns[0] & -vector.lanes, columns[1], vector.lanes):
            work.store(
                b,
                b.fma(factor, work.load(b, vector, source, column), work.load(b, vector, row, column)),
                row,
                column,
            )


def _subtract_panel(
    b: Builder,
    work: Matrix,
    rows: tuple[Index, Index],
    columns: tuple[Index, Index],
    sources: list[Index],
    factors: Matrix,
) -> None:
    """`_subtract_rows` for each of several sources in turn, with one load and one store of each vector."""
    vector = F64.vector(b.lanes(F64))
    for column in b.range(*columns, vector.lanes):
        negated = [-work.load(b, vector, source, column) for source in sources]
        for row in b.range(*rows):
            rest = work.load(b, vector, row, column)
            for source, term in zip(sources, negated, strict=True):
                rest = b.fma(factors.load(b, F64, row, source), term, rest)
            work.store(b, rest, row, column)


def _swap_rows(
    b: Builder, work: Matrix, first: Index, second: Index, columns: tuple[Index, Index], lanes: int
) -> None:
    vector = F64.vector(lanes)
    for column in b.range(*columns, vector.lanes):
        upper, lower = work.load(b, vector, first, column), work.load(b, vector, second, column)
        work.store(b, lower, first, column)
        work.store(b, upper, second, column)


def _scale_row(b: Builder, work: Matrix, row: Index, columns: tuple[Index, Index], factor: Value) -> None:
    vector = F64.vector(b.lanes(F64))
    for column in b.range(columns[0] & -vector.lanes, columns[1], vector.lanes):
        work.store(b, work.load(b, vector, row, column) * factor, row, column)


def _eliminate_in_place(
    b: Builder, n: Value, width: Value, pointer: Value, is_sound: Value, det: Value
) -> None:
    """Rows hold the matrix and then its right-hand sides. A spare last row starts as zeros."""
    work, vector = Matrix(pointer, width, 1), F64.vector(b.lanes(F64))
    sides = padded(b, n), width
    for row in b.range(0, n):
        for column in b.range(0, n, vector.lanes):
            size = b.intrinsic("fabs", work.load(b, vector, row, column))
            work.store(b, size + work.load(b, vector, n, column), n, column)

    product = b.variable(b.const(F64, 1))
    b.store(b.const(BOOL, False), is_sound)
    # A panel is one vector wide. The columns after it wait until all of its pivots are known.
    multipliers = b.alloca(F64, _LARGEST * vector.lanes, align=64)
    for start in b.range(0, n, vector.lanes):
        stop, later = b.min(start + vector.lanes, n), (start + vector.lanes, width)
        factors = Matrix(b.offset(multipliers, F64, -start), vector.lanes, 1)
        for k in b.range(start, stop):
            largest, chosen = b.variable(b.const(F64, 0)), b.variable(k)
            for row in b.range(k, n):
                size = b.intrinsic("fabs", work.load(b, F64, row, k))
                chosen.set(b.select(size > largest.get(), row, chosen.get()))
                largest.set(b.select(size > largest.get(), size, largest.get()))
            with b.if_(~_is_usable(b, largest.get(), work.load(b, F64, n, k)), likely=False):
                b.ret()
            with b.if_(chosen.get().ne(k)):
                product.set(-product.get())
                _swap_rows(b, work, k, chosen.get(), (start, width), vector.lanes)
                _swap_rows(b, factors, k, chosen.get(), (start, k), 1)
            pivot = work.load(b, F64, k, k)
            product.set(_unless_out_of_range(b, product.get() * pivot))
            inverse, source = 1 / pivot, work.load(b, vector, k, start)
            for row in b.range(k + 1, n):
                factor = work.load(b, F64, row, k) * inverse
                factors.store(b, factor, row, k)
                work.store(b, b.fma(-factor, source, work.load(b, vector, row, start)), row, start)
        for k in b.range(start, stop):
            _subtract_rows(b, work, (k + 1, stop), later, k, factors)
        with b.if_(b.compare("<", stop, n)):
            _subtract_panel(b, work, (stop, n), later, [start + i for i in range(vector.lanes)], factors)

    for start in b.range((n - 1) & -vector.lanes, -1, -vector.lanes):
        is_whole = start + vector.lanes <= n
        for k in b.range(b.min(start + vector.lanes, n) - 1, start - 1, -1):
            _scale_row(b, work, k, sides, 1 / work.load(b, F64, k, k))
            _subtract_rows(b, work, (b.select(is_whole, start, 0), k), sides, k, work)
        with b.if_(b.compare(">", start, 0) & is_whole):
            _subtract_panel(
                b, work, (0, start), sides, [start + i for i in reversed(range(vector.lanes))], work
            )
    b.store(product.get(), det)
    b.store(b.const(BOOL, True), is_sound)


def _unless_out_of_range(b: Builder, product: Value) -> Value:
    """NaN once a product has lost digits to underflow; overflow stays infinite by itself."""
    return b.select(b.intrinsic("fabs", product) > 1e-300, product, math.nan)


def _cholesky(b: Builder, n: Value, pointer: Value, is_sound: Value) -> None:
    """Turns the upper triangle into the transposed factor. The spare last row keeps the diagonal."""
    work = Matrix(pointer, padded(b, n), 1)
    for k in b.range(0, n):
        work.store(b, work.load(b, F64, k, k), n, k)
    b.store(b.const(BOOL, False), is_sound)
    for k in b.range(0, n):
        pivot = work.load(b, F64, k, k)
        with b.if_(~_is_usable(b, pivot, work.load(b, F64, n, k)), likely=False):
            b.ret()
        root = b.intrinsic("sqrt", pivot)
        _scale_row(b, work, k, (k, n), 1 / root)
        for row in b.range(k + 1, n):
            _subtract_rows(b, work, (row, row + 1), (row, n), k, work.T)
        work.store(b, root, k, k)
    b.store(b.const(BOOL, True), is_sound)


def _tiny_eliminate(
    b: Builder, element: Type, n: int, columns: int, a: Matrix, right: Matrix | None, out: Matrix
) -> tuple[Value, Value]:
    """Wholly in registers. The matrix is held as scalars, which keeps the chain through the pivots short."""
    rows = [[b.convert(a.load(b, element, i, j), F64) for j in range(n)] for i in range(n)]
    scales = [
        sum((b.intrinsic("fabs", row[j]) for row in rows[1:]), b.intrinsic("fabs", rows[0][j]))
        for j in range(n)
    ]
    for i, row in enumerate(rows if columns else []):  # the right-hand sides, as one more item
        if right is None:
            row.append(b.const_vector(F64, [i == j for j in range(columns)]))
        else:
            row.append(b.convert(right.load(b, element.vector(columns), i, 0), F64))

    is_sound, product, inverses = b.const(BOOL, True), b.const(F64, 1), []
    for k in range(n):
        product = _bring_up_pivot(b, rows, k, product)
        pivot = rows[k][k]
        is_sound &= _is_usable(b, b.intrinsic("fabs", pivot), scales[k])
        product = _unless_out_of_range(b, product * pivot)
        inverses.append(1 / pivot)
        for row in rows[k + 1 :]:
            factor = -row[k] * inverses[k]
            row[k + 1 :] = [b.fma(factor, x, y) for x, y in zip(rows[k][k + 1 :], row[k + 1 :], strict=True)]
    for k in reversed(range(n if columns else 0)):
        solved = rows[k][n] * inverses[k]
        out.store(b, b.convert(solved, element), k, 0)
        for row in rows[:k]:
            row[n] = b.fma(-row[k], solved, row[n])
    return is_sound, product


def _bring_up_pivot(b: Builder, rows: list[list[Value]], k: int, product: Value) -> Value:
    """Swap the row with the largest entry in column k into row k. Gives `product` with its new sign."""
    for row in rows[k + 1 :]:
        upper, lower = rows[k][k:], row[k:]
        slots = [b.variable(value) for value in (*upper, *lower, product)]
        # A branch, as the choice tends to repeat from call to call, and selects would lengthen the chain.
        with b.if_(b.intrinsic("fabs", lower[0]) > b.intrinsic("fabs", upper[0]), likely=False):
            for slot, value in zip(slots, (*lower, *upper, -product), strict=True):
                slot.set(value)
        *values, product = (slot.get() for slot in slots)
        rows[k][k:], row[k:] = values[: len(upper)], values[len(upper) :]
    return product


def _tiny_cholesky(b: Builder, element: Type, n: int, a: Matrix, out: Matrix) -> Value:
    rows = [[b.convert(a.load(b, element, i, j), F64) for j in range(i + 1)] for i in range(n)]
    is_sound, diagonal = b.const(BOOL, True), [row[-1] for row in rows]
    for k in range(n):
        is_sound &= _is_usable(b, rows[k][k], diagonal[k])
        rows[k][k] = b.intrinsic("sqrt", rows[k][k])
        for i in range(k + 1, n):
            rows[i][k] /= rows[k][k]
            for j in range(k + 1, i + 1):
                rows[i][j] = b.fma(-rows[i][k], rows[j][k], rows[i][j])
    for i, row in enumerate(rows):
        out.store(b, b.convert(b.pack(row + [b.const(F64, 0)] * (n - 1 - i)), element), i, 0)
    return is_sound
