"""The arrays that the program's values stand for, and the moves that put them into memory.

A buffer may be overwritten once no live value but the one being replaced reads it. Other readers are
first given copies of their own, which they would sooner or later have needed anyway.
"""

from __future__ import annotations

from collections.abc import Callable, Collection

from dy2st.runtime import ir
from dy2st.runtime.backends.native.arrays import Array, Buffer, DType, Order, Position, Uniform
from dy2st.runtime.backends.native.facts import Facts, negate
from dy2st.runtime.backends.native.frame import Frame, MakeError
from dy2st.runtime.backends.native.kernels.elementwise import Lanes
from dy2st.runtime.backends.native.llvm import F64, Condition, Value
from dy2st.runtime.backends.native.memory import Memory
from dy2st.runtime.backends.native.nests.points import Point
from dy2st.runtime.backends.native.nests.queue import Queue
from dy2st.runtime.backends.native.nests.schedule import Scheduler
from dy2st.runtime.backends.native.nests.statements import Stage, Statement
from dy2st.runtime.backends.native.sizes import (
    HIGHEST,
    LARGEST_SIZE,
    Size,
    Sizes,
    evaluate,
    interval,
    product,
)


class Workspace:
    def __init__(self, frame: Frame) -> None:
        self.b, self.frame = frame.b, frame
        self.facts = Facts(self.b)
        self.memory = Memory(frame, self._is_in_use)
        self.scheduler = Scheduler(frame, self.facts)
        self.queue = Queue(self.scheduler, self._will_be_read)
        # The line to blame for an error.
        self.position: ir.Position | None = None
        # The values that the current block may drop or move: its own, and those that die inside it.
        self.local: dict[ir.Value, None] = {}
        # The local values that the current op is the last to use.
        self.dying: Collection[ir.Value] = ()
        # The buffers that the current op needs, whether or not a value names them.
        self.held: set[Buffer] = set()
        # The buffers that the caller sees, even after an error.
        self.visible: set[Buffer] = set()
        # The order in memory of the values that are not stored in C order.
        self.orders: dict[ir.Value, Order] = {}
        self._arrays: dict[ir.Value, Array] = {}

    # Values

    def array(self, value: ir.Value) -> Array:
        return self._arrays[value]

    def bind(self, value: ir.Value, array: Array) -> None:
        if value in self._arrays:
            self._unbind(value)
        self._arrays[value] = array
        for buffer in array.node.buffers_read:
            buffer.users[value] = None

    def define(self, value: ir.Value, array: Array) -> None:
        self.bind(value, array)
        self.local[value] = None

    def holder(self, value: ir.Value) -> ir.Value:
        """A new local name for what `value` holds."""
        name = ir.Value(value.type)
        self.define(name, self.array(value))
        return name

    def drop(self, value: ir.Value) -> None:
        if value in self.local:
            del self.local[value]
            self._unbind(value)

    def _unbind(self, value: ir.Value) -> None:
        for buffer in self._arrays.pop(value).node.buffers_read:
            del buffer.users[value]
            self.memory.note_idle(buffer)

    def _is_in_use(self, buffer: Buffer) -> bool:
        return buffer in self.held or self.queue.uses(buffer)

    # Scalars

    def is_ready(self, array: Array) -> bool:
        """Whether all that `array` reads has been written."""
        return not self.queue.writes_any_of(array.node.buffers_read)

    def in_register(self, array: Array) -> Array:
        """Evaluate an array without axes."""
        if isinstance(array.node, Position) or (
            isinstance(array.node, Uniform) and array.dtype != ir.INDEX.dtype
        ):
            return array
        if not self.is_ready(array):
            self.flush()
        return self.scalar_array(Point(self.b).value(array.node), array.dtype)

    def scalar_array(self, lanes: Lanes, dtype: DType) -> Array:
        if dtype != ir.INDEX.dtype:
            return Array((), Uniform(dtype, lanes))
        assert isinstance(lanes, Value)
        return Array.of_size(self.facts.unknown(lanes if lanes.number is None else int(lanes.number)))

    def evaluated(self, value: ir.Value) -> Array:
        """The array of a value without axes, held in a register from now on."""
        return self._rebound(value, self.in_register(self.array(value)))

    def scalar(self, value: ir.Value) -> Lanes:
        return Point(self.b).value(self.evaluated(value).node)

    def size(self, value: ir.Value) -> Size:
        """An int64 scalar."""
        return self.size_in(self.evaluated(value))

    def size_in(self, scalar: Array) -> Size:
        node = self.in_register(scalar).node
        assert isinstance(node, Position)
        return node.offset

    def condition(self, value: ir.Value) -> Condition:
        truth = self.scalar(value)
        assert isinstance(truth, Value)
        return truth if truth.number is None else bool(truth.number)

    def learn(self, test: Array, truth: bool) -> None:
        """From here on this bool scalar is known."""
        node = test.node
        if isinstance(node, Uniform):
            for size in node.if_true if truth else node.if_false:
                self.facts.assume(size)

    # Memory

    def allocate(
        self, shape: Sizes, dtype: DType, *, on_heap: bool = False, order: Order | None = None
    ) -> Array:
        """A new array. It lasts while a value holds it, and at least until the op ends."""
        self.require_room(shape, dtype)
        axes = order or range(len(shape))
        array = self.memory.allocate(tuple(shape[axis] for axis in axes), dtype, on_heap=on_heap)
        self.held.update(array.load.buffers)
        return array.arranged(shape, [axes.index(axis) for axis in range(len(shape))])

    def copy(self, array: Array, *, on_heap: bool = False, order: Order | None = None) -> Array:
        target = self.allocate(array.shape, array.dtype, on_heap=on_heap, order=order)
        self.assign(target, array)
        return target

    def stored(self, value: ir.Value) -> Array:
        """The value as a strided view of memory. Ask for this before taking `array(value)`."""
        array = self.array(value)
        return array if array.is_stored else self._materialize(value, order=self.orders.get(value))

    def contiguous(self, value: ir.Value) -> Array:
        return self.array(value) if self.array(value).is_contiguous else self._materialize(value)

    def address(self, array: Array) -> Value:
        """Where the first element of a stored array lies."""
        return array.load.address(self.b)

    def _rebound(self, value: ir.Value, array: Array) -> Array:
        if value in self.local and array is not self.array(value):
            self.bind(value, array)
        return array

    def _materialize(self, value: ir.Value, *, on_heap: bool = False, order: Order | None = None) -> Array:
        """Store a value, if possible over an operand that nothing else needs."""
        array = self.array(value)
        for load in array.node.loads if value in self.local else ():
            target = Array(array.shape, load)
            buffer = target.transposed(order).own_buffer
            if buffer is None or len(buffer.users) > 1 or load.dtype != array.dtype:
                continue
            is_read_once = all(other == load or buffer not in other.buffers for other in array.node.loads)
            if is_read_once and not (on_heap and buffer.slot is None):
                self.assign(target, array)
                return self._rebound(value, target)
        return self._rebound(value, self.copy(array, on_heap=on_heap, order=order))

    def claim(self, value: ir.Value, *, on_heap: bool = False, sparing: Collection[ir.Value] = ()) -> Array:
        """The value in a buffer that may be overwritten. Only values in `sparing` still read that."""
        array = self.array(value)
        if value not in self.dying:
            return self.copy(array, on_heap=on_heap)
        buffer = array.own_buffer
        if (
            buffer is None
            or (on_heap and buffer.slot is None)
            or not buffer.users.keys() <= self.local.keys()
        ):
            return self._materialize(value, on_heap=on_heap)
        self.evacuate(buffer, sparing=[value, *sparing])
        return array

    def evacuate(self, buffer: Buffer, *, sparing: Collection[ir.Value] = ()) -> None:
        """Give the values that read `buffer` copies of their own."""
        for user in [user for user in buffer.users if user not in sparing and user in self.local]:
            array = self.array(user)
            if not array.shape:
                self.evaluated(user)
            elif array.is_stored or len(buffer.users) == 1:
                self.bind(user, self.copy(array, order=self.orders.get(user)))
            else:
                self._materialize(user, order=self.orders.get(user))

    # Work

    def assign(self, target: Array, source: Array, *, is_ordered: bool = False) -> None:
        """Store `source`, of the same shape, at each element of the view `target`."""
        self.queue.submit(Stage(target.shape, (Statement(source.node, target.load, is_ordered=is_ordered),)))

    def flush(self) -> None:
        """Write all the nests that are waiting."""
        self.queue.flush()

    def flush_visible(self) -> None:
        """Make the writes that the caller must see if what follows raises."""
        if self.queue.writes_any_of(self.visible):
            self.flush()

    def _will_be_read(self, buffer: Buffer) -> bool:
        return bool(buffer.users) or buffer in self.held or not buffer.is_owned

    def run_kernel(self, work: Size, write: Callable[[], None]) -> None:
        """Write code that works on stored arrays, takes about `work` instructions, and cannot fail."""
        self.flush()
        self.scheduler.run(work, write)

    # Errors

    def fail_unless(self, condition: Condition, make_error: MakeError, *details: Size) -> None:
        """`make_error` gets the values that `details` have at run time."""
        if condition is True:
            return
        self.flush_visible()
        with self.b.if_(negate(condition), likely=False):
            self.frame.throw(make_error, [evaluate(self.b, detail) for detail in details], self.position)

    def require_room(self, shape: Sizes, dtype: DType, most: int = LARGEST_SIZE) -> None:
        """Refuse a shape of more than `most` elements, before its size can overflow."""
        if interval(product([max(interval(size)[1], 1) for size in shape]))[1] <= most:
            return

        def too_large(*sizes: int) -> Exception:
            if interval(product([max(size, 1) for size in sizes]))[1] * dtype.itemsize > HIGHEST:
                return ValueError(f"array is too big: shape {sizes}, data type {dtype}")
            return MemoryError(f"Unable to allocate an array with shape {sizes} and data type {dtype}")

        def check() -> None:
            b, total = self.b, self.b.const(F64, 1)
            for size in shape:
                total *= b.convert(b.intrinsic("smax", self.facts.value(size), 1), F64)
            self.fail_unless(total <= most, too_large, *shape)

        self.facts.once(("room", shape, most), check)
