"""Trees as text for people. What runs is compiled from the tree, never from this text."""

import ast
from typing import Any

import astor
from astor.code_gen import Precedence, set_precedence
from astor.source_repr import split_lines

LINE_LENGTH = 100


class _Generator(astor.SourceGenerator):  # type: ignore[misc]
    """Mends what astor prints wrongly, and hands syntax newer than astor to `ast.unparse`."""

    def _unparse_statement(self, node: ast.stmt) -> None:
        # Unparsed inside as many blocks as it has here, so that docstrings keep their own indentation.
        nest: Any = node
        for _ in range(self.indentation):
            nest = ast.If(ast.Constant(True), [nest], [])
        text = ast.unparse(nest).split("\n", self.indentation)[-1].strip()
        self.statement(node, text)

    def _unparse_expression(self, node: ast.expr) -> None:
        self.write(ast.unparse(node))

    visit_Match = visit_TryStar = visit_TypeAlias = _unparse_statement
    visit_JoinedStr = visit_TemplateStr = _unparse_expression

    def visit_FunctionDef(self, node: ast.FunctionDef | ast.AsyncFunctionDef, is_async: bool = False) -> None:
        self.decorators(node, 1 if self.indentation else 2)
        self.statement(node, "async def " if is_async else "def ", node.name, _type_parameters(node), "(")
        self.visit_arguments(node.args)
        self.write(")")
        self.conditional_write(" -> ", node.returns)
        self.write(":")
        self.body(node.body)
        self.newline(extra=1 if self.indentation else 2)

    def visit_ClassDef(self, node: ast.ClassDef) -> None:
        self.decorators(node, 1 if self.indentation else 2)
        bases = ", ".join(map(ast.unparse, [*node.bases, *node.keywords]))
        self.statement(node, "class ", node.name, _type_parameters(node), f"({bases}):" if bases else ":")
        self.body(node.body)
        self.newline(extra=1 if self.indentation else 2)

    def visit_Lambda(self, node: ast.Lambda) -> None:
        with self.delimit(node) as delimiters:
            set_precedence(delimiters.p, node.body)
            signature = ast.unparse(node.args)
            self.write(f"lambda {signature}: " if signature else "lambda: ", node.body)

    def visit_Attribute(self, node: ast.Attribute) -> None:
        """Lines are wrapped between the pieces written, so a dotted name is one piece."""
        if isinstance(node.value, ast.Name):
            self.write(f"{node.value.id}.{node.attr}")
        else:
            self.write(node.value, f".{node.attr}")

    def visit_Await(self, node: ast.Await) -> None:
        self.write(f"({ast.unparse(node)})")

    def visit_Dict(self, node: ast.Dict) -> None:
        self.write("{")
        for index, (key, value) in enumerate(zip(node.keys, node.values, strict=True)):
            self.write(", " if index else "")
            if key is None:
                self.write("**", value)
            else:
                set_precedence(Precedence.Comma, key, value)
                self.write(key, ": ", value)
        self.write("}")

    def visit_Subscript(self, node: ast.Subscript) -> None:
        parts = node.slice.elts if isinstance(node.slice, ast.Tuple) and node.slice.elts else [node.slice]
        self.write(node.value, "[")
        self.comma_list(parts, trailing=len(parts) == 1 and parts[0] is not node.slice)
        self.write("]")

    def visit_Constant(self, node: ast.Constant) -> None:
        is_docstring = isinstance(node.value, str) and self.get__pp(node) == Precedence.Expr
        if isinstance(node.value, str) and not is_docstring:
            self._unparse_expression(node)
        else:
            super().visit_Constant(node)


def _type_parameters(node: ast.stmt) -> str:
    parameters = ", ".join(map(ast.unparse, getattr(node, "type_params", ())))
    return f"[{parameters}]" if parameters else ""


def _wrapped(pieces: list[str]) -> str:
    return "".join(split_lines(pieces, LINE_LENGTH))


def to_source(tree: ast.AST) -> str:
    statement = ast.Expr(tree) if isinstance(tree, ast.expr) else tree
    return str(astor.to_source(statement, source_generator_class=_Generator, pretty_source=_wrapped))
