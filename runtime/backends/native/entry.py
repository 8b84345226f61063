"""The one function of a compiled program: it takes Python's arguments and returns a tuple."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from dy2st.runtime import ir
from dy2st.runtime.backends.native import boundary
from dy2st.runtime.backends.native.arrays import Array, Buffer
from dy2st.runtime.backends.native.builder import ProgramBuilder
from dy2st.runtime.backends.native.compiled import BARE_OUTPUT, ENTRY_POINT
from dy2st.runtime.backends.native.frame import Frame
from dy2st.runtime.backends.native.layouts import lay_out
from dy2st.runtime.backends.native.llvm import I64, PTR, Target, Value
from dy2st.runtime.backends.native.llvm.module import Module
from dy2st.runtime.backends.native.lowering import Lowering
from dy2st.runtime.backends.native.lowerings import default_rule
from dy2st.runtime.backends.native.sizes import Size
from dy2st.runtime.backends.native.support import arguments, objects
from dy2st.runtime.records import dataclass


@dataclass
class Generated:
    module: Module
    # What the code expects to find in the tuple that is its first argument.
    objects: list[object]
    numpy_ops: list[ir.Op]


def generate(program: ir.Program, target: Target | None = None) -> Generated:
    b = ProgramBuilder(target)
    b.module.is_hand_tuned = True  # until a loop of scalars calls for all of LLVM's passes
    generated, layouts = Generated(b.module, [], []), lay_out(program)

    def write(known: Value, given: Value, count: Value) -> Value:
        cx = Lowering(Frame(b, known), program, layouts, default_rule)
        outputs = b.variable(b.const(PTR, 0))
        inputs = _read_inputs(cx, program, given, count & ~BARE_OUTPUT)
        _bind_constants(cx, program)
        with cx.block(program.block, inputs) as holders:
            outputs.set(_pack_outputs(cx, holders, (count & BARE_OUTPUT).ne(0)))
        leaving = b.label("leave")
        b.jump(leaving)
        b.place(cx.frame.failure)
        objects.discard(b, cx.frame.held_tuple.get())
        b.place(leaving)
        cx.memory.release_all()
        cx.frame.finish()
        generated.objects, generated.numpy_ops = cx.frame.objects, list(cx.numpy.ops)
        return outputs.get()

    b.define(ENTRY_POINT, PTR, [PTR, PTR, I64], write, export=True)
    return generated


def _read_inputs(cx: Lowering, program: ir.Program, given: Value, count: Value) -> dict[ir.Value, Array]:
    b, expected = cx.b, len(program.inputs)

    def wrong_count(found: int) -> Exception:
        return TypeError(f"the program takes {expected} inputs, but got {found}")

    def refuse_unless(answer: Value) -> None:
        with b.if_(answer.eq(0), likely=False):
            b.ret(objects.retain(b, cx.frame.object(NotImplemented)))

    def table(numbers: Sequence[Size]) -> Value:
        return b.data(np.array([*numbers, 0], np.int64).tobytes())

    cx.fail_unless(count.eq(expected), wrong_count, cx.facts.unknown(count))
    types = [boundary.stored_type(value.type) for value in program.inputs]
    written = [place for place, value in enumerate(program.inputs) if value in cx.usage.pinned]
    entries = [
        word
        for value, type in zip(program.inputs, types, strict=True)
        for word in arguments.describe(type, value in cx.usage.pinned, cx.frame.place_of)
    ]
    found = b.alloca(I64, max(expected, 1) * arguments.FOUND_WORDS)
    refuse_unless(arguments.read_arguments(b, given, expected, table(entries), cx.frame.known, found))
    if written:
        refuse_unless(arguments.are_apart(b, found, expected, table(written), len(written)))

    inputs = {}
    for place, (value, type) in enumerate(zip(program.inputs, types, strict=True)):
        if type.shape:
            inputs[value] = boundary.read_ndarray(cx, b.load(PTR, given, place), type)
        else:
            pointer = b.load(PTR, found, place * arguments.FOUND_WORDS)
            inputs[value] = Array.at(pointer, Buffer(is_owned=False), (), type.dtype)
        if value in cx.usage.pinned:
            cx.outside[value] = inputs[value]
            cx.visible.update(inputs[value].load.buffers)
    return inputs


def _bind_constants(cx: Lowering, program: ir.Program) -> None:
    used = [value for op in program.block.walk() for block in op.blocks for value in block.yields]
    used += [value for op in program.block.walk() for value in op.operands]
    for value in dict.fromkeys([*used, *program.outputs]):
        if value.constant is not None:
            cx.bind(value, boundary.constant_array(cx, value.constant))


def _pack_outputs(cx: Lowering, holders: Sequence[ir.Value], is_bare: Value) -> Value:
    """Results are computed in heap blocks, which their ndarrays then take over."""
    made_by_numpy: dict[Value, ir.Value] = {}
    for holder in holders:
        array = cx.array(holder)
        if array.ndarray is not None and array.load.buffers[-1].is_owned:
            made_by_numpy.setdefault(array.ndarray, holder)
    ready = {holder: ndarray for ndarray, holder in made_by_numpy.items()}
    computed = [holder for holder in holders if cx.array(holder).shape and holder not in ready]
    arrays = {holder: cx.claim(holder, on_heap=True) for holder in computed}
    cx.flush()

    def new_item(holder: ir.Value) -> Value:
        if holder in ready:
            return objects.retain(cx.b, ready[holder])
        if holder in arrays:
            return cx.frame.checked(boundary.new_ndarray(cx, arrays[holder], is_writeable=True))
        return cx.frame.checked(boundary.new_scalar(cx, holder))

    if len(holders) == 1:
        return _lone_output(cx, new_item(holders[0]), is_bare)
    outputs = boundary.new_tuple(cx, len(holders))
    for place, holder in enumerate(holders):
        objects.set_tuple_item(cx.b, outputs, place, new_item(holder))
    return outputs


def _lone_output(cx: Lowering, item: Value, is_bare: Value) -> Value:
    b, output = cx.b, cx.b.variable(item)
    with b.if_(~is_bare):
        cx.frame.held_tuple.set(item)  # so that it is freed on an error
        outputs = cx.frame.checked(b.call_external("PyTuple_New", PTR, b.const(I64, 1)))
        objects.set_tuple_item(b, outputs, 0, item)
        output.set(outputs)
    return output.get()
