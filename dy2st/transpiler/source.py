"""Finding the source of a function, and proving that it is the source of the code that runs."""

import ast
import copy
import dis
import inspect
import itertools
import linecache
import sys
from collections.abc import Iterator
from contextlib import suppress
from types import CodeType, FunctionType

from dy2st.runtime.records import dataclass
from dy2st.transpiler import shipping
from dy2st.transpiler.compiling import compile_enclosed, enclose, renamed
from dy2st.transpiler.errors import IS_ASYNC, SourceError
from dy2st.transpiler.limits import check_length
from dy2st.transpiler.pipeline import Function, without_signature

_FLAGS_OF_THE_CODE_ITSELF = inspect.CO_VARARGS | inspect.CO_VARKEYWORDS | inspect.CO_GENERATOR
_NAME_OPCODES = {*dis.haslocal, *dis.hasfree, dis.opmap["LOAD_GLOBAL"], dis.opmap["LOAD_NAME"]}
_PYTEST_REWRITER = "@pytest_ar"  # the global through which pytest's rewritten asserts reach its module


@dataclass(frozen=True)
class Source:
    tree: Function
    lines: list[str]  # of the whole file


def first_line(function: Function | ast.AsyncFunctionDef) -> int:
    return min(node.lineno for node in [function, *getattr(function, "decorator_list", ())])


def find_source(fn: FunctionType) -> Source:
    code = fn.__code__
    if code.co_flags & (inspect.CO_COROUTINE | inspect.CO_ASYNC_GENERATOR):
        raise SourceError(IS_ASYNC)
    check_length(_last_line(code) - code.co_firstlineno + 1)
    found_text = False
    for lines in _file_versions(fn):
        found_text = found_text or bool(lines)
        for tree in _candidates(lines, code):
            if _compiles_to(tree, fn, lines):
                return Source(tree, lines)
    if not found_text:
        raise SourceError(f"its source is not available ({code.co_filename})")
    raise SourceError(
        f"{code.co_filename} does not match the running code: it was edited since it was imported, "
        "or an import hook changed the code"
    )


def _file_versions(fn: FunctionType) -> Iterator[list[str]]:
    """The cached text, which may outlive an edit; then the text now, which a reloaded module needs."""
    filename = fn.__code__.co_filename
    if filename == shipping.UNNAMED_FILE:
        yield from list(shipping.received)
    if filename.startswith("<frozen "):
        filename = fn.__globals__.get("__file__") or filename
    cached = linecache.getlines(filename, fn.__globals__)
    yield cached
    with suppress(OSError):
        # This refreshes the cache, and also knows where the interactive interpreter keeps its input.
        current, _ = inspect.findsource(fn)
        if current is not cached:
            yield current


def _nested(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _nested(constant)


def _last_line(code: CodeType) -> int:
    return max(line or code.co_firstlineno for part in _nested(code) for _, _, line in part.co_lines())


def _indent(line: str) -> int:
    return len(line) - len(line.lstrip())


def _excerpts(lines: list[str], code: CodeType) -> Iterator[str]:
    """The lines that seem to hold the function, which are quick to parse; then the whole file."""
    start, end = code.co_firstlineno - 1, _last_line(code)
    if end <= len(lines):
        margin = _indent(lines[start])
        while end < len(lines) and (_indent(lines[end]) > margin or lines[end].lstrip()[:1] in "#)]}"):
            end += 1
        padding = "\n" * (start - 1) + "if True:\n" if margin else "\n" * start
        yield padding + "".join(lines[start:end])
    yield "".join(lines)


def _candidates(lines: list[str], code: CodeType) -> Iterator[Function]:
    for text in _excerpts(lines, code):
        try:
            module = ast.parse(text)
        except (SyntaxError, ValueError, MemoryError):  # MemoryError is the parser's stack overflowing
            continue
        yield from _functions_starting_on(code.co_firstlineno, module)


def _functions_starting_on(line: int, module: ast.Module) -> Iterator[Function]:
    pending: list[ast.AST] = [module]
    while pending:
        node = pending.pop()
        if isinstance(node, Function) and first_line(node) == line:
            yield node
        for child in reversed(list(ast.iter_child_nodes(node))):
            may_start_before = getattr(child, "lineno", line) <= line or getattr(
                child, "decorator_list", None
            )
            if may_start_before and line <= getattr(child, "end_lineno", line):
                pending.append(child)


def _loads_method(instruction: dis.Instruction) -> bool:
    if sys.version_info < (3, 12):
        return instruction.opname == "LOAD_METHOD"
    return instruction.opname == "LOAD_ATTR" and bool((instruction.arg or 0) & 1)


def _imported_names(tree: Function, code: CodeType) -> set[str]:
    """Names that the module seems to import: from those the compiler loads attributes, never methods."""
    calls = [node.func for node in ast.walk(tree) if isinstance(node, ast.Call)]
    receivers = [callee.value for callee in calls if isinstance(callee, ast.Attribute)]
    names = {receiver.id for receiver in receivers if isinstance(receiver, ast.Name)}
    for part in _nested(code) if names else ():
        steps = (step for step in dis.get_instructions(part) if step.opname != "EXTENDED_ARG")
        for previous, step in itertools.pairwise(steps):
            if _loads_method(step) and previous.opcode in _NAME_OPCODES:
                # One instruction may load two variables.
                names.discard(previous.argval[-1] if isinstance(previous.argval, tuple) else previous.argval)
    return names


def _essence(code: CodeType) -> CodeType:
    """The code without what depends on its place, in a form that `==` can compare."""
    constants = tuple(_essence(item) if isinstance(item, CodeType) else item for item in code.co_consts)
    flags = code.co_flags & _FLAGS_OF_THE_CODE_ITSELF
    return code.replace(co_consts=constants, co_flags=flags, co_firstlineno=1, co_linetable=b"")


def _compiles_to(tree: Function, fn: FunctionType, lines: list[str]) -> bool:
    code = fn.__code__
    module = enclose(without_signature(tree), code, code.co_freevars, _imported_names(tree, code))
    if any(_PYTEST_REWRITER in part.co_names for part in _nested(code)):
        module = copy.deepcopy(module)
        config = getattr(fn.__globals__.get("__loader__"), "config", None)
        fn.__globals__[_PYTEST_REWRITER].rewrite_asserts(
            module, "".join(lines).encode(), code.co_filename, config
        )
    try:
        candidate = compile_enclosed(module, code)
    except SyntaxError:
        return False
    return _essence(renamed(candidate, code.co_name, code.co_qualname, set(), mark=False)) == _essence(code)
