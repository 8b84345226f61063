"""Random chains of views and subscripts, read and then written, on arrays of several layouts."""

import numpy as np
import pytest

import dy2st
from tests.runtime.numpy.comparing import assert_same, function_of, outcome

ENTRIES = [
    "0",
    "-1",
    "n",
    ":",
    ":",
    "1:",
    "::-1",
    "::2",
    ":n",
    "n::-1",
    "None",
    "...",
    "i",
    "[1, 0]",
    "i[:, None]",
]
LINKS = [
    *(".T", ".reshape(-1)", ".reshape(2, -1)", ".reshape(-1, 1)", ".ravel()", ".copy()", ".swapaxes(0, -1)"),
    *(".real", ".imag", ".astype(complex)", ".__mul__(1)", ".cumsum(0)", ".diagonal()", ".flatten()"),
]
FUNCTIONS = [
    "np.flip",
    "np.ascontiguousarray",
    "np.copy",
    "np.atleast_2d",
    "np.sort",
    "np.zeros_like",
    "np.tril",
]
WRITES = [
    "{}[...] = 7",
    "{}[{}] += 1",
    "{}[{}] = np.arange(2)",
    "np.add.at({}, np.s_[{}], 1)",
    "{0}[{0}.real > 9] = -1",
]
LAYOUTS = [np.asarray, np.asfortranarray, lambda x: np.repeat(x, 2, axis=1)[:, ::2]]


def random_line(rng):
    def key():
        return ", ".join(rng.choice(ENTRIES, rng.integers(1, 4)))

    def chain(source):
        for _ in range(rng.integers(1, 3)):
            options = [f"{source}[{key()}]", source + rng.choice(LINKS), f"{rng.choice(FUNCTIONS)}({source})"]
            source = options[rng.choice(3, p=[0.4, 0.45, 0.15])]
        return source

    write = rng.choice(WRITES).format("r", key())
    return f"n = n.item(); p = {chain('t')}; r = {chain('p')}; {write}; p + 0, r + 0"


@pytest.mark.parametrize("seed", range(4))
def test_a_write_reaches_exactly_what_it_reaches_in_numpy(seed):
    rng, compared = np.random.default_rng(seed), 0
    for _ in range(150):
        line, layout = random_line(rng), LAYOUTS[rng.integers(3)]
        function, names = function_of(line)
        ours, theirs = (
            {"t": layout(np.arange(24.0).reshape(2, 3, 4)), "n": np.array(1), "i": np.array([1, 1])}
            for _ in "ab"
        )
        static = dy2st.to_static(function, full_graph=True, backend="numpy")
        found, expected = (
            outcome(f, map(given.get, names)) for f, given in ((static, ours), (function, theirs))
        )
        if not isinstance(found, dy2st.ConversionError):
            try:
                assert_same([found, ours["t"]], [expected, theirs["t"]])
            except Exception as error:
                raise AssertionError(f"{line} with layout {LAYOUTS.index(layout)}: {error}") from error
            compared += 1
    assert compared > 120
