"""All that we ask of LLVM itself: to optimise text, to compile it, and to link what our loader cannot."""

from __future__ import annotations

import functools
import itertools
import os
import threading
import weakref
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

import llvmlite.binding as llvm

if TYPE_CHECKING:
    from dy2st.runtime.backends.native.llvm.module import Module
    from dy2st.runtime.backends.native.llvm.target import Target

# Target machines and the linker are shared, and neither may be in use while the process forks.
_lock = threading.RLock()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_lock.acquire, after_in_parent=_lock.release, after_in_child=_lock.release)
_library_numbers = itertools.count()
# A JIT keeps some kilobytes for each library that it has ever linked, so it is replaced now and then.
_LIBRARIES_PER_JIT = 64


class _Linked:
    """Keeps linked code in memory."""

    def __init__(self, tracker: Any, jit: Any) -> None:
        weakref.finalize(self, _unload, tracker, jit).atexit = False


def _unload(tracker: Any, jit: Any) -> None:
    """Holding `jit` until now makes sure that it outlives its code."""
    tracker.close()


def link(code: bytes, exports: Sequence[str], symbols: Mapping[str, int]) -> tuple[object, dict[str, int]]:
    """What holds the code, and the addresses of `exports`."""
    linker = llvm.JITLibraryBuilder().add_object_img(code).add_current_process()
    for name, address in symbols.items():
        linker.import_symbol(name, address)
    for name in exports:
        linker.export_symbol(name)
    with _lock:
        number = next(_library_numbers)
        jit = _jit(number // _LIBRARIES_PER_JIT)
        tracker = linker.link(jit, f"dy2st.{number}")
    return _Linked(tracker, jit), {name: int(tracker[name]) for name in exports}


def object_code(text: str, module: Module) -> bytes:
    with _optimized(text, module) as parsed:
        return bytes(_machine(module.target).emit_object(parsed))


def readable_code(module: Module, assembly: bool) -> str:
    with _optimized(module.text(), module) as parsed:
        return str(_machine(module.target).emit_assembly(parsed) if assembly else parsed)


@contextmanager
def _optimized(text: str, module: Module) -> Iterator[Any]:
    # A context never frees its constants and types, so each module gets its own.
    with _lock, llvm.create_context() as context:
        machine = _machine(module.target)
        with llvm.parse_assembly(f'target datalayout = "{machine.target_data}"\n{text}', context) as parsed:
            parsed.verify()
            options = llvm.create_pipeline_tuning_options(speed_level=2)
            # Arrays are vectors already, and pairing up scalars puts shuffles into their chains.
            options.slp_vectorization = False
            options.loop_vectorization = True
            options.loop_unrolling = False
            with llvm.create_pass_builder(machine, options) as passes:
                manager = _tidying_passes() if module.is_hand_tuned else passes.getModulePassManager()
                manager.run(parsed, passes)
                # llvmlite's own `close` finds the base class's empty `_dispose`, and leaks the pipeline.
                llvm.NewPassManager._dispose(manager)
                manager.detach()
            yield parsed


def _tidying_passes() -> Any:
    manager = llvm.create_new_module_pass_manager()
    manager.add_sroa_pass()
    manager.add_simplify_cfg_pass()
    manager.add_instruction_combine_pass()
    return manager


@functools.cache
def _initialize(triple: str) -> None:
    if triple == llvm.get_process_triple():
        llvm.initialize_native_target()
        llvm.initialize_native_asmprinter()
    else:
        llvm.initialize_all_targets()
        llvm.initialize_all_asmprinters()


@functools.cache
def _machine(target: Target) -> Any:
    _initialize(target.triple)
    return llvm.Target.from_triple(target.triple).create_target_machine(
        cpu=target.cpu, features=target.feature_string, opt=2, reloc="pic", codemodel="small"
    )


@functools.lru_cache(maxsize=1)
def _jit(generation: int) -> Any:
    _initialize(llvm.get_process_triple())
    return llvm.create_lljit_compiler(use_jit_link=True)
