"""The passes, in order."""

import ast
import copy
from collections.abc import Container, Sequence

import gast

from dy2st.runtime.records import dataclass
from dy2st.transpiler.limits import check_size
from dy2st.transpiler.passes.base import Context, Pass
from dy2st.transpiler.passes.bindings import SimplifyBindings
from dy2st.transpiler.passes.chains import SplitChains
from dy2st.transpiler.passes.comprehensions import LowerComprehensions
from dy2st.transpiler.passes.conditions import LowerConditions
from dy2st.transpiler.passes.control_flow import OutlineControlFlow
from dy2st.transpiler.passes.exits import LowerExits
from dy2st.transpiler.passes.frames import SpellOutFrames
from dy2st.transpiler.passes.match import LowerMatch
from dy2st.transpiler.passes.operators import HookOperators
from dy2st.transpiler.passes.statements import HookStatements
from dy2st.transpiler.passes.undefined import MarkUndefined
from dy2st.transpiler.passes.unpacking import HookUnpacking
from dy2st.transpiler.scopes import Resolver
from dy2st.transpiler.tree import Node, parameters

Function = ast.FunctionDef | ast.Lambda

PASSES: list[type[Pass]] = [
    SpellOutFrames,
    SimplifyBindings,
    LowerMatch,
    SplitChains,
    LowerExits,
    MarkUndefined,
    LowerConditions,
    LowerComprehensions,
    HookUnpacking,
    HookOperators,
    HookStatements,
    OutlineControlFlow,
]


@dataclass(frozen=True)
class Surroundings:
    """What a rewrite needs to know of the code around the function."""

    class_name: str | None = None  # of the innermost class, which mangles private names
    shadowed: Container[str] = ()  # names that hide builtins
    runtime: str | None = None  # the name for `dy2st.jst`, if it is fixed already


@dataclass(frozen=True)
class Rewritten:
    tree: Function
    runtime: str
    outlined: set[str]


def without_signature(function: Function) -> Function:
    """A shallow copy without what the `def` statement evaluates: decorators, defaults and annotations."""
    bare = copy.copy(function)
    bare.args = copy.deepcopy(_without_defaults(function.args))
    for parameter in parameters(bare.args):
        parameter.annotation = None
    if isinstance(bare, ast.FunctionDef):
        vars(bare).update(decorator_list=[], returns=None, type_params=[])
    return bare


def _without_defaults(arguments: ast.arguments) -> ast.arguments:
    bare = copy.copy(arguments)
    bare.defaults, bare.kw_defaults = [], [None] * len(bare.kwonlyargs)
    return bare


def with_signature_of(original: Function, rewritten: Function) -> Function:
    """Undo `without_signature`, for display. Decorators stay off: the rewrite is what they wrap."""
    shown = copy.copy(original)
    vars(shown).update(body=rewritten.body, decorator_list=[])
    return shown


def passes_with(hooks: bool) -> list[type[Pass]]:
    return [step for step in PASSES if hooks or not step.is_hook]


def rewrite(
    function: Function, surroundings: Surroundings, passes: Sequence[type[Pass]] = PASSES
) -> Rewritten:
    """Rewrite a copy of `function` that has a bare signature."""
    check_size(function)
    tree: Node = gast.ast_to_gast(without_signature(function))
    resolver = Resolver(surroundings.class_name, surroundings.shadowed)
    resolver.resolve(tree)
    context = Context(resolver, surroundings.runtime, has_class_cell=surroundings.class_name is not None)
    for step in passes:
        if not step.needs or not resolver.node_types.isdisjoint(step.needs):
            tree = step(context).visit(tree)
    return Rewritten(gast.gast_to_ast(tree), context.runtime, context.outlined)
