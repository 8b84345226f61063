"""Dicts and sets whose keys come from the data, and lists of run-time length as subscripts."""

import random
from collections import Counter, defaultdict

import numpy as np
import pytest

from dy2st import ConversionError, FallbackWarning, to_static
from tests.capture.oracle import assert_captured, assert_equal, observe

RNG = np.random.default_rng(0)
CODES = [RNG.integers(-high, high, 300) for high in (3, 40, 10**6, 2**62)] + [np.arange(300) * (2**31 - 1)]


def tally(codes):
    counts = {}
    for code in codes:
        counts[code] = counts.get(code, 0) + 1
    return counts, max(counts, key=counts.get), sum(counts.values()), len(counts)


def pairs(codes):
    sums = defaultdict(float, {(0, 0): 0.5})
    for k in range(len(codes) - 1):
        sums[int(codes[k] % 5), codes[k + 1] % 7] += k / 2
    return sums, [(*key, value) for key, value in sums.items() if value > 100]


def toggles(codes):
    open_at = {}
    for position, code in enumerate(codes):
        if code in open_at:
            del open_at[code]
        else:
            open_at.setdefault(code, position)
    for code in open_at:
        open_at[code] *= 2
    copy = dict(open_at)
    return copy.pop(codes[0], None), open_at, copy


def first_repeat(codes):
    seen = set()
    for position, code in enumerate(codes):
        if code in seen:
            return position, seen
        seen.add(code)
    return None, seen


def distinct(codes):
    return len(set(codes)), sorted(set(codes.tolist())), bool(set(codes[codes > 10**18]))


def nearest_first(codes):
    left, order = set(range(1, 20)), [0]
    while left:
        order.append(min(left, key=lambda k: abs(codes[k] % 9 - codes[order[-1]] % 9)))
        left.remove(order[-1])
    return order


def misses(codes):
    places = {}
    for position, code in enumerate(codes):
        places[code] = position
    return places[2]


def votes(codes):
    counter = Counter(codes % 11)
    counter.update(codes[:5] % 3)
    return counter.most_common(2), counter[99], counter


def counts_constants(codes):
    counter = Counter("abca")
    if codes[0] > 0:
        counter["b"] += 5
    return counter, counter.most_common(1)[0][0], counter.total()


def made_on_one_path(codes):
    if codes[0] > 0:
        return {code: k for k, code in enumerate(codes[codes > 1])}, {code % 4 for code in codes}
    return dict(zip(codes, codes[::-1], strict=True)), None


def gathers_by_a_list(codes):
    picked = [k for k in range(len(codes)) if codes[k] > 5]
    marks = np.zeros((2, len(codes)), int)
    marks[0, picked] = 1
    marks[1, : len(picked)] = picked
    return codes[picked], marks


@pytest.mark.parametrize(
    "fn",
    [
        tally,
        pairs,
        toggles,
        first_repeat,
        distinct,
        nearest_first,
        misses,
        votes,
        made_on_one_path,
        counts_constants,
        gathers_by_a_list,
    ],
)
def test_is_captured(fn, backend):
    assert_captured(fn, backend, CODES)


def loops_over_a_set(codes):
    return list(set(codes))


def has_float_keys(codes):
    return len({code / 2 for code in codes})


def subscripts_by_a_tuple(codes):
    return codes[tuple(k for k in range(2) if codes[k] > 0)]


def mixes_kinds(codes):
    seen = {}
    for code in codes:
        seen[code] = seen[code, code] = 1
    return len(seen)


@pytest.mark.parametrize("fn", [loops_over_a_set, has_float_keys, mixes_kinds, subscripts_by_a_tuple])
def test_is_refused(fn):
    with pytest.raises(ConversionError):
        to_static(fn, full_graph=True)(CODES[1])


def test_a_dict_that_grows_during_a_loop_raises(backend):
    def grows(codes):
        counts = tally(codes)[0]
        for code in counts:
            counts[code + 1] = 0

    with pytest.warns(FallbackWarning, match="changes size"):
        assert_equal(observe(to_static(grows, backend=backend), CODES[:1]), observe(grows, CODES[:1]))


def test_an_outside_counter_is_updated(backend):
    def count(codes, counter):
        counter["calls"] += 1
        counter["positive"] += int(codes[0] > 0)

    assert_captured(count, backend, [(codes, Counter(calls=2)) for codes in CODES])


def test_random_picks_items_as_it_would(backend):
    def picks(codes):
        items = [code for code in codes[:12] if code % 3]
        items += [7, 8]
        random.shuffle(items)
        weighted = random.choices(["a", "b", "c"], weights=[1, 2, abs(int(codes[0] % 5))], k=3)
        return items, random.choice(items), random.choice(codes), random.sample(range(50), 3), weighted

    def run(fn):
        random.seed(0)
        return [fn(codes) for codes in CODES], random.random()

    assert_equal(run(to_static(picks, full_graph=True, backend=backend)), run(picks))
