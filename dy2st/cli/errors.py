"""Failures that the user can put right."""


class CommandError(Exception):
    """Shown as one line, with no traceback; the exit status is 1."""
