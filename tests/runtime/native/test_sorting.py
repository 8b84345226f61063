import numpy as np
import pytest

from dy2st import InputSpec, to_static


def order(x):
    return np.sort(x, axis=0), np.argsort(x, axis=0, stable=True), np.argsort(x[::-1], axis=-1)


def search(ordered, keys):
    return np.searchsorted(ordered, keys), np.searchsorted(ordered, keys, side="right")


def samples(shape, dtype):
    """Distinct numbers, and then many ties and special values."""
    rng = np.random.default_rng(0)
    yield (rng.permutation(np.prod(shape)).reshape(shape) - 9).astype(dtype)
    specials = (
        [np.nan, -np.nan, np.inf, -np.inf, 0.0, -0.0, -1.5] if np.dtype(dtype).kind == "f" else [-1, 0, 3]
    )
    yield rng.choice(specials, shape).astype(dtype)


def assert_same(static, function, *arrays):
    for actual, expected in zip(static(*arrays), function(*arrays), strict=True):
        np.testing.assert_array_equal(actual, expected, strict=True)


@pytest.mark.parametrize(
    ("shape", "dtype"),
    [((19,), "d"), ((75,), "f"), ((16, 37), "f"), ((5, 3), "b"), ((40,), "Q"), ((9,), "?")],
)
def test_sorts_match_numpy_even_among_ties(shape, dtype):
    static = to_static(order, full_graph=True)
    for x in samples(shape, dtype):
        assert_same(static, order, x)
    assert not static.entry_for(x).executable.numpy_ops


def test_lengths_known_only_at_run_time():
    static = to_static(order, full_graph=True, input_spec=[InputSpec((None,), "float64")])
    for length in (0, 1, 17, 200, 257):
        for x in samples((length,), "d"):
            assert_same(static, order, x)


@pytest.mark.parametrize("dtype", "fq")
def test_searches_match_numpy(dtype):
    specs = [InputSpec((None,), np.dtype(dtype)), InputSpec((None, 5), np.dtype(dtype))]
    static = to_static(search, full_graph=True, input_spec=specs)
    for length in (0, 1, 2, 37):
        for x, keys in zip(samples((length,), dtype), samples((400, 5), dtype), strict=True):
            assert_same(static, search, np.sort(x), keys)


def test_a_single_key():
    static, ordered = to_static(search, full_graph=True), np.array([1.0, 2.0, 2.0, np.nan])
    for key in (0.0, 2.0, np.inf, np.nan):
        assert_same(static, search, ordered, np.float64(key))
