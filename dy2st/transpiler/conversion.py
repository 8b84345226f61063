"""From a function to its rewritten twin, which shares its globals and closure cells."""

import weakref
from dataclasses import dataclass
from inspect import CO_ITERABLE_COROUTINE
from types import CellType, CodeType, FunctionType

from dy2st import jst
from dy2st.transpiler.compiling import CONVERTED, compile_enclosed, enclose, enclosing_class, renamed
from dy2st.transpiler.errors import SourceError
from dy2st.transpiler.limits import transpiling
from dy2st.transpiler.pipeline import Surroundings, rewrite
from dy2st.transpiler.source import find_source


@dataclass(frozen=True)
class _Converted:
    code: CodeType
    runtime: str


# By identity, because equal code objects can come from different files. A refusal is kept as its reason.
_cache: dict[int, _Converted | str] = {}


def is_converted(code: CodeType) -> bool:
    """Whether this is the code of a converted function, or of a function or block nested in one."""
    last = code.co_consts[-1] if code.co_consts else None
    return isinstance(last, tuple) and last == CONVERTED


def surroundings_of(fn: FunctionType) -> Surroundings:
    code = fn.__code__
    return Surroundings(enclosing_class(code), {*fn.__globals__, *code.co_freevars})


def _convert_code(fn: FunctionType) -> _Converted:
    original = fn.__code__
    rewritten = rewrite(find_source(fn).tree, surroundings_of(fn))
    # As an import, the runtime's calls are reported on their first line, as the user's expressions are.
    module = enclose(
        rewritten.tree, original, {rewritten.runtime, *original.co_freevars}, [rewritten.runtime]
    )
    try:
        code = compile_enclosed(module, original)
    except SyntaxError as error:
        raise SourceError(f"Python cannot compile its rewritten form: {error.msg}") from None
    code = renamed(code, original.co_name, original.co_qualname, rewritten.outlined, mark=True)
    awaitable = original.co_flags & CO_ITERABLE_COROUTINE  # set by `types.coroutine`
    return _Converted(code.replace(co_flags=code.co_flags | awaitable), rewritten.runtime)


def _cached_code(fn: FunctionType) -> _Converted:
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


def _remember(code: CodeType, result: _Converted | str) -> None:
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
