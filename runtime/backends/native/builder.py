"""What compiling a whole program needs of the builder, beyond what a single kernel does."""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence

from dy2st.runtime.backends.native.llvm import BOOL, I64, PTR, Builder, Closure, Function, Target, Type, Value

# Local values, labels and loop hints: all that differs between two functions that do the same.
_LOCAL_NAME = re.compile(r"(?<=%v)\d+|(?<=!)\d+|(?:(?<=%)|(?<=\n))[a-z_]+\.\d+")


class ProgramBuilder(Builder):
    def __init__(self, target: Target | None = None) -> None:
        super().__init__(target)
        self._closures: dict[str, Function] = {}

    def closure(self, name: str, parameters: Sequence[Type], write: Callable[..., None]) -> Closure:
        """Closures that differ only in what they capture share one function."""
        closure = super().closure(name, parameters, write)
        numbers: dict[str, str] = {}
        text = self.module.entities[-1].replace(closure.function.address.name, "@", 1)
        text = _LOCAL_NAME.sub(lambda found: numbers.setdefault(found[0], str(len(numbers))), text)
        if text in self._closures:
            self.module.entities.pop()
        return Closure(self._closures.setdefault(text, closure.function), closure.captures)

    def late_table(self) -> tuple[Value, Callable[[int], None]]:
        """Zeroed words on the stack, and the function that must later say how many."""
        body, name = self._bodies[-1], self.fresh("%table")

        def finish(words: int) -> None:
            body.entry.append(f"{name} = alloca [{words} x i64]")
            body.entry.append(f"store [{words} x i64] zeroinitializer, ptr {name}")

        return Value(self, PTR, name, body), finish

    def overflows(self, operation: str, left: Value, right: Value) -> Value:
        """Whether "sadd", "ssub" or "smul" overflows on these int64 values."""
        name = f"llvm.{operation}.with.overflow.i64"
        self.module.declarations[name] = f"declare {{i64, i1}} @{name}(i64, i64)"
        pair = self.emit(I64, f"call {{i64, i1}} @{name}({self.typed(left)}, {self.typed(right)})")
        return self.emit(BOOL, f"extractvalue {{i64, i1}} {pair.name}, 1")

    def repeat(self, head: str, *, vectorize: bool) -> None:
        """Close a loop that was built from labels."""
        self._leave(f"br label %{head}{self._loop_hints(vectorize)}")

    @property
    def line_count(self) -> int:
        return len(self._bodies[-1].lines)

    def erase_from(self, line: int) -> None:
        """Take back all that was written since `line_count` was `line`, which was just after a jump."""
        del self._bodies[-1].lines[line:]
        self._bodies[-1].terminated = False
