"""Rewriting the functions of a module that has been parsed but not run, for display."""

import ast
import copy
import re
from collections.abc import Iterator, Sequence
from typing import Any

from dy2st.runtime.records import dataclass
from dy2st.transpiler.errors import IS_ASYNC, SourceError
from dy2st.transpiler.passes.base import Pass, unused_name
from dy2st.transpiler.pipeline import Surroundings, rewrite, with_signature_of
from dy2st.transpiler.tree import BLOCK_FIELDS

_FUNCTIONS = (ast.FunctionDef, ast.AsyncFunctionDef)


@dataclass(frozen=True)
class Definition:
    qualname: str  # without `<locals>`
    node: ast.stmt
    class_name: str | None
    function_name: str | None  # of the function around it


def _lambda_name(statement: ast.AST) -> str | None:
    match statement:
        case ast.Assign(targets=[ast.Name(id=name)], value=ast.Lambda()):
            return name
    return None


def _blocks(statement: ast.AST) -> dict[str, list[Any]]:
    return {field: getattr(statement, field) for field in BLOCK_FIELDS if hasattr(statement, field)}


def definitions(
    node: ast.AST, prefix: str = "", class_name: str | None = None, function_name: str | None = None
) -> Iterator[Definition]:
    """Every function, class and named lambda, in source order."""
    for child in (child for block in _blocks(node).values() for child in block):
        name = child.name if isinstance(child, (*_FUNCTIONS, ast.ClassDef)) else _lambda_name(child)
        if name is None:
            yield from definitions(child, prefix, class_name, function_name)
            continue
        yield Definition(prefix + name, child, class_name, function_name)
        if isinstance(child, ast.ClassDef):
            yield from definitions(child, f"{prefix}{name}.", name, function_name)
        else:
            yield from definitions(child, f"{prefix}{name}.", class_name, name)


def standalone(statement: ast.stmt, definition: Definition) -> ast.stmt:
    """A form of the definition as valid code on its own: undecorated, with an owner for `nonlocal` names."""
    statement = copy.copy(statement)
    vars(statement).update(decorator_list=[])
    declarations = [part for part in ast.walk(definition.node) if isinstance(part, ast.Nonlocal)]
    names = dict.fromkeys(name for declaration in declarations for name in declaration.names)
    if definition.function_name is None or not names:
        return statement
    owner = ast.parse(f"def {definition.function_name}({', '.join(names)}): pass").body[0]
    vars(owner).update(body=[statement])
    return owner


class ModuleRewriter:
    """Rewrites the outermost functions among statements, and notes those it has to leave."""

    def __init__(self, text: str, module: ast.Module, passes: Sequence[type[Pass]]) -> None:
        self._passes = passes
        self.runtime = unused_name("_jst", set(re.findall(r"\w+", text)))
        self.refusals: dict[ast.stmt, str] = {}
        self._shadowed = {definition.qualname for definition in definitions(module)}

    def with_import(self, statements: list[ast.stmt]) -> ast.Module:
        """Add the import of the runtime, after the docstring and `__future__` imports."""
        start = 0 if ast.get_docstring(ast.Module(statements, [])) is None else 1
        while start < len(statements) and getattr(statements[start], "module", None) == "__future__":
            start += 1
        imports = ast.parse(f"from dy2st import jst as {self.runtime}").body
        return ast.Module([*statements[:start], *imports, *statements[start:]], [])

    def rewrite(self, statement: Any, class_name: str | None) -> Any:
        """A rewritten copy of the statement."""
        result = copy.copy(statement)
        surroundings = Surroundings(class_name, self._shadowed, self.runtime)
        try:
            if isinstance(statement, ast.AsyncFunctionDef):
                raise SourceError(IS_ASYNC)
            if isinstance(statement, ast.FunctionDef):
                result.body = rewrite(statement, surroundings, self._passes).tree.body
                return result
            if _lambda_name(statement):
                result.value = with_signature_of(
                    statement.value, rewrite(statement.value, surroundings, self._passes).tree
                )
        except SourceError as error:
            self.refusals[statement] = error.reason
            return statement
        inner_class = statement.name if isinstance(statement, ast.ClassDef) else class_name
        for field, block in _blocks(statement).items():
            setattr(result, field, [self.rewrite(child, inner_class) for child in block])
        return result
