import numpy as np
import pytest
from scipy import stats

import dy2st.runtime as rt
from dy2st import to_static


def splitmix64(state, count):
    """With Python's own integers."""
    for _ in range(count):
        state = (state + 0x9E3779B97F4A7C15) % 2**64
        z = (state ^ state >> 30) * 0xBF58476D1CE4E5B9 % 2**64
        z = (z ^ z >> 27) * 0x94D049BB133111EB % 2**64
        yield z ^ z >> 31


def test_the_stream_is_splitmix64():
    rt.set_rng_state(np.array([1], np.uint64))
    drawn = [*rt.rand(2, dtype="float64").tolist(), *rt.rand([3], "float64").tolist()]
    assert drawn == [(bits >> 11) / 2**53 for bits in splitmix64(0, 5)]


@pytest.mark.parametrize(
    ("draw", "expected"),
    [
        (lambda: rt.rand(5000), stats.uniform()),
        (lambda: rt.randn((5000,)), stats.norm()),
        (lambda: rt.uniform([5000], min=2, max=5), stats.uniform(2, 3)),
        (lambda: rt.normal(1, 3, [5000]), stats.norm(1, 3)),
    ],
)
def test_floats_follow_their_distribution(draw, expected):
    rt.seed(0)
    drawn = draw().numpy()
    assert drawn.dtype == np.float32 and stats.kstest(drawn, expected.cdf).pvalue > 0.001


def test_discrete_draws():
    rt.seed(0)
    values, counts = np.unique(rt.randint(-2, 3, [5000]).numpy(), return_counts=True)
    assert values.tolist() == [-2, -1, 0, 1, 2] and stats.chisquare(counts).pvalue > 0.001
    order = rt.randperm(20).tolist()
    assert order != sorted(order) == list(range(20))
    assert rt.bernoulli(np.tile([0, 0.3, 1], (2000, 1))).numpy().mean(0) == pytest.approx([0, 0.3, 1], 0.1)


def test_a_saved_state_resumes_the_stream():
    state = rt.get_rng_state()
    first = rt.randn(3).tolist()
    assert rt.randn(3).tolist() != first
    rt.set_rng_state(state)
    assert rt.randn(3).tolist() == first


@pytest.mark.parametrize("backend", ["numpy", "native"])
def test_a_program_draws_what_eager_code_does(backend):
    def walk(x):
        while x.sum() < 20:
            x = x + rt.rand(x.shape) * rt.randint(3, shape=[1], dtype="int8")
        return x

    def history(function):
        rt.seed(4)
        return [function(rt.zeros(3)).tolist() for _ in range(3)], rt.rand(1).item()

    assert history(to_static(walk, backend=backend, full_graph=True)) == history(walk)


@pytest.mark.parametrize(
    "call", [lambda: rt.rand(-1), lambda: rt.randint(3, 3), lambda: rt.randint(300, dtype="int8")]
)
def test_impossible_draws_are_refused(call):
    with pytest.raises(ValueError):
        call()
