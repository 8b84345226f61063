"""The types of IR values: arrays, whose sizes may be unknown, and lists of arrays."""

import math
from typing import Any, NamedTuple

import numpy as np

Shape = tuple[int | None, ...]


class ArrayType(NamedTuple):
    """A size of None is known only at run time. A scalar is an array with no axes."""

    shape: Shape
    dtype: np.dtype[Any]

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> int | None:
        known = [size for size in self.shape if size is not None]
        return math.prod(known) if len(known) == len(self.shape) else None

    def __str__(self) -> str:
        sizes = ", ".join("?" if size is None else str(size) for size in self.shape)
        return f"{self.dtype.name}[{sizes}]" if self.shape else self.dtype.name


class ListType(NamedTuple):
    """A list of any length. Its items may differ from each other in their unknown sizes."""

    item: ArrayType

    def __str__(self) -> str:
        return f"list<{self.item}>"


Type = ArrayType | ListType

BOOL = ArrayType((), np.dtype(np.bool_))
INDEX = ArrayType((), np.dtype(np.int64))


def join(first: Type, second: Type) -> Type | None:
    """The narrowest type that holds values of both, or None if dtype or rank differ."""
    if isinstance(first, ListType) and isinstance(second, ListType):
        item = join(first.item, second.item)
        return ListType(item) if isinstance(item, ArrayType) else None
    if isinstance(first, ListType) or isinstance(second, ListType):
        return None
    if first.dtype != second.dtype or first.ndim != second.ndim:
        return None
    sizes = zip(first.shape, second.shape, strict=True)
    return ArrayType(tuple(a if a == b else None for a, b in sizes), first.dtype)


def accepts(wide: Type, narrow: Type) -> bool:
    """Whether every value of `narrow` is a value of `wide`."""
    return join(wide, narrow) == wide
