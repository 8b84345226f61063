"""What the branches taken so far say about tests and about the tags of Choices."""

from collections import defaultdict
from collections.abc import Iterator
from typing import Any

from dy2st.capture.values import Choice
from dy2st.runtime import ops
from dy2st.runtime.ir import Block, Value
from dy2st.runtime.tracing import Scope, current_scope


class Facts:
    """Saves tracing paths that cannot be taken, such as `cost < best` just after `best is None` failed."""

    def __init__(self) -> None:
        # For each block, the values that a test or tag can still have there.
        self._known: dict[Block, dict[Value, frozenset[Any]]] = defaultdict(dict)
        # For each test: other values, and what they can be when it is true and when it is false.
        self._implied: dict[Value, list[tuple[Value, frozenset[Any], frozenset[Any]]]] = defaultdict(list)

    def _narrowings(self, value: Value) -> Iterator[frozenset[Any]]:
        scope: Scope | None = current_scope()
        while scope is not None:
            if scope.block in self._known and value in self._known[scope.block]:
                yield self._known[scope.block][value]
            scope = scope.parent

    def truth(self, test: Value) -> bool | None:
        known = next(self._narrowings(test), ())
        return bool(*known) if len(known) == 1 else None

    def possible(self, choice: Choice) -> list[int]:
        everything = range(len(choice.alternatives))
        known = next(self._narrowings(choice.tag), everything)
        return [position for position in everything if position in known] or [0]

    def imply(self, test: Value, other: Value, if_true: Any, if_false: Any) -> None:
        self._implied[test].append((other, frozenset(if_true), frozenset(if_false)))

    def note_selected(self, test: Value, result: Value, if_true: Value, if_false: Value) -> None:
        assert if_true.constant is not None and if_false.constant is not None
        self.imply(test, result, [if_true.constant.item()], [if_false.constant.item()])

    def negation(self, test: Value) -> Value:
        negated = current_scope().emit(ops.logical_not, [test]).result
        self.imply(negated, test, [False], [True])
        self.imply(test, negated, [False], [True])
        return negated

    def assume(self, test: Value, outcome: bool) -> None:
        """From here to the end of the current scope."""
        known = self._known[current_scope().block]
        pending = [(test, frozenset([outcome]))]
        while pending:
            value, allowed = pending.pop()
            before = next(self._narrowings(value), None)
            if before is None or not before <= allowed:
                known[value] = allowed if before is None else before & allowed
                for other, if_true, if_false in self._implied.get(value, ()):
                    pending.append((other, if_true if True in allowed else if_false))
