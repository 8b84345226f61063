"""torch, with its fused operators wherever it has one."""

import torch
from torch.nn import functional


def gelu(x):
    return functional.gelu(x, approximate="tanh")


def gated_swish(x, gate):
    return x * functional.silu(gate)


def softmax(x):
    return torch.softmax(x, -1)


def layer_norm(x, scale, shift):
    return functional.layer_norm(x, scale.shape, scale, shift)


def standardise_columns(x):
    return functional.batch_norm(x, None, None, training=True, eps=1e-30)


def mean_squared_error(x, y):
    return functional.mse_loss(x, y)


def haversine(latitude, longitude):
    half_chord = ((latitude - 0.7) / 2).sin() ** 2 + latitude.cos() * 0.76 * (longitude / 2).sin() ** 2
    return 2 * 6371 * half_chord.sqrt().asin()


def linear_relu(x, weight, bias):
    return torch.addmm(bias, x, weight).relu_()


def attention(queries, keys, values):
    return functional.scaled_dot_product_attention(queries[None], keys[None], values[None])[0]


def mish(x):
    return functional.mish(x)


def elu(x):
    return functional.elu(x)


def cross_entropy(logits, labels):
    return functional.cross_entropy(logits, labels)


def column_logsumexp(x):
    return torch.logsumexp(x, 0)


def channel_softmax(x):
    return torch.softmax(x, 1)


def rms_norm(x, scale):
    return functional.rms_norm(x, scale.shape, scale, eps=1e-6)


def batch_norm(x, scale, shift):
    return functional.batch_norm(x, None, None, scale, shift, training=True)


def group_norm(x, scale, shift):
    return functional.group_norm(x, 8, scale, shift)


def column_statistics(x):
    return x.amin(0), x.amax(0), x.var(0)


def running_total(x):
    return x.cumsum(1)


def pairwise_distances(x, y):
    return torch.cdist(x, y)


def two_layer_network(x, w1, b1, w2, b2):
    return functional.linear(functional.linear(x, w1, b1).tanh_(), w2, b2)


def double_matmul(a, b):
    return a @ b


def batched_matmul(a, b):
    return a @ b.mT
