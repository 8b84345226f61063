"""Idioms of research code that must be captured, and in a program of modest size."""

import collections
import itertools

import numpy as np
import pytest
import scipy.linalg
import scipy.special
import scipy.stats

from dy2st import ConversionError, to_static
from tests.capture.oracle import VECTORS, assert_captured


def reverses_a_stretch(x):
    tour, end = list(range(6)), int(x.argmax())
    tour[1 : end + 1] = tour[1 : end + 1][::-1]
    return tour


def splices(x):
    items, place = [1.0, 2.0, 3.0, 4.0], int(x[0])
    items[place:2] = x[x > 0].tolist()
    items[:0] = items
    del items[place : place + 1]
    return items


def deletes_with_steps(x):
    items = [*range(9)]
    del items[int(x[0]) :: 2]
    del items[::-3]
    return items


def assigns_with_steps(x):
    items = [v for v in x if v > 0]
    items[::2] = [x[0], x[1]]
    return items * 2


def zips_with_a_short_list(x):
    return [(v, name) for v, name in zip(x[x > 0], [0, 1.5, None], strict=False)]


def fills_a_deque(x):
    queue = collections.deque((v for v in x if v > 0), maxlen=5)
    queue.extend([x[0]])
    queue.extendleft(x[x < 0])
    return list(queue)


def walks_grids_of_any_size(x):
    kept = x[x > 0.7]
    pairs = [(i, j, v) for (i, j), v in np.ndenumerate(np.outer(kept, x))]
    return pairs, list(np.ndindex(2, len(kept))), list(itertools.product(kept, range(len(kept))))


def walks_degenerate_grids(x):
    empty = list(np.ndindex(3, 0)), list(itertools.combinations(range(2), 3))
    single = list(np.ndindex()), list(itertools.product(x, repeat=0)), list(itertools.permutations(x, 0))
    return empty, single, list(itertools.product("ab", [None, x[0]])), list(itertools.permutations("abc"))


def calls_scipy(x):
    matrix = np.outer(x, x) + np.eye(4)
    solved = scipy.linalg.cho_solve(scipy.linalg.cho_factor(matrix), x)
    lower = scipy.linalg.solve_triangular(matrix, x, lower=True)
    return solved, lower, scipy.special.polygamma(1, x[3]), scipy.special.comb(9, x.argsort())


@pytest.mark.parametrize(
    "fn",
    [
        reverses_a_stretch,
        splices,
        deletes_with_steps,
        assigns_with_steps,
        zips_with_a_short_list,
        fills_a_deque,
        walks_grids_of_any_size,
        walks_degenerate_grids,
        calls_scipy,
    ],
)
def test_matches_python(fn, backend):
    assert_captured(fn, backend)


def count_ops(static):
    return len(list(static.get_program(VECTORS[0]).block.walk()))


@pytest.mark.parametrize(
    "pairs",
    [
        lambda: np.ndindex(30, 20),
        lambda: itertools.product(range(1, 60, 2), repeat=2),
        lambda: itertools.combinations(range(30), 2),
        lambda: itertools.permutations(range(30), 2),
    ],
)
def test_a_loop_over_pairs_of_indices_stays_a_loop(pairs, backend):
    def weighted(x):
        total = 0.0
        for i, j in pairs():
            total = total * 0.99 + x[i % 4] * j
        return total

    assert count_ops(assert_captured(weighted, backend)) < 100


TEXT, EDGES = "GATTACA" * 50, [(k % 4, k / 8) for k in range(300)]


@pytest.mark.parametrize("size", [lambda x: 400, lambda x: 3 * (x > 1).sum()], ids=["long", "any"])
@pytest.mark.parametrize(
    "items",
    [
        lambda y: y.reshape(1, -1).flat,
        lambda y: (b - a for a, b in itertools.pairwise(y)),
        lambda y: (k * b for k, (_, b) in enumerate(itertools.pairwise(y), 1)),
        lambda y: itertools.accumulate(y, max),
        lambda y: itertools.accumulate(y, initial=2.0),
        lambda y: itertools.chain(y, [1.0], range(len(y))),
        lambda y: itertools.islice(y, 1, 350, 2),
        lambda y: itertools.repeat(2.0, len(y) - 1),
        lambda y: (len(y) * i + weight for i, weight in EDGES),
        lambda y: (len(y) * (letter == "A") for letter in TEXT),
        lambda y: (TEXT[k] != TEXT[-k] for k in range(len(y))),
    ],
)
def test_a_loop_over_a_long_iterator_stays_a_loop(items, size, backend):
    def smooth(x):
        y, total = np.sin(np.arange(size(x)) * x[0]), 0.0
        for item in items(y):
            total = total * 0.99 + item
            y[len(y) // 2 :][:1] += 0.125
        return total

    assert count_ops(assert_captured(smooth, backend)) < 250


def test_a_flat_iterator_does_not_start_again():
    def twice(x):
        elements = x.flat
        return sum(elements), sum(elements)

    with pytest.raises(ConversionError, match="looped over twice"):
        to_static(twice, full_graph=True)(VECTORS[0])


def test_only_the_short_loops_are_unrolled_if_that_suffices(backend):
    def relax(x):
        parts = [x * 2 for _ in range(3)]
        for _ in range(200):
            for k in range(3):
                parts[k] = parts[k] / 2
                parts[k][k] += 1
        return parts

    assert count_ops(assert_captured(relax, backend)) < 100


def test_scipy_may_not_overwrite_its_input():
    def solve(x):
        return scipy.linalg.solve(np.eye(4), x, overwrite_b=True)

    with pytest.raises(ConversionError, match="overwrite"):
        to_static(solve, full_graph=True)(VECTORS[0].copy())


def test_a_refusal_inside_a_library_names_the_line_that_called_it():
    def probability(x):
        return scipy.stats.norm.cdf(x)

    with pytest.raises(ConversionError, match=r"in probability\n +return scipy.stats.norm.cdf"):
        to_static(probability, full_graph=True)(VECTORS[0])
