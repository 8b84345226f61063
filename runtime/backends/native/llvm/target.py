"""The machine that code is generated for."""

from __future__ import annotations

import functools
import os

from dy2st.runtime.backends.native.loader import processor as llvm
from dy2st.runtime.records import dataclass

_SSE2 = frozenset({"sse2"})
_SSE4 = _SSE2 | {"sse4.1", "sse4.2"}
_AVX2 = _SSE4 | {"avx", "avx2", "fma", "bmi2"}
_AVX512 = _AVX2 | {"avx512f", "avx512dq", "avx512bw", "avx512vl"}
# What DY2ST_TARGET_CPU accepts: our name or LLVM's, and the features that we then count on.
_X86_LEVELS = [
    ("sse2", "x86-64", _SSE2),
    ("sse4", "x86-64-v2", _SSE4),
    ("avx2", "x86-64-v3", _AVX2),
    ("avx512", "x86-64-v4", _AVX512),
]


@dataclass(frozen=True)
class Target:
    triple: str
    cpu: str
    features: frozenset[str]
    disabled: frozenset[str] = frozenset()  # what `cpu` implies, but this machine lacks

    @property
    def is_x86(self) -> bool:
        return self.triple.startswith("x86_64")

    @functools.cached_property
    def has_avx512(self) -> bool:
        return self.features >= _AVX512

    @property
    def has_fma(self) -> bool:
        return "fma" in self.features or not self.is_x86

    @property
    def has_masked_loads(self) -> bool:
        """Elsewhere a masked load works too, but takes a branch for each lane."""
        return "avx2" in self.features

    @property
    def vector_bytes(self) -> int:
        if self.has_avx512:
            return 64
        return 32 if "avx2" in self.features else 16

    @property
    def vector_registers(self) -> int:
        return 16 if self.is_x86 and not self.has_avx512 else 32

    @functools.cached_property
    def feature_string(self) -> str:
        flags = [f"+{name}" for name in sorted(self.features)] + [
            f"-{name}" for name in sorted(self.disabled)
        ]
        return ",".join(flags)


AARCH64 = Target("aarch64-unknown-linux-gnu", "generic", frozenset({"neon"}))


def host_target() -> Target:
    """This machine, limited by the environment variable DY2ST_TARGET_CPU."""
    return _limited_host(os.environ.get("DY2ST_TARGET_CPU", "").lower())


@functools.cache
def _limited_host(limit: str) -> Target:
    reported = llvm.get_host_cpu_features()
    present = frozenset(name for name, enabled in reported.items() if enabled)
    host = Target(llvm.get_process_triple(), llvm.get_host_cpu_name(), present, frozenset(reported) - present)
    if limit in ("", "native"):
        return host
    levels = [level for level in _X86_LEVELS if level[2] <= present]
    for name, cpu, features in levels:
        if limit in (name, cpu):
            return Target(host.triple, cpu, features)
    choices = ", ".join(["native", *(name for name, _, _ in levels)])
    raise ValueError(f"DY2ST_TARGET_CPU is {limit!r}, but this machine supports only: {choices}")
