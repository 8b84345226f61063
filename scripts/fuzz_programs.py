"""Compare many random programs with their undecorated selves. Exits with 1 if any differs.

Program number k is written from the seed S + k, so `--seed` with `--programs 1` repeats any one of them.
"""

import argparse
import os
import random
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Callable
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parent.parent))

from tests.generator import comparison, files, grammar
from tests.generator.comparison import Verdict
from tests.generator.programs import write_program
from tests.generator.shrinking import shrink

Judge = Callable[[str, list[str]], Verdict]


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--programs", type=int, default=1000)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--backend", choices=comparison.BACKENDS, help="use only this back end")
    parser.add_argument("--files", action="store_true", help="compare saved and ONNX files instead")
    parser.add_argument("--statements", type=int, default=7, help="about the most in one function")
    parser.add_argument("--features", nargs="+", choices=grammar.FEATURES, help="draw from only these")
    parser.add_argument("--shrink", type=int, default=1, help="how many programs to show for each cause")
    parser.add_argument("--refusals", action="store_true", help="show refused programs too")
    return parser.parse_args()


def show(seed: int, source: str, verdict: Verdict, judge: Judge, routes: list[str]) -> None:
    routes = [name for name in routes if verdict.cause.startswith(name)] or routes
    small = shrink(source, lambda candidate: judge(candidate, routes)[:2] == verdict[:2])
    print(f"--- seed {seed}: {verdict.kind}\n{judge(small, routes).details}\n{small}", flush=True)


def fuzz(options: argparse.Namespace) -> Counter[Verdict]:
    if options.files:
        judge, routes, features = files.judge_files, list(files.ROUTES), files.FEATURES
    else:
        judge, features = comparison.judge, grammar.FEATURES
        routes = [options.backend] if options.backend else list(comparison.BACKENDS)
    causes: Counter[Verdict] = Counter()
    for seed in range(options.seed, options.seed + options.programs):
        source = write_program(random.Random(seed), options.statements, options.features or features)
        verdict = judge(source, routes)
        cause = verdict._replace(details="")
        causes[cause] += 1
        is_shown = verdict.is_failure or (options.refusals and verdict.kind == "refused")
        if is_shown and causes[cause] <= options.shrink:
            show(seed, source, verdict, judge, routes)
        elif verdict.is_failure:
            print(f"--- seed {seed}: {verdict.kind}: {verdict.cause}", flush=True)
    return causes


def main() -> int:
    options, started = parse_options(), time.perf_counter()
    with tempfile.TemporaryDirectory() as folder:
        os.environ["DY2ST_CACHE_DIR"] = folder  # Spare the user's cache of compiled code.
        causes = fuzz(options)
    print(f"{options.programs} programs from seed {options.seed}, in {time.perf_counter() - started:.0f} s")
    for cause, count in causes.most_common():
        print(f"{count:7} {cause.kind} {cause.cause}".rstrip())
    return int(any(cause.is_failure for cause in causes))


if __name__ == "__main__":
    sys.exit(main())
