"""Small helpers for adding ops to a program, in terms of IR values."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager
from typing import Any

import numpy as np

from dy2st.runtime import ops
from dy2st.runtime.ir import INDEX, Block, ListType, Op, Program, Type, Value, constant
from dy2st.runtime.ops import Array, Primitive
from dy2st.runtime.tracing import Recording, Scope, current_scope, value_of, wrap

TRUE, FALSE = constant(True), constant(False)


def index(number: int) -> Value:
    return constant(number, np.int64)


def is_true(flag: Value) -> bool:
    return flag.constant is not None and bool(flag.constant)


def is_list(value: Value) -> bool:
    return isinstance(value.type, ListType)


def item_type(items: Value) -> Any:
    assert isinstance(items.type, ListType)
    return items.type.item


def emit(primitive: Primitive, *operands: Value, **attrs: Any) -> Value:
    scope = current_scope()
    (result,) = scope.recording.evaluate(scope, primitive, list(operands), attrs)
    return result


def compute(function: Callable[..., Array], *operands: Value) -> Value:
    """Record a function of traced arrays."""
    return value_of(function(*map(wrap, operands)))


def either(first: Value, second: Value) -> Value:
    if first.constant is not None:
        return first if first.constant else second
    if second.constant is not None or first is second:
        return second if is_true(second) else first
    return emit(ops.logical_or, first, second)


def nested_scope() -> Scope:
    return open_scope(Block(), current_scope().recording)


def choose(test: Value, then: Callable[[], Value], otherwise: Callable[[], Value]) -> Value:
    if test.constant is not None:
        return then() if test.constant else otherwise()
    blocks = []
    for arm in (then, otherwise):
        with nested_scope().entered() as scope:
            scope.block.yields = [arm()]
        blocks.append(scope.block)
    return current_scope().emit(ops.if_op, [test], blocks=blocks).result


def repeat(count: Value, initial: Sequence[Value], body: Callable[..., Sequence[Value]]) -> list[Value]:
    """A loop of `count` trips of `body(trip, *carried)`."""
    with nested_scope().entered() as scope:
        arguments = [scope.block.add_argument(type) for type in (INDEX, *(value.type for value in initial))]
        scope.block.yields = [TRUE, *body(*arguments)]
    return current_scope().emit(ops.while_op, [count, TRUE, *initial], blocks=[scope.block]).results


def list_of(length: Value, item: Any, make: Callable[[Value], Value]) -> Value:
    empty = emit(ops.list_new, item=item)
    return repeat(length, [empty], lambda trip, items: [emit(ops.list_append, items, make(trip))])[0]


def copy_op(op: Op, mapping: dict[Value, Value], block: Block) -> None:
    """Add a copy of `op` to `block`, and its results to `mapping`."""
    operands = [mapping.get(operand, operand) for operand in op.operands]
    copy = Op(op.primitive, operands, dict(op.attrs), [b.clone(mapping) for b in op.blocks], op.position)
    copy.results = [Value(result.type, block, copy) for result in op.results]
    block.ops.append(copy)
    mapping.update(zip(op.results, copy.results, strict=True))


def inline(block: Block, arguments: Sequence[Value]) -> list[Value]:
    mapping = dict(zip(block.arguments, arguments, strict=True))
    for op in block.ops:
        copy_op(op, mapping, current_scope().block)
    return [mapping.get(value, value) for value in block.yields]


def add_result(op: Op, type: Type, home: Block) -> Value:
    """One more result for an `if` or a `while` in `home`. The caller adds what feeds it."""
    op.results.append(Value(type, home, op))
    return op.results[-1]


def home_of(op: Op) -> Block:
    """The block that an op with results is in."""
    home = op.results[0].block
    assert home is not None
    return home


class _OpenScope(Scope):
    def sees(self, value: Value) -> bool:
        return True


def open_scope(block: Block, recording: Recording | None = None) -> Scope:
    """Records into a block that exists already. Nothing checks that the values it uses are in reach."""
    if recording is None:
        recording = Recording(Program(block))
    return _OpenScope(None, recording, block)


class Insertions:
    """Ops to be put among those of one block. They go in together, which keeps that linear."""

    def __init__(self, block: Block) -> None:
        self.block = block
        self._scope = open_scope(block)
        self._before: dict[Op | None, list[Op]] = {}
        self._after: dict[Op | None, list[Op]] = {}

    @contextmanager
    def _recording(self, places: dict[Op | None, list[Op]], anchor: Op | None) -> Iterator[None]:
        known, self.block.ops = self.block.ops, []
        try:
            with self._scope.entered():
                yield
            places.setdefault(anchor, []).extend(self.block.ops)
        finally:
            self.block.ops = known

    def before(self, op: Op) -> AbstractContextManager[None]:
        return self._recording(self._before, op)

    def after(self, value: Value) -> AbstractContextManager[None]:
        """Just after the value's definition, so that the new ops do not keep it alive for longer."""
        return self._recording(self._after, value.op)

    def apply(self) -> None:
        merged = self._after.pop(None, [])
        for op in self.block.ops:
            merged += [*self._before.pop(op, ()), op, *self._after.pop(op, ())]
        self.block.ops[:] = merged


def blocks_in(block: Block) -> Iterable[Block]:
    return [block, *(nested for op in block.walk() for nested in op.blocks)]


def resolved(value: Value, aliases: Mapping[Value, Value]) -> Value:
    while value in aliases:
        value = aliases[value]
    return value
