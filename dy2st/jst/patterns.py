"""The tests that `match` is lowered to. They reach the subject only through the other hooks."""

from typing import Any

from dy2st.jst.control_flow import decide
from dy2st.jst.operations import Binary, Call, key, mapping

# The flags by which CPython itself classifies a subject's type.
_SEQUENCE = 1 << 5
_MAPPING = 1 << 6
_MATCH_SELF = 1 << 22  # builtins such as int, whose one sub-pattern matches the subject itself
_MISSING = object()


def matched(*captures: Any) -> bool:
    """A capture always succeeds."""
    return True


def is_sequence(subject: Any) -> bool:
    return bool(Call(type)(subject).__flags__ & _SEQUENCE)


def is_mapping(subject: Any) -> bool:
    return bool(Call(type)(subject).__flags__ & _MAPPING)


def has_keys(subject: Any, *keys: Any) -> bool:
    if decide(Binary(length(subject), "<", len(keys))):
        return False
    for index, wanted in enumerate(keys):
        if key(wanted) in keys[:index]:
            raise ValueError(f"mapping pattern checks duplicate key ({wanted!r})")
        if not decide(Binary(wanted, "in", subject)):
            return False
    return True


def length(subject: Any) -> Any:
    return Call(len)(subject)


def other_items(subject: Any, *keys: Any) -> dict[Any, Any]:
    """What `**rest` captures."""
    return {name: value for name, value in dict(mapping(subject)).items() if name not in keys}


def attributes(subject: Any, cls: Any, positional: int, *keywords: str) -> tuple[Any, ...] | None:
    """The values for the sub-patterns of a class pattern, or None if the subject does not match."""
    if not isinstance(cls, type):
        raise TypeError("called match pattern must be a class")
    if not decide(Call(isinstance)(subject, cls)):
        return None
    matches_self = bool(cls.__flags__ & _MATCH_SELF) and not hasattr(cls, "__match_args__")
    match_args = getattr(cls, "__match_args__", ()) if positional else ()
    if type(match_args) is not tuple:
        raise TypeError(f"{cls.__name__}.__match_args__ must be a tuple (got {type(match_args).__name__})")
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
