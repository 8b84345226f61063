"""Results as Markdown tables, a chart, or JSON."""

import dataclasses
import importlib.metadata
import json
import os
import platform
import statistics
from collections.abc import Sequence
from pathlib import Path

from benchmarks.harness import OURS, Case, Result, Timing, is_peer

RESULTS_HEADING = "## Results\n"


def duration(seconds: float | None) -> str:
    if seconds is None:
        return "-"
    for unit, scale in (("s", 1), ("ms", 1e-3), ("µs", 1e-6)):
        if seconds >= scale * 0.9995:
            return f"{seconds / scale:.3g} {unit}"
    return f"{seconds * 1e9:.3g} ns"


def _ratio(speedup: float | None) -> str:
    return "-" if speedup is None else f"{speedup:.2f}x"


class Table:
    """One group's table, a line at a time, so that it can be printed as results come."""

    def __init__(self, engines: Sequence[str], cases: Sequence[Case], *, memory: bool) -> None:
        self.engines = engines
        self.compiled = [engine for engine in (OURS, "jax") if engine in engines]
        self.weighed = engines if memory else []
        self.headings = ["workload", "size", *engines, "vs best"]
        self.headings += [f"{engine} first" for engine in self.compiled]
        self.headings += [f"{engine} MB" for engine in self.weighed]
        labels = [("workload", "size"), *((case.name, case.size) for case in cases)]
        self.widths = [max(map(len, column)) for column in zip(*labels, strict=True)]
        self.widths += [max(len(heading), 7) for heading in self.headings[2:]]

    def _line(self, cells: Sequence[str]) -> str:
        padded = [cells[0].ljust(self.widths[0]), *map(str.rjust, cells[1:], self.widths[1:])]
        return f"| {' | '.join(padded)} |"

    def header(self) -> str:
        rules = ["-" * self.widths[0], *("-" * (width - 1) + ":" for width in self.widths[1:])]
        return f"{self._line(self.headings)}\n{self._line(rules)}"

    def row(self, result: Result) -> str:
        timings = {engine: result.timings.get(engine, Timing()) for engine in self.engines}
        cells = [result.name, result.size]
        cells += ["failed" if timing.error else duration(timing.steady) for timing in timings.values()]
        cells += [_ratio(result.speedup()), *(duration(timings[engine].first) for engine in self.compiled)]
        peaks = [timings[engine].peak_bytes for engine in self.weighed]
        return self._line(cells + [f"{peak / 1e6:.0f}" if peak else "-" for peak in peaks])

    def summary(self, results: Sequence[Result]) -> str:
        parts = []
        for peer in (None, *filter(is_peer, self.engines)):
            speedups = [speedup for result in results if (speedup := result.speedup(peer))]
            if speedups:
                parts.append(f"{_ratio(statistics.geometric_mean(speedups))} {peer or 'the best peer'}")
        compared = [speedup for result in results if (speedup := result.speedup())]
        if not compared:
            return "No case ran on both dy2st and a peer."
        slower = sum(speedup < 1 for speedup in compared)
        return (
            f"Speed of dy2st, as a geometric mean over {len(compared)} of {len(results)} cases: "
            f"{', '.join(parts)}. Behind the best peer in {slower}; the worst is {_ratio(min(compared))}."
        )


def write_markdown(tables: str, path: Path) -> None:
    """Replace the page's last section, `## Results`, and keep what comes before it."""
    before = path.read_text("utf-8").partition(RESULTS_HEADING)[0] if path.exists() else ""
    path.write_text(f"{before}{RESULTS_HEADING}\n{_machine()}\n\n{tables}", "utf-8")


def _machine() -> str:
    import llvmlite.binding as llvm

    installed = {package.name: package.version for package in importlib.metadata.distributions()}
    wanted = ("numpy", "llvmlite", "numba", "jax", "torch", "onnxruntime")
    versions = ", ".join(f"{name} {installed[name]}" for name in wanted if name in installed)
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    hardware = f"{cores} cores ({platform.machine()}, {llvm.get_host_cpu_name()})"
    software = f"Python {platform.python_version()}, {versions}"
    return f"Measured on {hardware} under {platform.system()}, with {software}."


def save(results: Sequence[Result], path: Path) -> None:
    path.write_text(json.dumps([dataclasses.asdict(result) for result in results], indent=1), "utf-8")


def load(path: Path) -> list[Result]:
    results = [Result(**entry) for entry in json.loads(path.read_text("utf-8"))]
    for result in results:
        result.timings = {engine: Timing(**timing) for engine, timing in result.timings.items()}
    return results


def draw_chart(results: Sequence[Result], path: Path) -> None:
    """A bar for each case, from 1x to our speed relative to the best peer."""
    from matplotlib.figure import Figure
    from matplotlib.ticker import FuncFormatter

    by_group: dict[str, list[tuple[float, str]]] = {}
    for result in results:
        if speedup := result.speedup():
            by_group.setdefault(result.group, []).append((speedup, f"{result.name} {result.size}"))
    heights = [len(bars) + 2 for bars in by_group.values()] or [1]
    figure = Figure(figsize=(8, 0.19 * sum(heights) + 0.8), layout="constrained")
    panels = figure.subplots(len(heights), sharex=True, squeeze=False, height_ratios=heights)[:, 0]
    for panel, (group, bars) in zip(panels, by_group.items(), strict=False):
        speedups, labels = zip(*sorted(bars), strict=True)
        colours = ["#2a78b8" if speedup >= 1 else "#d1603d" for speedup in speedups]
        drawn = panel.barh(labels, [speedup - 1 for speedup in speedups], left=1, color=colours)
        panel.bar_label(drawn, [f"{speedup:.1f}" for speedup in speedups], padding=2, fontsize=7)
        panel.axvline(1, color="black", linewidth=0.8)
        panel.set_xscale("log", base=2)
        panel.xaxis.set_major_formatter(FuncFormatter(lambda speedup, _: f"{speedup:g}x"))
        panel.set_title(group, loc="left", fontsize=10)
        panel.tick_params(labelsize=7, labelbottom=True)
        panel.margins(x=0.08, y=0.5 / len(bars))
        panel.spines[["top", "right"]].set_visible(False)
    figure.supxlabel("Speed of dy2st relative to the best peer", fontsize=10)
    figure.savefig(path)
