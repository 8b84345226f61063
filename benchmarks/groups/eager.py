"""Eager Tensors beside torch's: the overhead of single ops on 16 x 16 inputs that need gradients."""

import functools
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from benchmarks.harness import Case, Runner

# (the top-level namespace, its `functional`, x, y) -> a Tensor
OPS: dict[str, Callable[[Any, Any, Any, Any], Any]] = {
    "add": lambda xp, F, x, y: x + y,
    "scale": lambda xp, F, x, y: x * 2.0,
    "matmul": lambda xp, F, x, y: x @ y,
    "tanh": lambda xp, F, x, y: xp.tanh(x),
    "sum": lambda xp, F, x, y: x.sum(),
    "row": lambda xp, F, x, y: x[3],
    "relu": lambda xp, F, x, y: F.relu(x),
    "linear": lambda xp, F, x, y: F.linear(x, y),
    "softmax": lambda xp, F, x, y: F.softmax(x, -1),
}


def _op_runner(engine: str, name: str, backward: bool) -> Runner:
    arrays = np.random.default_rng(0).standard_normal((2, 16, 16), np.float32)
    if engine == "torch":
        import torch as xp

        x, y = (xp.tensor(array, requires_grad=True) for array in arrays)
    else:
        import dy2st.runtime as xp

        x, y = (xp.to_tensor(array, stop_gradient=False) for array in arrays)
    forward = functools.partial(OPS[name], xp, xp.nn.functional, x, y)
    if not backward:
        return Runner(forward, answer=lambda out: out.detach().numpy())
    seed = forward().detach()
    return Runner(lambda: forward().backward(seed), answer=lambda _: x.grad.numpy())


def cases() -> Iterator[Case]:
    for backward in (False, True):
        for name in OPS:
            engines = {e: functools.partial(_op_runner, e, name, backward) for e in ("torch", "dy2st")}
            yield Case(name, "and backward" if backward else "forward", engines, tolerance=1e-4)
