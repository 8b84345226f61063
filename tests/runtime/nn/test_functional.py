import numpy as np
import pytest
from scipy import special

import dy2st.runtime as rt
from dy2st.runtime import static
from dy2st.runtime.nn import functional as F
from tests.runtime.nn.oracles import check_gradients, convolve, normal, windows

LABELS = np.array([2, 0, 1, 2])
WEIGHTS = np.array([0.5, 2.0, 1.0])
SHARES = special.softmax(normal(4, 3, seed=5), axis=1)
MASK = np.array([[True, False, True], [False, True, True], [True, True, True]])


def standardized(x, axes):
    return (x - x.mean(axes, keepdims=True)) / np.sqrt(x.var(axes, keepdims=True) + 1e-5)


def surprises(x):
    return -special.log_softmax(x, axis=1)[range(4), LABELS]


def attention(q, k, v, allowed):
    return special.softmax(np.where(allowed, q @ k.mT / np.sqrt(q.shape[-1]), -np.inf), axis=-1) @ v


def bernoulli_loss(x, y):
    return -np.mean(y * np.log(special.expit(x)) + (1 - y) * np.log(special.expit(-x)))


def pooled(x, padding, fill):
    return windows(x, (3, 3), (2, 2), padding, (1, 1), fill)


def binned(x, reduce):
    return np.stack([reduce(x[..., a:b], -1) for a, b in [(0, 3), (2, 5), (4, 7)]], -1)


ROWS, IMAGES = [(4, 3)], [(2, 4, 6, 6)]
# name: (ours, the formula, the shapes of the inputs)
CASES = {
    "relu": (F.relu, lambda x: np.maximum(x, 0), ROWS),
    "relu6": (lambda x: F.relu6(5 * x), lambda x: np.clip(5 * x, 0, 6), ROWS),
    "leaky_relu": (F.leaky_relu, lambda x: np.maximum(x, 0.01 * x), ROWS),
    "elu": (F.elu, lambda x: np.where(x > 0, x, np.exp(x) - 1), ROWS),
    "sigmoid": (F.sigmoid, special.expit, ROWS),
    "log_sigmoid": (F.log_sigmoid, special.log_expit, ROWS),
    "silu": (F.silu, lambda x: x * special.expit(x), ROWS),
    "mish": (F.mish, lambda x: x * np.tanh(np.logaddexp(x, 0)), ROWS),
    "hardswish": (F.hardswish, lambda x: x * np.clip(x / 6 + 0.5, 0, 1), ROWS),
    "gelu": (F.gelu, lambda x: x * special.ndtr(x), ROWS),
    "gelu_tanh": (
        lambda x: F.gelu(x, approximate=True),
        lambda x: x * special.expit(np.sqrt(8 / np.pi) * (x + 0.044715 * x**3)),
        ROWS,
    ),
    "softmax": (lambda x: F.softmax(x, 0), lambda x: special.softmax(x, 0), ROWS),
    "log_softmax": (F.log_softmax, lambda x: special.log_softmax(x, -1), ROWS),
    "linear": (F.linear, lambda x, w, b: x @ w.T + b, [(2, 3, 4), (5, 4), (5,)]),
    "linear_of_vector": (F.linear, lambda x, w: w @ x, [(4,), (5, 4)]),
    "embedding": (lambda w: F.embedding(LABELS, w, 0), lambda w: w[LABELS] * (LABELS != 0)[:, None], ROWS),
    "flatten": (F.flatten, lambda x: x.reshape(2, -1), IMAGES),
    "masked_attention": (
        lambda q, k, v: F.scaled_dot_product_attention(q, k, v, MASK),
        lambda q, k, v: attention(q, k, v, MASK),
        [(2, 3, 4), (1, 3, 4), (2, 3, 5)],
    ),
    "cached_causal_attention": (
        lambda q, k, v: F.scaled_dot_product_attention(q, k, v, is_causal=True),
        lambda q, k, v: attention(q, k, v, np.tri(2, 5, 3, dtype=bool)),
        [(2, 2, 4), (2, 5, 4), (2, 5, 3)],
    ),
    "layer_norm": (
        lambda x, w, b: F.layer_norm(x, 3, w, b),
        lambda x, w, b: standardized(x, -1) * w + b,
        [(4, 3), (3,), (3,)],
    ),
    "rms_norm": (lambda x: F.rms_norm(x, 3), lambda x: x / np.sqrt((x * x).mean(1)[:, None] + 1e-6), ROWS),
    "batch_norm": (
        lambda x, w: F.batch_norm(x, None, None, w),
        lambda x, w: standardized(x, (0, 2, 3)) * w[:, None, None],
        [*IMAGES, (4,)],
    ),
    "group_norm": (
        lambda x: F.group_norm(x, 2),
        lambda x: standardized(x.reshape(2, 2, -1), -1).reshape(x.shape),
        IMAGES,
    ),
    "normalize": (F.normalize, lambda x: x / np.linalg.norm(x, axis=1, keepdims=True), ROWS),
    "conv2d_same": (
        lambda x, w, b: F.conv2d(x, w, b, 2, "same"),
        lambda x, w, b: convolve(x, w, (2, 2), [(0, 1), (0, 0)], (1, 1), 1) + b[:, None, None],
        [*IMAGES, (3, 4, 3, 2), (3,)],
    ),
    "conv1d_transpose": (
        lambda x, w: F.conv1d_transpose(x, w, stride=2),
        lambda x, w: np.einsum("ncl,cok->nolk", x, w).reshape(2, 4, 10),
        [(2, 3, 5), (3, 4, 2)],
    ),
    "max_pool_ceil": (
        lambda x: F.max_pool2d(x, 3, 2, ceil_mode=True),
        lambda x: pooled(x, [(0, 1)] * 2, -np.inf).max(-1),
        IMAGES,
    ),
    "avg_pool": (
        lambda x: F.avg_pool2d(x, 3, 2, 1),
        lambda x: np.nanmean(pooled(x, [(1, 1)] * 2, np.nan), -1),
        IMAGES,
    ),
    "avg_pool_with_zeros": (
        lambda x: F.avg_pool2d(x, 3, 2, 1, exclusive=False),
        lambda x: pooled(x, [(1, 1)] * 2, 0).mean(-1),
        IMAGES,
    ),
    "global_pool": (lambda x: F.adaptive_avg_pool2d(x, 1), lambda x: x.mean((2, 3), keepdims=True), IMAGES),
    "adaptive_avg": (lambda x: F.adaptive_avg_pool1d(x, 3), lambda x: binned(x, np.mean), [(2, 2, 7)]),
    "adaptive_max": (lambda x: F.adaptive_max_pool1d(x, 3), lambda x: binned(x, np.max), [(2, 2, 7)]),
    "cross_entropy": (lambda x: F.cross_entropy(x, LABELS), lambda x: surprises(x).mean(), ROWS),
    "cross_entropy_column": (
        lambda x: F.cross_entropy(x, LABELS[:, None], "none"),
        lambda x: surprises(x)[:, None],
        ROWS,
    ),
    "cross_entropy_of_probabilities": (
        lambda x: F.cross_entropy(F.softmax(x), LABELS, "sum", use_softmax=False),
        lambda x: surprises(x).sum(),
        ROWS,
    ),
    "cross_entropy_weighted": (
        lambda x: F.cross_entropy(x, LABELS, weight=WEIGHTS, ignore_index=1),
        lambda x: np.average(surprises(x), weights=WEIGHTS[LABELS] * (LABELS != 1)),
        ROWS,
    ),
    "cross_entropy_smoothed": (
        lambda x: F.cross_entropy(x, LABELS, label_smoothing=0.2),
        lambda x: 0.8 * surprises(x).mean() - 0.2 * special.log_softmax(x, 1).mean(),
        ROWS,
    ),
    "cross_entropy_soft": (
        lambda x: F.cross_entropy(x, SHARES.astype(x.dtype)),
        lambda x: -(SHARES * special.log_softmax(x, 1)).sum(1).mean(),
        ROWS,
    ),
    "nll": (lambda x: F.nll_loss(x, LABELS), lambda x: -x[range(4), LABELS].mean(), ROWS),
    "mse": (F.mse_loss, lambda x, y: ((x - y) ** 2).mean(), ROWS * 2),
    "l1": (F.l1_loss, lambda x, y: abs(x - y).mean(), ROWS * 2),
    "huber": (F.smooth_l1_loss, lambda x, y: special.huber(1, x - y).mean(), ROWS * 2),
    "bce": (
        lambda x: F.binary_cross_entropy(F.sigmoid(x), SHARES.astype(x.dtype)),
        lambda x: bernoulli_loss(x, SHARES),
        ROWS,
    ),
    "bce_with_logits": (F.binary_cross_entropy_with_logits, bernoulli_loss, ROWS * 2),
    "kl_div": (
        lambda x: F.kl_div(x, SHARES.astype(x.dtype)),
        lambda x: special.rel_entr(SHARES, np.exp(x)).mean(),
        ROWS,
    ),
}


@pytest.fixture(params=CASES)
def case(request):
    function, formula, shapes = CASES[request.param]
    return function, formula, [normal(*shape, seed=seed) for seed, shape in enumerate(shapes)]


def test_values_match_the_formula(case):
    function, formula, arrays = case
    np.testing.assert_allclose(function(*arrays).numpy(), formula(*arrays), atol=1e-12, strict=True)


def test_float32_stays_float32(case):
    function, _, arrays = case
    assert function(*(array.astype(np.float32) for array in arrays)).dtype == np.float32


def test_gradients_match_finite_differences(case):
    function, _, arrays = case
    check_gradients(function, *arrays)


@pytest.mark.parametrize("backend", ["numpy", "native"])
def test_a_program_with_any_batch_size_gives_the_eager_values_and_gradients(case, backend):
    function, _, arrays = case

    def results(tensors):
        for tensor in tensors:
            tensor.stop_gradient = False
        out = function(*tensors)
        return [out, *rt.grad((out * out).sum(), tensors)]

    with static.program_guard(static.Program()) as program:
        shapes = [(None, *arrays[0].shape[1:]), *(array.shape for array in arrays[1:])]
        fetched = results([static.data(str(k), shape, "float64") for k, shape in enumerate(shapes)])
    given = static.Executor(backend).run(program, {str(k): x for k, x in enumerate(arrays)}, fetched)
    for array, expected in zip(given, results(list(map(rt.to_tensor, arrays))), strict=True):
        np.testing.assert_allclose(array, expected.numpy(), atol=1e-11, strict=True)


@pytest.mark.parametrize("function", [F.sigmoid, F.softplus, F.silu, F.elu, F.mish, F.softmax, F.log_softmax])
def test_large_inputs_overflow_nothing(function):
    x = rt.to_tensor([-1e4, -90.0, 0.0, 90.0, 1e4], stop_gradient=False)
    with np.errstate(over="raise", invalid="raise"):
        out = function(x)
    assert np.isfinite(out.numpy()).all() and np.isfinite(rt.grad(out.sum(), x)[0].numpy()).all()


def test_sigmoid_is_accurate_in_both_tails():
    x = np.array([-np.inf, -80, -20, 20, 80, np.inf], np.float32)
    np.testing.assert_allclose(F.sigmoid(x).numpy(), special.expit(x), rtol=3e-7)


def test_relu_keeps_nan_and_blocks_an_infinite_gradient():
    x = rt.to_tensor([np.nan, -1.0, 0.0, 4.0], stop_gradient=False)
    np.testing.assert_array_equal(F.relu(x).numpy(), [np.nan, 0, 0, 4])
    np.testing.assert_array_equal(rt.grad(rt.sqrt(F.relu(x)).sum(), x)[0].numpy(), [np.nan, 0, 0, 0.25])


@pytest.mark.parametrize("use_softmax", [True, False])
def test_an_impossible_class_that_is_not_the_label_does_no_harm(use_softmax):
    x = rt.to_tensor([[-np.inf, 1.0, 1.0] if use_softmax else [0.0, 0.5, 0.5]], stop_gradient=False)
    loss = F.cross_entropy(x, [1], use_softmax=use_softmax)
    assert loss.item() == pytest.approx(np.log(2))
    assert np.isfinite(rt.grad(loss, x)[0].numpy()).all()


def test_dropout_drops_its_share_and_keeps_the_mean():
    rt.seed(0)
    out = F.dropout(np.ones((200, 100), np.float32), 0.25).numpy()
    assert set(np.unique(out)) == {0, np.float32(4 / 3)} and abs(out.mean() - 1) < 0.02
    rows = F.dropout(np.ones((50, 4)), axis=0).numpy()
    assert (rows == rows[:, :1]).all() and 0 < rows.mean() < 2
    assert not F.dropout(np.ones(9), 1.0).any() and F.dropout(np.ones(9), training=False).all()


@pytest.mark.parametrize(
    ("call", "error"),
    [
        (lambda x: F.cross_entropy(x, [0, 1, 2, 3]), IndexError),
        (lambda x: F.cross_entropy(x, [0, 1, 2, -1]), IndexError),
        (lambda x: F.cross_entropy(x, [0]), ValueError),
        (lambda x: F.cross_entropy(x, LABELS, "average"), ValueError),
        (lambda x: F.embedding([-1], x), IndexError),
        (lambda x: F.embedding([0.5], x), TypeError),
        (lambda x: F.mse_loss(x[:, :1], x[:, 0]), ValueError),
        (lambda x: F.binary_cross_entropy(x, x), ValueError),
        (lambda x: F.linear(x, x.T), ValueError),
        (lambda x: F.layer_norm(x, 4), ValueError),
        (lambda x: F.batch_norm(x, None, None, np.ones(1)), ValueError),
        (lambda x: F.conv2d(x, x), ValueError),
        (lambda x: F.max_pool1d(x[None], 4), ValueError),
        (lambda x: F.dropout(x, 1.5), ValueError),
    ],
)
def test_bad_input_is_refused(call, error):
    with pytest.raises(error):
        call(normal(4, 3))


@pytest.mark.parametrize("dtype", ["float16", "float32", "float64", "int8"])
def test_relu_keeps_nan_and_gives_no_negative_zero(dtype):
    x = np.array([-0.0, 0.0, -2.0, 3.0, *([] if dtype == "int8" else [np.nan, np.inf])] * 9).astype(dtype)
    for part in x, x[0]:
        assert F.relu(rt.to_tensor(part)).numpy().tobytes() == np.where(part <= 0, 0, part).tobytes()
