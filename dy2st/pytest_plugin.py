"""The `dy2st_mode` fixture. pytest loads this module by itself once dy2st is installed."""

from collections.abc import Iterator

import pytest

from dy2st.capture.switch import use_backend


@pytest.fixture(params=["eager", "numpy", "native"])
def dy2st_mode(request: pytest.FixtureRequest) -> Iterator[str]:
    """Run the test with conversion off, and then with every static function on each back end."""
    with use_backend(None if request.param == "eager" else request.param):
        yield request.param
