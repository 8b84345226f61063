"""Run primitives and in-place writes on Tensors at once, and put them on the tape."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from dy2st.runtime import ops, tensor
from dy2st.runtime.autograd import errors, traced
from dy2st.runtime.autograd.errors import GradientError
from dy2st.runtime.autograd.mode import grad_enabled
from dy2st.runtime.autograd.rules import INEXACT, flows_to
from dy2st.runtime.autograd.tape import Application, Leaf, MultipleApplication, Node, results_of
from dy2st.runtime.autograd.writes import changed_since, note_write, owner_of
from dy2st.runtime.ops import Array, Key, Path, Primitive, Step, recorder

if TYPE_CHECKING:
    from dy2st.runtime.tensor import Tensor

_new, _ndarray = object.__new__, np.ndarray
_WHOLE = (ops.Slice(),)
_SLICE_PARTS = frozenset([int, type(None)])


class View:
    """How a Tensor was taken from `parent`, whose memory it shares."""

    __slots__ = ("attrs", "operands", "parent", "primitive", "root", "root_node")

    def __init__(
        self, parent: Tensor, primitive: Primitive, operands: Sequence[Array], attrs: dict[str, Any]
    ) -> None:
        self.parent = parent
        self.primitive = primitive
        self.operands = operands
        self.attrs = attrs
        self.root: Tensor = parent if parent._view is None else parent._view.root
        # The view's own node is right for as long as the root keeps this one.
        self.root_node = self.root._node

    def is_current(self, node: Node | None) -> bool:
        return self.root_node is self.root._node and (node is None or node.sources is not None)


def renew_view(x: Tensor) -> None:
    """Derive a view's node again, after a write to its root or a backward pass through it."""
    stale = []
    while x._view is not None and not x._view.is_current(x._node):
        stale.append((x, x._view))
        x = x._view.parent
    for x, view in reversed(stale):
        source, operands = view.parent._node, [view.parent._data, *view.operands]
        sources = [source, *[None] * len(view.operands)]
        x._node = source and Application(sources, view.primitive, operands, view.attrs, x._data)
        view.root_node = view.root._node


def _snapshot(operand: Array) -> Array:
    """The contents of an operand that is no Tensor. Nothing would tell of a later write to it."""
    if isinstance(operand, tensor.Tensor):
        operand = operand._data
    return operand.copy() if isinstance(operand, np.ndarray) else operand


def apply(_: Tensor, primitive: Primitive, operands: Sequence[Array], attrs: dict[str, Any]) -> Any:
    """`Tensor._apply`. Every eager op but the operators comes through here, so it makes few calls."""
    if recorder.get() is not None:
        return traced.apply(primitive, operands, attrs)
    tensor_type, enabled = tensor.Tensor, grad_enabled.get()
    arrays: list[Array] = []
    sources: list[Node | None] = []
    needs_gradient = has_ndarray = False
    for operand in operands:
        node = None
        if isinstance(operand, tensor_type):
            if enabled:
                node = operand._node if operand._view is None else operand._current_node()
                if node is not None and flows_to(primitive, len(arrays)):
                    needs_gradient = True
                else:
                    node = None
            operand = operand._data
        elif type(operand) is _ndarray:
            has_ndarray = True
        arrays.append(operand)
        sources.append(node)
    out = primitive.kernel(*arrays, **attrs) if attrs else primitive.kernel(*arrays)
    if needs_gradient and has_ndarray:
        arrays = [x._data if isinstance(x, tensor_type) else _snapshot(x) for x in operands]
    if primitive.multiple_results:
        source = MultipleApplication(sources, primitive, arrays, attrs, out) if needs_gradient else None
        return results_of(source, out)
    result = _new(tensor_type)
    result._data = out = out if type(out) is _ndarray else np.asarray(out)
    result._node = result._view = result._grad = None
    if needs_gradient and out.dtype.kind in INEXACT:
        result._node = Application(sources, primitive, arrays, attrs, out)
    if primitive.is_view and enabled and primitive is not ops.stop_gradient:
        parent = operands[0]
        if isinstance(parent, tensor_type) and (
            out.base is arrays[0] or owner_of(out) is owner_of(arrays[0])
        ):
            extra = [_snapshot(operand) for operand in operands[1:]] if len(operands) > 1 else ()
            result._view = View(parent, primitive, extra, attrs)
    return result


def basic_key(subscript: Any, ndim: int) -> Key | None:
    """The key for Python ints, slices of them and None, found more quickly than by `ops.parse`."""
    if type(subscript) is int:
        return (subscript,) + _WHOLE * (ndim - 1)
    key: list[Any] = []
    for entry in subscript if type(subscript) is tuple else (subscript,):
        if type(entry) is slice:
            parts = entry.start, entry.stop, entry.step
            if not _SLICE_PARTS.issuperset(map(type, parts)):
                return None
            entry = tuple.__new__(ops.Slice, parts)
        elif entry is None:
            ndim += 1
        elif type(entry) is not int:
            return None
        key.append(entry)
    return (*key, *_WHOLE * (ndim - len(key)))


def read(x: Tensor, subscript: Any, key: Key) -> Tensor:
    """`x[subscript]`, for a subscript with this basic key."""
    data = x._data
    out = data[subscript]
    is_view = type(out) is np.ndarray
    result = tensor.from_node(out if is_view else np.asarray(out), None)
    if grad_enabled.get():
        attrs, source = {"key": key}, x._node if x._view is None else x._current_node()
        if source is not None:
            result._node = Application((source,), ops.index, (data,), attrs, result._data)
        if is_view:
            result._view = View(x, ops.index, (), attrs)
    return result


def _write(array: Array, value: Array, path: Path, operands: Sequence[Array], mode: str, exact: bool) -> None:
    """Do what `update` does, in the array's own memory whatever its layout."""
    scatters = bool(path) and path[-1].name == "gather"
    positions = tuple(operands[len(operands) - path[-1].operand_count :]) if scatters else ()
    target = ops.follow(array, path[:-1] if scatters else path, operands)
    if owner_of(target) is not owner_of(array):
        array[...] = ops.update.kernel(array, value, *operands, path=path, mode=mode)
        note_write(array)
        return
    if not scatters:
        np.copyto(target, target + value if mode == "add" else value)
    elif mode == "add":
        np.add.at(target, positions, value)
    else:
        target[positions] = np.copy(value) if np.may_share_memory(value, target) else value
    note_write(target, positions, exact=exact)


def _keep_operands(node: Node | None, array: Array) -> None:
    """In `x *= y` the product needs the `x` that is about to be overwritten, so it gets a copy."""
    if (
        not isinstance(node, Application)
        or node.primitive in (ops.add, ops.subtract)
        or node.primitive.is_view
    ):
        return
    owner = owner_of(array)
    node.operands = [
        x.copy() if type(x) is np.ndarray and owner_of(x) is owner and not changed_since(x, node.time) else x
        for x in node.operands
    ]


def _updated(x: Tensor, source: Node | None, value: Array, operands: Sequence[Array], **attrs: Any) -> Node:
    sources = [x._node, source, *[None] * len(operands)]
    return Application(sources, ops.update, [x._data, value, *operands], attrs, x._data)


def store(x: Tensor, value: Array, path: Path, operands: Sequence[Array], mode: str) -> None:
    if not x._data.flags.writeable:
        raise ValueError("assignment destination is read-only")
    source = own = None
    if grad_enabled.get() and x.dtype.kind in INEXACT:
        source = value._current_node() if isinstance(value, tensor.Tensor) else None
        own = x._current_node()
    value = value._data if isinstance(value, tensor.Tensor) else value
    operands = [_snapshot(operand) for operand in operands]
    if source is None and own is None:
        _write(x._data, value, path, operands, mode, exact=False)
        return
    if isinstance((x if x._view is None else x._view.root)._node, Leaf):
        raise GradientError(errors.LEAF_WRITE)
    _keep_operands(source, x._data)
    _write(x._data, value, path, operands, mode, exact=True)
    node = _updated(x, source, value, operands, path=path, mode=mode)
    while x._view is not None:
        view, value = x._view, x._data
        x, step = view.parent, Step.of(view.primitive, len(view.operands), **view.attrs)
        node = _updated(x, node, value, view.operands, path=(step,))
    x._node = node
