"""NumPy's functions and ndarray's methods, written once in terms of the primitives."""
