"""Loops over small and medium arrays, most with a trip count or a path that depends on the data."""

from collections.abc import Iterator

from benchmarks.groups.loops.fitting import workloads as fitting
from benchmarks.groups.loops.solvers import workloads as solvers
from benchmarks.groups.loops.stepping import workloads as stepping
from benchmarks.harness import Case


def cases() -> Iterator[Case]:
    for topic in (solvers, fitting, stepping):
        yield from topic.suite.cases()
