"""Every operation on a value, and every use of an outside name, goes through `_jst`."""

import gast

from dy2st.transpiler.passes.base import Pass
from dy2st.transpiler.scopes import is_outside
from dy2st.transpiler.templates import STORE, assign, located, name, same_name, thunk
from dy2st.transpiler.tree import Node

SYMBOLS = {
    **{gast.Add: "+", gast.Sub: "-", gast.Mult: "*", gast.MatMult: "@", gast.Pow: "**"},
    **{gast.Div: "/", gast.FloorDiv: "//", gast.Mod: "%"},
    **{gast.LShift: "<<", gast.RShift: ">>", gast.BitAnd: "&", gast.BitOr: "|", gast.BitXor: "^"},
    **{gast.UAdd: "+", gast.USub: "-", gast.Invert: "~"},
    **{gast.Lt: "<", gast.LtE: "<=", gast.Eq: "==", gast.NotEq: "!=", gast.Gt: ">", gast.GtE: ">="},
    **{gast.Is: "is", gast.IsNot: "is not", gast.In: "in", gast.NotIn: "not in"},
}


class HookOperators(Pass):
    title = "operators"
    is_hook = True

    def _hook(self, function: str, value: Node) -> Node:
        return self.call(function, value, at=value)

    def _key(self, value: Node) -> Node:
        return value if isinstance(value, gast.Constant) else self._hook("key", value)

    def visit_Name(self, node: Node) -> Node:
        if not is_outside(node) or node.id == "__debug__":
            return node
        name_fn = thunk(name(node.id, node))
        if isinstance(node.ctx, gast.Load):
            return self._hook("load", name_fn)
        return located(gast.Attribute(self._hook("Outer", name_fn), "value", node.ctx), node)

    def visit_Attribute(self, node: Node, reference: str = "Ref") -> Node:
        if not self.is_runtime(node):
            self.generic_visit(node)
            node.value = self._hook(reference, node.value)
        return node

    visit_Subscript = visit_Attribute

    def visit_Call(self, node: Node) -> Node:
        self.generic_visit(node)
        if not self.is_runtime(node.func) and not isinstance(node.func, gast.Lambda):
            node.func = self._hook("Call", node.func)
            for argument in node.args:
                if isinstance(argument, gast.Starred):
                    argument.value.func.attr = "arguments"
        return node

    def visit_keyword(self, node: Node) -> Node:
        self.generic_visit(node)
        if node.arg is None:
            node.value = self._hook("mapping", node.value)
        return node

    def visit_Starred(self, node: Node) -> Node:
        node.value = self._hook("iterate", self.visit(node.value))
        return node

    visit_YieldFrom = visit_Starred

    def visit_BinOp(self, node: Node) -> Node:
        self.generic_visit(node)
        return self.call("Binary", node.left, SYMBOLS[type(node.op)], node.right, at=node)

    def visit_UnaryOp(self, node: Node) -> Node:
        is_number = isinstance(node.operand, gast.Constant) and type(node.operand.value) in (int, float)
        if is_number and isinstance(node.op, gast.USub):
            return node
        self.generic_visit(node)
        if isinstance(node.op, gast.Not):
            return self._hook("Not", node.operand)
        return self.call("Unary", SYMBOLS[type(node.op)], node.operand, at=node)

    def visit_Compare(self, node: Node) -> Node:
        self.generic_visit(node)
        if len(node.ops) > 1:  # only a chain that yields is left, and it has been refused
            return node
        return self.call("Binary", node.left, SYMBOLS[type(node.ops[0])], node.comparators[0], at=node)

    def visit_AugAssign(self, node: Node) -> Node:
        node.value = self.visit(node.value)
        if not isinstance(node.target, gast.Name):
            node.target = self.visit_Attribute(node.target, "Updating")
            return node
        old = self.visit(same_name(node.target))
        new = self.call("Binary", old, SYMBOLS[type(node.op)] + "=", node.value, at=node)
        return assign(self.visit(same_name(node.target, STORE)), new, node)

    def visit_Dict(self, node: Node) -> Node:
        self.generic_visit(node)
        for index, key in enumerate(node.keys):
            if key is None:
                node.values[index] = self._hook("mapping", node.values[index])
            else:
                node.keys[index] = self._key(key)
        return node

    def visit_Set(self, node: Node) -> Node:
        """`{*x}` hashes the items of `x`, so they are keys as well."""
        self.generic_visit(node)
        for index, element in enumerate(node.elts):
            if isinstance(element, gast.Starred):
                element.value = self._hook("keys", element.value)
            else:
                node.elts[index] = self._key(element)
        return node

    def visit_comprehension(self, node: Node) -> Node:
        self.generic_visit(node)
        node.iter = self._hook("iterate", node.iter)
        node.ifs = [self._hook("decide", test) for test in node.ifs]
        return node

    def visit_SetComp(self, node: Node) -> Node:
        self.generic_visit(node)
        node.elt = self._key(node.elt)
        return node

    def visit_DictComp(self, node: Node) -> Node:
        self.generic_visit(node)
        node.key = self._key(node.key)
        return node

    def visit_JoinedStr(self, node: Node) -> Node:
        parts = self.visit_all(node.values)
        return parts[0] if len(parts) == 1 else self.call("join", *parts, at=node)

    def visit_Expr(self, node: Node) -> Node:
        """An f-string without fields must not turn into a docstring."""
        was_text = isinstance(node.value, gast.Constant)
        self.generic_visit(node)
        return located(gast.Pass(), node) if isinstance(node.value, gast.Constant) and not was_text else node

    def visit_FormattedValue(self, node: Node) -> Node:
        self.generic_visit(node)
        conversion = chr(node.conversion) if node.conversion >= 0 else None
        return self.call("format", node.value, at=node, conversion=conversion, spec=node.format_spec)

    def rewrite_function(self, node: Node) -> Node:
        self.generic_visit(node)
        node.decorator_list = [self._hook("Call", decorator) for decorator in node.decorator_list]
        return node

    def visit_TypeAlias(self, node: Node) -> Node:
        return node
