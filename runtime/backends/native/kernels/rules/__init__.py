"""The rules that hand a program's ops to these kernels. Importing a module here registers its rules."""

from dy2st.runtime.backends.native.kernels.rules import convolution, factorization, sorting

__all__ = ["convolution", "factorization", "sorting"]
