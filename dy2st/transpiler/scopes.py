"""Name resolution. Every node that reads or binds a name gets a `variable`, every function a `scope`.

Passes move code between functions afterwards, so they ask the node and never look a name up again.
"""

from __future__ import annotations

from collections.abc import Container
from enum import Enum, auto

import gast

from dy2st.runtime.records import dataclass, field
from dy2st.transpiler.errors import SourceError
from dy2st.transpiler.tree import Node, children, parameters

# Builtins that use up a generator expression before they return.
_CONSUMERS = frozenset({"sum", "any", "all", "min", "max", "list", "tuple", "sorted"})

# The nodes, other than plain names, that open a scope, bind a name or change what a scope is.
_SCOPING = (
    *(gast.FunctionDef, gast.AsyncFunctionDef, gast.Lambda, gast.ClassDef),
    *(gast.ListComp, gast.SetComp, gast.DictComp, gast.GeneratorExp),
    *(gast.AnnAssign, gast.NamedExpr, gast.alias, gast.MatchAs, gast.MatchStar, gast.MatchMapping),
    *(gast.Global, gast.Nonlocal, gast.Yield, gast.YieldFrom),
)


class Kind(Enum):
    FUNCTION = auto()
    CLASS = auto()
    COMPREHENSION = auto()
    GENERATOR_EXPRESSION = auto()


@dataclass(eq=False)
class Scope:
    kind: Kind
    parent: Scope | None
    class_name: str | None
    consumer: Node | None = None  # the name called with this generator expression as its argument
    is_generator: bool = False
    variables: dict[str, Variable] = field(default_factory=dict)
    declared: dict[str, str] = field(default_factory=dict)  # name -> "global" or "nonlocal"

    def mangle(self, name: str) -> str:
        prefix = (self.class_name or "").lstrip("_")
        is_private = name.startswith("__") and not name.endswith("__")
        return f"_{prefix}{name}" if prefix and is_private else name


@dataclass(eq=False)
class Variable:
    name: str  # as the source spells it
    scope: Scope | None  # None outside the function being converted: a global, builtin or free variable
    bit: int = 0  # this variable in a set of variables; sets are ints, so that copying one is cheap
    declaration: str = "nonlocal"  # what lets an inner function assign it
    uses: list[Node] = field(default_factory=list)
    captured: bool = False  # used by code that may run at any later time
    deleted: bool = False
    deleted_by_closure: bool = False
    may_be_undefined: bool = False  # starts as an `UndefinedVar`


def variable_of(node: Node) -> Variable | None:
    """None for the temporaries of generated code, which stay plain Python variables."""
    return getattr(node, "variable", None)


def is_outside(node: Node) -> bool:
    variable = variable_of(node)
    return variable is not None and variable.scope is None


class Resolver:
    """Resolves one function. `shadowed` holds the module's own names, which hide builtins."""

    def __init__(self, class_name: str | None, shadowed: Container[str]) -> None:
        self.spellings: set[str] = set()
        self.node_types: set[type] = set()
        self._top = Scope(Kind.FUNCTION, None, class_name)
        self._shadowed = shadowed
        self._uses: list[tuple[Node, str, Scope]] = []
        self._bindings: list[tuple[str, Scope]] = []
        self._outside: dict[tuple[str, str], Variable] = {}
        self._next_bit = 1

    def resolve(self, function: Node) -> None:
        self._function(function, self._top)
        for name, scope in self._bindings:
            key = scope.mangle(name)
            if key not in scope.declared and key not in scope.variables:
                self.declare(name, scope)
        for node, name, scope in self._uses:
            self.spellings.add(name)
            node.variable = self._look_up(name, scope)
            node.variable.uses.append(node)
        for node, _, scope in self._uses:
            self._note_crossings(node, scope)

    def declare(self, name: str, scope: Scope) -> Variable:
        variable = scope.variables[scope.mangle(name)] = Variable(name, scope, self._next_bit)
        self._next_bit <<= 1
        return variable

    def is_builtin(self, node: Node, names: Container[str]) -> bool:
        if not isinstance(node, gast.Name) or node.id not in names:
            return False
        return is_outside(node) and node.id not in self._shadowed

    def _look_up(self, name: str, start: Scope) -> Variable:
        key = start.mangle(name)
        declaration = "nonlocal"
        scope: Scope | None = start
        while scope is not None:
            if scope is start or scope.kind is not Kind.CLASS:
                if key in scope.variables:
                    return scope.variables[key]
                if scope.declared.get(key) == "global":
                    declaration = "global"
                    break
            scope = scope.parent
        if (key, declaration) not in self._outside:
            self._outside[key, declaration] = Variable(name, None, declaration=declaration)
        return self._outside[key, declaration]

    def _note_crossings(self, node: Node, scope: Scope) -> None:
        """Record which scopes lie between a use and the owner of its variable."""
        variable = node.variable
        node.crosses = set()
        if variable.scope is None:
            return
        while scope is not variable.scope and scope.parent is not None:
            node.crosses.add(scope.kind)
            runs_at_once = scope.kind is Kind.COMPREHENSION or self.is_builtin(scope.consumer, _CONSUMERS)
            variable.captured |= not runs_at_once
            scope = scope.parent
        if isinstance(getattr(node, "ctx", None), gast.Del):
            variable.deleted = True
            variable.deleted_by_closure |= bool(node.crosses)

    def _bind(self, node: Node, name: str, scope: Scope) -> None:
        self._bindings.append((name, scope))
        self._uses.append((node, name, scope))

    def _visit_all(self, nodes: list[Node], scope: Scope) -> None:
        for node in nodes:
            self._visit(node, scope)

    def _visit(self, node: Node, scope: Scope) -> None:
        self.node_types.add(type(node))
        if isinstance(node, gast.Name):
            self._uses.append((node, node.id, scope))
            if not isinstance(node.ctx, gast.Load):
                self._bindings.append((node.id, scope))
        elif isinstance(node, _SCOPING):
            self._visit_scoping(node, scope)
        else:
            if isinstance(node, gast.Call) and node.args and isinstance(node.args[0], gast.GeneratorExp):
                node.args[0].consumer = node.func
            self._visit_all(children(node), scope)

    def _visit_scoping(self, node: Node, scope: Scope) -> None:
        match node:
            case gast.ListComp() | gast.SetComp() | gast.DictComp() | gast.GeneratorExp():
                self._comprehension(node, scope)
            case gast.FunctionDef():
                self._visit_all(node.decorator_list, scope)
                self._bind(node, node.name, scope)
                self._function(node, scope)
            case gast.Lambda():
                self._function(node, scope)
            case gast.ClassDef():
                self._visit_all([*node.decorator_list, *node.bases, *node.keywords], scope)
                self._bind(node, node.name, scope)
                self._visit_all(node.body, Scope(Kind.CLASS, scope, node.name))
            case gast.AnnAssign():
                # In brackets and without a value, `(x): int` does not make `x` a local.
                if node.simple or node.value or not isinstance(node.target, gast.Name):
                    self._visit_all(children(node), scope)
            case gast.NamedExpr():
                self._visit(node.value, scope)
                self._uses.append((node.target, node.target.id, scope))
                while scope.kind in (Kind.COMPREHENSION, Kind.GENERATOR_EXPRESSION) and scope.parent:
                    scope = scope.parent
                self._bindings.append((node.target.id, scope))
            case gast.Global() | gast.Nonlocal():
                self.spellings.update(node.names)
                for name in node.names:
                    scope.declared[scope.mangle(name)] = type(node).__name__.lower()
            case gast.alias():
                self._bind(node, node.asname or node.name.partition(".")[0], scope)
            case gast.MatchAs() | gast.MatchStar() | gast.MatchMapping():
                if name := node.rest if isinstance(node, gast.MatchMapping) else node.name:
                    self._bind(node, name, scope)
                self._visit_all(children(node), scope)
            case gast.Yield() | gast.YieldFrom():
                scope.is_generator = True
                self._visit_all(children(node), scope)
            case gast.AsyncFunctionDef():
                raise SourceError(f"it defines `async def {node.name}`")

    def _function(self, node: Node, parent: Scope) -> None:
        defaults = [*node.args.defaults, *filter(None, node.args.kw_defaults)]
        self._visit_all(defaults, parent)
        node.scope = Scope(Kind.FUNCTION, parent, parent.class_name)
        self._visit_all(parameters(node.args), node.scope)
        self._visit_all(node.body if isinstance(node.body, list) else [node.body], node.scope)

    def _comprehension(self, node: Node, parent: Scope) -> None:
        kind = Kind.GENERATOR_EXPRESSION if isinstance(node, gast.GeneratorExp) else Kind.COMPREHENSION
        node.scope = Scope(kind, parent, parent.class_name, getattr(node, "consumer", None))
        for clause in node.generators:
            if clause.is_async:
                raise SourceError("it has an `async` comprehension")
            self._visit(clause.iter, parent if clause is node.generators[0] else node.scope)
            self._visit_all([clause.target, *clause.ifs], node.scope)
        self._visit_all([node.key, node.value] if isinstance(node, gast.DictComp) else [node.elt], node.scope)
