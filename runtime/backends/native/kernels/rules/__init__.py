"""The rules that hand a program's ops to these kernels. Importing a module here registers its rules."""

from dy2st.runtime.backends.native.kernels.rules import (
    convolution,
    decompositions,
    factorization,
    fourier,
    sorting,
    statistics,
    ufuncs,
)

__all__ = ["convolution", "decompositions", "factorization", "fourier", "sorting", "statistics", "ufuncs"]
