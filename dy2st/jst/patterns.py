"""The tests that `match` is lowered to. They reach the subject only through the other hooks."""

from collections.abc import Mapping, Sequence
from typing import Any

from dy2st.jst.conditions import And
from dy2st.jst.control_flow import decide
from dy2st.jst.operations import Call, Not, mapping

_MATCH_SELF = 1 << 22  # the type flag of builtins such as int, whose one sub-pattern matches the subject
_MISSING = object()


def matched(*captures: Any) -> bool:
    """A capture always succeeds."""
    return True


def is_sequence(subject: Any) -> Any:
    return And(
        lambda: Call(isinstance)(subject, Sequence),
        lambda: Not(Call(isinstance)(subject, (str, bytes, bytearray))),
    )


def is_mapping(subject: Any) -> Any:
    return Call(isinstance)(subject, Mapping)


def length(subject: Any) -> Any:
    return Call(len)(subject)


def other_items(subject: Any, *keys: Any) -> dict[Any, Any]:
    """What `**rest` captures."""
    return {key: value for key, value in dict(mapping(subject)).items() if key not in keys}


def attributes(subject: Any, cls: Any, positional: int, *keywords: str) -> tuple[Any, ...] | None:
    """The values for the sub-patterns of a class pattern, or None if the subject does not match."""
    if not isinstance(cls, type):
        raise TypeError("called match pattern must be a class")
    if not decide(Call(isinstance)(subject, cls)):
        return None
    matches_self = bool(cls.__flags__ & _MATCH_SELF) and not hasattr(cls, "__match_args__")
    match_args = getattr(cls, "__match_args__", ())
    allowed = 1 if matches_self else len(match_args)
    if positional > allowed:
        noun = "sub-pattern" if allowed == 1 else "sub-patterns"
        raise TypeError(f"{cls.__name__}() accepts {allowed} positional {noun} ({positional} given)")
    values = [subject] if matches_self and positional else []
    names = (*match_args[:positional], *keywords)
    for index, name in enumerate(names):
        if name in names[:index]:
            raise TypeError(f"{cls.__name__}() got multiple sub-patterns for attribute {name!r}")
        value = Call(getattr)(subject, name, _MISSING)
        if value is _MISSING:
            return None
        values.append(value)
    return tuple(values)
