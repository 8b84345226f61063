"""Reverse-mode differentiation, of eager code and of programs, from the same rules."""
