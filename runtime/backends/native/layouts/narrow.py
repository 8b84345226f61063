"""Decide which narrow arrays, such as (n, 3), are *turned*: stored with their long axis last.

Vectors then run along the long axis, whatever is reduced, broadcast or multiplied along the short ones.
Arrays that meet in ops are turned together, if that saves more than the copies in and out of the group cost.
"""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Iterator

from dy2st.runtime import ops
from dy2st.runtime.backends.native.arrays import Order
from dy2st.runtime.backends.native.layouts.copies import (
    Nesting,
    Read,
    add_copies,
    detached_op,
    transposed_base,
)
from dy2st.runtime.ir import ArrayType, Block, Op, Program, Value

_LONGEST_SHORT_AXIS, _SHORTEST_LONG_AXIS, _FEWEST_ELEMENTS = 16, 8, 65
# Guesses, for what is known only at run time.
_LIKELY_SIZE, _LIKELY_TRIPS = 256, 16
# Roughly in cycles for each element, when rows are at most `_WORST_WIDTH` long.
_COPY_COST, _WORST_WIDTH, _MOST_DOTTED_COLUMNS = 1.6, 5, 4
_BROADCAST_GAIN, _STRIDED_GAIN, _PRODUCT_GAIN, _REDUCTION_GAIN, _JOIN_GAIN = 0.25, 0.4, 0.6, 0.6, 1.0

_REDUCTIONS = (*ops.REDUCTIONS, ops.argmax, ops.argmin)
# The ops that read a turned operand as fast as any other, and those that can give a turned result.
_READERS = {*ops.ELEMENTWISE, *_REDUCTIONS, ops.cast, ops.copy, ops.concatenate, ops.matmul, ops.transpose}
_SWEEPERS = _READERS - {ops.copy, ops.transpose}
_MAKERS = {*_READERS, ops.broadcast_op, ops.undefined}


def _sizes(value: Value) -> list[int]:
    return [_LIKELY_SIZE if size is None else size for size in value.shape]


def _size(value: Value) -> int:
    return math.prod(_sizes(value)) if isinstance(value.type, ArrayType) else 0


def turned_order(value: Value) -> Order | None:
    """None unless `value` is narrow."""
    if _size(value) < _FEWEST_ELEMENTS:
        return None
    sizes = _sizes(value)
    for axis in reversed(range(value.ndim - 1)):
        widest = max(sizes[axis + 1 :])
        if widest > _LONGEST_SHORT_AXIS:
            break
        if sizes[axis] >= max(2 * widest, _SHORTEST_LONG_AXIS):
            return (*(other for other in range(value.ndim) if other != axis), axis) if widest > 1 else None
    return None


def _width(value: Value) -> int:
    order = turned_order(value)
    assert order is not None
    return max(_sizes(value)[order[-1] + 1 :])


def _passed_by(op: Op) -> Iterator[tuple[list[Value], list[Value]]]:
    """For each value that an `if` or a loop passes on: where it comes from, and the names that it gets."""
    if op.primitive is ops.while_op:
        for slot in ops.loop_slots(op):
            yield [slot.initial, slot.updated], [slot.argument, slot.result]
    elif op.primitive is ops.if_op:
        for result, *yields in zip(op.results, *(arm.yields for arm in op.blocks), strict=True):
            yield yields, [result]


class _Sets:
    def __init__(self) -> None:
        self._parents: dict[Value, Value] = {}

    def root(self, value: Value) -> Value:
        while (parent := self._parents.get(value, value)) is not value:
            self._parents[value] = self._parents.get(parent, parent)
            value = parent
        return value

    def join(self, values: list[Value]) -> None:
        for value in values[1:]:
            self._parents[self.root(value)] = self.root(values[0])


class _Weigher:
    """Finds the groups of narrow values, and what turning each would gain."""

    def __init__(self, program: Program) -> None:
        self.nesting = Nesting(program)
        placed = self.nesting.placed_ops
        self._overwritten = _overwritten_values([op for op, _ in placed])
        self._groups = _Sets()
        self._gains: list[tuple[Value, float]] = []
        # The values that can be computed turned at no cost.
        self.made: dict[Value, None] = {}
        # The other narrow values that ops would read turned.
        self.copies: list[Read] = []
        # The values that must not be turned, whatever their group would gain.
        self._barred: list[Value] = []
        self._swept = {
            value
            for op, block in placed
            if op.primitive in _SWEEPERS
            for value in op.operands
            if value.block is block
        }
        for op, _ in placed:
            self.made.update(dict.fromkeys(self._values_made_by(op)))
        for op, block in placed:
            self._weigh(op, block)
        for value in program.outputs:
            self._charge_if_turned(value, _size(value), program.block)
        for value, block in dict.fromkeys((read.value, read.block) for read in self.copies):
            self._gain(value, -_COPY_COST * _size(value), block)
        self._totals: Counter[Value] = Counter()
        for value, gain in self._gains:
            self._totals[self._groups.root(value)] += int(gain)
        for value in self._barred:
            self._totals[self._groups.root(value)] = 0

    def pays(self, value: Value) -> bool:
        return self._totals[self._groups.root(value)] > 0

    def _values_made_by(self, op: Op) -> list[Value]:
        values = [name for _, names in _passed_by(op) for name in names]
        if (
            op.primitive in _MAKERS
            or _is_whole_view(op)
            or (op.primitive is ops.index and op.operands[0] in self.made)
        ):
            values = op.results
        return [value for value in values if turned_order(value) and value not in self._overwritten]

    def _gain(self, value: Value, cycles: float, block: Block) -> None:
        scale = min(_WORST_WIDTH / _width(value), 1) if cycles > 0 else 1
        self._gains.append((value, cycles * scale * _LIKELY_TRIPS ** self.nesting.depths[block]))

    def _charge_if_turned(self, value: Value, elements: int, block: Block) -> None:
        if value in self.made:
            self._gain(value, -_COPY_COST * elements, block)

    def _weigh(self, op: Op, block: Block) -> None:
        if op.blocks:
            self._weigh_passing(op, block)
            return
        narrow = list(dict.fromkeys(filter(turned_order, op.operands)))
        result = op.results[0] if len(op.results) == 1 else None
        is_made = result in self.made
        is_wide = result is not None and not turned_order(result)
        if not is_made and not (is_wide and (op.primitive in _READERS or _is_column(op))):
            if op.primitive is ops.reshape_op and self.nesting.depths[block] and result not in self._swept:
                # Each trip would copy the whole, where NumPy makes a view.
                self._barred += [value for value in narrow if value in self.made]
            is_partial = op.primitive in (ops.index, ops.gather, ops.dim)
            for value in narrow:
                self._charge_if_turned(value, _size(op.result if is_partial else value), block)
            return
        self.copies += [self.nesting.read(value, op, block) for value in narrow if value not in self.made]
        group = narrow + _narrow_bases(op) + [op.result] * is_made
        if group:
            self._groups.join(group)
            self._gain(group[0], _saving(op, group), block)

    def _weigh_passing(self, op: Op, block: Block) -> None:
        is_loop = op.primitive is ops.while_op
        for sources, names in _passed_by(op):
            for value, where in zip(sources, (block, *op.blocks) if is_loop else op.blocks, strict=True):
                if names[0] not in self.made:
                    self._charge_if_turned(value, _size(value), where)
                elif value in self.made:
                    self._groups.join([*names, value])
                else:
                    self._groups.join(names)
                    self._gain(names[0], -_COPY_COST * _size(value), where)


def _overwritten_values(all_ops: list[Op]) -> set[Value]:
    """They stay in C order, or else each write of one element would copy the whole."""
    sets = _Sets()
    writes = [[op.operands[0], op.result] for op in all_ops if op.primitive is ops.update]
    links = writes + [sources + names for op in all_ops for sources, names in _passed_by(op)]
    for values in links:
        sets.join(values)
    roots = {sets.root(values[0]) for values in writes}
    return {value for values in links for value in values if sets.root(value) in roots}


def _is_whole_view(op: Op) -> bool:
    is_whole_index = op.primitive is ops.index and all(
        entry in (None, ops.Slice()) for entry in op.attrs["key"]
    )
    return is_whole_index or op.primitive is ops.transpose


def _is_column(op: Op) -> bool:
    """Whether it is a view that keeps all of the long axis."""
    order = turned_order(op.operands[0]) if op.primitive is ops.index else None
    return order is not None and [e for e in op.attrs["key"] if e is not None][order[-1]] == ops.Slice()


def _narrow_bases(op: Op) -> list[Value]:
    """The narrow arrays whose wide transposes are operands."""
    return [base for x in op.operands if not turned_order(x) and turned_order(base := transposed_base(x))]


def _saving(op: Op, group: list[Value]) -> float:
    """The cycles that `op` saves if the narrow values of `group` are turned."""
    largest = max(map(_size, group))
    if op.primitive is ops.matmul:
        left = op.operands[0]
        if op.result in group and not turned_order(left) and _width(op.result) > _MOST_DOTTED_COLUMNS:
            return -_STRIDED_GAIN * _size(left)  # it would have to be transposed
        return _PRODUCT_GAIN * sum(map(_size, group))
    if op.primitive in _REDUCTIONS:
        is_across_rows = op.result.ndim and op.operands[0].ndim - 1 not in op.attrs.get(
            "axes", [op.attrs.get("axis")]
        )
        return (_BROADCAST_GAIN if is_across_rows else _REDUCTION_GAIN) * largest * bool(op.result.ndim)
    if op.primitive is ops.concatenate:
        order = turned_order(op.result)
        return _JOIN_GAIN * largest if order and op.attrs["axis"] > order[-1] else 0
    if op.primitive in (ops.index, ops.transpose):
        return 0 if _is_whole_view(op) else _STRIDED_GAIN * _size(op.result) * _is_column(op)
    if _narrow_bases(op):
        return _STRIDED_GAIN * largest
    return _BROADCAST_GAIN * largest * any(x.ndim and x.shape != op.result.shape for x in op.operands)


def turn_narrow_arrays(program: Program) -> dict[Value, Order]:
    """Add the copies that are needed, and give the order in which to store each turned value."""
    if not any(turned_order(value) for op in program.block.walk() for value in op.operands + op.results):
        return {}
    weigher = _Weigher(program)
    turned = [value for value in weigher.made if weigher.pays(value)]
    turned += add_copies(read for read in weigher.copies if weigher.pays(read.value)).values()
    orders = {value: order for value in turned if (order := turned_order(value))}
    for block in weigher.nesting.depths:
        original, block.ops = block.ops, []
        for op in original:
            _pass_transposed(block, op, orders)
    return orders


def _pass_transposed(block: Block, op: Op, orders: dict[Value, Order]) -> None:
    """Append `op`. Loops and branches pass on C-ordered arrays, so they get the transposes of turned ones."""

    def send(where: Block, values: list[Value], place: int, order: Order) -> None:
        values[place] = where.append(
            ops.transpose, [values[place]], {"axes": order}, position=op.position
        ).result

    def receive(where: Block, values: list[Value], place: int, order: Order) -> Op:
        old = values[place]
        values[place] = Value(ArrayType(tuple(old.shape[axis] for axis in order), old.dtype), where, old.op)
        back = detached_op(
            where, ops.transpose, values[place], op, axes=tuple(map(order.index, range(old.ndim)))
        )
        back.results, old.op = [old], back
        return back

    after = []
    for place, result in enumerate(op.results if op.blocks else ()):
        if not (order := orders.get(result)):
            continue
        if op.primitive is ops.while_op:
            (body,) = op.blocks
            send(block, op.operands, place + 2, order)
            send(body, body.yields, place + 1, order)
            body.ops.insert(0, receive(body, body.arguments, place + 1, order))
        else:
            for arm in op.blocks:
                send(arm, arm.yields, place, order)
        after.append(receive(block, op.results, place, order))
    block.ops += [op, *after]
