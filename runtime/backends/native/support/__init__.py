"""Routines that programs call at run time. They are generated too, and compiled once for each process."""
