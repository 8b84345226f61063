"""Hooks around `raise`, `try`, `with` and `import`, which stay Python statements."""

from contextlib import AbstractContextManager, nullcontext
from importlib.util import resolve_name
from typing import Any

from dy2st.jst.graph_path import Finalizer, Thunk, active
from dy2st.jst.names import rebind

ANY_ERROR = BaseException  # what a bare `except` catches; the user may have rebound the builtin's name


class _PlainFinalizer:
    def begin(self, may_exit: bool = False) -> None:
        """Plain Python has nothing to note."""


def raising(exception: Any) -> Any:
    path = active.get()
    return exception if path is None else path.raising(exception)


def handling(types_fn: Thunk) -> AbstractContextManager[Any]:
    path = active.get()
    return nullcontext() if path is None else path.handling(types_fn)


def finalizing() -> AbstractContextManager[Finalizer]:
    path = active.get()
    return nullcontext(_PlainFinalizer()) if path is None else path.finalizing()


def context(manager: Any) -> Any:
    path = active.get()
    return manager if path is None else path.context(manager)


def imported(value: Any, module: str, attribute: str | None = None, package: str | None = None) -> Any:
    path = active.get()
    return value if path is None else path.imported(value, resolve_name(module, package), attribute)


def unsupported(reason: str) -> None:
    if (path := active.get()) is not None:
        path.unsupported(reason)


class Cancelling:
    """Lowers exit flags on an exception: clean-up code that raises cancels a `return` or `break`."""

    def __init__(self, *flag_fns: Thunk) -> None:
        self._flag_fns = flag_fns

    def __enter__(self) -> None:
        return None

    def __exit__(self, error_type: type[BaseException] | None, *details: object) -> None:
        if error_type is not None:
            for flag_fn in self._flag_fns:
                rebind(flag_fn, False)
