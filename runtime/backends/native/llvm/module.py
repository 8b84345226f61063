"""The text of a module: its functions, declarations and data."""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence

from dy2st.runtime.backends.native.llvm.target import Target
from dy2st.runtime.backends.native.llvm.types import Type
from dy2st.runtime.backends.native.llvm.values import Value
from dy2st.runtime.records import dataclass, field

_PLAIN_NAME = re.compile(r"[A-Za-z_][\w.]*", re.ASCII)


def global_name(name: str) -> str:
    """`name` as a symbol, quoted so that any text stays text."""
    return f"@{name}" if _PLAIN_NAME.fullmatch(name) else f'@"{escape(name.encode())}"'


def escape(data: bytes) -> str:
    return "\\" + data.hex("\\") if data else ""


@dataclass(frozen=True)
class Function:
    """Something to call. A `result` of None is void."""

    address: Value
    result: Type | None
    parameters: Sequence[Type]


@dataclass(eq=False)
class Body:
    """A function that is being written."""

    entry: list[str] = field(default_factory=list)  # allocas and captured values
    lines: list[str] = field(default_factory=list)
    label: str = "entry"
    terminated: bool = False
    captures: dict[Value, Value] | None = None  # outer value to inner value; only closures capture
    captured_bytes: int = 0


class Module:
    """Collects the top-level entities of one unit of compilation."""

    def __init__(self, target: Target) -> None:
        self.target = target
        # Code that is already as it should run needs only tidying, which takes a sixth of the time.
        self.is_hand_tuned = False
        # How many loops have been written that will probably run on threads.
        self.likely_jobs = 0
        self.exports: list[str] = []
        self.entities: list[str] = []
        self.declarations: dict[str, str] = {}
        self.imports: dict[str, Callable[[], int]] = {}  # how to find a symbol's address, when linking

    def text(self) -> str:
        vector_bits = self.target.vector_bytes * 8
        attributes = (
            f'attributes #0 = {{ nounwind "prefer-vector-width"="{vector_bits}" '
            f'"min-legal-vector-width"="{vector_bits}" "probe-stack"="inline-asm" }}'
        )
        header = f'target triple = "{self.target.triple}"'
        return "\n".join([header, *self.declarations.values(), *self.entities, attributes, ""])
