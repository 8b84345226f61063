"""The objects that programs and their machine code refer to, as data that `marshal` takes."""

from __future__ import annotations

import functools
import importlib
import sys
from collections.abc import Callable
from types import CellType, FunctionType
from typing import Any, ParamSpec

import numpy as np

from dy2st.runtime import ir, ops

P = ParamSpec("P")

_OURS = "dy2st.runtime."
_PLAIN = {type(None), type(...), bool, int, float, complex, str, bytes}
_HOLDERS: dict[str, Any] = {"tuple": tuple, "list": list}
_HOLDER_TAGS = {kind: tag for tag, kind in _HOLDERS.items()}
_KERNELS = {id(primitive.kernel): primitive.name for primitive in ops.BUILT_IN}
# Of the arrays that the passes compute. More would push many other programs out of the cache.
_MOST_ARRAY_BYTES = 1 << 20


class Unencodable(Exception):
    """The object means nothing to another process."""


def remade_on_loading(make: Callable[P, Any]) -> Callable[P, Callable[..., Any]]:
    """Decorate a function that makes functions: each is then stored as the call that made it."""

    @functools.wraps(make)
    def make_and_note(*args: P.args, **kwargs: P.kwargs) -> Any:
        made = make(*args, **kwargs)
        made.recipe = make_and_note, args, kwargs
        return made

    return make_and_note


class Encoding:
    """Plain data stays as it is. Anything else becomes a tuple that begins with a tag."""

    def __init__(self) -> None:
        self._lent: list[Any] = []
        self._places: dict[Any, int] = {}
        self._array_bytes = 0

    def lend(self, value: Any) -> int:
        """Refer to `value` by a number. Whoever decodes must lend the like, in the same order."""
        place = self._places.setdefault(_identity(value), len(self._lent))
        if place == len(self._lent):
            self._lent.append(value)
        return place

    def encode(self, value: Any, *, is_key: bool = False) -> Any:
        """A key has no functions, since their code does not say what they do."""
        try:
            return self._encode(value, is_key)
        except RecursionError:
            raise Unencodable from None

    def _encode(self, value: Any, is_key: bool) -> Any:
        kind = type(value)
        if kind in _PLAIN:
            return value
        if kind in _HOLDER_TAGS:
            return _HOLDER_TAGS[kind], *[self._encode(part, is_key) for part in value]
        if kind is dict:
            return "dict", *[self._encode(pair, is_key) for pair in value.items()]
        if (place := self._places.get(_identity(value))) is not None:
            return "lent", place
        if isinstance(value, tuple) and kind.__module__.startswith(_OURS):
            return "record", _named(kind), *[self._encode(part, is_key) for part in value]
        if isinstance(value, np.dtype):
            return "dtype", _dtype_code(value)
        if isinstance(value, ops.Primitive) and value in ops.BUILT_IN:
            return "primitive", value.name
        if id(value) in _KERNELS:
            return "kernel", _KERNELS[id(value)]
        if kind is np.ndarray or isinstance(value, np.generic):
            return self._array(value)
        if value is NotImplemented:
            return "named", "builtins", "NotImplemented"
        if isinstance(value, type):
            return self._class(value) if is_key else _named(value)
        if kind is functools.partial:
            return "partial", self._encode((value.func, value.args, value.keywords), is_key)
        if kind is FunctionType and not is_key and value.__module__.startswith(_OURS):
            return self._function(value)
        raise Unencodable

    def _class(self, kind: type) -> Any:
        """A class of the user's, such as an error that an op raises, matters only by its ancestors."""
        return "class", self.lend(kind), [(base.__module__, base.__qualname__) for base in kind.__mro__]

    def _array(self, array: Any) -> Any:
        self._array_bytes += array.nbytes
        if self._array_bytes > _MOST_ARRAY_BYTES or not array.flags.c_contiguous:
            raise Unencodable
        return "array", _dtype_code(array.dtype), array.shape, array.tobytes(), isinstance(array, np.generic)

    def _function(self, function: Any) -> Any:
        if hasattr(function, "recipe"):
            return "made", self._encode(function.recipe, is_key=False)
        if "<" not in function.__qualname__:
            return _named(function)
        try:
            cells = [cell.cell_contents for cell in function.__closure__ or ()]
        except ValueError:  # an empty cell
            raise Unencodable from None
        state = self._encode((cells, function.__defaults__, function.__kwdefaults__), is_key=False)
        return "closure", function.__globals__["__name__"], function.__code__, state

    def decode(self, data: Any) -> Any:
        if type(data) is not tuple:
            return data
        match data:
            case "tuple" | "list" as tag, *parts:
                return _HOLDERS[tag](map(self.decode, parts))
            case "dict", *pairs:
                return dict(map(self.decode, pairs))
            case "lent", place:
                return self._lent[place]
            case "record", kind, *parts:
                return tuple.__new__(self.decode(kind), map(self.decode, parts))
            case "dtype", code:
                return np.dtype(code)
            case "primitive", name:
                return ops.PRIMITIVES[name]
            case "kernel", name:
                return ops.PRIMITIVES[name].kernel
            case "array", code, shape, content, is_scalar:
                array = np.frombuffer(content, code).reshape(shape)
                return array[()] if is_scalar else ir.constant(array).constant
            case "named", module, name:
                return getattr(importlib.import_module(module), name)
            case "partial" | "made" as tag, call:
                function, args, kwargs = self.decode(call)
                bound = functools.partial(function, *args, **kwargs)
                return bound if tag == "partial" else bound()
            case "closure", module, code, state:
                return functools.partial(self._call_closure, module, code, state)
        raise AssertionError(data[0])

    def _call_closure(self, module: str, code: Any, state: Any, /, *args: Any, **kwargs: Any) -> Any:
        """Closures only make errors, so their part of the compiler is imported when one is called."""
        cells, defaults, keyword_defaults = self.decode(state)
        variables = vars(importlib.import_module(module))
        function = FunctionType(code, variables, None, defaults, tuple(map(CellType, cells)))
        function.__kwdefaults__ = keyword_defaults
        return function(*args, **kwargs)


def _identity(value: Any) -> Any:
    return value if type(value) is ir.Position else id(value)


def _dtype_code(dtype: np.dtype[Any]) -> str:
    if dtype.kind not in "biufc" or not dtype.isnative or dtype.metadata:
        raise Unencodable
    return dtype.char


def _named(value: Any) -> Any:
    module, name = value.__module__, value.__qualname__
    is_known = module.partition(".")[0] in ("builtins", "numpy") or module.startswith(_OURS)
    if not is_known or getattr(sys.modules.get(module), name, None) is not value:
        raise Unencodable
    return "named", module, name
