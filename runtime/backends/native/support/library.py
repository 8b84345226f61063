"""A group of routines that is compiled when a program first needs one of them."""

from __future__ import annotations

import functools
import threading
from collections.abc import Callable, Sequence

from dy2st.runtime.backends.native.llvm import (
    I8,
    Builder,
    Function,
    Library,
    Operand,
    Target,
    Type,
    Value,
    load,
)
from dy2st.runtime.backends.native.llvm.module import Module
from dy2st.runtime.backends.native.loader.interpreter import immortal
from dy2st.runtime.records import dataclass

Write = Callable[..., Operand | None]


def expect(b: Builder, condition: Value) -> None:
    """In a function that answers with a byte: answer no, unless the condition holds."""
    with b.if_(~condition, likely=False):
        b.ret(b.const(I8, 0))


class _LibraryBuilder(Builder):
    def __init__(self, target: Target | None) -> None:
        super().__init__(target)
        self.defined: dict[Routine, Function] = {}
        self.states: dict[str, Value] = {}


@dataclass(eq=False)
class Routine:
    library: SupportLibrary
    write: Write
    result: Type | None
    parameters: Sequence[Type]

    @property
    def name(self) -> str:
        return f"dy2st.{self.write.__name__}"

    def address(self) -> int:
        return self.library.loaded().address(self.name)

    def pointer(self, b: Builder) -> Value:
        """Its address, for a later routine of its library."""
        assert isinstance(b, _LibraryBuilder)
        return b.defined[self].address

    def __call__(self, b: Builder, *arguments: Operand) -> Value:
        function = b.defined.get(self) if isinstance(b, _LibraryBuilder) else None
        if function is None:
            b.module.imports[self.name] = self.address
            function = b.declare(self.name, self.result, self.parameters)
        return b.call(function, *arguments)


class SupportLibrary:
    def __init__(self) -> None:
        self._routines: list[Routine] = []
        self._loaded: list[Library] = []
        # The thread, if any, that was started to load it ahead of time.
        self.loader: threading.Thread | None = None

    def routine(self, result: Type | None, *parameters: Type) -> Callable[[Write], Routine]:
        """Decorate `write(builder, *arguments)`. Calling the result writes a call to the routine."""

        def register(write: Write) -> Routine:
            assert not self._loaded, "`support.preloading` must import every module that adds to CORE"
            self._routines.append(Routine(self, write, result, parameters))
            return self._routines[-1]

        return register

    def state(self, b: Builder, name: str, words: int) -> Value:
        """For routines only: words that start as zeros, and last from call to call."""
        assert isinstance(b, _LibraryBuilder)
        if name not in b.states:
            b.states[name] = b.global_bytes(8 * words)
        return b.states[name]

    def module(self, target: Target | None = None) -> Module:
        b = _LibraryBuilder(target)
        b.module.is_hand_tuned = True  # the first call of a process waits for this code
        for routine in self._routines:
            write = functools.partial(routine.write, b)
            b.defined[routine] = b.define(
                routine.name, routine.result, routine.parameters, write, export=True, attributes="noinline"
            )
        return b.module

    def load(self, module: Module) -> Library:
        self._loaded.append(immortal(load(module)))
        return self._loaded[0]  # threads that race here agree on the first

    def wait(self) -> None:
        if self.loader is not None and self.loader.is_alive():
            self.loader.join()

    def loaded(self) -> Library:
        if not self._loaded:
            self.wait()
        return self._loaded[0] if self._loaded else self.load(self.module())


# What every program needs.
CORE = SupportLibrary()
