"""What lets Python run a call again without doing anything twice.

Random generators are put back as they were. Output cannot be taken back, so the program counts what it
sends to each stream and logger, and the rerun leaves out that much.
"""

import contextlib
import functools
import random
import threading
import warnings
from collections import Counter
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

# Streams and hooks belong to the whole process.
_lock = threading.RLock()


def rewinder(generator: Any) -> Callable[[], None]:
    """A function that puts the generator, or the module `np.random`, back in its present state."""
    if isinstance(generator, random.Random):
        return functools.partial(generator.setstate, generator.getstate())
    if isinstance(generator, np.random.Generator):
        return functools.partial(setattr, generator.bit_generator, "state", generator.bit_generator.state)
    return functools.partial(generator.set_state, generator.get_state(legacy=False))


@contextlib.contextmanager
def _replaced(owner: Any, name: str, replacement: Any) -> Iterator[None]:
    # Past any `__setattr__` of the user's.
    base: Any = type if isinstance(owner, type) else object
    before = vars(owner).get(name)
    base.__setattr__(owner, name, replacement)
    try:
        yield
    finally:
        if before is None:
            base.__delattr__(owner, name)
        else:
            base.__setattr__(owner, name, before)


class Journal:
    """What one run of a program has done that cannot be undone."""

    def __init__(self) -> None:
        # The streams and loggers by id, and how many writes or records each has had.
        self.sinks: dict[int, Any] = {}
        self.counts: Counter[Any] = Counter()
        # What the system gave to the generators that were made with no seed.
        self.seeds: list[Any] = []
        self.thread = threading.get_ident()

    def note_output(self, sink: Any, count: int = 1) -> None:
        self.sinks[id(sink)] = sink
        self.counts[id(sink)] += count

    def note_warning(self, filename: str, line: int, message: Any) -> None:
        self.counts[filename, line, str(message)] += 1

    def _is_repeat(self, key: Any) -> bool:
        if threading.get_ident() != self.thread or not self.counts[key]:
            return False
        self.counts[key] -= 1
        return True

    def _muted(self, sink: Any) -> contextlib.AbstractContextManager[None]:
        name = "write" if hasattr(sink, "write") else "handle"
        send = getattr(sink, name)

        def send_if_new(item: Any) -> Any:
            if not self._is_repeat(id(sink)):
                return send(item)
            return len(item) if name == "write" else None

        if hasattr(sink, "__dict__"):
            return _replaced(sink, name, send_if_new)
        method = getattr(type(sink), name)
        return _replaced(
            type(sink), name, lambda own, item: send_if_new(item) if own is sink else method(own, item)
        )

    def _muted_warnings(self) -> contextlib.AbstractContextManager[None]:
        show = warnings.showwarning

        def show_if_new(message: Any, category: Any, filename: str, line: int, *rest: Any) -> None:
            # While writes are muted, one of NumPy's own warnings would use up a write that is owed.
            is_owed = threading.get_ident() == self.thread and any(map(self.counts.get, self.sinks))
            if not self._is_repeat((filename, line, str(message))) and not is_owed:
                show(message, category, filename, line, *rest)

        return _replaced(warnings, "showwarning", show_if_new)

    def _same_seeds(self) -> contextlib.AbstractContextManager[None]:
        module: Any = np.random.bit_generator
        fresh = module.randbits

        def randbits(count: int) -> Any:
            is_repeat = self.seeds and threading.get_ident() == self.thread
            return self.seeds.pop(0) if is_repeat else fresh(count)

        return _replaced(module, "randbits", randbits)

    @contextlib.contextmanager
    def repeating(self) -> Iterator[None]:
        with contextlib.ExitStack() as stack:
            if self.counts or self.seeds:
                stack.enter_context(_lock)
                for change in (self._muted_warnings(), *map(self._muted, self.sinks.values())):
                    stack.enter_context(change)
            if self.seeds:
                stack.enter_context(self._same_seeds())
            yield
