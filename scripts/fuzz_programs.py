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
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parent.parent))

from tests.generator.comparison import BACKENDS, Verdict, judge
from tests.generator.grammar import FEATURES
from tests.generator.programs import write_program
from tests.generator.shipping import judge_shipped
from tests.generator.shrinking import shrink


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--programs", type=int, default=1000)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--backend", choices=BACKENDS, help="use only this back end")
    parser.add_argument("--statements", type=int, default=7, help="about the most in one function")
    parser.add_argument("--features", nargs="+", choices=FEATURES, help="draw from only these")
    parser.add_argument("--shrink", type=int, default=1, help="how many programs to show for each cause")
    parser.add_argument("--refusals", action="store_true", help="show refused programs too")
    parser.add_argument("--shipped", action="store_true", help="compare after save, load and ONNX export")
    return parser.parse_args()


def judged(source: str, backends: list[str], seed: int, options: argparse.Namespace) -> Verdict:
    if not options.shipped:
        return judge(source, backends)
    with tempfile.TemporaryDirectory() as folder:
        return judge_shipped(source, Path(folder), seed % 2, backends)


def show(seed: int, source: str, verdict: Verdict, backends: list[str], options: argparse.Namespace) -> None:
    backends = [name for name in backends if verdict.cause.startswith(name)] or backends
    small = shrink(source, lambda candidate: judged(candidate, backends, seed, options)[:2] == verdict[:2])
    print(
        f"--- seed {seed}: {verdict.kind}\n{judged(small, backends, seed, options).details}\n{small}",
        flush=True,
    )


def fuzz(options: argparse.Namespace) -> Counter[Verdict]:
    backends = [options.backend] if options.backend else list(BACKENDS)
    causes: Counter[Verdict] = Counter()
    for seed in range(options.seed, options.seed + options.programs):
        source = write_program(random.Random(seed), options.statements, options.features or FEATURES)
        verdict = judged(source, backends, seed, options)
        cause = verdict._replace(details="")
        causes[cause] += 1
        is_shown = verdict.is_failure or (options.refusals and verdict.kind == "refused")
        if is_shown and causes[cause] <= options.shrink:
            show(seed, source, verdict, backends, options)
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
