"""The training steps on dy2st's layers, eagerly or under `to_static`."""

from collections.abc import Callable
from typing import Any

import dy2st
import dy2st.runtime as rt
from benchmarks.groups.training.problems import DEEPEST, HEADS, MOMENTUM, RATE, TOLERANCE, Problem
from dy2st.runtime import nn, optimizer
from dy2st.runtime.nn import functional as F


def mlp(layers: list[nn.Layer], x: Any) -> Any:
    for layer in layers[:-1]:
        x = F.relu(layer(x))
    return x


def rnn(layers: list[nn.Layer], x: Any) -> Any:
    state = rt.tanh(layers[0](x[:, 0]))
    for time in range(1, x.shape[1]):
        state = rt.tanh(layers[0](x[:, time]) + layers[1](state))
    return state


def gru(layers: list[nn.Layer], x: Any) -> Any:
    state = rt.zeros((x.shape[0], layers[1].weight.shape[1]), dtype=x.dtype)
    for time in range(x.shape[1]):
        given, kept = rt.split(layers[0](x[:, time]), 3, axis=1), rt.split(layers[1](state), 3, axis=1)
        reset, update = F.sigmoid(given[0] + kept[0]), F.sigmoid(given[1] + kept[1])
        state = (1 - update) * rt.tanh(given[2] + reset * kept[2]) + update * state
    return state


def transformer(layers: list[nn.Layer], x: Any) -> Any:
    first_norm, project, mix, second_norm, widen, narrow, _ = layers
    batch, length, width = x.shape
    heads = project(first_norm(x)).reshape(batch, length, 3, HEADS, width // HEADS).transpose(2, 0, 3, 1, 4)
    attended = F.scaled_dot_product_attention(heads[0], heads[1], heads[2])
    x = x + mix(attended.transpose(0, 2, 1, 3).reshape(x.shape))
    return (x + narrow(F.gelu(widen(second_norm(x))))).mean(axis=1)


def cnn(layers: list[nn.Layer], x: Any) -> Any:
    for layer in layers[:-1]:
        x = F.max_pool2d(F.relu(layer(x)), 2)
    return F.flatten(x)


def equilibrium(layers: list[nn.Layer], x: Any) -> Any:
    drive = layers[0](x)
    state = rt.tanh(drive)
    for _ in range(DEEPEST):
        previous, state = state, rt.tanh(drive + layers[1](state))
        if abs(state - previous).max() < TOLERANCE:
            break
    return state


MODELS = {model.__name__: model for model in (mlp, rnn, gru, transformer, cnn, equilibrium)}


def _layer(weight: Any, bias: Any) -> nn.Layer:
    attrs = {"weight_attr": weight, "bias_attr": bias}
    if weight.ndim == 1:
        return nn.LayerNorm(len(weight), **attrs)
    if weight.ndim == 2:
        return nn.Linear(weight.shape[1], len(weight), **attrs)
    return nn.Conv2D(weight.shape[1], len(weight), weight.shape[2:], padding=1, **attrs)


def training_step(problem: Problem, backend: str | None) -> tuple[Callable[[], Any], Callable[[], Any]]:
    arrays, *batch = problem.arrays()
    layers = [_layer(*pair) for pair in zip(arrays[::2], arrays[1::2], strict=True)]
    parameters = nn.LayerList(layers).parameters()
    features = MODELS[problem.model]
    if problem.optimizer == "momentum":
        opt: optimizer.Optimizer = optimizer.Momentum(RATE, MOMENTUM, parameters)
    else:
        opt = {"sgd": optimizer.SGD, "adam": optimizer.Adam}[problem.optimizer](RATE, parameters=parameters)

    def step(x: rt.Tensor, labels: rt.Tensor) -> Any:
        loss = F.cross_entropy(layers[-1](features(layers, x)), labels)
        loss.backward()
        opt.step()
        opt.clear_grad()
        return loss

    run = dy2st.to_static(step, backend=backend, full_graph=True) if backend else step
    x, labels = map(rt.to_tensor, batch)
    return lambda: run(x, labels), lambda: [parameter.numpy() for parameter in parameters]
