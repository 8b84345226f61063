"""From a program to a builtin function that runs it."""

from __future__ import annotations

import sys
import sysconfig
from collections.abc import Callable
from typing import Any

from dy2st.runtime import ir
from dy2st.runtime.backends.executable import BackendUnavailable, Executable
from dy2st.runtime.backends.native import boundary
from dy2st.runtime.backends.native.arrays import carrier
from dy2st.runtime.backends.native.entry import generate
from dy2st.runtime.backends.native.kernels.elementwise import is_supported
from dy2st.runtime.backends.native.llvm import load
from dy2st.runtime.backends.native.preparation import prepare
from dy2st.runtime.backends.native.support.objects import HEADER_WORDS
from dy2st.runtime.backends.numpy.boundary import input_check
from dy2st.runtime.passes import outside_states


def build_executable(program: ir.Program) -> Executable:
    _require_known_interpreter()
    _require_numbers(program)
    prepare(program)
    generated = generate(program)
    run = generated.as_builtin(load(generated.module))
    if any(isinstance(value.type, ir.ListType) for value in program.inputs + program.outputs):
        run = _with_lists(run, program)
    return Executable(run, program, generated.numpy_ops, generated.module.text())


def _require_known_interpreter() -> None:
    """Generated code reads the fields of Python's objects, and counts on the GIL."""
    is_usual = sys.implementation.name == "cpython" and object.__basicsize__ == HEADER_WORDS * 8
    if not is_usual or sysconfig.get_config_var("Py_GIL_DISABLED"):
        raise BackendUnavailable("it needs a 64-bit CPython that has the GIL")
    if sys.platform == "win32" or sys.byteorder != "little":
        raise BackendUnavailable("it needs a little-endian POSIX system")


def _require_numbers(program: ir.Program) -> None:
    """Capture makes no other dtypes, but a program built by hand may have them."""
    values = [value for op in program.block.walk() for value in op.operands + op.results]
    values += [value for op in program.block.walk() for block in op.blocks for value in block.yields]
    for type in {value.type for value in values + program.inputs + program.outputs}:
        dtype = type.dtype if isinstance(type, ir.ArrayType) else type.item.dtype
        if not is_supported(carrier(dtype)):
            raise BackendUnavailable(f"it cannot hold values of dtype {dtype}")


def _with_lists(run: Callable[..., Any], program: ir.Program) -> Callable[..., Any]:
    accepts = input_check(program.inputs, outside_states(program))
    input_types = [value.type for value in program.inputs]
    output_types = [value.type for value in program.outputs]

    def run_with_lists(*inputs: Any) -> Any:
        if not accepts(inputs):
            return NotImplemented
        packed = [
            boundary.to_array(given, type) if isinstance(type, ir.ListType) else given
            for given, type in zip(inputs, input_types, strict=True)
        ]
        outputs = run(*packed)
        return (
            outputs if outputs is NotImplemented else tuple(map(boundary.from_array, outputs, output_types))
        )

    return run_with_lists
