import importlib

import pytest


@pytest.fixture
def example(monkeypatch, pytestconfig):
    """Import a script of examples/ by name."""
    monkeypatch.syspath_prepend(pytestconfig.rootpath / "examples")
    return importlib.import_module
