import numpy as np
import pytest

import dy2st.runtime as rt
from dy2st.runtime import ir, static


@pytest.fixture(params=["numpy", "native"])
def executor(request):
    return static.Executor(request.param)


def collatz(n, scale):
    def step(n, steps, total):
        n = static.cond(n % 2 == 0, lambda: n // 2, lambda: 3 * n + 1)
        return n, steps + 1, np.sin(total) + scale * n.astype("float64")

    start = [n, rt.to_tensor(0), rt.to_tensor(0.0, "float64")]
    return static.while_loop(lambda n, steps, total: n > 1, step, start)[1:]


def test_control_flow_nests_and_agrees_with_eager_mode(executor):
    program = static.Program()
    with static.program_guard(program):
        scale = static.data("scale", [], "float64")
        scale.stop_gradient = False
        steps, total = collatz(static.data("n", [], "int64"), scale)
        (first,) = rt.grad(total, scale, create_graph=True)
        (second,) = rt.grad(first, scale)
    ir.verify(program)
    for n in (1, 2, 6):
        scale = rt.to_tensor(0.3, "float64", stop_gradient=False)
        expected = collatz(rt.to_tensor(n), scale)
        expected += rt.grad(expected[1], scale, create_graph=True)
        expected += rt.grad(expected[2], scale)
        fetched = executor.run(program, {"n": n, "scale": 0.3}, [steps, total, first, second])
        for got, wanted in zip(fetched, expected, strict=True):
            assert type(got) is np.ndarray
            np.testing.assert_allclose(got, wanted.numpy(), rtol=1e-12, strict=True)


def test_ops_are_recorded_as_written():
    program = static.Program()
    with static.program_guard(program):
        x, w = static.data("x", [None, 3]), static.data("w", [3, 2])
        w.stop_gradient = False
        y = np.tanh(x @ w)
        x + x
    ops = program.global_block().ops
    assert [op.name for op in ops] == ["matmul", "tanh", "add"]
    assert [op.results[0].stop_gradient for op in ops] == [False, False, True]
    assert (ops[1].results[0].shape, ops[1].results[0].dtype) == ((None, 2), np.float32)
    assert (x.name, x.shape, x.stop_gradient, y.stop_gradient) == ("x", (None, 3), True, False)
    assert "matmul" in str(program)


def test_a_loop_variable_may_grow(executor):
    program = static.Program()
    with static.program_guard(program):
        x = static.data("x", [1], "float64")
        x.stop_gradient = False
        (powers,) = static.while_loop(lambda p: p[-1] < 20, lambda p: np.concatenate([p, p[-1:] * x]), [x])
        (slope,) = rt.grad(powers, x)
    values, grad = executor.run(program, {"x": [3.0]}, [powers, slope])
    assert values.tolist() == [3, 9, 27]
    assert grad.tolist() == [1 + 2 * 3 + 3 * 9]


def test_a_branch_not_taken_adds_no_nan(executor):
    program = static.Program()
    with static.program_guard(program):
        x = static.data("x", [])
        x.stop_gradient = False
        root = np.sqrt(x)
        static.cond(x > 0, lambda: root, lambda: 3 * x).backward()
        grad = x.grad
    assert [executor.run(program, {"x": x}, [grad])[0] for x in (4, 0, -1)] == [0.25, 3, 3]


def test_eager_tensors_are_read_and_updated_on_each_run(executor):
    weight = rt.to_tensor([1.0, 2.0], stop_gradient=False)
    program = static.Program()
    with static.program_guard(program):
        loss = (weight * weight).sum()
        loss.backward()
        weight.set_value(weight - 0.25 * weight.grad)
    assert [executor.run(program, fetch_list=[loss])[0] for _ in range(2)] == [5, 1.25]
    assert weight.tolist() == [0.25, 0.5]


def test_branches_give_nests_or_nothing(executor):
    program = static.Program()
    with static.program_guard(program):
        x = static.data("x", [2])
        static.data("unused", [None])
        result = static.cond(x[:1] > 0, lambda: (x, {"a": -x}), lambda: (x * 2, {"a": x + 1}))
        assert static.cond(x[0] > 0, lambda: None) is None
    fetched = executor.run(program, {"x": [-1, 2]}, [result[0], result[1]["a"], "x"])
    assert [array.tolist() for array in fetched] == [[-2, 4], [0, 3], [-1, 2]]


@pytest.mark.parametrize(
    "build, error, text",
    [
        (lambda x: static.cond(x > 0, lambda: x, lambda: x), ValueError, "one element"),
        (lambda x: static.cond(x[0] > 0, lambda: x, lambda: (x, x)), ValueError, "same structure"),
        (lambda x: static.cond(x[0] > 0, lambda: x, lambda: x[0]), TypeError, "dtype and rank"),
        (lambda x: static.while_loop(lambda v: v[0] > 0, lambda v: (v, v), [x]), ValueError, "2 values"),
        (lambda x: static.while_loop(lambda v: v[0] > 0, lambda v: v > 0, [x]), TypeError, "keep its dtype"),
        (lambda x: static.data("x", [1]), ValueError, "already"),
    ],
)
def test_a_malformed_program_is_refused(build, error, text):
    with static.program_guard(static.Program()), pytest.raises(error, match=text):
        build(static.data("x", [2]))


@pytest.mark.parametrize(
    "feed, error, text",
    [
        ({}, ValueError, "'x' is needed"),
        ({"x": [1, 2], "y": 1}, ValueError, "no input named 'y'"),
        ({"x": [1, 2, 3]}, ValueError, "takes shape"),
        ({"x": [0.5, 2]}, TypeError, "takes int8"),
        ({"x": [1, 300]}, OverflowError, "cannot hold"),
    ],
)
def test_a_wrong_feed_is_refused(feed, error, text):
    program = static.Program()
    with static.program_guard(program):
        y = static.data("x", [2], "int8") + 1
    with pytest.raises(error, match=text):
        static.Executor("numpy").run(program, feed, [y])


def test_a_value_of_another_program_cannot_be_fetched():
    with static.program_guard(static.Program()):
        x = static.data("x", [2])
    with pytest.raises(ValueError, match="another program"):
        static.Executor("numpy").run(static.Program(), {}, [x])


def test_ops_on_constants_are_recorded_too(executor):
    program = static.Program()
    with static.program_guard(program):
        product = rt.matmul(rt.full((1, 2), 0.5), rt.ones((2, 2)))
        total = rt.mean(product + product) * rt.to_tensor(3.0)
    names = [op.name for op in program.global_block().ops]
    assert names[-5:] == ["matmul", "add", "sum", "divide", "multiply"]
    assert executor.run(program, fetch_list=[total]) == [6.0]
