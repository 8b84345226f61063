import ctypes

import numpy as np
import pytest

from dy2st import InputSpec, to_static
from dy2st.runtime.backends.native.kernels.matmul import Matrix, matmul
from dy2st.runtime.backends.native.llvm import AARCH64, I64, PTR, Builder, compile_object, host_target, load

SIZES = [
    (1, 1, 1), (3, 3, 3), (4, 4, 4), (8, 1, 8), (1, 1, 1003), (5, 4, 0), (1, 70, 37), (67, 1, 130),
    (1, 3, 300), (3, 21, 50), (32, 10, 64), (13, 500, 530), (70, 50, 300),
    (16, 500, 530),
    (17, 65, 10), (200, 64, 32), (103, 150, 600), (1, 1100, 203),
]  # fmt: skip
LAYOUTS = {
    "C": np.ascontiguousarray,
    "F": np.asfortranarray,
    "S": lambda x: np.repeat(np.repeat(x[::-1], 2, 0), 3, 1)[::-2, ::3],
}


def write_product(b, arrays, *, dynamic=False):
    left, _, out = arrays

    def body(*arguments):
        sizes = arguments[3:] if dynamic else (*out.shape, left.shape[1])
        matrices = [
            Matrix(p, *(s // x.itemsize for s in x.strides)) for p, x in zip(arguments, arrays, strict=False)
        ]
        matmul(b, out.dtype, *sizes, *matrices)

    b.define("main", None, [PTR] * 3 + [I64] * 3, body, export=True)


def operands(m, n, k, layouts, dtype):
    """Small whole numbers, so that every order of summation is exact."""
    rng = np.random.default_rng(0)
    arrays = [rng.integers(-9, 10, shape).astype(dtype) for shape in ((m, k), (k, n), (m, n))]
    return [LAYOUTS[layout](array) for layout, array in zip(layouts, arrays, strict=True)]


def multiply(arrays, **options):
    b = Builder()
    write_product(b, arrays, **options)
    library = load(b.module)
    function = ctypes.CFUNCTYPE(None, *[ctypes.c_int64] * 6)(library.address("main"))
    function(*(array.ctypes.data for array in arrays), *arrays[2].shape, arrays[0].shape[1])
    return arrays[2]


@pytest.mark.parametrize("layouts", ["CCC", "CFC", "FCC", "FFF", "SSC", "CCS"])
def test_every_size_and_layout(layouts):
    for case, size in enumerate(SIZES):
        arrays = operands(*size, layouts, "fd"[(case + layouts.count("F")) % 2])
        np.testing.assert_array_equal(multiply(arrays), arrays[0] @ arrays[1], err_msg=str(size))


@pytest.mark.parametrize("layouts", ["CCC", "CFC", "FCC"])
@pytest.mark.parametrize("size", [(1, 70, 37), (5, 4, 0), (0, 3, 2), (103, 150, 600)])
def test_sizes_known_only_at_run_time(size, layouts):
    arrays = operands(*size, layouts, np.float32)
    np.testing.assert_array_equal(multiply(arrays, dynamic=True), arrays[0] @ arrays[1])


@pytest.mark.skipif(not host_target().is_x86, reason="limits an x86 processor")
@pytest.mark.parametrize("cpu", ["sse2", "avx2"])
def test_narrower_processors(cpu, monkeypatch):
    if cpu not in host_target().features:
        pytest.skip(f"no {cpu}")
    monkeypatch.setenv("DY2ST_TARGET_CPU", cpu)
    for size, layouts in [
        ((1, 70, 37), "CCC"),
        ((67, 1, 130), "CCC"),
        ((17, 21, 10), "CFC"),
        ((17, 21, 10), "FCC"),
    ]:
        arrays = operands(*size, layouts, np.float32)
        np.testing.assert_array_equal(multiply(arrays), arrays[0] @ arrays[1])


@pytest.mark.parametrize("dtype", [bool, np.int8, np.uint64, np.complex64])
@pytest.mark.parametrize("layouts", ["CCC", "CFC"])
def test_other_dtypes(dtype, layouts):
    arrays = operands(5, 19, 7, layouts, dtype)
    if dtype is np.complex64:
        arrays[0] *= 1 + 2j
        arrays[1] *= 3 - 1j
    np.testing.assert_array_equal(multiply(arrays), arrays[0] @ arrays[1])


@pytest.mark.parametrize(
    ("left", "right"),
    [
        ((3, 5, 20), (20, 7)),
        ((40, 1, 30, 20), (4, 20, 33)),
        ((9,), (2, 9, 4)),
        ((6, 5, 9), (9,)),
        ((0, 2, 3), (3, 3)),
    ],
)
def test_batches_broadcast(left, right):
    def products(x, y):
        return x @ y, x[::-1] @ y

    x, y = (np.random.default_rng(0).integers(-9, 10, shape).astype(float) for shape in (left, right))
    for actual, expected in zip(to_static(products, full_graph=True)(x, y), products(x, y), strict=True):
        np.testing.assert_array_equal(actual, expected, strict=True)


def test_compiles_for_aarch64():
    b = Builder(AARCH64)
    write_product(b, operands(20, 35, 40, "CFC", np.float32))
    assert b"tiles" in compile_object(b.module)


@pytest.mark.parametrize("size", [(1, 70, 96), (3, 21, 64), (1, 192, 37), (1, 1024, 131)])
@pytest.mark.parametrize("layouts", ["CCC", "CFC"])
def test_rounding_does_not_depend_on_alignment(size, layouts):
    left, right, out = operands(*size, layouts, np.float32)
    left, right = left / 7, right / 3
    results = []
    for offset in (0, 1, 4, 15):
        memory = np.full(right.size + 64, np.nan, np.float32)
        moved = np.ndarray(
            right.shape, np.float32, memory, -memory.ctypes.data % 64 + 4 * offset, right.strides
        )
        moved[...] = right
        results.append(multiply([left, moved, out]).copy())
    np.testing.assert_allclose(results[0], left @ right, atol=1e-4)
    assert all(np.array_equal(result, results[0]) for result in results)


def test_any_number_of_rows_times_transposed_weights():
    specs = [InputSpec((None, 512), "float32"), InputSpec((301, 512), "float32")]
    static = to_static(lambda x, weights: x @ weights.T, input_spec=specs, full_graph=True)
    for rows in (0, 1, 2, 7, 20, 21):
        x, weights, _ = operands(rows, 301, 512, "CFC", np.float32)
        np.testing.assert_array_equal(static(x, weights.T), x @ weights)


def whole_numbers(shape, dtype):
    return np.random.default_rng(0).integers(-9, 10, shape).astype(dtype)


@pytest.mark.parametrize("shape", [(40, 65), (131, 70), (530, 413), (5003, 37), (3, 70, 90)])
@pytest.mark.parametrize("dtype", "fd")
def test_a_matrix_times_its_own_transpose(shape, dtype):
    def gram(x):
        return x.mT @ x, (x @ x.mT if len(x) < 1000 else x)

    x = whole_numbers(shape, dtype)
    for found, expected in zip(to_static(gram, backend="native", full_graph=True)(x), gram(x), strict=True):
        np.testing.assert_array_equal(found, expected, strict=True)


@pytest.mark.parametrize(
    "shapes", [((9001, 20), (9001, 33)), ((4096, 3), (4096, 200)), ((300, 500), (300, 270))]
)
def test_deep_and_transposed_products(shapes):
    left, right = (whole_numbers(shape, np.float32) for shape in shapes)
    static = to_static(lambda x, y: x.T @ y, backend="native", full_graph=True)
    np.testing.assert_array_equal(static(left, right), left.T @ right, strict=True)


@pytest.mark.parametrize("shape", [(9, 12), (50, 50), (70, 203), (257, 130), (700, 90), (30, 3000)])
@pytest.mark.parametrize("dtype", "fd")
def test_a_matrix_that_a_loop_reads_every_way(shape, dtype):
    def forward(a, x):
        for _ in range(9):
            x = np.resize(a @ x % 7, a.shape[1])
        return x

    def both(a, x):
        for _ in range(9):
            x = a.T @ (a @ x % 7) % 5
            for column in range(x.argmax() % 5):
                x = x + a[:, column].sum() % 3 + a[:, column].max()
        return x

    a, x = whole_numbers(shape, dtype), whole_numbers(shape[1], dtype)
    for function in (forward, both):
        static = to_static(function, backend="native", full_graph=True)
        for _ in range(2):  # each call reads the matrix in another order, and must see its changes
            np.testing.assert_array_equal(static(a, x), function(a, x), strict=True)
            a[0] += 1


@pytest.mark.parametrize("shape", [(1003, 30), (304, 150), (8, 1280 * 2), (5000, 129)])
@pytest.mark.parametrize("order", "CF")
def test_two_products_in_one_pass_over_their_matrix(shape, order):
    def gradient(a, x, y):
        residual = (a @ x - y) % 5
        return residual.sum(), a.T @ residual, residual.max(), residual

    def normalised(a, x, y):
        scores = a @ x % 7
        return (scores - scores.max() + (scores * y).sum() % 3) @ a, (a @ (x + 1))[::-1] % 3 @ a

    arguments = (
        np.asarray(whole_numbers(shape, "f"), order=order),
        *(whole_numbers(n, "f") for n in shape[::-1]),
    )
    for function in (gradient, normalised):
        found = to_static(function, backend="native", full_graph=True)(*arguments)
        for given, wanted in zip(found, function(*arguments), strict=True):
            np.testing.assert_array_equal(given, wanted, strict=True)
