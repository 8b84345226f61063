"""The work of a nest: at each index of a shape, store a value or fold it into a result."""

from __future__ import annotations

import dataclasses
import math
from collections.abc import Sequence
from functools import cached_property

from dy2st.runtime.backends.native.arrays import Buffer, Load, Node, Restride, Restrider, Strided
from dy2st.runtime.backends.native.sizes import Size, Sizes, interval, product, terms_of
from dy2st.runtime.records import dataclass

_LIKELY_SIZE = 256


@dataclass(frozen=True)
class Statement:
    value: Node
    # For a reduction, its stride is 0 along the folded axes.
    target: Load
    # The ufunc that folds the values ("add", "maximum", ...), or "argmax" or "argmin".
    fold: str | None = None
    # The position that argmax and argmin report.
    position: Strided | None = None
    # The fold stores each partial result.
    is_scan: bool = False
    # Several indices may store to one element, so their order matters.
    is_ordered: bool = False
    # Only later statements of the stage need the value, and they get it in registers.
    is_forwarded_only: bool = False
    # It sums a matrix times a vector, and a kernel does that. It has its stage to itself.
    is_product: bool = False

    @property
    def sources(self) -> list[Node]:
        return [node for node in (self.value, self.position, self.target.gathered) if node is not None]


@dataclass(frozen=True)
class Stage:
    """Statements that share their loops. Those that fold do so along the same axes."""

    shape: Sizes
    statements: tuple[Statement, ...]
    folded: tuple[int, ...] = ()

    @cached_property
    def nodes(self) -> list[Node]:
        """All that is evaluated, each once."""
        return list(dict.fromkeys(n for s in self.statements for source in s.sources for n in source.nodes))

    @cached_property
    def targets(self) -> list[Load]:
        return [statement.target for statement in self.statements]

    @cached_property
    def leaves(self) -> list[Strided]:
        return list(
            dict.fromkeys([*(node for node in self.nodes if isinstance(node, Strided)), *self.targets])
        )

    @cached_property
    def accesses(self) -> list[Load]:
        return [leaf for leaf in self.leaves if isinstance(leaf, Load)]

    @cached_property
    def written(self) -> set[Buffer]:
        return {buffer for target in self.targets for buffer in target.buffers}

    @cached_property
    def folds(self) -> list[Statement]:
        return [statement for statement in self.statements if statement.fold]

    @property
    def is_product(self) -> bool:
        return self.statements[0].is_product

    @property
    def is_sequential(self) -> bool:
        return any(statement.is_scan or statement.is_ordered for statement in self.statements)

    @cached_property
    def instructions(self) -> int:
        """Roughly the instructions that one index takes."""
        return sum(node.own_cost for node in self.nodes) + len(self.accesses) + len(self.folds)

    @property
    def work(self) -> Size:
        return product(self.shape) * self.instructions

    def rebuilt(self, rebuild: Restrider, shape: Sizes, folded: Sequence[int]) -> Stage:
        statements = [
            dataclasses.replace(
                s, value=rebuild(s.value), target=rebuild(s.target), position=rebuild(s.position)
            )
            for s in self.statements
        ]
        return Stage(shape, tuple(statements), tuple(folded))

    def view(self, shape: Sizes, restride: Restride, folded: Sequence[int] | None = None) -> Stage:
        return self.rebuilt(
            Restrider.for_view(shape, restride), shape, self.folded if folded is None else folded
        )

    def section(self, axis: int, start: Size, length: Size) -> Stage:
        shape = (*self.shape[:axis], length, *self.shape[axis + 1 :])
        return self.view(shape, lambda at, strides: (at + start * strides[axis], strides))

    def _keeping(self, axes: Sequence[int], shape: Sizes) -> Stage:
        if len(axes) == len(self.shape):
            return self
        folded = [axes.index(axis) for axis in self.folded if axis in axes]
        return self.view(shape, lambda at, strides: (at, [strides[axis] for axis in axes]), folded)

    def squeezed(self) -> Stage:
        axes = [axis for axis, size in enumerate(self.shape) if size != 1]
        return self._keeping(axes, tuple(self.shape[axis] for axis in axes))

    def can_merge(self, axis: int) -> bool:
        """Whether one loop can walk this axis and the next."""
        inner = axis + 1
        if inner >= len(self.shape) or (axis in self.folded) != (inner in self.folded):
            return False
        return all(leaf.strides[axis] == leaf.strides[inner] * self.shape[inner] for leaf in self.leaves)

    def merged(self, axis: int) -> Stage:
        shape = (*self.shape[:axis], self.shape[axis] * self.shape[axis + 1], *self.shape[axis + 2 :])
        return self._keeping([other for other in range(len(self.shape)) if other != axis], shape)

    def collapsed(self) -> Stage:
        """The same work in as few loops as possible."""
        stage = self.squeezed()
        for axis in reversed(range(len(stage.shape) - 1)):
            if stage.can_merge(axis):
                stage = stage.merged(axis)
        return stage


def likely_size(size: Size) -> int:
    """A guess, for choosing between plans. That of a product is the product of the guesses."""
    if isinstance(size, int):
        return size
    terms = [
        abs(factor) * math.prod(max(min(atom.high, _LIKELY_SIZE), 1) for atom in atoms)
        for atoms, factor in terms_of(size).items()
    ]
    return max(min(interval(size)[1], max(terms)), 1)
