"""Integers as polynomials over run-time unknowns, so that sizes and positions can be reasoned about.

A `Size` stands for a true integer that fits in 64 bits. Its terms may wrap on the way, which changes nothing.
"""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping, Sequence
from typing import TypeAlias

from dy2st.runtime.backends.native.llvm import I64, Builder, Index, Type, Value
from dy2st.runtime.records import dataclass

LOWEST, HIGHEST = -(2**63), 2**63 - 1
# No array has more elements than this, which leaves room to add sizes and to count bytes.
LARGEST_SIZE = 2**48


@dataclass(eq=False, slots=True)
class Atom:
    """An int64 that only the running program knows. Its bounds mention only older atoms."""

    number: int
    value: Value
    low: int
    high: int
    lower: tuple[Size, ...] = ()
    upper: tuple[Size, ...] = ()
    # It equals one of these.
    choices: tuple[Size, ...] = ()
    # It multiplies a stride: 1 as a rule, and 0 where a size of 1 is broadcast.
    is_stretch: bool = False

    def __repr__(self) -> str:
        return f"s{self.number}"


Monomial: TypeAlias = tuple[Atom, ...]


class Polynomial:
    """Never a constant: arithmetic gives a Python int instead."""

    __slots__ = ("_hash", "terms")

    def __init__(self, terms: dict[Monomial, int]) -> None:
        self.terms = terms
        self._hash = hash(frozenset(terms.items()))

    def __hash__(self) -> int:
        return self._hash

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Polynomial) and self.terms == other.terms

    def __add__(self, other: Size) -> Size:
        terms = dict(self.terms)
        for monomial, factor in terms_of(other).items():
            terms[monomial] = terms.get(monomial, 0) + factor
        return from_terms(terms)

    def __mul__(self, other: Size) -> Size:
        terms: dict[Monomial, int] = {}
        for left, left_factor in self.terms.items():
            for right, right_factor in terms_of(other).items():
                monomial = tuple(sorted(left + right, key=_age)) if right else left
                terms[monomial] = terms.get(monomial, 0) + left_factor * right_factor
        return from_terms(terms)

    __radd__, __rmul__ = __add__, __mul__

    def __neg__(self) -> Size:
        return self * -1

    def __sub__(self, other: Size) -> Size:
        return self + -other

    def __rsub__(self, other: Size) -> Size:
        return -self + other

    def newest_atom(self) -> Atom:
        return max(atoms_of(self), key=_age)

    def split(self, atom: Atom) -> tuple[Size, Size] | None:
        """`factor` and `rest` such that this is `factor * atom + rest`, if it is linear in `atom`."""
        factor: dict[Monomial, int] = {}
        rest: dict[Monomial, int] = {}
        for monomial, number in self.terms.items():
            if monomial.count(atom) > 1:
                return None
            part = factor if atom in monomial else rest
            part[tuple(other for other in monomial if other is not atom)] = number
        return from_terms(factor), from_terms(rest)

    def __repr__(self) -> str:
        return " + ".join("*".join(map(str, (factor, *atoms))) for atoms, factor in self.terms.items())


Size: TypeAlias = int | Polynomial
Sizes: TypeAlias = tuple[Size, ...]


def _age(atom: Atom) -> int:
    return atom.number


def terms_of(size: Size) -> Mapping[Monomial, int]:
    return size.terms if isinstance(size, Polynomial) else {(): size}


def from_terms(terms: Mapping[Monomial, int]) -> Size:
    kept = {monomial: factor for monomial, factor in terms.items() if factor}
    return Polynomial(kept) if any(kept) else kept.get((), 0)


def atoms_of(size: Size) -> Iterator[Atom]:
    for monomial in terms_of(size):
        yield from monomial


def as_atom(size: Size) -> Atom | None:
    """The atom that `size` is, if it is nothing more."""
    atom = next(atoms_of(size), None)
    return atom if atom is not None and terms_of(size) == {(atom,): 1} else None


def product(sizes: Sequence[Size]) -> Size:
    return math.prod(sizes)


def exact_quotient(size: Size, divisor: int) -> Size | None:
    terms = terms_of(size)
    if any(factor % divisor for factor in terms.values()):
        return None
    return from_terms({monomial: factor // divisor for monomial, factor in terms.items()})


def unstretched(size: Size) -> Size:
    """What a stride is when no size of 1 is broadcast at run time."""
    total: Size = 0
    for monomial, factor in terms_of(size).items():
        total += from_terms({tuple(atom for atom in monomial if not atom.is_stretch): factor})
    return total


def interval(size: Size) -> tuple[int, int]:
    """The least and the greatest value, taking each term on its own."""
    if isinstance(size, int):
        return size, size
    low = high = 0
    for monomial, factor in size.terms.items():
        least = most = factor
        for atom in monomial:
            corners = least * atom.low, least * atom.high, most * atom.low, most * atom.high
            least, most = min(corners), max(corners)
        low, high = low + least, high + most
    return low, high


def evaluate(b: Builder, size: Size, type: Type = I64) -> Index:
    if isinstance(size, int):
        return size
    total: Index = 0
    for monomial, factor in size.terms.items():
        if monomial:
            term = b.convert(monomial[0].value, type)
            for atom in monomial[1:]:
                term *= b.convert(atom.value, type)
            total = total - term if factor == -1 else total + term * factor
    return total + size.terms.get((), 0)
