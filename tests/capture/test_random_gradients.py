import runpy

import numpy as np
import pytest

import dy2st.runtime as rt
from dy2st import to_static
from tests.capture.random_gradient_programs import source
from tests.capture.test_gradients import W, X, assert_close, observed
from tests.runtime.autograd.differences import gradient_norm, leaves, weighted_sum


@pytest.fixture
def function(seed, tmp_path):
    path = tmp_path / "generated.py"
    path.write_text(source(seed))
    return runpy.run_path(str(path))["function"]


@pytest.mark.parametrize("seed", range(24))
def test_gradients_agree_with_the_tape(seed, function):
    static = to_static(function, backend="numpy" if seed % 8 else "native", full_graph=True)
    for n in map(np.int64, range(4)):
        assert_close(observed(static, n), observed(function, n))


@pytest.mark.parametrize("seed", range(100, 106))
def test_second_derivatives_within_the_program(seed, function):
    def second_derivatives(x, w, n):
        return rt.grad(gradient_norm(lambda x, w: weighted_sum(function(x, w, n)))(x, w), [x, w])

    static = to_static(second_derivatives, backend="numpy", full_graph=True)
    for n in map(np.int64, range(4)):
        assert_close(static(*leaves(X, W), n), second_derivatives(*leaves(X, W), n))
