"""Generated convolution and pooling against the primitives' NumPy kernels."""

import ctypes

import numpy as np
import pytest

from dy2st.runtime import ops
from dy2st.runtime.backends.native.kernels.convolution import (
    Convolution,
    convolve,
    input_gradient,
    weight_gradient,
)
from dy2st.runtime.backends.native.kernels.pooling import max_pool
from dy2st.runtime.backends.native.llvm import PTR, Builder, Type, load

# input shape, weight shape, stride, padding, dilation
CASES = {
    "same": ((2, 3, 9, 11), (5, 3, 3, 3), (1, 1), ((1, 1), (1, 1)), (1, 1)),
    "valid": ((9, 1, 28, 28), (8, 1, 5, 5), (1, 1), ((0, 0), (0, 0)), (1, 1)),
    "strided": ((1, 3, 37, 40), (70, 3, 7, 7), (2, 2), ((3, 3), (3, 3)), (1, 1)),
    "pointwise": ((2, 20, 7, 7), (30, 20, 1, 1), (1, 1), ((0, 0), (0, 0)), (1, 1)),
    "skipping": ((2, 60, 8, 9), (50, 60, 1, 1), (2, 2), ((0, 0), (0, 0)), (1, 1)),
    "grouped": ((3, 6, 10, 23), (4, 3, 2, 3), (1, 3), ((0, 2), (4, 1)), (3, 2)),
    "depthwise": ((2, 5, 12, 12), (5, 1, 6, 6), (6, 6), ((0, 0), (0, 0)), (1, 1)),
    "line": ((2, 4, 100), (3, 4, 4), (1,), ((6, 0),), (2,)),
    "volume": ((2, 2, 5, 6, 7), (3, 2, 3, 2, 3), (2, 1, 1), ((1, 1), (0, 0), (2, 2)), (1, 1, 1)),
}


def run(write, arrays, expected):
    b, out = Builder(), np.full_like(expected, 77, order="C")
    room = np.full(1 << 20, np.nan, arrays[0].dtype)
    b.define("main", None, [PTR] * (len(arrays) + 2), lambda *pointers: write(b, *pointers), export=True)
    library = load(b.module)
    function = ctypes.CFUNCTYPE(None, *[ctypes.c_void_p] * (len(arrays) + 2))(library.address("main"))
    function(*(array.ctypes.data for array in (*arrays, out, room)))
    np.testing.assert_array_equal(out, expected)


@pytest.mark.parametrize("case", CASES)
def test_convolution_and_its_gradients(case):
    shape, weight_shape, stride, padding, dilation = CASES[case]
    rng, dtype = np.random.default_rng(0), np.dtype("d" if case == "line" else "f")
    groups, window = shape[1] // weight_shape[1], weight_shape[2:]
    attrs = {"stride": stride, "padding": padding, "dilation": dilation, "groups": groups}
    x, weight = (rng.integers(-5, 6, size).astype(dtype) for size in (shape, weight_shape))
    y = ops.conv(x, weight, **attrs)
    grad = rng.integers(-5, 6, y.shape).astype(dtype)
    sizes = shape[0], groups, weight_shape[1], weight_shape[0] // groups, shape[2:], y.shape[2:]
    conv = Convolution(Type.of(dtype), *sizes, window, stride, [pair[0] for pair in padding], dilation)
    for kernel, arrays, expected in [
        (convolve, [x, weight], y),
        (input_gradient, [grad, weight], ops.conv_input_grad(grad, weight, shape=shape[2:], **attrs)),
        (weight_gradient, [x, grad], ops.conv_weight_grad(x, grad, window=window, **attrs)),
    ]:
        run(lambda b, *p, kernel=kernel: kernel(b, conv, *p[:3], lambda _: p[3]), arrays, expected)


@pytest.mark.parametrize("op", [ops.max_pool, ops.max_pool_argmax])
@pytest.mark.parametrize(
    ("shape", "window", "stride", "padding"),
    [
        ((2, 3, 8, 14), (2, 2), (2, 2), ((0, 0), (0, 0))),
        ((1, 4, 21, 39), (3, 3), (2, 2), ((1, 1), (1, 1))),
        ((2, 2, 50), (7,), (5,), ((3, 2),)),
        ((1, 2, 4, 5, 6), (2, 3, 2), (1, 1, 1), ((1, 0), (2, 2), (0, 1))),
    ],
)
def test_max_pool_with_ties_nan_and_infinity(op, shape, window, stride, padding):
    x = np.random.default_rng(0).choice(
        np.float32([-np.inf, -2, 1, np.nan]), shape, p=[0.7, 0.13, 0.12, 0.05]
    )
    expected = op(x, window=window, stride=stride, padding=padding)
    geometry = (
        shape[0] * shape[1],
        shape[2:],
        expected.shape[2:],
        window,
        stride,
        [pair[0] for pair in padding],
    )

    def write(b, source, out, _):
        max_pool(b, Type.of(x.dtype), *geometry, source, out, positions=op is ops.max_pool_argmax)

    run(write, [x], expected)
