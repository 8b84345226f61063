"""Numba lacks most reductions along an axis, and widens float32 beside a Python float."""

import numpy as np
from numba import float32, njit


def gelu(x):
    inner = float32(0.7978845608) * (x + float32(0.044715) * x * x * x)
    return float32(0.5) * x * (float32(1) + np.tanh(inner))


def gated_swish(x, gate):
    return x * gate / (float32(1) + np.exp(-gate))


def softmax(x):
    result = np.empty_like(x)
    for i in range(len(x)):
        peak, total = x[i].max(), float32(0)
        for j in range(x.shape[1]):
            result[i, j] = np.exp(x[i, j] - peak)
            total += result[i, j]
        result[i] /= total
    return result


def layer_norm(x, scale, shift):
    result = np.empty_like(x)
    for i in range(len(x)):
        mean, deviation = float32(x[i].mean()), float32(np.sqrt(x[i].var() + 1e-5))
        for j in range(x.shape[1]):
            result[i, j] = (x[i, j] - mean) / deviation * scale[j] + shift[j]
    return result


def standardise_columns(x):
    centred = x - x.sum(axis=0) / float32(len(x))
    return centred / np.sqrt((centred * centred).sum(axis=0) / float32(len(x)))


_softmax = njit(softmax)


def attention(queries, keys, values):
    result = np.empty_like(values)
    for head in range(len(queries)):
        scores = queries[head] @ keys[head].T / float32(queries.shape[-1] ** 0.5)
        result[head] = _softmax(scores) @ values[head]
    return result


def cross_entropy(logits, labels):
    loss = 0.0
    for i in range(len(logits)):
        shifted = logits[i] - logits[i].max()
        loss += np.log(np.exp(shifted).sum()) - shifted[labels[i]]
    return loss / len(logits)


def column_logsumexp(x):
    peak, total = x[0].copy(), np.zeros(x.shape[1])
    for row in x:
        np.maximum(peak, row, peak)
    for row in x:
        total += np.exp(row - peak)
    return peak + np.log(total)


def rms_norm(x, scale):
    result = np.empty_like(x)
    for i, j in np.ndindex(x.shape[:2]):
        factor = float32(1 / np.sqrt(x[i, j] @ x[i, j] / len(scale) + 1e-6))
        for k in range(len(scale)):
            result[i, j, k] = x[i, j, k] * factor * scale[k]
    return result


def running_total(x):
    result = np.empty_like(x)
    for i in range(len(x)):
        total = 0.0
        for j in range(x.shape[1]):
            total += x[i, j]
            result[i, j] = total
    return result


def pairwise_distances(x, y):
    squares = (x * x).sum(axis=1)[:, None] + (y * y).sum(axis=1)[None, :] - float32(2) * x @ y.T
    return np.sqrt(np.maximum(squares, float32(0)))


def covariance(x):
    centred = x - x.sum(axis=0) / len(x)
    return centred.T @ centred / (len(x) - 1)
