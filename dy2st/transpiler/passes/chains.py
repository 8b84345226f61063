"""Long `elif` chains, which would otherwise nest one function for each arm."""

import gast

from dy2st.transpiler.passes.base import StatementPass
from dy2st.transpiler.scopes import Variable
from dy2st.transpiler.templates import constant, located, quote
from dy2st.transpiler.tree import Node

MAX_ARMS = 12


class SplitChains(StatementPass):
    """First find the number of the arm, a few tests at a time, then reach it by bisection.

    Exactly one arm still runs on every path, so what all of them bind or return stays plain to see.
    """

    title = "chains"
    needs = (gast.If, gast.Match)

    def visit_If(self, node: Node) -> list[Node]:
        links = [node]
        while len(links[-1].orelse) == 1 and isinstance(links[-1].orelse[0], gast.If):
            links.append(links[-1].orelse[0])
        if len(links) <= MAX_ARMS:
            return [self.generic_visit(node)]
        arms = [self.visit_all(link.body) for link in links] + [self.visit_all(links[-1].orelse)]
        choice = self.context.fresh_variable("__arm", self.function.scope)
        return _choose(choice, [link.test for link in links]) + _dispatch(choice, arms, 0, node.test)


def _choose(choice: Variable, tests: list[Node]) -> list[Node]:
    last = len(tests)
    statements = quote("CHOICE = LAST", tests[0], CHOICE=choice, LAST=constant(last, tests[0]))
    for start in range(0, last, MAX_ARMS):
        chain: list[Node] = []
        for index in reversed(range(start, min(start + MAX_ARMS, last))):
            test = tests[index]
            chosen = quote("CHOICE = INDEX", test, CHOICE=choice, INDEX=constant(index, test))
            chain = [located(gast.If(test, chosen, chain), test)]
        if start:
            at = tests[start]
            chain = quote("if CHOICE == LAST: CHAIN", at, CHOICE=choice, LAST=constant(last, at), CHAIN=chain)
        statements += chain
    return statements


def _dispatch(choice: Variable, arms: list[list[Node]], first: int, at: Node) -> list[Node]:
    if len(arms) == 1:
        return arms[0]
    half = len(arms) // 2
    return quote(
        "if CHOICE < MIDDLE: LOW\nelse: HIGH",
        at,
        CHOICE=choice,
        MIDDLE=constant(first + half, at),
        LOW=_dispatch(choice, arms[:half], first, at),
        HIGH=_dispatch(choice, arms[half:], first + half, at),
    )
