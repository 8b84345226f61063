import numpy as np
import pytest

import dy2st

for package in ("matplotlib", "sklearn", "tqdm"):
    pytest.importorskip(package)


def test_the_digits_classifier_is_accurate_on_held_out_rows(example):
    digits = example("digits")
    training, (images, labels) = digits.load()
    model, _ = digits.train(*training, epochs=12)
    assert np.mean(digits.predict(model, images) == labels) >= 0.97


def test_eager_and_static_digits_losses_agree_step_by_step(example):
    digits = example("digits")
    training, _ = digits.load()
    with dy2st.enable_to_static_guard(False):
        _, expected = digits.train(*training, epochs=2)
    np.testing.assert_allclose(digits.train(*training, epochs=2)[1], expected, rtol=2e-3)


def test_the_equilibrium_model_learns_and_its_depth_varies(example):
    equilibrium = example("equilibrium")
    points, labels = equilibrium.load()
    model, losses = equilibrium.train(points, labels, epochs=15)
    assert np.mean(losses[-20:]) < 0.1
    assert len({model(point[None])[1] for point in points[:50]}) > 2


def test_training_on_a_cluster_matches_one_process(example):
    pytest.importorskip("distributed")
    parallel = example("data_parallel")
    rng = np.random.default_rng(0)
    rows, labels = rng.random((101, 64), np.float32), rng.integers(10, size=101)
    together = parallel.train_on_cluster(rows, labels, steps=5, workers=2)
    np.testing.assert_allclose(together, parallel.train_alone(rows, labels, steps=5), atol=1e-5)
