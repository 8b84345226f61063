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
