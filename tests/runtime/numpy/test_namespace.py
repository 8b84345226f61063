"""`rt` as an Array API namespace."""

import os
import subprocess
import sys

import array_api_extra as xpx
import array_api_strict
import numpy as np
import pytest

import dy2st
import dy2st.runtime as rt


def test_every_name_of_the_standard_exists():
    extras = ("ArrayAPIStrictFlags", "Device", "ModuleType", "__version__")
    names = [name for name in array_api_strict.__all__ if "strict" not in name and name not in extras]
    assert [name for name in names if not hasattr(rt, name)] == []
    for module in ("linalg", "fft"):
        names = getattr(array_api_strict, module).__all__
        assert [name for name in names if not hasattr(getattr(rt, module), name)] == []
    assert rt.ones(2).__array_namespace__() is rt


def defaults(x):
    return [
        (rt.zeros(2), "float32"),
        (rt.ones((2, 1), "float64"), "float64"),
        (rt.full(2, 3), "float32"),
        (rt.full(2, True), "bool"),
        (rt.eye(2), "float32"),
        (rt.arange(3), "int64"),
        (rt.arange(0.0, 2.0), "float32"),
        (rt.linspace(0, 1, 3), "float32"),
        (rt.linspace(0, 1, 3, dtype=rt.float64), "float64"),
        (rt.asarray([1.5, 2]), "float32"),
        (rt.asarray(1j), "complex64"),
        (rt.asarray(np.ones(2)), "float64"),
        (rt.exp(1.0), "float32"),
        (rt.where(x > 0, 1.0, 0), "float32"),
        (rt.mean(x), "float64"),
        (rt.zeros_like(x), "float64"),
        (rt.fft.fftfreq(4), "float32"),
        (rt.linalg.qr(rt.eye(2)).Q, "float32"),
    ]


@pytest.mark.parametrize("convert", [lambda f: f, dy2st.to_static(full_graph=True, backend="numpy")])
def test_results_are_tensors_and_python_floats_are_single_precision(convert):
    for result, dtype in convert(defaults)(np.ones(2)):
        assert type(result) is rt.Tensor
        assert result.dtype == dtype


def test_descending_sorts_keep_equal_elements_in_order():
    x = rt.asarray([[1, 3, 1, 3], [2, 2, 0, 2]])
    assert rt.argsort(x, descending=True).tolist() == [[1, 3, 0, 2], [0, 1, 3, 2]]
    assert rt.sort(x, axis=0, descending=True).tolist() == [[2, 3, 1, 3], [1, 2, 0, 2]]


def test_asarray_shares_memory_and_keeps_gradients():
    array, x = np.zeros(2), rt.to_tensor([1.0, 2.0], stop_gradient=False)
    rt.asarray(array)[0] = 4
    assert array[0] == 4
    assert rt.asarray(x) is x
    rt.asarray([x, 2 * x], dtype=rt.float64).sum().backward()
    assert x.grad.tolist() == [3, 3]


def test_dlpack_goes_both_ways():
    assert np.from_dlpack(rt.from_dlpack(array_api_strict.asarray([1, 2]))).tolist() == [1, 2]


@pytest.mark.parametrize(
    "function",
    [
        lambda x: xpx.atleast_nd(x, ndim=4),
        lambda x: xpx.cov(x),
        lambda x: xpx.create_diagonal(x[0], offset=1),
        lambda x: xpx.kron(x, x),
        lambda x: xpx.sinc(x),
        lambda x: xpx.pad(x, 1),
        lambda x: xpx.isclose(x, x + 1e-9),
        lambda x: xpx.nunique(x),
        lambda x: xpx.setdiff1d(x[0], x[1]),
        lambda x: xpx.at(x, x > 2).add(1, copy=True),
        lambda x: xpx.apply_where(x > 2, x, lambda part: part * 2, fill_value=0.0),
        lambda x: xpx.one_hot((x[0] > 2).astype(int), 2, dtype=x.dtype),
    ],
)
def test_array_api_extra(function):
    x = np.array([[1.0, 4.0, 2.0], [3.0, 1.0, 7.0]])
    result = function(rt.to_tensor(x))
    assert type(result) is rt.Tensor
    np.testing.assert_allclose(result.numpy(), function(x), atol=1e-12)


LIBRARIES = """
import numpy as np, scipy.cluster.vq, scipy.fft, scipy.special, scipy.stats, sklearn
from sklearn import decomposition, linear_model, metrics, preprocessing
import dy2st.runtime as rt

sklearn.set_config(array_api_dispatch=True)
x = np.random.default_rng(0).normal(size=(12, 3))
for function in (
    lambda x: scipy.special.logsumexp(x, axis=0),
    lambda x: scipy.special.softmax(x, axis=1),
    lambda x: scipy.stats.zscore(x),
    lambda x: scipy.stats.skew(x),
    lambda x: scipy.fft.irfft(scipy.fft.rfft(x)),
    lambda x: scipy.cluster.vq.whiten(x),
    lambda x: preprocessing.MinMaxScaler().fit_transform(x),
    lambda x: decomposition.PCA(2, svd_solver="full").fit_transform(x),
    lambda x: linear_model.Ridge(solver="svd").fit(x, x[:, 0]).predict(x),
    lambda x: metrics.pairwise.cosine_similarity(x),
):
    result = function(rt.to_tensor(x))
    assert type(result) is rt.Tensor
    np.testing.assert_allclose(result.numpy(), function(x), atol=1e-9)
"""


def test_scipy_and_scikit_learn():
    """In a process of its own, since SciPy reads its switch when it is imported."""
    environment = {**os.environ, "SCIPY_ARRAY_API": "1", "PYTHONPATH": os.pathsep.join(sys.path)}
    subprocess.run([sys.executable, "-c", LIBRARIES], env=environment, check=True)
