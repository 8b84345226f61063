"""From a function to its rewritten twin, which shares its globals and closure cells."""

import weakref
from types import CellType, CodeType, FunctionType

from dy2st import jst
from dy2st.transpiler import recall
from dy2st.transpiler.errors import SourceError
from dy2st.transpiler.limits import transpiling
from dy2st.transpiler.marks import is_converted
from dy2st.transpiler.recall import Converted

# By identity, because equal code objects can come from different files. A refusal is kept as its reason.
_cache: dict[int, Converted | str] = {}


def _convert_code(fn: FunctionType) -> Converted:
    key = recall.key_for(fn)
    if key and (recalled := recall.read(key, fn)):
        return recalled
    from dy2st.transpiler.translation import translate

    converted = translate(fn)
    if key:
        recall.write(key, converted)
    return converted


def _cached_code(fn: FunctionType) -> Converted:
    key = id(fn.__code__)
    if key not in _cache:
        try:
            with transpiling():
                if key not in _cache:
                    _remember(fn.__code__, _convert_code(fn))
        except SourceError as error:
            _remember(fn.__code__, error.reason)
    result = _cache[key]
    if isinstance(result, str):
        raise SourceError(result)
    return result


def _remember(code: CodeType, result: Converted | str) -> None:
    _cache[id(code)] = result
    weakref.finalize(code, _cache.pop, id(code), None).atexit = False


def convert(fn: FunctionType) -> FunctionType:
    """The function with its operations routed through `dy2st.jst`. Raises `SourceError`."""
    if is_converted(fn.__code__):
        return fn
    converted = _cached_code(fn)
    cells = dict(zip(fn.__code__.co_freevars, fn.__closure__ or (), strict=True))
    cells[converted.runtime] = CellType(jst)
    closure = tuple(cells[name] for name in converted.code.co_freevars)
    twin = FunctionType(converted.code, fn.__globals__, fn.__name__, fn.__defaults__, closure)
    twin.__kwdefaults__ = fn.__kwdefaults__
    twin.__qualname__, twin.__module__, twin.__doc__ = fn.__qualname__, fn.__module__, fn.__doc__
    return twin
