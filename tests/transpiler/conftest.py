import importlib.util
import itertools
import textwrap

import pytest

_numbers = itertools.count()


@pytest.fixture
def load(tmp_path):
    """Import source text as a module in a real file."""

    def load_module(source, name=None):
        path = tmp_path / f"{name or f'sample{next(_numbers)}'}.py"
        path.write_text(textwrap.dedent(source), encoding="utf-8")
        spec = importlib.util.spec_from_file_location(path.stem, path)
        module = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(module)
        return module

    return load_module
