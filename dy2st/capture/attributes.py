"""Python's rules for attributes, followed by hand so that user code on the way is converted."""

from __future__ import annotations

import functools
from collections.abc import Callable
from types import (
    FunctionType,
    MemberDescriptorType,
    MethodDescriptorType,
    MethodType,
    ModuleType,
    WrapperDescriptorType,
)
from typing import TYPE_CHECKING, Any, NoReturn

import numpy as np

from dy2st.capture import (
    branches,
    calls,
    containers,
    effects,
    iteration,
    numbers,
    randomness,
    statements,
    tensors,
)
from dy2st.capture.failures import native
from dy2st.capture.session import current, refuse
from dy2st.capture.state import fields_of
from dy2st.capture.tensor_values import is_tensor
from dy2st.capture.values import (
    ABSENT,
    CONTAINERS,
    KEPT,
    Choice,
    Symbolic,
    builtin_base,
    is_atom,
    is_written_in_python,
    python_type,
    stand_in,
)
from dy2st.runtime.tracing import Traced, TracedNumber

if TYPE_CHECKING:
    from dy2st.capture.outside import Slot


def is_user_object(value: Any) -> bool:
    kind = type(value)
    return (
        is_written_in_python(kind) and not isinstance(value, Traced | Symbolic) and not calls.is_trusted(kind)
    )


def describe(value: Any) -> str:
    outside, kind = current().outside, python_type(value).__name__
    kind = f"{value.dtype} {kind}" if isinstance(value, np.ndarray) else kind
    return (
        f"the {kind} `{outside.source_of(value).label}`"
        if outside.owns(value)
        else f"an object of type {kind}"
    )


def require_stateless(value: Any, operation: str) -> None:
    """Refuse to run code that we cannot see on an object whose state we do not guard."""
    kind, is_held = type(value), current().outside.owns(value) or id(value) in current().instances
    if is_held and kind not in CONTAINERS and lookup(kind, operation) is not ABSENT:
        refuse(f"{describe(value)} has a `{operation}` that is not written in Python", final=True)


def _definer(classes: tuple[type, ...], name: str) -> type | None:
    outside = current().outside
    return next((base for base in classes if name in vars(base) or outside.written_slot(base, name)), None)


def lookup(kind: type, name: str) -> Any:
    """What the class holds under this name, before any descriptor acts."""
    return next((vars(base)[name] for base in kind.__mro__ if name in vars(base)), ABSENT)


def python_method(value: Any, name: str) -> Callable[..., Any] | None:
    """A special method that the object's class defines in Python, ready to be called with hooks on."""
    if not is_user_object(value):
        return None
    found = lookup(type(value), name)
    if not isinstance(found, FunctionType) and not calls.is_static_function(found):
        return None
    return functools.partial(calls.call, _class_attribute(type(value), name), value)


def read(slot: Slot, missing: Callable[[], Any]) -> Any:
    def resolve(value: Any) -> Any:
        value = slot.original() if value is KEPT else value
        return missing() if value is ABSENT else value

    return _resolved(slot.value, resolve)


def _resolved(value: Any, resolve: Callable[[Any], Any]) -> Any:
    if type(value) is Choice and not any(item is KEPT or item is ABSENT for item in value.alternatives):
        return value
    return branches.choose(value, resolve)


def write(slot: Slot, value: Any) -> None:
    current().outside.note_written(slot.owner, slot)
    slot.value = value
    effects.note_write(slot)


def _missing(value: Any, name: str) -> NoReturn:
    owner = (
        f"type object '{value.__name__}'"
        if isinstance(value, type)
        else f"'{python_type(value).__name__}' object"
    )
    raise AttributeError(f"{owner} has no attribute '{name}'")


def _class_attribute(kind: type, name: str) -> Any:
    if not is_written_in_python(kind):
        return native(getattr, kind, name)
    outside, definer = current().outside, _definer(kind.__mro__, name)
    slot = (definer and outside.written_slot(definer, name)) or outside.slot(kind, name)
    return read(slot, lambda: _missing(kind, name))


def _module_attribute(module: ModuleType, name: str) -> Any:
    outside = current().outside
    if name not in vars(module) and "__getattr__" in vars(module):
        native(getattr, module, name)  # This may import a submodule.
    label = f"{outside.source_of(module).label}.{name}"
    if name not in vars(module) and hasattr(module, name):
        return outside.slot(module, name, label).original()

    def missing() -> NoReturn:
        raise AttributeError(f"module '{module.__name__}' has no attribute '{name}'")

    return read(outside.slot(vars(module), name, label, is_item=True), missing)


def get(value: Any, name: str, missing: Callable[[], Any] | None = None) -> Any:
    """`missing`, if given, may be called in place of raising AttributeError."""
    kind = type(value)
    if kind is Choice:
        return branches.choose(value, lambda chosen: get(chosen, name))
    if name == "__class__":
        return tensors.type_of(value)
    if isinstance(value, ModuleType):
        return _module_attribute(value, name)
    if is_tensor(value):
        return tensors.get_attribute(value, name)
    if isinstance(value, Traced | Symbolic):
        return _symbolic_attribute(value, name)
    if isinstance(value, type):
        return _class_attribute(value, name)
    if kind is super:
        return _inherited(value, name)
    if randomness.is_generator(value) and callable(lookup(kind, name)):
        return getattr(value, name)
    capture = current()
    is_held = capture.outside.owns(value) or id(value) in capture.instances
    if kind in CONTAINERS or not (is_held or is_user_object(value)) or calls.is_numpy_helper(value):
        return calls.lifted(native(getattr, value, name))
    if python_method(value, "__getattribute__"):
        refuse(f"{describe(value)} has its own `__getattribute__`", final=True)
    fallback = python_method(value, "__getattr__")
    return get_stored(
        value, name, (lambda: fallback(name)) if fallback else missing or (lambda: _missing(value, name))
    )


def get_stored(value: Any, name: str, missing: Callable[[], Any]) -> Any:
    """`object.__getattribute__`."""
    capture, kind = current(), type(value)
    outside, found = capture.outside, lookup(kind, name)
    if isinstance(value, np.ndarray):
        refuse(
            f"{describe(value)} is not a plain array of numbers", "Convert it with `np.asarray`.", final=True
        )
    if name == "__dict__":
        return _namespace(value)
    if isinstance(found, property) or _has_python(found, "__set__"):
        return _bind(kind, name, value)
    if is_atom(value) and name in ("name", "value"):
        return outside.slot(value, name).original()
    is_own = name in getattr(value, "__dict__", ()) if kind.__dictoffset__ else False
    if not outside.owns(value):
        if is_own or type(found) is MemberDescriptorType:
            field = (
                fields_of(value).get(name, ABSENT)
                if id(value) in capture.instances
                else native(getattr, value, name)
            )
            return _resolved(
                field, lambda item: _from_class(value, name, missing) if item is ABSENT else item
            )
        return _from_class(value, name, missing)
    if not is_own and not outside.written_slot(value, name):
        definer = _definer(kind.__mro__, name)
        is_special = _has_python(found, "__get__") or isinstance(
            found, MethodDescriptorType | WrapperDescriptorType
        )
        if is_special or (definer and outside.written_slot(definer, name)):
            if kind.__dictoffset__:
                source = outside.source_of(value)
                absent = f"{outside.guards.constant(name)} not in {source.name}.__dict__"
                outside.guards.require(absent, f"`{source.label}` has no `{name}` of its own")
            return _from_class(value, name, missing)
    return read(outside.slot(value, name), missing)


def _namespace(value: Any) -> Any:
    """`vars(value)`, as a copy that must not be changed."""
    outside = current().outside
    if outside.owns(value):
        source = outside.source_of(value)
        names = tuple(vars(value))
        outside.guards.require_equal(
            outside.guards.read(f"tuple({source.name}.__dict__)", source.label), names
        )
        written = [slot.key[0] for slot in outside.written if getattr(slot, "owner", None) is value]
    else:
        names, written = tuple(vars(value)), []

    def missing() -> NoReturn:
        refuse("an object's `__dict__` is read after an attribute was deleted")

    fields = {name: get_stored(value, name, missing) for name in (*names, *written)}
    current().namespaces[id(fields)] = fields
    return fields


def _has_python(descriptor: Any, name: str) -> bool:
    return isinstance(lookup(type(descriptor), name), FunctionType)


def _from_class(value: Any, name: str, missing: Callable[[], Any]) -> Any:
    definer = _definer(type(value).__mro__, name)
    if definer is None or type(vars(definer).get(name)) is MemberDescriptorType:
        if definer is None and is_written_in_python(type(value)):
            current().outside.slot(type(value), name).original()
        return missing()
    return _bind(type(value), name, value)


def _bind(kind: type, name: str, instance: Any) -> Any:
    """What a class attribute gives when it is read through an instance."""
    found, outside = lookup(kind, name), current().outside
    if isinstance(found, property):
        getter = get(_class_attribute(kind, name), "fget") if is_written_in_python(kind) else None
        return native(found.__get__, instance) if getter is None else calls.call(getter, instance)
    if isinstance(found, functools.cached_property):
        result = calls.call(get(_class_attribute(kind, name), "func"), instance)
        set_stored(instance, name, result)
        return result
    if isinstance(found, FunctionType) or calls.is_static_function(found):
        return MethodType(_class_attribute(kind, name), instance)
    if isinstance(found, classmethod):
        return MethodType(_class_attribute(kind, name).__func__, type(instance))
    if _has_python(found, "__get__"):
        outside.source_of(found, name)
        return calls.call(_class_attribute(type(found), "__get__"), found, instance, type(instance))
    if hasattr(type(found), "__get__") and not isinstance(found, staticmethod):
        return native(found.__get__, instance, type(instance))
    return _class_attribute(kind, name)


def _inherited(proxy: Any, name: str) -> Any:
    classes = proxy.__self_class__.__mro__
    definer = _definer(classes[classes.index(proxy.__thisclass__) + 1 :], name)
    if definer is None:
        _missing(proxy, name)
    if proxy.__self__ is not proxy.__self_class__:
        return _bind(definer, name, proxy.__self__)
    found = _class_attribute(definer, name)
    return MethodType(found.__func__, proxy.__self__) if type(found) is MethodType else found


def _symbolic_attribute(value: Any, name: str) -> Any:
    if not hasattr(python_type(value), name):
        native(getattr, stand_in(value), name) if isinstance(value, Traced) else _missing(value, name)
    if isinstance(value, iteration.Cursor) and name in ("__next__", "__iter__"):
        return functools.partial(next if name == "__next__" else iter, value)
    if isinstance(value, TracedNumber) and name in ("bit_length", "bit_count", "is_integer"):
        return functools.partial(numbers.in_python, getattr(python_type(value), name), value)
    is_range_field = python_type(value) is range and name in ("start", "stop", "step")
    if not is_range_field and not (isinstance(value, Traced) and hasattr(type(value), name)):
        if isinstance(value, Traced) and hasattr(type(value), "__getattr__"):
            return native(getattr, value, name)
        refuse(f"`{python_type(value).__name__}.{name}` is not captured for a value that depends on the data")
    return native(getattr, value, name)


def has(value: Any, name: str) -> Any:
    return get_or(value, name, lambda found: True, lambda: False)


def get_or(value: Any, name: str, present: Callable[[Any], Any], absent: Callable[[], Any]) -> Any:
    def attempt(chosen: Any) -> Any:
        try:
            with statements.Handling(lambda: (AttributeError,)):
                found = get(chosen, name, lambda: ABSENT)
        except AttributeError:
            return absent()
        return branches.choose(found, lambda item: absent() if item is ABSENT else present(item))

    return branches.choose(value, attempt)


def set(value: Any, name: str, new: Any) -> None:
    """Assign an attribute, or delete it if `new` is ABSENT."""
    if type(value) is Choice:
        branches.choose(value, lambda chosen: set(chosen, name, new))
    elif is_tensor(value):
        tensors.set_attribute(value, name, new)
    elif method := python_method(value, "__delattr__" if new is ABSENT else "__setattr__"):
        method(name) if new is ABSENT else method(name, new)
    else:
        set_stored(value, name, new)


def set_stored(value: Any, name: str, new: Any) -> None:
    """`object.__setattr__` and `object.__delattr__`."""
    capture, kind = current(), type(value)
    outside, found = capture.outside, lookup(kind, name)
    arguments = (value,) if new is ABSENT else (value, new)
    if isinstance(found, property) and is_written_in_python(kind):
        accessor = get(_class_attribute(kind, name), "fdel" if new is ABSENT else "fset")
        if accessor is None:
            native(found.__delete__ if new is ABSENT else found.__set__, *arguments)
        calls.call(accessor, *arguments)
    elif _has_python(found, "__set__"):
        outside.source_of(found, name)
        calls.call(
            _class_attribute(type(found), "__delete__" if new is ABSENT else "__set__"), found, *arguments
        )
    elif id(value) in capture.instances or (isinstance(value, BaseException) and not outside.owns(value)):
        containers.require_unfrozen(value)
        base = builtin_base(kind)
        native(base.__delattr__ if new is ABSENT else base.__setattr__, value, name, *arguments[1:])
    elif _can_hold(value, name, found):
        is_module = isinstance(value, ModuleType)
        slot = outside.slot(vars(value) if is_module else value, name, is_item=is_module)
        if new is ABSENT:
            read(slot, lambda: _missing(value, name))
        write(slot, new)
    elif is_atom(value) or kind in CONTAINERS:
        native(setattr, value, name, None)
    else:
        refuse(f"the attribute `{name}` of {describe(value)} is assigned", final=True)


def _can_hold(value: Any, name: str, found: Any) -> bool:
    """Whether storing this attribute of an outside object later is sure to work, and do nothing else."""
    if isinstance(value, type):
        return is_written_in_python(value) and not name.startswith("__")
    if not current().outside.owns(value) or isinstance(value, np.ndarray):
        return False
    if hasattr(type(found), "__set__"):
        return type(found) is MemberDescriptorType and is_written_in_python(found.__objclass__)
    return bool(type(value).__dictoffset__) or hasattr(value, "__dict__")
