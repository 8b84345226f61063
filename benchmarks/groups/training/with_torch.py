"""The training steps in eager torch, with its fused optimizers."""

from collections.abc import Callable
from typing import Any

import torch
from torch.nn import functional

from benchmarks.groups.training.problems import DEEPEST, MOMENTUM, RATE, TOLERANCE, Problem


def _features(model: str, layers: torch.nn.ModuleList, x: torch.Tensor) -> torch.Tensor:
    first, second, *_ = hidden = list(layers)
    if model == "rnn":
        steps = iter(x.unbind(1))
        state = first(next(steps)).tanh()
        for inputs in steps:
            state = (first(inputs) + second(state)).tanh()
        return state
    if model == "equilibrium":
        drive = first(x)
        state = drive.tanh()
        for _ in range(DEEPEST):
            before, state = state, (drive + second(state)).tanh()
            if torch.max(torch.abs(state - before)) < TOLERANCE:
                break
        return state
    for layer in hidden[:-1]:
        x = functional.max_pool2d(layer(x).relu(), 2) if model == "cnn" else layer(x).relu()
    return x.flatten(1)


def training_step(problem: Problem) -> tuple[Callable[[], Any], Callable[[], Any]]:
    arrays, *batch = problem.arrays()
    x, labels = map(torch.tensor, batch)
    layers = torch.nn.ModuleList(
        torch.nn.Conv2d(inputs, outputs, window, padding=1) if window else torch.nn.Linear(inputs, outputs)
        for outputs, inputs, *window in problem.layers
    )
    layers.load_state_dict(dict(zip(layers.state_dict(), map(torch.tensor, arrays), strict=True)))
    if problem.optimizer == "adam":
        opt: torch.optim.Optimizer = torch.optim.Adam(layers.parameters(), RATE, fused=True)
    else:
        momentum = MOMENTUM if problem.optimizer == "momentum" else 0
        opt = torch.optim.SGD(layers.parameters(), RATE, momentum, fused=True)

    def step() -> torch.Tensor:
        loss = functional.cross_entropy(layers[-1](_features(problem.model, layers, x)), labels)
        loss.backward()
        opt.step()
        opt.zero_grad()
        return loss.detach()

    return step, lambda: list(layers.state_dict().values())
