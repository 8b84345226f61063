"""Long nested lists, dicts and generator expressions give Python's results from small programs."""

import copy

import numpy as np
import pytest

from tests.capture.oracle import assert_captured

RNG = np.random.default_rng(0)
CODES = [RNG.integers(0, 20, 20) for _ in range(3)] + [np.arange(3, 23), np.arange(-21, -1)]
WEIGHTS = RNG.random((20, 20)).tolist()
NEIGHBOURS = [sorted(set(RNG.integers(0, 20, k % 4).tolist())) for k in range(20)]
PRICES = {3 * k: k / 7 for k in range(300)}


def common_subsequence(a):
    b = a[::-1]
    best = [[0] * (len(b) + 1) for _ in range(len(a) + 1)]
    for i in range(1, len(a) + 1):
        for j in range(1, len(b) + 1):
            best[i][j] = (
                best[i - 1][j - 1] + 1 if a[i - 1] == b[j - 1] else max(best[i - 1][j], best[i][j - 1])
            )
    return best[-1][-1], best, best[3]


def sized_by_the_data(a):
    size = abs(int(a[0])) + 1
    grid = [[0.0 for _ in range(size)] for _ in range(size + 1)]
    for i in range(size):
        row = grid[i]
        row[-i] += a[i % 20] / 2
    return np.array(grid), max(sum(row) for row in grid), len(grid[0]), grid[0][1:]


def triangle(a):
    rows = [[1] * (n + 1) for n in range(20)]
    for n in range(2, 20):
        for k in range(1, n):
            rows[n][k] = rows[n - 1][k - 1] + rows[n - 1][k]
    return rows[a[1]][a[2]]


def counts_pairs(a):
    counts = [[0] * 20 for _ in range(20)]
    for i in range(19):
        counts[a[i]][a[i + 1]] += 1
    print(counts[2])
    return counts


def outer_product(a):
    return np.array([[a[i] * a[j] for j in range(20)] for i in range(20)])


def reads_outside_tables(a):
    total = 0.0
    for i in a:
        for j in NEIGHBOURS[i]:
            total += WEIGHTS[i][j]
    return total


def looks_up(a):
    return sum(PRICES.get(code, -1.0) for code in a), sum(PRICES[code] for code in a if code in PRICES)


def misses_a_key(a):
    return PRICES[int(a[0]) * 3]


def zips_generators(a):
    long = np.tile(a, 50)
    return sum(p * q for p, q in zip((v + 1 for v in long), map(abs, (v - 9 for v in long)), strict=False))


SMALL = [
    common_subsequence,
    sized_by_the_data,
    triangle,
    counts_pairs,
    outer_product,
    reads_outside_tables,
    looks_up,
    misses_a_key,
    zips_generators,
]


@pytest.mark.parametrize("fn", SMALL)
def test_loops_stay_loops(fn, backend):
    program = assert_captured(fn, backend, CODES).program_cache.last().program
    assert sum(1 for _ in program.block.walk()) < 500


def shares_its_rows(a):
    row = [0, 0]
    rows = [row for _ in range(20)]
    rows[3][1] = a[0]
    return rows, row


def keeps_its_rows(a):
    made = []

    def new_row():
        made.append([0, 0])
        return made[-1]

    rows = [new_row() for _ in range(20)]
    rows[3][1] = a[0]
    return made


def resizes_and_swaps(a):
    rows = [[k] for k in range(20)]
    rows[0].append(a[0])
    rows[1] += [a[1]]
    rows[2], rows[3] = rows[3], rows[2]
    return rows


def extends_a_row(a):
    rows = [[k] for k in range(20)]
    row = rows[1]
    row += [a[1]]
    return rows


def copies(a):
    rows = [[k, a[k]] for k in range(20)]
    other = copy.deepcopy(rows)
    other[0][0] = -1
    return rows, other, f"{rows[0]}"


def changes_what_it_reads(a):
    rows = [[1.0, 2.0], *([3.0, 4.0] for _ in range(19))]
    row = rows[abs(a[0]) % 2]
    rows[0][0] = rows[1][0] = 9.0
    return row[0]


def takes_turns(a):
    items = iter(np.tile(a, 2))
    squares = (v * v for v in items)
    return [p - q for p, q in zip(squares, map(abs, items), strict=False)]


def builds_a_long_dict(a):
    return sum({k: a[k % 20] for k in range(300)}.values())


@pytest.mark.parametrize(
    "fn",
    [
        shares_its_rows,
        keeps_its_rows,
        resizes_and_swaps,
        extends_a_row,
        copies,
        changes_what_it_reads,
        takes_turns,
        builds_a_long_dict,
    ],
)
def test_other_uses_are_captured_too(fn):
    assert_captured(fn, "numpy", CODES)


def test_a_maximum_whose_loop_must_be_unrolled_after_all():
    def longest(a):
        rows = [list(range(k + 1)) for k in range(20)]
        rows.append([0] * 30)
        return max(max(rows[k], key=lambda v: v * a[0]) for k in range(len(rows)))

    assert_captured(longest, "numpy", CODES)
