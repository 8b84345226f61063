"""Checks for the sizes and options that layers and their functions take."""

import operator
from collections.abc import Collection, Sequence
from typing import Any

# One size for every spatial axis, or one for each.
SizeLike = int | Sequence[int]
# Also a (before, after) pair for each axis, "same" or "valid".
PaddingLike = int | Sequence[SizeLike] | str


def size(name: str, value: Any, lowest: int = 1) -> int:
    if type(value) is int and value >= lowest:
        return value
    if not hasattr(value, "__index__") or operator.index(value) < lowest:
        raise ValueError(f"{name} must be an integer of at least {lowest}, got {value!r}")
    return operator.index(value)


def sizes(name: str, value: Any, count: int | None = None, lowest: int = 1) -> tuple[int, ...]:
    """A tuple of `count` sizes, or of any number if that is None. A lone size is repeated."""
    if not isinstance(value, list | tuple):
        return (size(name, value, lowest),) * (count or 1)
    if count not in (None, len(value)):
        raise ValueError(f"{name} must have {count} entries, got {value!r}")
    return tuple([size(name, entry, lowest) for entry in value])


def pairs(value: Any, count: int) -> tuple[Any, ...]:
    """(before, after) for each axis, from one size, or one size or pair for each axis."""
    entries = value if isinstance(value, list | tuple) else [value] * count
    if len(entries) != count:
        raise ValueError(f"padding must have {count} entries, got {value!r}")
    return tuple([sizes("padding", entry, 2, lowest=0) for entry in entries])


def padding(value: PaddingLike, count: int) -> Any:
    """Pairs, or "same"."""
    if not isinstance(value, str):
        return pairs(value, count)
    return "same" if choice("padding", value.lower(), ("same", "valid")) == "same" else pairs(0, count)


def pooling(rank: int, kernel_size: SizeLike, stride: SizeLike | None, given: PaddingLike) -> tuple[Any, ...]:
    """The window, the stride and the padding."""
    window, padded = sizes("kernel_size", kernel_size, rank), padding(given, rank)
    if padded != "same" and any(max(pair) >= taps for pair, taps in zip(padded, window, strict=True)):
        raise ValueError(f"padding {given!r} must be smaller than the kernel {window}")
    return window, window if stride is None else sizes("stride", stride, rank), padded


def output_padding(value: SizeLike, stride: tuple[int, ...]) -> tuple[int, ...]:
    extras = sizes("output_padding", value, len(stride), lowest=0)
    if any(extra >= step for extra, step in zip(extras, stride, strict=True)):
        raise ValueError(f"output_padding {extras} must be below the stride {stride}")
    return extras


def output_sizes(value: Any, count: int) -> tuple[int | None, ...]:
    """Like `sizes`, but an entry may be None."""
    if not isinstance(value, list | tuple) or len(value) != count:
        return sizes("output_size", value, count)
    return tuple([None if entry is None else size("output_size", entry) for entry in value])


def fraction(name: str, value: float) -> float:
    if not 0 <= value <= 1:
        raise ValueError(f"{name} must lie between 0 and 1, got {value!r}")
    return float(value)


def not_negative(name: str, value: float) -> float:
    if not value >= 0:
        raise ValueError(f"{name} cannot be negative, got {value!r}")
    return float(value)


def choice(name: str, value: str, options: Collection[str]) -> str:
    if value not in options:
        raise ValueError(f"{name} must be one of {', '.join(map(repr, options))}, got {value!r}")
    return value


def required(weight_attr: Any) -> Any:
    if weight_attr is False:
        raise ValueError("this layer cannot do without its weight")
    return weight_attr
