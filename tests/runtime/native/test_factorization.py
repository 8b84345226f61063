import numpy as np
import pytest

from dy2st import InputSpec, to_static


def factorize(a, right):
    positive = a @ a.mT + np.eye(a.shape[-2], dtype=a.dtype)
    lopsided = np.tril(positive) + np.triu(a, 1)  # the upper triangle is never read
    return np.linalg.inv(a), np.linalg.solve(a.mT, right), np.linalg.det(a), np.linalg.cholesky(lopsided)


def assert_agrees(static, a, right):
    tolerance = 1e-4 if a.dtype == np.float32 else 1e-9
    for actual, expected in zip(static(a, right), factorize(a, right), strict=True):
        np.testing.assert_allclose(actual, expected, rtol=tolerance, atol=tolerance, strict=True)


@pytest.mark.parametrize(
    ("batch", "n", "dtype"),
    [((), 1, "d"), ((), 4, "d"), ((50, 40), 3, "f"), ((2,), 7, "f"), ((), 32, "d"), ((), 37, "d")],
)
def test_agrees_with_lapack(batch, n, dtype):
    static, rng = to_static(factorize, full_graph=True), np.random.default_rng(0)
    for _ in range(5):
        a, right = (
            rng.normal(size=(*batch, n, n)).astype(dtype),
            rng.normal(size=(n, 1 + n % 3)).astype(dtype),
        )
        assert_agrees(static, a, right)
    assert not static.entry_for(a, right).executable.numpy_ops


def test_sizes_known_only_at_run_time():
    static = to_static(factorize, full_graph=True, input_spec=[InputSpec((None, None), "float64")] * 2)
    rng = np.random.default_rng(0)
    for n, columns in [(0, 2), (1, 1), (9, 0), (9, 1800), (128, 128), (130, 2)]:
        assert_agrees(static, rng.normal(size=(n, n)), rng.normal(size=(n, columns)))
    with pytest.raises(np.linalg.LinAlgError, match="square"):
        to_static(lambda a: np.linalg.inv(a), input_spec=[InputSpec((None, None), "float64")])(
            np.ones((2, 3))
        )


def outcome(function, a):
    try:
        return function(a)
    except np.linalg.LinAlgError as error:
        return str(error)


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("n", [3, 9])
@pytest.mark.parametrize("factorization", [np.linalg.inv, np.linalg.det, np.linalg.cholesky])
def test_lapack_decides_on_doubtful_matrices(factorization, n):
    static = to_static(lambda a: factorization(a), full_graph=True)
    column = np.arange(1.0, n + 1)[:, None] / 7
    with_nan = np.eye(n)
    with_nan[-1, 0] = np.nan
    for a in (np.zeros((n, n)), column @ column.T, with_nan, np.eye(n) * 1e-310, np.eye(n) * 1e140):
        np.testing.assert_equal(outcome(static, a), outcome(factorization, a))
