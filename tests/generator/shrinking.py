"""Make a failing program small, by dropping and unwrapping its parts while it still fails in the same way."""

import ast


def _smaller(tree):
    """Change `tree` in each way in turn, yielding while the change stands. The largest parts come first."""
    for node in ast.walk(tree):
        for field in ("body", "orelse"):
            block = getattr(node, field, None)
            for position, statement in enumerate(block if isinstance(block, list) else ()):
                inner = [getattr(statement, name, None) for name in ("body", "orelse")]
                # A loop's own counter is what ends it.
                if not _is_counting(statement):
                    for replacement in [[], *filter(None, inner)]:
                        yield from _trying(
                            node, field, [*block[:position], *replacement, *block[position + 1 :]]
                        )
    for node in ast.walk(tree):
        for field, value in ast.iter_fields(node) if not _is_counting(node) else ():
            # What a loop runs over must not become a list that its body extends.
            if isinstance(value, ast.expr) and field != "iter" and not _is_counting(value):
                for part in _parts(value):
                    yield from _trying(node, field, part)
            elif field in ("elts", "args") and isinstance(value, list) and _parts(node):
                for position, item in enumerate(value):
                    for replacement in [[], *([part] for part in _parts(item))]:
                        yield from _trying(
                            node, field, [*value[:position], *replacement, *value[position + 1 :]]
                        )


def _is_counting(node):
    is_compound = isinstance(node, ast.Module | ast.FunctionDef | ast.For | ast.While | ast.Try)
    own = node.test if isinstance(node, ast.If) else node
    return not is_compound and any(getattr(part, "id", "").startswith("trips") for part in ast.walk(own))


def _parts(expression):
    # A remainder, a slice or a `zip` may be what keeps a number or a loop small.
    match expression:
        case ast.BinOp(op=ast.Mod()) | ast.Subscript(slice=ast.Slice(lower=None, step=None)):
            return []
        case ast.Call(func=ast.Name("zip" | "inputs")) | ast.Slice() | ast.Yield():
            return []
    return [part for part in ast.iter_child_nodes(expression) if isinstance(part, ast.expr)]


def _trying(node, field, value):
    original = getattr(node, field)
    setattr(node, field, value)
    yield
    setattr(node, field, original)


def shrink(source, still_fails):
    """`still_fails(source)` may raise for a program that the change has broken."""
    start, improved = 0, False
    while True:
        tree = ast.parse(source)
        for count, _ in enumerate(_smaller(tree)):
            if count >= start and _holds(still_fails, candidate := ast.unparse(tree) + "\n"):
                source, start, improved = candidate, count, True
                break
        else:
            if not improved:
                return source
            start, improved = 0, False


def _holds(test, source):
    try:
        return test(source)
    except (SyntaxError, LookupError, NameError, TypeError, AttributeError, ValueError):
        return False
