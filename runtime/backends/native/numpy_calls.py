"""Run an op's NumPy kernel from inside native code. Every op without a lowering takes this way."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from dy2st.runtime import ir
from dy2st.runtime.backends.native import boundary
from dy2st.runtime.backends.native.arrays import Array
from dy2st.runtime.backends.native.facts import all_of
from dy2st.runtime.backends.native.llvm import PTR, Condition, Value
from dy2st.runtime.backends.native.memory import holds_tiny_arrays
from dy2st.runtime.backends.native.python_side import kernel_caller
from dy2st.runtime.backends.native.sizes import evaluate
from dy2st.runtime.backends.native.support import objects
from dy2st.runtime.backends.native.workspace import Workspace

# A call counts as this much work, so that a loop of them looks for Ctrl-C often.
_CALL_WORK = 1 << 20


class NumpyCalls:
    def __init__(self, workspace: Workspace) -> None:
        self._cx = workspace
        # The ops that always go to NumPy.
        self.ops: dict[ir.Op, None] = {}

    def call(self, op: ir.Op) -> list[Array]:
        self.ops[op] = None
        return self._call(op, [None] * len(op.results))

    def call_if(self, condition: Condition, op: ir.Op, results: Sequence[Array | None]) -> None:
        """For rare cases, such as a singular matrix: raise what NumPy raises, or overwrite `results`."""
        cx = self._cx
        for operand in op.operands:
            if operand.type == ir.ArrayType((), cx.array(operand).dtype):
                cx.evaluated(operand)
        cx.flush()
        with cx.b.if_(condition, likely=False), cx.facts.scope():
            self._call(op, results)

    def _call(self, op: ir.Op, targets: Sequence[Array | None]) -> list[Array]:
        cx = self._cx
        b, frame = cx.b, cx.frame
        makers = [self._prepare(operand) for operand in op.operands]
        cx.flush()
        arguments = boundary.new_tuple(cx, len(makers))
        for place, make in enumerate(makers):
            objects.set_tuple_item(b, arguments, place, frame.checked(make()))
        types = [[value.type for value in values] for values in (op.operands, op.results)]
        caller = kernel_caller(op.primitive, op.attrs, op.position, *types)
        returned = b.call_external("PyObject_CallObject", PTR, frame.object(caller), arguments)
        objects.discard(b, arguments)
        frame.held_tuple.set(returned)
        frame.checked(returned)
        results = []
        for place, result in enumerate(op.results):
            item = objects.tuple_item(b, returned, place)
            results.append(self._keep(item, boundary.stored_type(result.type), targets[place]))
        objects.discard(b, returned)
        frame.held_tuple.set(b.const(PTR, 0))
        frame.charge(_CALL_WORK)
        return results

    def _prepare(self, value: ir.Value) -> Callable[[], Value]:
        """Put an operand where NumPy can read it. The result writes the code that makes its object."""
        cx = self._cx
        array = cx.array(value)
        if not array.shape:
            cx.evaluated(value)
            return lambda: boundary.new_scalar(cx, value)
        if (ndarray := array.ndarray) is not None:
            return lambda: objects.retain(cx.b, ndarray)
        if array.own_buffer is None or array.own_buffer.slot is None:
            array = cx.copy(array, on_heap=True)
        return lambda: boundary.new_ndarray(cx, array, is_writeable=False)

    def _keep(self, item: Value, type: ir.ArrayType, target: Array | None) -> Array:
        """Take a result out of the tuple that the kernel returned."""
        cx = self._cx
        if target is None and not holds_tiny_arrays(type):
            holder = cx.memory.free_slot(0)
            cx.held.add(holder)
            kept = cx.frame.checked(objects.keep_ndarray(cx.b, cx.memory.growing_slot(holder), item))
            return boundary.read_ndarray(cx, kept, type, held_by=holder)
        borrowed = boundary.read_ndarray(cx, item, type)
        if target is None and not borrowed.shape:
            return cx.in_register(borrowed)
        target = target or cx.allocate(borrowed.shape, borrowed.dtype)
        fits = all_of(map(cx.facts.equal, target.shape, borrowed.shape))
        cx.fail_unless(fits, lambda: TypeError("NumPy gave a result of another shape"))
        size = evaluate(cx.b, target.size * target.dtype.itemsize)
        cx.b.copy_bytes(cx.address(target), borrowed.load.pointer, size)
        return target
