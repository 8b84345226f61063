"""The blocks of `if`, `while` and `for` move into functions, which `_jst` operators call."""

import itertools
from collections.abc import Iterator
from typing import Any

import gast

from dy2st.transpiler.dataflow import Assigned
from dy2st.transpiler.jumps import Jump, Jumps, until_test
from dy2st.transpiler.passes.base import Context, StatementPass, unused_name
from dy2st.transpiler.scopes import Variable, variable_of
from dy2st.transpiler.templates import STORE, assign, constant, located, name, quote, thunk, tuple_of
from dy2st.transpiler.tree import Node

# Python's compiler takes time in proportion to a scope's names times its inner functions. A generated
# function is used right after its definition, so the names can come round again.
_NAMES_PER_STEM = 100


class OutlineControlFlow(StatementPass):
    """A statement that still holds a jump or a `yield` stays, and has to be decided while tracing."""

    title = "control flow"

    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self._jumps = Jumps(is_generator=False)
        self._names: dict[str, Iterator[str]] = {}
        self._values = unused_name("values", context.resolver.spellings)
        self._item = unused_name("item", context.resolver.spellings)

    def rewrite_function(self, node: Node) -> Node:
        outer, self._jumps = self._jumps, Jumps(node.scope.is_generator)
        self.generic_visit(node)
        self._jumps = outer
        return node

    def visit_If(self, node: Node) -> list[Node]:
        if self._jumps.out_of(node.body + node.orelse):
            return self._keep(node, "test", "decide")
        at = node.test
        true_name, false_name = self._name("true_fn"), self._name("false_fn")
        accessors = self._accessors(node, at)
        true_fn = _define(true_name, [], node.state.body, self.visit_all(node.body), at)
        false_fn = _define(false_name, [], node.state.orelse, self.visit_all(node.orelse), at)
        return self._operator("IfElse", node, [node.test], [true_fn, false_fn, *accessors], at)

    def visit_While(self, node: Node) -> list[Node]:
        if self._is_pinned(node):
            return self._keep(node, "test", "decide")
        at = node.test
        accessors = self._accessors(node, at)
        condition = _define(
            self._name("while_condition"), [], {}, quote("return TEST", at, TEST=node.test), at
        )
        body = _define(self._name("while_body"), [], node.state.body, self.visit_all(node.body), at)
        loop = self._operator("while_loop", node, [], [condition, body, *accessors], at)
        return loop + self.visit_all(node.orelse)

    def visit_For(self, node: Node) -> list[Node]:
        if self._is_pinned(node):
            return self._keep(node, "iter", "iterate")
        at = node.iter
        body_name, accessors = self._name("for_body"), self._accessors(node, at)
        until = until_test(node)
        statements = self.visit_all(node.body[:-1] if until else node.body)
        if isinstance(node.target, gast.Name) and variable_of(node.target) is None:
            item = node.target.id
        else:
            item = self._item
            statements.insert(0, assign(node.target, name(item, node.target), node.target))
        body = _define(body_name, [item], node.state.body, statements, at)
        loop = self._operator(
            "for_loop", node, [node.iter], [body, *accessors], at, until=until and thunk(until)
        )
        return loop + self.visit_all(node.orelse)

    def _is_pinned(self, loop: Node) -> bool:
        return bool(self._jumps.out_of(loop.body) or self._jumps.out_of([loop]) & Jump.YIELD)

    def _keep(self, node: Node, field: str, hook: str) -> list[Node]:
        value = getattr(node, field)
        setattr(node, field, self.call(hook, value, at=value))
        return [self.generic_visit(node)]

    def _name(self, stem: str) -> str:
        if stem not in self._names:
            self._names[stem] = itertools.cycle(self.context.fresh(stem) for _ in range(_NAMES_PER_STEM))
        function = next(self._names[stem])
        self.context.outlined.add(function)
        return function

    def _accessors(self, node: Node, at: Node) -> list[Node]:
        """The functions that get and set the locals which the statement assigns."""
        if not (variables := _locals(node)):
            return []
        reads = tuple_of([name(variable, at) for variable in variables], at)
        targets = tuple_of([name(variable, at, STORE) for variable in variables], at, STORE)
        write = assign(targets, name(self._values, at), at)
        return [
            _define(self._name("get_args"), [], {}, [located(gast.Return(reads), at)], at),
            _define(self._name("set_args"), [self._values], dict.fromkeys(variables), [write], at),
        ]

    def _operator(
        self, operator: str, node: Node, operands: list[Node], functions: list[Node], at: Node, **options: Any
    ) -> list[Node]:
        """The definitions of the functions, and the call that takes them."""
        variables = _locals(node)
        names = _labels([variable.name for variable in variables], at)
        dead = _labels([variable.name for variable in variables if node.state.is_dead(variable)], at)
        arguments = operands + [name(function.name, at) for function in functions]
        call = self.call(operator, *arguments, at=at, names=names, dead=dead, **options)
        return [*functions, located(gast.Expr(call), at)]


def _locals(statement: Node) -> list[Variable]:
    return [variable for variable in statement.state.assigned if variable.scope is not None]


def _define(function: str, parameters: list[str], assigned: Assigned, body: list[Node], at: Node) -> Node:
    declarations = []
    for declaration, statement in (("global", gast.Global), ("nonlocal", gast.Nonlocal)):
        if names := [variable.name for variable in assigned if variable.declaration == declaration]:
            declarations.append(located(statement(names), at))
    return quote(
        "def NAME(PARAMETERS): BODY",
        at,
        NAME=function,
        PARAMETERS=[name(parameter, at, gast.Param()) for parameter in parameters],
        BODY=declarations + body or quote("pass", at),
    )[0]


def _labels(names: list[str], at: Node) -> Node | None:
    return tuple_of([constant(label, at) for label in names], at) if names else None
