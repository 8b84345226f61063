"""Locals that may be unbound hold an `UndefinedVar`, so that any block can read and write them all."""

import sys
from collections.abc import Iterator

import gast

from dy2st.transpiler import dataflow
from dy2st.transpiler.passes.base import Pass
from dy2st.transpiler.scopes import Kind, Variable, variable_of
from dy2st.transpiler.templates import STORE, assign, lambda_of, located, name, same_name
from dy2st.transpiler.tree import SEQUENCES, Node, parameters, prepend

# From 3.12 on, a comprehension runs in the frame of its function.
_SHARE_A_FRAME = {Kind.COMPREHENSION} if sys.version_info >= (3, 12) else set()


def _leaves(targets: list[Node]) -> Iterator[Node]:
    for target in targets:
        yield from _leaves(target.elts) if isinstance(target, SEQUENCES) else [target]


def _assigned_locals(function: Node) -> list[Variable]:
    given = {parameter.variable for parameter in parameters(function.args)}
    return [variable for variable in function.scope.variables.values() if variable not in given]


class MarkUndefined(Pass):
    """Runs the dataflow analyses, whose results on each `if` and loop the outlining also uses."""

    title = "undefined"

    def _undefined(self, variable: Variable, at: Node) -> Node:
        return self.call("UndefinedVar", variable.name, at=at)

    def _unbind(self, variable: Variable, at: Node) -> Node:
        return assign(name(variable, at, STORE), self._undefined(variable, at), at)

    def _checked(self, read: Node) -> Node:
        is_free = bool(getattr(read, "crosses", set()) - _SHARE_A_FRAME)
        label = read.variable.scope.mangle(read.id)
        return self.call("bound", same_name(read), label, at=read, free=is_free)

    def rewrite_function(self, node: Node) -> Node:
        dataflow.analyse(node)
        self.generic_visit(node)
        undefined = [variable for variable in _assigned_locals(node) if variable.may_be_undefined]
        prepend(node, [self._unbind(variable, node.body[0]) for variable in undefined])
        return node

    def visit_ClassDef(self, node: Node) -> Node:
        """Nothing else in a class is rewritten, but it may use the locals around it."""
        _InsideClass(self.context).generic_visit(node)
        return node

    def visit_Lambda(self, node: Node) -> Node:
        """A lambda's `:=` targets become parameters of an inner lambda, which gives them cells."""
        targets = _assigned_locals(node) if hasattr(node, "scope") else []
        for variable in targets:
            for use in variable.uses:
                use.may_fail = True
        self.generic_visit(node)
        if targets:
            inner = lambda_of([variable.name for variable in targets], node.body, node)
            node.body = located(
                gast.Call(inner, [self._undefined(target, node) for target in targets], []), node
            )
        return node

    def visit_Name(self, node: Node) -> Node:
        return self._checked(node) if hasattr(node, "may_fail") and isinstance(node.ctx, gast.Load) else node

    def visit_AugAssign(self, node: Node) -> list[Node]:
        self.generic_visit(node)
        if not hasattr(node.target, "may_fail"):
            return [node]
        return [assign(same_name(node.target, STORE), self._checked(node.target), node), node]

    def visit_Delete(self, node: Node) -> list[Node]:
        statements = []
        for target in _leaves(node.targets):
            variable = variable_of(target)
            if variable is not None and hasattr(target, "may_fail"):
                statements += [located(gast.Expr(self._checked(target)), node), self._unbind(variable, node)]
            else:
                statements.append(located(gast.Delete([self.visit(target)]), node))
        return statements


class _InsideClass(MarkUndefined):
    def rewrite_function(self, node: Node) -> Node:
        return self.generic_visit(node)

    def visit_Lambda(self, node: Node) -> Node:
        return self.generic_visit(node)
