"""Eager torch, with its fused operators wherever it has one."""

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
