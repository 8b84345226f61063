"""Scientific kernels as they are written for plain NumPy: in place, with moving slices and scalar loops."""

from benchmarks.groups.kernels import fields, matrices, sequences
from benchmarks.groups.kernels.registry import suite

__all__ = ["cases", "fields", "matrices", "sequences"]

cases = suite.cases
