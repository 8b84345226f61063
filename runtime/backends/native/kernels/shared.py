"""Functions that are compiled once for the whole process, instead of into each program that calls them."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Sequence

from dy2st.runtime.backends.native.llvm import Builder, Function, Library, Target, Type, host_target, load

_libraries: dict[tuple[Target, str], Library] = {}


def shared_function(
    b: Builder, write: Callable[..., None], options: Sequence[Hashable], parameters: Sequence[Type]
) -> Function:
    """The void function that `write(builder, *options, *arguments)` defines.

    Its code is never freed, so `options` must come from a small set, and have distinct reprs.
    """
    name, target = ".".join(["dy2st", write.__name__.lstrip("_"), *map(repr, options)]), b.target
    if target != host_target():  # an object for another machine has to be complete
        return b.helper((name,), None, parameters, lambda *arguments: write(b, *options, *arguments))

    def find() -> int:
        if (target, name) not in _libraries:
            own = Builder(target)
            own.module.is_hand_tuned = True
            own.define(
                name, None, parameters, lambda *arguments: write(own, *options, *arguments), export=True
            )
            _libraries.setdefault((target, name), load(own.module))
        return _libraries[target, name].address(name)

    b.module.imports[name] = find
    return b.declare(name, None, parameters)
