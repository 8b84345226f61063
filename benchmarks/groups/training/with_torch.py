"""The training steps in torch, with its fused optimizers.

Compiled, the loss and its gradient are one graph each. A loop that depends on the data compiles its trip.
"""

import functools
from collections.abc import Callable
from typing import Any

import torch
from torch import nn
from torch.nn import functional

from benchmarks import torch_peer
from benchmarks.groups.training.problems import DEEPEST, HEADS, MOMENTUM, RATE, TOLERANCE, Problem


def _mlp(layers: list[nn.Module], x: torch.Tensor) -> torch.Tensor:
    for layer in layers:
        x = layer(x).relu()
    return x


def _rnn(layers: list[nn.Module], x: torch.Tensor) -> torch.Tensor:
    first, *rest = x.unbind(1)
    state = layers[0](first).tanh()
    for inputs in rest:
        state = (layers[0](inputs) + layers[1](state)).tanh()
    return state


def _gru(layers: list[Any], x: torch.Tensor) -> torch.Tensor:
    given, kept = layers
    state = x.new_zeros(len(x), kept.in_features)
    for inputs in x.unbind(1):
        state = torch.gru_cell(inputs, state, given.weight, kept.weight, given.bias, kept.bias)
    return state


def _transformer(layers: list[nn.Module], x: torch.Tensor) -> torch.Tensor:
    first_norm, project, mix, second_norm, widen, narrow = layers
    heads = project(first_norm(x)).unflatten(2, (3, HEADS, -1)).permute(2, 0, 3, 1, 4)
    x = x + mix(functional.scaled_dot_product_attention(*heads).transpose(1, 2).flatten(2))
    return (x + narrow(functional.gelu(widen(second_norm(x))))).mean(1)


def _cnn(layers: list[nn.Module], x: torch.Tensor) -> torch.Tensor:
    for layer in layers:
        x = functional.max_pool2d(layer(x).relu(), 2)
    return x.flatten(1)


def _equilibrium(loop: torch_peer.Loop, layers: list[nn.Module], x: torch.Tensor) -> torch.Tensor:
    drive = layers[0](x)

    def trip(before: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        state = (drive + layers[1](before)).tanh()
        return (state - before).abs().max() < TOLERANCE, state

    return loop.until(trip, drive.tanh(), limit=DEEPEST)[0]


STRAIGHT_MODELS = {"mlp": _mlp, "rnn": _rnn, "gru": _gru, "transformer": _transformer, "cnn": _cnn}


def _layer(outputs: int, inputs: int | None = None, *window: int) -> nn.Module:
    if inputs is None:
        return nn.LayerNorm(outputs)
    return nn.Conv2d(inputs, outputs, window, padding=1) if window else nn.Linear(inputs, outputs)


def training_step(problem: Problem, compiled: bool) -> tuple[Callable[[], Any], Callable[[], Any]]:
    arrays, *batch = problem.arrays()
    x, labels = map(torch.tensor, batch)
    layers = nn.ModuleList(_layer(*shape) for shape in problem.layers)
    layers.load_state_dict(dict(zip(layers.state_dict(), map(torch.tensor, arrays), strict=True)))
    if problem.optimizer == "adam":
        opt: torch.optim.Optimizer = torch.optim.Adam(layers.parameters(), RATE, fused=True)
    else:
        momentum = MOMENTUM if problem.optimizer == "momentum" else 0
        opt = torch.optim.SGD(layers.parameters(), RATE, momentum, fused=True)
    *hidden, head = layers

    def loss_of(x: torch.Tensor, labels: torch.Tensor) -> torch.Tensor:
        return functional.cross_entropy(head(features(hidden, x)), labels)

    if problem.model in STRAIGHT_MODELS:
        features = STRAIGHT_MODELS[problem.model]
        forward = torch_peer.compiled(loss_of) if compiled else loss_of
    else:
        features = functools.partial(_equilibrium, torch_peer.Loop(compile_trips=compiled))
        forward = loss_of

    def step() -> torch.Tensor:
        loss = forward(x, labels)
        loss.backward()
        opt.step()
        opt.zero_grad()
        return loss.detach()

    return step, lambda: list(layers.state_dict().values())
