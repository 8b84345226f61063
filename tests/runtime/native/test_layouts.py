"""Narrow arrays give NumPy's answers whichever way they are stored."""

import itertools

import numpy as np
import pytest

from dy2st import InputSpec, to_static
from dy2st.runtime import ops
from dy2st.runtime.backends import simplified
from dy2st.runtime.backends.native.layouts import lay_out, narrow
from dy2st.runtime.backends.native.layouts.copies import Nesting


def attract(x, steps):
    velocity = np.zeros_like(x)
    for _ in range(steps):
        gaps = x[None] - x[:, None]
        velocity = velocity + (gaps / (1 + (gaps**2).sum(axis=2, keepdims=True))).mean(axis=1)
        x = x + 0.1 * velocity
    return x, velocity


def swap_and_branch(x, steps):
    y = x * 2
    for step in range(steps):
        if (x.max(axis=1) > y.min(axis=1)).sum() % 2 == step % 2:
            x, y = y - y.mean(axis=0), x
        elif x[step, 0] > 0:
            y = np.stack([y[:, 1], y[:, 2], x[:, 0]], axis=1)
    return x, y, y.reshape(-1)[::2]


def regress(x, steps):
    weights, kept = np.eye(3), []
    for _ in range(steps):
        scores = np.exp(x @ weights / 8)
        scores /= scores.sum(axis=1, keepdims=True)
        weights = weights - x.T @ scores / len(x)
        kept.append(scores.argmax(axis=1))
    return weights, sum(kept, np.zeros(len(x), int))


def read_then_overwrite(x, steps):
    total = np.zeros_like(x)
    for step in range(steps):
        total = total + x / np.abs(x).sum(axis=1, keepdims=True)
        x[step] = total[-1 - step]
    return total


def shrink(x, steps):
    for _ in range(steps):
        x = x - x.mean(axis=1, keepdims=True) * x.std(axis=0)
        x = x[x[:, 0] < x[:, 0].max()][1:]
    return x


@pytest.mark.parametrize("rows", [37, None])
@pytest.mark.parametrize("always", [False, True])
@pytest.mark.parametrize("function", [attract, swap_and_branch, regress, read_then_overwrite, shrink])
def test_loops_over_narrow_arrays(function, always, rows, monkeypatch, tmp_path):
    monkeypatch.setenv("DY2ST_CACHE_DIR", str(tmp_path))
    if always:
        monkeypatch.setattr(narrow._Weigher, "pays", lambda self, value: True)
    spec = [InputSpec((rows, 3), "float64"), InputSpec((), "int64")]
    static = to_static(function, input_spec=spec, backend="native", full_graph=True)
    for steps in (0, 1, 6):
        ours, theirs = (np.random.default_rng(steps).normal(size=(37, 3)) for _ in range(2))
        found, expected = static(ours, np.array(steps)), function(theirs, np.array(steps))
        pairs = zip(found, expected, strict=True) if isinstance(found, tuple) else [(found, expected)]
        for given, wanted in [*pairs, (ours, theirs)]:
            np.testing.assert_allclose(given, wanted, rtol=1e-9, atol=1e-12, strict=True)


@pytest.mark.parametrize("dtype", ["float32", "float64", "int32", "complex64"])
@pytest.mark.parametrize("shape", [(67, 131), (1031, 11), (3, 70, 45), (700, 900)])
@pytest.mark.parametrize("is_sized", [False, True])
def test_operands_that_lie_across_the_vectors(shape, dtype, is_sized):
    def cross(x, y):
        return x + y.mT, (x * 2).sum(axis=-1), (y.mT[..., ::-1, 1:] - x[..., 1:]).sum(axis=-2)

    rng = np.random.default_rng(0)
    x, y = rng.integers(-9, 9, shape).astype(dtype), rng.integers(-9, 9, shape).astype(dtype).mT.copy()
    spec = None if is_sized else [InputSpec([None] * len(shape), dtype)] * 2
    found = to_static(cross, input_spec=spec, backend="native", full_graph=True)(x, y)
    for given, wanted in zip(found, cross(x, y), strict=True):
        np.testing.assert_array_equal(given, wanted, strict=True)


@pytest.mark.parametrize("backend", ["native", "numpy"])
@pytest.mark.parametrize("axes", list(itertools.permutations(range(3))))
def test_work_on_transposed_arrays(axes, backend):
    def work(x):
        flipped = x.transpose(axes)
        scaled = np.where(flipped > flipped[0, 0], flipped * 2, flipped.max(axis=1, keepdims=True))
        x[0] += 1
        mixed = flipped.astype(np.float32) - np.ascontiguousarray(scaled)
        return scaled, scaled.sum(axis=0), flipped.min(axis=(0, 2)), (flipped + scaled).sum(axis=2), mixed

    ours, theirs = (np.random.default_rng(0).integers(-9, 9, (3, 4, 5)) for _ in range(2))
    for given, wanted in zip(
        to_static(work, backend=backend, full_graph=True)(ours), work(theirs), strict=True
    ):
        np.testing.assert_array_equal(given, wanted, strict=True)


@pytest.mark.parametrize("dtype", ["f4", "f8"])
@pytest.mark.parametrize("width", [6, 9, 12, 16, 20, 32])
def test_folds_of_transposed_blocks_that_turn_out_empty(width, dtype):
    def fold_first_columns(x, count):
        return np.exp(x[:, :count]).sum(axis=1)

    compiled, x = to_static(fold_first_columns, full_graph=True), np.zeros((5000, width), dtype)
    for count in 3, 0, 1, width:
        np.testing.assert_array_equal(compiled(x, np.int64(count)), np.full(5000, count))


def few_columns(x, trips):
    x, total = x.copy(), 0.0
    for step in range(50):
        x[step, 0] += 1
        for j in range(trips):
            for k in range(trips):
                total += x[:, j + k].sum()
    return total


def seldom_sweeps(x, trips):
    x, total = x.copy(), 0.0
    for step in range(50):
        x[step] += 1
        for trip in range(trips):
            total += (x / np.abs(x + trip).sum(axis=1, keepdims=True)).max(axis=1).sum()
    return total


def peeks_through_a_view(x, trips):
    x, total = x * 2, 0.0
    for step in range(50):
        total += x.reshape(-1)[step]
        if step < trips:
            x = x / np.abs(x).sum(axis=1, keepdims=True)
            x = x - x.mean(axis=0)
            x = x * x.max(axis=1)[:, None]
    return total


@pytest.mark.parametrize(
    ("function", "shape"),
    [(few_columns, (300, 300)), (seldom_sweeps, (5000, 3)), (peeks_through_a_view, (5000, 3))],
)
def test_a_trip_that_reads_a_few_elements_copies_no_whole_array(function, shape):
    arguments = np.random.default_rng(0).normal(size=shape), np.int64(1)
    static = to_static(function, full_graph=True)
    np.testing.assert_allclose(static(*arguments), function(*arguments), rtol=1e-9)

    program = simplified(static.get_program(*arguments))
    layouts = lay_out(program)
    nesting = Nesting(program)
    for op, block in nesting.placed_ops:
        if nesting.depths[block] == 1 and op.primitive in (ops.copy, ops.reshape_op):
            moved = op.result if op.primitive is ops.copy else op.operands[0]
            assert moved not in layouts.orders | layouts.repacked


@pytest.mark.parametrize("backend", ["native", "numpy"])
@pytest.mark.parametrize(
    "shape", [(2, 12, 5), (24, 5), (120,), (1, 6, 1, 20), (4, 30), (6, 4, 5, 1), (2, 1, 60)]
)
def test_work_on_merged_axes(shape, backend):
    def work(x, y):
        merged = (x - x.max(axis=(2, 3), keepdims=True)).reshape(shape)
        return merged * y + y[..., :1], np.where(merged < y[0], merged, 3), merged + merged[::-1]

    rng = np.random.default_rng(0)
    x, y = rng.integers(-9, 9, (2, 3, 4, 5)), rng.integers(-9, 9, shape)
    for given, wanted in zip(
        to_static(work, backend=backend, full_graph=True)(x, y), work(x, y), strict=True
    ):
        np.testing.assert_array_equal(given, wanted, strict=True)
