"""A store that is wrong in two ways raises the error that NumPy finds first."""

import warnings

import numpy as np
import pytest

from dy2st import to_static
from tests.capture.oracle import assert_equal, observe


def rows(x, i, v):
    x[i] = v[v > 0]


def columns(x, i, v):
    x[:, i] = v[v > 0]


def part_of_a_row(x, i, v):
    x[i[0], i] = v[v > 0]


def row(x, i, v):
    x[i[0]] = v[v > 0]


def row_in_a_branch(x, i, v):
    if v[0] > 0:
        x[i[0]] = v


def nan_as_an_int(x, i, v):
    x[i[0], i[1]] = v[0] * np.nan


@pytest.mark.parametrize("fn", [rows, columns, part_of_a_row, row, row_in_a_branch, nan_as_an_int])
def test_a_bad_index_with_a_bad_value(fn, backend):
    static = to_static(fn, full_graph=True, backend=backend)
    for positions in ([9, 1], [0, 1], [0, 9]):
        args = np.zeros((3, 4), int), np.array(positions), np.ones(5)
        assert observe(static, args)[0][0] is observe(fn, args)[0][0]


@pytest.mark.parametrize("size", [0, 1, 2])
def test_running_totals_into_an_array_of_the_wrong_size(size, backend):
    def totals(x, limit, out):
        return np.cumsum(x[x > limit], out=out)

    static = to_static(totals, backend=backend)
    for limit in np.arange(4.0):
        args = np.arange(1.0, 4.0), limit, np.full(size, 7.0)
        with warnings.catch_warnings(action="ignore"):
            got, want = observe(static, args), observe(totals, args)
        assert_equal(got[1], want[1])
        assert type(got[0]) is type(want[0])
