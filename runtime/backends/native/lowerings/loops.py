"""`while`: scalars are carried in registers, and each array in a buffer of its own.

A loop is first written on the guesses that its arrays keep their sizes and that its positions stay in
range. A guess that the body does not bear out is dropped, and the loop is written again.
"""

from __future__ import annotations

from collections.abc import Sequence

from dy2st.runtime import ir, ops
from dy2st.runtime.backends.native.arrays import Array
from dy2st.runtime.backends.native.boundary import stored_type
from dy2st.runtime.backends.native.facts import Speculation, all_of
from dy2st.runtime.backends.native.llvm import BOOL, I64, Type, Value, Variable
from dy2st.runtime.backends.native.lowering import Lowering, lowers
from dy2st.runtime.backends.native.lowerings.edges import (
    ScalarVariable,
    copy_contents,
    detach_readers_of_inputs,
)
from dy2st.runtime.backends.native.lowerings.lists import conform
from dy2st.runtime.backends.native.sizes import LARGEST_SIZE, LOWEST, Size, evaluate, interval

# A loop of scalars looks for Ctrl-C only between runs of about this many ops, so that LLVM can vectorise it.
_OPS_BETWEEN_POLLS = 1 << 22
# Only an innermost loop of up to this many ops gets a second version, free of checks.
_LONGEST_VERSIONED = 200
# The guesses about a carried int64. Those about an array are the numbers of its axes.
_NEVER_NEGATIVE, _NOT_NEGATIVE_INSIDE, _NEVER_GROWS = "never negative", "not negative inside", "never grows"
_WIDE = Type.get("i", 128, 1)


class _CarriedScalar:
    def __init__(self, cx: Lowering, argument: ir.Value, holder: ir.Value, enter: Array) -> None:
        self._cx, self.argument = cx, argument
        self._variable = ScalarVariable(cx.b, argument.dtype)
        self._variable.set(cx.evaluated(holder))
        self._guesses: list[str] = []
        if argument in cx.usage.positions:
            self._first = cx.size(holder)
            guesses = [_NEVER_NEGATIVE, _NOT_NEGATIVE_INSIDE]
            guesses += [_NEVER_GROWS] if interval(self._first)[1] <= LARGEST_SIZE else []
            self._guesses = [guess for guess in guesses if self._is_borne_out(guess, self._first, enter)]

    def _is_borne_out(self, guess: str, size: Size, going: Array) -> bool:
        with self._cx.facts.scope():
            if guess == _NOT_NEGATIVE_INSIDE:
                self._cx.learn(going, True)
            return self._cx.facts.proves(self._first - size if guess == _NEVER_GROWS else size)

    def _holds(self, guess: str) -> bool:
        return guess in self._guesses and (self.argument, guess) not in self._cx.wrong_guesses

    def read(self, *, is_inside: bool) -> Array:
        value = self._variable.get()
        if not self._guesses:
            return self._cx.scalar_array(value, self.argument.dtype)
        assert isinstance(value, Value)
        is_counter = self._holds(_NOT_NEGATIVE_INSIDE if is_inside else _NEVER_NEGATIVE)
        upper = (self._first,) if self._holds(_NEVER_GROWS) else ()
        return Array.of_size(self._cx.facts.unknown(value, 0 if is_counter else LOWEST, upper=upper))

    def write(self, holder: ir.Value, again: Array) -> None:
        cx = self._cx
        self._variable.set(cx.evaluated(holder))
        for guess in filter(self._holds, self._guesses):
            if not self._is_borne_out(guess, cx.size(holder), again):
                cx.wrong_guesses.add((self.argument, guess))


class _CarriedArray:
    def __init__(self, cx: Lowering, argument: ir.Value, holder: ir.Value) -> None:
        self._cx, self.argument = cx, argument
        self._first = cx.claim(holder, on_heap=None in stored_type(argument.type).shape)
        (self.buffer,) = self._first.load.buffers
        self._pointer = cx.b.variable(self._first.load.pointer)
        self._sizes = [cx.b.variable(cx.facts.value(size)) for size in self._first.shape]
        if isinstance(argument.type, ir.ListType):
            cx.wrong_guesses.add((argument, 0))

    def read(self) -> Array:
        cx, shape = self._cx, list(self._first.shape)
        for axis, size in enumerate(self._sizes):
            if (self.argument, axis) in cx.wrong_guesses:
                shape[axis] = cx.facts.unknown(size.get(), 0, LARGEST_SIZE)
        pointer = self._first.load.pointer if self.buffer.slot is None else self._pointer.get()
        return Array.at(pointer, self.buffer, tuple(shape), self._first.dtype)

    def write(self, array: Array) -> None:
        cx = self._cx
        self._pointer.set(array.load.pointer)
        for axis, (size, first) in enumerate(zip(array.shape, self._first.shape, strict=True)):
            self._sizes[axis].set(cx.facts.value(size))
            if cx.facts.equal(size, first) is not True:
                cx.wrong_guesses.add((self.argument, axis))


def _hand_over(cx: Lowering, carried: Sequence[_CarriedArray], holders: Sequence[ir.Value]) -> None:
    """Move each claimed array into the buffer that carries it: by a swap of slots, or a tiny copy."""
    homes = {each.buffer for each in carried}
    arrays = [cx.array(holder) for holder in holders]
    for place, each in enumerate(carried):
        (buffer,) = arrays[place].load.buffers
        if each.buffer.slot is None and buffer is not each.buffer and buffer in homes:
            arrays[place] = cx.copy(arrays[place])
    cx.flush()
    sources = [array.load.buffers[0] for array in arrays]
    for each, array, source in zip(carried, arrays, sources, strict=True):
        if each.buffer.slot is None and source is not each.buffer:
            copy_contents(cx, each.read(), array)
        each.write(array)
    for place, each in enumerate(carried):
        source = sources[place]
        if each.buffer.slot is not None and source is not each.buffer:
            cx.memory.swap(source, each.buffer)
            if each.buffer in sources:
                sources[sources.index(each.buffer)] = source
            sources[place] = each.buffer


@lowers(ops.while_op)
def lower_while(cx: Lowering, op: ir.Op) -> list[Array]:
    return _Loop(cx, op).write()


class _Loop:
    def __init__(self, cx: Lowering, op: ir.Op) -> None:
        self._cx, self._op = cx, op
        (self._body,) = op.blocks
        self._count, self._enter = cx.size(op.operands[0]), cx.evaluated(op.operands[1])
        self._going = cx.b.variable(cx.b.coerce(cx.condition(op.operands[1]), BOOL))
        self._trip = cx.b.variable(0)
        inner = list(self._body.walk())
        self._op_count = len(inner) + 1
        self._is_innermost = all(each.primitive is not ops.while_op for each in inner)
        self._scalars: list[_CarriedScalar] = []
        self._arrays: list[_CarriedArray] = []
        self._take_operands()

    def _take_operands(self) -> None:
        cx, outer = self._cx, self._cx.usage.liveness.outer[self._body]
        for value in outer:
            if value in cx.local:
                cx.for_repeated_use(value)
        slots = [slot for slot in ops.loop_slots(self._op) if not cx.pinned(slot.argument)]
        holders = [cx.holder(slot.initial) for slot in slots]
        for value in cx.dying:
            if value not in cx.usage.liveness.last_use[self._body]:
                cx.drop(value)
        dying, cx.dying = cx.dying, set(holders)
        for slot, holder in zip(slots, holders, strict=True):
            conform(cx, holder, slot.argument.type)
        for slot, holder in zip(slots, holders, strict=True):
            if cx.array(holder).shape:
                self._arrays.append(_CarriedArray(cx, slot.argument, holder))
            else:
                self._scalars.append(_CarriedScalar(cx, slot.argument, holder, self._enter))
        detach_readers_of_inputs(cx, self._op)
        cx.flush()
        for holder in holders:
            cx.drop(holder)
        cx.dying = dying

    def write(self) -> list[Array]:
        cx, b = self._cx, self._cx.b
        choose, done = b.label("choose"), b.label("done")
        b.jump(choose)
        first_line, outer = b.line_count, (cx.scheduler.loop_start, cx.memory.is_in_loop)
        cx.scheduler.loop_start, cx.memory.is_in_loop = cx.facts.atom_count, True
        is_versioned = (
            self._is_innermost and self._op_count <= _LONGEST_VERSIONED and self._count != ops.UNBOUNDED
        )
        while True:
            guesses = self._wrong_guess_count()
            speculation = Speculation(cx.facts.atom_count)
            fast = self._write_version(done, speculation if is_versioned else None)
            if guesses == self._wrong_guess_count():
                checked = self._write_version(done, None) if speculation.claims else fast
                if guesses == self._wrong_guess_count():
                    break
            b.erase_from(first_line)
        cx.scheduler.loop_start, cx.memory.is_in_loop = outer
        b.place(choose)
        claims = all_of(evaluate(b, claim, _WIDE) >= 0 for claim in speculation.claims)
        b.branch(claims, fast, checked, likely=True)
        b.place(done)
        return list(self._read_carried(is_inside=False).values())

    def _wrong_guess_count(self) -> int:
        own = set(self._body.arguments)
        return sum(argument in own for argument, _ in self._cx.wrong_guesses)

    def _read_carried(self, *, is_inside: bool) -> dict[ir.Value, Array]:
        found = {each.argument: each.read() for each in self._arrays}
        found |= {each.argument: each.read(is_inside=is_inside) for each in self._scalars}
        return {
            argument: self._cx.pinned(argument) or found[argument] for argument in self._body.arguments[1:]
        }

    def _write_version(self, done: str, speculation: Speculation | None) -> str:
        """Write the whole loop, which leaves to `done`. Gives the label at which it starts."""
        cx, b, frame = self._cx, self._cx.b, self._cx.frame
        start, head, counting, body, leave = map(b.label, ("start", "head", "counting", "body", "leave"))
        limit = Variable(b, I64)
        b.place(head)
        b.branch(self._going.get(), counting, leave)
        b.place(counting)
        b.branch(self._trip.get() < limit.get(), body, leave)
        b.place(body)
        charges = frame.charges
        with cx.facts.scope():
            cx.facts.speculation = speculation
            self._write_body()
            cx.facts.speculation = None
        polls_each_trip = frame.charges > charges
        if polls_each_trip:
            frame.charge(self._op_count)
            frame.poll()
        else:
            b.module.is_hand_tuned = False
        b.repeat(head, vectorize=not polls_each_trip and self._count != ops.UNBOUNDED)

        run = _OPS_BETWEEN_POLLS // self._op_count
        is_cut_up = not polls_each_trip and interval(self._count)[1] > run
        b.place(start)
        first, count = self._trip.get(), cx.facts.value(self._count)
        limit.set(b.min(first + run, count) if is_cut_up else count)
        b.jump(head)
        b.place(leave)
        if not polls_each_trip:
            frame.charge((self._trip.get() - first) * self._op_count)
        if is_cut_up:
            with b.if_((self._trip.get() < count) & self._going.get(), likely=False):
                frame.poll()
                b.jump(start)
        b.jump(done)
        return start

    def _write_body(self) -> None:
        cx, facts, trip = self._cx, self._cx.facts, self._trip.get()
        last: Size = facts.if_positive(self._count) - 1
        facts.assume(last)
        given = {self._body.arguments[0]: Array.of_size(facts.unknown(trip, 0, upper=(last,)))}
        with cx.block(self._body, given | self._read_carried(is_inside=True)) as (again, *updated):
            holders = dict(zip(self._body.arguments[1:], updated, strict=True))
            for argument, holder in holders.items():
                if cx.pinned(argument):
                    cx.drop(holder)
                else:
                    conform(cx, holder, argument.type)
            for each in self._arrays:  # first, so that they can share a pass with any reductions
                cx.claim(holders[each.argument], on_heap=each.buffer.slot is not None)
            self._going.set(cx.condition(again))
            for scalar in self._scalars:
                scalar.write(holders[scalar.argument], cx.array(again))
            _hand_over(cx, self._arrays, [holders[each.argument] for each in self._arrays])
        self._trip.set(trip + 1)
