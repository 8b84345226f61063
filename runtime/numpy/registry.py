"""The table from NumPy's functions to the composites that stand in for them.

A composite takes NumPy's own parameters, less `out` and any that it does not support. When it fails, for
whatever reason, the real function is asked whether the call was wrong; if not, the program calls that.
"""

import inspect
from collections.abc import Callable
from functools import cache
from typing import Any, NamedTuple, TypeVar

Function = TypeVar("Function", bound=Callable[..., Any])


class Composite(NamedTuple):
    function: Callable[..., Any]
    # It runs even on constants, and its result is left as it is: it gives views, writes to an argument,
    # reads only types, or makes an array that is cheaper to compute than to store.
    direct: bool
    # A result with no axes stays a 0-d array, where most functions give a NumPy scalar.
    keeps_0d: bool


class Unsupported(Exception):
    """A composite leaves these arguments to the real function."""


COMPOSITES: dict[Any, Composite] = {}


def implements(*targets: Any, direct: bool = False, keeps_0d: bool = False) -> Callable[[Function], Function]:
    def register(function: Function) -> Function:
        for target in targets:
            COMPOSITES[target] = Composite(function, direct, keeps_0d)
        return function

    return register


# Builtins that take `out` by position, whose signatures are missing or cut short.
_BUILTIN_NAMES = {
    "accumulate": "array axis dtype out",
    "concatenate": "arrays axis out",
    "dot": "a b out",
    "reduce": "array axis dtype out keepdims initial where",
    "reduceat": "array indices axis dtype out",
}


@cache
def positional_names(function: Any) -> list[str]:
    name = getattr(function, "__name__", "")
    if name in _BUILTIN_NAMES and not inspect.isfunction(function):
        return _BUILTIN_NAMES[name].split()
    try:
        parameters = inspect.signature(function).parameters.values()
    except ValueError:
        return []
    return [p.name for p in parameters if p.kind in (p.POSITIONAL_ONLY, p.POSITIONAL_OR_KEYWORD)]


def supported(condition: Any) -> None:
    if not condition:
        raise Unsupported
