"""Traced Python numbers and NumPy scalars, beside each other and beside constants, at their edges."""

import itertools
import math

import numpy as np
import pytest

import dy2st
from tests.runtime.numpy.cases import COMPARISONS, OPERATORS
from tests.runtime.numpy.comparing import assert_same, function_of, outcome

EDGES = {
    bool: [False, True],
    int: [0, 1, -1, 3, -7, 64, 2**53 + 1, -(2**63)],
    float: [0.0, -0.0, 0.5, -2.0, 1e308, math.inf, math.nan],
    complex: [0j, 1.5 - 2j],
}
# How each side is written: a Python number, or a NumPy scalar.
FORMS = ["{}.item()", "{}[()]"]


def check(line, *kinds):
    """One program takes every combination of edges. It may give up on a number too large for it."""
    function, _ = function_of(line)
    static = dy2st.to_static(function, full_graph=True, backend="numpy")
    for values in itertools.product(*(EDGES[kind] for kind in kinds)):
        if ("**" in line or "<<" in line) and type(values[-1]) is int and abs(values[-1]) > 64:
            continue  # Python would work for a long time.
        args = [np.array(value) for value in values]
        found, expected = outcome(static, args), outcome(function, args)
        if isinstance(found, dy2st.ConversionError):
            assert "Python" in str(found), (line, values)
            continue
        assert_same(found, expected)
        if isinstance(expected, float) and expected == 0:
            assert math.copysign(1, found) == math.copysign(1, expected), (line, values)


@pytest.mark.parametrize("symbol", OPERATORS + COMPARISONS)
def test_two_traced_values(symbol):
    for kinds in itertools.product(EDGES, repeat=2):
        check(f"x.item() {symbol} y.item()", *kinds)
    for kinds in ((complex, float), (int, int), (float, bool)):
        check(f"x.item() {symbol} y[()]", *kinds)


@pytest.mark.parametrize("symbol", OPERATORS + COMPARISONS)
def test_a_traced_number_and_a_constant(symbol):
    for constant, kind in itertools.product(["2", "(-1)", "0.5", "np.uint8(3)"], [int, float]):
        check(f"x.item() {symbol} {constant}", kind)
        check(f"{constant} {symbol} x.item()", kind)


@pytest.mark.parametrize(
    "form", ["-{}", "+{}", "abs({})", "{}.real", "{}.imag", "{}.conjugate()", "np.int8({})", "{} ** 3"]
)
def test_one_traced_value(form):
    for side, kind in itertools.product(FORMS, EDGES):
        check(form.format(side.format("x")), kind)
