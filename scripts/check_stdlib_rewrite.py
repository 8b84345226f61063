"""Check that the rewrite alone keeps Python's meaning, on the standard library.

Each module gets a process in which every function is replaced by its converted twin, with all hooks on, and
the interpreter's own tests of that module run. A test counts against the rewrite unless it also fails
without it. Needs the `test` package, which some distributions ship separately.

    python scripts/check_stdlib_rewrite.py [--graph-path] [MODULE ...]
"""

import argparse
import contextlib
import gc
import importlib
import json
import subprocess
import sys
import tempfile
import unittest
from pathlib import Path
from types import CellType, FunctionType, ModuleType

sys.path.insert(0, str(Path(__file__).resolve().parent.parent))

from dy2st import jst
from dy2st.transpiler import SourceError, convert
from tests.transpiler.passthrough import PassThrough

MODULES = """
argparse base64 calendar colorsys configparser copy csv difflib fnmatch fractions getopt graphlib ipaddress
optparse plistlib pprint quopri reprlib shlex string textwrap urllib.parse
""".split()  # noqa: SIM905
TESTS = {"urllib.parse": "urlparse"}


def convert_all(module: ModuleType) -> tuple[dict[int, FunctionType], list[str]]:
    """The twin of each function of the module, by the original's id, and the names of those refused."""
    twins, refused = {}, []
    for function in gc.get_objects():
        if type(function) is FunctionType and function.__code__.co_filename == module.__file__:
            try:
                twin = twins[id(function)] = convert(function)
            except SourceError as error:
                refused.append(f"{function.__qualname__}: {error}")
                continue
            twin.__dict__, twin.__annotations__ = function.__dict__, function.__annotations__
    return twins, refused


def install(twins: dict[int, FunctionType]) -> None:
    """Put the twins wherever the originals are held: classes, descriptors, dicts, lists and cells."""
    holders = gc.get_objects()
    for holder in holders:
        if issubclass(type(holder), type):
            for name, value in list(vars(holder).items()):
                if id(value) in twins:
                    type.__setattr__(holder, name, twins[id(value)])
    for holder in holders:
        kind = type(holder)
        if kind in (staticmethod, classmethod) and id(holder.__func__) in twins:
            holder.__init__(twins[id(holder.__func__)])
        elif kind is property:
            accessors = (holder.fget, holder.fset, holder.fdel)
            if any(id(accessor) in twins for accessor in accessors):
                holder.__init__(
                    *(twins.get(id(accessor), accessor) for accessor in accessors), holder.__doc__
                )
        elif kind is CellType:
            with contextlib.suppress(ValueError):  # an empty cell
                holder.cell_contents = twins.get(id(holder.cell_contents), holder.cell_contents)
        elif kind in (dict, list) and holder is not holders:
            for key, value in list(holder.items() if kind is dict else enumerate(holder)):
                if id(value) in twins:
                    holder[key] = twins[id(value)]


def run_tests(name: str, mode: str) -> dict[str, object]:
    twins, refused = {}, []
    if mode != "plain":
        twins, refused = convert_all(importlib.import_module(name))
        install(twins)
    suite = unittest.defaultTestLoader.loadTestsFromName(f"test.test_{TESTS.get(name, name)}")
    jst.active.set(PassThrough() if mode == "graph-path" else None)
    result = unittest.TestResult()
    suite.run(result)
    failures = {str(test): trace for test, trace in result.failures + result.errors}
    return {"functions": len(twins), "refused": refused, "tests": result.testsRun, "failures": failures}


def in_subprocess(name: str, mode: str) -> dict:
    with tempfile.TemporaryDirectory() as folder:
        report = Path(folder, "report.json")
        command = [sys.executable, Path(__file__).resolve(), "--child", mode, report, name]
        subprocess.run(command, cwd=folder, check=True, stdin=subprocess.DEVNULL, stdout=subprocess.DEVNULL)
        return json.loads(report.read_text())


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("modules", nargs="*", default=MODULES)
    parser.add_argument("--graph-path", action="store_true", help="run under a pass-through graph path")
    parser.add_argument("--child", nargs=2, help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if arguments.child:
        mode, report = arguments.child
        Path(report).write_text(json.dumps(run_tests(arguments.modules[0], mode)))
        return 0
    try:
        importlib.import_module("test.test_textwrap")
    except ImportError:
        sys.exit("this Python has no `test` package; on Debian it is libpython3.X-testsuite")
    functions = tests = broken = 0
    for name in arguments.modules:
        result = in_subprocess(name, "graph-path" if arguments.graph_path else "python-path")
        anyway = in_subprocess(name, "plain")["failures"] if result["failures"] else {}
        failures = {test: trace for test, trace in result["failures"].items() if test not in anyway}
        print(
            f"{name:16} {result['functions']:4} functions {result['tests']:5} tests {len(failures):3} broken"
        )
        for line in [*result["refused"], *(f"{test}\n{trace}" for test, trace in failures.items())]:
            print(f"    {line}")
        functions, tests, broken = (
            functions + result["functions"],
            tests + result["tests"],
            broken + len(failures),
        )
    print(f"{len(arguments.modules)} modules, {functions} functions, {tests} tests, {broken} broken")
    return 1 if broken else 0


if __name__ == "__main__":
    sys.exit(main())
