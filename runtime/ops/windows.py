"""The geometry of a window that slides over the trailing axes of an (N, C, ...) array."""

import itertools
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from dy2st.runtime.ir import Shape
from dy2st.runtime.ops.primitive import Array, require

Sizes = tuple[int, ...]
# How much is added before and after each spatial axis.
Padding = tuple[tuple[int, int], ...]


def check_window(rank: int, padding: Padding, *positive: Sequence[Any]) -> None:
    require(rank >= 1, "there must be a batch axis, a channel axis and at least one more")
    require(all(len(sizes) == rank for sizes in (padding, *positive)), "one entry for each spatial axis")
    require(all(type(n) is int and n > 0 for sizes in positive for n in sizes), "sizes must be positive")
    require(all(len(pair) == 2 for pair in padding), "padding comes in pairs")
    require(all(type(n) is int and n >= 0 for pair in padding for n in pair), "padding cannot be negative")


def window_counts(
    sizes: Shape, window: Sequence[Any], stride: Sizes, padding: Padding, dilation: Sizes
) -> Any:
    """How many times the window fits along each axis."""
    counts: list[int | None] = []
    for size, taps, step, (before, after), gap in zip(sizes, window, stride, padding, dilation, strict=True):
        if size is None:
            counts.append(None)
            continue
        spare = size + before + after - (taps - 1) * gap - 1
        if spare < 0 or size == 0:
            raise ValueError(f"a window of size {tuple(window)} does not fit in an input of size {sizes}")
        counts.append(spare // step + 1)
    return tuple(counts)


def tap_slices(window: Sizes, counts: Sizes, stride: Sizes, dilation: Sizes) -> Iterator[tuple[slice, ...]]:
    """For each tap of the window, in C order, the part of the padded input that it passes over."""
    by_axis = [
        [slice(tap * gap, tap * gap + (count - 1) * step + 1, step) for tap in range(taps)]
        for taps, count, step, gap in zip(window, counts, stride, dilation, strict=True)
    ]
    return itertools.product(*by_axis)


def padded_sizes(sizes: Sizes, padding: Padding) -> Sizes:
    return tuple(size + before + after for size, (before, after) in zip(sizes, padding, strict=True))


def interior(sizes: Sizes, padding: Padding) -> tuple[slice, ...]:
    """Where the input lies within its padded copy."""
    return tuple(slice(before, before + size) for size, (before, _) in zip(sizes, padding, strict=True))


def batch_last(x: Array, padding: Padding, fill: Any = 0) -> Array:
    """(N, C, ...) as a padded, C-ordered (C, ..., N). NumPy's inner loops then run over long rows."""
    moved = x.transpose(*range(1, x.ndim), 0)
    if not any(map(any, padding)):
        return np.ascontiguousarray(moved)
    padded = np.full((x.shape[1], *padded_sizes(x.shape[2:], padding), len(x)), fill, x.dtype)
    padded[(slice(None), *interior(x.shape[2:], padding))] = moved
    return padded


def batch_first(x: Array) -> Array:
    return x.transpose(x.ndim - 1, *range(x.ndim - 1))
