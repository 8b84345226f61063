"""From a simplified program to machine code."""

from __future__ import annotations

from dy2st.runtime import ir
from dy2st.runtime.backends.executable import BackendUnavailable
from dy2st.runtime.backends.native.arrays import carrier
from dy2st.runtime.backends.native.compiled import Compiled
from dy2st.runtime.backends.native.entry import Generated, generate
from dy2st.runtime.backends.native.kernels.elementwise import is_supported
from dy2st.runtime.backends.native.llvm import load
from dy2st.runtime.backends.native.preparation import prepare
from dy2st.runtime.passes import outside_states


def lower(program: ir.Program) -> Generated:
    """Changes `program` into the form that is compiled."""
    _require_numbers(program)
    prepare(program)
    return generate(program)


def build(program: ir.Program, generated: Generated) -> Compiled:
    lists = None
    if any(isinstance(value.type, ir.ListType) for value in program.inputs + program.outputs):
        states = outside_states(program)
        written = [place for place, value in enumerate(program.inputs) if value in states]
        lists = [value.type for value in program.inputs], written, [value.type for value in program.outputs]
    return Compiled(load(generated.module), generated.objects, lists)


def _require_numbers(program: ir.Program) -> None:
    """Capture makes no other dtypes, but a program built by hand may have them."""
    values = [value for op in program.block.walk() for value in op.operands + op.results]
    values += [value for op in program.block.walk() for block in op.blocks for value in block.yields]
    for type in {value.type for value in values + program.inputs + program.outputs}:
        dtype = type.dtype if isinstance(type, ir.ArrayType) else type.item.dtype
        if not is_supported(carrier(dtype)):
            raise BackendUnavailable(f"it cannot hold values of dtype {dtype}")
