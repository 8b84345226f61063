"""Rewrite the table in docs/numpy.md by capturing and differentiating the calls that the tests compare.

Run it from the top of the checkout: `python -m scripts.numpy_table`.
"""

import ast
import copy
import operator
from collections import Counter, defaultdict
from pathlib import Path
from types import FunctionType

import numpy as np

import dy2st
import dy2st.runtime as rt
from dy2st.runtime.numpy import dispatch
from dy2st.runtime.numpy.nests import leaves
from tests.runtime.numpy.cases import CASES
from tests.runtime.numpy.comparing import function_of, make_input, outcome

PAGE = Path(__file__).parents[1] / "docs" / "numpy.md"
HEADING = "## Every function\n"
# From best to worst. A function gets the best that any of its calls reaches.
SUPPORT = ["native", "NumPy call", "constants only", "not captured"]
GRADIENT = ["yes", "no", ""]
NOT_ABOUT_ARRAYS = """
    get_include get_printoptions getbufsize geterr geterrcall info printoptions set_printoptions setbufsize
    seterr seterrcall show_config show_runtime test""".split()  # noqa: SIM905


def public_functions():
    for prefix, module in (("", np), ("linalg.", np.linalg), ("fft.", np.fft)):
        for name in sorted(set(module.__all__) - set(NOT_ABOUT_ARRAYS)):
            member = getattr(module, name)
            if callable(member) and not isinstance(member, type):
                yield prefix + name, member


def calls_by_function():
    """The source of each call in the cases, by the function that it calls."""
    calls = defaultdict(list)
    for node in (node for line in CASES for node in ast.walk(ast.parse(line))):
        if (
            isinstance(node, ast.Call)
            and (name := ast.unparse(node.func)).startswith("np.")
            and "(" not in name
        ):
            calls[operator.attrgetter(name.removeprefix("np."))(np)].append(ast.unparse(node))
    return calls


def valid_inputs(call):
    function, names = function_of(call)
    for dtype, shape in (("float64", (3, 4)), ("float64", (5,)), ("int64", (5,)), ("uint8", (5,))):
        args = [make_input(name, np.random.default_rng(0), dtype, shape) for name in names]
        if not isinstance(outcome(function, args), Exception):
            return args
    return None


def support_of(call, args):
    names = function_of(call)[1]
    numbers = "".join(f"{name} = {name}.item(); " for name in names if name in "nf")
    args = [np.array(x) if name in "nf" else x for name, x in zip(names, args, strict=True)]
    # A result that may be a view of an argument can be used, though not returned.
    for line in (numbers + call, f"{numbers}{call} + 0"):
        static = dy2st.to_static(function_of(line)[0], full_graph=True)
        if not isinstance(outcome(static, copy.deepcopy(args)), Exception):
            executable = static.entry_for(*args).executable
            captured = "NumPy call" if executable and executable.numpy_ops else "native"
            return captured if names else "constants only"
    return "not captured"


def gradient_of(call, args):
    """Of the `rt` function where there is one, since NumPy's own `asarray` leaves Tensors behind."""
    function, _ = function_of(call)
    floats = [isinstance(x, np.ndarray | np.floating) and x.dtype.kind == "f" for x in args]
    pairs = zip(args, floats, strict=True)
    given = [rt.to_tensor(x, stop_gradient=False) * 1 if is_float else x for x, is_float in pairs]
    result = outcome(FunctionType(function.__code__, {"np": rt}), given)
    if isinstance(result, Exception):
        result = outcome(function, given)
    results = [x for x in leaves(given[:1] if result is None else result) if hasattr(x, "dtype")]
    inexact = [x for x in results if not isinstance(x, type) and x.dtype.kind in "fc"]
    if not any(floats) or not inexact:
        return ""
    tracked = [x for x in inexact if isinstance(x, rt.Tensor) and not x.stop_gradient]
    if not tracked:
        return "" if all(isinstance(x, rt.Tensor) for x in inexact) else "no"
    return "no" if outcome(lambda: sum(x.sum() for x in tracked).backward(), []) else "yes"


def row(name, member, calls):
    examples = [(call, args) for call in calls if (args := valid_inputs(call)) is not None]
    if not examples:
        runs = dispatch.handles(member) and not isinstance(member, np.ufunc)
        return name, "constants only" if runs else "not captured", ""
    support = min((support_of(*example) for example in examples), key=SUPPORT.index)
    return name, support, min((gradient_of(*example) for example in examples), key=GRADIENT.index)


def main():
    calls = calls_by_function()
    rows = [row(name, member, calls[member]) for name, member in public_functions()]
    counts = Counter(support for _, support, _ in rows)
    summary = ", ".join(f"{counts[support]} {support}" for support in SUPPORT)
    lines = [
        f"For NumPy {np.__version__}: {summary}.",
        "`python -m scripts.numpy_table` writes this section.",
        "The gradient is that of the `rt` function where there is one, and blank where none applies.",
        "",
        "| Function | Captured as | Gradient |",
        "|---|---|---|",
        *(f"| `{name}` | {support} | {gradient} |" for name, support, gradient in rows),
    ]
    prose = PAGE.read_text(encoding="utf-8").partition(HEADING)[0]
    PAGE.write_text(prose + HEADING + "\n" + "\n".join(lines) + "\n", encoding="utf-8")
    print(summary)


if __name__ == "__main__":
    main()
