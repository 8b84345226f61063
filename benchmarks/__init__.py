"""Timings of dy2st beside NumPy, Numba, JAX and torch. Run `python -m benchmarks --help`."""
