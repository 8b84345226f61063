"""What the backward pass of a loop saves and copies."""

import tracemalloc

import numpy as np
import pytest

import dy2st.runtime as rt
from dy2st import to_static
from dy2st.runtime import ops
from dy2st.runtime.ir import ListType
from dy2st.runtime.passes import plan_writes
from tests.capture.test_gradients import assert_close
from tests.runtime.autograd.differences import leaves

TRIPS, WIDTH = 10_000, 16
RNG = np.random.default_rng(0)
X, W = RNG.normal(size=(TRIPS, WIDTH)), RNG.normal(size=(WIDTH, WIDTH)) / 8


def recurrence(x, w, n):
    h = x[0] * 0
    for t in range(n):
        h = np.tanh(h @ (w * 0.9).T + x[t])
    return h.sum()


def table(x, w, n):
    a = x * 1
    for t in range(1, n):
        row = a[t - 1] @ w
        if x[t, 0] > -1:
            a[t] = np.tanh(row + x.T[:, t])
    return a.sum()


def nested(x, w, n):
    outputs = [x[0] * 1]
    for t in range(n // 4):
        h = outputs[-1]
        for k in range(t % 3 + 3):
            h = np.tanh(h @ w + x[t + k])
        outputs.append(h)
    return rt.stack(outputs).sum()


def gradient_of(function):
    return lambda x, w, n: rt.grad(function(x, w, n), [x, w])


@pytest.mark.parametrize("function", [recurrence, table, nested])
def test_a_trip_saves_no_weights_and_touches_no_whole_array(function):
    static = to_static(gradient_of(function), backend="numpy", full_graph=True)
    assert_close(static(*leaves(X, W), np.int64(40)), gradient_of(function)(*leaves(X, W), 40))
    program = static.program_cache.last().executable.program.clone()
    plan_writes(program)
    loops = [op for op in program.block.walk() if op.primitive is ops.while_op]
    for op in (inner for loop in loops for inner in loop.blocks[0].walk() if not inner.blocks):
        for type in (result.type for result in op.results):
            if isinstance(type, ListType):
                assert op.primitive is not ops.list_widen
                assert type.item.size <= WIDTH
            elif not op.primitive.is_view and op.primitive is not ops.update:
                assert type.size <= W.size


def test_stacked_outputs_need_no_flags_on_the_way_back():
    def function(x, w, n):
        h, outputs = x[0], []
        for t in range(n):
            h = np.tanh(h @ w + x[t])
            outputs.append(h)
        return rt.stack(outputs).sum()

    static = to_static(gradient_of(function), backend="numpy", full_graph=True)
    program = static.entry_for(*leaves(X, W), np.int64(2)).executable.program
    assert ops.where not in {op.primitive for op in program.block.walk()}
    assert sum(op.primitive is ops.while_op for op in program.block.walk()) <= 3


def test_ten_thousand_trips_take_memory_for_their_vectors_only():
    static = to_static(recurrence, full_graph=True)
    x, w = leaves(X, W)
    static(x, w, np.int64(2)).backward()
    tracemalloc.start()
    try:
        grads = rt.grad(static(x, w, np.int64(TRIPS)), [x, w])
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < TRIPS * W.nbytes / 2
    assert_close(grads, gradient_of(recurrence)(x, w, TRIPS))
