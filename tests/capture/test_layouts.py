"""New arrays lie in memory as NumPy's do, and all that depends on that is the same."""

import types

import numpy as np
import pytest

from dy2st import ConversionError, to_static
from tests.capture.oracle import assert_equal

MATRIX = np.arange(12.0).reshape(3, 4)
CUBE = np.arange(24.0).reshape(2, 3, 4)
INPUTS = [
    MATRIX,
    MATRIX.T,
    CUBE.transpose(1, 2, 0),
    CUBE.transpose(2, 0, 1)[::2],
    CUBE[:, ::2, ::-2],
    np.asfortranarray(CUBE),
]


def halved(x):
    x = x.T * 2
    while x.max() > 1:
        x = x / 2
    return x


def sometimes_replaced(x):
    x = x * 2
    for k in range(x.size):
        x[(k % 2,) * x.ndim] += 1
        if x.max() > 30:
            x = x / 2
    return x


def writes_through_a_reshape(x):
    y = x.T + 1
    y.reshape(-1)[0] = -1
    y.ravel()[1] = -1
    return y


def stores_and_collects(x):
    holder, steps = types.SimpleNamespace(first=np.exp(x.T)), []
    while x.max() > 1:
        x = x / 2
        steps.append(x)
    return holder.first, steps[-1], steps


CAPTURED = [
    halved,
    sometimes_replaced,
    writes_through_a_reshape,
    stores_and_collects,
    lambda x: x.T * 2,
    lambda x: x + np.ones(x.shape),
    lambda x: (x * 2).ravel("K"),
    lambda x: (x.T * 2).flatten("K"),
    lambda x: (x * 2).ravel("A"),
    lambda x: (x * 2).reshape(2, -1, order="A"),
    lambda x: (x * 2).copy("A"),
    lambda x: halved(x).ravel("K"),
    lambda x: x.flatten("K"),
    lambda x: x.astype(np.float32),
    lambda x: np.zeros_like(x),
    lambda x: np.where(x > 3, x, 0).T,
    lambda x: x.sum(0, keepdims=True) + x,
    lambda x: x[:, [1, 0]] * 2,
    lambda x: np.array([x, x]),
    lambda x: np.broadcast_to(x, (2, *x.shape)).astype(np.float32),
]


def strides_of(result):
    if isinstance(result, list | tuple):
        return list(map(strides_of, result))
    return result.squeeze().strides


@pytest.mark.parametrize("fn", CAPTURED)
def test_values_and_strides(fn, backend):
    static = to_static(fn, full_graph=True, backend=backend)
    for x in INPUTS:
        got, want = static(x), fn(x)
        assert_equal(got, want)
        assert strides_of(got) == strides_of(want)


def either_order(x):
    return (x * 2 if x[0, 0] > 0 else x.copy("F")).ravel("K")


def writes_in_memory_order(x):
    y = x.T * 2
    y.ravel("K")[1] = -1
    return y


@pytest.mark.parametrize("fn", [either_order, writes_in_memory_order, lambda x: x[:, ::2].view(np.uint8) + 1])
def test_what_cannot_be_told_is_refused(fn):
    with pytest.raises(ConversionError):
        to_static(fn, full_graph=True)(MATRIX)
