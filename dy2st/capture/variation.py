"""Which numbers and sizes are constants of a program, and which are its inputs."""

from collections.abc import Hashable

import numpy as np

from dy2st.runtime.records import dataclass, field

# How many different values make a number or a size an input. Sizes, and int arguments, which often
# are sizes, wait longer: code is faster when they are constant.
VALUES_BEFORE_INPUT = 2
SIZES_BEFORE_INPUT = 3
# How many calls in a row with the same sizes first earn them a program of their own again.
REPEATS_BEFORE_CONSTANT = 8


class SizeWatch:
    """A guard of programs for any size. It fails once the sizes have stopped changing."""

    def __init__(self) -> None:
        self.sizes: Hashable = None
        self.repeats = 0
        self.patience = REPEATS_BEFORE_CONSTANT

    def keep_changing(self, sizes: Hashable) -> bool:
        self.repeats = self.repeats + 1 if sizes == self.sizes else 0
        self.sizes = sizes
        return self.repeats < self.patience

    def take_settled(self) -> bool:
        """Whether the guard is failing. If so it waits twice as long next time, which bounds the captures."""
        settled = self.repeats >= self.patience
        if settled:
            self.patience *= 2
            self.repeats = 0
        return settled


@dataclass
class Variation:
    """What a function's numbers and sizes have been in past captures, by their labels."""

    seen: dict[Hashable, set[Hashable]] = field(default_factory=dict)
    watch: SizeWatch = field(default_factory=SizeWatch)
    # Axes that an InputSpec leaves open.
    open_axes: set[tuple[str, int]] = field(default_factory=set)
    sizes_are_constant: bool = False
    # The kinds that may become inputs in this attempt, and those that have.
    allowed: tuple[type, ...] = (float, complex, int, tuple, np.integer)
    used: set[type] = field(default_factory=set)

    def varies(self, key: Hashable, value: Hashable, kind: type, *, is_size: bool) -> bool:
        values = self.seen.setdefault((key, kind), set())
        threshold = SIZES_BEFORE_INPUT if is_size else VALUES_BEFORE_INPUT
        if len(values) < threshold:
            values.add(value)
        if len(values) < threshold or kind not in self.allowed or (is_size and self.sizes_are_constant):
            return False
        self.used.add(kind)
        return True
