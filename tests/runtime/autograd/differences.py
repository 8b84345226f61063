"""Finite differences: the oracle for every gradient."""

import numpy as np

import dy2st.runtime as rt


def leaves(*arrays):
    return [rt.to_tensor(array, "float64", stop_gradient=False) for array in arrays]


def numeric_gradients(function, arrays, step=1e-6):
    """Central differences of a function from Tensors to one number."""
    arrays = [np.array(array, float) for array in arrays]
    grads = [np.zeros_like(array) for array in arrays]
    for array, grad in zip(arrays, grads, strict=True):
        for position in np.ndindex(array.shape):
            middle = array[position]
            for sign in (1, -1):
                array[position] = middle + sign * step
                grad[position] += sign * float(function(*leaves(*arrays))) / (2 * step)
            array[position] = middle
    return grads


def weighted_sum(x):
    """Unequal weights, so that a gradient in the wrong place shows."""
    return (x * np.cos(np.arange(x.size) + 0.3).reshape(x.shape)).sum()


def gradient_norm(function):
    """A function whose gradient is a second derivative of `function`."""

    def norm(*tensors):
        return sum(weighted_sum(g * g) for g in rt.grad(function(*tensors), tensors, create_graph=True))

    return norm


def assert_gradients(function, arrays, oracle=None):
    tensors = leaves(*arrays)
    expected = numeric_gradients(oracle or function, arrays)
    for grad, wanted in zip(rt.grad(function(*tensors), tensors), expected, strict=True):
        np.testing.assert_allclose(grad.numpy(), wanted, rtol=2e-5, atol=2e-6, strict=True)
