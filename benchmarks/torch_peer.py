"""How the benchmarks use `torch.compile`. Inductor keeps its own disk cache, so only a first run is slow."""

import itertools
from collections.abc import Callable
from typing import Any

import torch

Function = Callable[..., Any]


def compiled(function: Function) -> Function:
    """Specialised to one case's shapes. It discards the code compiled for the case before."""
    torch.compiler.reset()
    return torch.compile(function, dynamic=False, fullgraph=True)


def _call(trip: Function, *arguments: Any) -> Any:
    return trip(*arguments)


class Loop:
    """Python loops around a trip. Only the trip is compiled, since torch would unroll the whole loop."""

    def __init__(self, *, compile_trips: bool) -> None:
        self.run = compiled(_call) if compile_trips else _call

    def until(self, trip: Function, *state: Any, limit: int | None = None) -> Any:
        """Repeat `done, *state = trip(*state)`, and return the last state."""
        for _ in itertools.islice(itertools.count(), limit):
            done, *state = self.run(trip, *state)
            if done:
                break
        return state

    def scan(self, trip: Function, state: Any, *sequences: Any) -> tuple[Any, torch.Tensor]:
        """Repeat `state, output = trip(state, *items)`, and return the last state and the stacked outputs."""
        outputs = []
        for items in zip(*sequences, strict=True):
            state, output = self.run(trip, state, *items)
            outputs.append(output)
        return state, torch.stack(outputs)
