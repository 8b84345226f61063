"""What goes wrong on the way into a file, and on the way out of one."""

from dy2st.runtime.ir import Position


class InvalidFile(ValueError):
    """A file is damaged, of another format, from a later release, or past a limit."""


class ExportError(ValueError):
    """A program holds something that the chosen format cannot."""

    def __init__(self, reason: str, position: Position | None = None) -> None:
        super().__init__(f"{position}: {reason}" if position else reason)
        self.reason = reason
        self.position = position

    def at(self, position: Position | None) -> "ExportError":
        """This error with a line, unless it has one."""
        return ExportError(self.reason, self.position or position)
