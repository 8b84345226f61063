"""From a function's source to the code of its rewritten twin."""

from inspect import CO_ITERABLE_COROUTINE
from types import FunctionType

from dy2st.transpiler.compiling import compile_enclosed, enclose, enclosing_class, renamed
from dy2st.transpiler.errors import SourceError
from dy2st.transpiler.pipeline import Surroundings, rewrite
from dy2st.transpiler.recall import Converted
from dy2st.transpiler.source import find_source


class _Shadowed:
    """The names that hide builtins from a function. It notes which of them the rewrite depends on."""

    def __init__(self, fn: FunctionType) -> None:
        self._fn = fn
        self.globals_seen: dict[str, bool] = {}

    def __contains__(self, name: object) -> bool:
        if name in self._fn.__code__.co_freevars:
            return True
        return self.globals_seen.setdefault(str(name), name in self._fn.__globals__)


def surroundings_of(fn: FunctionType) -> Surroundings:
    return Surroundings(enclosing_class(fn.__code__), _Shadowed(fn))


def translate(fn: FunctionType) -> Converted:
    original, shadowed = fn.__code__, _Shadowed(fn)
    rewritten = rewrite(find_source(fn).tree, Surroundings(enclosing_class(original), shadowed))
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
    return Converted(
        code.replace(co_flags=code.co_flags | awaitable), rewritten.runtime, shadowed.globals_seen
    )
