"""Optimise a module, compile it to object code, and load that into this process."""

from __future__ import annotations

import functools
import itertools
import os
import pkgutil
import threading
import weakref
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import llvmlite
import llvmlite.binding as llvm

from dy2st.runtime.backends.native.llvm import disk_cache
from dy2st.runtime.backends.native.llvm.module import Module
from dy2st.runtime.backends.native.llvm.target import Target

# Target machines and the linker are shared, and neither may be in use while the process forks.
_lock = threading.RLock()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_lock.acquire, after_in_parent=_lock.release, after_in_child=_lock.release)
_library_numbers = itertools.count()
# A JIT keeps some kilobytes for each library that it has ever linked, so it is replaced now and then.
_LIBRARIES_PER_JIT = 64


class Library:
    """Loaded machine code, which is freed when this object is dropped."""

    def __init__(self, tracker: Any, jit: Any) -> None:
        self._tracker = tracker
        weakref.finalize(self, _unload, tracker, jit).atexit = False

    def address(self, name: str) -> int:
        """The address of an exported function."""
        return int(self._tracker[name])


def _unload(tracker: Any, jit: Any) -> None:
    """Holding `jit` until now makes sure that it outlives its code."""
    tracker.close()


def load(module: Module, symbols: Mapping[str, int] | None = None) -> Library:
    """Compile and link `module`. `symbols` gives the addresses of names that the process lacks."""
    linker = llvm.JITLibraryBuilder().add_object_img(compile_object(module)).add_current_process()
    imported = {name: find() for name, find in module.imports.items()}
    for name, address in {**imported, **(symbols or {})}.items():
        linker.import_symbol(name, address)
    for name in module.exports:
        linker.export_symbol(name)
    with _lock:
        number = next(_library_numbers)
        jit = _jit(number // _LIBRARIES_PER_JIT)
        return Library(linker.link(jit, f"dy2st.{number}"), jit)


def compile_object(module: Module) -> bytes:
    """The object code of `module`, for its target, which need not be this machine."""
    text, target = module.text(), module.target
    key = disk_cache.key_of(
        _compiler_identity(), target.cpu, target.feature_string, str(module.is_hand_tuned), text
    )
    code = disk_cache.read(key)
    if code is None:
        with _optimized(text, module) as parsed:
            code = bytes(_machine(target).emit_object(parsed))
        disk_cache.write(key, code)
    return code


def optimized_text(module: Module, *, assembly: bool = False) -> str:
    """The optimised IR of `module`, or its assembly, for people to read."""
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
            options.slp_vectorization = True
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
def _compiler_identity() -> str:
    """All that decides the object code besides its text and target: LLVM, and how this file drives it."""
    source = pkgutil.get_data(__name__, os.path.basename(__file__))
    return f"{llvmlite.__version__} {llvm.llvm_version_info} {source!r}"


@functools.cache
def _initialize() -> None:
    llvm.initialize_all_targets()
    llvm.initialize_all_asmprinters()


@functools.cache
def _machine(target: Target) -> Any:
    _initialize()
    return llvm.Target.from_triple(target.triple).create_target_machine(
        cpu=target.cpu, features=target.feature_string, opt=2, reloc="pic", codemodel="small"
    )


@functools.lru_cache(maxsize=1)
def _jit(generation: int) -> Any:
    _initialize()
    return llvm.create_lljit_compiler(use_jit_link=True)
