"""What it costs to call, to compile and to import.

Each `compile` row is a first call in a new process: of the first function that the process compiles, which
also loads the compiler, or of the second. `from disk` is the same again with the disk cache filled.
"""

import functools
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np

from benchmarks.harness import Case, Runner
from benchmarks.suite import CALLS

ROOT = Path(__file__).parents[2]
# The workloads that a process compiles first and second.
FIRST, SECOND = "conjugate_gradient 24", "kalman_filter 4x2"

_TIME_IMPORT = """
import importlib, sys, time
start = time.perf_counter()
importlib.import_module(sys.argv[1])
print(time.perf_counter() - start)
"""

_TIME_FIRST_CALL = """
import sys
from benchmarks import groups, harness
engine, *wanted = sys.argv[1:]
cases = {f"{case.name} {case.size}": case for case in groups.cases("loops")}
for name in wanted:
    seconds, _ = harness.first_call(cases[name].engines[engine]())
print(seconds)
"""


FACTOR = 2.5


def scale_and_shift(x):
    return 2 * x + 1


def sum_of_squares(x):
    return (x * x).sum()


def inner_product(x, y):
    return np.sum(x * y)


def multiply_add(x, y, z):
    return x * y + z


def scaled_sum(x, factor):
    return np.sum(x) * factor


def sum_times_global(x):
    return np.sum(x) * FACTOR


def python_float(x):
    return float(x[0] + x[1])


def weighted(x, weights):
    return x * sum(weights)


_X, _Y, _Z = (np.arange(8.0) + shift for shift in range(3))
CACHED_CALLS = {
    "8": (scale_and_shift, _X),
    "8 to scalar": (sum_of_squares, _X),
    "8 to float": (python_float, _X),
    "2 arrays": (inner_product, _X, _Y),
    "3 arrays": (multiply_add, _X, _Y, _Z),
    "a number": (scaled_sum, _X, 2.5),
    "a global": (sum_times_global, _X),
}


def _cached_call(engine, function, *arguments):
    return Runner(CALLS[engine](function, arguments))


@functools.cache
def _bytecode_folder():
    return tempfile.TemporaryDirectory()


def _seconds_in_new_process(script, engine, *arguments, cache):
    environment = {**os.environ, "DY2ST_CACHE_DIR": cache}
    if engine == "dy2st":
        # The peers were compiled to bytecode when they were installed; a checkout may never have been.
        environment |= {"PYTHONPYCACHEPREFIX": _bytecode_folder().name, "PYTHONDONTWRITEBYTECODE": ""}
    command = [sys.executable, "-c", script, engine, *arguments]
    return float(subprocess.run(command, cwd=ROOT, env=environment, capture_output=True, check=True).stdout)


def _cold(script, *arguments):
    def call():
        with tempfile.TemporaryDirectory() as cache:
            return _seconds_in_new_process(script, *arguments, cache=cache)

    return Runner(call, times_itself=True)


def _from_disk(*arguments):
    """The harness discards the first call, which fills the cache."""
    cache = tempfile.TemporaryDirectory()
    return Runner(
        lambda: _seconds_in_new_process(_TIME_FIRST_CALL, *arguments, cache=cache.name), times_itself=True
    )


def _call_case(size, engines, *call):
    return Case("cached_call", size, {name: functools.partial(_cached_call, name, *call) for name in engines})


def cases():
    for size, call in CACHED_CALLS.items():
        peers = ["numba"] if call[0] is python_float else ["numba", "jax"]  # JAX cannot give a Python float.
        yield _call_case(size, ("numpy", "dy2st", "dy2st-numpy", *peers), *call)
    yield _call_case("list of 5000", ("numpy", "dy2st"), weighted, _X, np.linspace(0, 1, 5000).tolist())
    for label, wanted in (("first", [FIRST]), ("second", [FIRST, SECOND])):
        cold = {name: functools.partial(_cold, _TIME_FIRST_CALL, name, *wanted) for name in ("dy2st", "jax")}
        yield Case("compile", label, cold)
        yield Case(
            "compile", f"{label} from disk", {"dy2st": functools.partial(_from_disk, "dy2st", *wanted)}
        )
    modules = ("numpy", "dy2st")
    yield Case("import", "", {module: functools.partial(_cold, _TIME_IMPORT, module) for module in modules})
