"""Trees as text for people. What runs is compiled from the tree, never from this text."""

import ast

import astor


def to_source(tree: ast.AST) -> str:
    return str(astor.to_source(tree))
