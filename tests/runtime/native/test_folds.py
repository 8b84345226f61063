"""Folds that share their loops with stores see memory as it is at their own turn."""

import numpy as np
import pytest

from dy2st import to_static


def place_then_extreme(x):
    place = x.argmax(axis=-1)
    x *= -2
    return place, x.max(axis=-1)


def extreme_then_place(x):
    y = x.copy()
    y[0] = 1
    least = y.min(axis=-1)
    y += 5
    return least, y.argmin(axis=-1), y


def both_on_each_side(x):
    before = x.argmax(axis=-1), x.max(axis=-1)
    x *= -2
    return *before, x.argmax(axis=-1), x.max(axis=-1)


@pytest.mark.parametrize("shape", [(1000,), (50, 100)])
@pytest.mark.parametrize("function", [place_then_extreme, extreme_then_place, both_on_each_side])
def test_an_array_that_changes_between_two_searches(function, shape):
    x = np.random.default_rng(0).normal(size=shape)
    np.testing.assert_equal(to_static(function, full_graph=True)(x.copy()), function(x.copy()))
