"""Tell the user's own errors from the limits of capture. Only the first kind may reach their code."""

import dis
import os
from collections.abc import Callable
from typing import Any

from dy2st.capture.errors import ConversionError, ParameterCreationError
from dy2st.capture.session import MOVE_IT_OUT, current, keep_references, refuse
from dy2st.capture.values import is_symbolic, stand_in
from dy2st.runtime import ops
from dy2st.runtime.tracing import AliasHazard

_OUR_FILES = os.path.dirname(__file__) + os.sep
_RAISE = dis.opmap["RAISE_VARARGS"]
_OUR_CLASSES = ("Traced", "'Choice'", "'Text'", "'Run'", "Cursor'", "'LazyGenerator'", "'Flat")


def native(function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    """Do what the user's code asked for, so that any error is theirs."""
    return function(*args, **kwargs)


def pure(function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    """Like `native`, for a function with no effects whose arguments may be traced."""
    try:
        return native(function, *args, **kwargs)
    except (TypeError, AttributeError) as error:
        if not _has_symbolic((*args, *kwargs.values())):
            raise
        gap = error
    token = ops.recorder.set(None)
    try:
        native(function, *stand_in(args), **{name: stand_in(value) for name, value in kwargs.items()})
    finally:
        ops.recorder.reset(token)
    name = getattr(function, "__name__", type(function).__name__)
    refuse(f"`{name}` does not take values that depend on the data ({gap})")


def _has_symbolic(value: Any) -> bool:
    if type(value) is slice:
        value = value.start, value.stop, value.step
    return any(map(_has_symbolic, value)) if type(value) in (list, tuple) else is_symbolic(value)


def end_unless_theirs(error: Exception) -> None:
    """Return only for an error that the undecorated function would raise too."""
    if (ending := current().ending) is not None:
        raise ending
    if isinstance(error, AliasHazard):
        keep_references(error.link)
    if isinstance(error, ops.NotTraceable):
        if type(error).__name__ == "ParameterCreatedInTrace":
            advice = "Create the layer outside the function, or in `__init__`."
            refuse(str(error), advice, final=True, error_type=ParameterCreationError)
        refuse(str(error) or "this operation cannot be recorded", MOVE_IT_OUT, error_type=ConversionError)
    if isinstance(error, RecursionError):
        advice = "If a function calls itself until the data stops it, write it as a `while` loop."
        refuse("calls nest too deeply to be captured", advice, final=True)
    if isinstance(error, TypeError | AttributeError) and any(name in str(error) for name in _OUR_CLASSES):
        refuse(f"a value that depends on the data is used where Python needs a real one ({error})")
    if _is_our_fault(error):
        refuse(
            f"capture failed on this line ({type(error).__name__}: {error})",
            "Please report it. " + MOVE_IT_OUT,
        )


def _is_our_fault(error: Exception) -> bool:
    """It came from capture's own code, and from neither a `raise` nor `native`."""
    entry = error.__traceback__
    while entry is not None and entry.tb_next is not None:
        entry = entry.tb_next
    if entry is None:
        return False
    code = entry.tb_frame.f_code
    if not code.co_filename.startswith(_OUR_FILES) or code is native.__code__:
        return False
    return isinstance(error, AssertionError) or code.co_code[entry.tb_lasti] != _RAISE
