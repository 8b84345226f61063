"""Every lowering against NumPy, on scalars and on vectors."""

import ctypes
import itertools
import math

import numpy as np
import pytest

from dy2st.runtime import ops
from dy2st.runtime.backends.native.kernels.elementwise import (
    cast,
    constant,
    has_elementwise,
    load_lanes,
    lower_elementwise,
    store_lanes,
)
from dy2st.runtime.backends.native.llvm import AARCH64, I64, PTR, Builder, compile_object, load

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning", "ignore::numpy.exceptions.ComplexWarning")

# The most that each function may be off by, in ULP. All others must match NumPy exactly.
ULPS = {
    "exp": 1.5, "exp2": 1.5, "log": 1.5, "log2": 2, "log10": 2.5, "log1p": 2, "expm1": 2.5, "erf": 2,
    "sin": 2.5, "cos": 2.5, "tan": 4, "sinh": 3.5, "cosh": 3, "tanh": 3.5, "cbrt": 4, "power": 1.1,
    "arcsin": 4, "arccos": 4, "arctan": 3, "arctan2": 3, "arcsinh": 3, "arccosh": 3, "arctanh": 3,
}  # fmt: skip
CANCELLING = {"logaddexp", "logaddexp2"}
EXACT = [ufunc for ufunc in ops.BY_UFUNC if ufunc.__name__ not in {*ULPS, *CANCELLING}]


def write_loop(b, name, lower, dtypes, lanes):
    def body(count, out, *pointers):
        for i in b.range(0, count, lanes):
            operands = [
                load_lanes(b, d, lanes, pointer, i) for d, pointer in zip(dtypes, pointers, strict=True)
            ]
            store_lanes(b, lower(b, operands), out, i)

    b.define(name, None, [I64, PTR, *[PTR] * len(dtypes)], body, export=True)


def run(lower, arrays, result_dtype):
    """The results of scalar code and of vector code."""
    b, dtypes, size = Builder(), [array.dtype for array in arrays], len(arrays[0])
    write_loop(b, "scalar", lower, dtypes, 1)
    write_loop(b, "vector", lower, dtypes, max(b.target.vector_bytes // max(dtypes[0].itemsize, 4), 2))
    library, padded = load(b.module), [np.resize(array, size + 16) for array in arrays]
    results = [np.empty(size + 16, result_dtype) for _ in range(2)]
    for name, out in zip(("scalar", "vector"), results, strict=True):
        function = ctypes.CFUNCTYPE(None, *[ctypes.c_int64] * (len(arrays) + 2))(library.address(name))
        function(size, *(array.ctypes.data for array in (out, *padded)))
    return [out[:size] for out in results]


def lowering(op):
    return lambda b, operands: lower_elementwise(b, op, operands, lambda *_: None)


def edge_values(dtype):
    if dtype.kind == "b":
        return np.array([False, True])
    if dtype.kind in "iu":
        info = np.iinfo(dtype)
        numbers = [0, 1, -1, 2, -2, 3, 7, -7, 12, 100, info.bits - 1, info.bits, info.min, info.max]
        return np.array([number for number in numbers if number >= info.min], dtype)
    if dtype.kind == "c":
        parts = np.array([0.0, -0.0, 1.0, -2.0, 0.3, 3.0, np.inf, np.nan], np.finfo(dtype).dtype)
        return np.array(list(itertools.product(parts, parts))).view(dtype).ravel()
    info = np.finfo(dtype)
    sizes = [
        0,
        info.smallest_subnormal,
        info.tiny,
        1e-8,
        0.1,
        0.2,
        0.5,
        0.9,
        1,
        1.5,
        2,
        2.5,
        3,
        89,
        710,
        1e22,
        info.max,
        np.inf,
    ]
    return np.array([*sizes, *np.negative(sizes), np.nan], dtype)


def spread(dtype, rng, count):
    """Random numbers: ordinary ones, and for floats, some of every size."""
    if dtype.kind == "c":
        return rng.normal(size=2 * count).view(complex).astype(dtype)
    any_bits = rng.integers(0, 256, count * dtype.itemsize, np.uint8).view(dtype)
    if dtype.kind != "f":
        return any_bits if dtype.kind != "b" else rng.random(count) < 0.5
    any_bits = np.where(np.isnan(any_bits), 0, any_bits)
    return np.concatenate(
        [any_bits, *(rng.normal(0, scale, count) for scale in (0.5, 3, 40, 400, 1e5))]
    ).astype(dtype)


def operands_for(dtypes, count=300):
    rng = np.random.default_rng(0)
    grids = np.meshgrid(*map(edge_values, dtypes))
    arrays = [np.concatenate([grid.ravel(), spread(grid.dtype, rng, count)]) for grid in grids]
    return [array[: min(map(len, arrays))] for array in arrays]


def loops(ufunc, codes):
    signatures = {
        tuple(map(np.dtype, types.split("->")[0]))
        for types in ufunc.types
        if set(types[: ufunc.nin]) <= set(codes)
    }
    return sorted((dtypes for dtypes in signatures if has_elementwise(ops.BY_UFUNC[ufunc], dtypes)), key=str)


def assert_same(actual, expected, *, zero_signs=True):
    if expected.dtype.kind == "c":
        actual, expected = (x.view(np.finfo(x.dtype).dtype) for x in (actual, expected))
    np.testing.assert_array_equal(actual, expected, strict=True)
    if expected.dtype.kind == "f" and zero_signs:
        np.testing.assert_array_equal(np.signbit(actual[expected == 0]), np.signbit(expected[expected == 0]))


def assert_within_ulps(actual, precise, limit):
    rounded = precise.astype(actual.dtype)
    is_special = ~np.isfinite(rounded) | (precise == 0)
    assert_same(actual[is_special], rounded[is_special])
    spacing = np.spacing(np.minimum(np.abs(rounded), np.finfo(actual.dtype).max / 2))
    assert np.max((np.abs(actual - precise) / spacing)[~is_special]) <= limit


@pytest.fixture(params=["native", "sse2"] if Builder().target.is_x86 else ["native"])
def cpu(request, monkeypatch):
    if request.param != "native":
        monkeypatch.setenv("DY2ST_TARGET_CPU", request.param)


@pytest.mark.parametrize("ufunc", EXACT, ids=lambda ufunc: ufunc.__name__)
def test_arithmetic_matches_numpy_bit_for_bit(ufunc):
    # How NumPy rounds these depends on whether its processor, not our target, fuses.
    is_rounding_shared = Builder().target.has_fma or ufunc not in (np.multiply, np.square, np.absolute)
    for dtypes in loops(ufunc, "?bBqQfd" + "D" * is_rounding_shared):
        arrays = operands_for(dtypes)
        expected = ufunc(*arrays)
        if ufunc is np.reciprocal and expected.dtype.kind in "iu":
            arrays, expected = [arrays[0][arrays[0] != 0]], expected[arrays[0] != 0]  # undefined for zero
        for actual in run(lowering(ops.BY_UFUNC[ufunc]), arrays, expected.dtype):
            if ufunc is np.sqrt and expected.dtype.kind == "c":
                np.testing.assert_allclose(actual, expected, rtol=1e-15)
            else:
                assert_same(actual, expected, zero_signs=ufunc not in (np.fmax, np.fmin))


@pytest.mark.parametrize("code", "fd")
@pytest.mark.parametrize("name", ULPS)
def test_functions_are_accurate_over_their_whole_range(name, code, cpu):
    op = getattr(ops, name)
    arrays = operands_for([np.dtype(code)] * (2 if name in ("power", "arctan2") else 1), 5000)
    if name == "power":
        arrays[0][-20000:] = np.abs(arrays[0][-20000:]) ** 0.001 * np.repeat([2, 0.7, 0.5, 1], 5000)
    precise = op.kernel(*(array.astype(float if name == "erf" else np.longdouble) for array in arrays))
    is_oracle_rounded = precise.dtype.itemsize == arrays[0].itemsize
    scalar, vector = run(lowering(op), arrays, code)
    for actual in (scalar, vector):
        assert_within_ulps(actual, precise, ULPS[name] + is_oracle_rounded)
    if name != "power":
        assert_same(scalar, vector)


@pytest.mark.parametrize("name", sorted(CANCELLING))
def test_logaddexp(name):
    arrays = operands_for([np.dtype(float)] * 2)
    for actual in run(lowering(getattr(ops, name)), arrays, float):
        np.testing.assert_allclose(actual, getattr(np, name)(*arrays), rtol=1e-15, atol=1e-15)


@pytest.mark.parametrize("code", "fd")
def test_results_that_a_float_can_hold_are_exact(code, cpu):
    whole = np.arange(11 if code == "f" else 23, dtype=code)
    tens = np.array([10 ** int(n) for n in whole], code)
    bases, exponents = (grid.ravel().astype(code) for grid in np.mgrid[-15:16, 0:7])
    for op, arrays, expected in [
        (ops.log10, [tens], whole),
        (ops.log2, [np.ldexp(1.0, whole.astype(int) - 5).astype(code)], whole - 5),
        (ops.exp2, [whole], np.ldexp(1.0, whole.astype(int)).astype(code)),
        (ops.power, [np.full_like(whole, 10), whole], tens),
        (ops.power, [bases, exponents], (bases.astype(int) ** exponents.astype(int)).astype(code)),
        (ops.cos, [np.array([0, math.pi], code)], np.array([1, -1], code)),
    ]:
        for actual in run(lowering(op), arrays, code):
            assert_same(actual, expected)


@pytest.mark.parametrize("exponent", [0, 1, 2, 3, 4, -1, -2, -3, 1.5, -0.5, -1.5, 2.5])
def test_constant_powers_keep_special_values(exponent):
    [x] = operands_for([np.dtype(float)])

    def lower(b, operands):
        return lowering(ops.power)(b, [*operands, constant(b, exponent, x.dtype)])

    for actual in run(lower, [x], float):
        assert_within_ulps(actual, x.astype(np.longdouble) ** np.full(len(x), exponent), 3)


@pytest.mark.parametrize("code", "bQq")
def test_integer_powers_wrap(code):
    base, exponent = operands_for([np.dtype(code)] * 2)
    exponent = np.maximum(exponent, 0)
    for actual in run(lowering(ops.power), [base, exponent], code):
        assert_same(actual, base**exponent)


@pytest.mark.parametrize("code", "FD")
@pytest.mark.parametrize("name", ["exp", "log", "tanh", "arcsin", "power"])
def test_complex_functions(name, code):
    arrays = [spread(np.dtype(code), np.random.default_rng(0), 64)]
    if name == "power":
        arrays.append(np.resize(np.array([0, 1, 2, 3, 7, -4, 0.5, 1j], code), 64))
    for actual in run(lowering(getattr(ops, name)), arrays, code):
        np.testing.assert_allclose(actual, getattr(np, name)(*arrays), rtol=8 * np.finfo(code).eps)


@pytest.mark.parametrize("source", "?bIqQfdF")
def test_casts(source):
    [x] = operands_for([np.dtype(source)])
    for dtype in map(np.dtype, "?BhiIqQfdD"):
        fitting = x
        if x.dtype.kind in "fc" and dtype.kind in "iu":  # others are left to the processor
            fitting = x[(x.real >= np.iinfo(dtype).min) & (x.real < np.iinfo(dtype).max)]
        for actual in run(lambda b, operands, dtype=dtype: cast(b, operands[0], dtype), [fitting], dtype):
            assert_same(actual, fitting.astype(dtype))


def test_what_cannot_be_lowered_says_so():
    assert not has_elementwise(ops.add, [np.dtype(np.float16)] * 2)
    assert not has_elementwise(ops.expm1, [np.dtype(complex)])
    assert has_elementwise(ops.exp, [np.dtype(complex)])


def test_every_lowering_compiles_for_aarch64():
    b = Builder(AARCH64)
    for ufunc, op in ops.BY_UFUNC.items():
        for dtypes in loops(ufunc, "f") or loops(ufunc, "i"):
            write_loop(b, op.name, lowering(op), dtypes, 4)
    assert b"arctan2" in compile_object(b.module)
