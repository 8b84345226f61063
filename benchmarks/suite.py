"""Turn plain NumPy functions into cases, with a runner for each engine."""

import functools
import importlib
import importlib.util
import inspect
import warnings
from collections.abc import Callable, Collection, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from benchmarks.harness import Case, Runner

Function = Callable[..., Any]
# (rng, size) -> arguments
Inputs = Callable[[np.random.Generator, Any], Sequence[Any]]


class Workload(NamedTuple):
    function: Function
    inputs: Inputs
    sizes: Sequence[Any]
    tolerance: float
    # The function overwrites its arguments, which then count as part of its answer.
    in_place: bool
    # Peers that cannot compile the function and have no version of their own.
    without: Collection[str]


class Suite:
    """The workloads of one package.

    dy2st and Numba get each function as it stands. The package's `with_numba` module has a version, of the
    same name, of each that Numba cannot compile. JAX and torch run if there is a `with_jax` or `with_torch`.
    A torch version whose first parameter is `loop` is given a `torch_peer.Loop`; any other is compiled whole.
    """

    def __init__(self, package: str) -> None:
        self.package = package
        self.workloads: list[Workload] = []

    def add(
        self,
        inputs: Inputs,
        *sizes: Any,
        tolerance: float = 1e-7,
        in_place: bool = False,
        without: Collection[str] = (),
    ) -> Callable[[Function], Function]:
        def register(function: Function) -> Function:
            self.workloads.append(Workload(function, inputs, sizes, tolerance, in_place, without))
            return function

        return register

    def cases(self) -> Iterator[Case]:
        engines = ["numpy", "dy2st", "dy2st-numpy", "numba"]
        engines += [peer for peer in ("jax", "torch", "torch-compiled") if self._versions_module(peer)]
        for workload in self.workloads:
            able = [name for name in engines if name not in workload.without]
            for size in workload.sizes:
                label = "x".join(map(str, size)) if isinstance(size, tuple) else str(size)
                runners = {name: functools.partial(self._runner, name, workload, size) for name in able}
                yield Case(workload.function.__name__, label, runners, workload.tolerance)

    def _versions_module(self, engine: str) -> str | None:
        name = f"{self.package}.with_{engine.partition('-')[0]}"
        return name if importlib.util.find_spec(name) else None

    def _runner(self, engine: str, workload: Workload, size: Any) -> Runner:
        function = workload.function
        if module := self._versions_module(engine):
            function = getattr(importlib.import_module(module), function.__name__, function)
        arguments = workload.inputs(np.random.default_rng(0), size)
        call = CALLS[engine](function, arguments)
        if not workload.in_place:
            return Runner(call)
        arrays = [argument for argument in arguments if isinstance(argument, np.ndarray)]
        originals = [array.copy() for array in arrays]

        def reset() -> None:
            for array, original in zip(arrays, originals, strict=True):
                array[...] = original

        return Runner(call, reset, lambda result: (result, arrays))


def _dy2st(backend: str, function: Function, arguments: Sequence[Any]) -> Callable[[], Any]:
    from dy2st import to_static

    return functools.partial(to_static(function, backend=backend, full_graph=True), *arguments)


@functools.cache
def _numba_compiled(function: Function) -> Function:
    """One for all sizes, so only the first size pays for compiling."""
    import numba

    # Its advice on strided operands would break up the table.
    warnings.simplefilter("ignore", numba.NumbaPerformanceWarning)
    _let_numba_call_helpers(function)
    return numba.njit(function)


@functools.cache
def _let_numba_call_helpers(function: Function) -> None:
    from numba.extending import register_jitable

    for helper in inspect.getclosurevars(function).globals.values():
        if inspect.isfunction(helper):
            register_jitable(helper)
            _let_numba_call_helpers(helper)


def _jax(function: Function, arguments: Sequence[Any]) -> Callable[[], Any]:
    """Arrays are on the device beforehand, and Python numbers are compiled in."""
    import jax

    jax.config.update("jax_enable_x64", True)
    static = [place for place, argument in enumerate(arguments) if not isinstance(argument, np.ndarray)]
    placed = [x if place in static else jax.device_put(x) for place, x in enumerate(arguments)]
    compiled = jax.jit(function, static_argnums=static)
    return lambda: jax.block_until_ready(compiled(*placed))


def _torch(function: Function, arguments: Sequence[Any], *, compiled: bool) -> Callable[[], Any]:
    import torch

    from benchmarks import torch_peer

    if "loop" in inspect.signature(function).parameters:
        function = functools.partial(function, torch_peer.Loop(compile_trips=compiled))
    elif compiled:
        function = torch_peer.compiled(function)
    return functools.partial(
        function, *(torch.tensor(x) if isinstance(x, np.ndarray) else x for x in arguments)
    )


CALLS: dict[str, Callable[[Function, Sequence[Any]], Callable[[], Any]]] = {
    "numpy": lambda function, arguments: functools.partial(function, *arguments),
    "dy2st": functools.partial(_dy2st, "native"),
    "dy2st-numpy": functools.partial(_dy2st, "numpy"),
    "numba": lambda function, arguments: functools.partial(_numba_compiled(function), *arguments),
    "jax": _jax,
    "torch": functools.partial(_torch, compiled=False),
    "torch-compiled": functools.partial(_torch, compiled=True),
}
