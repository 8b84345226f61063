"""Hooks on the statements that stay as they are."""

import gast

from dy2st.transpiler.jumps import Jumps
from dy2st.transpiler.passes.base import StatementPass
from dy2st.transpiler.scopes import is_outside
from dy2st.transpiler.templates import STORE, assign, name, quote, thunk, tuple_of
from dy2st.transpiler.tree import Node, has_yield, parameters, walk


class HookStatements(StatementPass):
    """Runs after the expressions have their hooks, so it can use one in two places."""

    title = "statements"
    is_hook = True

    def visit_Raise(self, node: Node) -> Node:
        node.exc = node.exc and self.call("raising", node.exc, at=node)
        node.cause = node.cause and self.call("raising", node.cause, at=node)
        return node

    def visit_With(self, node: Node) -> Node:
        for item in node.items:
            manager = item.context_expr
            if not (self.is_runtime_call(manager) and manager.func.attr == "Cancelling"):
                item.context_expr = self.call("context", manager, at=manager)
        return self.generic_visit(node)

    def visit_Try(self, node: Node) -> list[Node]:
        self.generic_visit(node)
        if node.handlers:
            types = tuple_of([self._caught(handler) for handler in node.handlers], node.handlers[0])
            guard = self.call("handling", thunk(types), at=node.body[0])
            node.body = quote("with GUARD: BODY", node.body[0], GUARD=guard, BODY=node.body)
        if not node.finalbody:
            return [node]
        finalizer = self.context.fresh("__finally")
        may_exit = Jumps(is_generator=False).out_of(node.finalbody)
        begin = "FINALIZER.begin(may_exit=True)" if may_exit else "FINALIZER.begin()"
        node.finalbody[:0] = quote(begin, node.finalbody[0], FINALIZER=finalizer)
        guard = self.call("finalizing", at=node.body[0])
        return quote(
            "with GUARD as FINALIZER: BODY", node.body[0], GUARD=guard, FINALIZER=finalizer, BODY=[node]
        )

    def _caught(self, handler: Node) -> Node:
        if handler.type is None or has_yield(handler.type):
            return self.runtime("ANY_ERROR", handler)
        return handler.type

    def visit_TryStar(self, node: Node) -> list[Node]:
        return [self.refusal("an `except*` clause", node), self.generic_visit(node)]

    def visit_ClassDef(self, node: Node) -> list[Node]:
        return [self.refusal("a `class` statement", node), node]

    def visit_TypeAlias(self, node: Node) -> list[Node]:
        return [self.refusal("a `type` statement", node), node]

    def rewrite_function(self, node: Node) -> Node | list[Node]:
        self.generic_visit(node)
        if is_outside(node):
            return [self.refusal(f"a `def` that binds the outside name `{node.name}`", node), node]
        annotations = filter(
            None, [node.returns, *(parameter.annotation for parameter in parameters(node.args))]
        )
        if any(isinstance(part, gast.Call) for annotation in annotations for part in walk(annotation)):
            return [self.refusal(f"a call in an annotation of `{node.name}`", node), node]
        return node

    def visit_Import(self, node: Node) -> list[Node]:
        statements = [node]
        for alias in node.names:
            variable = alias.variable
            if is_outside(alias):
                return [self.refusal(f"an import that binds the outside name `{variable.name}`", node), node]
            if isinstance(node, gast.Import):
                origin = [alias.name if alias.asname else alias.name.partition(".")[0]]
            else:
                origin = ["." * node.level + (node.module or ""), alias.name]
            package = name("__package__", node) if getattr(node, "level", 0) else None
            value = self.call("imported", name(variable, node), *origin, at=node, package=package)
            statements.append(assign(name(variable, node, STORE), value, node))
        return statements

    visit_ImportFrom = visit_Import
