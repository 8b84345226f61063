import warnings

import numpy as np
import pytest
import scipy.special

from dy2st import InputSpec, to_static
from dy2st.runtime import ops
from dy2st.runtime.backends import compile_program
from dy2st.runtime.ir import ArrayType, Block, Program
from dy2st.runtime.numpy.nests import leaves
from dy2st.runtime.ops import external
from tests.runtime.numpy.comparing import function_of, outcome


@pytest.fixture
def numpy_calls(monkeypatch):
    """The names of the functions that programs have called back."""
    names, conforming = [], external.conforming

    def noting(result, types, name):
        names.append(name)
        return conforming(result, types, name)

    monkeypatch.setattr(external, "conforming", noting)
    return names


def ordinary(shape, dtype, seed=0):
    rng, dtype = np.random.default_rng(seed), np.dtype(dtype)
    x = rng.normal(size=shape) + (1j * rng.normal(size=shape) if dtype.kind == "c" else 0)
    return x.astype(dtype) if dtype.kind in "fc" else (x * 12 + 50).astype(dtype)


def awkward(shape, dtype):
    """Ordinary numbers, ties, order, and extreme and special values."""
    rng, x = np.random.default_rng(1), ordinary(shape, dtype)
    yield from (x, np.sort(x), np.zeros_like(x), np.ones_like(x))
    for seed in range(8):
        yield ordinary(shape, dtype, seed)
        yield rng.integers(-1, 2 + seed, shape).astype(dtype)
    if x.dtype.kind in "iu":
        yield rng.choice(np.array([np.iinfo(dtype).min, np.iinfo(dtype).max], dtype), shape)
        return
    yield from (x * np.finfo(dtype).tiny, x * (np.finfo(dtype).max / 8), x * 1e-6 + 1)
    if x.ndim > 1:
        yield from (np.triu(x), np.tril(x), np.tril(x, -1) * 1e-30 + np.triu(x))
        yield x * np.geomspace(1, 1e-4, shape[-1], dtype=dtype)
    for special in (np.nan, np.inf, -np.inf):
        for share in (0.02, 0.6):
            yield np.where(rng.random(shape) < share, special, x)


def assert_matches(static, function, x, roundings):
    found, expected = outcome(static, [x]), outcome(function, [x])
    assert type(found) is type(expected), f"{found!r} for {expected!r}"
    if isinstance(expected, Exception):
        assert str(found) == str(expected)
        return
    for ours, theirs in zip(leaves(found), leaves(expected), strict=True):
        assert type(ours) is type(theirs)
        if not roundings or theirs.dtype.kind not in "fc":
            np.testing.assert_array_equal(ours, theirs, strict=True)
            continue
        with warnings.catch_warnings(action="ignore"):
            scale = np.abs(theirs, where=np.isfinite(theirs), out=np.zeros(theirs.shape)).max(initial=0)
            error = roundings * float(np.finfo(theirs.dtype).eps) * min(scale, 1e300)
            np.testing.assert_allclose(ours, theirs, rtol=0, atol=error, strict=True)


def check(line, shape, dtype, numpy_calls, roundings=0):
    function, _ = function_of(line)
    static = to_static(function, full_graph=True, backend="native")
    static(ordinary(shape, dtype))
    assert not numpy_calls
    for x in awkward(shape, dtype):
        assert_matches(static, function, x, roundings)


@pytest.mark.parametrize(
    ("line", "shape", "dtype"),
    [
        *(("np.median(x)", (n,), "d") for n in (1, 2, 15, 16, 17, 100, 2001)),
        *(("np.median(x)", (6, 7), dtype) for dtype in "fqB"),
        (
            "np.median(x, 0), np.median(x.T, axis=-2, keepdims=True), np.median(x, keepdims=True)",
            (20, 3, 5),
            "f",
        ),
        *(
            ("np.quantile(x, 0.3), np.percentile(x, 75), np.quantile(x, 1.0)", (41,), dtype)
            for dtype in "dfqbB"
        ),
        *(("np.percentile(x, [0, 2.5, 50, 100], axis=0, keepdims=True)", (30, 4), dtype) for dtype in "dfi"),
        ("np.quantile(x, np.linspace(0, 1, 12), 1), np.quantile(x, np.float64(0.7), 0)", (3, 300), "f"),
        ("np.quantile(x, (0.5,), method='linear')", (1,), "d"),
        ("np.percentile(x, 40 * x[0]), np.quantile(x, [0.5, float(x[0])])", (9,), "d"),
        *(("np.histogram(x), np.histogram(x, 7, (40, 60))", (10, 13), dtype) for dtype in "dfqbB"),
        *(("np.histogram(x, 30, range=(-1, 2.0), density=True)", (77,), dtype) for dtype in "df"),
        ("np.histogram(x, 3, (x.min(), float(x[0]) + 1))", (9,), "d"),
        ("np.histogram(x, 5, weights=x * x)", (200,), "d"),
        *(("np.histogram(x, [-1, 0, 1, 1, 50, 50])", (50,), dtype) for dtype in "dfq"),
        ("np.histogram(x, [-np.inf, 0.5, 1, np.inf], density=True)", (50,), "f"),
        ("np.histogram(x, np.sort(x[:4]))[0], np.histogram(x, np.arange(-2, 3))[0]", (50,), "f"),
    ],
)
def test_statistics_are_exact(line, shape, dtype, numpy_calls):
    check(line, shape, dtype, numpy_calls)


@pytest.mark.parametrize(
    "line",
    [
        "np.interp(np.arange(600) + 0.01 * x, np.arange(600.0) - 0.5, x)",
        "np.interp(x, np.linspace(-1, 1, 600), x[::-1], left=7, right=x[0])",
        "np.interp(np.linspace(-3, 3, 900), np.sort(x), x)",
    ],
)
def test_interpolation(line, numpy_calls):
    check(line, (600,), "d", numpy_calls, roundings=4)


@pytest.mark.parametrize("dtype", "df")
@pytest.mark.parametrize("shape", [(1, 1), (2, 2), (4, 4), (3, 9, 5), (5, 11), (20, 20)])
def test_qr_has_the_signs_of_lapack(shape, dtype, numpy_calls):
    line = "np.linalg.qr(x), np.linalg.qr(x, 'complete'), np.linalg.qr(x.mT, mode='r')"
    check(line, shape, dtype, numpy_calls, roundings=1e8 if dtype == "d" else 8)


@pytest.mark.parametrize("dtype", "df")
@pytest.mark.parametrize("shape", [(1, 1), (2, 2), (5, 3, 3), (9, 9), (33, 33)])
def test_eigenvalues(shape, dtype, numpy_calls):
    check("np.linalg.eigvalsh(x), np.linalg.eigvalsh(x, 'U')", shape, dtype, numpy_calls, roundings=100)


@pytest.mark.parametrize("dtype", "df")
@pytest.mark.parametrize("shape", [(1, 1), (1, 4), (3, 3), (4, 9, 5), (5, 11), (20, 20)])
def test_singular_values(shape, dtype, numpy_calls):
    line = "np.linalg.svd(x, compute_uv=False), np.linalg.svdvals(x.mT), np.linalg.matrix_norm(x, ord=2)"
    check(line, shape, dtype, numpy_calls, roundings=100)


@pytest.mark.parametrize("shape", [(3, 3), (12, 12)])
def test_norms_conditions_and_determinants(shape, numpy_calls):
    line = "[np.linalg.norm(x, p) for p in (2, -2, 'nuc')], np.linalg.cond(x), np.linalg.slogdet(x * 3.3)"
    check(line, shape, "d", numpy_calls, roundings=1e8)


@pytest.mark.parametrize(
    ("line", "shape", "dtype"),
    [
        *(
            ("np.fft.fft(x), np.fft.ifft(x), np.fft.irfft(x, len(x))", (n,), "D")
            for n in (4, 8, 16, 64, 2048)
        ),
        *(("np.fft.fft(x), np.fft.rfft(x), np.fft.irfft(x[:17])", (32,), dtype) for dtype in "df"),
        (
            "np.fft.fft(x, 8, 0, 'ortho'), np.fft.ifft(x, n=16, norm='forward'), np.fft.irfft(x, 64)",
            (5, 21),
            "F",
        ),
        (
            "np.fft.fft2(x), np.fft.ifftn(x), np.fft.irfft2(x[..., :9]), np.fft.fft2(x, (4, 32))",
            (4, 8, 16),
            "D",
        ),
        ("np.fft.rfft2(x), np.fft.rfftn(x, (16, 4), (1, 0))", (8, 8), "d"),
    ],
)
def test_fourier_transforms(line, shape, dtype, numpy_calls):
    check(line, shape, dtype, numpy_calls, roundings=16)


def test_real_terms_of_a_spectrum_keep_their_phase():
    function, _ = function_of("np.angle(np.fft.fft(x)[::8]), np.angle(np.fft.rfft(x)[::8])")
    static = to_static(function, full_graph=True)
    for seed in range(8):
        assert_matches(static, function, ordinary(16, "d", seed), 4)


@pytest.mark.parametrize(
    "line",
    [
        "np.median(x), np.median(x, 1)",
        "np.percentile(x, [10, 50], axis=0)",
        "np.histogram(x, 4)",
        "np.histogram(x, [0, 1, 2])",
        "np.interp(x, np.sort(x.ravel()), x.ravel())",
        "np.linalg.qr(x), np.linalg.qr(x, 'complete')",
        "np.linalg.eigvalsh(x)",
        "np.linalg.slogdet(x)",
        "np.linalg.svdvals(x), np.linalg.norm(x, 2)",
        "np.linalg.cond(x)",
        "np.fft.fft(x)",
        "np.linalg.lstsq(x, x.sum(1))[::2]",
        "np.linalg.lstsq(x, x[:4] + 1)[::3]",
        "np.unique(x, True, True, True)",
        "np.logaddexp.reduce(x), np.logaddexp.reduce(x, None, keepdims=True), np.fmax.accumulate(x, 1)",
        "np.hypot.reduce(x), np.fmin.reduce(x, 1)",
    ],
)
@pytest.mark.parametrize("backend", ["native", "numpy"])
def test_sizes_known_only_at_run_time(line, backend):
    function, _ = function_of(line)
    static = to_static(
        function, full_graph=True, backend=backend, input_spec=[InputSpec((None, None), "float64")]
    )
    for shape in [
        (0, 0),
        (0, 3),
        (3, 0),
        (1, 1),
        (4, 4),
        (7, 3),
        (3, 7),
        (64, 64),
        (70, 70),
        (900, 1),
        (1000, 2),
    ]:
        assert_matches(static, function, ordinary(shape, "d"), 1e5 if "hist" not in line else 0)


@pytest.mark.parametrize(
    ("names", "dtype"),
    [
        ("logaddexp logaddexp2 hypot", "d"),
        ("logaddexp divide fmax fmin subtract", "f"),
        ("fmax subtract bitwise_and bitwise_or bitwise_xor gcd lcm", "q"),
        ("fmin bitwise_xor gcd", "B"),
    ],
)
def test_ufunc_folds(names, dtype, numpy_calls):
    for name in names.split():
        line = f"np.{name}.reduce(x), np.{name}.reduce(x, 1), np.{name}.accumulate(x, axis=-1)"
        check(line, (2, 9), dtype, numpy_calls, roundings=32 * (dtype in "df"))
        numpy_calls.clear()


def test_folds_of_truths(numpy_calls):
    line = "np.logical_or.accumulate(x > 1), np.logical_and.accumulate(x < 1), np.logical_xor.reduce(x > 0)"
    check(line, (11,), "d", numpy_calls)


def test_a_sum_of_exponentials_near_one_keeps_its_digits():
    static = to_static(function_of("np.logaddexp.reduce(x)")[0], full_graph=True)
    x = np.array([-50.0, 0.0, -51.0])
    np.testing.assert_allclose(static(x), np.logaddexp.reduce(x), rtol=1e-14)


@pytest.mark.parametrize("dtype", "dfqB")
@pytest.mark.parametrize("shape", [(0,), (1,), (4, 9), (300,)])
def test_unique(shape, dtype, numpy_calls):
    line = "np.unique(x), np.unique(x, return_counts=True), np.unique(x, True, True, True)"
    check(line, shape, dtype, numpy_calls)


def test_covariances_of_pairs(numpy_calls):
    line = "np.cov(x[0], x[1]), np.cov(x, x[:, 0], rowvar=False), np.corrcoef(x[0], x[1:])"
    function, x = function_of(line)[0], ordinary((3, 8), "f")
    assert_matches(to_static(function, full_graph=True), function, x, 32)
    assert not numpy_calls


def test_a_kernel_is_not_trusted_with_types_that_are_stated_wrongly():
    block = Block()
    matrix = block.add_argument(ArrayType((2, 2), np.dtype(float)))
    attrs = {
        "function": "numpy.linalg.eigvalsh",
        "arguments": '[[{"array": 0}], {}]',
        "types": (ArrayType((9,), matrix.dtype),),
    }
    block.yields = list(block.append(ops.library_call, [matrix], attrs).results)
    with pytest.raises(ops.UnforeseenResult):
        compile_program(Program(block), "native").run(np.eye(2))


def test_a_quantile_that_is_nan_has_the_dtype_that_numpy_gives_it():
    function, _ = function_of("np.quantile(x, np.float64(0.7))")
    static = to_static(function)
    for x in (ordinary(5, "f"), np.float32([1, 2, np.nan, 3, 4])):
        assert_matches(static, function, x, 0)


@pytest.mark.parametrize("shape", [(1, 2), (4, 5), (40, 4), (30, 17)])
def test_least_squares(shape, numpy_calls):
    def fit(x):
        x = np.where(np.isinf(x), np.nan, x)  # LAPACK may never return from an infinity
        solution, _, rank, values = np.linalg.lstsq(x[:, 1:], x[:, 0])
        return solution, rank, values, np.linalg.lstsq(x[:, 1:], x[:, :2], rcond=-1)[0]

    static = to_static(fit, full_graph=True)
    static(ordinary(shape, "d"))
    assert not numpy_calls
    for x in awkward(shape, "d"):
        assert_matches(static, fit, x, 1e7)


@pytest.mark.parametrize("use", ["np.sum", "len"])
def test_residuals_of_least_squares_are_left_to_numpy(use):
    function, _ = function_of(f"{use}(np.linalg.lstsq(x[:, 1:], x[:, 0], rcond=None)[1])")
    static = to_static(function, full_graph=True)
    for x in (ordinary((9, 4), "d"), np.ones((9, 4))):
        assert_matches(static, function, x, 0)


@pytest.mark.parametrize("dtype", "df")
@pytest.mark.parametrize("backend", ["native", "numpy"])
def test_normalised_exponentials_of_scipy(dtype, backend, numpy_calls):
    def normalised(x):
        sums = scipy.special.logsumexp(x), scipy.special.logsumexp(x, axis=1, keepdims=True)
        return (
            sums,
            scipy.special.softmax(x, axis=0),
            scipy.special.softmax(x),
            scipy.special.log_softmax(x, -1),
        )

    static = to_static(normalised, full_graph=True, backend=backend)
    for x in awkward((3, 7), dtype):
        assert_matches(static, normalised, x, 16)
    assert not numpy_calls
