"""Run a program on arrays."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

import numpy as np

from dy2st.runtime import ir, ops
from dy2st.runtime.autograd.building import blocks_in
from dy2st.runtime.autograd.writes import note_write
from dy2st.runtime.backends import Executable, check_backend, compile_program
from dy2st.runtime.static.program import Program
from dy2st.runtime.tensor import Tensor
from dy2st.runtime.tracing import TracedArray


class _Compiled(NamedTuple):
    executable: Executable
    used: set[int]
    written: list[int]


def _fetched_value(program: ir.Program, wanted: Any) -> ir.Value:
    if isinstance(wanted, str):
        return program.block.var(wanted)
    if isinstance(wanted, Tensor) and isinstance(program, Program):
        root = program.recording.root
        if not isinstance(wanted._data, TracedArray):
            with root.entered():
                wanted = Tensor(wanted._contents())
        if wanted._data.storage.scope is root:
            with root.entered():
                wanted = wanted._tracked.value
    if not isinstance(wanted, ir.Value | Tensor):
        raise TypeError(f"fetch_list takes Tensors, values and names, not {type(wanted).__name__}")
    if isinstance(wanted, Tensor) or wanted.block not in (None, program.block):
        raise ValueError("a fetched value belongs to another program, or to a branch or loop of this one")
    return wanted


def _fed_array(value: ir.Value, given: Any) -> Any:
    array = np.asarray(given)
    kinds = (array.dtype, value.dtype)
    if not np.can_cast(*kinds, "same_kind") and not all(dtype.kind in "iu" for dtype in kinds):
        raise TypeError(f"input {value.name!r} takes {value.dtype}, but was fed {array.dtype}")
    if not ir.accepts(value.type, ir.ArrayType(array.shape, value.dtype)):
        raise ValueError(f"input {value.name!r} takes shape {value.shape}, but was fed shape {array.shape}")
    fed = array.astype(value.dtype, order="C", copy=not array.flags.aligned)
    if value.dtype.kind in "iu" and fed is not array and not np.array_equal(fed, array):
        raise OverflowError(f"input {value.name!r} was fed a number that {value.dtype} cannot hold")
    return fed


class Executor:
    """Compiles a program once for each `fetch_list`, and again if ops were added since."""

    def __init__(self, backend: str = "native") -> None:
        check_backend(backend)
        self.backend = backend
        self._compiled: WeakKeyDictionary[ir.Program, dict[Any, _Compiled]] = WeakKeyDictionary()

    def run(
        self, program: ir.Program, feed: Mapping[str, Any] | None = None, fetch_list: Any = None
    ) -> list[Any]:
        """An ndarray for each Tensor, value or name in `fetch_list`, or for each output of the program."""
        if fetch_list is None:
            fetch_list = program.outputs
        elif not isinstance(fetch_list, list | tuple):
            fetch_list = [fetch_list]
        fetched = [_fetched_value(program, wanted) for wanted in fetch_list]
        receivers = program.on_result if isinstance(program, Program) else {}
        compiled = self._compile(program, [*fetched, *receivers])
        inputs = self._inputs(program, compiled, feed or {})
        token = ops.recorder.set(None)
        try:
            for position in compiled.written:
                note_write(inputs[position])
            outputs = compiled.executable.run(*inputs)
            if outputs is NotImplemented:
                raise ValueError("an array that the program writes is read-only, or overlaps another input")
            arrays = [output if isinstance(output, list) else np.asarray(output) for output in outputs]
            for receive, array in zip(list(receivers.values()), arrays[len(fetched) :], strict=True):
                receive(array)
        finally:
            ops.recorder.reset(token)
        return arrays[: len(fetched)]

    def _compile(self, program: ir.Program, outputs: Sequence[ir.Value]) -> _Compiled:
        from dy2st.runtime.autograd.splitting import written_inputs

        known = self._compiled.setdefault(program, {})
        key = len(program.block.ops), len(program.inputs), *outputs
        if key not in known:
            twins: dict[ir.Value, ir.Value] = {}
            copy = ir.Program(program.block.clone(twins))
            copy.block.yields = [twins.get(value, value) for value in outputs]
            executable = compile_program(copy, self.backend)
            block = executable.program.block
            uses = {value for op in block.ops for each in op.walk() for value in each.operands}
            uses.update(value for each in blocks_in(block) for value in each.yields)
            used = {position for position, value in enumerate(block.arguments) if value in uses}
            known[key] = _Compiled(executable, used, written_inputs(copy))
        return known[key]

    def _inputs(self, program: ir.Program, compiled: _Compiled, feed: Mapping[str, Any]) -> list[Any]:
        bound = program.recording.bound if isinstance(program, Program) else {}
        names = [value.name for value in program.inputs]
        for name in feed:
            if name not in names:
                raise ValueError(f"the program has no input named {name!r}; its inputs are {names}")
        inputs = []
        for position, value in enumerate(program.inputs):
            if value in bound:
                inputs.append(bound[value])
            elif value.name is not None and value.name in feed:
                inputs.append(_fed_array(value, feed[value.name]))
            elif position in compiled.used:
                raise ValueError(f"input {value.name!r} is needed, but `feed` has no array for it")
            else:
                inputs.append(ops.undefined.kernel(type=value.type))
        return inputs
