"""Walk the lists, tuples, dicts and slices that hold a call's arguments and results."""

from collections.abc import Callable, Iterator
from typing import Any


def leaves(nest: Any) -> Iterator[Any]:
    if isinstance(nest, list | tuple):
        for part in nest:
            yield from leaves(part)
    elif isinstance(nest, dict):
        yield from leaves(list(nest.values()))
    elif isinstance(nest, slice):
        yield from (nest.start, nest.stop, nest.step)
    else:
        yield nest


def map_leaves(change: Callable[[Any], Any], nest: Any) -> Any:
    if isinstance(nest, list | tuple):
        parts = [map_leaves(change, part) for part in nest]
        if isinstance(nest, list):
            return parts
        return nest._make(parts) if hasattr(nest, "_make") else tuple(parts)
    if isinstance(nest, dict):
        return {key: map_leaves(change, part) for key, part in nest.items()}
    if isinstance(nest, slice):
        return slice(change(nest.start), change(nest.stop), change(nest.step))
    return change(nest)
