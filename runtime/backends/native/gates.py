"""A gate serves a call with no Python code: it checks guards, runs a program, and packs the results.

It is a table of steps, which the one routine in `support.gate` follows. A call that fails a check goes on
to the object's `__call__`, so a check may be stricter than the guard that it stands for.
"""

from __future__ import annotations

import ctypes
import functools
import struct
from collections.abc import Callable
from typing import Any

from dy2st.runtime.backends.native import core
from dy2st.runtime.backends.native.loader.interpreter import python_function

# A step is one of these, and three operands. An operand is the number of a register or an object's address,
# except for the place of a word in an object.
(
    HOLDS,  # an object, a word of it, and what must be there
    MAPS,  # a dict, a key, and what must be there
    IS,
    HAS_TYPE,
    EQUAL,  # one object, or equal ones of one type
    SAME_ITEMS,  # two lists, or two tuples, of the very same objects
    EQUAL_ITEMS,  # the same, or else equal
    LACKS,  # a mapping, and a key that must not be there
    PUSH,  # an argument for the next TUPLE, CALL or RUN
    RETURN,
    # Each of the rest fills the next register.
    ITEM,
    FIELD,  # an object, and a word of it
    VARIABLE,  # a ContextVar
    ATTRIBUTE,
    FLOAT,  # from a float64
    INT,  # from an int64
    TUPLE,
    CALL,
    RUN,  # the builtin of a program; unless it gives NotImplemented, there is no way back to `__call__`
) = range(19)
STEP_WORDS = 4
MOST_REGISTERS = 128

# The words before the steps. The first registers hold the keywords, if any, and then the arguments.
ARGUMENT_COUNT, HAS_KEYWORDS, ON_ERROR, STEPS = range(4)
KEYWORDS_REGISTER = 0

_PY_TP_CALL, _TP_CALL_WORD = 50, 16  # from typeslots.h and object.h

# The table, and then the objects whose addresses are in it.
Gate = tuple[Any, ...]


class GateWriter:
    def __init__(self, argument_count: int, has_keywords: bool) -> None:
        self._head = argument_count, has_keywords
        self._words: list[int] = []
        self._held: dict[int, object] = {}
        self._registers = 1 + argument_count
        self._pushed = 0

    def argument(self, place: int) -> int:
        return 1 + place

    def constant(self, value: object) -> int:
        self._held[id(value)] = value
        return id(value)

    def step(self, kind: int, first: int = 0, second: int = 0, third: int = 0) -> int:
        """Gives the register that the step fills."""
        self._words += kind, first, second, third
        self._registers += kind >= ITEM
        self._pushed += kind == PUSH
        return self._registers - 1

    def require_same(self, first: int, second: int) -> tuple[int, int] | None:
        """It may take back the last register. It then gives that, and the operand to use in its place."""
        kind, owner, key, _ = self._words[-STEP_WORDS:] or [IS] * STEP_WORDS
        last = self._registers - 1
        is_direct = kind == FIELD or (kind == ITEM and type(self._held.get(owner)) is dict)
        if not is_direct or [first, second].count(last) != 1:
            self.step(IS, first, second)
            return None
        other = first if second == last else second
        self._words[-STEP_WORDS:] = HOLDS if kind == FIELD else MAPS, owner, key, other
        self._registers -= 1
        return last, other

    def field(self, owner: int, example: object, name: str) -> int:
        """Read an attribute that objects of the type of `example` hold in their own memory."""
        words = (ctypes.c_uint64 * (type(example).__basicsize__ // 8)).from_address(id(example))
        places = [place for place, word in enumerate(words) if word == id(getattr(example, name, words))]
        if len(places) != 1:
            return self.step(ATTRIBUTE, owner, self.constant(name))
        if owner != id(example):
            self.step(HAS_TYPE, owner, self.constant(type(example)))
        return self.step(FIELD, owner, places[0])

    def output(self, outputs: int, place: int, count: int) -> int:
        """One of the `count` outputs of RUN."""
        return outputs if count == 1 else self.step(FIELD, outputs, tuple.__basicsize__ // 8 + place)

    def finish(self, on_error: Callable[..., Any]) -> Gate | None:
        """None if it is too large. If RUN fails, the call gives `on_error(self, error, args, kwargs)`."""
        if max(self._registers, self._pushed) > MOST_REGISTERS:
            return None
        words = [*self._head, self.constant(on_error), *self._words]
        return struct.pack(f"{len(words)}Q", *words), *self._held.values()


@functools.cache
def open_gates(kind: type) -> None:
    """Send calls of the instances of `kind` through the gate, or None, that is in their first slot.

    Even an empty `__call__` in Python takes as long as a small program, so this sets the type's C slot.
    """
    slot = ctypes.c_uint64.from_address(id(kind) + 8 * _TP_CALL_WORD)
    ordinary = python_function("PyType_GetSlot", ctypes.c_uint64, ctypes.py_object, ctypes.c_int)
    library, current = core.library(), slot.value
    through_gate = library.address("dy2st.pass_gate")
    if current == ordinary(kind, _PY_TP_CALL) and current != through_gate:
        ctypes.PYFUNCTYPE(None, ctypes.c_uint64)(library.address("dy2st.set_ordinary_call"))(current)
        slot.value = through_gate
