"""What the passes share."""

import ast
import functools
import itertools
from collections import defaultdict
from collections.abc import Container
from typing import Any, ClassVar

import gast

from dy2st.transpiler.scopes import Resolver, Scope, Variable
from dy2st.transpiler.templates import LOAD, constant, located, name
from dy2st.transpiler.tree import BLOCK_FIELDS, Node, child_fields


def unused_name(wanted: str, taken: Container[str]) -> str:
    while wanted in taken:
        wanted += "_"
    return wanted


class Context:
    """The state of rewriting one function."""

    def __init__(self, resolver: Resolver, runtime: str | None, has_class_cell: bool) -> None:
        self.resolver = resolver
        self.runtime = runtime or unused_name("_jst", resolver.spellings)
        self.has_class_cell = has_class_cell
        self.outlined: set[str] = set()  # the names of generated functions
        self._counters: defaultdict[str, itertools.count[int]] = defaultdict(itertools.count)

    def fresh(self, stem: str) -> str:
        candidates = (f"{stem}_{number}" for number in self._counters[stem])
        return next(candidate for candidate in candidates if candidate not in self.resolver.spellings)

    def fresh_variable(self, stem: str, scope: Scope) -> Variable:
        """A new local that branches and loops carry, as they do the user's."""
        return self.resolver.declare(self.fresh(stem), scope)


@functools.cache
def _visitor(pass_type: Any, node_type: Any) -> Any:
    return getattr(pass_type, f"visit_{node_type.__name__}", pass_type.generic_visit)


class Pass:
    """Like `ast.NodeTransformer`, but it knows the function it is in and leaves class statements alone."""

    title: ClassVar[str]
    is_hook: ClassVar[bool] = False  # hooks are left out of the code that is shown by default
    needs: ClassVar[tuple[type, ...]] = ()  # if given, the pass is skipped for source with none of these

    def __init__(self, context: Context) -> None:
        self.context = context
        self.function: Node = None
        self._type: Any = type(self)

    def visit(self, node: Node) -> Any:
        return _visitor(self._type, node.__class__)(self, node)

    def visit_all(self, nodes: list[Any]) -> list[Any]:
        visited = []
        for node in nodes:
            result = self.visit(node) if isinstance(node, ast.AST) else node
            if isinstance(result, list):
                visited += result
            else:
                visited.append(result)
        return visited

    def fields(self, node: Node) -> tuple[str, ...]:
        return child_fields(node.__class__)

    def generic_visit(self, node: Node) -> Node:
        for field in self.fields(node):
            value = getattr(node, field)
            if isinstance(value, list):
                if value:
                    setattr(node, field, self.visit_all(value) or [located(gast.Pass(), value[0])])
            elif isinstance(value, ast.AST):
                setattr(node, field, self.visit(value))
        return node

    def rewrite_function(self, node: Node) -> Any:
        """Called for each `def`, with `self.function` set to it."""
        return self.generic_visit(node)

    def visit_FunctionDef(self, node: Node) -> Any:
        outer, self.function = self.function, node
        result = self.rewrite_function(node)
        self.function = outer
        return result

    def visit_ClassDef(self, node: Node) -> Any:
        return node

    def runtime(self, attribute: str, at: Node) -> Node:
        return located(gast.Attribute(name(self.context.runtime, at), attribute, LOAD), at)

    def call(self, function: str, *arguments: Any, at: Node, **options: Any) -> Node:
        """`_jst.function(...)`. Arguments that are not nodes become constants; false options are left out."""

        def as_node(value: Any) -> Node:
            return value if isinstance(value, ast.AST) else constant(value, at)

        keywords = [located(gast.keyword(key, as_node(value)), at) for key, value in options.items() if value]
        return located(gast.Call(self.runtime(function, at), list(map(as_node, arguments)), keywords), at)

    def is_runtime(self, node: Node) -> bool:
        """Whether this is `_jst.something`."""
        return isinstance(node, gast.Attribute) and getattr(node.value, "id", None) == self.context.runtime

    def is_runtime_call(self, node: Node) -> bool:
        return isinstance(node, gast.Call) and self.is_runtime(node.func)

    def refusal(self, reason: str, at: Node) -> Node:
        return located(gast.Expr(self.call("unsupported", reason, at=at)), at)


class StatementPass(Pass):
    """A pass that does not look inside expressions."""

    def fields(self, node: Node) -> tuple[str, ...]:
        return (
            () if isinstance(node, gast.Lambda) else tuple(filter(node.__dict__.__contains__, BLOCK_FIELDS))
        )
