"""Code that depends on the frame it runs in, which outlining changes."""

from typing import Any

from dy2st.transpiler.errors import SourceError
from dy2st.transpiler.passes.base import Context, Pass
from dy2st.transpiler.scopes import Variable
from dy2st.transpiler.templates import name
from dy2st.transpiler.tree import Node

_READ_LOCALS = frozenset({"locals", "eval", "exec", "breakpoint"})
_READ_LOCALS_WITHOUT_ARGUMENT = frozenset({"vars", "dir"})
_GIVE_FRAMES = frozenset({"_getframe", "currentframe"})


class SpellOutFrames(Pass):
    """Write `super()` as `super(__class__, self)`, and refuse what looks at frames in other ways."""

    title = "frames"

    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self._class_cell = Variable("__class__", None)

    def visit_Lambda(self, node: Node) -> Any:
        return self.visit_FunctionDef(node)

    def visit_Name(self, node: Node) -> Node:
        if self.context.resolver.is_builtin(node, _READ_LOCALS):
            raise SourceError(f"it uses `{node.id}` on line {node.lineno}, which reads the caller's frame")
        return node

    def visit_Call(self, node: Node) -> Node:
        self.generic_visit(node)
        called = getattr(node.func, "attr", None) or getattr(node.func, "id", None)
        is_builtin = self.context.resolver.is_builtin
        owner = getattr(getattr(node.func, "value", None), "id", None)
        gives_frames = called in _GIVE_FRAMES or (owner, called) == ("inspect", "stack")
        if gives_frames or (not node.args and is_builtin(node.func, _READ_LOCALS_WITHOUT_ARGUMENT)):
            raise SourceError(f"it calls `{called}()` on line {node.lineno}, which reads the caller's frame")
        positional = [*self.function.args.posonlyargs, *self.function.args.args]
        if not node.args and positional and self.context.has_class_cell and is_builtin(node.func, {"super"}):
            node.args = [name(self._class_cell, node), name(positional[0].variable, node)]
        return node
