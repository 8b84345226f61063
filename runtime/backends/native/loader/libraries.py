"""The machine code that this process has loaded, and how another process can load it again."""

from __future__ import annotations

import os
import threading
import weakref
from collections.abc import Mapping, Sequence
from typing import Any

from dy2st.runtime import disk_cache
from dy2st.runtime.backends.native.loader import elf
from dy2st.runtime.backends.native.loader.interpreter import immortal, numpy_symbols, process_symbol

# The key of some object code in the disk cache, its exports, and the recipe of each symbol that it imports.
Recipe = tuple[str, tuple[str, ...], dict[str, Any]]
# The thread pool is started by its own module, so it needs no recipe.
_POOL = "dy2st.pool.run"

_lock = threading.RLock()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_lock.acquire, after_in_parent=_lock.release, after_in_child=_lock.release)
_by_key: weakref.WeakValueDictionary[str, Library] = weakref.WeakValueDictionary()
_by_address: weakref.WeakValueDictionary[int, Library] = weakref.WeakValueDictionary()


class Library:
    """Loaded machine code, which is freed when this object is dropped."""

    def __init__(self, code: bytes, exports: Sequence[str], imports: Mapping[str, int]) -> None:
        symbols = {**numpy_symbols(), **imports}
        self._memory: object
        try:
            self._memory, addresses = elf.link(code, lambda name: symbols.get(name) or process_symbol(name))
        except elf.Unsupported:
            from dy2st.runtime.backends.native.llvm import binding

            self._memory, addresses = binding.link(code, exports, symbols)
        self._addresses = {name: addresses[name] for name in exports}
        # None if it needs addresses that only this process knows.
        self.recipe: Recipe | None = None

    def address(self, name: str) -> int:
        """The address of an exported function."""
        return self._addresses[name]


def link(key: str, code: bytes, exports: Sequence[str], imports: Mapping[str, int]) -> Library:
    """Code that has a recipe is loaded once, so all its users share its data."""
    sources = {name: _by_address.get(address) for name, address in imports.items() if name != _POOL}
    library = Library(code, exports, imports)
    if not all(sources.values()):
        return library
    recipes = {name: source.recipe for name, source in sources.items() if source is not None}
    library.recipe = key, tuple(exports), dict.fromkeys(imports) | recipes
    with _lock:
        library = _by_key.setdefault(key, library)
        _by_address.update(dict.fromkeys(map(library.address, exports), library))
    return library


def from_recipe(recipe: Recipe) -> Library | None:
    """None if some of its code has left the disk cache."""
    key, exports, sources = recipe
    if (library := _by_key.get(key)) is not None:
        return library
    if (code := disk_cache.read(key)) is None:
        return None
    imports = {}
    for name, source in sources.items():
        if name == _POOL:
            from dy2st.runtime.backends.native.kernels.threads import _pool

            imports[name] = _pool.address()
        elif (library := from_recipe(source)) is not None:
            imports[name] = immortal(library).address(name)
        else:
            return None
    return link(key, code, exports, imports)
