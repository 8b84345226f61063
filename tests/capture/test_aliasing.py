"""Writes in place, views, and which arrays are the same array."""

import numpy as np
import pytest

from dy2st import to_static
from tests.capture.oracle import VECTORS, assert_captured, assert_equal


def views_of_views(x):
    grid = x.reshape(2, 2)
    grid.T[0] += 10
    row = grid[int(x[1] > 0)]
    row[::-1][0] = -1
    return grid, row.copy()


def write_to_whichever_is_chosen(x):
    other = x * 2
    target = x if x[0] > 0 else other
    target[1] = 99
    return other


def swapped_buffers(x):
    now, later = x.copy(), x.copy()
    for _ in range(25):
        later[1:-1] = (now[2:] + now[:-2]) / 2
        now, later = later, now
    now[0] = 3
    return now, later


def swapped_with_the_argument(x):
    later = np.zeros(4)
    while np.abs(x).sum() > 1:
        later[:] = x / 3
        x, later = later, x
    return x


def best_so_far_is_written(x):
    best, score = x, -3.0
    for k in range(12):
        trial = np.sin(x * k)
        if trial.sum() < score:
            best, score = trial, trial.sum()
    best[0] = 1
    return best


def identity_after_a_branch(x):
    y = x + 1 if x[0] > 0 else x
    return y is x


@pytest.mark.parametrize(
    "fn",
    [
        views_of_views,
        write_to_whichever_is_chosen,
        swapped_buffers,
        swapped_with_the_argument,
        best_so_far_is_written,
        identity_after_a_branch,
    ],
)
def test_writes_reach_the_same_memory(fn, backend):
    assert_captured(fn, backend)


def test_results_are_the_same_objects_as_in_python(backend):
    def shrink(x):
        trail = [x]
        while x.max() > 5:
            x = x / 2
            trail.append(x)
        return x, trail

    static = to_static(shrink, full_graph=True, backend=backend)
    for x in VECTORS:
        end, trail = static(x)
        assert trail[0] is x
        assert trail[-1] is end
        assert (end is x) == (x.max() <= 5)


def test_a_returned_view_of_an_argument_is_a_view(backend):
    def heaviest_row(rows):
        best = rows[0]
        for row in rows:
            if row.sum() > best.sum():
                best = row
        return best

    rows = np.array(VECTORS)
    to_static(heaviest_row, full_graph=True, backend=backend)(rows)[:] = 0
    assert not rows[2].any()


@pytest.mark.parametrize(
    "layout",
    [np.asfortranarray, lambda a: a[::-1], lambda a: np.repeat(a, 2, axis=1)[:, ::2]],
    ids=["fortran", "reversed", "gaps"],
)
def test_writes_to_any_layout(layout, backend):
    def normalize(rows):
        for row in rows:
            row /= row.max()
        return rows.sum(axis=0)

    static = to_static(normalize, full_graph=True, backend=backend)
    for make in (np.copy, layout, np.copy):
        ours, theirs = make(np.array(VECTORS)), make(np.array(VECTORS))
        assert_equal([static(ours), ours], [normalize(theirs), theirs])


def test_arguments_that_overlap_in_some_calls(backend):
    def accumulate(target, source):
        for k in range(len(target)):
            target[k] += source[k]

    static = to_static(accumulate, full_graph=True, backend=backend)
    for first, second in [
        (slice(4), slice(4, 8)),
        (slice(1, 5), slice(4)),
        (slice(4), slice(4)),
        (slice(2, 6), slice(4)),
    ]:
        ours, theirs = np.arange(8.0), np.arange(8.0)
        static(ours[first], ours[second])
        accumulate(theirs[first], theirs[second])
        assert_equal(ours, theirs)


def test_a_long_chain_of_merges_still_sees_a_write(tmp_path):
    body = "".join(f"    v{k + 1} = v{k} * 2 if x[0] > 5 else v{k}\n" for k in range(24))
    path = tmp_path / "chain.py"
    path.write_text(f"def chain(x):\n    v0 = x + 1\n{body}    v24[0] = 7\n    return v0\n")
    namespace = {}
    exec(compile(path.read_text(), str(path), "exec"), namespace)
    assert_captured(namespace["chain"], "numpy")


def test_a_view_that_a_loop_keeps_slicing(backend):
    def trim(grid):
        while len(grid) > 1 and grid[0, -1] < 50:
            grid = grid[1:][:, -3:]
        grid[-1][1:][0] = 77
        return grid

    assert_captured(
        trim, backend, [np.array(VECTORS * 2), -np.array(VECTORS * 2), np.array(VECTORS[::-1] * 2)]
    )
