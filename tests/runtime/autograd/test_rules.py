"""Every gradient rule against finite differences: on the tape, in programs, and to second order."""

import itertools

import numpy as np
import pytest

import dy2st.runtime as rt
from dy2st.runtime import ops, static
from dy2st.runtime.autograd.compiled import Differentiable
from dy2st.runtime.nn import functional as F
from tests.runtime.autograd.differences import assert_gradients, gradient_norm, leaves, weighted_sum

RNG = np.random.default_rng(0)


def sample(*shape):
    return RNG.uniform(0.2, 0.9, shape)


def definite(a):
    return a + 3 * np.eye(3)


def stored(subscript, mode="set"):
    return lambda x, value: ops.with_item(x, subscript, value, mode)


CASES = {
    "arccosh": (lambda x: np.arccosh(x + 1), [sample(3)]),
    "power of a number": (lambda x: x**3 + 2.0**x + x**0, [sample(3)]),
    "absolute below zero": (lambda x: abs(-x) + np.copysign(x, -x), [sample(3)]),
    "where": (lambda x, y: np.where(np.array([True, False, True]), x, y), [sample(2, 3), sample(3)]),
    "steps": (lambda x: x * (np.floor(x) + np.ceil(x) + np.sign(x) + np.trunc(x) + x // 2), [sample(3)]),
    "erf": (ops.erf, [sample(3)]),
    "reshape": (lambda x: x.T.reshape(-1), [sample(2, 3)]),
    "broadcast": (lambda x: np.broadcast_to(x, (2, *x.shape[:1], 3)), [sample(4, 1)]),
    "sum_to": (lambda x: ops.sum_to(x, shape=(1, 3)), [sample(2, 3)]),
    "transpose": (lambda x: x.transpose(1, 2, 0), [sample(2, 3, 2)]),
    "copy": (ops.copy, [sample(3)]),
    "cast": (lambda x: ops.cast(x, dtype=np.dtype(float)), [sample(3)]),
    "reroute": (lambda x: ops.reroute(x.detach(), x), [sample(3)]),
    "concatenate": (lambda x, y: np.concatenate([x, y, x]), [sample(2, 2), sample(1, 2)]),
    "index": (lambda x: x[1, None, ::-2] * x.T[0][1] + x[None][0, 0, :2], [sample(2, 3)]),
    "index of a reshape": (lambda x: x.T.reshape(-1)[1:4] * x.reshape(3, -1)[:, 1], [sample(2, 3)]),
    "gather": (lambda x: x[[0, 1, 1], [2, 0, 0]] + x[:, [2, 2, 1]], [sample(2, 3)]),
    "mask": (lambda x: x[np.array([True, False, True])], [sample(3, 2)]),
    "update": (stored(np.s_[1:, ::2]), [sample(3, 3), sample(2)]),
    "update, repeated": (stored([0, 2, 0]), [sample(3, 2), sample(3, 1)]),
    "update, adding": (stored([0, 2, 0], "add"), [sample(3, 2), sample(3, 2)]),
    "sum": (lambda x: x.sum((0, 2)), [sample(2, 3, 2)]),
    "prod": (lambda x: x.prod(1), [sample(2, 3)]),
    "prod with zeros": (lambda x: x.prod(1), [np.array([[0, 2, 3], [0, 0, 1.5]])]),
    "max": (lambda x: x.max(0), [sample(2, 3)]),
    "min": (lambda x: x.min(), [sample(2, 3)]),
    "cumsum": (lambda x: x.cumsum(1), [sample(2, 3)]),
    "cumprod": (lambda x: x.cumprod(1), [sample(2, 3)]),
    "cummax": (lambda x: ops.cummax(x, axis=1), [sample(2, 5)]),
    "cummin": (lambda x: ops.cummin(x, axis=0), [sample(4, 2)]),
    "cumprod with zeros": (lambda x: x.cumprod(1), [np.array([[2, 0, 3, 4], [0, 2, 0, 1.5]])]),
    "sort": (lambda x: np.sort(x, 0), [sample(3, 2)]),
    "inv": (lambda a: np.linalg.inv(definite(a)), [sample(3, 3)]),
    "det": (lambda a: np.linalg.det(definite(a)), [sample(2, 3, 3)]),
    "cholesky": (lambda a: np.linalg.cholesky(definite(a)), [sample(3, 3)]),
    "solve": (lambda a, b: np.linalg.solve(definite(a), b), [sample(3, 3), sample(2, 3, 2)]),
    "conv": (lambda x, w: F.conv1d(x, w, stride=2, padding=1, groups=2), [sample(2, 2, 4), sample(2, 1, 2)]),
    "max_pool": (lambda x: F.max_pool1d(x, 2, 1), [sample(2, 1, 4)]),
}
for ufunc, primitive in ops.BY_UFUNC.items():
    if primitive.vjp:
        CASES.setdefault(primitive.name, (ufunc, [sample(2, 1), sample(3)][: ufunc.nin]))
for left, right in itertools.product([(3,), (2, 3), (2, 2, 3), (1, 2, 3)], [(3,), (3, 2), (2, 3, 1)]):
    CASES[f"matmul {left} {right}"] = np.matmul, [sample(*left), sample(*right)]
    CASES[f"matmul {left} {right}, turned"] = lambda a, b: a @ b.T, [sample(*left), sample(*right[::-1])]


def as_program(function, arrays, open_first_axis=False):
    program = static.Program()
    with static.program_guard(program):
        shapes = [array.shape for array in arrays]
        if open_first_axis:
            shapes[0] = (None, *shapes[0][1:])
        inputs = [static.data(f"x{k}", shape, "float64") for k, shape in enumerate(shapes)]
        program.outputs.append(function(*inputs)._tracked.value)
    return program


def test_every_rule_has_a_case():
    programs = [as_program(*case) for case in CASES.values()]
    used = {op.primitive for program in programs for op in program.block.walk()}
    missing = {
        primitive.name for primitive in ops.PRIMITIVES.values() if primitive.vjp and primitive not in used
    }
    assert missing <= {"conv_input_grad", "conv_weight_grad"}  # The second order of `conv` covers these.


@pytest.mark.parametrize("name", CASES)
def test_rule_on_the_tape(name):
    function, arrays = CASES[name]
    assert_gradients(lambda *xs: weighted_sum(function(*xs)), arrays)


@pytest.mark.parametrize("name", CASES)
def test_rule_to_second_order(name):
    function, arrays = CASES[name]
    assert_gradients(gradient_norm(lambda *xs: weighted_sum(np.sin(function(*xs)))), arrays)


@pytest.mark.parametrize("backend, open_first_axis", [("numpy", False), ("numpy", True), ("native", False)])
@pytest.mark.parametrize("name", CASES)
def test_rule_in_a_program(name, backend, open_first_axis):
    function, arrays = CASES[name]
    compiled = Differentiable(as_program(function, arrays, open_first_axis), backend)
    assert_gradients(
        lambda *xs: weighted_sum(compiled(*xs)[0]), arrays, lambda *xs: weighted_sum(function(*xs))
    )


def test_a_gradient_has_the_dtype_of_its_tensor():
    x = rt.to_tensor([1.0, 2.0], stop_gradient=False)
    (np.concatenate([x, np.ones(1)]).sum() + (x * np.ones(2)).sum() + (np.eye(2) @ x).sum()).backward()
    np.testing.assert_array_equal(x.grad.numpy(), np.float32([3, 3]), strict=True)


@pytest.mark.parametrize("function", [lambda x: abs(x * 1j), lambda x: np.nextafter(x, 2)])
def test_a_missing_rule_is_an_error_in_the_backward_pass(function):
    (x,) = leaves([1.0, 2.0])
    compiled = Differentiable(as_program(function, [x]), "numpy")
    for result in (function(x), compiled(x)[0]):
        with pytest.raises(rt.GradientError, match="gradient"):
            result.sum().backward()
    assert x.grad is None
