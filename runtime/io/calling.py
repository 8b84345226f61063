"""Calling a saved graph: its arguments are checked, and its results get their structure back."""

import operator
from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from typing import Any

import numpy as np

from dy2st.runtime import ops
from dy2st.runtime.autograd.compiled import Differentiable
from dy2st.runtime.io.documents import shown
from dy2st.runtime.io.model_files import RANDOM_STATE, Graph
from dy2st.runtime.io.nests import Either, Nest, Slot, children, leaves, map_leaves
from dy2st.runtime.io.program_json import decode_program, encode_program
from dy2st.runtime.io.writes import written_inputs
from dy2st.runtime.ir import ArrayType, Program
from dy2st.runtime.ops import Array
from dy2st.runtime.ops.random import STATE
from dy2st.runtime.tensor import Tensor
from dy2st.runtime.tracing import Traced, TracedNumber, current_scope, lift

# Gives `alternatives[tag]`. While a program is recorded, the caller knows how to branch on the tag.
Pick = Callable[[Sequence[Any], Any], Any]


def _from_python(given: Any, wanted: ArrayType, label: str) -> Array:
    """Python numbers, and lists of them, take the dtype that is wanted if they are of its kind."""
    array = given if isinstance(given, TracedNumber) else np.asarray(given)
    kinds = array.dtype.kind, wanted.dtype.kind
    if array.size and not (np.can_cast(array.dtype, wanted.dtype, "same_kind") or set(kinds) <= set("iu")):
        raise TypeError(f"{label} must be {wanted}, not {shown(given)}")
    return ops.convert(array, wanted.dtype) if isinstance(array, Traced) else np.array(given, wanted.dtype)


def checked_array(given: Any, wanted: ArrayType, label: str) -> Array:
    if type(given) in (bool, int, float, complex, list, tuple) or isinstance(given, TracedNumber):
        given = _from_python(given, wanted, label)
    elif not isinstance(given, Tensor | Traced | np.generic) and type(given) not in (np.ndarray, np.memmap):
        raise TypeError(f"{label} must be an array or a Tensor, not a {type(given).__name__}")
    if given.dtype != wanted.dtype:
        raise TypeError(f"{label} has dtype {given.dtype}, but the model takes {wanted.dtype}")
    shape = ops.static_shape(given)
    if shape != wanted.shape:
        pairs = zip(shape, wanted.shape, strict=False)
        if len(shape) != wanted.ndim or any(None not in pair and pair[0] != pair[1] for pair in pairs):
            raise ValueError(f"{label} has shape {shape}, but the model takes {wanted.shape}")
    return np.asarray(given) if isinstance(given, np.generic | np.memmap) else given


def _require_constant(given: Any, saved: Any, label: str) -> None:
    if isinstance(given, TracedNumber) and given.python_type is type(saved):
        message = f"{label} was fixed at {shown(saved)} when the model was saved"
        ops.check(given == saved, error=ValueError, message=message)
    elif type(given) is not type(saved) or repr(given) != repr(saved):
        raise ValueError(
            f"{label} was fixed at {shown(saved)} when the model was saved, and cannot be {shown(given)}"
        )


def _as_kind(output: Any, kind: str) -> Any:
    if isinstance(output, list):
        return [_as_kind(item, kind) for item in output]
    if kind in ("tensor", "array"):
        return output if kind == "tensor" else output._data
    return output.item() if kind == "number" else output._data[()]


class GraphCaller:
    """Compiles on first use. While a program is being recorded, the graph becomes part of that program."""

    def __init__(self, graph: Graph, argument_names: tuple[str, ...], backend: str) -> None:
        self.graph, self.argument_names, self.backend = graph, argument_names, backend
        self._differentiable = Differentiable(graph.program, backend)
        self._types = [value.array_type for value in graph.program.inputs]
        written = written_inputs(graph.program)
        self._written = [place for place, value in enumerate(graph.program.inputs) if value in written]

    def __call__(
        self,
        state: Mapping[str, Tensor],
        args: Sequence[Any],
        kwargs: Mapping[str, Any],
        pick: Pick = operator.getitem,
    ) -> Any:
        inputs: list[Any] = [None] * len(self._types)
        as_tensors = False
        for name, nest, given in self._bound(args, kwargs):
            as_tensors |= self._fill(inputs, nest, given, name)
        is_recording = ops.recorder.get() is not None
        for place, held in self.graph.state.items():
            if held is not RANDOM_STATE:
                inputs[place] = checked_array(state[held], self._types[place], f"the state `{held}`")
            elif is_recording:
                inputs[place] = current_scope().recording.bind(STATE.position, "random_state")
            else:
                inputs[place] = STATE.position
        outputs = self._record(inputs) if is_recording else self._run(inputs)

        def build(leaf: Any) -> Any:
            if isinstance(leaf, Either):
                return pick([map_leaves(build, nest) for nest in leaf.alternatives], outputs[leaf.tag].item())
            if not isinstance(leaf, Slot):
                return leaf
            return _as_kind(
                outputs[leaf.index], "tensor" if as_tensors and leaf.kind != "number" else leaf.kind
            )

        return map_leaves(build, self.graph.results)

    def _bound(self, args: Sequence[Any], kwargs: Mapping[str, Any]) -> list[tuple[str, Nest, Any]]:
        """An argument that was fixed when the model was saved may be left out."""
        names = self.argument_names
        if len(args) > len(names):
            raise TypeError(f"the model takes the arguments {names}, but got {len(args)}")
        given = dict(zip(names, args, strict=False))
        for name in kwargs:
            if name in given or name not in names:
                raise TypeError(f"the model takes the arguments {names}, but got one more named {name!r}")
        given.update(kwargs)
        for name, nest in zip(names, self.graph.arguments, strict=True):
            if name not in given and any(isinstance(leaf, Slot) for _, leaf in leaves(nest)):
                raise TypeError(f"the argument `{name}` is missing; the model takes {names}")
        return [
            (name, nest, given[name])
            for name, nest in zip(names, self.graph.arguments, strict=True)
            if name in given
        ]

    def _fill(self, inputs: list[Any], nest: Nest, given: Any, path: str) -> bool:
        """Tells whether a Tensor came where an array was saved. Its results are then Tensors too."""
        label = f"the argument `{path}`"
        if isinstance(nest, Slot):
            inputs[nest.index] = checked_array(given, self._types[nest.index], label)
            return isinstance(given, Tensor) and nest.kind != "tensor"
        parts = children(nest)
        if parts is None:
            _require_constant(given, nest, label)
            return False
        if isinstance(nest, dict):
            if not isinstance(given, Mapping) or given.keys() != nest.keys():
                raise TypeError(f"{label} must be a dict with the keys {list(nest)}")
        elif not isinstance(given, tuple | list) or len(given) != len(nest):
            raise TypeError(f"{label} must be a tuple or list of {len(nest)} items")
        return any([self._fill(inputs, part, given[key], f"{path}[{key!r}]") for key, part in parts])

    def _run(self, inputs: list[Any]) -> list[Any]:
        with_gaps = {}
        for place in self._written:
            array = inputs[place]._data if isinstance(inputs[place], Tensor) else inputs[place]
            if not array.flags.writeable:
                raise ValueError(
                    f"the model writes to `{self.graph.program.inputs[place].name}`, which is read-only"
                )
            if not (array.flags.c_contiguous and array.flags.aligned):
                with_gaps[place], inputs[place] = inputs[place], array.copy()
        try:
            return self._differentiable(*inputs)
        except Exception as error:
            if position := vars(error).pop("dy2st_position", None):
                error.add_note(f"raised by the saved model, at {position}")
            raise
        finally:
            for place, original in with_gaps.items():
                original[...] = inputs[place]

    @cached_property
    def _without_writes(self) -> Differentiable:
        """Gives what it would have written as more outputs."""
        program = self.graph.program.clone()
        written = written_inputs(program)
        for place in self._written:
            final = written[program.inputs[place]].final
            if final is None:
                raise ops.NotTraceable("a saved model writes to an array in a way that cannot be followed")
            program.outputs.append(final)
        for op in program.block.walk():
            op.attrs.pop("outside", None)
        return Differentiable(program, self.backend)

    def _record(self, inputs: list[Any]) -> list[Any]:
        inputs = [lift(given) if type(given) is np.ndarray else given for given in inputs]
        outputs, count = self._without_writes(*inputs), len(self.graph.program.outputs)
        for place, final in zip(self._written, outputs[count:], strict=True):
            target = inputs[place]
            if isinstance(target, Tensor) and target._node is not None:
                target.set_value(final)
            else:
                target[...] = final if isinstance(target, Tensor) else final._data
        return outputs[:count]

    def __deepcopy__(self, memo: dict[int, Any]) -> "GraphCaller":
        return self  # Nothing in it changes, and copies can share its compiled code.

    def __reduce__(self) -> tuple[Any, ...]:
        """A program's values refer to each other too deeply for pickle."""
        graph = self.graph._replace(program=Program())
        return _restored, (encode_program(self.graph.program), graph, self.argument_names, self.backend)


def _restored(program: Any, graph: Graph, argument_names: tuple[str, ...], backend: str) -> GraphCaller:
    return GraphCaller(graph._replace(program=decode_program(program, {})), argument_names, backend)
