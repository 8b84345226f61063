"""Turn recorded scopes into `if` and `while` ops, threading the storages that they wrote."""

from collections.abc import Sequence

import numpy as np

from dy2st.runtime import ops
from dy2st.runtime.ir import INDEX, Type, Value, constant, substitute
from dy2st.runtime.tracing.scope import Scope
from dy2st.runtime.tracing.storage import Storage

# A large odd multiplier, so that nested trip numbers mix without colliding.
MIXER = constant(0x2545F4914F6CDD1D, np.int64)


def emit_if(
    test: Value, then: Scope, otherwise: Scope, pairs: Sequence[tuple[Value | None, Value | None]]
) -> list[Value]:
    """Join two child scopes. Each pair gives one result; None means that the arm has no use for it."""
    scope = then.parent
    assert scope is not None
    storages = list(dict.fromkeys(then.outer_writes() + otherwise.outer_writes()))
    for first, second in [*pairs, *((then.read(s), otherwise.read(s)) for s in storages)]:
        known = first or second
        assert known is not None
        for arm, value in ((then, first), (otherwise, second)):
            arm.block.yields.append(arm.require_visible(value or arm.filler(known.type)))
    results = scope.emit(ops.if_op, [test], blocks=[then.block, otherwise.block]).results
    for storage, result in zip(storages, results[len(pairs) :], strict=True):
        scope.write(storage, result)
    return results[: len(pairs)]


class LoopScope(Scope):
    """The body of a loop. Any storage that it reads may turn out to be written later in the trip."""

    parent: Scope

    def __init__(self, parent: Scope) -> None:
        super().__init__(parent, parent.recording)
        self.trip = self.block.add_argument(INDEX)
        # What each outer storage holds when a trip begins.
        self.at_entry: dict[Storage, Value] = {}
        self._identity: Value | None = None

    def carry(self, type: Type) -> Value:
        return self.block.add_argument(type)

    def _read_outer(self, parent: Scope, storage: Storage) -> Value:
        if storage not in self.at_entry:
            before = parent.read(storage)
            self.at_entry[storage] = Value(before.type, self.block) if storage.writeable else before
        return self.at_entry[storage]

    def trip_identity(self) -> Value:
        if self._identity is None:
            offset = self.emit(ops.add, [self.parent.trip_identity(), self.trip]).result
            shifted = self.emit(ops.add, [offset, self.recording.fresh_identity()]).result
            self._identity = self.emit(ops.multiply, [shifted, MIXER]).result
        return self._identity

    def finish(
        self,
        count: Value | None,
        enter: Value,
        initial: Sequence[Value | None],
        again: Value,
        updated: Sequence[Value | None],
    ) -> list[Value]:
        """Emit the loop in the parent scope. Gives the final value of each `carry`, in order."""
        parent, carried = self.parent, self.block.arguments[1:]
        storages = self.outer_writes()
        for storage in storages:
            self._read_outer(parent, storage)
        operands = [first or parent.filler(value.type) for first, value in zip(initial, carried, strict=True)]
        operands += [parent.read(storage) for storage in storages]
        self.block.arguments += [self.at_entry[storage] for storage in storages]
        self.block.yields = [again, *(later or value for later, value in zip(updated, carried, strict=True))]
        self.block.yields += [self.written[storage] for storage in storages]
        for value in self.block.yields:
            self.require_visible(value)
        unchanged = {v: parent.read(s) for s, v in self.at_entry.items() if s not in self.written}
        substitute(self.block, unchanged)
        count = count or constant(ops.UNBOUNDED, np.int64)
        results = parent.emit(ops.while_op, [count, enter, *operands], blocks=[self.block]).results
        for storage, result in zip(storages, results[len(carried) :], strict=True):
            parent.write(storage, result)
        return results[: len(carried)]
