"""The training steps on dy2st's layers, eagerly or under `to_static`."""

from collections.abc import Callable
from typing import Any

import dy2st
import dy2st.runtime as rt
from benchmarks.groups.training.problems import DEEPEST, MOMENTUM, RATE, TOLERANCE, Problem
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


def _layer(weight: Any, bias: Any) -> nn.Layer:
    attrs = {"weight_attr": weight, "bias_attr": bias}
    if weight.ndim == 2:
        return nn.Linear(weight.shape[1], len(weight), **attrs)
    return nn.Conv2D(weight.shape[1], len(weight), weight.shape[2:], padding=1, **attrs)


def training_step(problem: Problem, backend: str | None) -> tuple[Callable[[], Any], Callable[[], Any]]:
    arrays, *batch = problem.arrays()
    layers = [_layer(*pair) for pair in zip(arrays[::2], arrays[1::2], strict=True)]
    parameters = nn.LayerList(layers).parameters()
    features = {"mlp": mlp, "rnn": rnn, "cnn": cnn, "equilibrium": equilibrium}[problem.model]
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
