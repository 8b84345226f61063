"""Generators of native code for maths functions, matrix products and other heavy operations."""
