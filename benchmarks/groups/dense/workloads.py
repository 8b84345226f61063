import numpy as np

from benchmarks.suite import Suite

suite = Suite(__package__)

SINGLE = 1e-4


def normal(rng, *shapes):
    return [rng.normal(size=shape).astype(np.float32) for shape in shapes]


def one_array(rng, shape):
    return normal(rng, shape)


@suite.add(one_array, (1000, 1000), tolerance=SINGLE)
def gelu(x):
    return 0.5 * x * (1 + np.tanh(0.7978845608 * (x + 0.044715 * x * x * x)))


@suite.add(lambda rng, shape: normal(rng, shape, shape), (1000, 1000), tolerance=SINGLE)
def gated_swish(x, gate):
    return x * gate / (1 + np.exp(-gate))


@suite.add(one_array, (1000, 1000), (20000, 50), tolerance=SINGLE)
def softmax(x):
    exponentials = np.exp(x - x.max(axis=-1, keepdims=True))
    return exponentials / exponentials.sum(axis=-1, keepdims=True)


@suite.add(lambda rng, shape: normal(rng, shape, shape[1], shape[1]), (2048, 768), tolerance=SINGLE)
def layer_norm(x, scale, shift):
    mean = x.mean(axis=-1, keepdims=True)
    return (x - mean) / np.sqrt(x.var(axis=-1, keepdims=True) + 1e-5) * scale + shift


@suite.add(one_array, (4000, 500), tolerance=SINGLE)
def standardise_columns(x):
    return (x - x.mean(axis=0)) / x.std(axis=0)


@suite.add(lambda rng, n: tuple(rng.normal(size=(2, n))), 2000000)
def mean_squared_error(x, y):
    return ((x - y) ** 2).mean()


@suite.add(one_array, (2000, 1000), tolerance=SINGLE)
def row_argmax(x):
    return x.argmax(axis=1)


@suite.add(lambda rng, n: tuple(rng.uniform(-1, 1, (2, n))), 500000)
def haversine(latitude, longitude):
    half_chord = np.sin((latitude - 0.7) / 2) ** 2 + np.cos(latitude) * 0.76 * np.sin(longitude / 2) ** 2
    return 2 * 6371 * np.arcsin(np.sqrt(half_chord))


@suite.add(lambda rng, n: normal(rng, (n, n), (n, n)), 128, 1024, tolerance=SINGLE)
def matmul(a, b):
    return a @ b


def layer(rng, shape):
    width = shape[1]
    return normal(rng, shape, (width, width), width)


@suite.add(layer, (1, 2048), (256, 512), tolerance=SINGLE)
def linear_relu(x, weight, bias):
    return np.maximum(x @ weight + bias, 0)


@suite.add(lambda rng, shape: normal(rng, shape, shape, shape), (8, 256, 64), tolerance=SINGLE)
def attention(queries, keys, values):
    return softmax(queries @ keys.transpose(0, 2, 1) / queries.shape[-1] ** 0.5) @ values


def one_double_array(rng, shape):
    return [rng.normal(size=shape)]


@suite.add(one_array, (1500, 999), tolerance=SINGLE)
def mish(x):
    return x * np.tanh(np.log1p(np.exp(x)))


@suite.add(one_double_array, (30, 201, 167))
def elu(x):
    return np.where(x > 0, x, np.exp(x) - 1)


def classified(rng, shape):
    return *normal(rng, shape), rng.integers(shape[1], size=shape[0])


@suite.add(classified, (2048, 1003), tolerance=SINGLE)
def cross_entropy(logits, labels):
    shifted = logits - logits.max(axis=1, keepdims=True)
    log_probabilities = shifted - np.log(np.exp(shifted).sum(axis=1, keepdims=True))
    return -log_probabilities[np.arange(len(labels)), labels].mean()


@suite.add(one_double_array, (1500, 777))
def column_logsumexp(x):
    peak = np.max(x, axis=0)
    return peak + np.log(np.sum(np.exp(x - peak), axis=0))


@suite.add(one_array, (4, 21, 130, 130), tolerance=SINGLE, without=["numba"])
def channel_softmax(x):
    exponentials = np.exp(x - np.max(x, axis=1, keepdims=True))
    return exponentials / np.sum(exponentials, axis=1, keepdims=True)


@suite.add(lambda rng, shape: normal(rng, shape, shape[-1]), (8, 197, 1152), tolerance=SINGLE)
def rms_norm(x, scale):
    return x / np.sqrt(np.mean(x**2, axis=-1, keepdims=True) + 1e-6) * scale


def feature_maps(rng, shape):
    return normal(rng, shape, shape[1], shape[1])


@suite.add(feature_maps, (24, 48, 37, 37), tolerance=SINGLE, without=["numba"])
def batch_norm(x, scale, shift):
    mean = x.mean(axis=(0, 2, 3), keepdims=True)
    variance = x.var(axis=(0, 2, 3), keepdims=True)
    normalised = (x - mean) / np.sqrt(variance + 1e-5)
    return scale.reshape(1, -1, 1, 1) * normalised + shift.reshape(1, -1, 1, 1)


@suite.add(feature_maps, (6, 96, 56, 56), tolerance=SINGLE, without=["numba"])
def group_norm(x, scale, shift):
    batch, channels, height, width = x.shape
    groups = x.reshape(batch, 8, channels // 8, height, width)
    mean = groups.mean(axis=(2, 3, 4), keepdims=True)
    groups = (groups - mean) / np.sqrt(groups.var(axis=(2, 3, 4), keepdims=True) + 1e-5)
    return groups.reshape(x.shape) * scale[:, None, None] + shift[:, None, None]


@suite.add(one_double_array, (5000, 301), (200000, 7), without=["numba"])
def column_statistics(x):
    return x.min(axis=0), x.max(axis=0), x.var(axis=0, ddof=1)


@suite.add(one_double_array, (1000, 1501))
def running_total(x):
    return np.cumsum(x, axis=1)


def two_clouds(rng, shape):
    rows, columns, depth = shape
    return normal(rng, (rows, depth), (columns, depth))


@suite.add(two_clouds, (1300, 900, 50), tolerance=SINGLE)
def pairwise_distances(x, y):
    squares = np.sum(x**2, axis=1)[:, None] + np.sum(y**2, axis=1)[None, :] - 2 * x @ y.T
    return np.sqrt(np.maximum(squares, 0))


@suite.add(one_double_array, (20000, 60))
def covariance(x):
    centred = x - x.mean(axis=0)
    return centred.T @ centred / (len(x) - 1)


def two_layers(rng, shape):
    batch, inputs, hidden, outputs = shape
    x, first, second = normal(rng, (batch, inputs), (hidden, inputs), (outputs, hidden))
    return x, first / inputs**0.5, *normal(rng, hidden), second, *normal(rng, outputs)


@suite.add(two_layers, (300, 784, 500, 10), tolerance=SINGLE)
def two_layer_network(x, w1, b1, w2, b2):
    hidden = np.tanh(x @ w1.T + b1)
    return hidden @ w2.T + b2


def double_factors(rng, shape):
    rows, depth, columns = shape
    return rng.normal(size=(rows, depth)), rng.normal(size=(depth, columns))


@suite.add(double_factors, (700, 513, 900), (50000, 30, 20))
def double_matmul(a, b):
    return np.dot(a, b)


@suite.add(lambda rng, shape: normal(rng, shape, shape[1], shape[0]), (3001, 1203), tolerance=SINGLE)
def least_squares_gradient(a, x, b):
    return a.T @ (a @ x - b)


@suite.add(
    lambda rng, shape: normal(rng, shape, shape), (16, 12, 77, 40), tolerance=SINGLE, without=["numba"]
)
def batched_matmul(a, b):
    return np.einsum("bhid,bhjd->bhij", a, b)
