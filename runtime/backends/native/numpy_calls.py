"""Run an op's NumPy kernel from inside native code. Every op without a lowering takes this way."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from dy2st.runtime import ir
from dy2st.runtime.backends.native import boundary
from dy2st.runtime.backends.native.arrays import Array
from dy2st.runtime.backends.native.boundary import to_array
from dy2st.runtime.backends.native.facts import all_of
from dy2st.runtime.backends.native.frame import note_position
from dy2st.runtime.backends.native.llvm import PTR, Condition, Value
from dy2st.runtime.backends.native.memory import holds_tiny_arrays
from dy2st.runtime.backends.native.sizes import evaluate
from dy2st.runtime.backends.native.support import objects
from dy2st.runtime.backends.native.workspace import Workspace

# A call counts as this much work, so that a loop of them looks for Ctrl-C often.
_CALL_WORK = 1 << 20


def _python_side(op: ir.Op) -> Callable[..., tuple[Any, ...]]:
    """Runs the kernel, and makes sure that native code gets the types it was compiled for."""
    kernel = np.errstate(all="ignore")(op.primitive.kernel)
    attributes, position, is_single = op.attrs, op.position, not op.primitive.multiple_results
    operand_types = [operand.type for operand in op.operands]
    result_types = [result.type for result in op.results]
    takes_lists = any(isinstance(type, ir.ListType) for type in operand_types)

    def call(*operands: Any) -> tuple[Any, ...]:
        try:
            given = map(boundary.from_array, operands, operand_types) if takes_lists else operands
            results = kernel(*given, **attributes)
            if is_single:
                return (to_array(results, result_types[0]),)
            if len(results) != len(result_types):
                raise TypeError(f"expected {len(result_types)} results, got {len(results)}")
            return tuple(map(to_array, results, result_types))
        except BaseException as error:
            note_position(error, position)
            raise

    return call


class NumpyCalls:
    def __init__(self, workspace: Workspace) -> None:
        self._cx = workspace
        # The ops that always go to NumPy.
        self.ops: dict[ir.Op, None] = {}

    def call(self, op: ir.Op) -> list[Array]:
        self.ops[op] = None
        return self._call(op, [None] * len(op.results))

    def call_if(self, condition: Condition, op: ir.Op, results: Sequence[Array]) -> None:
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
        returned = b.call_external("PyObject_CallObject", PTR, frame.object(_python_side(op)), arguments)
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
