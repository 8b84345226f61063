"""Each module or package here is a group: it has a function `cases()` that yields `harness.Case`s."""

import importlib
import pkgutil
from collections.abc import Iterable

from benchmarks.harness import Case


def names() -> list[str]:
    return [module.name for module in pkgutil.iter_modules(__path__) if not module.name.startswith("_")]


def cases(group: str) -> Iterable[Case]:
    return importlib.import_module(f"{__name__}.{group}").cases()
