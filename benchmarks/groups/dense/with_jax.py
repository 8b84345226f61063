"""The workloads that are missing here use only operators and methods, which JAX runs as they stand."""

import jax
import jax.numpy as jnp


def gelu(x):
    return jax.nn.gelu(x)


def gated_swish(x, gate):
    return x * jax.nn.silu(gate)


def softmax(x):
    return jax.nn.softmax(x)


def layer_norm(x, scale, shift):
    return jax.nn.standardize(x, epsilon=1e-5) * scale + shift


def haversine(latitude, longitude):
    half_chord = jnp.sin((latitude - 0.7) / 2) ** 2 + jnp.cos(latitude) * 0.76 * jnp.sin(longitude / 2) ** 2
    return 2 * 6371 * jnp.arcsin(jnp.sqrt(half_chord))


def linear_relu(x, weight, bias):
    return jax.nn.relu(x @ weight + bias)


def attention(queries, keys, values):
    return jax.nn.softmax(queries @ keys.mT / queries.shape[-1] ** 0.5) @ values


def mish(x):
    return jax.nn.mish(x)


def elu(x):
    return jax.nn.elu(x)


def cross_entropy(logits, labels):
    return -jnp.take_along_axis(jax.nn.log_softmax(logits), labels[:, None], axis=1).mean()


def column_logsumexp(x):
    return jax.nn.logsumexp(x, axis=0)


def channel_softmax(x):
    return jax.nn.softmax(x, axis=1)


def rms_norm(x, scale):
    return x * jax.lax.rsqrt(jnp.mean(x**2, axis=-1, keepdims=True) + 1e-6) * scale


def batch_norm(x, scale, shift):
    return jax.nn.standardize(x, (0, 2, 3), epsilon=1e-5) * scale[:, None, None] + shift[:, None, None]


def group_norm(x, scale, shift):
    groups = jax.nn.standardize(x.reshape(len(x), 8, -1), epsilon=1e-5)
    return groups.reshape(x.shape) * scale[:, None, None] + shift[:, None, None]


def running_total(x):
    return jnp.cumsum(x, axis=1)


def pairwise_distances(x, y):
    return jnp.sqrt(jax.nn.relu((x**2).sum(axis=1)[:, None] + (y**2).sum(axis=1) - 2 * x @ y.T))


def two_layer_network(x, w1, b1, w2, b2):
    return jnp.tanh(x @ w1.T + b1) @ w2.T + b2


def double_matmul(a, b):
    return a @ b


def batched_matmul(a, b):
    return a @ b.mT
