"""What users are told when code cannot be captured, and how a capture is cut short."""

import linecache
from types import CodeType, FunctionType, TracebackType
from typing import NamedTuple

from dy2st.runtime.ir import Position

_HIDDEN = ("dy2st.capture", "dy2st.jst")


class ConversionError(Exception):
    """The function cannot be captured as one graph. None of its effects has happened."""


class ParameterCreationError(ConversionError, ValueError):
    """A layer with parameters was created inside a converted function."""


class FallbackWarning(UserWarning):
    """The function cannot be captured, and runs eagerly."""


class Reason(NamedTuple):
    """Why a capture failed: where, the cause, and the way out."""

    position: Position | None
    cause: str
    advice: str
    error_type: type[ConversionError] = ConversionError

    def __str__(self) -> str:
        lines = []
        if self.position is not None:
            lines.append(str(self.position))
            if source := linecache.getline(self.position.filename, self.position.line).strip():
                lines.append(f"    {source}")
        cause = self.cause.rstrip(".")
        return "\n".join([*lines, f"{cause[0].upper()}{cause[1:]}.", self.advice])


class Refusal(BaseException):
    """Ends a capture. Not an Exception, so that the traced code's own handlers let it pass."""

    def __init__(self, reason: Reason, *, final: bool) -> None:
        super().__init__(reason)
        self.reason = reason
        # Unless it is final, tracing again with more values held constant may succeed.
        self.final = final


class Restart(BaseException):
    """Ends a capture that has changed its plan and must begin again."""


def _raise_here() -> None:
    raise RuntimeError


def _traceback_at(position: Position) -> TracebackType | None:
    """A traceback of one frame at the user's line, for an error raised by a compiled program."""
    template: CodeType = _raise_here.__code__
    code = template.replace(
        co_filename=position.filename,
        co_name=position.function,
        co_qualname=position.function,
        co_firstlineno=position.line,
        co_linetable=b"\xe8\x00" * (len(template.co_code) // 2),  # every instruction: this line, no columns
    )
    try:
        FunctionType(code, {})()
    except RuntimeError as error:
        return error.__traceback__ and error.__traceback__.tb_next
    return None


def show_users_line(error: BaseException) -> None:
    """Drop our frames from the traceback. For an error from a compiled program, put the user's line there."""
    position = getattr(error, "__dict__", {}).pop("dy2st_position", None)
    if position is not None:
        error.__traceback__ = _traceback_at(position)
        return
    entries, entry = [], error.__traceback__
    while entry is not None:
        entries.append(entry)
        entry = entry.tb_next
    kept = None
    for entry in reversed(entries):
        if not entry.tb_frame.f_globals.get("__name__", "dy2st.jst").startswith(_HIDDEN):
            kept = TracebackType(kept, entry.tb_frame, entry.tb_lasti, entry.tb_lineno)
    error.__traceback__ = kept
