"""Target lists are unpacked one level at a time, by `_jst.unpack`."""

import gast

from dy2st.transpiler.passes.base import Pass
from dy2st.transpiler.templates import STORE, assign, located, name, tuple_of
from dy2st.transpiler.tree import SEQUENCES, Node


def split_targets(target: Node) -> tuple[list[Node], int, int | None]:
    """The targets without their star, the count before the star, and the count after it if there is one."""
    parts = list(target.elts)
    for index, part in enumerate(parts):
        if isinstance(part, gast.Starred):
            parts[index] = part.value
            return parts, index, len(parts) - index - 1
    return parts, len(parts), None


def _is_parallel(target: Node, value: Node) -> bool:
    """`a, b = b, a` unpacks only the tuple it has just built."""
    if not isinstance(value, SEQUENCES) or len(value.elts) != len(target.elts):
        return False
    if any(isinstance(part, gast.Starred) for part in value.elts):
        return False
    return not any(isinstance(part, (gast.Starred, *SEQUENCES)) for part in target.elts)


class HookUnpacking(Pass):
    title = "unpacking"
    is_hook = True
    needs = SEQUENCES

    def _steps(self, target: Node, value: Node, temporaries: list[str]) -> list[tuple[Node, Node]]:
        """Assignments, none with a nested or starred target, that together do `target = value`."""
        if not isinstance(target, SEQUENCES) or _is_parallel(target, value):
            return [(target, value)]
        parts, before, after = split_targets(target)
        items = self.call("unpack", value, before, *([] if after is None else [after]), at=target)
        if not any(isinstance(part, SEQUENCES) for part in parts):
            return [(tuple_of(parts, target, STORE), items)]
        held = [self.context.fresh("__item") for _ in parts]
        temporaries += held
        steps = [(tuple_of([name(item, target, STORE) for item in held], target, STORE), items)]
        for part, item in zip(parts, held, strict=True):
            steps += self._steps(part, name(item, part), temporaries)
        return steps

    def _assignments(self, targets: list[Node], value: Node, at: Node) -> list[Node]:
        temporaries: list[str] = []
        if len(targets) == 1:
            steps = self._steps(targets[0], value, temporaries)
        else:
            whole = self.context.fresh("__value")
            temporaries.append(whole)
            steps = [(name(whole, at, STORE), value)]
            for target in targets:
                steps += self._steps(target, name(whole, at), temporaries)
        statements = [assign(target, source, at) for target, source in steps]
        if temporaries:
            statements.append(located(gast.Delete([name(item, at, gast.Del()) for item in temporaries]), at))
        return statements

    def _defer(self, target: Node, body: list[Node]) -> Node:
        """Move a target list to the top of `body`, and give the plain name that takes its place."""
        if not isinstance(target, SEQUENCES):
            return target
        item = self.context.fresh("__item")
        body[:0] = self._assignments([target], name(item, target), target)
        return name(item, target, STORE)

    def visit_Assign(self, node: Node) -> list[Node]:
        self.generic_visit(node)
        if not any(isinstance(target, SEQUENCES) for target in node.targets):
            return [node]
        return self._assignments(node.targets, node.value, node)

    def visit_For(self, node: Node) -> Node:
        self.generic_visit(node)
        node.target = self._defer(node.target, node.body)
        return node

    def visit_With(self, node: Node) -> Node:
        self.generic_visit(node)
        for index, item in reversed(list(enumerate(node.items))):
            if isinstance(item.optional_vars, SEQUENCES) and (later := node.items[index + 1 :]):
                node.body = [located(gast.With(later, node.body, None), node)]
                del node.items[index + 1 :]
            item.optional_vars = self._defer(item.optional_vars, node.body)
        return node

    def visit_comprehension(self, node: Node) -> list[Node]:
        """Each step becomes a clause that loops over one value."""
        self.generic_visit(node)
        target = node.target
        if not isinstance(target, SEQUENCES):
            return [node]
        item = self.context.fresh("__item")
        clauses = [gast.comprehension(name(item, target, STORE), node.iter, [], 0)]
        for part, value in self._steps(target, name(item, target), []):
            clauses.append(gast.comprehension(part, tuple_of([value], target), [], 0))
        clauses[-1].ifs = node.ifs
        return clauses
