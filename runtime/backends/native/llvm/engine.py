"""Compile a module to object code, unless the disk cache has that, and load it into this process."""

from __future__ import annotations

import functools
import os
from collections.abc import Mapping

from dy2st.runtime import disk_cache
from dy2st.runtime.backends.native.llvm.module import Module
from dy2st.runtime.backends.native.loader.libraries import Library, link

__all__ = ["Library", "compile_object", "load", "optimized_text"]


def load(module: Module, symbols: Mapping[str, int] | None = None) -> Library:
    """Compile and link `module`. `symbols` gives the addresses of names that the process lacks."""
    key, code = _compiled(module)
    imported = {name: find() for name, find in module.imports.items()}
    if symbols:
        return Library(code, module.exports, {**imported, **symbols})
    return link(key, code, module.exports, imported)


def compile_object(module: Module) -> bytes:
    """The object code of `module`, for its target, which need not be this machine."""
    return _compiled(module)[1]


def optimized_text(module: Module, *, assembly: bool = False) -> str:
    """The optimised IR of `module`, or its assembly, for people to read."""
    from dy2st.runtime.backends.native.llvm import binding

    return binding.readable_code(module, assembly)


def _compiled(module: Module) -> tuple[str, bytes]:
    text, target = module.text(), module.target
    key = disk_cache.key_of(
        _compiler_identity(), target.cpu, target.feature_string, module.is_hand_tuned, text
    )
    code = disk_cache.read(key)
    if code is None:
        from dy2st.runtime.backends.native.llvm import binding

        code = binding.object_code(text, module)
        disk_cache.write(key, code)
    return key, code


@functools.cache
def _compiler_identity() -> tuple[str, bytes]:
    """All that decides the object code besides its text and target: LLVM, and how we drive it."""
    import llvmlite

    source = __loader__.get_data(os.path.join(os.path.dirname(__file__), "binding.py"))  # type: ignore[name-defined]
    return llvmlite.__version__, source
