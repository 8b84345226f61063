"""Views by position and by slice, gathers, and the checks that keep them in bounds."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable
from typing import Any

from dy2st.runtime import ir, ops
from dy2st.runtime.backends.native.arrays import Array, Node, Position, Strided
from dy2st.runtime.backends.native.facts import negate
from dy2st.runtime.backends.native.frame import MakeError
from dy2st.runtime.backends.native.llvm import I64, U64, Condition
from dy2st.runtime.backends.native.lowering import Lowering, lowers
from dy2st.runtime.backends.native.lowerings.broadcasting import common_shape, require_memory, stretched
from dy2st.runtime.backends.native.lowerings.elementwise import apply
from dy2st.runtime.backends.native.lowerings.integers import exact_scalar, floor_quotient
from dy2st.runtime.backends.native.sizes import LARGEST_SIZE, Size, Sizes, evaluate, interval
from dy2st.runtime.backends.native.support import positions as scans


def _out_of_bounds(axis: int) -> MakeError:
    return lambda given, size: IndexError(f"index {given} is out of bounds for axis {axis} with size {size}")


def checked_position(cx: Lowering, given: Size, size: Size, make_error: MakeError) -> Size:
    """A position from 0 to `size - 1`, for one that may count from the end."""
    b, facts = cx.b, cx.facts
    if facts.proves(-given - 1):
        cx.require(facts.at_most(0, given + size), make_error, given, size)
        facts.assume(given + size)
        return given + size
    if facts.ensures(given):
        cx.require(
            facts.ensures(size - 1 - given) or negate(facts.at_most(size, given)), make_error, given, size
        )
        facts.assume(size - 1 - given)
        return given

    def wrap() -> Size:
        position, limit = b.variable(facts.value(given)), facts.value(size)

        def is_inside() -> Condition:
            return b.convert(position.get(), U64) < b.convert(limit, U64)

        if facts.proves(given + size) and facts.proves(size - 1 - given):
            position.set(b.select(position.get() < 0, position.get() + limit, position.get()))
        else:
            cx.flush_visible()
            with b.if_(negate(is_inside()), likely=False):
                position.set(position.get() + limit)
                cx.fail_unless(is_inside(), make_error, given, size)
        facts.assume(given + size)
        facts.assume(size - 1 - given)
        return facts.unknown(position.get(), 0, upper=(size - 1,))

    return facts.once(("position", given, size), wrap)


def _clamped(cx: Lowering, given: Size, size: Size, lowest: int) -> Size:
    """A bound of a slice, from `lowest` to `size + lowest`."""
    facts, highest = cx.facts, size + lowest
    if facts.proves(given):
        return facts.minimum(given, highest)
    if facts.proves(-given - 1):
        return facts.maximum(given + size, lowest)

    def compute() -> Size:
        b, value = cx.b, facts.value(given)
        from_end = b.intrinsic("smax", value + facts.value(size), lowest)
        clamped = b.select(value < 0, from_end, b.intrinsic("smin", value, facts.value(highest)))
        return facts.unknown(clamped, lowest, upper=(highest,))

    return facts.once(("bound", given, size, lowest), compute)


def _stepping(
    cx: Lowering, start: Size | None, stop: Size | None, step: Size, size: Size, sign: int
) -> Sizes:
    """The first position and the length of a slice whose step has this sign."""
    facts, lowest = cx.facts, min(sign, 0)
    ends = (lowest, size + lowest)[::sign]
    first = ends[0] if start is None else _clamped(cx, start, size, lowest)
    last = ends[1] if stop is None else _clamped(cx, stop, size, lowest)
    distance, stride = facts.maximum((last - first) * sign, 0), facts.maximum(step * sign, 1)
    if start is not None and stop is not None and facts.proves(start) and facts.proves(stop):
        most = (stop - start) * sign
        if isinstance(most, int):  # a window, which the end of the axis can only shorten
            facts.assume(max(most, 0) - distance)
    return first, floor_quotient(cx, distance + stride - 1, stride)


def _slice(cx: Lowering, start: Size | None, stop: Size | None, step: Size | None, size: Size) -> Sizes:
    """The first position, the length and the step."""
    facts = cx.facts
    step = facts.maximum(facts.minimum(1 if step is None else step, LARGEST_SIZE), -LARGEST_SIZE)
    cx.require(negate(facts.equal(step, 0)), lambda: ValueError("slice step cannot be zero"))
    is_forward = facts.at_most(0, step)
    if isinstance(is_forward, bool):
        return (*_stepping(cx, start, stop, step, size, 1 if is_forward else -1), step)
    forward, backward = (_stepping(cx, start, stop, step, size, sign) for sign in (1, -1))
    first, length = (
        cx.b.select(is_forward, *map(facts.value, pair)) for pair in zip(forward, backward, strict=True)
    )
    return facts.unknown(first, -1, upper=(size,)), facts.unknown(length, 0, upper=(size,)), step


def indexed(cx: Lowering, op: ir.Op, array: Array) -> Array:
    key = ops.python_key(op.attrs["key"], [cx.size(operand) for operand in op.operands[1:]])
    shape: list[Size] = []
    firsts: list[Size] = []
    steps: list[tuple[int, Size] | None] = []
    for entry in key:
        axis = len(firsts)
        if entry is None:
            shape.append(1)
            steps.append(None)
        elif isinstance(entry, slice):
            first, length, step = _slice(cx, entry.start, entry.stop, entry.step, array.shape[axis])
            firsts.append(first)
            shape.append(length)
            steps.append((axis, step))
        else:
            firsts.append(checked_position(cx, entry, array.shape[axis], _out_of_bounds(axis)))

    def restride(offset: Size, strides: Sizes) -> tuple[Size, list[Size]]:
        offset = sum((first * stride for first, stride in zip(firsts, strides, strict=True)), offset)
        return offset, [0 if step is None else strides[step[0]] * step[1] for step in steps]

    return array.view(shape, restride)


@lowers(ops.index)
def lower_index(cx: Lowering, op: ir.Op) -> Array:
    return exact_scalar(cx, indexed(cx, op, cx.array(op.operands[0])))


# Gathers


def extent(array: Array) -> tuple[Size, Size] | None:
    """The least and the greatest offset of a leaf that has elements, if its strides' signs are known."""
    leaf = array.node
    assert isinstance(leaf, Strided)
    least = most = leaf.offset
    for size, stride in zip(array.shape, leaf.strides, strict=True):
        low, high = interval(stride)
        if low < 0 < high:
            return None
        reach = (size - 1) * stride
        least, most = (least, most + reach) if low >= 0 else (least + reach, most)
    return least, most


def _checked_positions(cx: Lowering, value: ir.Value, size: Size, axis: int) -> Array:
    b, facts = cx.b, cx.facts
    if not value.ndim:
        return Array.of_size(checked_position(cx, cx.size(value), size, _out_of_bounds(axis)))
    given = cx.array(value)
    ends = extent(given) if isinstance(given.node, Position) else None
    if value.constant is not None and value.constant.size:
        ends = int(value.constant.min()), int(value.constant.max())
    if ends is not None and facts.proves(ends[0]) and facts.proves(size - 1 - ends[1]):
        return given
    given = cx.contiguous(value)

    def check() -> None:
        cx.flush()
        start, count = cx.address(given), evaluate(b, given.size)
        place = scans.first_outside(b, start, count, evaluate(b, size))
        with b.if_(place >= 0, likely=False):
            cx.fail_unless(False, _out_of_bounds(axis), facts.unknown(b.load(I64, start, place)), size)
        cx.frame.charge(count)

    facts.once(("positions", value, size), check)
    zero, length = (Array.of_size(number).repeated(given.shape).node for number in (0, size))
    is_negative = apply(ops.less, ir.BOOL.dtype, given.node, zero)
    return Array(given.shape, _int64(ops.add, given.node, _int64(ops.where, is_negative, length, zero)))


def _int64(primitive: ops.Primitive, *operands: Node) -> Node:
    return apply(primitive, ir.INDEX.dtype, *operands)


def gathered(cx: Lowering, op: ir.Op, array: Array, check: Callable[[Any], None] | None = None) -> Array:
    """`array` must be stored. `check` gets the shape, after lone positions and before arrays of them."""
    given = op.operands[1:]
    picked = common_shape(cx, op, [cx.array(value).shape for value in given], array)
    rest = array.shape[len(given) :]
    shape = picked + rest
    if check is not None:
        for axis, value in enumerate(given):
            if not value.ndim:
                _checked_positions(cx, value, array.shape[axis], axis)
        check(shape)
    if rest or len(given) > 1:
        require_memory(cx, shape, array.dtype)
    load = array.arranged(shape, [*[None] * len(picked), *range(len(given), array.ndim)]).load
    for axis, value in enumerate(given):
        positions = stretched(cx, _checked_positions(cx, value, array.shape[axis], axis), picked)
        node = positions.arranged(shape, [*range(len(picked)), *[None] * len(rest)]).node
        stride = array.load.strides[axis]
        if isinstance(node, Position):
            strides = tuple(own + step * stride for own, step in zip(load.strides, node.strides, strict=True))
            load = dataclasses.replace(load, offset=load.offset + node.offset * stride, strides=strides)
            continue
        if stride != 1:
            node = _int64(ops.multiply, node, Array.of_size(stride).repeated(shape).node)
        load = dataclasses.replace(
            load, gathered=node if load.gathered is None else _int64(ops.add, load.gathered, node)
        )
    return Array(shape, load)


@lowers(ops.gather)
def lower_gather(cx: Lowering, op: ir.Op) -> Array:
    return gathered(cx, op, cx.stored(op.operands[0]))


@lowers(ops.flatnonzero)
def lower_flatnonzero(cx: Lowering, op: ir.Op) -> Array | None:
    if op.operands[0].dtype.kind != "b":
        return None
    b, mask = cx.b, cx.contiguous(op.operands[0])
    cx.flush()
    start, size = cx.address(mask), evaluate(b, mask.size)
    count = cx.facts.unknown(scans.count_true(b, start, size), 0, LARGEST_SIZE, upper=(mask.size,))
    result = cx.allocate((count,), ir.INDEX.dtype)
    scans.list_true(b, start, size, result.load.pointer, evaluate(b, count))
    cx.frame.charge(size)
    return result
