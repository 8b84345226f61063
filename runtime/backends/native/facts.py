"""What is known of the program's integers at the point being compiled: the range analysis."""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable, Hashable, Iterable, Iterator
from contextlib import contextmanager
from typing import Any, TypeVar

from dy2st.runtime.backends.native.llvm import I64, Builder, Condition, Index, Value
from dy2st.runtime.backends.native.sizes import (
    HIGHEST,
    LOWEST,
    Atom,
    Polynomial,
    Size,
    as_atom,
    atoms_of,
    evaluate,
    interval,
    terms_of,
)
from dy2st.runtime.records import dataclass, field

T = TypeVar("T")

_PROOF_STEPS = 48
_BOUNDS_KEPT = 4


def all_of(conditions: Iterable[Condition]) -> Condition:
    open_ones = [condition for condition in conditions if condition is not True]
    if any(condition is False for condition in open_ones):
        return False
    return functools.reduce(operator.and_, open_ones) if open_ones else True


def any_of(conditions: Iterable[Condition]) -> Condition:
    return negate(all_of(map(negate, conditions)))


def negate(condition: Condition) -> Condition:
    return ~condition if isinstance(condition, Value) else not condition


@dataclass
class Speculation:
    """Claims about the atoms from before a loop, to be tested once before its fast version runs."""

    first_inner_atom: int
    claims: dict[Size, None] = field(default_factory=dict)


class Facts:
    def __init__(self, builder: Builder) -> None:
        self.b = builder
        self.atom_count = 0
        self.speculation: Speculation | None = None
        self._known: dict[Hashable, Any] = {}
        self._undo: list[Callable[[], object]] = []
        self._steps_left = 0

    @contextmanager
    def scope(self) -> Iterator[None]:
        """Forget afterwards what is learnt inside, as at the end of a branch."""
        mark = len(self._undo)
        yield
        while len(self._undo) > mark:
            self._undo.pop()()

    def once(self, key: Hashable, compute: Callable[[], T]) -> T:
        """Reuse the result for `key` wherever the code that computed it has surely run."""
        if key not in self._known:
            self._known[key] = compute()
            self._undo.append(lambda: self._known.pop(key))
        result: T = self._known[key]
        return result

    def recall(self, key: Hashable) -> Any:
        """What `once` computed for `key`, or None."""
        return self._known.get(key)

    def unknown(self, value: Index, low: int = LOWEST, high: int = HIGHEST, **fields: Any) -> Size:
        """A new atom. `fields` are those of `Atom`."""
        if isinstance(value, int):
            return value
        atom = Atom(self.atom_count, value, max(low, LOWEST), min(high, HIGHEST), **fields)
        self.atom_count += 1
        atom.low = max([atom.low, *(interval(bound)[0] for bound in atom.lower)])
        atom.high = min([atom.high, *(interval(bound)[1] for bound in atom.upper)])
        return Polynomial({(atom,): 1})

    def value(self, size: Size) -> Value:
        return self.b.coerce(evaluate(self.b, size), I64)

    # Learning

    def assume(self, size: Size) -> None:
        """From here on `size >= 0`."""
        if isinstance(size, int):
            return
        atom = size.newest_atom()
        factor, rest = size.split(atom) or (0, 0)
        before = atom.low, atom.high, atom.lower, atom.upper

        def restore() -> None:
            atom.low, atom.high, atom.lower, atom.upper = before

        self._undo.append(restore)
        if factor == 1:
            atom.low = max(atom.low, interval(-rest)[0])
            atom.lower = _with_bound(atom.lower, -rest)
        elif factor == -1:
            atom.high = min(atom.high, interval(rest)[1])
            atom.upper = _with_bound(atom.upper, rest)

    # Proving

    def proves(self, size: Size) -> bool:
        """Whether `size >= 0` surely holds."""
        self._steps_left = _PROOF_STEPS
        return self._proves(size, None)

    def ensures(self, size: Size) -> bool:
        """Like `proves`, but what is missing may be left to a test before the loop being compiled."""
        if self.proves(size):
            return True
        if self.speculation is None:
            return False
        self._steps_left = _PROOF_STEPS
        return self._proves(size, self.speculation)

    def _proves(self, size: Size, speculation: Speculation | None) -> bool:
        low, high = interval(size)
        self._steps_left -= 1
        if isinstance(size, int) or low >= 0 or high < 0 or self._steps_left < 0:
            return low >= 0
        atom = size.newest_atom()
        if speculation is not None and atom.number < speculation.first_inner_atom:
            return _claim(size, speculation)
        factor, rest = size.split(atom) or (0, 0)
        least, most = interval(factor)
        if factor == 0 or least < 0 < most:
            return False
        bounds = [*atom.lower[::-1], atom.low] if least >= 0 else [*atom.upper[::-1], atom.high]
        if speculation is not None:  # a claim from the limits of the type would never hold
            bounds = [bound for bound in bounds if not isinstance(bound, int) or abs(bound) < 2**31 - 1]
        if any(self._proves(factor * bound + rest, speculation) for bound in bounds):
            return True
        return bool(atom.choices) and all(self._proves(factor * c + rest, speculation) for c in atom.choices)

    def fits(self, size: Size) -> bool:
        """Whether an int64 can hold `size`."""
        return self.ensures(size - LOWEST) and self.ensures(HIGHEST - size)

    # Conditions, which are Python bools where the answer is known

    def at_most(self, left: Size, right: Size) -> Condition:
        if self.proves(right - left):
            return True
        return False if self.proves(left - right - 1) else self.value(left) <= self.value(right)

    def equal(self, left: Size, right: Size) -> Condition:
        if left == right or (self.proves(right - left) and self.proves(left - right)):
            return True
        if self.proves(left - right - 1) or self.proves(right - left - 1):
            return False
        return self.value(left).eq(self.value(right))

    # Derived sizes

    def maximum(self, first: Size, second: Size) -> Size:
        return self._extreme("smax", first, second)

    def minimum(self, first: Size, second: Size) -> Size:
        return self._extreme("smin", first, second)

    def _extreme(self, intrinsic: str, first: Size, second: Size) -> Size:
        is_max = intrinsic == "smax"
        for greater, lesser in ((first, second), (second, first)):
            if self.proves(greater - lesser):
                return greater if is_max else lesser

        def compute() -> Size:
            value = self.b.intrinsic(intrinsic, self.value(first), self.value(second))
            low, high = map(max if is_max else min, interval(first), interval(second))
            both = (first, second)
            return self.unknown(value, low, high, choices=both, **{"lower" if is_max else "upper": both})

        return self.once((intrinsic, frozenset((first, second))), compute)

    def one_of(self, value: Index, *choices: Size) -> Size:
        """A new atom that equals one of `choices`."""
        lows, highs = zip(*map(interval, choices), strict=True)
        return self.unknown(value, min(lows), max(highs), choices=choices)

    def if_positive(self, size: Size) -> Size:
        """`size` where it is known to be above 0: `max(n, 0)` is then just `n`."""
        atom = as_atom(size)
        possible = [choice for choice in atom.choices if interval(choice)[1] > 0] if atom else []
        return possible[0] if len(possible) == 1 else size


def _claim(size: Size, speculation: Speculation) -> bool:
    """Claims are tested in 128 bits, which holds any such small linear form."""
    terms = terms_of(size)
    is_linear = len(list(atoms_of(size))) == len([monomial for monomial in terms if monomial])
    if not is_linear or any(abs(factor) >= (2**48 if atoms else 2**96) for atoms, factor in terms.items()):
        return False
    speculation.claims[size] = None
    return True


def _with_bound(bounds: tuple[Size, ...], bound: Size) -> tuple[Size, ...]:
    """Numbers are kept in an atom's `low` and `high` instead."""
    return bounds if isinstance(bound, int) or bound in bounds else (*bounds, bound)[-_BOUNDS_KEPT:]
