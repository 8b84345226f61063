"""Ways of binding a name that do not survive a move into an inner function."""

from typing import Any

import gast

from dy2st.transpiler.passes.base import StatementPass
from dy2st.transpiler.scopes import Variable
from dy2st.transpiler.templates import STORE, assign, located, name, quote
from dy2st.transpiler.tree import Node, prepend, substatements, walk

_NAMED_HANDLER = """
NAME = ERROR
try:
    BODY
finally:
    NAME = None
    del NAME
"""


class SimplifyBindings(StatementPass):
    """Drop annotations of locals, hoist declarations, and spell out the `del` that ends `except ... as`."""

    title = "bindings"
    needs = (gast.AnnAssign, gast.Global, gast.Nonlocal, gast.ExceptHandler)

    def rewrite_function(self, node: Node) -> Node:
        statements = [part for statement in node.body for part in walk(statement, substatements)]
        handlers: dict[Variable, list[Node]] = {}
        for statement in statements:
            if isinstance(statement, gast.ExceptHandler) and statement.name:
                handlers.setdefault(statement.name.variable, []).append(statement)
        for variable, clauses in handlers.items():
            if variable.scope is node.scope and _is_private_to(variable, clauses):
                for use in variable.uses:
                    use.variable = None
        self.generic_visit(node)
        prepend(node, [part for part in statements if isinstance(part, gast.Global | gast.Nonlocal)])
        return node

    def visit_Global(self, node: Node) -> list[Node]:
        return []

    visit_Nonlocal = visit_Global

    def visit_AnnAssign(self, node: Node) -> Any:
        """In a function the annotation is never evaluated, but the parts of a bare target are."""
        if node.value is not None:
            return assign(node.target, node.value, node)
        if isinstance(node.target, gast.Name):
            return []
        parts = [node.target.value, getattr(node.target, "slice", None)]
        return [located(gast.Expr(part), node) for part in parts if part and not isinstance(part, gast.Slice)]

    def visit_ExceptHandler(self, node: Node) -> Node:
        self.generic_visit(node)
        if node.name and (variable := node.name.variable):
            variable.deleted = True
            variable.deleted_by_closure |= variable.scope is not self.function.scope
            error = self.context.fresh("__error")
            node.body = quote(_NAMED_HANDLER, node.type, NAME=variable, ERROR=error, BODY=node.body)
            node.name = name(error, node, STORE)
        return node


def _is_private_to(variable: Variable, handlers: list[Node]) -> bool:
    """Whether only these clauses bind the name and only their bodies read it, so it can stay as it is."""
    inside = {part for handler in handlers for statement in handler.body for part in walk(statement)}
    names = {handler.name for handler in handlers}
    return all(
        isinstance(getattr(use, "ctx", None), gast.Load) if use in inside else use in names
        for use in variable.uses
    )
