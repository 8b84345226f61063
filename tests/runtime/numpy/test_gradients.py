"""Composites and the primitives under them, differentiated and compared with finite differences."""

import ast

import numpy as np
import pytest

import dy2st
import dy2st.runtime as rt
from dy2st.runtime.numpy.nests import leaves
from tests.runtime.numpy.cases import CASES
from tests.runtime.numpy.comparing import function_of, make_input, outcome

STEP = 1e-6
# These convert Tensors to ndarrays, lose precision, read raw bits, or sit on a jump.
NOT_SMOOTH = (
    "np.as",
    "np.array",
    "np.copy(",
    "np.float",
    "32",
    "view(",
    "item",
    "* 0",
    "np.full",
    "c8",
    "tolist",
    "polynomial",
)


def weighted_total(function, args):
    """A different weight for each element of each float result. Inputs are copied, since some are written."""
    results = leaves(function(*[x * 1 if isinstance(x, rt.Tensor) else x for x in args]))
    tensors = [x for x in results if isinstance(x, rt.Tensor) and x.dtype == np.float64]
    return sum((x * np.cos(np.arange(x.size)).reshape(x.shape)).sum() for x in tensors)


def separate_calls():
    """So that a call with no gradient does not hide the others on its line."""
    for line in CASES:
        last = ast.parse(line).body[-1].value
        yield from map(ast.unparse, last.elts) if isinstance(last, ast.Tuple) and "; " not in line else [line]


def test_gradients_match_finite_differences():
    checked = 0
    for line in separate_calls():
        if any(word in line for word in NOT_SMOOTH):
            continue
        function, names = function_of(line.replace("(o", "(x").replace("o ** ", "x ** "))
        rng = np.random.default_rng(0)
        given = [make_input(name, rng, "float64", (3, 4)) for name in names]
        varied = [k for k, x in enumerate(given) if isinstance(x, np.ndarray) and x.dtype == np.float64]
        directions = {k: rng.normal(size=given[k].shape) for k in varied}

        def moved(distance, given=given, directions=directions):
            return [
                rt.to_tensor(x + distance * directions[k], stop_gradient=False) if k in directions else x
                for k, x in enumerate(given)
            ]

        args = moved(0.0)
        total = outcome(weighted_total, (function, args))
        if not isinstance(total, rt.Tensor) or total.stop_gradient or not np.isfinite(total.item()):
            continue
        grads = outcome(rt.grad, (total, [args[k] for k in varied]))
        if isinstance(grads, rt.GradientError):
            continue
        slope = sum((grad.numpy() * directions[k]).sum() for grad, k in zip(grads, varied, strict=True))
        above, below = (outcome(weighted_total, (function, moved(d))).item() for d in (STEP, -STEP))
        assert slope == pytest.approx((above - below) / (2 * STEP), rel=1e-4, abs=1e-4), line
        checked += 1
    assert checked > 500


@pytest.mark.parametrize(
    "write",
    [
        lambda x: np.add(x, 1, out=x),
        lambda x: np.cumsum(x.astype(np.float64), out=x),
        lambda x: np.copyto(x, 1),
        lambda x: np.put(x, 0, 1),
    ],
)
def test_no_function_writes_to_a_leaf(write):
    x = rt.to_tensor([3.0, 2.0], stop_gradient=False)
    with pytest.raises(rt.GradientError):
        write(x)
    assert x.tolist() == [3, 2]


@pytest.mark.parametrize("name", ["eigh", "eigvalsh", "qr", "slogdet", "svd", "svdvals"])
def test_decompositions_have_the_same_gradient_when_captured(name):
    def loss(a):
        return sum((part**3).sum() for part in getattr(np.linalg, name)(a))

    a = rt.to_tensor(np.random.default_rng(0).normal(size=(2, 3, 3)), stop_gradient=False)
    (eager,), (captured,) = (
        rt.grad(f(a), a) for f in (loss, dy2st.to_static(loss, full_graph=True, backend="numpy"))
    )
    np.testing.assert_allclose(captured.numpy(), eager.numpy())


def test_a_function_without_a_gradient_says_so():
    x = rt.to_tensor([1.0, 2.0, 4.0], stop_gradient=False)
    with pytest.raises(rt.GradientError, match=r"numpy\.i0"):
        (np.i0(x) + x).sum().backward()


@pytest.mark.parametrize(
    "function",
    [
        lambda x: x.clip(0, 1),
        lambda x: x.clip(-1.0, -0.0),
        lambda x: np.stack([x, np.ones((2, 3), "float32"), x.astype("float32"), x > 0], -1),
        lambda x: np.stack([x[0, 0], x[1, 1]]),
        lambda x: x.var(),
        lambda x: x.std(1, ddof=1, keepdims=True),
        lambda x: x[0, 0].var(),
        lambda x: x[None, 1, None, :2],
    ],
)
def test_one_eager_step_agrees_with_the_recorded_ops(function):
    def derivatives(x):
        result = function(x)
        (first,) = rt.grad(np.sin(result + 1).sum(), x, create_graph=True)
        return result, first, rt.grad((first * first).sum(), x)[0]

    data = np.array([[-0.0, 0.0, 1.0], [0.5, -2.0, 3.0]])
    x = rt.to_tensor(data, stop_gradient=False)
    eager, captured = derivatives(x), dy2st.to_static(derivatives, full_graph=True, backend="numpy")(x)
    for found, expected in [(eager[0], function(data)), *zip(eager, captured, strict=True)]:
        np.testing.assert_allclose(np.asarray(found), np.asarray(expected), atol=1e-6, strict=True)
    np.testing.assert_array_equal(np.signbit(eager[0].numpy()), np.signbit(captured[0].numpy()))
