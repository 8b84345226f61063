"""Large dense arrays: activations, softmax, normalisation, reductions and matrix products."""

from benchmarks.groups.dense.workloads import suite

cases = suite.cases
