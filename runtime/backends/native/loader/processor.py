"""What LLVM says of this machine, under llvmlite's names. The answers are kept, since LLVM loads slowly."""

from __future__ import annotations

import functools
import itertools
import os

import numpy as np

from dy2st.runtime import disk_cache

_CHANGING_FIELDS = "cpu mhz", "bogomips"


def get_process_triple() -> str:
    return _answers()[0]


def get_host_cpu_name() -> str:
    return _answers()[1]


def get_host_cpu_features() -> dict[str, bool]:
    return _answers()[2]


@functools.cache
def identity() -> str:
    """Differs between any two machines that may get different code."""
    import llvmlite

    try:
        with open("/proc/cpuinfo", "rb") as file:
            first = [line.decode("latin-1") for line in itertools.takewhile(bytes.strip, file)]
    except OSError:
        first = []
    described = [line for line in first if not line.lower().startswith(_CHANGING_FIELDS)] or _ask_llvm()
    # NumPy asks the processor itself, and so notices an emulator.
    features = np._core._multiarray_umath.__cpu_features__  # type: ignore[attr-defined]
    return repr((llvmlite.__version__, os.uname().machine, described, features))


@functools.cache
def _answers() -> tuple[str, str, dict[str, bool]]:
    key = disk_cache.key_of("processor", identity())
    answers: tuple[str, str, dict[str, bool]] | None = disk_cache.read(key)
    if answers is None:
        answers = _ask_llvm()
        disk_cache.write(key, answers)
    return answers


def _ask_llvm() -> tuple[str, str, dict[str, bool]]:
    import llvmlite.binding as llvm

    return llvm.get_process_triple(), llvm.get_host_cpu_name(), dict(llvm.get_host_cpu_features())
