"""The source of a live function as text, before and after the rewrite."""

import ast
import inspect
import io
import tokenize
from collections.abc import Callable
from types import FunctionType
from typing import Any

from dy2st.transpiler.limits import transpiling
from dy2st.transpiler.pipeline import passes_with, rewrite, with_signature_of
from dy2st.transpiler.source import find_source, first_line
from dy2st.transpiler.translation import surroundings_of


def rewritten_source(fn: FunctionType, hooks: bool = False) -> str:
    """The rewritten function, for people to read. `hooks` adds those on calls, operators and names."""
    from dy2st.transpiler.printing import to_source  # astor is not needed to convert

    with transpiling():
        original = find_source(fn).tree
        rewritten = rewrite(original, surroundings_of(fn), passes_with(hooks))
        return to_source(with_signature_of(original, rewritten.tree))


def func_to_source_code(fn: Callable[..., Any]) -> str:
    """The source of a function, method or static function, dedented and without comments."""
    function = inspect.unwrap(getattr(fn, "dygraph_function", fn))
    function = getattr(function, "__func__", function)
    if not isinstance(function, FunctionType):
        raise TypeError(f"expected a Python function or method, not {type(function).__name__}")
    with transpiling():
        source = find_source(function)
    tree = source.tree
    if isinstance(tree, ast.Lambda):
        text = ast.get_source_segment("".join(source.lines), tree) or ""
        # In brackets, a lambda that spans lines is one logical line.
        return _tidy(f"({text})\n")[1:-2] + "\n"
    return _tidy("".join(source.lines[first_line(tree) - 1 : tree.end_lineno]))


def _tidy(text: str) -> str:
    """Drop comments and the first line's indentation, but leave the inside of strings alone."""
    lines = io.StringIO(text).readlines()
    margin = lines[0][: len(lines[0]) - len(lines[0].lstrip())]
    inside_string: set[int] = set()
    comments: dict[int, int] = {}
    openings: list[int] = []
    for token in tokenize.generate_tokens(io.StringIO(text).readline):
        kind = tokenize.tok_name[token.type]
        if kind.endswith("STRING_START"):
            openings.append(token.start[0])
        elif kind == "STRING" or kind.endswith("STRING_END"):
            start = token.start[0] if kind == "STRING" else openings.pop()
            inside_string.update(range(start + 1, token.end[0] + 1))
        elif kind == "COMMENT":
            comments[token.start[0]] = token.start[1]
    kept = []
    for number, line in enumerate(lines, start=1):
        if number in comments:
            line = line[: comments[number]].rstrip() + "\n"
            if line == "\n":
                continue
        kept.append(line if number in inside_string else line.removeprefix(margin))
    return "".join(kept)
