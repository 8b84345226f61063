"""Peak resident memory of a process that runs one case on one engine."""

import multiprocessing
import os
import resource
import sys
import tempfile

from benchmarks import groups
from benchmarks.harness import first_call


def peak_bytes(group: str, name: str, size: str, engine: str) -> int:
    # A child of the fork server starts small, where a spawned one inherits its parent's peak.
    with multiprocessing.get_context("forkserver").Pool(1) as pool:
        return pool.apply(_run_and_report, (group, name, size, engine))


def _run_and_report(group: str, name: str, size: str, engine: str) -> int:
    case = next(case for case in groups.cases(group) if (case.name, case.size) == (name, size))
    # With an empty disk cache, so that the compiler is counted.
    with tempfile.TemporaryDirectory() as os.environ["DY2ST_CACHE_DIR"]:
        first_call(case.engines[engine]())
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)
