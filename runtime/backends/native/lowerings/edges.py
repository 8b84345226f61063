"""What `if` and `while` share: values that cross from one block into another."""

from __future__ import annotations

from collections.abc import Collection, Iterable

from dy2st.runtime import ir, ops
from dy2st.runtime.backends.native.arrays import Array, DType, carrier
from dy2st.runtime.backends.native.kernels import lanes
from dy2st.runtime.backends.native.llvm import Builder, Variable
from dy2st.runtime.backends.native.lowering import Lowering
from dy2st.runtime.backends.native.nests.points import Point
from dy2st.runtime.backends.native.sizes import evaluate


class ScalarVariable:
    def __init__(self, b: Builder, dtype: DType) -> None:
        self._b, self._dtype = b, dtype
        self._parts = [Variable(b, lanes.part_type(carrier(dtype))) for _ in range(1 + (dtype.kind == "c"))]

    def set(self, scalar: Array) -> None:
        for variable, part in zip(self._parts, lanes.parts(Point(self._b).value(scalar.node)), strict=True):
            variable.set(part)

    def get(self) -> lanes.Lanes:
        return lanes.from_parts(*(variable.get() for variable in self._parts))


def copy_contents(cx: Lowering, target: Array, source: Array) -> None:
    size = evaluate(cx.b, target.size * target.dtype.itemsize)
    cx.b.copy_bytes(target.load.pointer, source.load.pointer, size)


def detach_readers_of_inputs(cx: Lowering, op: ir.Op, sparing: Collection[ir.Value] = ()) -> None:
    """Values from before `op` must not see what it writes to the caller's arrays."""
    writes: Iterable[ir.Op] = op.walk() if cx.outside else ()
    for write in writes:
        if (
            write.primitive is ops.update
            and write.attrs.get("outside")
            and (array := cx.pinned(write.result))
        ):
            cx.evacuate(array.load.buffers[0], sparing=sparing)
