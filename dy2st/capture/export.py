"""A capture with no ties to the Python process: a program, its state, and the structure of a call."""

from __future__ import annotations

import linecache
from typing import Any, NoReturn

import numpy as np

from dy2st.capture import attempts, containers, slots
from dy2st.capture.errors import Reason, Refusal, show_users_line
from dy2st.capture.inputs import Input
from dy2st.capture.session import current, end, refuse, require_all_links
from dy2st.capture.signatures import Example, Opaque
from dy2st.capture.values import MAPPINGS, Choice, Run, is_atom, python_type, run_of, same_kind_tuple
from dy2st.capture.variation import SIZES_BEFORE_INPUT, Variation
from dy2st.runtime import ops
from dy2st.runtime.autograd.mode import enable_grad
from dy2st.runtime.io.nests import Either, Nest, Slot, leaves, map_leaves
from dy2st.runtime.ir import ListType, Position, Program, Value, constant
from dy2st.runtime.records import dataclass
from dy2st.runtime.tensor import Tensor
from dy2st.runtime.tracing import LoopScope, TracedArray, TracedNumber, current_scope, emit_if, value_of

# The size that an open axis has in the example arguments. The trace never sees it.
_EXAMPLE_SIZE = 2
_RETURN_PLAIN_DATA = "Return arrays, numbers, and tuples, lists or dicts of them."


@dataclass(frozen=True)
class Number:
    """Among the arguments: a Python number that should be an input of the program."""

    value: Any


@dataclass
class Exported:
    program: Program
    # The nest of each argument. Slots point to the program's inputs.
    args: tuple[Nest, ...]
    kwargs: dict[str, Nest]
    # For every other input: a label, and the real Tensor or ndarray.
    state: dict[int, tuple[str, Any]]
    results: Nest


def refuse_at(position: Position | None, cause: str, advice: str) -> NoReturn:
    end(Refusal(Reason(position or current().start, cause, advice), final=True))


def _real(leaf: Any) -> Any:
    if not isinstance(leaf, Example):
        return leaf.value if isinstance(leaf, Number) else leaf
    array = np.zeros([_EXAMPLE_SIZE if size is None else size for size in leaf.shape], leaf.dtype)
    return Tensor(array) if leaf.kind == "tensor" else array if leaf.kind == "array" else array[()]


def labelled(target: Any, args: tuple[Nest, ...], kwargs: dict[str, Nest]) -> dict[str, Nest]:
    """The arguments, by the names that capture gives them."""
    return dict(zip(attempts.parameter_names(target, len(args)), args, strict=False)) | kwargs


def label_of(keys: tuple[Any, ...]) -> str:
    return str(keys[0]) + "".join(f"[{key!r}]" for key in keys[1:])


def _variation(arguments: dict[str, Nest]) -> Variation:
    variation = Variation()
    for keys, leaf in leaves(arguments, by_position=True):
        label = label_of(keys)
        if isinstance(leaf, Opaque):
            raise TypeError(f"the argument `{label}` is a {leaf.type_name}, which a file cannot hold")
        if isinstance(leaf, Example):
            variation.open_axes |= {(label, axis) for axis, size in enumerate(leaf.shape) if size is None}
        elif isinstance(leaf, Number):
            key: Any = label, type(leaf.value)
            variation.seen[key] = set(range(SIZES_BEFORE_INPUT))
    return variation


def _kind(value: Any) -> str | None:
    if isinstance(value, Tensor):
        return "tensor"
    if isinstance(value, TracedArray | np.number | np.bool_):
        return "array" if python_type(value) is np.ndarray else "scalar"
    return "number" if isinstance(value, TracedNumber) else None


def _contents(value: Any) -> Value:
    return value_of(value._tracked if isinstance(value, Tensor) else value)


class _Results:
    def __init__(self) -> None:
        self.outputs: list[Value] = []

    def output(self, value: Value) -> int:
        self.outputs.append(value)
        return len(self.outputs) - 1

    def describe(self, value: Any) -> Nest:
        if type(value) is Choice:
            possible = current().facts.possible(value)
            if len(possible) == 1:
                return self.describe(value.alternatives[possible[0]])
            forms = {position: self._alternative(value, position) for position in possible}
            alternatives = (forms.get(position, forms[possible[0]]) for position in range(max(possible) + 1))
            return Either(self.output(value.tag), tuple(alternatives))
        if kind := _kind(value):
            return Slot(self.output(_contents(value)), kind)
        if isinstance(value, tuple):
            return same_kind_tuple(value, map(self.describe, value))
        if is_atom(value):
            return value
        if type(value) in MAPPINGS:
            return {key: self.describe(part) for key, part in containers.contents(value).items()}
        if type(value) is not list:
            refuse(f"a file cannot hold a result of type {python_type(value).__name__}", _RETURN_PLAIN_DATA)
        items = containers.contents(value)
        return self._run(run) if (run := run_of(items)) else list(map(self.describe, items))

    def _alternative(self, choice: Choice, position: int) -> Nest:
        """In a branch of its own, since taking a view that another path never took could raise."""
        scope, first = current_scope(), len(self.outputs)
        with scope.child().entered() as chosen:
            nest = self.describe(choice.alternatives[position])
        if chosen.block.ops:
            test = scope.emit(ops.equal, [choice.tag, constant(position, np.int64)]).result
            pairs = [(value, None) for value in self.outputs[first:]]
            self.outputs[first:] = emit_if(test, chosen, scope.child(), pairs)
        return nest

    def _run(self, run: Run) -> Slot:
        """Its items may be views, or have more parts than their contents, so a loop collects those."""
        scope, yes = current_scope(), constant(True)
        with LoopScope(scope).entered() as body:
            assert isinstance(body, LoopScope)
            item = slots.item_at(run, body.trip)
            if (kind := _kind(item)) is None:
                cause = "a result is a list of run-time length whose items are not of one array type"
                refuse(cause, "Return one list for each array or number.")
            value = _contents(item)
            longer = body.emit(ops.list_append, [body.carry(ListType(value.array_type)), value]).result
        empty = scope.filler(longer.type)
        return Slot(self.output(*body.finish(value_of(run.length), yes, [empty], yes, [longer])), kind)


def _state(given: Input, tensors: dict[int, Tensor]) -> Any:
    """What the program's input is given, as a Tensor if that is where it comes from."""
    real = np.asarray(given.real)
    if given.copy_of is None and not real.flags.c_contiguous:
        return real.transpose(sorted(range(real.ndim), key=lambda axis: -real.strides[axis]))
    return tensors.get(id(real), real)


def _store_raises(program: Program) -> None:
    """A raise whose error is built by Python code keeps its class, and gets its own line as the message."""
    for op in program.block.walk():
        if op.primitive is ops.host and op.attrs["function"].__name__ == "raise":
            line = linecache.getline(op.position.filename, op.position.line) if op.position else ""
            op.attrs = {"error": op.attrs["errors"][0], "message": line.strip()}
            op.primitive, op.operands = ops.check, [constant(False)]


def _refuse_outside_writes() -> None:
    capture = current()
    if capture.outside.written:
        notes = (op.position for op in capture.recording.program.block.walk() if op in capture.write_notes)
        cause = "this line changes Python state outside the function, which a file cannot hold"
        refuse_at(next(notes, None), cause, "Return the value instead, or keep it in a buffer of a Layer.")


def export(target: Any, args: tuple[Nest, ...], kwargs: dict[str, Nest], training: bool) -> Exported:
    """Capture a call whose arguments are nests of Examples, Numbers and constants."""
    arguments = labelled(target, args, kwargs)
    variation = _variation(arguments)
    call = attempts.Call(target, map_leaves(_real, args), map_leaves(_real, kwargs), training)

    def finish(result: Any) -> Exported:
        capture, results = current(), _Results()
        _refuse_outside_writes()
        program, inputs = capture.recording.program, capture.inputs.inputs
        require_all_links()
        described = results.describe(result)
        program.block.yields = results.outputs
        capture.inputs.finish()
        if capture.recording.gradients is not None:
            capture.recording.gradients.check_assumptions(program.block)
        _store_raises(program)

        # An argument comes before any global of the same name.
        places = {value.name: place for place, value in reversed(list(enumerate(program.inputs)))}
        tensors = {id(real._data): real for real in capture.outside.objects() if isinstance(real, Tensor)}
        state = {k: (str(program.inputs[k].name), _state(given, tensors)) for k, given in enumerate(inputs)}
        labels = (label_of(keys) for keys, _ in leaves(arguments, by_position=True))

        def slot(leaf: Any) -> Any:
            place = places.get(next(labels))
            if not isinstance(leaf, Example | Number) or (place is None and isinstance(leaf, Number)):
                return _real(leaf)
            if place is None:  # The function never reads it.
                program.block.add_argument(leaf.type)  # type: ignore[union-attr]
                place = len(program.inputs) - 1
            state.pop(place, None)
            program.inputs[place].name = leaf.name if isinstance(leaf, Example) else None
            return Slot(place, leaf.kind if isinstance(leaf, Example) else "number")

        return Exported(program, map_leaves(slot, args), map_leaves(slot, kwargs), state, described)

    # With gradients on, so that the program can be trained wherever it is saved.
    with enable_grad():
        outcome = attempts.capture_call(call, variation, finish)
    if outcome.reason is not None:
        raise outcome.reason.error_type(str(outcome.reason))
    if outcome.error is not None:
        show_users_line(outcome.error)
        raise outcome.error
    assert outcome.made is not None
    return outcome.made
