"""Models in files that need none of the user's source: save, load, and export to ONNX."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from dy2st.capture.errors import ConversionError, Reason
from dy2st.runtime import nn
from dy2st.runtime.backends import check_backend
from dy2st.runtime.inference import inference
from dy2st.runtime.io import ExportError
from dy2st.runtime.io.calling import GraphCaller
from dy2st.runtime.io.constants import TENSOR_PREFIX, NDArray
from dy2st.runtime.io.files import FilePath
from dy2st.runtime.io.flat import flattened
from dy2st.runtime.io.model_files import RANDOM_STATE, Model, Stored, read_model, stored_as, write_model
from dy2st.runtime.io.tensor_files import read_tensors, write_tensors
from dy2st.runtime.ops.random import STATE
from dy2st.runtime.tensor import Tensor

_DEEPEST_NAME = 32


def _pick(alternatives: Sequence[Any], tag: int) -> Any:
    for position in range(len(alternatives) - 1):
        if tag == position:
            return alternatives[position]
    return alternatives[-1]


def _tensor(stored: Stored) -> Tensor:
    if stored.role not in ("parameter", "frozen"):
        return Tensor(stored.array)
    parameter = nn.Parameter(np.empty(0, stored.array.dtype), trainable=stored.role == "parameter")
    parameter._data = stored.array  # The constructor would copy it.
    return parameter


class LoadedLayer(nn.Layer):
    """What `load` gives. Its parameters and buffers have the dotted names that they were saved with."""

    # The graphs for inference and for training.
    _callers: tuple[GraphCaller, ...] = ()
    # For each name in the file: the attributes that lead to its Tensor, its role and its other names.
    _places: Mapping[str, tuple[tuple[str, ...], str, list[str]]] = {}

    def __init__(self, model: Model, backend: str = "native") -> None:
        check_backend(backend)
        evaluate = GraphCaller(model.eval, model.argument_names, backend)
        train = (
            evaluate if model.train is model.eval else GraphCaller(model.train, model.argument_names, backend)
        )
        self._callers = evaluate, train
        places = {}
        for name, stored in model.state.items():
            tensor = _tensor(stored)
            paths = [self._hold(own, tensor, stored.role) for own in (name, *stored.aliases)]
            places[name] = paths[0], stored.role, stored.aliases
        self._places = places
        self.train(model.training)

    def _has_room(self, path: tuple[str, ...]) -> bool:
        if len(path) > _DEEPEST_NAME or any(
            not p or p.startswith("__") or hasattr(type(self), p) for p in path
        ):
            return False
        member: Any = self
        for part in path:
            if not isinstance(member, nn.Layer):
                return False
            if part not in vars(member):
                return True
            member = vars(member)[part]
        return False

    def _hold(self, name: str, tensor: Tensor, role: str) -> tuple[str, ...]:
        """A name that would hide a method, or another Tensor, gives way to a numbered one."""
        path, number = tuple(name.split(".")), len(vars(self))
        while not self._has_room(path):
            path, number = (f"state_{number}",), number + 1
        layer: nn.Layer = self
        for part in path[:-1]:
            layer = vars(layer).setdefault(part, nn.Layer())
        if role == "buffer":
            layer.register_buffer(path[-1], tensor)
        else:
            setattr(layer, path[-1], tensor)
        return path

    def _state(self) -> dict[str, Tensor]:
        state = {}
        for name, (path, _, _) in self._places.items():
            member: Any = self
            for part in path:
                member = getattr(member, part)
            state[name] = member
        return state

    def forward(self, /, *args: Any, **kwargs: Any) -> Any:
        caller = self._callers[1 if self.training and not inference.get() else 0]
        return caller(self._state(), args, kwargs, _pick)

    def _model(self) -> Model:
        tensors = self._state()
        state = {
            name: stored_as(tensors[name], role)._replace(aliases=aliases)
            for name, (_, role, aliases) in self._places.items()
        }
        evaluate, train = self._callers
        return Model(evaluate.argument_names, evaluate.graph, train.graph, state, self.training)

    def extra_repr(self) -> str:
        return ", ".join(self._callers[0].argument_names)


def model_of(target: Any, input_spec: Any, *, with_training: bool) -> Model:
    from dy2st.capture.targets import capture_model

    if not isinstance(target, LoadedLayer):
        return capture_model(target, input_spec, with_training=with_training)
    if input_spec is None and not (target._hooks and (target._hooks.before or target._hooks.after)):
        return target._model()
    return capture_model(target, input_spec, with_training=with_training, saved=target._model())


@contextlib.contextmanager
def _refusals(advice: str) -> Iterator[None]:
    try:
        yield
    except ExportError as error:
        raise ConversionError(str(Reason(error.position, error.reason, advice))) from None


def save(target: Any, path: FilePath, input_spec: Any = None) -> None:
    """Write a function or a Layer, with its state and its behaviour in both modes, as one safetensors file.

    Without `input_spec`, the one given to `to_static` is used, or else the arguments of the last call.
    What a file cannot hold raises ConversionError. An old file stays whole until the new one is complete.
    """
    with _refusals("Move it out of the code that is saved."):
        write_model(path, model_of(target, input_spec, with_training=True))


def load(path: FilePath, backend: str = "native") -> LoadedLayer:
    """Read and verify what `save` wrote. No code from the file is run. A bad file raises InvalidFile."""
    check_backend(backend)
    return LoadedLayer(read_model(path), backend)


def write_as_onnx(model: Model, path: FilePath) -> None:
    from dy2st.runtime.io.onnx import to_onnx, write_onnx

    program, names = flattened(model.eval)
    arrays = [
        STATE.position if n is RANDOM_STATE else model.state[n].array for n in model.eval.state.values()
    ]
    weights = dict(zip(program.inputs[len(program.inputs) - len(arrays) :], arrays, strict=True))
    write_onnx(to_onnx(program, weights, names), path)


def export_onnx(target: Any, path: FilePath, input_spec: Any = None) -> None:
    """Write a function, a Layer or a loaded model as ONNX, as it acts in inference.

    `input_spec` is as for `save`. What ONNX cannot express raises ConversionError.
    """
    with _refusals("Move it out of the code that is exported."):
        write_as_onnx(model_of(target, input_spec, with_training=False), path)


def save_state_dict(state_dict: Mapping[str, Any], path: FilePath) -> None:
    """Write named Tensors or arrays as a plain safetensors file, atomically."""
    write_tensors(path, {name: np.asarray(getattr(x, "_data", x)) for name, x in state_dict.items()})


def load_state_dict(path: FilePath) -> dict[str, NDArray]:
    """The arrays of any safetensors file, a saved model too, ready for `set_state_dict`."""
    return {
        name: array for name, array in read_tensors(path)[0].items() if not name.startswith(TENSOR_PREFIX)
    }
