"""What it costs to call, to compile and to import.

Each `compile_` row is a first call in a new process: of the first function that the process compiles, which
also loads the compiler; of the second; and of the second again, with its machine code in the disk cache.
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
FIRST_CALLS = [("conjugate_gradient", "24"), ("kalman_filter", "4x2")]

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


def scale_and_shift(x):
    return 2 * x + 1


def _cached_call(engine):
    return Runner(CALLS[engine](scale_and_shift, [np.arange(8.0)]))


def _seconds_in_new_process(script, *arguments, cache):
    environment = {**os.environ, "DY2ST_CACHE_DIR": cache}
    command = [sys.executable, "-c", script, *arguments]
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


def cases():
    engines = ("numpy", "dy2st", "dy2st-numpy", "numba", "jax")
    yield Case("cached_call", "8", {engine: functools.partial(_cached_call, engine) for engine in engines})
    for name, size in FIRST_CALLS:
        for label, warm_up in (("first", []), ("second", ["simplex_bisection 64"])):
            wanted = [*warm_up, f"{name} {size}"]
            cold = {
                engine: functools.partial(_cold, _TIME_FIRST_CALL, engine, *wanted)
                for engine in ("dy2st", "jax")
            }
            yield Case(f"compile_{name}", label, cold)
        from_disk = functools.partial(_from_disk, "dy2st", "simplex_bisection 64", f"{name} {size}")
        yield Case(f"compile_{name}", "from disk", {"dy2st": from_disk})
    modules = ("numpy", "dy2st")
    yield Case("import", "", {module: functools.partial(_cold, _TIME_IMPORT, module) for module in modules})
