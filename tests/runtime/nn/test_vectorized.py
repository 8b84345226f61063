import itertools
import math

import numpy as np
import pytest

from dy2st.runtime import ops


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_where_gives_numpy_s_bits(dtype):
    rng = np.random.default_rng(0)
    mask = rng.random((40, 50)) < 0.5
    special = rng.choice(np.array([np.nan, np.inf, -0.0, 0.0, 1e-40, -2.5], dtype), (3, 40, 50))
    operands = [
        special,
        special[0, ::-1],
        special[1, :, :1],
        np.arange(50),
        0,
        -0.0,
        1.5,
        dtype(0),
        np.float64(0),
    ]
    for x, y in itertools.product(operands, repeat=2):
        given, expected = ops.where(mask, x, y), np.where(mask, x, y)
        assert (given.dtype, given.shape, given.tobytes()) == (
            expected.dtype,
            expected.shape,
            expected.tobytes(),
        )


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_erf_is_within_a_few_units_in_the_last_place(dtype):
    sizes = np.concatenate([np.linspace(0, 7, 20001), np.geomspace(1e-42, 1, 2000), [np.inf]])
    x = np.concatenate([sizes, -sizes]).astype(dtype)
    expected = np.array([math.erf(value) for value in x.tolist()], dtype)
    np.testing.assert_array_max_ulp(ops.erf(x), expected, 3)
    np.testing.assert_array_equal(np.signbit(ops.erf(x)), np.signbit(x))
    assert np.isnan(ops.erf(np.full(2000, np.nan, dtype))).all()
