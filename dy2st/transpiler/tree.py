"""Walking gast trees. Annotations are never visited: they are left exactly as written."""

import ast
import functools
from collections.abc import Callable, Iterator
from typing import Any, TypeAlias

import gast

Node: TypeAlias = Any  # gast makes its classes at run time, so there are no static types for them

BLOCK_FIELDS = ("body", "handlers", "cases", "orelse", "finalbody")
SEQUENCES = (gast.Tuple, gast.List)
LOOPS = (gast.For, gast.While)
TRIES = (gast.Try, gast.TryStar)

_UNVISITED = {"ctx", "op", "ops", "annotation", "returns", "type_params", "type_comment", "attr"}


@functools.cache
def child_fields(node_type: Any) -> tuple[str, ...]:
    if node_type in (gast.Name, gast.Constant):
        return ()
    return tuple(field for field in node_type._fields if field not in _UNVISITED)


def children(node: Node) -> list[Node]:
    found = []
    for field in child_fields(node.__class__):
        value = getattr(node, field)
        if isinstance(value, list):
            found += [item for item in value if isinstance(item, ast.AST)]
        elif isinstance(value, ast.AST):
            found.append(value)
    return found


def walk(node: Node, into: Callable[[Node], list[Node]] = children) -> Iterator[Node]:
    pending = [node]
    while pending:
        node = pending.pop()
        yield node
        pending += into(node)


def _same_frame(node: Node) -> list[Node]:
    if isinstance(node, gast.FunctionDef):
        return [*node.decorator_list, node.args]
    return [node.args] if isinstance(node, gast.Lambda) else children(node)


def has_yield(node: Node) -> bool:
    """Whether running `node` can suspend the function around it."""
    return any(isinstance(part, gast.Yield | gast.YieldFrom) for part in walk(node, _same_frame))


def substatements(node: Node) -> list[Node]:
    """The statements and clauses directly inside `node` that run in its own scope."""
    if isinstance(node, gast.FunctionDef | gast.ClassDef):
        return []
    return [child for field in BLOCK_FIELDS for child in getattr(node, field, ())]


def parameters(arguments: Node) -> list[Node]:
    listed = [*arguments.posonlyargs, *arguments.args, arguments.vararg, *arguments.kwonlyargs]
    return [parameter for parameter in (*listed, arguments.kwarg) if parameter is not None]


def is_docstring(statement: Node) -> bool:
    value = statement.value if isinstance(statement, gast.Expr) else None
    return isinstance(value, gast.Constant) and isinstance(value.value, str)


def prepend(function: Node, statements: list[Node]) -> None:
    """Insert statements at the top of a function, after its docstring and declarations."""
    body = function.body
    start = 1 if body and is_docstring(body[0]) else 0
    while start < len(body) and isinstance(body[start], gast.Global | gast.Nonlocal):
        start += 1
    body[start:start] = statements
