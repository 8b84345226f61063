"""Captured code draws the same numbers as plain code, and leaves the generator in the same state."""

import numpy as np
import pytest

import dy2st
from tests.runtime.numpy.comparing import assert_same, outcome


def shuffled(rng, x, n):
    rng.shuffle(x)
    return x * 1.0


def filled(rng, x, n):
    return rng.random(out=x) is x


ANY_GENERATOR = [
    lambda rng, x, n: (rng.random(), rng.random(2), rng.standard_normal((2, n))),
    lambda rng, x, n: (rng.normal(x, 2.0), rng.uniform(x[0], x[1] + 9), rng.poisson(x), rng.binomial(n, 0.5)),
    lambda rng, x, n: (rng.choice(3, p=x / x.sum()), rng.choice(x, n), rng.choice(n + 3, n, replace=False)),
    lambda rng, x, n: (rng.permutation(n), rng.permutation(x), rng.exponential(x[x > 1.5])),
    lambda rng, x, n: (rng.multivariate_normal(x, np.diag(x), size=2), rng.dirichlet(x)),
    lambda rng, x, n: rng.normal(0.0, x[0] - 2),
    shuffled,
]
ONLY_GENERATOR = [
    lambda rng, x, n: (rng.integers(n), rng.integers(n, n + 5, 3), rng.random(n, np.float32)),
    filled,
]
ONLY_LEGACY = [lambda rng, x, n: (rng.randint(n), rng.randint(0, n, size=2), rng.rand(n, 2), rng.randn())]


def global_generator(seed):
    np.random.seed(seed)
    return np.random


@pytest.mark.parametrize(
    ("make", "function"),
    [(np.random.default_rng, function) for function in ANY_GENERATOR + ONLY_GENERATOR]
    + [(make, f) for make in (np.random.RandomState, global_generator) for f in ANY_GENERATOR + ONLY_LEGACY],
)
def test_draws(make, function):
    def run(function):
        rng = make(5)
        calls = [(rng, np.array([k, 2.0, 3.0]), np.int64(k)) for k in (3, 1, 4)]
        return [*(outcome(function, args) for args in calls), calls[0][1], rng.random()]

    assert_same(run(dy2st.to_static(function, full_graph=True, backend="numpy")), run(function))
