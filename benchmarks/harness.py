"""Time one case on several engines, and check that they agree."""

import contextlib
import gc
import math
import time
from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

OURS = "dy2st"
# A machine's speed drifts, so the engines take turns, and each is sampled at least once in a round.
ROUNDS = 3
# Longer than a scheduler's tick, at which the time of other threads is counted.
NAP_SECONDS = 0.012
MOST_NAPS = 25
SHORTEST_SAMPLE_SECONDS = 0.002


@dataclass
class Runner:
    """One engine, ready for its first call."""

    call: Callable[[], Any]
    # Runs before each call, untimed: for calls that overwrite their inputs.
    reset: Callable[[], None] | None = None
    # Turns what the first call returned into the arrays to compare.
    answer: Callable[[Any], Any] = lambda result: result
    # `call` returns the seconds that it took, and has no answer.
    times_itself: bool = False


@dataclass
class Case:
    name: str
    size: str
    # Each is called only if that engine is wanted. The first peer gives the reference answer.
    engines: Mapping[str, Callable[[], Runner]]
    # The largest error allowed, relative to the largest magnitude in each array of the reference.
    tolerance: float = 1e-7


@dataclass
class Timing:
    steady: float | None = None
    first: float | None = None
    peak_bytes: int | None = None
    error: str | None = None


@dataclass
class Result:
    group: str
    name: str
    size: str
    timings: dict[str, Timing] = field(default_factory=dict)

    def speedup(self, peer: str | None = None) -> float | None:
        """How many times faster we are than this peer, or than the best one."""
        ours = self.timings.get(OURS, Timing()).steady
        wanted = [name for name in self.timings if name == peer or (peer is None and is_peer(name))]
        theirs = [steady for name in wanted if (steady := self.timings[name].steady)]
        return min(theirs) / ours if ours and theirs else None


def is_peer(engine: str) -> bool:
    return not engine.startswith(OURS)


def measure(case: Case, engines: Collection[str], seconds: float) -> dict[str, Timing]:
    """Spend about `seconds` on each engine. A failure or a wrong answer is recorded in place of a time."""
    timings = {name: Timing() for name in engines}
    runners: dict[str, Runner] = {}

    @contextlib.contextmanager
    def turn(name: str) -> Iterator[Timing]:
        _let_pools_fall_asleep()
        try:
            yield timings[name]
        except Exception as error:  # One engine's failure must not lose the rest of the run.
            timings[name] = Timing(error=f"{type(error).__name__}: {error}")
            runners.pop(name, None)

    reference = next(filter(is_peer, case.engines), OURS)
    expected: list[np.ndarray] | None = None
    for name in engines:
        with turn(name) as timing:
            runners[name] = case.engines[name]()
            first, answer = first_call(runners[name])
            if not runners[name].times_itself:
                timing.first = first
                if expected is None:
                    expected = answer if name == reference else first_call(case.engines[reference]())[1]
                check_answer(answer, expected, case.tolerance)
    for _ in range(ROUNDS):
        for name, runner in list(runners.items()):
            with turn(name) as timing:
                timing.steady = min(timing.steady or math.inf, _steady_time(runner, seconds / ROUNDS))
    return timings


def _let_pools_fall_asleep() -> None:
    """Thread pools keep spinning after a call, and would slow the next engine down."""
    for _ in range(MOST_NAPS):
        before = time.process_time()
        time.sleep(NAP_SECONDS)
        if time.process_time() - before < NAP_SECONDS / 10:
            return


def first_call(runner: Runner) -> tuple[float, list[np.ndarray]]:
    if runner.reset:
        runner.reset()
    start = time.perf_counter()
    result = runner.call()
    elapsed = time.perf_counter() - start
    return elapsed, _arrays(runner.answer(result))


def _arrays(answer: Any) -> list[np.ndarray]:
    if isinstance(answer, tuple | list):
        return [array for part in answer for array in _arrays(part)]
    return [] if answer is None else [np.asarray(answer).copy()]


class WrongAnswer(Exception):
    pass


def check_answer(answer: list[np.ndarray], expected: list[np.ndarray], tolerance: float) -> None:
    shapes = [[array.shape for array in arrays] for arrays in (answer, expected)]
    if shapes[0] != shapes[1]:
        raise WrongAnswer(f"the shapes are {shapes[0]}, not {shapes[1]}")
    for number, (given, wanted) in enumerate(zip(answer, expected, strict=True)):
        if wanted.dtype.kind in "fc":
            agrees = np.abs(given - wanted) <= tolerance * np.max(np.abs(wanted), initial=0)
        else:
            agrees = given == wanted
        if not np.all(agrees):
            raise WrongAnswer(f"result {number} differs in {np.sum(~agrees)} of {wanted.size} elements")


def _sample(runner: Runner, calls: int) -> float:
    """Seconds per call."""
    if runner.times_itself:
        return float(runner.call())
    if runner.reset:
        runner.reset()
    call, start = runner.call, time.perf_counter()
    for _ in range(calls):
        call()
    return (time.perf_counter() - start) / calls


def _steady_time(runner: Runner, seconds: float) -> float:
    """The fastest sample, since noise only ever adds time."""
    gc.disable()
    try:
        deadline = time.perf_counter() + seconds
        samples = [_sample(runner, 1)]
        while time.perf_counter() < deadline:
            calls = 1 if runner.reset else 1 + int(SHORTEST_SAMPLE_SECONDS / max(min(samples), 1e-8))
            samples.append(_sample(runner, calls))
        return min(samples)
    finally:
        gc.enable()
