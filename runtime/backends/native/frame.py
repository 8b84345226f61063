"""What one call of a program holds besides arrays, and how it fails or is interrupted."""

from __future__ import annotations

import struct
from collections.abc import Callable, Sequence
from typing import NoReturn

from dy2st.runtime.backends.native.builder import ProgramBuilder
from dy2st.runtime.backends.native.llvm import I64, PTR, Condition, Index, Value
from dy2st.runtime.backends.native.support import objects
from dy2st.runtime.ir import Position

# Makes an exception from some of the program's integers.
MakeError = Callable[..., BaseException]

# Loops count their work down from here, roughly in instructions, and then look for Ctrl-C.
_WORK_BETWEEN_POLLS = 1 << 23


def note_position(error: BaseException, position: Position | None) -> None:
    error.dy2st_position = position  # type: ignore[attr-defined]


class Frame:
    def __init__(self, builder: ProgramBuilder, known: Value) -> None:
        self.b = b = builder
        # The Python objects that the code refers to. At run time `known` is a tuple that begins with them.
        self.objects: list[object] = []
        self.known = known
        self._places: dict[int, int] = {}
        # Where code goes once an exception is set.
        self.failure = b.label("failure")
        # The one reference that the call owns: the tuple that is being filled or read.
        self.held_tuple = b.variable(b.const(PTR, 0))
        self._details, self._size_details = b.late_table()
        self._most_details = 0
        # How many places in the code count work.
        self.charges = 0
        self._work_left = b.variable(_WORK_BETWEEN_POLLS)
        self._last_turn = b.alloca(I64)
        b.store(b.const(I64, 0), self._last_turn)

    def place_of(self, instance: object) -> int:
        if id(instance) not in self._places:
            self._places[id(instance)] = len(self.objects)
            self.objects.append(instance)
        return self._places[id(instance)]

    def object(self, instance: object) -> Value:
        return objects.tuple_item(self.b, self.known, self.place_of(instance))

    def integers(self, numbers: Sequence[Index]) -> Value:
        """The address of these int64 values, good until the next call of this method."""
        self._most_details = max(self._most_details, len(numbers))
        for place, number in enumerate(numbers):
            self.b.store(self.b.coerce(number, I64), self._details, place)
        return self._details

    def finish(self) -> None:
        self._size_details(self._most_details)

    # Failing

    def leave_if(self, failed: Condition) -> None:
        """`failed` says that an exception has been set."""
        going_on = self.b.label("ok")
        self.b.branch(failed, self.failure, going_on, likely=False)
        self.b.place(going_on)

    def checked(self, pointer: Value) -> Value:
        self.leave_if(pointer.eq(0))
        return pointer

    def throw(self, make_error: MakeError, details: Sequence[Index], position: Position | None) -> None:
        def raiser(packed: bytes) -> NoReturn:
            error = make_error(*struct.unpack(f"{len(packed) // 8}q", packed))
            note_position(error, position)
            try:
                raise error
            finally:
                del error  # its traceback holds this frame

        objects.raise_error(self.b, self.object(raiser), self.integers(details), len(details))
        self.b.jump(self.failure)

    # Staying interruptible

    def charge(self, work: Index) -> None:
        self.charges += 1
        self._work_left.set(self._work_left.get() - work)

    def poll(self) -> None:
        with self.b.if_(self._work_left.get() < 0, likely=False):
            self.leave_if(objects.is_interrupted(self.b, self._last_turn).ne(0))
            self._work_left.set(_WORK_BETWEEN_POLLS)
