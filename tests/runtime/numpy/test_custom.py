import math

import numpy as np
import pytest

import dy2st
import dy2st.runtime as rt


@rt.custom_function(result=lambda x, scale: x, gradient=lambda grad, out, x, scale: grad * out * scale)
def grow(x, scale):
    return np.array([math.exp(scale * value) for value in x.tolist()])


@rt.custom_function(result=lambda x: [((None,), x.dtype), ((), int)])
def distinct(x):
    found = sorted(set(x.tolist()))
    return np.array(found, x.dtype), len(found)


@pytest.mark.parametrize("backend", ["numpy", "native"])
def test_a_declared_function_stays_inside_a_loop(backend):
    def climb(x):
        while x.sum() < 50:
            x = grow(x, 0.9)
        return distinct(x)

    static = dy2st.to_static(climb, full_graph=True, backend=backend)
    for x in (np.array([1.0, 1.0, 0.5]), np.array([60.0, 1.0, 2.0])):
        np.testing.assert_equal(static(x), climb(x))
    assert len(static.program_cache) == 1


@pytest.mark.parametrize("convert", [lambda f: f, dy2st.to_static(full_graph=True)])
def test_its_gradient_is_the_declared_one(convert):
    x = rt.to_tensor(np.array([0.5, -1.0]), stop_gradient=False)
    convert(lambda x: (grow(x, 2.0) * 3).sum())(x).backward()
    np.testing.assert_allclose(x.grad.numpy(), 6 * np.exp([1.0, -2.0]))


def test_a_missing_gradient_names_the_function():
    x = rt.to_tensor([1.0, 2.0], stop_gradient=False)
    with pytest.raises(rt.GradientError, match="distinct"):
        distinct(x)[0].sum().backward()


def test_a_wrong_declaration_is_an_error():
    with pytest.raises(TypeError, match=r"gave float64\[2\] where float32\[2\]"):
        grow(np.ones(2, np.float32), 1.0)
    with pytest.raises(TypeError, match=r"declared as \(shape, dtype\)"):
        rt.custom_function(result=lambda x: "float")(abs)(np.ones(2))
