"""Running results of reductions and scans. Each lane folds on its own until the end."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from dy2st.runtime.backends.native.arrays import DType
from dy2st.runtime.backends.native.kernels import lanes
from dy2st.runtime.backends.native.kernels.elementwise import Lanes
from dy2st.runtime.backends.native.llvm import F64, I64, Builder, Value
from dy2st.runtime.backends.native.nests.points import Point
from dy2st.runtime.backends.native.nests.statements import Statement

# The parts of a complex sum; an extreme and any NaN seen; an extreme and its position; or just one value.
State = Sequence[Value]

_SEEKS_GREATEST = {"maximum": True, "argmax": True, "minimum": False, "argmin": False}


def can_fold(fold: str, dtype: DType) -> bool:
    if fold in ("logical_or", "logical_and"):
        return dtype.kind == "b"
    is_known = fold in ("add", "multiply", *_SEEKS_GREATEST)
    return is_known and lanes.is_supported(dtype) and (dtype.kind != "c" or fold == "add")


def _identity(fold: str, dtype: DType, is_scan: bool) -> Any:
    if fold not in _SEEKS_GREATEST:
        if fold == "add" and is_scan and dtype.kind in "fc":  # a scan keeps the sign of its first zero
            return complex(-0.0, -0.0) if dtype.kind == "c" else -0.0
        return int(fold in ("multiply", "logical_and"))
    least, most = (0, 1) if dtype.kind == "b" else (-math.inf, math.inf)
    if dtype.kind in "iu":
        least, most = np.iinfo(dtype).min, np.iinfo(dtype).max
    return least if _SEEKS_GREATEST[fold] else most


class Accumulator:
    """`is_blocked` asks for a second level, in double precision, that `spill` adds to."""

    def __init__(self, b: Builder, statement: Statement, count: int, *, is_blocked: bool) -> None:
        assert statement.fold is not None
        self.b, self._statement, self._fold = b, statement, statement.fold
        dtype = statement.value.dtype
        self._tracks_nan = self._fold in ("maximum", "minimum") and dtype.kind == "f"
        self._initial = [
            *lanes.parts(lanes.constant(b, _identity(self._fold, dtype, statement.is_scan), dtype, count))
        ]
        if statement.position is not None:
            self._initial.append(b.const(I64.vector(count), 0))
        elif self._tracks_nan:
            self._initial.append(self._initial[0])
        self._state = [b.variable(part) for part in self._initial]
        has_totals = is_blocked and is_rounded_sum(statement)
        self._totals = [b.variable(b.const(F64.vector(count), 0)) for _ in self._initial if has_totals]

    def add(self, point: Point) -> None:
        b, statement = self.b, self._statement
        given = [*lanes.parts(lanes.splat(b, point.value(statement.value), point.lanes))]
        if (mask := point.mask) is not None:
            given = [b.select(mask, part, self._initial[place]) for place, part in enumerate(given)]
        if statement.position is not None:
            given += lanes.parts(lanes.splat(b, point.value(statement.position), point.lanes))
        elif self._tracks_nan:
            given.append(given[0])
        for variable, part in zip(self._state, self._combine(self._get(), given, in_order=True), strict=True):
            variable.set(part)

    def spill(self) -> None:
        for total, variable, zero in zip(self._totals, self._state, self._initial, strict=False):
            total.set(total.get() + self.b.convert(variable.get(), F64))
            variable.set(zero)

    def _get(self) -> State:
        return [variable.get() for variable in self._state]

    def _combine(self, first: State, second: State, *, in_order: bool = False) -> State:
        """`in_order` says that the positions of `second` are the later ones."""
        b, fold = self.b, self._fold
        x, y = first[0], second[0]
        if self._statement.position is not None:
            wins = self._beats(y, x)
            if not in_order:
                wins |= ~self._beats(x, y) & (second[1] < first[1])
            return [b.select(wins, new, old) for old, new in zip(first, second, strict=True)]
        if x.type.kind == "b":
            return [x | y if fold in ("add", "maximum", "logical_or") else x & y]
        if fold in _SEEKS_GREATEST:
            extreme = b.select(y > x if _SEEKS_GREATEST[fold] else y < x, y, x)
            if not self._tracks_nan:
                return [extreme]
            return [extreme, b.select(second[1].ne(second[1]), second[1], first[1])]
        return [old + new if fold == "add" else old * new for old, new in zip(first, second, strict=True)]

    def _beats(self, new: Value, old: Value) -> Value:
        """Whether `new` is more extreme. NaN is the most extreme of all."""
        loses = new <= old if _SEEKS_GREATEST[self._fold] else new >= old
        return ~loses & old.eq(old) if new.type.kind == "f" else ~loses

    def result(self, others: Sequence[Accumulator] = (), *, across_lanes: bool = False) -> Lanes:
        b = self.b
        states = [[total.get() for total in part._totals] or part._get() for part in (self, *others)]
        while len(states) > 1:
            states = [*states[2:], self._combine(*states[:2])]
        (state,) = states
        has_nan = state[-1].ne(state[-1]) if self._tracks_nan else None
        if across_lanes:
            state, has_nan = self._across_lanes(state), None if has_nan is None else b.reduce("or", has_nan)
        if has_nan is not None:
            return b.select(has_nan, math.nan, state[0])
        if self._statement.position is not None:
            return state[1]
        return lanes.from_parts(*(b.convert(part, self._initial[0].type.element) for part in state))

    def _across_lanes(self, state: State) -> State:
        b, set_aside = self.b, []
        while (count := state[0].type.lanes) > 1:
            half = count // 2
            if count % 2:
                set_aside.append([b.extract(part, count - 1) for part in state])
            low, high = ([b.shuffle(part, None, range(at, at + half)) for part in state] for at in (0, half))
            state = self._combine(low, high)
        for other in set_aside:
            state = self._combine(state, other)
        return state


def is_rounded_sum(statement: Statement) -> bool:
    return statement.fold == "add" and not statement.is_scan and statement.value.dtype.kind in "fc"
