"""Declared types of arguments."""

import operator
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np


class InputSpec:
    """The shape and dtype of an argument. None, or -1, stands for a dimension of any size."""

    def __init__(self, shape: Iterable[int | None], dtype: Any = "float32", name: str | None = None) -> None:
        self.shape = tuple(None if size is None or size == -1 else operator.index(size) for size in shape)
        if any(size is not None and size < 0 for size in self.shape):
            raise ValueError(f"the shape {self.shape} has a negative size")
        self.dtype = np.dtype(dtype)
        self.name = name

    def __eq__(self, other: object) -> bool:
        return isinstance(other, InputSpec) and vars(self) == vars(other)

    def __hash__(self) -> int:
        return hash((self.shape, self.dtype, self.name))

    def __repr__(self) -> str:
        name = "" if self.name is None else f", name={self.name!r}"
        return f"InputSpec({list(self.shape)}, {self.dtype.name!r}{name})"

    def check(self, value: Any, label: str) -> None:
        named = f"argument `{label}`" + (f" ({self.name!r})" if self.name not in (None, label) else "")
        if type(value) in (bool, int, float, complex) and not self.shape:
            if np.result_type(value, self.dtype) == self.dtype:
                return
            raise TypeError(f"{named} is a {type(value).__name__}, but its InputSpec says {self.dtype}")
        if not hasattr(value, "dtype") or not hasattr(value, "shape"):
            raise TypeError(f"{named} must be an array or a Tensor, not a {type(value).__name__}")
        if value.dtype != self.dtype:
            raise TypeError(f"{named} has dtype {value.dtype}, but its InputSpec says {self.dtype}")
        shape = tuple(value.shape)
        if len(shape) != len(self.shape) or any(
            n not in (None, k) for n, k in zip(self.shape, shape, strict=True)
        ):
            raise ValueError(f"{named} has shape {shape}, but its InputSpec says {self.shape}")


def as_specs(input_spec: Any) -> tuple[Any, ...] | None:
    """One entry for each leading argument: an InputSpec, a nest of them, or anything else for no rule."""
    if input_spec is None:
        return None
    if not isinstance(input_spec, InputSpec | list | tuple):
        raise TypeError(f"input_spec must be a list of InputSpec, not a {type(input_spec).__name__}")

    def converted(entry: Any) -> Any:
        if isinstance(entry, dict):
            return {key: converted(part) for key, part in entry.items()}
        if type(entry) in (list, tuple):
            return type(entry)(map(converted, entry))
        is_example = not isinstance(entry, InputSpec) and hasattr(entry, "dtype") and hasattr(entry, "shape")
        return InputSpec(entry.shape, entry.dtype) if is_example else entry

    return (input_spec,) if isinstance(input_spec, InputSpec) else tuple(map(converted, input_spec))


def check_arguments(
    specs: Sequence[Any], arguments: dict[str, Any], names: Sequence[str]
) -> set[tuple[str, int]]:
    """Raise for an argument that breaks its spec. Gives the open axes, by the labels that guards use."""
    if len(specs) > len(names):
        raise TypeError(f"input_spec has {len(specs)} entries, for a function of {len(names)} arguments")
    open_axes = set()
    for spec, name in zip(specs, names, strict=False):
        for leaf, value, label in _leaves(spec, arguments[name], name) if name in arguments else ():
            leaf.check(value, label)
            open_axes |= {(label, axis) for axis, size in enumerate(leaf.shape) if size is None}
    return open_axes


def _leaves(spec: Any, value: Any, label: str) -> Iterator[tuple[InputSpec, Any, str]]:
    if isinstance(spec, InputSpec):
        yield spec, value, label
    elif isinstance(spec, dict | list | tuple):
        keys = list(spec) if isinstance(spec, dict) else list(range(len(spec)))
        if not isinstance(value, dict if isinstance(spec, dict) else list | tuple) or len(value) != len(keys):
            raise TypeError(f"argument `{label}` does not have the structure that input_spec gives it")
        for key in keys:
            if isinstance(value, dict) and key not in value:
                raise TypeError(f"argument `{label}` lacks the key {key!r} that input_spec gives it")
            yield from _leaves(spec[key], value[key], f"{label}[{key!r}]")
