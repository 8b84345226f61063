"""Show that memory stays flat over a million calls, and over a thousand functions made and dropped."""

import gc
import os
import resource
import sys
import tempfile
from collections.abc import Callable

import numpy as np

import dy2st

MOST_GROWTH_MB = 8


def peak_megabytes() -> float:
    gc.collect()
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10)


def make(limit: float) -> Callable[[np.ndarray], object]:
    @dy2st.to_static(full_graph=True)
    def halve(x):
        trail = []
        while x.max() > limit:
            x = x / 2
            trail.append(x[x > 1])
        if len(trail) > 3:
            raise ValueError(f"{len(trail)} trips")
        return x, trail

    return halve


def growth(work: Callable[[int], object], warm_up: int, count: int) -> float:
    for k in range(warm_up):
        work(k)
    before = peak_megabytes()
    for k in range(warm_up, warm_up + count):
        work(k)
    return peak_megabytes() - before


def main() -> None:
    static, inputs = make(1.0), [np.arange(8.0), np.arange(8.0) * 10]

    def call(k: int) -> None:
        try:
            static(inputs[k % 10 == 0])
        except ValueError:
            assert k % 10 == 0

    results = {
        "1,000,000 calls, a tenth of which raise": growth(call, 10_000, 1_000_000),
        "1,000 functions made and dropped": growth(lambda k: make(1 + k / 1e4)(inputs[0]), 200, 1000),
    }
    for name, grown in results.items():
        print(f"{name}: peak memory grew {grown:.1f} MB")
    sys.exit(max(results.values()) > MOST_GROWTH_MB)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        os.environ["DY2ST_CACHE_DIR"] = folder
        main()
