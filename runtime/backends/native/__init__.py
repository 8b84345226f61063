"""The native back end: a whole program becomes one LLVM function. See docs/native.md."""

from __future__ import annotations

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from dy2st.runtime.backends.executable import Executable
    from dy2st.runtime.ir import Program

__all__ = ["compile_native"]


def compile_native(program: Program) -> Executable:
    # Imported here so that the kernels and the thread settings can be used without the whole compiler.
    from dy2st.runtime.backends.executable import BackendUnavailable

    try:
        from dy2st.runtime.backends.native.compiler import build_executable
    except (ImportError, OSError) as error:  # llvmlite raises OSError if its library does not load.
        raise BackendUnavailable(str(error)) from error
    return build_executable(program)
