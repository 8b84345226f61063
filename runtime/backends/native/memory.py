"""Give arrays their memory: the stack for tiny ones, and otherwise a slot that holds a heap block.

Which slot an array uses is settled while compiling. A slot keeps its block from one trip of a loop to the
next, so loops allocate only while their arrays still grow, and one routine frees all on any exit.
"""

from __future__ import annotations

from collections.abc import Callable

from dy2st.runtime.backends.native.arrays import Array, Buffer, DType
from dy2st.runtime.backends.native.frame import Frame
from dy2st.runtime.backends.native.llvm import I8, I64, PTR, Value
from dy2st.runtime.backends.native.sizes import Size, Sizes, evaluate, product
from dy2st.runtime.backends.native.support import blocks
from dy2st.runtime.ir import ArrayType

# LLVM can keep arrays of up to this many bytes in registers.
TINY_BYTES = 512
_STACK_BYTES = 64 << 10
# Outside loops, a block of this size is given up as soon as its array dies.
_LARGE_BYTES = 256 << 10


def is_tiny(size: Size) -> bool:
    return isinstance(size, int) and size <= TINY_BYTES


def holds_tiny_arrays(type: ArrayType) -> bool:
    return type.size is not None and is_tiny(type.size * type.dtype.itemsize)


class Memory:
    def __init__(self, frame: Frame, is_in_use: Callable[[Buffer], bool]) -> None:
        self.b, self._frame, self._is_in_use = frame.b, frame, is_in_use
        self.is_in_loop = False
        self._slots, self._size_slots = self.b.late_table()
        # For each slot, the most bytes asked of it since it was emptied; None if that is not known.
        self._filled: dict[Buffer, int | None] = {}
        self._idle: dict[Buffer, None] = {}
        self._stack_left = _STACK_BYTES

    def slot(self, buffer: Buffer) -> Value:
        assert buffer.slot is not None
        return self.b.offset(self._slots, I64, buffer.slot * blocks.SLOT_WORDS)

    def growing_slot(self, buffer: Buffer) -> Value:
        """The slot, for code that will put a larger block into it."""
        self._filled[buffer] = None
        return self.slot(buffer)

    def note_idle(self, buffer: Buffer) -> None:
        """`buffer` may have lost its last user."""
        if buffer.slot is not None:
            self._idle[buffer] = None

    def allocate(self, shape: Sizes, dtype: DType, *, on_heap: bool = False) -> Array:
        size = product(shape) * dtype.itemsize
        if not on_heap and isinstance(size, int) and size <= min(TINY_BYTES, self._stack_left):
            return self.on_stack(shape, dtype)
        buffer = self.free_slot(size)
        return Array.at(self.reserve(buffer, size), buffer, shape, dtype)

    def on_stack(self, shape: Sizes, dtype: DType) -> Array:
        size = product(shape) * dtype.itemsize
        assert isinstance(size, int)
        self._stack_left -= size
        pointer = self.b.alloca(I8, max(size, 2), align=64 if size >= 64 else 16)
        return Array.at(pointer, Buffer(is_owned=True), shape, dtype)

    def free_slot(self, size: Size) -> Buffer:
        """A slot that nothing uses, if possible one that has held about this many bytes."""
        wanted = max(size, 1) if isinstance(size, int) else None

        def misfit(buffer: Buffer) -> float:
            filled = self._filled[buffer]
            if filled == wanted or filled == 0:
                return 1 if filled == wanted else 3
            return max(filled / wanted, wanted / filled) if filled and wanted else 4

        best = min(self._free_slots(), key=misfit, default=None)
        if best is None or misfit(best) > 3:
            best = Buffer(is_owned=True, slot=len(self._filled))
        filled = self._filled.get(best, 0)
        self._filled[best] = None if wanted is None or filled is None else max(wanted, filled)
        self.note_idle(best)
        return best

    def lasting_slot(self) -> Value:
        """A new slot, which starts empty and is left alone until the call ends."""
        buffer = Buffer(is_owned=True, slot=len(self._filled))
        return self.growing_slot(buffer)

    def _free_slots(self) -> list[Buffer]:
        self._idle = {buffer: None for buffer in self._idle if not buffer.users}
        return [buffer for buffer in self._idle if not self._is_in_use(buffer)]

    def reserve(self, buffer: Buffer, size: Size, kept: Size = 0) -> Value:
        """Make the slot hold `size` bytes, of which the first `kept` stay as they are."""
        b, needed = self.b, evaluate(self.b, size)
        slot = self.slot(buffer) if kept == 0 else self.growing_slot(buffer)
        if not self.is_in_loop:
            return self._frame.checked(blocks.reserve(b, slot, needed, evaluate(b, kept)))
        with b.if_(b.load(I64, slot, 1) < b.max(needed, 1), likely=False):
            self._frame.checked(blocks.reserve(b, slot, needed, evaluate(b, kept)))
        return b.load(PTR, slot)

    def swap(self, first: Buffer, second: Buffer) -> None:
        if first is second:
            return
        pair, slots = I64.vector(blocks.SLOT_WORDS), (self.slot(first), self.slot(second))
        contents = [self.b.load(pair, slot) for slot in slots]
        for slot, content in zip(slots, reversed(contents), strict=True):
            self.b.store(content, slot)

    def release_large(self) -> None:
        for buffer in self._free_slots():
            filled = self._filled[buffer]
            if filled is None or filled >= _LARGE_BYTES:
                blocks.release_slots(self.b, self.slot(buffer), 1)
                self._filled[buffer] = 0

    def release_all(self) -> None:
        """Write the last use of the slots."""
        self._size_slots(len(self._filled) * blocks.SLOT_WORDS)
        if self._filled:
            blocks.release_slots(self.b, self._slots, len(self._filled))
