"""Time dy2st beside its peers, and check every answer."""

import argparse
import os
import sys
import tempfile
from collections.abc import Callable, Sequence
from pathlib import Path

from benchmarks import groups, report
from benchmarks.harness import OURS, Case, Result, is_peer, measure

# The reference back end is timed only on request.
OPTIONAL_ENGINES = {"dy2st-numpy"}


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    add = parser.add_argument
    add("groups", nargs="*", metavar="group", help=f"any of {', '.join(groups.names())} (default: all)")
    add(
        "-k", dest="words", action="append", metavar="WORD", help="only cases with this in their name or size"
    )
    add("--engines", type=lambda text: text.split(","), help="for example dy2st,numpy (default: all)")
    add("--seconds", type=float, default=0.15, help="how long to sample each engine on each case")
    add("--memory", action="store_true", help="also measure peak memory, in a process for each engine")
    add("--save", type=Path, metavar="JSON", help="write the timings")
    add("--peers", type=Path, metavar="JSON", help="use saved timings for the peers that are not run")
    add("--markdown", type=Path, metavar="FILE", help="write the tables as a page's Results")
    add("--chart", type=Path, metavar="IMAGE", help="draw the ratios, as SVG or PNG")
    return parser


def _engines_to_run(case: Case, options: argparse.Namespace) -> list[str]:
    wanted = options.engines or set(case.engines) - OPTIONAL_ENGINES
    return [engine for engine in case.engines if engine in wanted]


def _run_case(group: str, case: Case, options: argparse.Namespace, saved: Sequence[Result]) -> Result:
    timings = measure(case, _engines_to_run(case, options), options.seconds)
    if options.memory:
        from benchmarks.memory import peak_bytes

        for engine, timing in timings.items():
            if timing.first is not None:
                timing.peak_bytes = peak_bytes(group, case.name, case.size, engine)
    for earlier in saved:
        if (earlier.group, earlier.name, earlier.size) == (group, case.name, case.size):
            timings = {name: timing for name, timing in earlier.timings.items() if is_peer(name)} | timings
    return Result(group, case.name, case.size, timings)


def _run_group(
    group: str, options: argparse.Namespace, saved: Sequence[Result], show: Callable[[str], None]
) -> list[Result]:
    cases = [
        case
        for case in groups.cases(group)
        if any(word in f"{case.name} {case.size}" for word in options.words or [""])
    ]
    if not cases:
        return []
    engines = [engine for case in cases for engine in _engines_to_run(case, options)]
    engines += [name for result in saved if result.group == group for name in filter(is_peer, result.timings)]
    table = report.Table(sorted(dict.fromkeys(engines), key=is_peer), cases, memory=options.memory)
    show(f"### {group}\n\n{table.header()}")
    results = []
    for case in cases:
        results.append(_run_case(group, case, options, saved))
        show(table.row(results[-1]))
    show(f"\n{table.summary(results)}\n")
    return results


def main(arguments: Sequence[str] | None = None) -> int:
    parser = _parser()
    options = parser.parse_args(arguments)
    chosen = options.groups or groups.names()
    if unknown := set(chosen) - set(groups.names()):
        parser.error(f"no group is named {min(unknown)!r}: choose from {', '.join(groups.names())}")
    engines = {engine for group in chosen for case in groups.cases(group) for engine in case.engines}
    if unknown := set(options.engines or ()) - engines:
        parser.error(f"no engine is named {min(unknown)!r}: choose from {', '.join(sorted(engines))}")
    saved = report.load(options.peers) if options.peers else []
    shown: list[str] = []

    def show(text: str) -> None:
        print(text, flush=True)
        shown.append(text)

    results = [result for group in chosen for result in _run_group(group, options, saved, show)]
    if not results:
        parser.error("no case matches")
    if options.save:
        report.save(results, options.save)
    if options.markdown:
        if options.chart:
            link = Path(os.path.relpath(options.chart, options.markdown.parent)).as_posix()
            shown.insert(0, f"![The speed of dy2st relative to the best peer]({link})\n")
        report.write_markdown("\n".join(shown), options.markdown)
    if options.chart:
        report.draw_chart(results, options.chart)
    failures = [(r, engine, t.error) for r in results for engine, t in r.timings.items() if t.error]
    for result, engine, error in failures:
        print(f"{engine} failed on {result.name} {result.size}: {error[:500]}", file=sys.stderr)
    return int(any(engine.startswith(OURS) for _, engine, _ in failures))


if __name__ == "__main__":
    # An empty disk cache makes every first call a cold one.
    with tempfile.TemporaryDirectory() as os.environ["DY2ST_CACHE_DIR"]:
        sys.exit(main())
