"""The reference back end: a program as straight Python source over NumPy."""

from typing import Any

import numpy as np

from dy2st.runtime import ops
from dy2st.runtime.backends.executable import Executable
from dy2st.runtime.backends.numpy.boundary import input_check, output_conversion
from dy2st.runtime.backends.numpy.statements import ModuleWriter
from dy2st.runtime.ir import Position, Program
from dy2st.runtime.passes import outside_states, plan_writes


def compile_numpy(program: Program) -> Executable:
    """Takes `program` over: the copies that its writes need are added to it."""
    plan_writes(program)
    states = outside_states(program)
    writer = ModuleWriter(program, states)
    source = "".join(f"{line.text}\n" for line in writer.lines)
    namespace = writer.expressions.namespace
    exec(compile(source, "<dy2st program>", "exec"), namespace)
    positions = [line.position for line in writer.lines]
    main = np.errstate(all="ignore")(namespace["program"])
    accepts = input_check(program.inputs, states)
    conversions = [output_conversion(value.type) for value in program.outputs]

    def run(*inputs: Any) -> Any:
        if not accepts(inputs):
            return NotImplemented
        try:
            outputs = main(*inputs)
        except BaseException as error:
            _note_position(error, namespace, positions)
            raise
        return tuple([convert(output) for convert, output in zip(conversions, outputs, strict=True)])

    numpy_ops = [op for op in program.block.walk() if not op.blocks and op.primitive is not ops.host]
    return Executable(run, program, numpy_ops, source)


def _note_position(error: BaseException, namespace: dict[str, Any], positions: list[Position | None]) -> None:
    entry, position = error.__traceback__, None
    while entry is not None:
        if entry.tb_frame.f_globals is namespace:
            position = positions[entry.tb_lineno - 1]
        entry = entry.tb_next
    vars(error)["dy2st_position"] = position
