"""Replace the guards on each item of a large container by one check in native code.

See `native.support.patterns` for the patterns that such a check takes.
"""

from __future__ import annotations

import itertools
import re
from typing import Any

from dy2st.capture.guards import Guards, Line
from dy2st.runtime.backends import BackendUnavailable

# Python checks fewer items than this quickly enough.
_FEWEST_ITEMS = 64
_DEEPEST = 32
_LONGEST_GAPS = 16
_LEAVES = type(None), bool, int, float, str, bytes
_ITEM, _KEYS, _LENGTH = r"(\w+) = (\w+)\[(\w+)\]", r"(\w+) = tuple\((\w+)\)", r"len\((\w+)\) == (\d+)"


def in_bulk(guards: Guards, lines: list[Line], rest: list[str]) -> list[Line]:
    """Lines to the same effect. `rest` is the code that follows them, which may need their variables."""
    long_tuples = (line.fact for line in lines if line.fact and type(line.fact[2]) is tuple)
    if len(lines) + sum(len(value) for _, _, value in long_tuples) < _FEWEST_ITEMS:
        return lines
    finder = _Patterns(guards, lines)
    checks: dict[int, Line] = {}
    covered: set[int] = set()
    for name in finder.names:
        pattern, numbers = finder.take(name)
        if _count_leaves(pattern) >= _FEWEST_ITEMS:
            from dy2st.runtime.backends import native

            try:
                matches = guards.constant(native.pattern_matcher())
            except BackendUnavailable:
                return lines
            checks[min(numbers)] = Line(f"{matches}({name}, {guards.constant(pattern)})", True, "")
            covered.update(numbers)
    return _replaced(lines, covered, checks, rest) if checks else lines


def as_arguments(guards: Guards, variables: list[str]) -> str:
    """The variables with commas between. A long stretch of a list or tuple is passed as a slice of that."""
    if len(variables) < _FEWEST_ITEMS:
        return ", ".join(variables)
    places = _Patterns(guards, guards.lines).places()

    def stretch(numbered: tuple[int, str]) -> tuple[str, int] | None:
        number, name = numbered
        return (places[name][0], places[name][1] - number) if name in places else None

    arguments = []
    for found, members in itertools.groupby(enumerate(variables), stretch):
        names = [name for _, name in members]
        if found is None or len(names) < _FEWEST_ITEMS:
            arguments += names
        else:
            owner, start = places[names[0]]
            arguments.append(f"*{owner}[{start}:{start + len(names)}]")
    return ", ".join(arguments)


def _replaced(lines: list[Line], covered: set[int], checks: dict[int, Line], rest: list[str]) -> list[Line]:
    kept: list[Line] = []
    needed = set(re.findall(r"\w+", " ".join(rest)))

    def keep(line: Line) -> None:
        kept.append(line)
        needed.update(re.findall(r"\w+", line.code))

    for number, line in reversed(list(enumerate(lines))):
        if number not in covered or (not line.is_condition and line.code.partition(" ")[0] in needed):
            keep(line)
        if number in checks:
            keep(checks[number])
    return kept[::-1]


class _Patterns:
    def __init__(self, guards: Guards, lines: list[Line]) -> None:
        # By a variable and one aspect of it: what a line says of that, and the line's number.
        self._facts: dict[tuple[str, Any], tuple[Any, int]] = {}
        self._taken: set[str] = set()
        self._numbers: list[int] = []
        for number, line in enumerate(lines):
            if fact := line.fact or _fact_in(line.code, guards.namespace):
                name, aspect, content = fact
                if aspect != "value" or _is_plain(content):
                    self._facts.setdefault((name, aspect), (content, number))
        self._keys_read: dict[str, list[Any]] = {}
        for name, aspect in self._facts:
            if type(aspect) is tuple:
                self._keys_read.setdefault(name, []).append(aspect[1])
        # Containers come before their items.
        self.names = dict.fromkeys(name for name, _ in self._facts)

    def take(self, name: str) -> tuple[Any, list[int]]:
        """A pattern, and the lines that it stands for. No line is given twice."""
        self._numbers = []
        return self._pattern(name, 0), self._numbers

    def places(self) -> dict[str, tuple[str, int]]:
        """For each variable that holds an item of a list or tuple: the variable of that, and where."""
        return {
            self._peek(owner, ("item", key)): (owner, key)
            for owner, keys in self._keys_read.items()
            if self._peek(owner, "kind") in (list, tuple)
            for key in keys
            if type(key) is int and key >= 0
        }

    def _peek(self, name: str, aspect: Any) -> Any:
        return self._facts.get((name, aspect), (..., 0))[0]

    def _use(self, name: str, aspect: Any) -> Any:
        content, number = self._facts[name, aspect]
        self._numbers.append(number)
        return content

    def _pattern(self, name: str, depth: int) -> Any:
        if name in self._taken or depth > _DEEPEST:
            return ...
        self._taken.add(name)
        if (name, "value") in self._facts:
            return _pattern_of(self._use(name, "value"))
        kind = self._peek(name, "kind")
        if kind in (list, tuple) and (name, "length") in self._facts:
            parts = [self._item(name, place, depth) for place in range(self._use(name, "length"))]
        elif kind is dict and (self._peek(name, "keys"), "value") in self._facts:
            holder = self._use(name, "keys")
            self._taken.add(holder)
            keys = self._use(holder, "value")
            parts = [part for key in keys for part in (_pattern_of(key), self._item(name, key, depth))]
        elif kind in (list, tuple, dict):
            parts = self._read_parts(name, kind, depth)
            return self._use(name, "kind"), tuple(parts), ...
        else:
            return ... if kind is ... else (self._use(name, "kind"),)
        return self._use(name, "kind"), tuple(parts)

    def _read_parts(self, name: str, kind: type, depth: int) -> list[Any]:
        """For a container whose size is free: its items that are read by a string, or from its start on."""
        if kind is dict:
            keys = [key for key in self._keys_read.get(name, ()) if type(key) is str]
            return [part for key in keys for part in (key, self._item(name, key, depth))]
        places = [key for key in self._keys_read.get(name, ()) if type(key) is int and key >= 0]
        count = max(places, default=-1) + 1
        return [
            self._item(name, place, depth)
            for place in range(count if count <= len(places) + _LONGEST_GAPS else 0)
        ]

    def _item(self, name: str, key: Any, depth: int) -> Any:
        if (name, ("item", key)) not in self._facts:
            return ...
        return self._pattern(self._use(name, ("item", key)), depth + 1)


def _fact_in(code: str, constants: dict[str, Any]) -> tuple[str, Any, Any] | None:
    if found := re.fullmatch(_ITEM, code):
        item, owner, written = found.groups()
        key = int(written) if written.isdecimal() else constants.get(written, ...)
        return (owner, ("item", key), item) if _is_plain(key) else None
    if found := re.fullmatch(_KEYS, code):
        return found[2], "keys", found[1]
    if found := re.fullmatch(_LENGTH, code):
        return found[1], "length", int(found[2])
    return None


def _is_plain(value: Any, depth: int = 0) -> bool:
    """Whether a pattern can stand for it. NaNs with other bits count as the same constant."""
    if type(value) is tuple:
        return depth < _DEEPEST and all(_is_plain(part, depth + 1) for part in value)
    return type(value) in _LEAVES and value == value


def _pattern_of(value: Any) -> Any:
    return (tuple, tuple(map(_pattern_of, value))) if type(value) is tuple else value


def _count_leaves(pattern: Any) -> int:
    is_container = type(pattern) is tuple and len(pattern) > 1
    return sum(map(_count_leaves, pattern[1])) if is_container else pattern is not ...
