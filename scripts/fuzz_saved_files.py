"""Mutate saved models: half by damaging bytes, half by editing the JSON and dropping its checksum.

Whatever still loads is compiled and called. Exits with 1 after a crash, a hang or an unexpected error.
Mutation number k uses the seed S + k, so `--seed` with `--mutations 1` repeats any one of them.
"""

import argparse
import multiprocessing
import os
import resource
import sys
import tempfile
import traceback
from collections import Counter
from multiprocessing.connection import Connection
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parent.parent))

from tests.saving.mutations import try_mutation, write_originals

SECONDS_EACH = 20
MOST_BYTES = 6 * 2**30


def work(pipe: Connection, originals: list[Path], seeds: range, backend: str) -> None:
    resource.setrlimit(resource.RLIMIT_AS, (MOST_BYTES, MOST_BYTES))
    for seed in seeds:
        try:
            pipe.send(try_mutation(originals, originals[0].with_name("mutated"), seed, backend))
        except Exception as error:
            traceback.print_exc(limit=-3)
            pipe.send(f"FAILED: {type(error).__name__}")


def outcomes(originals: list[Path], seeds: range, backend: str) -> Counter[str]:
    """A worker that dies or stalls is replaced, and the next one goes on after that mutation."""
    counts: Counter[str] = Counter()
    while counts.total() < len(seeds):
        ours, theirs = multiprocessing.Pipe()
        remaining = seeds[counts.total() :]
        worker = multiprocessing.get_context("spawn").Process(
            target=work, args=(theirs, originals, remaining, backend)
        )
        worker.start()
        theirs.close()
        for seed in remaining:
            try:
                outcome = ours.recv() if ours.poll(SECONDS_EACH) else "FAILED: hang"
            except EOFError:
                outcome = "FAILED: crash"
            counts[outcome] += 1
            if outcome.startswith("FAILED"):
                print(f"seed {seed}: {outcome}", flush=True)
                break
        worker.kill()
        worker.join()
    return counts


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--mutations", type=int, default=10_000)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--backend", choices=("native", "numpy"), default="native")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        os.environ["DY2ST_CACHE_DIR"] = folder  # Spare the user's cache of compiled code.
        seeds = range(options.seed, options.seed + options.mutations)
        counts = outcomes(write_originals(Path(folder)), seeds, options.backend)
    for outcome, count in sorted(counts.items()):
        print(f"{count:7} {outcome}")
    return int(any(outcome.startswith("FAILED") for outcome in counts))


if __name__ == "__main__":
    sys.exit(main())
