"""Building trees from source templates. New nodes take the position of the user's node `at`."""

import ast
import functools
from typing import Any

import gast

from dy2st.transpiler.scopes import Variable, variable_of
from dy2st.transpiler.tree import Node

LOAD = gast.Load()
STORE = gast.Store()


def located(node: Node, at: Node) -> Node:
    node.lineno, node.col_offset = at.lineno, at.col_offset
    node.end_lineno, node.end_col_offset = at.end_lineno, at.end_col_offset
    return node


def constant(value: object, at: Node) -> Node:
    return located(gast.Constant(value, None), at)


def name(source: Variable | str, at: Node, context: Node = LOAD) -> Node:
    """A use of a variable, or of a plain name that later passes leave alone."""
    if isinstance(source, str):
        return located(gast.Name(source, context, None, None), at)
    node = name(source.name, at, context)
    node.variable = source
    return node


def same_name(original: Node, context: Node = LOAD) -> Node:
    return name(variable_of(original) or original.id, original, context)


def tuple_of(elements: list[Node], at: Node, context: Node = LOAD) -> Node:
    return located(gast.Tuple(elements, context), at)


def assign(target: Node, value: Node, at: Node) -> Node:
    return located(gast.Assign([target], value, None), at)


def lambda_of(parameters: list[str], body: Node, at: Node) -> Node:
    arguments = [name(parameter, at, gast.Param()) for parameter in parameters]
    return located(gast.Lambda(gast.arguments(arguments, [], None, [], [], None, []), body), at)


def thunk(body: Node) -> Node:
    return lambda_of([], body, body)


@functools.cache
def _parse(template: str) -> list[Node]:
    statements: list[Node] = gast.parse(template).body
    return statements


def quote(template: str, at: Node, **fills: Any) -> list[Node]:
    """The statements of `template`, with the names in `fills` replaced.

    A fill is a node, a `Variable`, an identifier, or a list to splice in. Nodes are used, not copied.
    """
    return _fill_list(_parse(template), at, fills)


def quote_expression(template: str, at: Node, **fills: Any) -> Node:
    return _fill(_parse(template)[0].value, at, fills)


def _fill_list(items: list[Any], at: Node, fills: dict[str, Any]) -> list[Any]:
    filled = []
    for item in items:
        result = _fill(item, at, fills)
        filled += result if isinstance(result, list) else [result]
    return filled


def _fill(node: Any, at: Node, fills: dict[str, Any]) -> Any:
    if isinstance(node, list):
        return _fill_list(node, at, fills)
    if isinstance(node, str):
        return fills.get(node, node)
    if not isinstance(node, ast.AST) or not (node._fields or node._attributes):
        return node
    if isinstance(node, gast.Name):
        fill = fills.get(node.id, node.id)
        return name(fill, at, node.ctx) if isinstance(fill, str | Variable) else fill
    if isinstance(node, gast.Expr) and isinstance(node.value, gast.Name):
        return fills[node.value.id]
    copy = type(node)(*[_fill(getattr(node, field), at, fills) for field in node._fields])
    return located(copy, at) if node._attributes else copy
