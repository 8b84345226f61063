"""Run rewritten code once on traced values, and serve later calls from the program that it records."""
