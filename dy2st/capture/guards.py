"""The checks that let a later call reuse a program, gathered as lines of one flat function."""

import keyword
import math
from typing import Any, NamedTuple

Fact = tuple[str, str, Any]


class Source(NamedTuple):
    """Something read from outside: its variable in the generated function, and its name for users."""

    name: str
    label: str


class Line(NamedTuple):
    code: str  # an assignment, or a condition that must hold
    is_condition: bool
    meaning: str
    # The compiled program checks this itself, so the fast path leaves it out.
    delegated: bool = False
    # If it says just that a variable is of some "kind" or has some "value": the variable, which, and what.
    fact: Fact | None = None


class Guards:
    def __init__(self) -> None:
        self.lines: list[Line] = []
        self.namespace: dict[str, Any] = {}
        self._constants: dict[int, str] = {}
        self._conditions: set[str] = set()

    def constant(self, value: Any) -> str:
        """A name for `value` in generated code. Users' text gets there in no other way."""
        if id(value) not in self._constants:
            self._constants[id(value)] = f"c{len(self._constants)}"
            self.namespace[self._constants[id(value)]] = value
        return self._constants[id(value)]

    def read(self, expression: str, label: str, name: str | None = None) -> Source:
        name = name or f"v{len(self.lines)}"
        self.lines.append(Line(f"{name} = {expression}", False, f"`{label}` exists"))
        return Source(name, label)

    def attribute(self, owner: str, name: str) -> str:
        if name.isascii() and name.isidentifier() and not keyword.iskeyword(name):
            return f"{owner}.{name}"
        return f"getattr({owner}, {self.constant(name)})"

    def require(
        self, condition: str, meaning: str, *, delegated: bool = False, fact: Fact | None = None
    ) -> None:
        if condition not in self._conditions:
            self._conditions.add(condition)
            self.lines.append(Line(condition, True, meaning, delegated, fact))

    def require_type(self, source: Source, kind: type, *, delegated: bool = False) -> None:
        condition = f"type({source.name}) is {self.constant(kind)}"
        meaning = f"`{source.label}` has type {kind.__name__}"
        self.require(condition, meaning, delegated=delegated, fact=(source.name, "kind", kind))

    def require_same(self, source: Source, value: Any) -> None:
        shown = getattr(value, "__name__", None) if callable(value) else None
        meaning = f"`{source.label}` is {shown if isinstance(shown, str) else _brief(value)}"
        fact = (source.name, "value", value) if value is None or type(value) is bool else None
        self.require(f"{source.name} is {self.constant(value)}", meaning, fact=fact)

    def require_equal(self, source: Source, value: Any) -> None:
        """Equal by type and bit pattern: 1, 1.0 and True differ, as do 0.0 and -0.0."""
        name, known = source.name, self.constant(value)
        if type(value) in (int, str, bytes) or (type(value) is float and value and value == value):
            equal = f"type({name}) is {self.constant(type(value))} and {name} == {known}"
        else:
            equal = f"{self.constant(same_constant)}({name}, {known})"
        meaning = f"`{source.label}` is {_brief(value)}"
        self.require(f"{name} is {known} or {equal}", meaning, fact=(name, "value", value))


def same_constant(a: Any, b: Any) -> bool:
    if a is b:
        return True
    if type(a) is not type(b):
        return False
    if isinstance(a, float):
        return (a == b or (a != a and b != b)) and math.copysign(1, a) == math.copysign(1, b)
    if isinstance(a, complex):
        return same_constant(a.real, b.real) and same_constant(a.imag, b.imag)
    if isinstance(a, tuple):
        return len(a) == len(b) and all(map(same_constant, a, b))
    if isinstance(a, slice | range):
        return same_constant((a.start, a.stop, a.step), (b.start, b.stop, b.step))
    if isinstance(a, frozenset):
        return same_constant(tuple(a), tuple(b))
    if hasattr(type(a), "tobytes"):
        return bool(a.tobytes() == b.tobytes())
    return bool(a == b)


def _brief(value: Any) -> str:
    if isinstance(value, int) and value.bit_length() > 128:
        return "the same large int"
    text = repr(value) if type(value).__module__.partition(".")[0] in ("builtins", "numpy") else "the same"
    return text if len(text) <= 60 else text[:57] + "..."
