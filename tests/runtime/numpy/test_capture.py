"""NumPy inside converted code: lists, refusals, SciPy's functions and the library call."""

import numpy as np
import pytest
import scipy.linalg
import scipy.special
from scipy.spatial import distance

import dy2st
import dy2st.runtime as rt
from dy2st.runtime import ops
from dy2st.runtime.ir import ArrayType, Block
from dy2st.runtime.numpy import dispatch
from tests.runtime.numpy.comparing import assert_same, outcome


def captured(function, **options):
    return dy2st.to_static(function, full_graph=True, backend="numpy", **options)


@pytest.mark.parametrize("item_shape", [(), (2,), (2, 3)])
@pytest.mark.parametrize(
    "join",
    [
        np.array,
        np.stack,
        np.vstack,
        np.hstack,
        np.dstack,
        np.column_stack,
        np.concatenate,
        np.mean,
        np.median,
    ],
)
def test_lists_of_run_time_length(join, item_shape):
    def collect(x, limit):
        seen = [x * 1.0]
        while seen[-1].sum() < limit:
            seen.append(seen[-1] * 2)
        return join(seen)

    static, x = captured(collect), np.ones(item_shape)
    for limit in (np.float64(0), np.float64(40)):
        expected = outcome(collect, (x, limit))
        if not isinstance(expected, Exception):
            assert_same(static(x, limit), expected)


@pytest.mark.parametrize("join", [rt.stack, rt.asarray, rt.sum, rt.to_tensor, np.stack, np.sum, np.median])
@pytest.mark.parametrize("item", [lambda x: x, lambda x: x.sum(), lambda x: x.sum().item()])
@pytest.mark.parametrize("make", [np.array, lambda data: rt.to_tensor(data, "float64", stop_gradient=False)])
def test_such_lists_give_tensors_and_precisions_as_plain_lists_do(join, item, make):
    def collect(x):
        seen = [item(x)]
        while x.sum() < 20:
            x = x * 2
            seen.append(item(x))
        return join(seen)

    found, expected = captured(collect)(make([1.0, 2.0])), collect(make([1.0, 2.0]))
    assert_same(found, expected)
    assert getattr(found, "stop_gradient", True) == getattr(expected, "stop_gradient", True)


def test_an_empty_list_becomes_an_empty_array():
    def positives(x):
        kept = []
        for value in x:
            if value > 0:
                kept.append(value)
        return np.array(kept), np.sum(kept)

    static = captured(positives)
    for x in (np.array([1.0, -2.0, 3.0]), -np.ones(3)):
        assert_same(static(x), positives(x))


@pytest.mark.parametrize(
    "name", ["erf", "erfc", "expit", "gammaln", "j0", "ndtr", "sici", "logsumexp", "softmax", "log_softmax"]
)
@pytest.mark.parametrize("dtype", [np.float32, np.float64, np.int64])
def test_scipy_special(name, dtype):
    special, x = getattr(scipy.special, name), np.array([[1, 2.5, -3], [0, 800, -800]]).astype(dtype)
    assert_same(captured(lambda x: special(x))(x), outcome(special, [x]))


@pytest.mark.parametrize(
    "function",
    [
        lambda x: (scipy.linalg.norm(x), scipy.linalg.norm(x[0]), scipy.linalg.pinv(x)),
        lambda x: (scipy.linalg.eigh(x @ x.T), scipy.linalg.qr(x), scipy.linalg.svd(x)),
        lambda x: (scipy.linalg.block_diag(x, x), scipy.linalg.toeplitz(x[0])),
        lambda x: scipy.linalg.solve_banded((1, 1), x, x[0]),
        lambda x: (distance.cdist(x, x[:2], "cityblock"), distance.squareform(distance.pdist(x))),
    ],
)
def test_other_functions_of_scipy(function):
    x = np.random.default_rng(0).random((3, 4))
    assert_same(captured(function)(x), function(x))


def test_a_result_whose_size_depends_on_the_data_needs_one_program():
    def count(x):
        values, counts = np.unique(x, return_counts=True)
        return values[np.argmax(counts)], np.repeat(values, counts), np.trim_zeros(x).size

    static = captured(count)
    for x in ([0, 1, 1, 0], [3, 2, 1, 2], [0, 0, 0, 0]):
        assert_same(static(np.array(x)), count(np.array(x)))
    assert len(static.program_cache) == 1


def test_an_error_of_a_library_call_comes_when_the_data_causes_it():
    def edges(x):
        try:
            return np.histogram(x, 2)[1]
        except ValueError:
            return np.zeros(3)

    static = dy2st.to_static(edges, backend="numpy")
    for x in (np.array([1.0, 3.0]), np.array([1.0, np.nan])):
        assert_same(outcome(static, [x]), edges(x))


def test_eigenvalues_are_real_or_complex_as_the_data_has_it():
    static = captured(lambda x: np.linalg.eigvals(x) * 2)
    for x in (np.array([[0.0, 1.0], [-1.0, 0.0]]), np.eye(2)):
        assert_same(static(x), np.linalg.eigvals(x) * 2)
    assert len(static.program_cache) == 1


def test_library_calls_are_saved_and_loaded(tmp_path):
    def analyse(x):
        return np.fft.rfft(x, norm="ortho").real, np.percentile(x, [25, 75]), np.unique(x)

    dy2st.save(analyse, tmp_path / "model.safetensors", [dy2st.InputSpec([None], "float64")])
    x = np.array([3.0, 1.0, 3.0, 8.0, -2.0])
    assert_same(dy2st.load(tmp_path / "model.safetensors")(x), analyse(x), exact_types=False)


def test_large_arrays_are_computed_and_not_stored():
    def build(x):
        rows, columns = np.meshgrid(np.linspace(0, 1, 200), np.linspace(0, 2, 200))
        return np.zeros((200, 200)) + np.eye(200) + rows * columns * x

    static, x = captured(build), np.ones(200)
    assert_same(static(x), build(x))
    operands = [value for op in static.get_program(x).block.walk() for value in op.operands]
    assert max(value.constant.size for value in operands if value.constant is not None) <= 400


def test_the_shape_of_a_new_array_can_be_assigned():
    def flatten(x):
        doubled = x * 2
        row = doubled[0]
        doubled.shape = -1
        doubled[0] = 7
        return doubled, row + 0

    assert_same(captured(flatten)(np.ones((2, 3))), flatten(np.ones((2, 3))))


def stale_part(x):
    x = x * 2
    windows = np.lib.stride_tricks.sliding_window_view(x, 2, axis=0)
    x[0] = 5
    return windows + 0


@pytest.mark.parametrize(
    ("function", "reason"),
    [
        (lambda x: np.emath.sqrt(x), "sqrt"),
        (lambda x: x.strides, "strides"),
        (lambda x: np.zeros(3, "U2"), "dtype"),
        (lambda x: np.median(x, overwrite_input=True), "overwrite"),
        (lambda x: np.unique(x, return_counts=x[0, 0] > 0), "return_counts"),
        (lambda x: np.squeeze(x[x > 0]), "squeeze"),
        (stale_part, "shares"),
    ],
)
def test_what_cannot_be_captured_is_refused(function, reason):
    with pytest.raises(dy2st.ConversionError, match=reason):
        captured(function)(np.eye(2))


def test_only_pure_functions_are_handled():
    assert all(map(dispatch.handles, [np.sum, np.zeros, np.add.at, np.float32, np.fft.fft, scipy.special.jv]))
    others = [np.save, np.loadtxt, np.seterr, np.apply_along_axis, np.random.rand, np.frompyfunc(abs, 1, 1)]
    assert not any(map(dispatch.handles, [*others, print, [].append, {}]))


def library_call(function, arguments, shape=(2,)):
    block, array = Block(), ArrayType((2,), np.dtype(float))
    attrs = {"function": function, "arguments": arguments, "types": (array._replace(shape=shape),)}
    block.append(ops.library_call, [block.add_argument(array)], attrs)
    return lambda x: ops.library_call(x, **attrs)


@pytest.mark.parametrize(
    "name", ["numpy.save", "builtins.print", "numpy.add.__class__", "numpy.sum.reduce", ""]
)
def test_a_program_can_name_only_listed_functions(name):
    with pytest.raises(TypeError, match="may not call"):
        library_call(name, '[[{"array": 0}], {}]')


@pytest.mark.parametrize("argument", ['{"array": 1}', '{"dtype": "O"}', '{"set": []}'])
def test_a_program_can_give_only_plain_arguments(argument):
    with pytest.raises(TypeError, match="does not describe"):
        library_call("numpy.sort", f"[[{argument}], {{}}]")


def test_a_library_call_keeps_its_operands_and_its_declared_types():
    with pytest.raises(ValueError, match="read-only"):
        library_call("numpy.negative", '[[{"array": 0}, {"array": 0}], {}]')(np.ones(2))
    with pytest.raises(ops.UnforeseenResult, match=r"gave float64\[2\]"):
        library_call("numpy.sort", '[[{"array": 0}], {}]', shape=(9,))(np.ones(2))


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize(
    "function",
    [
        lambda a: a.flat[None],
        lambda a: a.flat[0, None],
        lambda a: np.var(a, correction=None),
        lambda a: np.diff(a, prepend=None),
        lambda a: np.pad(a, 1, constant_values=None),
        lambda a: np.average(a[:0], axis=1),
        lambda a: np.average(a[a[:, 0] > 9], axis=1),
    ],
)
def test_odd_calls_end_as_in_numpy(function):
    a = np.ones((2, 3))
    found, expected = outcome(captured(function), (a,)), outcome(function, (a,))
    assert type(found) is type(expected)
    if not isinstance(expected, Exception):
        assert_same(found, expected)
