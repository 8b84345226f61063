"""The arguments of a call as JSON text, with a hole for each operand.

`f(x, [1, n], axis=0)` has the text `[[{"array": 0}, {"list": [1, {"number": 1}]}], {"axis": 0}]`.
A hole says what the function gets: an "array", a NumPy "scalar" or a Python "number".
"""

from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import Any

import numpy as np

from dy2st.runtime.ops.primitive import Array, NotTraceable
from dy2st.runtime.records import dataclass

Arguments = tuple[list[Any], dict[str, Any]]
_Filler = Callable[[Sequence[Array]], Any]


@dataclass(frozen=True)
class Hole:
    """An operand in its place among the arguments."""

    operand: Any


def _borrowed(operand: Array) -> Array:
    """Read-only, so that no function can change an operand."""
    if type(operand) is np.ndarray and not operand.flags.writeable:
        return operand
    view = np.asarray(operand).view()
    view.setflags(write=False)
    return view


_HOLES: dict[str, Callable[[Array], Any]] = {
    "array": _borrowed,
    "scalar": lambda operand: operand[()],
    "number": lambda operand: operand.item(),
}
_GROUPS: dict[str, Callable[[list[Any]], Any]] = {
    "list": list,
    "tuple": tuple,
    "slice": lambda parts: slice(*parts),
    "range": lambda parts: range(*parts),
    "complex": lambda parts: complex(*parts),
}
_PLAIN = (type(None), bool, int, float, str)


def _hole_for(x: Array) -> str:
    kind = getattr(x, "python_type", type(x))
    if kind in (bool, int, float, complex):
        return "number"
    return "scalar" if issubclass(kind, np.generic) else "array"


def write_template(args: Sequence[Any], kwargs: dict[str, Any]) -> tuple[str, list[Array]]:
    """The text, and the operands that fill its holes."""
    operands: list[Array] = []

    def encode(x: Any) -> Any:
        if type(x) in _PLAIN:
            return x
        if isinstance(x, list | tuple):
            return {"list" if isinstance(x, list) else "tuple": [encode(part) for part in x]}
        if isinstance(x, slice | range):
            return {type(x).__name__: [encode(part) for part in (x.start, x.stop, x.step)]}
        if type(x) is complex:
            return {"complex": [x.real, x.imag]}
        if isinstance(x, np.dtype | type) and np.dtype(x).kind in "biufc":
            return {"dtype": np.dtype(x).str}
        if isinstance(x, type) or not hasattr(x, "dtype"):
            raise NotTraceable(f"a program cannot hold an argument of type {type(x).__name__}")
        operands.append(x)
        return {_hole_for(x): len(operands) - 1}

    import json

    encoded = [[encode(x) for x in args], {key: encode(x) for key, x in kwargs.items()}]
    return json.dumps(encoded), operands


def _filler(node: Any, count: int, holes: dict[str, Callable[[Array], Any]]) -> _Filler:
    if type(node) in _PLAIN:
        return lambda operands: node
    ((tag, content),) = dict(node).items()
    if tag in holes and type(content) is int and 0 <= content < count:
        convert = holes[tag]
        return lambda operands: convert(operands[content])
    if tag in _GROUPS:
        group, parts = _GROUPS[tag], [_filler(part, count, holes) for part in content]
        return lambda operands: group([part(operands) for part in parts])
    if tag == "dtype" and (dtype := np.dtype(str(content))).kind in "biufc":
        return lambda operands: dtype
    raise TypeError(f"{tag!r} does not describe an argument")


def _read(
    text: str, count: int, holes: dict[str, Callable[[Array], Any]]
) -> Callable[[Sequence[Array]], Arguments]:
    import json

    args, kwargs = json.loads(text)
    positional = [_filler(node, count, holes) for node in args]
    named = [(key, _filler(node, count, holes)) for key, node in dict(kwargs).items()]
    return lambda operands: (
        [fill(operands) for fill in positional],
        {key: fill(operands) for key, fill in named} if named else {},
    )


@lru_cache(maxsize=4096)
def read_template(text: str, count: int) -> Callable[[Sequence[Array]], Arguments]:
    """A function from `count` real operands to the arguments."""
    return _read(text, count, _HOLES)


def template_holes(text: str, operands: Sequence[Any]) -> Arguments:
    """The arguments, with a `Hole` for each operand."""
    return _read(text, len(operands), dict.fromkeys(_HOLES, Hole))(operands)


def template_caller(function: Callable[..., Any], text: str, count: int) -> Callable[[Sequence[Array]], Any]:
    """A function that calls `function` with the arguments for `count` real operands."""
    import json

    arguments = read_template(text, count)
    args, kwargs = json.loads(text)
    rest, options = args[count:], dict(kwargs)
    leads_with_arrays = args[:count] == [{"array": place} for place in range(count)]
    if leads_with_arrays and all(type(node) in _PLAIN for node in (*rest, *options.values())):
        # The usual call, which is worth sparing the work of filling in.
        if count == 1 and not options:
            return lambda operands: function(_borrowed(operands[0]), *rest)
        return lambda operands: function(*map(_borrowed, operands), *rest, **options)

    def call(operands: Sequence[Array]) -> Any:
        positional, named = arguments(operands)
        return function(*positional, **named)

    return call
