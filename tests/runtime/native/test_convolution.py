"""Generated convolution and pooling against the primitives' NumPy kernels."""

import numpy as np
import pytest

from dy2st import InputSpec, to_static
from dy2st.runtime import ops
from dy2st.runtime.backends.native.entry import generate
from dy2st.runtime.backends.native.llvm import AARCH64, compile_object

# input shape, weight shape, stride, padding, dilation
CASES = {
    "same": ((2, 3, 9, 11), (5, 3, 3, 3), (1, 1), ((1, 1), (1, 1)), (1, 1)),
    "valid": ((9, 1, 28, 28), (8, 1, 5, 5), (1, 1), ((0, 0), (0, 0)), (1, 1)),
    "strided": ((1, 3, 37, 40), (70, 3, 7, 7), (2, 2), ((3, 3), (3, 3)), (1, 1)),
    "pointwise": ((2, 20, 7, 7), (30, 20, 1, 1), (1, 1), ((0, 0), (0, 0)), (1, 1)),
    "skipping": ((2, 60, 8, 9), (50, 60, 1, 1), (2, 2), ((0, 0), (0, 0)), (1, 1)),
    "grouped": ((3, 6, 10, 23), (4, 3, 2, 3), (1, 3), ((0, 2), (4, 1)), (3, 2)),
    "depthwise": ((2, 5, 12, 12), (5, 1, 6, 6), (6, 6), ((0, 0), (0, 0)), (1, 1)),
    "depthwise same": ((3, 5, 9, 21), (5, 1, 3, 3), (1, 1), ((1, 1), (1, 1)), (1, 1)),
    "depthwise strided": ((3, 2, 9, 41), (2, 1, 5, 3), (3, 2), ((2, 1), (1, 1)), (1, 2)),
    "padded pointwise": ((2, 3, 5, 6), (4, 3, 1, 1), (1, 2), ((1, 2), (3, 2)), (1, 1)),
    "line": ((2, 4, 100), (3, 4, 4), (1,), ((6, 0),), (2,)),
    "volume": ((2, 2, 5, 6, 7), (3, 2, 3, 2, 3), (2, 1, 1), ((1, 1), (0, 0), (2, 2)), (1, 1, 1)),
}


def assert_native_matches(function, *arrays, **options):
    static = to_static(function, full_graph=True, **options)
    for actual, expected in zip(static(*arrays), function(*arrays), strict=True):
        np.testing.assert_array_equal(actual, expected, strict=True)
    assert not static.entry_for(*arrays).executable.numpy_ops


def convolution_case(case, batch=None):
    """Small whole numbers, so that every order of summation is exact."""
    shape, weight_shape, stride, padding, dilation = CASES[case]
    shape = shape if batch is None else (batch, *shape[1:])
    rng, dtype = np.random.default_rng(0), np.dtype("d" if case == "line" else "f")
    attrs = {
        "stride": stride,
        "padding": padding,
        "dilation": dilation,
        "groups": shape[1] // weight_shape[1],
    }
    x, weight = (rng.integers(-5, 6, size).astype(dtype) for size in (shape, weight_shape))
    grad = rng.integers(-5, 6, ops.conv(x, weight, **attrs).shape).astype(dtype)

    def all_three(x, weight, grad):
        by_input = ops.conv_input_grad(grad, weight, shape=shape[2:], **attrs)
        by_weight = ops.conv_weight_grad(x, grad, window=weight_shape[2:], **attrs)
        return ops.conv(x, weight, **attrs), by_input, by_weight

    return all_three, x, weight, grad


@pytest.mark.parametrize("case", CASES)
def test_convolution_and_its_gradients(case):
    assert_native_matches(*convolution_case(case))


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("case", ["same", "depthwise same"])
@pytest.mark.parametrize("operand", range(3))
def test_an_infinity_spreads_no_further_than_it_should(case, operand):
    function, *arrays = convolution_case(case)
    arrays[operand].flat[[0, -1]] = np.inf
    assert_native_matches(function, *arrays)


@pytest.mark.parametrize("case", ["strided", "depthwise strided"])
def test_compiles_for_aarch64(case):
    function, *arrays = convolution_case(case)
    program = to_static(function, full_graph=True).entry_for(*arrays).executable.program
    assert compile_object(generate(program, AARCH64).module).startswith(b"\x7fELF")


@pytest.mark.parametrize("batch", [0, 11])
@pytest.mark.parametrize("case", ["grouped", "pointwise"])
def test_a_batch_known_only_at_run_time(case, batch):
    function, x, weight, grad = convolution_case(case, batch)
    shapes = (None, *x.shape[1:]), weight.shape, (None, *grad.shape[1:])
    assert_native_matches(
        function, x, weight, grad, input_spec=[InputSpec(shape, "float32") for shape in shapes]
    )


@pytest.mark.parametrize(
    ("shape", "window", "stride", "padding"),
    [
        ((2, 3, 8, 14), (2, 2), (2, 2), ((0, 0), (0, 0))),
        ((1, 4, 21, 39), (3, 3), (2, 2), ((1, 1), (1, 1))),
        ((2, 2, 50), (7,), (5,), ((3, 2),)),
        ((1, 2, 4, 5, 6), (2, 3, 2), (1, 1, 1), ((1, 0), (2, 2), (0, 1))),
    ],
)
def test_max_pool_with_ties_nan_and_infinity(shape, window, stride, padding):
    x = np.random.default_rng(0).choice(
        np.float32([-np.inf, -2, 1, np.nan]), shape, p=[0.7, 0.13, 0.12, 0.05]
    )
    attrs = {"window": window, "stride": stride, "padding": padding}
    assert_native_matches(lambda x: (ops.max_pool(x, **attrs), ops.max_pool_argmax(x, **attrs)), x)
