"""Limits on the size and nesting of a function."""

import ast
import gc
import os
import sys
import threading
import warnings
from collections.abc import Iterator
from contextlib import contextmanager

from dy2st.transpiler.errors import SourceError

MAX_LINES = 10_000
MAX_NESTING = 1_200  # levels of the syntax tree; each `elif`, and each term of a long sum, is one
_FRAMES_PER_LEVEL = 24

_lock = threading.RLock()
if hasattr(os, "register_at_fork"):  # a child must not inherit the lock from a thread it does not have
    os.register_at_fork(before=_lock.acquire, after_in_parent=_lock.release, after_in_child=_lock.release)


@contextmanager
def transpiling() -> Iterator[None]:
    """Give one thread at a time the stack that `MAX_NESTING` needs, however deep its caller is.

    The compiler's warnings are silenced, because the user saw them on import. The garbage collector
    waits, because scanning the growing tree again and again doubles the time a long function takes.
    """
    with _lock, warnings.catch_warnings():
        warnings.simplefilter("ignore", SyntaxWarning)
        warnings.filterwarnings("ignore", "invalid (octal )?escape", DeprecationWarning)
        limit, was_collecting = sys.getrecursionlimit(), gc.isenabled()
        gc.disable()
        sys.setrecursionlimit(limit + MAX_NESTING * _FRAMES_PER_LEVEL)
        try:
            yield
        except RecursionError:
            raise SourceError("it nests too deeply for Python's compiler") from None
        finally:
            sys.setrecursionlimit(limit)
            if was_collecting:
                gc.enable()


def check_length(lines: int) -> None:
    if lines > MAX_LINES:
        raise SourceError(f"it is longer than {MAX_LINES:,} lines")


def check_size(function: ast.stmt | ast.expr) -> None:
    check_length((function.end_lineno or function.lineno) - function.lineno + 1)
    level: list[ast.AST] = [function]
    for _ in range(MAX_NESTING):
        level = [child for node in level for child in ast.iter_child_nodes(node)]
        if not level:
            return
    raise SourceError(f"its syntax nests more than {MAX_NESTING:,} levels deep")
