"""Compiling one function's tree as if it stood where the original does."""

import __future__

import ast
import copy
import itertools
from collections.abc import Iterable
from inspect import CO_OPTIMIZED
from types import CodeType
from typing import Any

from dy2st.transpiler.marks import CONVERTED
from dy2st.transpiler.pipeline import Function

_HIDDEN_NAME = "<function>"  # no identifier, so that the factory binds no name that the function reads


def enclosing_class(code: CodeType) -> str | None:
    """In a qualified name, a function is followed by `<locals>` and a class is not."""
    parts = code.co_qualname.split(".")
    for part, following in reversed(list(itertools.pairwise(parts))):
        if not part.startswith("<") and following != "<locals>":
            return part
    return None


def enclose(function: Function, like: CodeType, free: Iterable[str], imported: Iterable[str]) -> ast.Module:
    """Put the function in a factory that owns its free variables, and in a class if the original is in one.

    The compiler emits other code for `name.method()` if the module imports `name`, hence `imported`.
    """
    statement: ast.stmt
    if isinstance(function, ast.Lambda):
        statement = ast.copy_location(ast.Expr(function), function)
    else:
        statement = copy.copy(function)
        statement.name = _HIDDEN_NAME
    if (class_name := enclosing_class(like)) is not None:
        # Mangling ignores leading underscores, and with them the class hides no name of the user's.
        holder: Any = ast.parse("class Holder: pass").body[0]
        holder.name, holder.body = "_" * 9 + class_name, [statement]
        statement = holder
    module = ast.parse("".join(f"import {name}\n" for name in imported) + "def factory(): pass")
    factory: Any = module.body[-1]
    factory.args.args = [ast.copy_location(ast.arg(name), factory) for name in free]
    factory.body = [statement]
    return module


def _inner(code: CodeType) -> CodeType:
    return next(constant for constant in code.co_consts if isinstance(constant, CodeType))


def compile_enclosed(module: ast.Module, like: CodeType) -> CodeType:
    """The code of the function that `enclose` wrapped. Nothing is executed."""
    flags = like.co_flags & __future__.annotations.compiler_flag
    code = _inner(_inner(compile(module, like.co_filename, "exec", flags, dont_inherit=True)))
    return code if enclosing_class(like) is None else _inner(code)


def renamed(code: CodeType, name: str, qualname: str, outlined: set[str], mark: bool) -> CodeType:
    """Give code, and the code nested in it, the names it has in the user's source.

    An outlined block is named after the function it came from. Classes are not rewritten, so not marked.
    """
    is_class = not code.co_flags & CO_OPTIMIZED
    mark = mark and not is_class
    constants = []
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            if constant.co_name in outlined:
                constant = renamed(constant, name, qualname, outlined, mark)
            else:
                own = constant.co_qualname
                if own.startswith(code.co_qualname + "."):
                    own = qualname + own.removeprefix(code.co_qualname)
                constant = renamed(constant, constant.co_name, own, outlined, mark)
        elif is_class and isinstance(constant, str) and constant == code.co_qualname:
            constant = qualname
        constants.append(constant)
    marks = [CONVERTED] if mark else []
    return code.replace(co_name=name, co_qualname=qualname, co_consts=(*constants, *marks))
