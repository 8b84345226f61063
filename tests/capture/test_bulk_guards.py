"""Guards on large containers are checked in bulk, and notice all that the guards on each item do."""

import copy
import random

import numpy as np
import pytest

import dy2st

COUNT = 100
X = np.arange(3.0)


def shown(x, data):
    return x + 1, repr(data)


def firsts(x, rows):
    return x + 1, repr([row[0] for row in rows])


def weights(x, rows):
    return x + 1, repr([row["w"] for row in rows])


CASES = [
    (shown, [k + 0.0 for k in range(COUNT)]),
    (shown, [(k, str(k), None, True, b"a") for k in range(COUNT)]),
    (shown, {f"k{k}": [k * 1000, 0.0] for k in range(COUNT)}),
    (shown, {(k, "a"): 1 for k in range(COUNT)}),
    (shown, [1.5] * COUNT + [float("nan"), 1j]),
    (firsts, [[k, 1] for k in range(COUNT)]),
    (weights, [{"v": 0, "w": k} for k in range(COUNT)]),
]


def disturb(data, rng):
    """Change one thing in place, often to something that is equal to it."""
    key = rng.choice(list(data) if isinstance(data, dict) else [0, -1, rng.randrange(len(data))])
    item = data[key]
    if isinstance(item, list | dict) and rng.random() < 0.7:
        disturb(item, rng)
    elif rng.random() < 0.3:
        data.pop(key)
        if isinstance(data, dict) and rng.random() < 0.5:
            data[key] = item
    elif isinstance(item, int | float):
        data[key] = rng.choice([-item, float(item), item == 1, item + 1, None])
    else:
        data[key] = rng.choice([None, list(item) if isinstance(item, tuple) else ()])


def outcome(function, data):
    try:
        return function(X, data)[1]
    except (LookupError, TypeError) as error:
        return type(error)


@pytest.mark.parametrize(("function", "data"), CASES)
def test_one_check_accepts_equal_data_and_notices_any_change(function, data):
    static = dy2st.to_static(function, full_graph=True)
    entry = static.entry_for(X, data)
    assert len(entry.source.splitlines()) < COUNT
    for _ in range(3):
        assert outcome(static, eval(repr(data), {"nan": float("nan")})) == outcome(function, data)
    assert len(static.program_cache) == 1

    rng = random.Random(0)
    for _ in range(100):
        changed = copy.deepcopy(data)
        disturb(changed, rng)
        is_served = entry.enter((X, changed), {}) is not dy2st.capture.cache.MISS
        assert is_served == (entry.failed_guard((X, changed), {}) is None)
        assert not is_served or outcome(function, changed) == outcome(function, data)


def test_arrays_among_the_constants_are_still_inputs():
    def total(rows):
        return sum(rows[:-1]) * rows[-1]

    static = dy2st.to_static(total, full_graph=True)
    for scale in range(4):
        rows = [*range(COUNT), X * scale]
        np.testing.assert_array_equal(static(rows), total(rows))
    assert len(static.program_cache) == 1


def test_numbers_that_keep_changing_are_passed_together(backend):
    def weighted(x, weights):
        return x * np.array(weights[1:]).cumsum()[-3:] + weights[0]

    static = dy2st.to_static(weighted, backend=backend, full_graph=True)
    for shift in range(4):
        weights = [7, *(k * 0.5 + shift for k in range(COUNT))]
        np.testing.assert_array_equal(static(X, weights), weighted(X, weights))
    assert len(static.program_cache) == 2
    assert f"[1:{COUNT + 1}]" in static.program_cache.last().source
    weights[5] = 1j
    np.testing.assert_array_equal(static(X, weights), weighted(X, weights))
