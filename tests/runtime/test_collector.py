import gc

import pytest

from dy2st.runtime.collector import fewer_collections


@pytest.fixture(autouse=True)
def usual():
    thresholds = gc.get_threshold()
    yield thresholds
    gc.set_threshold(*thresholds)


def test_the_threshold_comes_back_after_nesting_and_errors(usual):
    with pytest.raises(KeyError), fewer_collections(), fewer_collections():
        assert gc.get_threshold()[0] > usual[0]
        raise KeyError
    assert gc.get_threshold() == usual


def test_the_users_own_setting_stays():
    with fewer_collections():
        gc.set_threshold(123)
    assert gc.get_threshold()[0] == 123
