"""The native back end: a whole program becomes one LLVM function. See docs/native.md."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, nullcontext, suppress
from typing import Any

from dy2st.runtime.backends import simplified
from dy2st.runtime.backends.executable import BackendUnavailable, Executable, RecalledExecutable
from dy2st.runtime.backends.native import core
from dy2st.runtime.backends.native.compiled import CacheSlot
from dy2st.runtime.backends.native.loader.interpreter import require_known_interpreter
from dy2st.runtime.ir import Program

__all__ = ["compile_native", "getting_ready", "pattern_matcher"]


def compile_native(program: Program, *, simplify: bool = False) -> Executable:
    """The passes, the lowering and LLVM are imported only for a program that the disk cache lacks."""
    require_known_interpreter()
    with _needing_llvm():
        slot = CacheSlot(program, simplify)
    copied = simplified if simplify else Program.clone
    if (compiled := slot.read()) is None:
        return _compile(program, copied, slot)
    run, original = compiled.function(), program.clone()
    return RecalledExecutable(run, lambda: _describe(run, copied(original)))


@contextmanager
def getting_ready() -> Iterator[None]:
    """For a block that makes a program and compiles it. With an empty disk cache, LLVM gets a head start."""
    with ExitStack() as stack:
        with suppress(BackendUnavailable), _needing_llvm():  # Compiling reports it.
            require_known_interpreter()
            if not core.is_at_hand():
                from dy2st.runtime.backends.native.support.preloading import core_loading

                stack.enter_context(core_loading())
        yield


def pattern_matcher() -> Callable[[Any, Any], bool]:
    """See `support.patterns`."""
    require_known_interpreter()
    with _needing_llvm():
        from dy2st.runtime.backends.native.support.patterns import matcher

        return matcher()


@contextmanager
def _needing_llvm() -> Iterator[None]:
    try:
        yield
    except (ImportError, OSError) as error:  # llvmlite raises OSError if its library does not load.
        raise BackendUnavailable(str(error)) from error


def _compile(program: Program, copied: Callable[[Program], Program], slot: CacheSlot) -> Executable:
    with _needing_llvm():
        from dy2st.runtime.backends.native.support.preloading import core_loading
    with nullcontext() if core.is_at_hand() else core_loading():
        from dy2st.runtime.backends.native import compiler

        program = copied(program)
        generated = compiler.lower(program)
    compiled = compiler.build(program, generated)
    slot.write(compiled)
    return Executable(compiled.function(), program, generated.numpy_ops, generated.module.text())


def _describe(run: Callable[..., Any], program: Program) -> Executable:
    from dy2st.runtime.backends.native import compiler

    generated = compiler.lower(program)
    return Executable(run, program, generated.numpy_ops, generated.module.text())
