"""Turn a program into something that runs."""

import functools
import warnings
from contextlib import AbstractContextManager, nullcontext

from dy2st.runtime.backends.executable import BackendUnavailable, Executable
from dy2st.runtime.collector import fewer_collections
from dy2st.runtime.ir import Program

__all__ = [
    "BACKENDS",
    "BackendUnavailable",
    "Executable",
    "check_backend",
    "compile_program",
    "getting_ready",
    "simplified",
]

BACKENDS = ("native", "numpy")


def check_backend(backend: str) -> None:
    if backend not in BACKENDS:
        raise ValueError(f"unknown backend {backend!r}: choose {' or '.join(map(repr, BACKENDS))}")


def simplified(program: Program) -> Program:
    """A copy of `program` as the back ends get it."""
    from dy2st.runtime.autograd.markers import erase_markers
    from dy2st.runtime.passes import simplify

    program = program.clone()
    erase_markers(program)
    simplify(program)
    return program


def getting_ready(backend: str) -> AbstractContextManager[None]:
    """For a block that makes a program and then compiles it."""
    if backend != "native":
        return nullcontext()
    from dy2st.runtime.backends import native

    return native.getting_ready()


def compile_program(program: Program, backend: str = "native") -> Executable:
    """Simplify a copy of `program` and compile that. The compilers are imported on first use."""
    check_backend(backend)
    if backend == "native":
        from dy2st.runtime.backends.native import compile_native

        try:
            with fewer_collections():
                return compile_native(program, simplify=True)
        except BackendUnavailable as reason:
            _announce_fallback(str(reason))

    from dy2st.runtime.backends.numpy import compile_numpy

    return compile_numpy(simplified(program))


@functools.cache
def _announce_fallback(reason: str) -> None:
    message = f"native code cannot run on this machine, so the NumPy back end takes over: {reason}"
    warnings.warn(message, RuntimeWarning, stacklevel=3)
