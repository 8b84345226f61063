"""Each primitive in onnxruntime, against its NumPy kernel."""

import itertools

import numpy as np
import pytest

from dy2st.runtime import ops
from dy2st.runtime.io import ExportError
from tests.runtime.io.recorded import onnx_runner, record

pytest.importorskip("onnxruntime")
from dy2st.runtime.io.onnx import to_onnx

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")

DTYPES = [np.dtype(code) for code in ("?", "i1", "u2", "i4", "u4", "i8", "u8", "f2", "f4", "f8")]
TOLERANCES = {2: 2e-3, 4: 2e-6, 8: 4e-15}
EXACT = {
    *(ops.add, ops.subtract, ops.multiply, ops.divide, ops.floor_divide, ops.remainder, ops.fmod),
    *(ops.floor, ops.ceil, ops.trunc, ops.rint, ops.copysign, ops.negative, ops.absolute, ops.square),
}
EITHER_ZERO = {ops.maximum, ops.minimum, ops.fmax, ops.fmin}


def edge_values(dtype):
    if dtype.kind == "b":
        return np.array([False, True])
    if dtype.kind in "iu":
        low, high = np.iinfo(dtype).min, np.iinfo(dtype).max
        small = [n for n in (-7, -2, -1, 0, 1, 2, 3, 7, 8, 31, 39, 63, 64, 100) if n >= low]
        return np.array([low, low + 1, *small, high // 3, high - 1, high], dtype)
    limits = np.finfo(dtype)
    sizes = [
        0,
        limits.tiny,
        1e-3,
        0.1,
        0.5,
        0.99,
        1,
        1.01,
        1.5,
        2,
        2.5,
        3,
        5.9,
        8,
        30,
        1000,
        limits.max,
        np.inf,
    ]
    return np.array([*sizes, *(-float(size) for size in sizes), np.nan], dtype)


def assert_matches(found, expected, exact=True, zero_signs=True, note=""):
    expected = np.asarray(expected)
    if expected.dtype.kind != "f" or exact:
        np.testing.assert_array_equal(found, expected, note, strict=True)
    else:
        tolerance, tiny = TOLERANCES[expected.itemsize], np.finfo(expected.dtype).tiny
        np.testing.assert_allclose(found, expected, tolerance, tiny, err_msg=note, strict=True)
    if expected.dtype.kind == "f" and zero_signs:
        zeros = (expected == 0) & (found == 0)
        np.testing.assert_array_equal(np.signbit(found[zeros]), np.signbit(expected[zeros]), note)


def check(function, *inputs, dynamic=False, **options):
    found = onnx_runner(to_onnx(record(function, *inputs, dynamic=dynamic)))(*inputs)
    expected = function(*inputs)
    expected = expected if isinstance(expected, tuple | list) else [expected]
    for place, (one, other) in enumerate(zip(found, expected, strict=True)):
        assert_matches(one, other, note=f"result {place} for {inputs[0].dtype}", **options)


def assert_fails(function, *inputs, match=None):
    run = onnx_runner(to_onnx(record(function, *inputs, dynamic=True)))
    with pytest.raises(Exception, match=match):
        run(*inputs)


@pytest.mark.parametrize(
    "primitive",
    [*(p for p in ops.BY_UFUNC.values() if p is not ops.nextafter), ops.erf],
    ids=lambda p: p.name,
)
def test_elementwise_on_edge_values(primitive):
    count = getattr(primitive.kernel, "nin", 1)
    for dtype in DTYPES:
        operands = [grid.ravel() for grid in np.meshgrid(*[edge_values(dtype)] * count)]
        if primitive is ops.power and dtype.kind == "i":
            operands[1] = operands[1].clip(0)
        if primitive is ops.reciprocal and dtype.kind != "f":
            operands[0] = operands[0][operands[0] != 0]  # Undefined in NumPy too.
        try:
            result = primitive.kernel(*operands)
        except TypeError:
            continue
        if primitive is ops.logaddexp2:
            operands = [np.abs(operand) for operand in operands]  # A result near 0 is all cancellation.
        if dtype.kind == "f" or result.dtype.kind != "f":
            check(primitive, *operands, exact=primitive in EXACT, zero_signs=primitive not in EITHER_ZERO)


@pytest.mark.parametrize("number", [0, 2, 3, -1, -3, 0.5])
def test_constant_operands(number):
    primitives = [ops.floor_divide, ops.remainder, ops.fmod, ops.maximum]
    for x in (edge_values(np.dtype("i8")), edge_values(np.dtype("f4"))):
        check(lambda x: [primitive(x, number) for primitive in primitives], x, zero_signs=False)
        if number >= 0:
            check(lambda x: ops.power(x, number), x, exact=False)


def test_signed_beside_unsigned():
    signed, unsigned = np.meshgrid(edge_values(np.dtype("i8")), edge_values(np.dtype("u8")))
    primitives = [ops.BY_UFUNC[ufunc] for ufunc in ops.COMPARISONS]
    check(lambda x, y: [p(*pair) for p in primitives for pair in ((x, y), (y, x))], signed, unsigned)


def test_logarithms_of_powers_are_whole():
    check(ops.log2, 2.0 ** np.arange(-60, 60))
    check(ops.log10, 10.0 ** np.arange(0, 22))


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
def test_where_and_casts(dtype):
    x = edge_values(dtype)
    check(
        lambda c, x, y: [ops.where(c, x, y), ops.where(c, x, True)], np.array([[True], [False]]), x, x[::-1]
    )
    x = x[np.abs(x) < 100].clip(0) if dtype.kind == "f" else x
    check(lambda x: [ops.astype(ops.cast(x, dtype=other), "f8") for other in DTYPES], x)


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
@pytest.mark.parametrize("dynamic", [False, True])
def test_reductions(dtype, dynamic):
    rng = np.random.default_rng(0)
    values = (
        np.array([-2, -0.5, 1, 2, 4, np.nan, -np.inf], dtype) if dtype.kind == "f" else edge_values(dtype)
    )
    x = rng.choice(values, (3, 4, 2))
    folds = [
        ops.reduce_sum,
        ops.reduce_prod,
        *([ops.reduce_any, ops.reduce_all] if dtype.kind == "b" else []),
    ]

    def reduce(x, folds, along):
        results = [fold(x, axes=axes) for fold in folds for axes in [(), (0,), (2,), (0, 2), (0, 1, 2)]]
        return results + [fold(x, axis=axis) for fold in along for axis in range(3)]

    along = [ops.cumsum, ops.cumprod]
    picks = [ops.reduce_max, ops.reduce_min], [ops.argmax, ops.argmin]
    check(lambda x: reduce(x, folds + picks[0], along + picks[1]), x, dynamic=dynamic)
    check(lambda x: reduce(x, folds, along), x[:0], dynamic=dynamic)


def test_long_float32_sums_keep_their_digits():
    check(lambda x: ops.reduce_sum(x, axes=(0,)), np.full(10**6, 0.1, np.float32), exact=False)


@pytest.mark.parametrize("dtype", ["?", "i1", "i8", "u8", "f2", "f4"])
def test_matmul(dtype):
    rng = np.random.default_rng(0)
    shapes = [((3,), (3,)), ((2, 3), (3,)), ((3,), (2, 3, 4)), ((5, 1, 2, 3), (4, 3, 2)), ((2, 0), (0, 3))]
    for left, right in shapes:
        check(ops.matmul, rng.integers(0, 20, left).astype(dtype), rng.integers(0, 20, right).astype(dtype))
    for left in [(3,), (2, 3), (0, 3), (4, 2, 3)]:
        a, b = rng.integers(0, 9, left).astype(dtype), rng.integers(0, 9, (5, 3)).astype(dtype)
        check(lambda a, b: ops.matmul(a, ops.transpose(b, axes=(1, 0))), a, b, dynamic=True)


BOUNDS = [None, -9, -4, -1, 0, 2, 4, 2**31 - 1, 2**63 - 1]


@pytest.mark.parametrize("dynamic", [False, True])
@pytest.mark.parametrize("step", [None, 2, -1, -3])
def test_constant_slices(dynamic, step):
    cuts = [slice(start, stop, step) for start, stop in itertools.product(BOUNDS, BOUNDS)]
    for size in (0, 4):
        check(lambda x: [ops.getitem(x, cut) for cut in cuts], np.arange(size), dynamic=dynamic)


def test_slices_with_run_time_bounds():
    def cut(x, a, b, c):
        a, b, c = a[()], b[()], c[()]
        return [x[a:b:c], x[a::c], x[:b:c], x[::c], x[a:b], x[a:b:-1], ops.with_item(x, slice(a, b, c), -1)]

    x, zero = np.arange(5), np.array(0)
    run = onnx_runner(to_onnx(record(cut, x, zero, zero, zero, dynamic=True)))
    for bounds in itertools.product(BOUNDS[1:], BOUNDS[1:], [1, 2, -1, -2]):
        bounds = [np.array(bound) for bound in bounds]
        for found, expected in zip(run(x, *bounds), cut(x, *bounds), strict=True):
            assert_matches(found, expected, note=str(bounds))


SUBSCRIPTS = [
    np.s_[1],
    np.s_[-1, 2, 0],
    np.s_[:, -2],
    np.s_[..., None, 1:],
    np.s_[None],
    np.s_[::-1, 1, ::2],
    np.s_[1:1],
    np.s_[[2, 0, 2, -1]],
    np.s_[:, [1, 1, 3]],
    np.s_[[[0], [2]], :, [1, -1, 1]],
    np.s_[[], []],
    np.s_[np.array([True, False, True])],
]


@pytest.mark.parametrize("subscript", SUBSCRIPTS, ids=str)
@pytest.mark.parametrize("dtype", ["?", "u1", "f2", "f8"])
def test_reads_and_writes(subscript, dtype):
    x = np.arange(24).reshape(3, 4, 2).astype(dtype)
    value = (np.arange(x[subscript].size) % 5).reshape(x[subscript].shape).astype(dtype)

    def function(x, value):
        writes = [ops.with_item(x, subscript, v, mode) for mode in ("set", "add") for v in (value, True)]
        return [ops.getitem(x, subscript), *writes]

    check(function, x, value)
    check(function, x, value, dynamic=True)


def test_writes_through_views_of_views():
    def function(x):
        x = ops.copy(x)
        ops.transpose(ops.reshape(x, [4, 6]), axes=(1, 0))[1:][::2, 1] = 50
        x[x > 20] = x[x > 20] * 2
        return x

    check(function, np.arange(24.0))


def test_shapes():
    def function(x, y):
        wide = ops.broadcast_to(y, [2, *x.shape])
        joined = ops.concatenate(x, y, axis=0)
        return [wide, joined, ops.unbroadcast(x, y), ops.iota(x.shape[0] - 2), ops.reshape(x, [x.size, 1])]

    for rows in (0, 1, 4):
        check(function, np.ones((rows, 3)), np.arange(3.0)[None], dynamic=True)


@pytest.mark.parametrize("batch", [(), (2,), (0,), (2, 1)])
@pytest.mark.parametrize("size", [1, 4])
def test_factorisations(batch, size):
    rng = np.random.default_rng(0)
    a, b = rng.normal(size=(*batch, size, size)), rng.normal(size=(3, 1, 1, size, 2))
    definite = np.tril(a @ a.mT + np.eye(size))

    def function(a, b, definite):
        return [ops.inv(a), ops.solve(a, b), ops.det(a), ops.cholesky(definite)]

    found = onnx_runner(to_onnx(record(function, a, b, definite, dynamic=True)))(a, b, definite)
    for one, other in zip(found, function(a, b, definite), strict=True):
        np.testing.assert_allclose(one, other, 1e-10, strict=True)
    assert_fails(ops.inv, np.ones((2, 2)), match="Singular matrix")
    assert_fails(ops.cholesky, -np.eye(2), match="not positive definite")


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
def test_sorting(dtype):
    x = np.random.default_rng(0).choice(edge_values(dtype), (3, 70))

    def function(x, ordered):
        results = [f(x, axis=axis, stable=True) for f in (ops.sort, ops.argsort) for axis in (0, 1)]
        return results + [ops.searchsorted(ordered, x, side=side) for side in ("left", "right")]

    for length in (0, 1, 2, 37):
        check(function, x[:, :length], np.sort(x[0, :length]), dynamic=True)


@pytest.mark.parametrize("axis", [0, 1])
def test_softmax_and_relu_become_one_operator_each(axis):
    def function(x):
        powers = np.exp(x - x.max(axis, keepdims=True))
        return [powers / powers.sum(axis, keepdims=True), np.where(x <= 0, 0, x), np.maximum(0, x)]

    x = np.float32([[1, 2, 3], [-np.inf, 0, 5], [np.nan, 1, 1], [4, np.inf, -1]])
    assert {node.op_type for node in to_onnx(record(function, x)).graph.node} == {
        "Softmax",
        "Relu",
        "Identity",
    }
    check(function, x, exact=False, dynamic=True)


def test_lists():
    def function(x, y):
        items = ops.list_append(ops.list_append(ops.list_new(item=getattr(x, "type", None)), x), y)
        changed = ops.list_set(ops.list_append(items, x + y), np.int64(-2), x * 3)
        shorter = ops.list_delete(changed, np.int64(0))
        last = ops.list_get(shorter, np.int64(-1))
        return [ops.list_stack(changed), ops.list_concatenate(shorter, axis=1), ops.list_length(items), last]

    check(function, np.ones((2, 3)), np.arange(6.0).reshape(2, 3), dynamic=True)


@pytest.mark.parametrize("dtype", ["f4", "f8"])
@pytest.mark.parametrize("groups", [1, 2])
def test_convolution_and_its_gradients(dtype, groups):
    rng = np.random.default_rng(0)
    attrs = {"stride": (2, 1), "padding": ((1, 2), (0, 1)), "dilation": (1, 2), "groups": groups}

    def function(x, weight):
        out = ops.conv(x, weight, **attrs)
        by_weight = ops.conv_weight_grad(x, out, window=(3, 2), **attrs)
        return [out, ops.conv_transpose(out, weight, x.shape[2:], **attrs), by_weight]

    x, weight = rng.integers(-3, 4, (2, 4, 7, 6)), rng.integers(-3, 4, (6, 4 // groups, 3, 2))
    check(function, x.astype(dtype), weight.astype(dtype), zero_signs=False)


@pytest.mark.parametrize("dtype", ["f2", "f4", "f8"])
@pytest.mark.parametrize("special", [1, np.nan, -np.inf])
def test_max_pooling(dtype, special):
    x = np.random.default_rng(0).integers(1, 9, (2, 3, 6, 7)).astype(dtype)
    x[0, 1, :3, :3] = special
    attrs = {"window": (3, 2), "stride": (2, 2), "padding": ((1, 2), (0, 1))}
    check(lambda x: [ops.max_pool(x, **attrs), ops.max_pool_argmax(x, **attrs)], x, dynamic=True)


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda x: x[5], "out of"),
        (lambda x: (x[5], x)[1], "out of"),
        (lambda x: ops.with_item(x, 5, 1), "ScatterND"),
        (lambda x: ops.with_item(x, [0, -5], 1), "out of"),
        (lambda x: ops.with_item(x, slice(1), x), "could not broadcast"),
        (lambda x: ops.reduce_max(x[:0], axes=(0,)), "empty array"),
        (lambda x: ops.power(x, -x), "negative integer powers"),
        (lambda x: ops.reshape(x, [x[0] - 1]), "negative dimensions"),
        (lambda x: ops.exact_multiply(x[2] + 2**62, np.int64(2)), "grew past 64 bits"),
        (lambda x: ops.check(x[0] > 0, error=KeyError, message="not é") or [x], "KeyError: not é"),
    ],
)
def test_what_numpy_rejects_stops_the_run(function, message):
    assert_fails(function, np.arange(3), match=message)


def test_complex_numbers_are_refused():
    with pytest.raises(ExportError, match="complex"):
        to_onnx(record(lambda x: ops.multiply(x, 1j), np.ones(2)))
