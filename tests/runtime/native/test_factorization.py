import ctypes

import numpy as np
import pytest

from dy2st.runtime.backends.native.kernels import factorization
from dy2st.runtime.backends.native.kernels.matrix import Matrix
from dy2st.runtime.backends.native.llvm import I64, PTR, Builder, Type, load


def compiled(name, n, columns, dtype):
    """A function from (a, right) to the result, or to None where LAPACK should decide."""
    b, element = Builder(), Type.of(np.dtype(dtype))

    def body(*pointers):
        a, right, out = (
            Matrix(p, width, 1) for p, width in zip(pointers, (n, columns, columns), strict=False)
        )
        if name == "det":
            is_sound, value = factorization.det(b, element, n, a, pointers[3])
            b.store(value, out.pointer)
        elif name == "cholesky":
            is_sound = factorization.cholesky(b, element, n, a, out, pointers[3])
        else:
            is_sound = factorization.solve(
                b, element, n, columns, a, right if name == "solve" else None, out, pointers[3]
            )
        return b.convert(is_sound, I64)

    b.define("main", I64, [PTR] * 4, body, export=True)
    library, scratch = load(b.module), np.full(factorization.scratch_doubles(b, n, columns), np.nan)

    def call(a, right):
        out = np.empty(() if name == "det" else (n, columns), dtype)
        function = ctypes.CFUNCTYPE(ctypes.c_int64, *[ctypes.c_void_p] * 4)(library.address("main"))
        return out if function(*(x.ctypes.data for x in (a, right, out, scratch))) else None

    return call


@pytest.mark.parametrize(("n", "dtype"), [(1, "d"), (3, "f"), (4, "d"), (7, "f"), (37, "d")])
@pytest.mark.parametrize("name", ["inv", "solve", "det", "cholesky"])
def test_agrees_with_lapack(name, n, dtype):
    columns, rng = {"solve": 1 + n % 3, "det": 0}.get(name, n), np.random.default_rng(0)
    function = compiled(name, n, columns, dtype)
    for _ in range(10):
        a, right = rng.normal(size=(n, n)), rng.normal(size=(n, columns)).astype(dtype)
        if name == "cholesky":
            a = np.tril(a @ a.T + np.eye(n)) + np.triu(a, 1)  # the upper triangle is never read
        a = a.astype(dtype)
        expected = np.linalg.solve(a, right) if name == "solve" else getattr(np.linalg, name)(a)
        tolerance = 1e-6 if dtype == "f" else 1e-10
        np.testing.assert_allclose(function(a, right), expected, rtol=tolerance, atol=tolerance)


@pytest.mark.parametrize("n", [3, 9])
@pytest.mark.parametrize("name", ["inv", "det", "cholesky"])
def test_doubtful_matrices_are_left_to_lapack(name, n):
    function = compiled(name, n, 0 if name == "det" else n, "d")
    column = np.arange(1.0, n + 1)[:, None] / 7
    with_nan = np.eye(n)
    with_nan[-1, 0] = np.nan
    for a in (np.zeros((n, n)), column @ column.T, with_nan, np.eye(n) * 1e-310):
        assert function(a, a) is None
    assert function(np.eye(n), np.eye(n)) is not None
