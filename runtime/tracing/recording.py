"""What happens when a primitive is applied while a program is being recorded."""

import itertools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from dy2st.runtime import ops
from dy2st.runtime.ir import ArrayType, Op, Position, Program, Value, constant
from dy2st.runtime.ops.primitive import Array, Primitive, recorder
from dy2st.runtime.tracing.array import TracedArray, lift, wrap
from dy2st.runtime.tracing.layout import result_layout
from dy2st.runtime.tracing.scope import Scope, value_of
from dy2st.runtime.tracing.storage import C_ORDER, Storage

# Ops on constants run at once, unless the result is large enough to be worth computing in the program.
LARGEST_FOLDED_SIZE = 256


class Recording:
    """One program under construction. Record into it with `with recording.root.entered():`."""

    def __init__(
        self, program: Program | None = None, locate: Callable[[], Position | None] = lambda: None
    ) -> None:
        self.program = program or Program()
        self.locate = locate
        # A program that is built by hand shows every op on arrays, even on constant ones.
        self.folds_arrays = True
        # Whether an op that NumPy would warn about stays in the program, even if it could be folded.
        self.keeps_float_errors = False
        self.root = Scope(None, self, self.program.block)
        self._identities = itertools.count(1)
        # Inputs that every run must be given this same real array for.
        self.bound: dict[Value, np.ndarray[Any, Any]] = {}
        self._traced_bound: dict[int, TracedArray] = {}
        # What autograd knows of the Tensors in this recording, once there are any.
        self.gradients: Any = None
        self.spoiled: list[Storage] = []
        # Whether anything has depended on which storages are linked.
        self.links_mattered = False
        # How often it has been asked whether arrays are the same, or share memory.
        self.sharing_questions = 0

    def ask_about_sharing(self) -> None:
        self.links_mattered = True
        self.sharing_questions += 1

    def unspoil(self, kept: int) -> None:
        """Forget the later entries of `spoiled`, when the writes behind them have been dropped."""
        while len(self.spoiled) > kept:
            self.spoiled.pop().stale = None

    def bind(self, array: np.ndarray[Any, Any], name: str) -> TracedArray:
        """A long-lived C-ordered array, such as the random state, as an input that the program may write."""
        if id(array) not in self._traced_bound:
            value = self.program.block.add_argument(ArrayType(array.shape, array.dtype), name)
            self.bound[value] = array
            self._traced_bound[id(array)] = TracedArray(Storage(value, self.root, outside=True))
        return self._traced_bound[id(array)]

    def fresh_identity(self) -> Value:
        return constant(next(self._identities) << 32, np.int64)

    def apply(
        self, scope: Scope, primitive: Primitive, operands: Sequence[Array], attrs: dict[str, Any]
    ) -> Any:
        given = operands
        if primitive.prepare is not None:
            operands = primitive.prepare(*operands, **attrs)
        if primitive.is_view:
            return lift(operands[0]).viewed(primitive, [value_of(x) for x in operands[1:]], attrs)
        values = [value_of(operand) for operand in operands]
        if self.folds_arrays or all(getattr(x, "is_scalar", True) for x in operands):
            results = self.evaluate(scope, primitive, values, attrs)
        else:
            results = scope.emit(primitive, values, attrs).results
        wrapped = []
        for result in results:
            has_layout = isinstance(result.type, ArrayType) and result.ndim > 1
            layout = result_layout(primitive, given, attrs) if has_layout else C_ORDER
            wrapped.append(wrap(result, as_array=primitive.keeps_0d, layout=layout))
        return wrapped if primitive.multiple_results else wrapped[0]

    def evaluate(
        self, scope: Scope, primitive: Primitive, operands: list[Value], attrs: dict[str, Any]
    ) -> list[Value]:
        """Emit an op, or run it now if its operands are constants."""
        if primitive is ops.reroute and operands[0] is operands[1]:
            return operands[:1]
        if primitive is ops.check:
            holds = operands[0].constant
            if holds is not None:
                return list(primitive.kernel(holds, **attrs))
        op = scope.emit(primitive, operands, attrs)
        if not _can_fold(op):
            return op.results
        scope.block.ops.pop()
        token = recorder.set(None)
        try:
            with np.errstate(all="raise" if self.keeps_float_errors else "ignore", under="ignore"):
                folded = primitive.kernel(*(operand.constant for operand in operands), **attrs)
        except FloatingPointError:
            scope.block.ops.append(op)
            return op.results
        finally:
            recorder.reset(token)
        return [constant(result) for result in (folded if primitive.multiple_results else [folded])]


def _can_fold(op: Op) -> bool:
    if any(operand.constant is None for operand in op.operands) or op.primitive is ops.host:
        return False
    types = [result.type for result in op.results]
    small = all(isinstance(type, ArrayType) and (type.size or 0) <= LARGEST_FOLDED_SIZE for type in types)
    return small and not op.has_effect()
