"""Whole training steps in float32: forward, backward and optimizer."""

import functools
import importlib
from collections.abc import Iterator
from typing import Any

import numpy as np

from benchmarks.groups.training.problems import PROBLEMS, Problem
from benchmarks.harness import Case, Runner

# For each engine, its module and what its `training_step` takes after the problem.
ENGINES = {
    "torch": ("with_torch", False),
    "torch-compiled": ("with_torch", True),
    "jax": ("with_jax",),
    "dy2st": ("with_dy2st", "native"),
    "dy2st-numpy": ("with_dy2st", "numpy"),
    "dy2st-eager": ("with_dy2st", None),
}


def runner(problem: Problem, module: Any, *options: Any) -> Runner:
    step, parameters = importlib.import_module(f"{__name__}.{module}").training_step(problem, *options)

    def answer(loss: Any) -> list[Any]:
        """The first loss, how far each parameter moved, and the second loss."""
        moves = zip(parameters(), problem.arrays()[0], strict=True)
        return [loss, *(np.linalg.norm(np.asarray(new) - old) for new, old in moves), step()]

    return Runner(step, answer=answer)


def cases() -> Iterator[Case]:
    for (name, size), problem in PROBLEMS.items():
        engines = {engine: functools.partial(runner, problem, *how) for engine, how in ENGINES.items()}
        yield Case(name, size, engines, tolerance=2e-3)
