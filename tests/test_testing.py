import numpy as np
import pytest

import dy2st.runtime as rt
from dy2st import ConversionError, testing
from dy2st.runtime import nn

pytest_plugins = ["pytester"]


def clip(x):
    return x / abs(x).max() if abs(x).max() > 1 else x


def test_assert_same_accepts_arrays_tensors_and_layers():
    testing.assert_same(clip, np.array([3.0, -1.0]))
    testing.assert_same(clip, rt.to_tensor([3.0, -1.0], stop_gradient=False))
    testing.assert_same(nn.Sequential(nn.Linear(2, 4), nn.BatchNorm1D(4), nn.Dropout(0.5)), rt.randn((5, 2)))


def test_assert_same_accepts_a_gradient_that_cancels_to_zero():
    rt.seed(0)
    testing.assert_same(nn.Sequential(nn.Linear(3, 16), nn.BatchNorm1D(16)), rt.randn((20, 3)))


def test_assert_same_leaves_the_arguments_alone():
    def bump(x):
        x += 1

    x = np.zeros(2)
    testing.assert_same(bump, x)
    assert not x.any()


def test_assert_same_reports_a_difference():
    calls = []

    def drifting(x):
        calls.append(None)
        return x + len(calls)

    with pytest.raises(AssertionError, match="on the numpy back end, result"):
        testing.assert_same(drifting, np.zeros(2))


def test_assert_same_requires_a_whole_capture():
    with pytest.raises(ConversionError):
        testing.assert_same(lambda x: hash(x.tobytes()), np.zeros(2))


def test_the_fixture_runs_a_test_in_each_mode(pytester, monkeypatch):
    monkeypatch.setenv("PYTEST_DISABLE_PLUGIN_AUTOLOAD", "1")
    pytester.makepyfile(
        """
        import dy2st, numpy as np

        def test_mode(dy2st_mode):
            static = dy2st.to_static(lambda x: x + 1)
            assert static(np.zeros(1)) == 1
            sources = [entry.executable.source for entry in static.program_cache]
            expected = {"eager": [], "numpy": [False], "native": [True]}
            assert ["define" in text for text in sources] == expected[dy2st_mode]
        """
    )
    pytester.runpytest_inprocess("-p", "dy2st.pytest_plugin").assert_outcomes(passed=3)
