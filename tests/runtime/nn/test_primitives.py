import numpy as np
import pytest

import dy2st.runtime as rt
from dy2st.runtime import ops, static
from tests.runtime.nn.oracles import check_gradients, convolve, normal, windows

CONVOLUTIONS = [
    ((2, 3, 7), (4, 3, 3), (2,), ((1, 2),), (1,), 1),
    ((9, 4, 6, 5), (6, 2, 3, 2), (1, 2), ((1, 1), (0, 1)), (2, 1), 2),
    ((1, 3, 5, 5), (3, 1, 3, 3), (1, 1), ((1, 1), (1, 1)), (1, 1), 3),
    ((8, 1, 4, 4), (2, 1, 1, 1), (3, 3), ((0, 0), (0, 0)), (1, 1), 1),
    ((2, 2, 3, 4, 3), (2, 2, 2, 2, 2), (1, 2, 1), ((0, 0),) * 3, (1, 1, 1), 1),
]
PLAIN = {"stride": (1,), "padding": ((0, 0),), "dilation": (1,), "groups": 1}
POOL = {"window": (3, 2), "stride": (2, 1), "padding": ((1, 2), (0, 1))}


@pytest.fixture(params=CONVOLUTIONS, ids=lambda case: str(case[0]))
def convolution(request):
    x_shape, weight_shape, *options = request.param
    return normal(*x_shape), normal(*weight_shape), dict(zip(PLAIN, options, strict=True))


def test_conv_matches_plain_loops(convolution):
    x, weight, attrs = convolution
    np.testing.assert_allclose(ops.conv(x, weight, **attrs), convolve(x, weight, **attrs), atol=1e-12)


def test_conv_has_gradients_of_three_orders(convolution):
    x, weight, attrs = convolution
    check_gradients(lambda x, weight: ops.conv(x, weight, **attrs), x / 4, weight / 4, order=3)


def test_conv_splits_a_large_batch_into_chunks():
    x, weight = normal(21, 40, 300), normal(2, 40, 5)
    out = ops.conv(x, weight, **PLAIN)
    np.testing.assert_allclose(out, convolve(x, weight, **PLAIN), atol=1e-10)
    by_input = ops.conv_transpose(out, weight, (300,), **PLAIN)
    by_weight = ops.conv_weight_grad(x, out, window=(5,), **PLAIN)
    np.testing.assert_allclose([(by_input * x).sum(), (by_weight * weight).sum()], (out * out).sum())


@pytest.mark.parametrize("backend", ["numpy", "native"])
def test_one_program_serves_every_batch_and_image_size(backend):
    weight = rt.to_tensor(normal(2, 3, 2, 2), stop_gradient=False)
    attrs = {"stride": (2, 1), "padding": ((1, 0), (1, 1)), "dilation": (1, 2), "groups": 1}

    def results(x):
        x.stop_gradient = False
        out = ops.max_pool(ops.conv(x, weight, **attrs), **POOL)
        return [out, *rt.grad((out * out).sum(), [x, weight])]

    with static.program_guard(static.Program()) as program:
        fetched = results(static.data("x", [None, 3, None, 5], "float64"))
    executor = static.Executor(backend)
    for shape in [(1, 3, 6, 5), (4, 3, 9, 5), (0, 3, 4, 5)]:
        given = executor.run(program, {"x": normal(*shape)}, fetched)
        for array, expected in zip(given, results(rt.to_tensor(normal(*shape))), strict=True):
            np.testing.assert_allclose(array, expected.numpy(), atol=1e-12, strict=True)


@pytest.mark.parametrize(
    ("shape", "change", "error"),
    [
        ((1, 2, 5), {}, ValueError),
        ((1, 3, 2), {}, ValueError),
        ((1, 3, 5, 5), {}, ValueError),
        ((1, 9, 5), {"groups": 3}, ValueError),
        ((1, 3, 5), {"stride": (0,)}, TypeError),
        ((1, 3, 5), {"padding": ((-1, 0),)}, TypeError),
        ((1, 3, 5), {"dilation": (1, 1)}, TypeError),
    ],
)
def test_the_type_rule_of_conv_refuses(shape, change, error):
    with static.program_guard(static.Program()), pytest.raises(error):
        ops.conv(static.data("x", shape), static.data("weight", (4, 3, 3)), **{**PLAIN, **change})


def test_max_pool_finds_the_first_maximum_or_nan():
    x = np.round(normal(2, 3, 6, 5))
    x[0, 0], x[1, 1, 2:4, 2] = -np.inf, np.nan
    patches = windows(x, **POOL, dilation=(1, 1), fill=-np.inf)
    places = windows(np.arange(x.size).reshape(x.shape), **POOL, dilation=(1, 1), fill=-1)
    np.testing.assert_array_equal(ops.max_pool(x, **POOL), patches.max(-1), strict=True)
    first = np.where(places < 0, -np.inf, np.maximum(patches, -1e9)).argmax(-1)
    expected = np.take_along_axis(places, first[..., None], -1)[..., 0]
    np.testing.assert_array_equal(ops.max_pool_argmax(x, **POOL), expected, strict=True)


def test_max_pool_has_gradients():
    check_gradients(lambda x: ops.max_pool(x, **POOL), normal(2, 2, 6, 5))
