"""A compiled program, and its place in the disk cache, which is found without compiling anything."""

from __future__ import annotations

import functools
import os
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from dy2st.runtime import disk_cache, ir, ops, sources
from dy2st.runtime.backends.native.encoding import Encoding, Unencodable
from dy2st.runtime.backends.native.loader import interpreter, libraries, processor

ENTRY_POINT = "run"
# A native caller adds this to the count of arguments, and then gets a lone output without its tuple.
BARE_OUTPUT = 1 << 62
_PACKAGE = "dy2st.runtime"


class Compiled(NamedTuple):
    library: libraries.Library
    # What the code expects to find in the tuple that is its first argument.
    objects: Sequence[object]
    # For a program that takes or gives lists: the arguments of `with_lists`.
    lists: tuple[Sequence[ir.Type], Sequence[int], Sequence[ir.Type]] | None

    def function(self) -> Callable[..., Any]:
        address, held = self.library.address(ENTRY_POINT), (*self.objects, self.library)
        run = interpreter.builtin(ENTRY_POINT, address, interpreter.METH_FASTCALL, held)
        if self.lists is None:
            return run
        from dy2st.runtime.backends.native.python_side import with_lists

        return with_lists(run, *self.lists)


class CacheSlot:
    """The key covers all that compiling reads: the program as it was captured, our files, and the machine.

    A program that has no key, or that cannot be stored, still finds its object code by its LLVM text.
    """

    def __init__(self, program: ir.Program | None, simplify: bool = False) -> None:
        """With no program, it is the slot of the support routines."""
        self._encoding = Encoding()
        self._numbers: dict[ir.Value, int] = {}
        self._key: str | None = None
        if (compiler := _compiler_identity()) is None:
            return
        try:
            content = program and self._block(program.block)
        except Unencodable:
            return
        self._key = disk_cache.key_of(
            "program", compiler, os.environ.get("DY2ST_TARGET_CPU"), simplify, content
        )

    def read(self) -> Compiled | None:
        stored = self._key and disk_cache.read(self._key)
        if not stored or (library := libraries.from_recipe(stored[0])) is None:
            return None
        return Compiled(library, *self._encoding.decode(stored[1]))

    def write(self, compiled: Compiled) -> None:
        if self._key is None or compiled.library.recipe is None:
            return
        try:
            encoded = self._encoding.encode((compiled.objects, compiled.lists))
        except Unencodable:
            return
        if sources.are_unchanged(_PACKAGE):
            disk_cache.write(self._key, (compiled.library.recipe, encoded))

    def _block(self, block: ir.Block) -> Any:
        arguments = list(map(self._value, block.arguments))
        return arguments, list(map(self._op, block.ops)), list(map(self._value, block.yields))

    def _op(self, op: ir.Op) -> Any:
        encoding = self._encoding
        if op.position is not None:
            encoding.lend(op.position)
        if op.primitive is ops.host:
            encoding.lend(op.attrs["function"])  # The compiler never looks inside it.
        head = encoding.encode((op.primitive, op.attrs, op.position), is_key=True)
        operands, blocks = list(map(self._value, op.operands)), list(map(self._block, op.blocks))
        return head, operands, blocks, list(map(self._value, op.results))

    def _value(self, value: ir.Value) -> Any:
        """Its number, or the first time, all about it."""
        if value in self._numbers:
            return self._numbers[value]
        self._numbers[value] = len(self._numbers)
        if value.constant is None:
            return self._encoding.encode(value.type)
        content = disk_cache.digest_of(np.ascontiguousarray(value.constant).data)
        return self._encoding.encode(value.type), self._encoding.lend(value.constant), content


@functools.cache
def _compiler_identity() -> str | None:
    files = sources.fingerprint(_PACKAGE)
    memory = os.sysconf("SC_PHYS_PAGES").bit_length()
    return disk_cache.key_of(files, np.__version__, processor.identity(), memory) if files else None
