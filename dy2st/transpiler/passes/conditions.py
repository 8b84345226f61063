"""Expressions that evaluate some of their parts only, and `assert`."""

from typing import Any

import gast

from dy2st.transpiler.passes.base import Pass
from dy2st.transpiler.passes.operators import SYMBOLS
from dy2st.transpiler.scopes import is_outside
from dy2st.transpiler.templates import constant, located, name, thunk, tuple_of
from dy2st.transpiler.tree import Node, has_yield

_YIELDS = "a `yield` that is evaluated only on some condition"


class LowerConditions(Pass):
    """The parts that may be skipped move into lambdas."""

    title = "conditions"

    def _suspends(self, parts: list[Node]) -> bool:
        may_yield = not self.context.resolver.node_types.isdisjoint((gast.Yield, gast.YieldFrom))
        return may_yield and any(map(has_yield, parts))

    def _refused(self, node: Node) -> Node:
        """Keep an expression as it is, behind a call that stops a capture and gives None."""
        return located(gast.BoolOp(gast.Or(), [self.call("unsupported", _YIELDS, at=node), node]), node)

    def _test(self, node: Node) -> Node:
        """Visit an expression of which only the truth is used."""
        if isinstance(node, gast.BoolOp):
            return self.visit_BoolOp(node, as_test=True)
        if isinstance(node, gast.Compare):
            return self.visit_Compare(node, as_test=True)
        return self.visit(node)

    def visit_BoolOp(self, node: Node, as_test: bool = False) -> Node:
        node.values = [self._test(value) if as_test else self.visit(value) for value in node.values]
        if self._suspends(node.values):
            return self._refused(node)
        return self.call(type(node.op).__name__, *map(thunk, node.values), at=node, as_test=as_test)

    def visit_Compare(self, node: Node, as_test: bool = False) -> Node:
        self.generic_visit(node)
        if len(node.ops) == 1:
            return node
        if self._suspends(node.comparators):
            return self._refused(node)
        links = [
            tuple_of([constant(SYMBOLS[type(op)], right), thunk(right)], right)
            for op, right in zip(node.ops, node.comparators, strict=True)
        ]
        return self.call("Compare", node.left, *links, at=node, as_test=as_test)

    def visit_UnaryOp(self, node: Node) -> Node:
        if isinstance(node.op, gast.Not):
            return self.call("Not", self._test(node.operand), at=node)
        return self.generic_visit(node)

    def visit_IfExp(self, node: Node) -> Node:
        test, body, orelse = self._test(node.test), self.visit(node.body), self.visit(node.orelse)
        if self._suspends([body, orelse]):
            return located(gast.IfExp(self.call("decide", test, at=test), body, orelse), node)
        return self.call("IfElse", test, thunk(body), thunk(orelse), at=node)

    def visit_If(self, node: Node) -> Node:
        node.test = self._test(node.test)
        node.body, node.orelse = self.visit_all(node.body), self.visit_all(node.orelse)
        return node

    visit_While = visit_If

    def visit_comprehension(self, node: Node) -> Node:
        node.target, node.iter = self.visit(node.target), self.visit(node.iter)
        node.ifs = [self._test(test) for test in node.ifs]
        return node

    def visit_Assert(self, node: Node) -> Any:
        if self._suspends([node]):
            return [self.refusal(_YIELDS, node), node]
        if not __debug__:
            return located(gast.Pass(), node)
        message = [thunk(self.visit(node.msg))] if node.msg else []
        return located(gast.Expr(self.call("Assert", self._test(node.test), *message, at=node)), node)

    def visit_NamedExpr(self, node: Node) -> Node:
        """Inside a lambda, `:=` would bind the lambda's own variable."""
        function = "store" if is_outside(node.target) else "rebind"
        return self.call(function, thunk(name(node.target.id, node)), self.visit(node.value), at=node)
