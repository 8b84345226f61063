"""Branches and loops on the data. Each function is one program, whatever path its input takes."""

import itertools

import numpy as np
import pytest

from dy2st import to_static
from tests.capture.oracle import VECTORS, assert_captured


def three_way(x):
    if x[0] > 5:
        y = x / 2
    elif x[0] > 0:
        y = x * x
    else:
        y = -x
    return y if y.sum() > 3 else y + 1


def early_returns(x):
    for i in range(len(x)):
        for j in range(i):
            if x[i] * x[j] < 0:
                return i, j
    if x[0] > 5:
        return None
    return "none found"


def break_continue_else(x):
    kept = 0
    for value in x:
        if value < -2.5:
            break
        if value < 0:
            continue
        kept += 1
    else:
        kept = -kept
    return kept, value


def condition_assigns_what_the_body_reads(x):
    while (size := np.abs(x).max()) > 1:
        x = x / (size + 1)
    return x


def operands_of_and_or(x):
    return (x[0] > 0 and x[1]) or 7, 0 < x[0] < x[3] <= 4, not x[2]


def bound_on_one_path(x):
    if x[0] > 0:
        scale = x[0]
    return x * scale


def none_until_first_hit(x):
    lowest = None
    for value in x:
        if value > 0 and (lowest is None or value < lowest):
            lowest = value
    return lowest


def zero_that_becomes_an_array(x):
    total = 0
    for k in range(int(x[0])):
        total = total + x * k
    return total


def python_float_stays_weak(x):
    small, rate = x.astype(np.float32), 1.0
    while small.max() * rate > 0.1:
        rate *= 0.5
    return small * rate, rate


def shape_grows(x):
    while x.sum() < 40 and len(x) < 12:
        x = np.concatenate([x, np.abs(x[-2:])])
    return x


def dtype_and_rank_differ(x):
    y = x.astype(int) if x[0] > 5 else x.sum() if x[0] > 0 else x
    return y * 2, np.ndim(y)


def endless_counter(x):
    for k in itertools.count(1):
        x = x * 0.5
        if np.abs(x).max() < 0.1:
            return k, x


def callee_writes_a_nonlocal(x):
    calls = 0

    def size(v):
        nonlocal calls
        calls += 1
        return np.abs(v).sum()

    while size(x) > 2:
        x = x * 0.6
    return x, calls


def finally_runs_on_every_exit(x):
    visits = 0
    for value in x:
        try:
            if value < 0:
                break
        finally:
            visits += 1
    return visits


def matches_a_number(x):
    match int(x[0]):
        case 1 | 2:
            return "small"
        case n if n < 0:
            return n
    return x


def counter_picks_python_objects(x):
    stages = [np.tanh, np.abs, np.exp, np.sin]
    for k in range(4):
        x = stages[k](x)
    return x


def raises_inside_a_loop(x):
    for step in range(6):
        x = x * 2
        if x.max() > 200:
            raise OverflowError(f"step {step}: {x.max():.1f}")
    return x


def index_out_of_range(x):
    return x[int(x[0])]


def masked_then_looped(x):
    positive = x[x > 0]
    if len(positive) < 2:
        return 0.0
    return float(positive[-1] - positive.mean()) + sum(v for v in positive)


@pytest.mark.parametrize(
    "fn",
    [
        three_way,
        early_returns,
        break_continue_else,
        condition_assigns_what_the_body_reads,
        operands_of_and_or,
        bound_on_one_path,
        none_until_first_hit,
        zero_that_becomes_an_array,
        python_float_stays_weak,
        shape_grows,
        dtype_and_rank_differ,
        endless_counter,
        callee_writes_a_nonlocal,
        finally_runs_on_every_exit,
        matches_a_number,
        counter_picks_python_objects,
        raises_inside_a_loop,
        index_out_of_range,
        masked_then_looped,
    ],
)
def test_one_program_serves_every_path(fn, backend):
    assert_captured(fn, backend)


def count_ops(fn):
    return sum(1 for _ in to_static(fn, backend="numpy").get_program(VECTORS[0]).block.walk())


def test_a_long_range_loop_stays_a_loop():
    def drift(x):
        for _ in range(100_000):
            x = x + 1e-5 * np.sin(x)
        return x

    assert count_ops(drift) < 100


def test_a_loop_on_known_numbers_gives_a_known_result():
    def padded(x):
        size = 1
        while size <= len(x):
            size *= 2
        return np.zeros(size) + x[0]

    assert to_static(padded).get_program(VECTORS[0]).outputs[0].shape == (8,)


@pytest.mark.parametrize(
    "statement", ["if x[0] > {k}:\n        return x * {k}\n    x = x - 1", "x = x / 2 if x[0] > {k} else x"]
)
def test_programs_grow_linearly(statement, tmp_path):
    def size(repeats):
        path = tmp_path / f"chain{repeats}.py"
        body = "".join(f"    {statement.format(k=k)}\n" for k in range(repeats))
        path.write_text(f"def chain(x):\n{body}    return x\n")
        namespace = {}
        exec(compile(path.read_text(), str(path), "exec"), namespace)
        assert_captured(namespace["chain"], "numpy")
        return count_ops(namespace["chain"])

    assert size(200) < 2.1 * size(100)
