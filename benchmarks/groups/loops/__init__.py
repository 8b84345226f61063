"""Loops over small and medium arrays, most with a trip count or a path that depends on the data."""

from benchmarks.groups.loops.workloads import suite

cases = suite.cases
