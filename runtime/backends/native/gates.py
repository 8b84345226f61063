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

# A step is one of these, and two operands. An operand is the number of a register or an object's address.
# These are checks. EQUAL wants one object, or equal ones of one type; LACKS, a key that a mapping has not.
IS, HAS_TYPE, EQUAL, LACKS = range(4)
# PUSH adds an argument for the next CALL, RUN or TUPLE.
PUSH, RETURN = range(4, 6)
# These fill the next register. The second operand of FIELD counts words into the first. FLOAT and INT make
# Python numbers of a float64 and an int64. RUN calls the program, and leaves no way back to `__call__`.
ITEM, FIELD, VARIABLE, ATTRIBUTE, FLOAT, INT, TUPLE, CALL, RUN = range(6, 15)
STEP_WORDS = 3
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
        self._held: list[object] = []
        self._registers = 1 + argument_count
        self._pushed = 0

    def argument(self, place: int) -> int:
        return 1 + place

    def constant(self, value: object) -> int:
        self._held.append(value)
        return id(value)

    def step(self, kind: int, first: int = 0, second: int = 0) -> int:
        """Gives the register that the step fills."""
        self._words += kind, first, second
        self._registers += kind >= ITEM
        self._pushed += kind == PUSH
        return self._registers - 1

    def field(self, owner: int, example: object, name: str) -> int:
        """Read an attribute that objects of the type of `example` hold in their own memory."""
        words = (ctypes.c_uint64 * (type(example).__basicsize__ // 8)).from_address(id(example))
        self.step(HAS_TYPE, owner, self.constant(type(example)))
        return self.step(FIELD, owner, list(words).index(id(getattr(example, name))))

    def output(self, outputs: int, place: int) -> int:
        return self.step(FIELD, outputs, tuple.__basicsize__ // 8 + place)

    def finish(self, on_error: Callable[..., Any]) -> Gate | None:
        """None if it is too large. If RUN fails, the call gives `on_error(self, error, args, kwargs)`."""
        if max(self._registers, self._pushed) > MOST_REGISTERS:
            return None
        words = [*self._head, self.constant(on_error), *self._words]
        return struct.pack(f"{len(words)}Q", *words), *self._held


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
