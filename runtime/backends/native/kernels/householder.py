"""QR, eigenvalues of symmetric matrices and singular values, by Householder reflections in doubles.

Matrices are in C order. Each function clears a flag where rounding could decide more than the last
digits, such as a sign, or whether a value is zero. The caller should then ask LAPACK.
"""

from __future__ import annotations

from typing import NamedTuple

from dy2st.runtime.backends.native.kernels.factorization import copy_matrix, padded
from dy2st.runtime.backends.native.kernels.matrix import Matrix
from dy2st.runtime.backends.native.kernels.shared import shared_function
from dy2st.runtime.backends.native.kernels.tridiagonal import tridiagonal_eigenvalues
from dy2st.runtime.backends.native.llvm import BOOL, F64, I64, PTR, Builder, Condition, Index, Type, Value

_WIDEST = 64
_ROOM = 8192  # doubles, for a matrix whose rows are padded to whole vectors
_LEAST_SCALE, _GREATEST_SCALE = 1e-40, 1e40  # fourth powers must stay in range
_NEGLIGIBLE = 1e-120  # beside the least scale
_CANCELLED = 1e-7  # what is this small beside its neighbours has lost half of its digits
# Values that are worked out from their squares keep their digits down to this share of the greatest.
_SAFE_TO_SQUARE = 0.02


def fits(rows: Index, columns: Index) -> Condition:
    return (rows > 0) & (columns > 0) & (columns <= _WIDEST) & (rows * (columns + 8) <= _ROOM)


def qr(
    b: Builder, element: Type, shape: tuple[Index, Index], a: Value, inner: Index, q: Value | None, r: Value
) -> Value:
    """Q has `inner` columns, and R as many rows. The signs are LAPACK's."""
    parameters = [I64, I64, I64, PTR, PTR, PTR, PTR]
    function, is_sound = shared_function(b, _qr, [element], parameters), _cleared_flag(b)
    b.call(function, *shape, inner, a, b.const(PTR, 0) if q is None else q, r, is_sound)
    return b.load(BOOL, is_sound)


def eigenvalues(b: Builder, element: Type, n: Index, a: Matrix) -> tuple[Value, Value]:
    """The flag, and the eigenvalues as rising doubles. Only the lower triangle is read."""
    function = shared_function(b, _eigenvalues, [element], [I64, PTR, I64, I64, PTR, PTR])
    is_sound, values = _cleared_flag(b), b.alloca(F64, _WIDEST)
    b.call(function, n, a.pointer, a.row_stride, a.column_stride, values, is_sound)
    return b.load(BOOL, is_sound), values


def singular_values(
    b: Builder, element: Type, rows: Index, columns: Index, a: Matrix, *, only_greatest: bool
) -> tuple[Value, Value]:
    """The flag, and the singular values as falling doubles, of a matrix that is not wide."""
    function = shared_function(b, _singular_values, [element], [I64, I64, PTR, I64, I64, I64, PTR, PTR])
    is_sound, values = _cleared_flag(b), b.alloca(F64, _WIDEST)
    b.call(
        function,
        rows,
        columns,
        a.pointer,
        a.row_stride,
        a.column_stride,
        int(only_greatest),
        values,
        is_sound,
    )
    return b.load(BOOL, is_sound), values


def least_squares(
    b: Builder, m: Index, n: Index, sides: Index, a: Value, right: Value, x: Value, values: Value
) -> Value:
    """Store the solution and the singular values, for doubles and a matrix that is clearly of rank n."""
    function = shared_function(b, _least_squares, [], [I64, I64, I64, PTR, PTR, PTR, PTR, PTR])
    is_sound = _cleared_flag(b)
    b.call(function, m, n, sides, a, right, x, values, is_sound)
    return b.load(BOOL, is_sound)


def _cleared_flag(b: Builder) -> Value:
    flag = b.alloca(BOOL)
    b.store(b.const(BOOL, False), flag)
    return flag


def _give_up_unless(b: Builder, condition: Value) -> None:
    with b.if_(~condition, likely=False):
        b.ret()


def _zeros(b: Builder, rows: Index, columns: Index, room: int = _ROOM) -> Matrix:
    matrix, vector = Matrix(b.alloca(F64, room, align=64), padded(b, columns), 1), F64.vector(b.lanes(F64))
    for start in b.range(0, rows * matrix.row_stride, vector.lanes):
        b.store(b.const(vector, 0), matrix.pointer, start)
    return matrix


class _Reflection(NamedTuple):
    """`I - factor * outer(v, v)` turns a line that begins with `head` into `image` and zeros."""

    factor: Value
    image: Value
    head: Value
    tail: Value  # the sum of the magnitudes of the other elements


def _reflection(
    b: Builder, lines: Matrix, line: Index, span: tuple[Index, Index], v: Value, negligible: float
) -> _Reflection:
    """Stores the span of `v`. As in LAPACK, a line without a tail is left as it is."""
    head = lines.load(b, F64, line, span[0])
    squares, tail = b.variable(head * head), b.variable(b.const(F64, 0))
    for i in b.range(span[0] + 1, span[1]):
        x = lines.load(b, F64, line, i)
        b.store(x, v, i)
        squares.set(b.fma(x, x, squares.get()))
        tail.set(tail.get() + b.intrinsic("fabs", x))
    image, is_idle = (
        -b.intrinsic("copysign", b.intrinsic("sqrt", squares.get()), head),
        tail.get() <= negligible,
    )
    b.store(head - image, v, span[0])
    factor = b.select(is_idle, 0, 1 / (image * (image - head)))
    return _Reflection(factor, b.select(is_idle, head, image), head, tail.get())


def _reflect_columns(
    b: Builder, work: Matrix, rows: tuple[Index, Index], columns: tuple[Index, Index], v: Value, factor: Value
) -> None:
    """In whole vectors, so columns just before the first are reflected too."""
    vector = F64.vector(b.lanes(F64))
    with b.if_(factor.ne(0)):
        for column in b.range(columns[0] & -vector.lanes, columns[1], vector.lanes):
            products = b.variable(b.const(vector, 0))
            for row in b.range(*rows):
                products.set(b.fma(b.load(F64, v, row), work.load(b, vector, row, column), products.get()))
            change = products.get() * -factor
            for row in b.range(*rows):
                work.store(
                    b, b.fma(b.load(F64, v, row), change, work.load(b, vector, row, column)), row, column
                )


def _reflect_rows(
    b: Builder, work: Matrix, rows: tuple[Index, Index], columns: tuple[Index, Index], v: Value, factor: Value
) -> None:
    """`v` must be zero outside the columns."""
    vector = F64.vector(b.lanes(F64))
    steps = columns[0] & -vector.lanes, columns[1], vector.lanes
    with b.if_(factor.ne(0)):
        for row in b.range(*rows):
            products = b.variable(b.const(vector, 0))
            for column in b.range(*steps):
                products.set(
                    b.fma(b.load(vector, v, column), work.load(b, vector, row, column), products.get())
                )
            change = b.reduce("add", products.get()) * -factor
            for column in b.range(*steps):
                changed = b.fma(change, b.load(vector, v, column), work.load(b, vector, row, column))
                work.store(b, changed, row, column)


def _qr(
    b: Builder, element: Type, m: Value, n: Value, inner: Value, a: Value, q: Value, r: Value, is_sound: Value
) -> None:
    work, steps, vector = _zeros(b, m, n), b.min(m, n), F64.vector(b.lanes(F64))
    copy_matrix(b, m, n, element, Matrix(a, n, 1), F64, work)
    # For each column, the sum of its magnitudes, and of those below the diagonal.
    scales, tails, factors, diagonal = (b.alloca(F64, _WIDEST, align=64) for _ in range(4))
    for column in b.range(0, n, vector.lanes):
        whole, below = (b.variable(b.const(vector, 0)) for _ in range(2))
        for row in b.range(0, m):
            size = b.intrinsic("fabs", work.load(b, vector, row, column))
            whole.set(whole.get() + size)
            below.set(below.get() + b.select(b.first_lanes(row - column, vector.lanes), size, 0))
        _give_up_unless(b, b.reduce("and", whole.get() < _GREATEST_SCALE))
        b.store(whole.get(), scales, column)
        b.store(below.get(), tails, column)

    vs, is_untouched = b.alloca(F64, _ROOM), b.variable(b.const(BOOL, True))
    for k in b.range(0, steps):
        v = b.offset(vs, F64, k * m)
        factor, image, head, tail = _reflection(b, work.T, k, (k, m), v, 0)
        # The sign of the head, and whether there is a tail, decide the signs of a column and a row.
        noise, first_tail = b.load(F64, scales, k) * _CANCELLED, b.load(F64, tails, k)
        is_tail_clear = (tail > noise) | ((first_tail > 0) & (tail > first_tail * _CANCELLED)) | m.eq(k + 1)
        is_clear = is_untouched.get() | ((b.intrinsic("fabs", head) > noise) & is_tail_clear)
        _give_up_unless(b, is_clear & (b.intrinsic("fabs", image) > _LEAST_SCALE))
        is_untouched.set(is_untouched.get() & factor.eq(0))
        b.store(factor, factors, k)
        b.store(image, diagonal, k)
        _reflect_columns(b, work, (k, m), (k + 1, n), v, factor)

    for row in b.range(0, inner):
        corner = b.load(F64, diagonal, b.min(row, steps - 1))
        for column in b.range(0, n, vector.lanes):
            places = b.iota(vector.lanes) + column
            lower = b.select(places.eq(row), b.splat(corner, vector.lanes), 0)
            kept = b.select(places > row, work.load(b, vector, row, column), lower)
            b.store(b.convert(kept, element), r, row * n + column, places < n)
    b.store(b.const(BOOL, True), is_sound)

    _give_up_unless(b, q.ne(b.const(PTR, 0)))
    basis = Matrix(work.pointer, padded(b, inner), 1)
    for row in b.range(0, m):
        for column in b.range(0, inner, vector.lanes):
            basis.store(b, b.convert(b.iota(vector.lanes).eq(row - column), F64), row, column)
    for k in b.range(steps - 1, -1, -1):
        _reflect_columns(b, basis, (k, m), (k, inner), b.offset(vs, F64, k * m), b.load(F64, factors, k))
    copy_matrix(b, m, inner, F64, basis, element, Matrix(q, inner, 1))


def _least_squares(
    b: Builder,
    m: Value,
    n: Value,
    sides: Value,
    a: Value,
    right: Value,
    x: Value,
    values: Value,
    is_sound: Value,
) -> None:
    work, v, solution = _zeros(b, m, n + sides), b.alloca(F64, _ROOM // 8), Matrix(x, sides, 1)
    copy_matrix(b, m, n, F64, Matrix(a, n, 1), F64, work)
    copy_matrix(b, m, sides, F64, Matrix(right, sides, 1), F64, work.at(b, F64, 0, n))
    for k in b.range(0, n):
        factor, image, _, _ = _reflection(b, work.T, k, (k, m), v, _NEGLIGIBLE)
        _reflect_columns(b, work, (k, m), (k + 1, n + sides), v, factor)
        work.store(b, image, k, k)
        for column in b.range(0, k):
            work.store(b, b.const(F64, 0), k, column)
    has_full_rank, found = singular_values(b, F64, n, n, work, only_greatest=False)
    _give_up_unless(b, has_full_rank)
    b.copy_bytes(values, found, n * F64.size)
    for side in b.range(0, sides):
        for k in b.range(n - 1, -1, -1):
            rest = b.variable(work.load(b, F64, k, n + side))
            for j in b.range(k + 1, n):
                rest.set(b.fma(-work.load(b, F64, k, j), solution.load(b, F64, j, side), rest.get()))
            solved = rest.get() / work.load(b, F64, k, k)
            _give_up_unless(b, b.intrinsic("fabs", solved) < _GREATEST_SCALE)
            solution.store(b, solved, k, side)
    b.store(b.const(BOOL, True), is_sound)


def _read(b: Builder, element: Type, m: Value, n: Value, a: Matrix, *, is_symmetric: bool) -> Matrix:
    """Gives up on a matrix whose scale is out of range."""
    work, scale = _zeros(b, m, n), b.variable(b.const(F64, 0))
    for row in b.range(0, m):
        row_scale = b.variable(b.const(F64, 0))
        for column in b.range(0, row + 1 if is_symmetric else n):
            x = b.convert(a.load(b, element, row, column), F64)
            row_scale.set(row_scale.get() + b.intrinsic("fabs", x))
            for side in (work, work.T) if is_symmetric else (work,):
                side.store(b, x, row, column)
        scale.set(scale.get() + row_scale.get())
    _give_up_unless(b, (scale.get() > _LEAST_SCALE) & (scale.get() < _GREATEST_SCALE))
    return work


def _eigenvalues(
    b: Builder, element: Type, n: Value, a: Value, down: Value, across: Value, values: Value, is_sound: Value
) -> None:
    work = _read(b, element, n, n, Matrix(a, down, across), is_symmetric=True)
    v, squares = _zeros(b, 1, n, _WIDEST).pointer, b.alloca(F64, _WIDEST)
    for k in b.range(0, n - 1):
        rest = k + 1, n
        b.store(b.const(F64, 0), v, k)
        factor, image, _, _ = _reflection(b, work, k, rest, v, _NEGLIGIBLE)
        b.store(image * image, squares, k)
        _reflect_columns(b, work, rest, rest, v, factor)
        _reflect_rows(b, work, rest, rest, v, factor)
    for k in b.range(0, n):
        b.store(work.load(b, F64, k, k), values, k)
    _give_up_unless(b, tridiagonal_eigenvalues(b, n, values, squares))
    reach = b.intrinsic("fabs", b.load(F64, values, 0)) + b.intrinsic("fabs", b.load(F64, values, n - 1))
    for k in b.range(0, n):
        _give_up_unless(b, b.intrinsic("fabs", b.load(F64, values, k)) > reach * _CANCELLED)
    b.store(b.const(BOOL, True), is_sound)


def _singular_values(
    b: Builder,
    element: Type,
    m: Value,
    n: Value,
    a: Value,
    down: Value,
    across: Value,
    only_greatest: Value,
    values: Value,
    is_sound: Value,
) -> None:
    work = _read(b, element, m, n, Matrix(a, down, across), is_symmetric=False)
    left, right = b.alloca(F64, _ROOM // 8), _zeros(b, 1, n, _WIDEST).pointer
    # The squares of a bidiagonal matrix, taken in turn from its diagonal and from above that.
    band, found, squares = (b.alloca(F64, 2 * _WIDEST) for _ in range(3))
    for k in b.range(0, n):
        factor, image, _, _ = _reflection(b, work.T, k, (k, m), left, _NEGLIGIBLE)
        b.store(image * image, band, 2 * k)
        b.store(b.const(F64, 0), band, 2 * k + 1)
        with b.if_(k + 1 < n):
            _reflect_columns(b, work, (k, m), (k + 1, n), left, factor)
            b.store(b.const(F64, 0), right, k)
            factor, image, _, _ = _reflection(b, work, k, (k + 1, n), right, _NEGLIGIBLE)
            b.store(image * image, band, 2 * k + 1)
            _reflect_rows(b, work, (k + 1, m), (k + 1, n), right, factor)

    # Its product with its own transpose is tridiagonal, and has the squares of the values.
    before = b.variable(b.const(F64, 0))
    for k in b.range(0, n):
        on, above = b.load(F64, band, 2 * k), b.load(F64, band, 2 * k + 1)
        b.store(on + before.get(), found, k)
        b.store(on * above, squares, k)
        before.set(above)
    _give_up_unless(b, tridiagonal_eigenvalues(b, n, found, squares))
    for k in b.range(0, n):
        b.store(b.intrinsic("sqrt", b.load(F64, found, n - 1 - k)), values, k)

    greatest = b.load(F64, values, 0)
    with b.if_(only_greatest.eq(0) & ~(b.load(F64, values, n - 1) > greatest * _SAFE_TO_SQUARE)):
        # With the band beside a diagonal of zeros, the eigenvalues are the values and their negatives.
        b.zero_bytes(found, 2 * n * F64.size)
        _give_up_unless(b, tridiagonal_eigenvalues(b, 2 * n, found, band))
        for k in b.range(0, n):
            b.store(b.load(F64, found, 2 * n - 1 - k), values, k)
        _give_up_unless(b, b.load(F64, values, n - 1) > greatest * _CANCELLED)
    b.store(b.const(BOOL, True), is_sound)
