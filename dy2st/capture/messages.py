"""Warnings and log records, issued in order when the program runs, and from the user's own line."""

from __future__ import annotations

import logging
import warnings
from collections.abc import Callable
from typing import Any

from dy2st.capture import effects
from dy2st.capture.session import current, refuse, user_frame
from dy2st.runtime.ir import Position

_LEVELS = ("debug", "info", "warning", "error", "critical")


def _warn(message: Any, category: Any = None, stacklevel: Any = 1) -> None:
    frame = user_frame()
    if frame is None or type(stacklevel) is not int or stacklevel > 1:
        refuse("a warning is issued on behalf of a caller", "Leave `stacklevel` at 1.", final=True)
    namespace, filename, line = frame.f_globals, frame.f_code.co_filename, frame.f_lineno
    kind = type(message) if isinstance(message, Warning) else category or UserWarning
    if not (isinstance(kind, type) and issubclass(kind, Warning)):
        raise TypeError(f"category must be a Warning subclass, not '{type(kind).__name__}'")

    def warn(real: Any) -> None:
        registry = namespace.setdefault("__warningregistry__", {})
        warnings.warn_explicit(real, kind, filename, line, namespace.get("__name__", "<string>"), registry)
        effects.running.get().journal.note_warning(filename, line, real)

    effects.call_python(warn, [message], errors=[kind], for_display=True)


def _log(logger: Any, level: Any, message: Any, /, *args: Any) -> None:
    where = current().position() or Position("(unknown file)", 0, "(unknown function)")
    if type(logger) not in (logging.Logger, logging.RootLogger):
        refuse("a logger of a custom class is called", final=True)
    find = effects.runtime_object(logger)

    def log(real_level: int, text: Any, values: tuple[Any, ...]) -> None:
        real = find()
        if real.isEnabledFor(real_level):
            place = where.filename, where.line
            real.handle(real.makeRecord(real.name, real_level, *place, text, values, None, where.function))
            effects.running.get().journal.note_output(real)

    effects.call_python(log, [level, message, args], for_display=True)


def _log_at(level: int) -> Callable[..., None]:
    return lambda logger, message, /, *args: _log(logger, level, message, *args)


def _configure_root() -> None:
    if not logging.root.handlers:
        logging.basicConfig()


def _log_to_root(level: int) -> Callable[..., None]:
    def log(message: Any, /, *args: Any) -> None:
        effects.call_python(_configure_root, [])
        _log(logging.root, level, message, *args)

    return log


MODELS: dict[Any, Callable[..., Any]] = {
    warnings.warn: _warn,
    logging.Logger.log: _log,
    **{getattr(logging.Logger, name): _log_at(getattr(logging, name.upper())) for name in _LEVELS},
    **{getattr(logging, name): _log_to_root(getattr(logging, name.upper())) for name in _LEVELS},
}
