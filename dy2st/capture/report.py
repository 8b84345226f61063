"""`explain`: what happened when a function was captured."""

import textwrap
from collections import Counter
from typing import Any

from dy2st.capture.cache import CacheEntry
from dy2st.capture.decorator import to_static
from dy2st.capture.layers import is_layer
from dy2st.capture.static_function import StaticFunction
from dy2st.capture.static_method import StaticMethod

MOST_LISTED_GUARDS = 60


class Report(str):
    """Text that shows as itself at a prompt."""

    def __repr__(self) -> str:
        return str(self)


def as_static(fn: Any) -> Any:
    """The StaticFunction, or method, of a decorated function or Layer. A plain one is decorated afresh."""
    fn = fn.forward if is_layer(fn) else fn
    return fn if isinstance(fn, StaticFunction | StaticMethod) else to_static(fn)


def _section(title: str, lines: list[str]) -> list[str]:
    return ["", f"{title}:", *(textwrap.indent(line, "  ") for line in lines or ["none"])]


def _counted(names: list[str]) -> str:
    return ", ".join(
        name if count == 1 else f"{name} x{count}" for name, count in Counter(names).most_common()
    )


def _program_lines(entry: CacheEntry, backend: str) -> list[str]:
    assert entry.executable is not None
    program = entry.executable.program
    names = [op.name for op in program.block.walk()]
    lines = _section("Inputs", [f"{value.name}: {value.type}" for value in program.inputs])
    lines += _section(f"Ops ({len(names)}, after simplifying)", textwrap.wrap(_counted(names), 100))
    left = [f"{op.name}  at {op.position}" for op in entry.executable.numpy_ops]
    lines += _section(
        "Ops left to NumPy", ["all: this is the NumPy back end"] if backend == "numpy" else left
    )
    times = f"capture {entry.capture_seconds * 1e3:.1f} ms, compile {entry.compile_seconds * 1e3:.1f} ms"
    return lines + _section("Compile time", [times])


def explain(fn: Any, /, *args: Any, **kwargs: Any) -> Report:
    """Describe how a call with these arguments is served. The call is captured, but does not run."""
    static = as_static(fn)
    entry = static.entry_for(*args, **kwargs)
    if entry.reason is not None:
        lines = [f"{static._name} is not captured: it falls back to eager execution."]
        lines += _section("Cause", [str(entry.reason)])
    else:
        lines = [f"{static._name} is captured as one graph, for the {static.backend} back end."]
        lines += _program_lines(entry, static.backend)
    guards = list(dict.fromkeys(line.meaning for line in entry.guards.lines if line.is_condition))
    more = [f"and {len(guards) - MOST_LISTED_GUARDS} more"] if len(guards) > MOST_LISTED_GUARDS else []
    lines += _section("Guards", guards[:MOST_LISTED_GUARDS] + more)
    history = sorted(static.program_cache.entries, key=lambda known: known.number)
    lines += _section(
        "Captures, and why each retrace happened", [f"{e.number}. {e.retrace_reason}" for e in history]
    )
    return Report("\n".join(lines))
