"""Comprehensions become nests of `Each`, `When` and `Element`, in which targets are lambda parameters."""

import gast

from dy2st.transpiler.passes.base import Pass
from dy2st.transpiler.passes.unpacking import split_targets
from dy2st.transpiler.scopes import Variable, variable_of
from dy2st.transpiler.templates import lambda_of, name, thunk, tuple_of
from dy2st.transpiler.tree import SEQUENCES, Node, walk


def _is_read(variable: Variable) -> bool:
    return any(isinstance(use.ctx, gast.Load) for use in variable.uses)


def _can_use_parameters(node: Node) -> bool:
    """A target is one variable, rebound on each trip. Parameters are new ones, which must not show."""
    unbound = set(node.scope.variables.values())
    if any(variable.captured for variable in unbound):
        return False
    for clause in node.generators:
        if any(variable_of(part) in unbound for part in walk(clause.iter)):
            return False
        for part in walk(clause.target):
            if isinstance(part, gast.Name):
                if part.variable not in unbound and _is_read(part.variable):
                    return False
                unbound.discard(part.variable)
            elif not isinstance(part, (gast.Starred, *SEQUENCES)):
                return False
        if any(variable_of(part) in unbound for test in clause.ifs for part in walk(test)):
            return False
    return True


class LowerComprehensions(Pass):
    title = "comprehensions"
    needs = (gast.ListComp, gast.SetComp, gast.DictComp, gast.GeneratorExp)

    def visit_ListComp(self, node: Node) -> Node:
        can_lower = _can_use_parameters(node)
        self.generic_visit(node)
        if not can_lower:
            return node
        element = tuple_of([node.key, node.value], node) if isinstance(node, gast.DictComp) else node.elt
        nest = self.call("Element", element, at=element)
        for clause in reversed(node.generators):
            for test in reversed(clause.ifs):
                nest = self.call("When", test, thunk(nest), at=test)
            nest = self.call("Each", clause.iter, self._binding([clause.target], nest, node), at=clause.iter)
        return self.call(type(node).__name__, nest, at=node)

    visit_SetComp = visit_DictComp = visit_GeneratorExp = visit_ListComp

    def _binding(self, targets: list[Node], body: Node, at: Node) -> Node:
        """A lambda that takes a value for each target and gives `body`."""
        names: list[str] = []
        for target in reversed(targets):
            if isinstance(target, gast.Name) and target.id not in names:
                names.append(target.id)
                continue
            names.append(self.context.fresh("__item"))
            if isinstance(target, SEQUENCES):
                parts, before, after = split_targets(target)
                item = name(names[-1], target)
                body = self.call("spread", item, before, after, self._binding(parts, body, at), at=target)
        return lambda_of(names[::-1], body, at)
