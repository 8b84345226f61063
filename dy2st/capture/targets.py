"""From a function or a layer to the Model that a file holds."""

from __future__ import annotations

import contextlib
import inspect
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from dy2st.capture import attempts
from dy2st.capture.cache import CacheEntry
from dy2st.capture.errors import ConversionError, Reason
from dy2st.capture.export import Exported, Number, export, label_of, labelled
from dy2st.capture.signatures import Example, Opaque, signature_of
from dy2st.capture.specs import InputSpec, as_specs
from dy2st.capture.static_function import StaticFunction
from dy2st.capture.static_method import StaticMethod
from dy2st.runtime import nn
from dy2st.runtime.io.model_files import RANDOM_STATE, Graph, Model, Stored, stored_as
from dy2st.runtime.io.nests import Nest, Slot, dotted, leaves, map_leaves, slots
from dy2st.runtime.io.writes import written_inputs
from dy2st.runtime.ir import accepts
from dy2st.runtime.ops.random import STATE
from dy2st.runtime.tensor import Tensor

Arguments = tuple[tuple[Nest, ...], dict[str, Nest]]


class UnknownArguments(ValueError):
    def __str__(self) -> str:
        return "the arguments are not known: give `input_spec`, or convert with `to_static` and call it once"


def _last_call(static: StaticFunction[..., Any] | StaticMethod[..., Any] | None) -> Arguments | None:
    """Sizes and numbers are open where they were in the program that served the call."""
    if static is None or not static.program_cache.entries:
        return None
    entry: CacheEntry = static.program_cache.entries[0]
    args, kwargs = entry.signature
    function = static.__func__ if isinstance(static, StaticMethod) else static
    labels = (
        label_of(k) for k, _ in leaves(labelled(function.dygraph_function, args, kwargs), by_position=True)
    )
    inputs = {value.name: value for value in reversed(entry.program.inputs)} if entry.program else {}

    def opened(leaf: Any) -> Any:
        value = inputs.get(next(labels))
        if value is not None and type(leaf) in (int, float, complex):
            return Number(leaf)
        if value is not None and isinstance(leaf, Example) and None in value.shape:
            is_in_order = accepts(value.type, leaf.type)  # A transposed array has its axes reordered.
            return replace(leaf, shape=value.shape if is_in_order else (None,) * len(leaf.shape))
        return leaf

    args, kwargs = map_leaves(opened, (args, kwargs))
    return args[isinstance(static, StaticMethod) :], kwargs


def _saved_call(graph: Graph) -> Arguments:
    def example(leaf: Any) -> Any:
        if not isinstance(leaf, Slot):
            return leaf
        value = graph.program.inputs[leaf.index]
        return Example("scalar" if leaf.kind == "number" else leaf.kind, value.shape, value.dtype, value.name)

    return map_leaves(example, graph.arguments), {}


def _has_tensors(nest: Nest) -> bool:
    return any(
        isinstance(leaf, Tensor) or getattr(leaf, "kind", None) == "tensor" for _, leaf in leaves(nest)
    )


def _from_specs(specs: tuple[Nest, ...], kind: str) -> tuple[Nest, ...]:
    def example(leaf: Any) -> Any:
        if not isinstance(leaf, InputSpec):
            return signature_of(leaf)
        return Example(
            kind if leaf.shape or kind == "tensor" else "scalar", leaf.shape, leaf.dtype, leaf.name
        )

    return tuple(map_leaves(example, specs))


class _Target:
    def __init__(self, target: Any, saved: Model | None) -> None:
        self.saved = saved
        if isinstance(target, type) or not callable(target):
            raise TypeError(f"expected a function, a method or a Layer, not {target!r}")
        function = target.forward if isinstance(target, nn.Layer) else target
        self.static = function if isinstance(function, StaticFunction | StaticMethod) else None
        self.function = function if self.static is None else self.static.dygraph_function
        # A layer is called itself, so that its hooks are captured too.
        self.callee = target if isinstance(target, nn.Layer) else self.function
        owner = target if isinstance(target, nn.Layer) else getattr(self.function, "__self__", None)
        self.layer = owner if isinstance(owner, nn.Layer) else None
        self.training = bool(getattr(self.layer or self.static, "training", True))

    def calls(self, input_spec: Any) -> list[Arguments]:
        """The arguments to capture with. A spec does not say whether the function takes arrays or Tensors."""
        last = _last_call(self.static) if self.saved is None else _saved_call(self.saved.eval)
        specs = as_specs(
            input_spec if input_spec is not None or self.static is None else self.static.input_spec
        )
        if specs is None and last is None:
            try:
                inspect.signature(self.function).bind()
            except TypeError:
                raise UnknownArguments from None
        if specs is None:
            return [last or ((), {})]
        prefers_tensors = _has_tensors((last, input_spec)) or (self.layer is not None and last is None)
        kinds = ("tensor", "array") if prefers_tensors else ("array", "tensor")
        calls: list[Arguments] = [(_from_specs(specs, kind), {}) for kind in kinds]
        return [self._completed(call, last) for call in calls] if last and input_spec is None else calls

    def _completed(self, call: Arguments, last: Arguments) -> Arguments:
        """The decorator's spec may say nothing of some arguments."""
        names = attempts.parameter_names(self.function, max(len(call[0]), len(last[0])))
        merged = dict(zip(names, last[0], strict=False)) | last[1]
        for name, spec in zip(names, call[0], strict=False):
            if name not in merged or any(isinstance(leaf, Example) for _, leaf in leaves(spec)):
                merged[name] = spec
        count = max(len(call[0]), len(last[0]))
        return tuple(merged.pop(name) for name in names[:count]), merged

    @contextlib.contextmanager
    def _in_mode(self, training: bool) -> Iterator[None]:
        """In the mode that a layer is in, sublayers that were switched on their own stay as they are."""
        layers = self.layer.sublayers(include_self=True) if self.layer is not None else []
        before = [layer.training for layer in layers]
        try:
            if self.layer is not None and training != self.training:
                self.layer.train() if training else self.layer.eval()
            yield
        finally:
            for layer, flag in zip(layers, before, strict=True):
                layer.training = flag

    def export(self, call: Arguments, training: bool) -> Exported:
        with self._in_mode(training):
            return export(self.callee, *call, training or self.layer is not None)

    def arguments(self, exported: Exported) -> dict[str, Nest]:
        """By name, in the order of the parameters. Defaults that were used count as constants."""
        if self.saved is not None:
            return dict(zip(self.saved.argument_names, exported.args, strict=False))
        given = labelled(self.function, exported.args, exported.kwargs)
        ordered = dict(list(given.items())[: len(exported.args)])
        with contextlib.suppress(TypeError, ValueError):  # Not every callable has a signature.
            for name, parameter in inspect.signature(self.function).parameters.items():
                default = signature_of(parameter.default)
                if name in given or not any(isinstance(x, Example | Opaque) for _, x in leaves(default)):
                    ordered[name] = given.get(name, default)
        return ordered | given


class _State:
    """The arrays of a model, under the names of the layer's state dict where they have one."""

    def __init__(self, layer: nn.Layer | None) -> None:
        self.layer = layer
        self.stored: dict[str, Stored] = {}
        self._names: dict[int, str] = {}
        # Keeps the ids in use.
        self._seen: list[Any] = []
        for name, tensor in (layer.state_dict() if layer is not None else {}).items():
            if (first := self._names.get(id(tensor))) is None:
                self.add(name, tensor, "buffer")
            else:
                self.stored[first].aliases.append(name)

    def add(self, label: str, real: Any, plain_role: str) -> str:
        if id(real) not in self._names:
            name = label
            while name in self.stored or name == "__metadata__":
                name += "_"
            self._names[id(real)] = name
            self._seen.append(real)
            self.stored[name] = stored_as(real, plain_role)
        return self._names[id(real)]

    def name_of(self, label: str, real: Any) -> str | None:
        if real is STATE.position:
            return RANDOM_STATE
        name = label.removeprefix("self.target.").removeprefix("self.")
        return self.add(name, real, "buffer" if self.layer is None else "private")


def _graph(exported: Exported, arguments: dict[str, Nest], state: _State) -> Graph:
    program = exported.program
    written = written_inputs(program)
    names = {}
    for place, (label, real) in exported.state.items():
        name = names[place] = state.name_of(label, real)
        value = program.inputs[place]
        is_global = (
            isinstance(real, np.ndarray) and name is not RANDOM_STATE and not label.startswith("self.")
        )
        if is_global and value in written:
            cause = f"this line writes to `{label}`, which a loaded model cannot reach"
            reason = Reason(
                written[value].first.position, cause, "Pass it in, or keep it in a buffer of a Layer."
            )
            raise ConversionError(str(reason))
        value.name = name or value.name
    for keys, slot in slots(arguments):
        program.inputs[slot.index].name = program.inputs[slot.index].name or dotted(keys)
    return Graph(program, tuple(arguments.values()), exported.results, names)


def _blames_the_kind(error: Exception) -> bool:
    """Whether the function may have failed only because it wants Tensors and got arrays, or the reverse."""
    if isinstance(error, ConversionError):
        return "`stop_gradient`" in str(error)
    return isinstance(error, AttributeError) or "Tensor" in str(error)


def capture_model(
    function: Any, input_spec: Any, *, with_training: bool, saved: Model | None = None
) -> Model:
    """Without `with_training`, the model acts as in inference in both modes.

    `saved` is what a loaded layer came from, which knows its arguments.
    """
    target = _Target(function, saved)
    state = _State(target.layer)
    first, *others = target.calls(input_spec)
    wanted = (False, True)[: 1 + with_training]
    try:
        modes = [target.export(first, training) for training in wanted]
    except (AttributeError, TypeError, ConversionError) as error:
        if not others or not _blames_the_kind(error):
            raise
        modes = [target.export(others[0], training) for training in wanted]
    graphs = [_graph(exported, target.arguments(exported), state) for exported in modes]
    return Model(tuple(target.arguments(modes[0])), graphs[0], graphs[-1], state.stored, target.training)
