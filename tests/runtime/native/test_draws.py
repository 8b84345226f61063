"""Draws made by native code are NumPy's own, and leave each generator as NumPy leaves it."""

import random
import threading

import numpy as np
import pytest

from dy2st import to_static

MODERN = {
    "random": lambda rng, x: rng.random() + rng.random((2, 3)),
    "normal": lambda rng, x: rng.normal() + rng.normal(x, 2) + rng.normal(scale=x[0] ** 2 + 1, size=3),
    "broadcast": lambda rng, x: rng.normal(x, [[1], [2]]) + rng.uniform(x, x + 1, size=(2, 3)),
    "standard": lambda rng, x: rng.standard_normal(3) + rng.standard_exponential() + rng.standard_cauchy(),
    "uniform": lambda rng, x: rng.uniform(-1, 2, 3) + rng.uniform(high=5.0) + rng.uniform(x[0], x[0]),
    "integers": lambda rng, x: (
        rng.integers(7) + rng.integers(-(2**40), 2**62, 3) + rng.integers(x.argmax() + 1)
    ),
    "placed": lambda rng, x: rng.laplace(1) + rng.gumbel(x) + rng.logistic(0, 3) + rng.lognormal(sigma=0.5),
    "shaped": lambda rng, x: rng.gamma(0.4) + rng.beta(2, 3, 3) + rng.chisquare(3) + rng.standard_t(4),
    "counts": lambda rng, x: rng.poisson(x**2 + 9) + rng.poisson() + rng.exponential(2),
    "others": lambda rng, x: rng.random(3, np.float32) + rng.integers(3, endpoint=True) + rng.normal(0, 0),
}
LEGACY = {
    "unit": lambda rng, x: rng.rand() + rng.rand(2, 3) + rng.random_sample(3) + rng.random(),
    "normal": lambda rng, x: (
        rng.randn(2, 3) + rng.normal(1, 2.0, size=(3,)) + rng.standard_normal() + rng.normal(x)
    ),
    "mixed": lambda rng, x: (
        rng.randn() + rng.uniform(x, 9) + rng.randint(11) + rng.randint(-5, 2**40, size=3)
    ),
}


def walk(step):
    def walking(rng, x):
        total = step(rng, x)
        for _ in range(40):
            total = total + step(rng, x)
        return total

    return walking


def assert_draws_alike(function, make):
    static, x = to_static(function, backend="native", full_graph=True), np.array([0.5, -1.0, 2.0])
    for seed in range(2):
        ours, theirs = make(seed), make(seed)
        np.testing.assert_array_equal(static(ours, x), function(theirs, x), strict=True)
        assert ours.random() == theirs.random()


@pytest.mark.parametrize("name", MODERN)
def test_generators(name):
    assert_draws_alike(walk(MODERN[name]), np.random.default_rng)


@pytest.mark.parametrize("bits", [np.random.MT19937, np.random.Philox, np.random.SFC64])
def test_other_bit_generators(bits):
    assert_draws_alike(walk(MODERN["integers"]), lambda seed: np.random.Generator(bits(seed)))


@pytest.mark.parametrize("name", LEGACY)
def test_random_states(name):
    assert_draws_alike(walk(LEGACY[name]), np.random.RandomState)


def test_the_standard_library():
    assert_draws_alike(
        walk(lambda rng, x: x * rng.random() + rng.gauss(0, sigma=1) + rng.randint(-9, 2**40)), random.Random
    )


def test_seeding_between_draws():
    def reseeding(x):
        for seed in range(30):
            x = x + np.random.rand() + np.random.randn() + random.random()
            np.random.seed(seed)
            random.seed(seed)
        return x

    static, results = to_static(reseeding, backend="native", full_graph=True), []
    for function in (static, reseeding):
        np.random.seed(7)
        random.seed(7)
        results.append(function(np.zeros(2)))
    np.testing.assert_array_equal(*results)


@pytest.mark.parametrize("bad", [-1.0, np.inf, np.nan])
@pytest.mark.parametrize("name", ["exponential", "uniform", "poisson"])
def test_unusual_parameters_are_left_to_numpy(name, bad):
    def draw(rng, x):
        return rng.uniform(0, x[0]) if name == "uniform" else getattr(rng, name)(x[0])

    def outcome(function):
        try:
            return repr(function(np.random.default_rng(0), np.array([bad])))
        except (ValueError, OverflowError) as error:
            return repr(error)

    assert outcome(to_static(draw, backend="native", full_graph=True)) == outcome(draw)


def test_no_draw_is_lost_or_repeated_beside_another_thread():
    @to_static(backend="native", full_graph=True)
    def draw_many(rng):
        found = np.empty(100_000)
        for i in range(len(found)):
            found[i] = rng.random()
        return found

    draw_many(np.random.default_rng(1))
    rng, found = np.random.default_rng(0), []
    other = threading.Thread(target=lambda: found.extend(rng.random(300_000) for _ in range(5)))
    other.start()
    found.append(draw_many(rng))
    other.join()
    np.testing.assert_array_equal(
        np.sort(np.concatenate(found)), np.sort(np.random.default_rng(0).random(1_600_000))
    )
