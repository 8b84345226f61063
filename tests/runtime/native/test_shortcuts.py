"""Patterns that the compiler rewrites give exactly what NumPy gives."""

import itertools
import operator

import numpy as np
import pytest

from dy2st import to_static


def native(function):
    return to_static(function, backend="native", full_graph=True)


def near_a_circle(radius, dtype):
    rng = np.random.default_rng(0)
    wobble = 1 + rng.integers(-3, 4, 600) * np.finfo(dtype).eps
    rim = radius * wobble * np.exp(2j * np.pi * rng.uniform(size=600))
    odd = [0, radius, -1j * radius, complex(np.inf, np.nan), complex(np.nan, 1), 1e30 + 1e30j, 1e-30j]
    return np.concatenate([rim, odd, radius * rng.normal(size=(99, 2)) @ [1, 1j]]).astype(dtype)


@pytest.mark.parametrize("dtype", [np.complex64, np.complex128])
@pytest.mark.parametrize("compare", [operator.lt, operator.le, operator.gt, operator.ge])
def test_the_size_of_complex_numbers_against_a_constant(compare, dtype):
    def whole(z):
        return compare(np.abs(z), 1.7)

    def one_by_one(z):
        found = np.zeros(len(z), bool)
        for i in range(len(z)):
            found[i] = compare(abs(z[i]), 1.7)
        return found

    z = near_a_circle(1.7, dtype)
    for function in (whole, one_by_one):
        np.testing.assert_array_equal(native(function)(z), function(z), strict=True)


@pytest.mark.parametrize("shape", [(1, 200), (13, 21), (150, 3), (400, 333)])
@pytest.mark.parametrize("dtype", ["float32", "int64", "complex128", "uint8"])
def test_rolled_stencils(shape, dtype):
    def step(u):
        for _ in range(9):
            edge = np.concatenate([u[:, 1:], u[:, -1:]], axis=1)
            u[...] = np.roll(u, 1, 0) - np.roll(u, -2, 1) + (np.roll(u, 5, 1) + edge)[::-1, ::-1]
        return (np.roll(u, 1, 1) * 2).T.sum(axis=0)

    ours, theirs = (np.random.default_rng(0).integers(0, 2, shape).astype(dtype) for _ in range(2))
    np.testing.assert_array_equal(native(step)(ours), step(theirs), strict=True)
    np.testing.assert_array_equal(ours, theirs)


@pytest.mark.parametrize("extreme", [min, max])
def test_chains_of_integer_extremes(extreme):
    def fill(table):
        last = table[0, 0]
        for i in range(1, len(table)):
            for j in range(1, table.shape[1]):
                table[i, j] += extreme(table[i, j - 1] - 1, table[i - 1, j], table[i - 1, j - 1] + 2)
                last = extreme(extreme(last + 1, table[i - 1, j]), min(j, 7))
        return table, last

    table = np.random.default_rng(0).integers(-9, 9, (40, 50))
    np.testing.assert_equal(native(fill)(table.copy()), fill(table.copy()))


@pytest.mark.parametrize("dtype", ["float32", "int16", "bool"])
def test_the_first_extreme_of_a_long_array(dtype):
    def search(x):
        return x.argmax(), (x[::-1] * 1).argmin()

    static, size = native(search), (1 << 19) + 13
    for places in ([], [0], [size - 1], [size // 16, size // 16 + 5, size - 3], [77777, 400000]):
        for special in (1, -1, np.nan)[: 3 if dtype == "float32" else 2]:
            x = np.zeros(size, dtype)
            x[places] = special
            assert static(x) == search(x)


def test_equality_of_arrays_whose_sizes_depend_on_the_data():
    def same_rows(x, y):
        return np.array_equal(x[x[:, 0] > 0], y[y[:, 0] > 0])

    static, signs = native(same_rows), [[1, 1, -1], [1, -1, 1], [1, -1, -1], [-1, -1, -1], [1, 2, -1]]
    for x, y in itertools.product([np.array(column)[:, None] * [1.0, 2.0] for column in signs], repeat=2):
        assert static(x, y) is same_rows(x, y)
    assert not static.entry_for(x, y).executable.numpy_ops
