"""Every case gives NumPy's values, types, views, writes and errors: captured, and on Tensors."""

import operator
import re
import zlib

import numpy as np
import pytest

import dy2st
from tests.runtime.numpy.cases import CASES
from tests.runtime.numpy.comparing import DTYPES, SHAPES, compare

# `np.asarray` copies a Tensor, the parts of a complex Tensor are copies, and a 0-d Tensor is no scalar.
DIFFERENT_FOR_TENSORS = (
    "np.as",
    "np.real(",
    "np.imag(",
    "np.flip(x",
    "np.diagonal(x",
    "text",
    "vectorize",
    "b[:1, :1]",
    "np.require",
    "a * 1j",
    "np.float32(s)",
)


def variations(line):
    """The main dtypes, and a seeded choice among the other dtypes and shapes."""
    rng = np.random.default_rng(zlib.crc32(line.encode()))
    others = [(str(dtype), SHAPES[rng.integers(len(SHAPES))]) for dtype in rng.permutation(DTYPES[2:])[:2]]
    return [("int64", SHAPES[1]), *others], int(rng.integers(1000))


def compare_unless_refused(*args):
    try:
        compare(*args)
    except dy2st.ConversionError:
        return False
    return True


@pytest.mark.parametrize("line", CASES)
def test_captured(line):
    others, seed = variations(line)
    if "trim_zeros" not in line:
        compare(line, "static", "float64", SHAPES[0], seed)
    for dtype, shape in others:
        compare_unless_refused(line, "static", dtype, shape, seed)


@pytest.mark.parametrize("line", CASES[::12])
def test_native_code(line):
    compare_unless_refused(line, "static", "float64", SHAPES[0], 0, "native")


def in_fortran_order(x):
    return x.copy("F")


def with_the_first_axis_fastest(x):
    return np.moveaxis(np.moveaxis(x, 0, -1).copy(), -1, 0) if x.ndim else x.copy()


def with_gaps(x):
    return np.repeat(x, 2, 0).copy("F")[::2] if x.ndim else x.copy()


@pytest.mark.parametrize(
    ("mode", "arrange"),
    [
        ("static", in_fortran_order),
        ("static", with_the_first_axis_fastest),
        ("static", with_gaps),
        ("dynamic", in_fortran_order),
    ],
)
def test_results_follow_the_layout_of_the_arguments(mode, arrange):
    captured = [
        compare_unless_refused(line, mode, "float64", (2, 3, 4), 0, "numpy", arrange) for line in CASES
    ]
    assert sum(captured) > 0.95 * len(CASES)


def test_the_cases_call_over_300_functions():
    names = {name for line in CASES for name in re.findall(r"np\.((?:linalg\.|fft\.)?[a-z]\w*)\(", line)}
    assert len({operator.attrgetter(name)(np) for name in names}) > 300


def test_nearly_all_are_captured_with_unknown_sizes_and_numbers():
    captured = [compare_unless_refused(line, "dynamic", "float64", SHAPES[0]) for line in CASES]
    assert sum(captured) > 0.95 * len(CASES)


@pytest.mark.parametrize("dtype", DTYPES)
def test_eager_tensors(dtype):
    for number, line in enumerate(CASES):
        if not any(word in line for word in DIFFERENT_FOR_TENSORS) and line != "u[0] = v; u":
            compare(line, "tensor", dtype, SHAPES[number % len(SHAPES)])


@pytest.mark.parametrize("line", CASES[::9])
def test_captured_tensors_match_eager_ones(line):
    compare_unless_refused(line, "captured tensor", "float64", SHAPES[0])
