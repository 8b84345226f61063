"""Running results of reductions and scans. Each lane folds on its own until the end."""

from __future__ import annotations

import functools
import math
import operator
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from dy2st.runtime.backends.native.arrays import DType
from dy2st.runtime.backends.native.kernels import lanes
from dy2st.runtime.backends.native.kernels.elementwise import Lanes
from dy2st.runtime.backends.native.llvm import F64, I32, I64, Builder, Value
from dy2st.runtime.backends.native.nests.points import Point
from dy2st.runtime.backends.native.nests.statements import Statement

Combine = Callable[[Value, Value], Value]

_SEEKS_GREATEST = {"maximum": True, "argmax": True, "minimum": False, "argmin": False}


def can_fold(fold: str, dtype: DType) -> bool:
    if fold in ("logical_or", "logical_and"):
        return dtype.kind == "b"
    is_known = fold in ("add", "multiply", *_SEEKS_GREATEST)
    return is_known and lanes.is_supported(dtype) and (dtype.kind != "c" or fold == "add")


def is_rounded_sum(statement: Statement) -> bool:
    return statement.fold == "add" and not statement.is_scan and statement.value.dtype.kind in "fc"


def accumulator(
    b: Builder, statement: Statement, count: int, *, length: int, is_blocked: bool
) -> Accumulator:
    """For `count` lanes, over at most `length` values. `is_blocked` says that `spill` will be called."""
    if statement.position is not None:
        return _Place(b, statement, count, length)
    if statement.fold in _SEEKS_GREATEST and statement.value.dtype.kind == "f":
        return _FloatExtreme(b, statement, count)
    if is_blocked and is_rounded_sum(statement):
        return _BlockedSum(b, statement, count)
    return Accumulator(b, statement, count)


def _identity(statement: Statement) -> Any:
    fold, dtype = statement.fold, statement.value.dtype
    if fold not in _SEEKS_GREATEST:
        if fold == "add" and statement.is_scan and dtype.kind in "fc":  # it keeps the sign of a first zero
            return complex(-0.0, -0.0) if dtype.kind == "c" else -0.0
        return int(fold in ("multiply", "logical_and"))
    least, most = (0, 1) if dtype.kind == "b" else (-math.inf, math.inf)
    if dtype.kind in "iu":
        least, most = np.iinfo(dtype).min, np.iinfo(dtype).max
    return least if _SEEKS_GREATEST[fold] else most


def _in_pairs(combine: Combine, values: Sequence[Value], *, across_lanes: bool) -> Value:
    """Combine vectors as a tree, and then perhaps the lanes of the result."""
    while len(values) > 1:
        values = [*values[2:], combine(values[0], values[1])]
    (vector,), set_aside = values, []
    b = vector.builder
    while across_lanes and (count := vector.type.lanes) > 1:
        half = count // 2
        if count % 2:
            set_aside.append(b.extract(vector, count - 1))
        vector = combine(*(b.shuffle(vector, None, range(start, start + half)) for start in (0, half)))
    return functools.reduce(combine, set_aside, vector)


def _padded(vector: Value, filler: Value) -> Value:
    """`vector` with as many lanes as `filler`, which is a constant."""
    count, wanted = vector.type.lanes, filler.type.lanes
    if count == wanted:
        return vector
    assert filler.number is not None
    b = vector.builder
    return b.shuffle(
        vector, b.const(vector.type, filler.number), [min(lane, count) for lane in range(wanted)]
    )


class Accumulator:
    """Holds one value, or the two parts of a complex sum."""

    def __init__(self, b: Builder, statement: Statement, count: int) -> None:
        self.b, self._statement = b, statement
        self._identity = lanes.parts(lanes.constant(b, _identity(statement), statement.value.dtype, count))
        self._parts = [b.variable(part) for part in self._identity]

    def add(self, point: Point) -> None:
        for variable, part in zip(self._parts, self._given(point), strict=True):
            variable.set(self._combine(variable.get(), part))

    def spill(self) -> None:
        """A block of values has ended."""

    def result(self, others: Sequence[Any] = (), *, across_lanes: bool = False) -> Lanes:
        """`others` have folded further values into the same lanes."""
        columns = zip(*(each._so_far() for each in (self, *others)), strict=True)
        totals = [_in_pairs(self._combine, column, across_lanes=across_lanes) for column in columns]
        return lanes.from_parts(*(self.b.convert(total, self._identity[0].type.element) for total in totals))

    def _so_far(self) -> list[Value]:
        return [variable.get() for variable in self._parts]

    def _given(self, point: Point) -> Sequence[Value]:
        parts = lanes.parts(lanes.splat(self.b, point.value(self._statement.value), point.lanes))
        pairs = zip(parts, self._identity, strict=True)
        if (mask := point.mask) is not None:
            return [self.b.select(mask, part, identity) for part, identity in pairs]
        return [_padded(part, identity) for part, identity in pairs]

    def _combine(self, old: Value, new: Value) -> Value:
        """An extreme may lose a NaN here, so subclasses look out for those."""
        fold = self._statement.fold
        if old.type.kind == "b":
            return old | new if fold in ("add", "maximum", "argmax", "logical_or") else old & new
        if fold in _SEEKS_GREATEST:
            return self.b.select(old > new if _SEEKS_GREATEST[fold] else old < new, old, new)
        return old + new if fold == "add" else old * new


class _BlockedSum(Accumulator):
    """The sums of short blocks are added up in double precision, so errors do not grow with the length."""

    def __init__(self, b: Builder, statement: Statement, count: int) -> None:
        super().__init__(b, statement, count)
        self._totals = [b.variable(b.const(F64.vector(count), 0)) for _ in self._parts]

    def spill(self) -> None:
        for total, variable in zip(self._totals, self._parts, strict=True):
            total.set(total.get() + self.b.convert(variable.get(), F64))
            variable.set(0)

    def _so_far(self) -> list[Value]:
        return [total.get() for total in self._totals]


class _FloatExtreme(Accumulator):
    """NaNs are noted on the side, which keeps the chain from one value to the next short."""

    def __init__(self, b: Builder, statement: Statement, count: int) -> None:
        super().__init__(b, statement, count)
        self._nans = b.variable(self._identity[0])

    def add(self, point: Point) -> None:
        (given,), (extreme,) = self._given(point), self._parts
        extreme.set(self._combine(extreme.get(), given))
        self._nans.set(self.b.select(given.ne(given), given, self._nans.get()))

    def result(self, others: Sequence[Any] = (), *, across_lanes: bool = False) -> Lanes:
        (extreme,) = lanes.parts(super().result(others, across_lanes=across_lanes))
        seen = _any_nan(self.b, [each._nans.get() for each in (self, *others)], across_lanes=across_lanes)
        return self.b.select(seen, math.nan, extreme)


def _any_nan(b: Builder, values: Sequence[Value], *, across_lanes: bool) -> Value:
    seen = functools.reduce(operator.or_, [value.ne(value) for value in values])
    return b.reduce("or", seen) if across_lanes else seen


class _Place(Accumulator):
    """The first position of the extreme. NaN is the most extreme of all."""

    def __init__(self, b: Builder, statement: Statement, count: int, length: int) -> None:
        super().__init__(b, statement, count)
        is_narrow = statement.value.dtype.itemsize <= 4 and length < 2**30
        self._place = b.variable(b.const((I32 if is_narrow else I64).vector(count), 0))

    def add(self, point: Point) -> None:
        b, (new,), (best,), statement = self.b, self._given(point), self._parts, self._statement
        assert statement.position is not None
        old = best.get()
        wins = ~(new <= old if statement.fold == "argmax" else new >= old)
        if new.type.kind == "f":
            wins &= old.eq(old)
        best.set(b.select(wins, new, old))
        place = point.position(statement.position, self._place.type.element)
        place = _padded(b.splat(place, point.lanes), b.const(self._place.type, 0))
        self._place.set(b.select(wins, place, self._place.get()))

    def result(self, others: Sequence[Any] = (), *, across_lanes: bool = False) -> Lanes:
        b = self.b
        if not across_lanes:
            return b.convert(self._place.get(), I64)
        bests = [each._parts[0].get() for each in (self, *others)]
        extreme = _in_pairs(self._combine, bests, across_lanes=True)
        has_nan = extreme.type.kind == "f" and _any_nan(b, bests, across_lanes=True)
        never = 2 ** (self._place.type.bits - 1) - 1
        places = [
            b.select(b.select(has_nan, best.ne(best), best.eq(extreme)), each._place.get(), never)
            for each, best in zip((self, *others), bests, strict=True)
        ]
        return b.convert(_in_pairs(functools.partial(b.intrinsic, "smin"), places, across_lanes=True), I64)
