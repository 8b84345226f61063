import numpy as np
import pytest
from scipy import stats

import dy2st.runtime as rt
from dy2st.runtime.nn import initializer as I
from dy2st.runtime.ops.random import STATE

SHAPE, FAN_IN, FAN_OUT = (40, 10, 3, 3), 90, 360


def sample(init, shape=SHAPE, dtype="float32"):
    return I.initializer(init, shape, dtype).initialize().numpy()


def centred_uniform(variance):
    return stats.uniform(-np.sqrt(3 * variance), 2 * np.sqrt(3 * variance))


@pytest.mark.parametrize(
    ("init", "expected"),
    [
        (I.Uniform(-3, 1), stats.uniform(-3, 4)),
        (I.Normal(2, 0.5), stats.norm(2, 0.5)),
        (I.TruncatedNormal(), stats.truncnorm(-2, 2)),
        (I.TruncatedNormal(1, 2, 0, 3), stats.truncnorm(-0.5, 1, 1, 2)),
        (I.TruncatedNormal(0, 1, 9, 10), stats.truncnorm(9, 10)),
        (I.TruncatedNormal(0, 1, -np.inf, -4), stats.truncnorm(-np.inf, -4)),
        (I.TruncatedNormal(0, 1, 3, 3.01), stats.truncnorm(3, 3.01)),
        (I.XavierUniform(2), centred_uniform(8 / (FAN_IN + FAN_OUT))),
        (I.XavierNormal(), stats.norm(0, np.sqrt(2 / (FAN_IN + FAN_OUT)))),
        (I.HeUniform(), centred_uniform(2 / FAN_IN)),
        (I.HeNormal(1.0, "fan_out"), stats.norm(0, np.sqrt(1 / FAN_OUT))),
        (I.VarianceScaling(3, "fan_avg", "uniform"), centred_uniform(6 / (FAN_IN + FAN_OUT))),
        (I.VarianceScaling(), stats.truncnorm(-2, 2, 0, FAN_IN**-0.5 / stats.truncnorm(-2, 2).std())),
    ],
    ids=lambda value: type(value).__name__,
)
def test_samples_follow_their_distribution(init, expected):
    rt.seed(0)
    assert stats.kstest(sample(init).ravel(), expected.cdf).pvalue > 0.001


@pytest.mark.parametrize("shape", [(3, 8), (8, 3), (4, 2, 2)])
def test_orthogonal(shape):
    matrix = sample(I.Orthogonal(2), shape, "float64").reshape(shape[0], -1)
    np.testing.assert_allclose(np.linalg.svd(matrix, compute_uv=False), 2)


def test_structured_initializers():
    np.testing.assert_array_equal(sample("identity", (2, 3)), np.eye(2, 3))
    zeros = sample(I.Sparse(0.07), (100, 6)) == 0
    assert (zeros.sum(0) == 7).all() and zeros.any(1).sum() > 7
    x = rt.randn(1, 4, 5)
    passed = rt.nn.functional.conv1d(x, sample(I.Dirac(2), (4, 2, 3)), padding=1, groups=2)
    np.testing.assert_array_equal(passed.numpy(), x.numpy())


@pytest.mark.parametrize("init", ["ones", "ONES", "One", 1, np.float64(1), np.ones(3), rt.ones(3), I.One()])
def test_many_things_stand_for_an_initializer(init):
    np.testing.assert_array_equal(sample(init, 3, "int32"), np.ones(3, np.int32), strict=True)


def test_a_lazy_tensor_fills_itself_once():
    lazy = I.initializer("Xavier_Uniform", [2, 3], "float16")
    assert isinstance(lazy, rt.Tensor) and (lazy.shape, lazy.dtype) == ((2, 3), np.float16)
    with pytest.raises(RuntimeError, match="initialize"):
        lazy.numpy()
    assert lazy.initialize() is lazy
    np.testing.assert_array_equal(lazy.numpy(), lazy.initialize().numpy())


def test_a_subclass_generates_and_can_refill_a_tensor():
    class Counting(I.Normal):
        def generate(self, shape, dtype):
            return np.arange(4).reshape(2, 2)

    np.testing.assert_array_equal(Counting()(rt.zeros((2, 2))).numpy(), [[0, 1], [2, 3]])
    with pytest.raises(ValueError, match="Counting gave shape"):
        sample(Counting(), (3,))


def test_numpy_seed_decides_until_our_seed_is_set(monkeypatch):
    def after_numpy_seed():
        np.random.seed(3)
        return sample("normal", 5)

    monkeypatch.setattr(STATE, "seeded", False)
    np.testing.assert_array_equal(after_numpy_seed(), after_numpy_seed())
    rt.seed(1)
    first = after_numpy_seed()
    assert not np.array_equal(first, after_numpy_seed())
    rt.seed(1)
    np.testing.assert_array_equal(first, sample("normal", 5))


@pytest.mark.parametrize(
    ("init", "shape"),
    [
        *(
            (name, (4,))
            for name in ("xavier_uniform", "xavier_normal", "he_uniform", "he_normal", "orthogonal")
        ),
        *((name, shape) for name in ("identity", "sparse") for shape in [(4,), (2, 2, 2)]),
        ("dirac", (2, 2)),
        ("dirac", (1,) * 6),
        (I.Dirac(3), (4, 2, 3)),
        ("zeros", (-1, 2)),
        ("no_such_name", (2,)),
        (np.ones(3), (4,)),
    ],
)
def test_what_does_not_fit_is_a_value_error(init, shape):
    with pytest.raises(ValueError):
        I.initializer(init, shape)


@pytest.mark.parametrize("options", [{"scale": -1}, {"mode": "fans"}, {"distribution": "gamma"}])
def test_variance_scaling_checks_its_options(options):
    with pytest.raises(ValueError, match=next(iter(options))):
        I.VarianceScaling(**options)


@pytest.mark.parametrize("init", [None, [1.0], I.Normal, object()])
def test_any_other_type_is_a_type_error(init):
    with pytest.raises(TypeError):
        I.initializer(init, (1,))
