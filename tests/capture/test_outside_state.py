"""What a function reads from outside is guarded, and what it does there happens once for each call."""

import logging
import random
import types
import warnings

import numpy as np
import pytest

from dy2st import to_static
from tests.capture.oracle import VECTORS, assert_captured, assert_equal, observe

SCALE = 2.0


def scaled(x):
    return x * SCALE


class Tracker:
    created = 0

    def __init__(self):
        self.calls, self.mean, self.peaks, self.totals = 0, np.zeros(4), [], {"high": 0}

    def update(self, x):
        self.calls += 1
        Tracker.created = self.calls
        self.mean = 0.5 * (self.mean + x)
        if x.max() > 3:
            self.peaks.append(x.max())
            self.totals["high"] += 1
            self.last_peak = x
        x[int(x[0])] = self.created  # raises for one input, after the writes above
        self.calls += 100
        return self.mean


def test_globals_are_read_on_every_call(backend, monkeypatch):
    static = to_static(lambda x: scaled(x) + 1, full_graph=True, backend=backend)
    for value in (2.0, 3.0, 4.0, 1, True, -0.0, np.float32(2), np.arange(4.0), np.ones((2, 4))):
        monkeypatch.setitem(globals(), "SCALE", value)
        assert_equal(static(VECTORS[0]), scaled(VECTORS[0]) + 1)
    monkeypatch.setitem(globals(), "scaled", np.negative)
    assert_equal(static(VECTORS[0]), 1 - VECTORS[0])


def test_writes_to_an_object_survive_an_error(backend):
    def history(update):
        tracker = Tracker()
        return [(observe(lambda x: update(tracker, x), (x,))[0], vars(tracker).copy()) for x in VECTORS * 2]

    static = to_static(Tracker.update, full_graph=True, backend=backend)
    got, want = history(static), history(Tracker.update)
    assert_equal(
        [(result, dict(sorted(s.items()))) for result, s in got],
        [(r, dict(sorted(s.items()))) for r, s in want],
    )
    assert len(static.program_cache) <= 3


def test_two_objects_that_later_are_one(backend):
    def transfer(x, source, target):
        target.level = x.sum()
        return source.level

    static = to_static(transfer, full_graph=True, backend=backend)
    a, b = types.SimpleNamespace(level=1), types.SimpleNamespace(level=1)
    assert static(VECTORS[0], a, b) == 1
    assert static(VECTORS[0], a, a) == VECTORS[0].sum()


def test_a_list_that_is_both_appended_to_and_read(backend):
    def running_best(x, scores):
        scores.append(x.sum())
        return max(scores), len(scores)

    assert_captured(running_best, backend, [(x, [0.5]) for x in VECTORS])


def test_numbers_and_sizes_that_keep_changing_become_inputs(backend):
    def ramp(x, slope, repeats):
        for _ in range(repeats):
            x = x + slope * np.arange(len(x))
        return x

    static = to_static(ramp, full_graph=True, backend=backend)
    for n in range(200):
        args = np.ones(n), n / 7, n % 9
        assert_equal(static(*args), ramp(*args))
    assert len(static.program_cache) <= 6


def test_a_size_that_settles_gets_its_own_program_again(backend):
    static = to_static(lambda x: x.cumsum(), full_graph=True, backend=backend)
    for size in (2, 3, 4, 5):
        static(np.ones(size))
    assert static.program_cache.last().program.inputs[0].shape == (None,)
    for size in (6, 2, 7):
        for _ in range(80):
            assert_equal(static(np.ones(size)), np.arange(1.0, size + 1))
        assert static.program_cache.last().program.inputs[0].shape == (size,)
    assert len(static.program_cache) == 3


def test_a_changing_number_that_must_be_known_stays_a_constant(backend):
    calls = [(np.arange(8.0).reshape(2, 1, 2, 2), axis) for axis in range(4)]
    assert_captured(lambda x, axis: x.sum(axis=axis), backend, calls, programs=4)


def test_prints_happen_in_order(backend):
    def chatty(x):
        print("start", [x[0], {"x": x}], sep="|")
        while x.max() > 3:
            x /= 2
            print(f"{x.max():.2f}", end=";")
        return x

    assert_captured(chatty, backend)


def test_draws_come_from_the_real_generators(backend):
    def walk(x, rng):
        local = np.random.default_rng(int(x[3]))
        while x.sum() < 10:
            x = x + rng.random(4) + np.random.rand() + random.random() + local.integers(2)
        return x

    def run(fn):
        np.random.seed(1)
        random.seed(2)
        rng = np.random.default_rng(3)
        return [fn(x, rng) for x in VECTORS], rng.random(), np.random.rand(), random.random()

    assert_equal(run(to_static(walk, full_graph=True, backend=backend)), run(walk))


def test_logs_and_warnings_come_from_the_users_line(backend, caplog):
    log = logging.getLogger("tracked")

    def careful(x):
        log.info("first is %.1f", x[0])
        if x[0] < 0:
            warnings.warn(f"{x[0]} is negative", RuntimeWarning)  # noqa: B028
        return x

    def run(fn):
        caplog.clear()
        with caplog.at_level(logging.INFO, "tracked"), pytest.warns(RuntimeWarning) as caught:
            for x in VECTORS:
                fn(x)
        records = [(r.getMessage(), r.lineno, r.funcName) for r in caplog.records]
        return records, [(str(w.message), w.filename, w.lineno) for w in caught]

    assert run(to_static(careful, full_graph=True, backend=backend)) == run(careful)
