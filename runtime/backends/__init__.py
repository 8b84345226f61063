"""Back ends, which run a program."""
