import collections
import inspect
import pickle

import numpy as np
import pytest

import dy2st
import dy2st.runtime as rt
from dy2st import ConversionError, InputSpec
from tests.runtime.io.recorded import onnx_runner

VECTOR = InputSpec((None,), "float64")
Stats = collections.namedtuple("Stats", "low high")
TABLE = np.arange(600.0).reshape(20, 30).T
CALLS = []
forward = np.array([1j, 2.0])


def saved(path, function, *specs):
    dy2st.save(function, path, list(specs) or None)
    return dy2st.load(path, "numpy")


def assert_same(found, expected):
    assert type(found).__name__ == type(expected).__name__
    if isinstance(expected, dict):
        assert_same(list(found.items()), list(expected.items()))
    elif isinstance(expected, tuple | list):
        for pair in zip(found, expected, strict=True):
            assert_same(*pair)
    else:
        np.testing.assert_array_equal(np.asarray(found), np.asarray(expected), strict=True)


def structured(batch, pair, mode="sum", *, scale=2):
    total = batch["x"] * scale + pair[0] * pair[1]
    return {"total": total, "stats": Stats(total.min(), float(total.max())), 3: [len(total), mode, None]}


STRUCTURED_SPEC = [{"x": VECTOR}, (InputSpec((), "float64"), 3)]


def test_arguments_and_results_keep_their_structure(path):
    loaded = saved(path, structured, *STRUCTURED_SPEC)
    arguments = {"x": np.arange(3.0)}, (np.float64(2), 3)
    expected = structured(*arguments)
    assert_same(loaded(*arguments), expected)
    assert_same(loaded(pair=[2, 3], batch={"x": [0, 1, 2]}, mode="sum", scale=2), expected)
    assert pickle.loads(pickle.dumps(loaded(*arguments)))["stats"].high == expected["stats"].high


@pytest.mark.parametrize(
    ("args", "kwargs", "error", "message"),
    [
        ([{"x": np.ones(2, np.float32)}, (1, 3)], {}, TypeError, r"batch\['x'\]` has dtype float32"),
        ([{"x": np.ones((2, 2))}, (1, 3)], {}, ValueError, r"has shape \(2, 2\)"),
        ([{"x": "text"}, (1, 3)], {}, TypeError, "must be an array"),
        ([{"y": np.ones(2)}, (1, 3)], {}, TypeError, "keys"),
        ([{"x": np.ones(2)}, (1,)], {}, TypeError, "2 items"),
        ([{"x": np.ones(2)}, (1j, 3)], {}, TypeError, "must be float64"),
        ([{"x": np.ones(2)}, (1, 4)], {}, ValueError, r"pair\[1\]` was fixed at 3"),
        ([{"x": np.ones(2)}, (1, 3)], {"scale": 2.0}, ValueError, "fixed at 2"),
        ([{"x": np.ones(2)}, (1, 3)], {"other": 1}, TypeError, "other"),
        ([{"x": np.ones(2)}], {}, TypeError, "`pair` is missing"),
    ],
)
def test_wrong_arguments_are_named(path, args, kwargs, error, message):
    with pytest.raises(error, match=message):
        saved(path, structured, *STRUCTURED_SPEC)(*args, **kwargs)


def test_the_last_call_serves_as_the_spec(path):
    def scaled(x, shift=None, factor=1.0):
        return x * factor

    static = dy2st.to_static(scaled, backend="numpy")
    with pytest.raises(ValueError, match="input_spec"):
        dy2st.save(static, path)
    for size in range(2, 7):
        static(rt.ones([size]), factor=float(size))
    x = rt.ones([9])
    assert_same(saved(path, static)(x, None, 0.5), scaled(x, None, 0.5))


def test_results_are_tensors_if_the_arguments_are(path):
    loaded = saved(path, lambda x: np.tanh(x).sum(), VECTOR)
    x = rt.to_tensor(np.zeros(2), stop_gradient=False)
    loaded(x).backward()
    assert type(loaded(np.zeros(2))) is np.float64 and x.grad.tolist() == [1, 1]
    assert type(saved(path, lambda x: x.detach() * 2, VECTOR)(np.zeros(2))) is rt.Tensor


def test_an_error_on_arrays_is_no_reason_to_save_what_tensors_would_do(path):
    def picky(x):
        if isinstance(x, np.ndarray):
            raise KeyError("no arrays")
        return x

    with pytest.raises(KeyError):
        dy2st.save(picky, path, [VECTOR])


def test_a_function_that_takes_a_gradient(path):
    def slope(x):
        x.stop_gradient = False
        return rt.grad((x**3).sum(), x)[0]

    assert saved(path, slope, VECTOR)([1.0, 2.0]).tolist() == [3, 12]


def depends_on_the_data(x):
    total, best, kept = 0.0, None, []
    for value in x:
        total += value
        if value > 0:
            best = value
            kept.append(x * value)
    return total, best, kept


@pytest.mark.parametrize("x", [np.zeros(0), np.array([-1.0]), np.array([2.0, -1.0, 3.0])], ids=str)
def test_the_data_may_decide_types_and_lengths(path, x):
    assert_same(saved(path, depends_on_the_data, VECTOR)(x), depends_on_the_data(x))
    loaded = saved(path, lambda x: depends_on_the_data(x)[:2], VECTOR)
    static = dy2st.to_static(lambda x: loaded(x), full_graph=True, backend="numpy")
    assert_same(static(x), depends_on_the_data(x)[:2])


def test_a_view_is_taken_only_on_the_path_that_returns_it(path):
    def first_pair(x):
        x += 1
        for _ in range(3):
            if x[0] > 5:
                return x.reshape(2)
        return None

    loaded = saved(path, first_pair, VECTOR)
    assert loaded(np.zeros(3)) is None and loaded(np.full(2, 6.0)).tolist() == [7, 7]


def test_onnx_merges_numbers_and_refuses_other_choices(path):
    pytest.importorskip("onnxruntime")
    dy2st.export_onnx(lambda x: depends_on_the_data(x)[::2], path, [VECTOR])
    run = onnx_runner(path)
    assert_same(run(np.zeros(0)), [np.array(0.0), []])
    assert_same(run(np.array([2.0, -1])), [np.array(1.0), [np.array([4.0, -2])]])
    with pytest.raises(ConversionError, match="The data decides"):
        dy2st.export_onnx(depends_on_the_data, path, [VECTOR])


def test_onnx_names_follow_the_structure(path):
    onnx = pytest.importorskip("onnx")
    dy2st.export_onnx(structured, path, STRUCTURED_SPEC)
    graph = onnx.load(path).graph
    assert [entry.name for entry in graph.input] == ["batch.x", "pair.0"]
    assert [entry.name for entry in graph.output] == ["total", "stats.low", "stats.high", "output_3.0"]


def test_globals_become_state_and_large_constants_tensors(path):
    def lookup(x, unused):
        return TABLE[3] + np.linspace(0, 1, 20) @ np.eye(20) + x.sum(), forward * x[0]

    loaded, x = saved(path, lookup, VECTOR, VECTOR), np.ones(2)
    assert_same(loaded(x, x), lookup(x, x))
    assert "TABLE" in loaded.state_dict()


def test_writes_to_arguments_reach_the_caller(path):
    def double(x):
        x *= 2

    loaded, x = saved(path, double, VECTOR), np.ones(4)
    assert loaded(x) is None
    loaded(x[::2])
    dy2st.to_static(lambda x: loaded(x[1:]), full_graph=True, backend="numpy")(x)
    assert x.tolist() == [4, 4, 8, 4]
    x.flags.writeable = False
    with pytest.raises(ValueError, match="read-only"):
        loaded(x)


def test_errors_keep_their_class(path):
    def careful(x):
        assert x[0] > 0
        if x[0] > 5:
            raise KeyError("too large")
        return x

    loaded = saved(path, careful, VECTOR)
    with pytest.raises(AssertionError, match=r"x\[0\] > 0"):
        loaded([0.0])
    with pytest.raises(KeyError, match="too large") as caught:
        loaded([9.0])
    assert "test_functions.py" in caught.value.__notes__[0]


class OwnError(Exception):
    pass


def prints(x):
    print(x)  # here
    return x


def appends(x):
    CALLS.append(1)  # here
    return x


def writes_a_global_array(x):
    TABLE[0, 0] = x[0]  # here
    return x


def draws_from_numpy(x):
    return x + np.random.rand()  # here


def raises_its_own(x):
    if x[0] > 0:
        raise OwnError("no")  # here
    return x


def transforms(x):
    return np.fft.fftshift(np.i0(x))  # here


def draws(x):
    return x + rt.rand([1])  # here


@pytest.mark.parametrize(
    ("write", "function"),
    [
        *(
            (dy2st.save, f)
            for f in (prints, appends, writes_a_global_array, draws_from_numpy, raises_its_own)
        ),
        *((dy2st.export_onnx, f) for f in (prints, appends, transforms, draws)),
    ],
)
def test_what_cannot_be_stored_is_refused_with_its_line(path, capsys, write, function):
    if write is dy2st.export_onnx:
        pytest.importorskip("onnx")
    lines, first = inspect.getsourcelines(function)
    line = first + next(k for k, text in enumerate(lines) if "# here" in text)
    path.write_text("old")
    with pytest.raises(ConversionError, match=f"test_functions.py:{line}"):
        write(function, path, [VECTOR])
    assert (path.read_text(), CALLS, TABLE[0, 0], capsys.readouterr().out) == ("old", [], 0, "")
