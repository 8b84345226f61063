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
