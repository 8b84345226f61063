"""`if`: each arm runs to its end, and then hands its results over in a form common to both."""

from __future__ import annotations

import functools
from collections.abc import Callable, Mapping, Sequence

from dy2st.runtime import ir, ops
from dy2st.runtime.backends.native.arrays import Array, Load, Uniform, contiguous_strides
from dy2st.runtime.backends.native.boundary import stored_type
from dy2st.runtime.backends.native.llvm import BOOL, I64, PTR, Value, Variable
from dy2st.runtime.backends.native.lowering import Lowering, lowers
from dy2st.runtime.backends.native.lowerings.edges import (
    ScalarVariable,
    copy_contents,
    detach_readers_of_inputs,
)
from dy2st.runtime.backends.native.lowerings.lists import conform
from dy2st.runtime.backends.native.memory import holds_tiny_arrays
from dy2st.runtime.backends.native.sizes import Size, atoms_of, interval
from dy2st.runtime.records import dataclass, field


@lowers(ops.if_op)
def lower_if(cx: Lowering, op: ir.Op) -> list[Array]:
    b, (test,) = cx.b, op.operands
    holds = cx.condition(test)
    facts_of_test = cx.array(test)
    moved = _move_dying_values(cx, op)
    first_inner_atom = cx.facts.atom_count
    starts, after = (b.label("then"), b.label("else")), b.label("endif")
    if isinstance(holds, bool):
        return _write_arm(cx, op, op.blocks[0 if holds else 1], moved)
    b.branch(holds, *starts)
    arms = []
    for block, start, truth in zip(op.blocks, starts, (True, False), strict=True):
        b.place(start)
        with cx.facts.scope():
            cx.learn(facts_of_test, truth)
            arms.append(_Arm(_write_arm(cx, op, block, moved), b.label("handover")))
        b.jump(arms[-1].handover)
    cx.held = {buffer for arm in arms for array in arm.results for buffer in array.node.buffers_read}
    join = _Join(cx, arms, facts_of_test, first_inner_atom)
    makers = [join.result(value, place) for place, value in enumerate(op.results)]
    for arm in arms:
        b.place(arm.handover)
        for move in arm.moves:
            move()
        b.jump(after)
    b.place(after)
    return [make() for make in makers]


def _move_dying_values(cx: Lowering, op: ir.Op) -> dict[ir.Value, Array]:
    """The values that `op` is the last to use become the arms' own, to overwrite or to free."""
    used = dict.fromkeys(value for block in op.blocks for value in cx.usage.liveness.outer[block])
    for value in used:
        if not cx.array(value).shape:
            cx.evaluated(value)
    moved = [value for value in used if value in cx.dying]
    for value in cx.dying:
        if value not in used:
            cx.drop(value)
    for value in moved:
        if value in cx.usage.wanted and (buffer := cx.array(value).own_buffer) is not None:
            cx.evacuate(buffer, sparing=moved)
    detach_readers_of_inputs(cx, op, sparing=moved)
    cx.flush()
    arrays = {value: cx.array(value) for value in moved}
    for value in moved:
        cx.drop(value)
    return arrays


def _is_owned(cx: Lowering, result: ir.Value) -> bool:
    """Otherwise the result merely points at what the arm that ran has left."""
    return result in cx.usage.wanted or holds_tiny_arrays(stored_type(result.type))


def _write_arm(cx: Lowering, op: ir.Op, block: ir.Block, moved: Mapping[ir.Value, Array]) -> list[Array]:
    with cx.block(block, moved) as holders:
        pairs = list(zip(op.results, holders, strict=True))
        for result, holder in pairs:
            if cx.pinned(result):
                cx.drop(holder)
            else:
                conform(cx, holder, result.type)
        for result, holder in pairs:
            if cx.pinned(result):
                continue
            if not cx.array(holder).shape:
                cx.evaluated(holder)
            elif _is_owned(cx, result):
                cx.claim(holder, on_heap=None in stored_type(result.type).shape)
            else:
                cx.stored(holder)
        return [cx.pinned(result) or cx.array(holder) for result, holder in pairs]


@dataclass
class _Arm:
    results: list[Array]
    handover: str
    moves: list[Callable[[], object]] = field(default_factory=list)


class _Join:
    """Each method plans the arms' moves, and gives a function that reads the joined result afterwards."""

    def __init__(self, cx: Lowering, arms: Sequence[_Arm], test: Array, first_inner_atom: int) -> None:
        self._test = test
        self._cx, self._arms, self._first_inner_atom = cx, arms, first_inner_atom

    def _in_each_arm(self, move: Callable[..., object], things: Sequence[object]) -> None:
        for arm, thing in zip(self._arms, things, strict=True):
            arm.moves.append(functools.partial(move, thing))

    def result(self, value: ir.Value, place: int) -> Callable[[], Array]:
        cx, arrays = self._cx, [arm.results[place] for arm in self._arms]
        if arrays[0] == arrays[1]:
            return lambda: arrays[0]
        if value.type == ir.INDEX:
            size = self._size([array.node.offset for array in arrays])  # type: ignore[attr-defined]
            return lambda: Array.of_size(size())
        if value.type == ir.BOOL:
            return self._truth(arrays)
        if not arrays[0].shape:
            variable = ScalarVariable(cx.b, value.dtype)
            self._in_each_arm(variable.set, arrays)
            return lambda: cx.scalar_array(variable.get(), value.dtype)
        return self._owned(arrays) if _is_owned(cx, value) else self._borrowed(arrays)

    def _truth(self, arrays: Sequence[Array]) -> Callable[[], Array]:
        """`a and b` is an `if` whose second arm gives False: where it is true, so is the test."""
        variable, last, test = Variable(self._cx.b, BOOL), arrays[1].node, self._test.node
        self._in_each_arm(lambda array: variable.set(array.node.value), arrays)
        is_conjunction = (
            isinstance(last, Uniform) and isinstance(last.value, Value) and last.value.number == 0
        )
        if_true = test.if_true if is_conjunction and isinstance(test, Uniform) else ()
        return lambda: Array((), Uniform(ir.BOOL.dtype, variable.get(), if_true))

    def _size(self, sizes: Sequence[Size]) -> Callable[[], Size]:
        facts = self._cx.facts
        if sizes[0] == sizes[1]:
            return lambda: sizes[0]
        variable = Variable(self._cx.b, I64)
        self._in_each_arm(lambda size: variable.set(facts.value(size)), sizes)
        if all(atom.number < self._first_inner_atom for size in sizes for atom in atoms_of(size)):
            return lambda: facts.one_of(variable.get(), *sizes)
        lows, highs = zip(*map(interval, sizes), strict=True)
        return lambda: facts.unknown(variable.get(), min(lows), max(highs))

    def _shape(self, arrays: Sequence[Array]) -> Callable[[], tuple[Size, ...]]:
        sizes = [self._size(pair) for pair in zip(*(array.shape for array in arrays), strict=True)]

        def read() -> tuple[Size, ...]:
            shape = tuple(size() for size in sizes)
            for size in shape:
                self._cx.facts.assume(size)
            return shape

        return read

    def _pointer(self, arrays: Sequence[Array]) -> Callable[[], Value]:
        pointers = [array.load.pointer for array in arrays]
        if pointers[0] is pointers[1]:
            return lambda: pointers[0]
        variable = Variable(self._cx.b, PTR)
        self._in_each_arm(variable.set, pointers)
        return variable.get

    def _owned(self, arrays: Sequence[Array]) -> Callable[[], Array]:
        cx, dtype = self._cx, arrays[0].dtype
        buffers = [array.load.buffers[0] for array in arrays]
        if buffers[0] is not buffers[1] and any(buffer.slot is None for buffer in buffers):
            common = cx.memory.on_stack(arrays[0].shape, dtype)
            self._in_each_arm(functools.partial(copy_contents, cx, common), arrays)
            return lambda: common
        shape, pointer, home = self._shape(arrays), self._pointer(arrays), buffers[0]
        if home is not buffers[1]:
            if any(home in array.node.buffers_read for array in self._arms[1].results):
                home = cx.memory.free_slot(arrays[0].size * dtype.itemsize)
                cx.held.add(home)
            self._in_each_arm(functools.partial(cx.memory.swap, home), buffers)
        return lambda: Array.at(pointer(), home, shape(), dtype)

    def _borrowed(self, arrays: Sequence[Array]) -> Callable[[], Array]:
        loads = [array.load for array in arrays]
        shape, pointer, offset = (
            self._shape(arrays),
            self._pointer(arrays),
            self._size([x.offset for x in loads]),
        )
        buffers = tuple(dict.fromkeys(buffer for load in loads for buffer in load.buffers))
        are_contiguous = all(array.is_contiguous for array in arrays)
        pairs = () if are_contiguous else zip(*(load.strides for load in loads), strict=True)
        strides = [self._size(pair) for pair in pairs]

        def read() -> Array:
            sizes = shape()
            steps = contiguous_strides(sizes) if are_contiguous else tuple(stride() for stride in strides)
            return Array(sizes, Load(loads[0].dtype, offset(), steps, pointer(), buffers))

        return read
