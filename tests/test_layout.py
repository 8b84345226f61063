"""Rules about the tree itself."""

import ast
from pathlib import Path

ROOT = Path(__file__).parent.parent


def imported_modules(path):
    for node in ast.walk(ast.parse(path.read_bytes())):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            assert node.level == 0, f"{path} has a relative import"
            yield from (f"{node.module}.{alias.name}" for alias in node.names)


def test_the_runtime_imports_nothing_else_of_dy2st():
    files = list((ROOT / "runtime").rglob("*.py"))
    assert files
    for path in files:
        for module in imported_modules(path):
            is_ours = module.partition(".")[0] == "dy2st"
            assert not is_ours or module.startswith("dy2st.runtime"), f"{path} imports {module}"
            assert module.partition(".")[0] not in ("gast", "astor"), f"{path} imports {module}"
