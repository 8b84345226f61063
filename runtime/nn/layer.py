"""The base class of all layers.

A layer's parameters and sublayers are its ordinary attributes, found when they are asked for. So reading
or setting one costs what any attribute does, and converted code needs no special knowledge of layers.
"""

from __future__ import annotations

import warnings
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any, NamedTuple, Self, TypeVar

import numpy as np

from dy2st.runtime.nn import creation
from dy2st.runtime.nn.creation import AttrLike
from dy2st.runtime.nn.initializer.aliases import InitializerLike
from dy2st.runtime.nn.parameter import Parameter
from dy2st.runtime.ops import Array
from dy2st.runtime.tensor import Tensor

if TYPE_CHECKING:
    from dy2st.runtime import static

Member = TypeVar("Member")


class UnmatchedKeys(NamedTuple):
    missing_keys: list[str]
    unexpected_keys: list[str]


class ForwardHook:
    """What registering a hook gives back."""

    def __init__(self, hooks: list[ForwardHook], function: Callable[..., Any]) -> None:
        if not callable(function):
            raise TypeError(f"a forward hook is a function, but got {type(function).__name__}")
        self.function = function
        self._hooks = hooks
        hooks.append(self)

    def remove(self) -> None:
        self._hooks[:] = [hook for hook in self._hooks if hook is not self]


class _Hooks:
    def __init__(self) -> None:
        self.before: list[ForwardHook] = []
        self.after: list[ForwardHook] = []


def _joined(prefix: str, name: str) -> str:
    return f"{prefix}.{name}" if prefix else name


def _first_of_each(named: list[tuple[str, Member]]) -> list[tuple[str, Member]]:
    names: dict[Member, str] = {}
    for name, member in named:
        names.setdefault(member, name)
    return [(name, member) for member, name in names.items()]


class Layer:
    """Subclass it, assign parameters and sublayers as attributes, and define `forward`."""

    training = True
    _hooks: _Hooks | None = None
    # For each buffer's name, whether the state dict holds it. Replaced, never changed in place.
    _buffers: Mapping[str, bool] = {}

    def _missing_forward(self, *args: Any, **kwargs: Any) -> Any:
        raise NotImplementedError(f"{type(self).__name__} must define forward()")

    # Typed as an attribute, so that a subclass may give it any signature.
    forward: Callable[..., Any] = _missing_forward

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        hooks = self._hooks
        if hooks is None:
            return self.forward(*args, **kwargs)
        for hook in list(hooks.before):
            replaced = hook.function(self, args)
            if replaced is not None:
                args = replaced if isinstance(replaced, tuple) else (replaced,)
        output = self.forward(*args, **kwargs)
        for hook in list(hooks.after):
            replaced = hook.function(self, args, output)
            if replaced is not None:
                output = replaced
        return output

    def _own_hooks(self) -> _Hooks:
        if self._hooks is None:
            self._hooks = _Hooks()
        return self._hooks

    def register_forward_pre_hook(self, hook: Callable[..., Any]) -> ForwardHook:
        """Call `hook(layer, inputs)` before `forward`. What it returns replaces the inputs."""
        return ForwardHook(self._own_hooks().before, hook)

    def register_forward_post_hook(self, hook: Callable[..., Any]) -> ForwardHook:
        """Call `hook(layer, inputs, output)` after `forward`. What it returns replaces the output."""
        return ForwardHook(self._own_hooks().after, hook)

    register_forward_hook = register_forward_post_hook

    def create_parameter(
        self,
        shape: Any,
        attr: AttrLike = None,
        dtype: Any = "float32",
        is_bias: bool = False,
        default_initializer: InitializerLike | None = None,
    ) -> Any:
        """A new Parameter, to be assigned to an attribute; None if `attr` is False."""
        return creation.create_parameter(shape, dtype, attr, is_bias, default_initializer)

    def _attach(self, name: str, member: Any, kind: type) -> Any:
        if hasattr(Layer, name):
            raise ValueError(f"{name!r} is an attribute of every Layer")
        setattr(self, name, None if member is None else checked_member(name, member, kind))
        return member

    def add_parameter(self, name: str, parameter: Parameter | None) -> Any:
        return self._attach(name, parameter, Parameter)

    def add_sublayer(self, name: str, sublayer: Layer | None) -> Any:
        return self._attach(name, sublayer, Layer)

    def register_buffer(self, name: str, tensor: Array, persistable: bool = True) -> None:
        """Keep a Tensor that is state but is not trained, as the attribute `name`."""
        self._attach(name, None if tensor is None else creation.as_buffer(tensor), Tensor)
        self._buffers = {**self._buffers, name: persistable}

    def _members(self) -> list[tuple[str, Any]]:
        """Everything that could be a parameter, a buffer or a sublayer, by name."""
        return list(vars(self).items())

    def _walk(self, prefix: str, ancestors: tuple[Layer, ...]) -> list[tuple[str, Layer]]:
        """This layer and all below it, by every path. An attribute that points back up is not followed."""
        found = [(prefix, self)]
        ancestors = (*ancestors, self)
        for name, member in self._members():
            if isinstance(member, Layer) and member not in ancestors:
                found.extend(member._walk(_joined(prefix, name), ancestors))
        return found

    def _tensors(
        self, prefix: str, include_sublayers: bool, wanted: Callable[[bool, bool | None], Any]
    ) -> list[tuple[str, Any]]:
        """`wanted` is told whether a Tensor is a parameter, and whether it is a persistable buffer."""
        found = []
        for path, layer in self._walk(prefix, ()) if include_sublayers else [(prefix, self)]:
            for name, member in layer._members():
                if isinstance(member, Tensor):
                    persistable = layer._buffers.get(name)
                    if wanted(isinstance(member, Parameter) and persistable is None, persistable):
                        found.append((_joined(path, name), member))
        return found

    def named_children(self) -> list[tuple[str, Layer]]:
        return _first_of_each([(name, item) for name, item in self._members() if isinstance(item, Layer)])

    def children(self) -> list[Layer]:
        return [layer for _, layer in self.named_children()]

    def named_sublayers(self, prefix: str = "", include_self: bool = False) -> list[tuple[str, Layer]]:
        return _first_of_each(self._walk(prefix, ()))[0 if include_self else 1 :]

    def sublayers(self, include_self: bool = False) -> list[Layer]:
        """All layers below this one, each once, parents first."""
        return [layer for _, layer in self.named_sublayers("", include_self)]

    def named_parameters(
        self, prefix: str = "", include_sublayers: bool = True
    ) -> list[tuple[str, Parameter]]:
        return _first_of_each(self._tensors(prefix, include_sublayers, lambda is_parameter, _: is_parameter))

    def parameters(self, include_sublayers: bool = True) -> list[Parameter]:
        """Each parameter once, even if several layers share it."""
        return [parameter for _, parameter in self.named_parameters("", include_sublayers)]

    def named_buffers(self, prefix: str = "", include_sublayers: bool = True) -> list[tuple[str, Tensor]]:
        return _first_of_each(self._tensors(prefix, include_sublayers, lambda _, kept: kept is not None))

    def buffers(self, include_sublayers: bool = True) -> list[Tensor]:
        return [buffer for _, buffer in self.named_buffers("", include_sublayers)]

    def state_dict(self) -> dict[str, Tensor]:
        """The parameters and persistable buffers themselves, not copies, by dotted name."""
        return dict(self._tensors("", True, lambda is_parameter, kept: is_parameter or kept))

    def set_state_dict(self, state_dict: Mapping[str, Array], strict: bool = False) -> UnmatchedKeys:
        """Copy values in place. Keys that do not match give a warning, or a ValueError if `strict`."""
        own = self.state_dict()
        loaded = {target for name, target in own.items() if name in state_dict}
        missing = [name for name, target in own.items() if target not in loaded]
        unexpected = [name for name in state_dict if name not in own]
        values = {
            name: checked_state(name, state_dict[name], own[name]) for name in own if name in state_dict
        }
        if missing or unexpected:
            message = f"the state dict lacks {missing} and has unexpected {unexpected}"
            if strict:
                raise ValueError(message)
            warnings.warn(message, stacklevel=2)
        for name, value in values.items():
            own[name].set_value(value)
        return UnmatchedKeys(missing, unexpected)

    load_state_dict = set_state_dict

    def startup_program(self) -> static.Program:
        """A program with one op for each lazy parameter, in creation order. Running it fills them."""
        return creation.startup_program(self.parameters())

    def train(self, mode: bool = True) -> Self:
        for layer in self.sublayers(include_self=True):
            layer.training = bool(mode)
        return self

    def eval(self) -> Self:
        """Make dropout and batch norm, here and in all sublayers, act as in inference."""
        return self.train(False)

    def apply(self, function: Callable[[Layer], object]) -> Self:
        """Call `function` on each sublayer, and last on this layer."""
        for layer in self.sublayers():
            function(layer)
        function(self)
        return self

    def astype(self, dtype: Any) -> Self:
        """Convert the floating parameters and buffers in place. Do so before making an optimizer."""
        for tensor in [*self.parameters(), *self.buffers()]:
            if tensor.dtype.kind == "f":
                creation.convert_in_place(tensor, dtype)
        return self

    def clear_grad(self) -> None:
        for parameter in self.parameters():
            parameter.clear_grad()

    clear_gradients = clear_grad

    def extra_repr(self) -> str:
        """What `repr` shows between the parentheses, before the sublayers."""
        shapes = [f"{name}={item.shape}" for name, item in self._members() if isinstance(item, Parameter)]
        plain = (int, float, str, tuple)
        options = [f"{k}={v!r}" for k, v in vars(self).items() if isinstance(v, plain) and k[0] != "_"]
        return ", ".join(shapes + [option for option in options if not option.startswith("training=")])

    def _lines(self, ancestors: tuple[Layer, ...]) -> list[str]:
        head, ancestors = f"{type(self).__name__}({self.extra_repr()}", (*ancestors, self)
        below = []
        for name, child in self._members():
            if isinstance(child, Layer) and child not in ancestors:
                first, *rest = child._lines(ancestors)
                below += [f"  ({name}): {first}", *(f"  {line}" for line in rest)]
        return [head, *below, ")"] if below else [f"{head})"]

    def __repr__(self) -> str:
        return "\n".join(self._lines(()))


def checked_state(name: str, value: Array, target: Array) -> Array:
    """An entry of a state dict as an array that `target` can take."""
    array = value._contents() if isinstance(value, Tensor) else np.asarray(value)
    if array.shape != target.shape:
        raise ValueError(f"{name!r} has shape {array.shape} in the state dict, but must have {target.shape}")
    if not np.can_cast(array.dtype, target.dtype, "same_kind"):
        raise TypeError(f"{name!r} has dtype {array.dtype} in the state dict, but must fit {target.dtype}")
    return array


def checked_member(name: str, member: Any, kind: type) -> Any:
    if not isinstance(name, str) or not name or "." in name:
        raise ValueError(f"a name must be a non-empty str with no dot, got {name!r}")
    if not isinstance(member, kind):
        raise TypeError(f"expected a {kind.__name__}, not {type(member).__name__}")
    return member
