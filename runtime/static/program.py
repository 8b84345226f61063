"""A program that ops are added to, and its inputs."""

import operator
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np

from dy2st.runtime import ir
from dy2st.runtime.autograd.activity import active_values
from dy2st.runtime.autograd.building import blocks_in
from dy2st.runtime.autograd.session import current_session
from dy2st.runtime.ops import recorder
from dy2st.runtime.tensor import Tensor
from dy2st.runtime.tracing import Recording, Scope, Storage, TracedArray


class Program(ir.Program):
    """Starts empty. `program_guard` records ops in it, and an `Executor` runs it."""

    def __init__(self, block: ir.Block | None = None) -> None:
        super().__init__(block)
        self.recording = Recording(self)
        self.recording.folds_arrays = False
        # Every run computes these values, and hands each to its function.
        self.on_result: dict[ir.Value, Callable[[Any], None]] = {}


def current_program() -> Program | None:
    """The program of the innermost `program_guard`, if ops are being recorded in it."""
    scope = recorder.get()
    program = scope.recording.program if isinstance(scope, Scope) else None
    return program if isinstance(program, Program) else None


@contextmanager
def program_guard(program: Program) -> Iterator[Program]:
    """Within the block, operations on Tensors are added to `program` instead of being run."""
    if not isinstance(program, Program):
        raise TypeError(f"program_guard takes a static.Program, not {type(program).__name__}")
    with program.recording.root.entered():
        yield program
        session = current_session()
    session.check_assumptions(program.block)
    sources = [anchor for anchor in session.leaves if session.is_anchor(anchor)]
    sources += [value for value in program.inputs if value not in session.leaves and not value.stop_gradient]
    active = active_values(program.block.ops, sources)
    for block in blocks_in(program.block):
        for value in block.values():
            value.stop_gradient = value not in active


def data(name: str, shape: Sequence[int | None], dtype: Any = "float32") -> Tensor:
    """An input of the current program. A size of None or -1 may differ from run to run."""
    program = current_program()
    if program is None:
        raise RuntimeError("static.data declares an input, so it must be called inside `program_guard`")
    if not isinstance(name, str):
        raise TypeError(f"the name of an input must be a str, not {type(name).__name__}")
    if any(value.name == name for value in program.inputs):
        raise ValueError(f"the program already has an input named {name!r}")
    sizes = tuple(None if size is None or size == -1 else operator.index(size) for size in shape)
    if any(size is not None and size < 0 for size in sizes):
        raise ValueError(f"the shape of input {name!r} has a negative size: {tuple(shape)}")
    if np.dtype(dtype).kind not in "biufc":
        raise TypeError(f"input {name!r} must hold numbers, not values of dtype {np.dtype(dtype)}")
    value = program.block.add_argument(ir.ArrayType(sizes, np.dtype(dtype).newbyteorder("=")), name)
    return Tensor(TracedArray(Storage(value, program.recording.root)))
