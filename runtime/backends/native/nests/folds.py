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
from dy2st.runtime.backends.native.llvm import BOOL, F64, I32, I64, Builder, Value
from dy2st.runtime.backends.native.nests.points import Point
from dy2st.runtime.backends.native.nests.statements import Stage, Statement

Combine = Callable[[Value, Value], Value]

_SEEKS_GREATEST = {"maximum": True, "argmax": True, "minimum": False, "argmin": False}


def can_fold(fold: str, dtype: DType) -> bool:
    if fold in ("logical_or", "logical_and"):
        return dtype.kind == "b"
    is_known = fold in ("add", "multiply", *_SEEKS_GREATEST)
    return is_known and lanes.is_supported(dtype) and (dtype.kind != "c" or fold == "add")


def is_rounded_sum(statement: Statement) -> bool:
    return statement.fold == "add" and not statement.is_scan and statement.value.dtype.kind in "fc"


def accumulators(b: Builder, stage: Stage, count: int, *, length: int, is_blocked: bool) -> list[Accumulator]:
    """For `count` lanes, over at most `length` values. `is_blocked` says that `spill` will be called."""
    places = {s: _Place(b, s, count, length) for s in stage.folds if s.position is not None}
    tracked = {_sought(stage, statement): place for statement, place in places.items()}

    def accumulator(statement: Statement) -> Accumulator:
        if statement.fold in _SEEKS_GREATEST:
            place = tracked.get(_sought(stage, statement))
            return _Extreme(b, statement, count) if place is None else _ExtremeAtPlace(place)
        is_long_sum = is_blocked and is_rounded_sum(statement)
        return (_BlockedSum if is_long_sum else Accumulator)(b, statement, count)

    return [places.get(statement) or accumulator(statement) for statement in stage.folds]


def _sought(stage: Stage, statement: Statement) -> tuple[object, ...]:
    """Equal for folds that find the same extreme. A store between two loads changes what they read."""
    assert statement.fold is not None
    earlier = stage.targets[: stage.statements.index(statement)]
    stores = sum(target in statement.value.loads for target in earlier)
    return statement.value, stores, _SEEKS_GREATEST[statement.fold]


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


class _Extreme(Accumulator):
    """NaNs are noted on the side, which keeps the chain from one value to the next short."""

    def __init__(self, b: Builder, statement: Statement, count: int) -> None:
        super().__init__(b, statement, count)
        self._is_float = statement.value.dtype.kind == "f"
        # Without mask registers, bools are slow to carry, so the last NaN stands for them.
        self._has_masks = b.target.has_avx512 or count == 1
        self._nans = b.variable(b.const(BOOL.vector(count), True) if self._has_masks else self._identity[0])

    def add(self, point: Point) -> None:
        self._take(*self._given(point))

    def _take(self, new: Value) -> None:
        (extreme,), nans = self._parts, self._nans
        extreme.set(self._combine(extreme.get(), new))
        if self._is_float:
            nans.set(
                nans.get() & new.eq(new) if self._has_masks else self.b.select(new.ne(new), new, nans.get())
            )

    def _is_free_of_nan(self) -> Value:
        nans = self._nans.get()
        return nans if self._has_masks else nans.eq(nans)

    def _are_free_of_nan(self, others: Sequence[Any], *, across_lanes: bool) -> Value:
        free = functools.reduce(operator.and_, [each._is_free_of_nan() for each in (self, *others)])
        return self.b.reduce("and", free) if across_lanes else free

    def extreme(self, others: Sequence[Any], *, across_lanes: bool) -> Lanes:
        (extreme,) = lanes.parts(super().result(others, across_lanes=across_lanes))
        if not self._is_float:
            return extreme
        return self.b.select(self._are_free_of_nan(others, across_lanes=across_lanes), extreme, math.nan)

    def result(self, others: Sequence[Any] = (), *, across_lanes: bool = False) -> Lanes:
        return self.extreme(others, across_lanes=across_lanes)


class _Place(_Extreme):
    """The first position of the extreme. NaN is the most extreme of all."""

    def __init__(self, b: Builder, statement: Statement, count: int, length: int) -> None:
        super().__init__(b, statement, count)
        is_narrow = statement.value.dtype.itemsize <= 4 and length < 2**30
        self._place = b.variable(b.const((I32 if is_narrow else I64).vector(count), 0))

    def add(self, point: Point) -> None:
        b, (new,), (old,), statement = self.b, self._given(point), self._so_far(), self._statement
        assert statement.position is not None
        wins = ~(new <= old if statement.fold == "argmax" else new >= old)
        if self._is_float:
            wins &= self._is_free_of_nan()
        place = point.position(statement.position, self._place.type.element)
        place = _padded(b.splat(place, point.lanes), b.const(self._place.type, 0))
        self._place.set(b.select(wins, place, self._place.get()))
        self._take(new)

    def result(self, others: Sequence[Any] = (), *, across_lanes: bool = False) -> Lanes:
        b = self.b
        if not across_lanes:
            return b.convert(self._place.get(), I64)
        bests = [each._parts[0].get() for each in (self, *others)]
        extreme = _in_pairs(self._combine, bests, across_lanes=True)
        is_free = not self._is_float or self._are_free_of_nan(others, across_lanes=True)
        never = 2 ** (self._place.type.bits - 1) - 1
        places = [
            b.select(b.select(is_free, best.eq(extreme), ~each._is_free_of_nan()), each._place.get(), never)
            for each, best in zip((self, *others), bests, strict=True)
        ]
        return b.convert(_in_pairs(functools.partial(b.intrinsic, "smin"), places, across_lanes=True), I64)


class _ExtremeAtPlace(Accumulator):
    """An extreme that the search for its position finds anyway."""

    def __init__(self, place: _Place) -> None:
        self._place = place

    def add(self, point: Point) -> None:
        pass

    def result(self, others: Sequence[Any] = (), *, across_lanes: bool = False) -> Lanes:
        return self._place.extreme([other._place for other in others], across_lanes=across_lanes)
