"""A capture with no ties to the Python process: a program, its weights, and the shape of a call."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

import numpy as np

from dy2st.capture import attempts, containers
from dy2st.capture.errors import show_users_line
from dy2st.capture.inputs import Variation
from dy2st.capture.session import current, refuse, require_all_links
from dy2st.capture.specs import InputSpec, as_specs, check_arguments
from dy2st.capture.tensor_values import is_tensor
from dy2st.capture.values import MAPPINGS, Choice, is_atom, python_type, run_of, same_kind_tuple
from dy2st.runtime.ir import Program, Value
from dy2st.runtime.tensor import Tensor
from dy2st.runtime.tracing import TracedArray, TracedNumber

Kind = Literal["tensor", "array", "scalar", "number"]

# The size that an open axis has in the example arguments. Only the trace's guards would see it.
_EXAMPLE_SIZE = 2


class Slot(NamedTuple):
    position: int
    kind: Kind


@dataclass
class Exported:
    program: Program
    arguments: tuple[Any, ...]
    argument_names: list[str]
    state: list[tuple[int, str, Any]]
    results: Any


def _example(spec: Any, kind: Kind) -> Any:
    if isinstance(spec, dict):
        return {key: _example(part, kind) for key, part in spec.items()}
    if type(spec) in (list, tuple):
        return type(spec)(_example(part, kind) for part in spec)
    if not isinstance(spec, InputSpec):
        return spec
    array = np.zeros([_EXAMPLE_SIZE if size is None else size for size in spec.shape], spec.dtype)
    return Tensor(array) if kind == "tensor" else array if array.ndim else array[()]


def _kind(value: Any) -> Kind:
    if is_tensor(value):
        return "tensor"
    return "number" if isinstance(value, TracedNumber) else "scalar" if value.is_scalar else "array"


def _described(value: Any, outputs: list[Value]) -> Any:
    if type(value) is Choice and len(possible := current().facts.possible(value)) == 1:
        value = value.alternatives[possible[0]]
    if is_tensor(value) or isinstance(value, TracedArray | TracedNumber):
        outputs.append((value._tracked if is_tensor(value) else value).value)
        return Slot(len(outputs) - 1, _kind(value))
    if is_atom(value):
        return value
    if isinstance(value, tuple):
        return same_kind_tuple(value, [_described(part, outputs) for part in value])
    items = containers.contents(value)
    if type(value) is list and not run_of(items):
        return [_described(part, outputs) for part in items]
    if type(value) in MAPPINGS:
        return {key: _described(part, outputs) for key, part in items.items()}
    what = (
        "its type depends on the data" if type(value) is Choice else f"it is a {python_type(value).__name__}"
    )
    refuse(
        f"a result cannot be stored: {what}", "Return arrays, numbers, and tuples, lists or dicts of them."
    )


def _slots_of(real: Any, positions: dict[int, int]) -> Any:
    data = real._data if is_tensor(real) else real
    if id(data) in positions:
        return Slot(
            positions.pop(id(data)), "tensor" if is_tensor(real) else "array" if data.ndim else "scalar"
        )
    if isinstance(real, dict):
        return {key: _slots_of(part, positions) for key, part in real.items()}
    return type(real)(_slots_of(part, positions) for part in real) if type(real) in (list, tuple) else real


def export(target: Any, input_spec: Any, training: bool, kind: Kind = "tensor") -> Exported:
    """Capture `target` on arguments of this kind. Entries of `input_spec` that are no specs are constants."""
    specs = as_specs(input_spec) or ()
    args = _example(specs, kind)
    names = attempts.parameter_names(target, len(args))[: len(args)]
    variation = Variation(open_axes=check_arguments(specs, dict(zip(names, args, strict=True)), names))

    def finish(result: Any) -> Exported:
        capture = current()
        for note in capture.write_notes:
            capture.start = note.position
            refuse("the function changes Python state outside itself, which a file cannot hold", final=True)
        program, inputs = capture.recording.program, capture.inputs.inputs
        require_all_links()
        results = _described(result, program.block.yields)
        positions = {id(given.real): position for position, given in enumerate(inputs)}
        arguments = _slots_of(args, positions)
        state = [(k, str(program.inputs[k].name), inputs[k].real) for k in positions.values()]
        return Exported(program, arguments, names, state, results)

    outcome = attempts.capture_call(attempts.Call(target, args, {}, training), variation, finish)
    if outcome.reason is not None:
        raise outcome.reason.error_type(str(outcome.reason))
    if outcome.error is not None:
        show_users_line(outcome.error)
        raise outcome.error
    assert outcome.made is not None
    return outcome.made
