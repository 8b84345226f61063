"""The block being recorded, and the values that storages have in it."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any, NoReturn

import numpy as np

from dy2st.runtime import ops
from dy2st.runtime.ir import ArrayType, Block, ListType, Op, Value, constant
from dy2st.runtime.ops.primitive import Array, NotTraceable, Primitive, recorder
from dy2st.runtime.tracing.storage import Storage

if TYPE_CHECKING:
    from dy2st.runtime.tracing.recording import Recording


class Traced:
    """Stands for something whose contents are known only when the program runs."""

    __slots__ = ()

    @property
    def value(self) -> Value:
        """What it holds at this point of the recording."""
        raise NotImplementedError

    def _needs_contents(self, purpose: str) -> NoReturn:
        raise NotTraceable(f"{purpose} needs a value that depends on the data")

    def __bool__(self) -> bool:
        self._needs_contents("a truth test")

    def __index__(self) -> int:
        self._needs_contents("a Python integer")

    def __int__(self) -> int:
        self._needs_contents("a Python integer")

    def __float__(self) -> float:
        self._needs_contents("a Python float")

    def __complex__(self) -> complex:
        self._needs_contents("a Python complex")

    def __hash__(self) -> int:
        self._needs_contents("a dict key or set member")

    def __format__(self, spec: str) -> str:
        if spec:
            self._needs_contents("formatting")
        return repr(self)

    def __array__(self, dtype: Any = None, copy: Any = None) -> NoReturn:
        self._needs_contents("a real ndarray")


class TracedList(Traced):
    """A list value of the IR, for use with the `list_*` primitives."""

    __slots__ = ("_value", "length", "of_numbers")

    def __init__(self, value: Value, length: int | None = None, of_numbers: bool = False) -> None:
        self._value = value
        self.length = length  # if it is known while recording
        self.of_numbers = of_numbers  # The items stand for Python numbers.

    @property
    def value(self) -> Value:
        return self._value

    @property
    def item_type(self) -> ArrayType:
        assert isinstance(self._value.type, ListType)
        return self._value.type.item


def value_of(operand: Array) -> Value:
    """The IR value of a traced value, or a constant for anything else."""
    if isinstance(operand, Traced):
        return operand.value
    if isinstance(operand, Value):
        return operand
    value = constant(operand)
    if value.dtype.kind not in "biufc" or not value.dtype.isnative or value.dtype.char in "gG":
        raise NotTraceable(f"a program cannot hold values of dtype {value.dtype}")
    return value


class Scope:
    """A block under construction. Dropping a scope drops its ops and its writes."""

    def __init__(self, parent: Scope | None, recording: Recording, block: Block | None = None) -> None:
        self.parent = parent
        self.recording = recording
        self.block = block or Block()
        self.visible: frozenset[Block] = frozenset([self.block]) | (parent.visible if parent else frozenset())
        # The latest value of each storage that was written here.
        self.written: dict[Storage, Value] = {}

    def child(self) -> Scope:
        return Scope(self, self.recording)

    @contextmanager
    def entered(self) -> Iterator[Scope]:
        token = recorder.set(self)
        try:
            yield self
        finally:
            recorder.reset(token)

    def sees(self, value: Value) -> bool:
        return value.block is None or value.block in self.visible

    def require_visible(self, value: Value) -> Value:
        if not self.sees(value):
            raise NotTraceable("a value is used outside the branch, loop or program that computed it")
        return value

    def emit(
        self,
        primitive: Primitive,
        operands: Sequence[Value],
        attrs: dict[str, Any] | None = None,
        blocks: Sequence[Block] = (),
    ) -> Op:
        for operand in operands:
            self.require_visible(operand)
        return self.block.append(primitive, operands, attrs, blocks, self.recording.locate())

    def apply(self, primitive: Primitive, operands: Sequence[Array], attrs: dict[str, Any]) -> Any:
        return self.recording.apply(self, primitive, operands, attrs)

    def read(self, storage: Storage) -> Value:
        if storage in self.written:
            return self.written[storage]
        if storage.scope is self or self.parent is None:
            return self.require_visible(storage.initial)
        return self._read_outer(self.parent, storage)

    def _read_outer(self, parent: Scope, storage: Storage) -> Value:
        return parent.read(storage)

    def write(self, storage: Storage, value: Value) -> None:
        self.written[storage] = value

    def outer_writes(self) -> list[Storage]:
        return [storage for storage in self.written if storage.scope.block in self.visible - {self.block}]

    def trip_identity(self) -> Value:
        """An int64 that differs between the runs of this block within one call."""
        return self.parent.trip_identity() if self.parent else constant(0, np.int64)

    def filler(self, type: Any) -> Value:
        """A value of this type for a path on which nothing reads it."""
        if not isinstance(type, ArrayType):
            return self.emit(ops.list_new, [], {"item": type.item}).result
        if not type.shape:
            return constant(0, type.dtype)
        return self.emit(ops.undefined, [], {"type": type}).result


def current_scope() -> Scope:
    scope = recorder.get()
    if not isinstance(scope, Scope):
        raise NotTraceable("a traced value is used while no program is being recorded")
    return scope
