"""Run a program on Tensors as one node of the tape, with a compiled forward and backward pass."""

from __future__ import annotations

import copy
import weakref
from collections.abc import Callable, Collection, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from dy2st.runtime import ops
from dy2st.runtime.autograd import errors, traced, writes
from dy2st.runtime.autograd.building import inline, is_list, item_type
from dy2st.runtime.autograd.cotangents import narrowed
from dy2st.runtime.autograd.errors import GradientError
from dy2st.runtime.autograd.mode import grad_enabled
from dy2st.runtime.autograd.splitting import (
    Problem,
    Split,
    drop_effects,
    read_in_part,
    replay,
    specialized,
    written_inputs,
)
from dy2st.runtime.autograd.tape import Node, PartialResult, Parts, Result, attached
from dy2st.runtime.backends import Executable, compile_program
from dy2st.runtime.ir import Program, join
from dy2st.runtime.numpy.nests import leaves
from dy2st.runtime.ops import Array, NotTraceable, recorder
from dy2st.runtime.tensor import Tensor, from_node
from dy2st.runtime.tracing import value_of, wrap

# An ndarray of which the program reads only parts is not copied for a second-order pass beyond this size.
_MOST_SPARE_BYTES = 1 << 16


def _laid_out(array: Array) -> Array:
    if type(array) is list:
        return list(map(_laid_out, array))
    array = array._data if isinstance(array, Tensor) else array
    return (
        array.copy()
        if type(array) is np.ndarray and not (array.flags.c_contiguous and array.flags.aligned)
        else array
    )


def _shape_of(output: Any) -> Any:
    return [item.shape for item in output] if type(output) is list else output.shape


def _checked(outputs: Any) -> Any:
    if outputs is NotImplemented:
        raise ValueError("the arrays do not have the shapes, dtypes or memory layout that the program takes")
    return outputs


class CompiledGradient:
    """A program compiled for one choice of inputs that need gradients."""

    def __init__(self, problem: Problem, backend: str, unwatched: Collection[int] = ()) -> None:
        """`unwatched` inputs are plain ndarrays. No write to them is noticed, so they are saved as copies."""
        self.problem, self.backend = problem, backend
        self._tables = read_in_part(problem.program).intersection(unwatched)
        self.split = split = Split(problem, self._tables)
        self.forward = compile_program(split.forward, backend)
        self._count = len(problem.program.outputs)
        self._copied = [*split.written, *(k for k in split.kept if k in unwatched)] if split.reached else []
        # Only a second-order pass reads these, to compute the residuals again.
        self._spare: list[int] = []
        if split.reached and len(split.forward.outputs) > self._count:
            self._spare = [k for k in unwatched if k not in self._copied]
        self._backward: dict[tuple[Any, ...], Callable[..., Any]] = {}
        # The outputs that feed others come first, each before those computed from it.
        self._order = [*split.inner, *(k for k in split.outputs if k not in split.inner)]

    def run(self, inputs: Sequence[Array], sources: Sequence[Node | None]) -> tuple[Any, dict[int, Any]]:
        """What `Executable.run` gives, and the outputs' nodes by position: a list of them for a list."""
        split, count, before = self.split, self._count, list(inputs)
        for position in self._copied:
            before[position] = copy.copy(inputs[position])
        results = self.forward.run(*inputs)
        if results is NotImplemented:
            return results, {}
        for position in self._spare:
            array = inputs[position]
            if type(array) is np.ndarray:
                is_too_large = position in self._tables and array.nbytes > _MOST_SPARE_BYTES
                before[position] = None if is_too_large else array.copy()
        flags = dict(zip(split.doubtful, results[count:], strict=False)) if split.doubtful else {}
        shapes = {position: _shape_of(results[position]) for position in split.outputs}
        call = _Call(sources, self, before, results[count + len(split.doubtful) :], shapes)
        node: Node = call
        nodes: dict[int, Any] = {}
        for position in self._order:
            flag, output = flags.get(position, True), results[position]
            kind = PartialResult if position in split.bypassed else Result
            if type(output) is list:
                needed = flag if type(flag) is list else [flag] * len(output)
                nodes[position] = [kind(node, (position, k)) if yes else None for k, yes in enumerate(needed)]
            elif flag:
                nodes[position] = kind(node, position)
                if position in split.inner:
                    node = _Tap(node, nodes[position], call)
        for position in split.read_again:
            found = nodes.get(position)
            call.read_again += [weakref.ref(x) for x in (found if type(found) is list else [found]) if x]
        return results[:count], nodes

    def seeds(self, grads: Parts, shapes: dict[int, Any], convert: Callable[[Any], Any]) -> list[Any]:
        """A gradient and its flag for each output."""
        seeds: list[Any] = []
        for position, shape in shapes.items():
            output = self.problem.program.outputs[position]
            dtype = item_type(output).dtype if is_list(output) else output.dtype
            keys = [(position, k) for k in range(len(shape))] if isinstance(shape, list) else [position]
            sizes = shape if isinstance(shape, list) else [shape]
            values = [
                convert(grads[key]) if key in grads else np.zeros(size, dtype)
                for key, size in zip(keys, sizes, strict=True)
            ]
            flags = [np.bool_(key in grads) for key in keys]
            seeds += [values, flags] if isinstance(shape, list) else [values[0], flags[0]]
        return seeds

    def backward(self, saved: list[Array], seeds: list[Any], whole: list[bool], tap: int | None) -> Any:
        """Gradients and flags: of the inputs, or of the inner output at `tap`."""
        present = [None if type(flag) is list else bool(flag) for flag in seeds[1::2]]
        key = (tap, *whole, *present)
        if key not in self._backward:
            flags = {len(saved) + 2 * k + 1: flag for k, flag in enumerate(present) if flag is not None}
            flags.update(enumerate(whole, len(saved) + len(seeds)))
            end = 2 * len(self.split.reached)
            start = 0 if tap is None else end + 2 * self.split.inner.index(tap)
            program = specialized(self.split.backward, flags, slice(start, end if tap is None else start + 2))
            if tap is not None:
                drop_effects(program)
            self._backward[key] = compile_program(program, self.backend).run
        return _checked(self._backward[key](*saved, *seeds, *whole))

    @cached_property
    def second_order(self) -> Differentiable:
        problem = replace(self.problem, outputs=self.split.outputs)
        return Differentiable(replay(problem, self.split.inner), self.backend)


class _Shared(Node):
    """Serves several outputs, which may have backward passes of their own. It goes when the last lets go."""

    __slots__ = ()

    def release(self) -> None:
        pass


class _Items(_Shared):
    """A list of Tensors, as one input."""

    __slots__ = ()

    def pull_back(self, grad: Any, positions: list[int], create_graph: bool) -> Sequence[Any]:
        return list(map(grad.get, positions))


def _node_of(given: Any) -> Node | None:
    if type(given) is list:
        nodes = list(map(_node_of, given))
        return _Items(nodes) if any(nodes) else None
    return given._current_node() if isinstance(given, Tensor) else None


def _attached(saved: Any, node: Node | None) -> Any:
    if type(saved) is list and node is not None:
        return list(map(attached, saved, node.sources or ()))
    return attached(saved, node)


def _if_present(grad: Any, present: Any) -> Any:
    if type(grad) is list:
        return Parts({k: item for k, item in enumerate(grad) if type(present) is not list or present[k]})
    return grad if present else None


class _Call(_Shared):
    __slots__ = ("gradient", "inputs", "read_again", "residuals", "shapes")

    def __init__(
        self,
        sources: Sequence[Node | None],
        gradient: CompiledGradient,
        inputs: Sequence[Array],
        residuals: Sequence[Array],
        shapes: dict[int, Any],
    ) -> None:
        super().__init__(sources)
        self.gradient, self.inputs, self.residuals, self.shapes = gradient, inputs, residuals, shapes
        # The nodes of the outputs that the gradient is computed from.
        self.read_again: list[weakref.ref[Result]] = []

    def _unchanged(self, inputs: Sequence[Array]) -> list[Array]:
        for array in inputs if writes.latest > self.time else ():
            if writes.changed_since(array, self.time):
                raise writes.changed_error("a static function", array)
        return list(inputs)

    def gradients(self, grads: Parts, tap: int | None, create_graph: bool) -> Any:
        gradient, split = self.gradient, self.gradient.split
        whole = [position in grads.whole for position in split.inner]
        if not create_graph:
            saved = [*self._unchanged([self.inputs[k] for k in split.kept]), *self.residuals]
            return gradient.backward(saved, gradient.seeds(grads, self.shapes, _laid_out), whole, tap)
        if any(array is None for array in self.inputs):
            raise GradientError(errors.SECOND_ORDER_ARRAY)
        inputs = self._unchanged(self.inputs)
        for position, source in zip(gradient.problem.inputs, self.sources or (), strict=True):
            inputs[position] = _attached(inputs[position], source)
        results = gradient.second_order(*inputs, *gradient.seeds(grads, self.shapes, lambda x: x), *whole)
        outputs = [node for reference in self.read_again if (node := reference())]
        for result in leaves(results) if outputs else ():
            result._node = result._node and _Bypass([result._node, *outputs])
        start = 0 if tap is None else 2 * (len(split.reached) + split.inner.index(tap))
        return results[start:]

    def pull_back(self, grad: Any, positions: list[int], create_graph: bool) -> Sequence[Any]:
        results, reached = self.gradients(grad, None, create_graph), self.gradient.split.reached
        found = {source: _if_present(results[2 * k], results[2 * k + 1]) for k, source in enumerate(reached)}
        return [found.get(position) for position in positions]


class _Bypass(Node):
    """Marks a gradient from a second run, which goes round the first run's results: the later sources."""

    __slots__ = ()

    def pull_back(self, grad: Any, positions: list[int], create_graph: bool) -> Sequence[Any]:
        for output in (self.sources or ())[1:]:
            if isinstance(output, Result) and (output.hooks or output.is_target):
                raise GradientError(errors.SECOND_ORDER_RESULT)
        return [None if position else grad for position in positions]


class _Tap(_Shared):
    """Stands between an output and those computed from it, so that a hook on it sees its whole gradient."""

    __slots__ = ("call",)

    def __init__(self, earlier: Node, output: Result, call: _Call) -> None:
        super().__init__((earlier, output))
        self.call = call

    def pull_back(self, grad: Any, positions: list[int], create_graph: bool) -> Sequence[Any]:
        output = (self.sources or ())[1]
        assert isinstance(output, Result) and isinstance(output.position, int)
        parts = [grad, None]
        if 1 in positions and (output.hooks or output.is_target):
            inner, present = self.call.gradients(grad, output.position, create_graph)[:2]
            parts[1] = inner if present else None
            grad.whole |= {output.position}
        return [parts[position] for position in positions]


class Differentiable:
    """Calls a program on Tensors or arrays, and gives a Tensor, or a list of them, for each output."""

    def __init__(self, program: Program, backend: str = "native") -> None:
        self.program, self.backend = program, backend
        self._written = written_inputs(program)
        self._gradients: dict[tuple[tuple[int, ...], ...], CompiledGradient] = {}

    @cached_property
    def executable(self) -> Executable:
        """The program as it runs when no input needs a gradient."""
        return compile_program(self.program, self.backend)

    def __call__(self, *inputs: Any) -> list[Any]:
        if len(inputs) != len(self.program.inputs):
            raise TypeError(f"the program takes {len(self.program.inputs)} inputs, not {len(inputs)}")
        if recorder.get() is not None:
            return self._record(inputs)
        arrays = list(map(_laid_out, inputs))
        nodes = list(map(_node_of, inputs)) if grad_enabled.get() else []
        wanted = tuple(position for position, node in enumerate(nodes) if node is not None)
        for position in self._written:
            given = inputs[position]
            if position in wanted:
                raise GradientError(errors.LEAF_WRITE)
            arrays[position] = given._data if isinstance(given, Tensor) else given
            writes.note_write(arrays[position])
        if wanted:
            unwatched = tuple(k for k, given in enumerate(inputs) if type(given) is np.ndarray)
            outputs, found = self._gradient(wanted, unwatched).run(arrays, [nodes[k] for k in wanted])
        else:
            outputs, found = self.executable.run(*arrays), {}
        return [_as_tensors(output, found.get(k)) for k, output in enumerate(_checked(outputs))]

    def _gradient(self, wanted: tuple[int, ...], unwatched: tuple[int, ...]) -> CompiledGradient:
        if (wanted, unwatched) not in self._gradients:
            problem = Problem(self.program, wanted, range(len(self.program.outputs)))
            self._gradients[wanted, unwatched] = CompiledGradient(problem, self.backend, unwatched)
        return self._gradients[wanted, unwatched]

    def _record(self, inputs: Sequence[Any]) -> list[Any]:
        """Within another program, this one's ops become part of it."""
        if self._written or any(map(is_list, [*self.program.inputs, *self.program.outputs])):
            raise NotTraceable("a program that changes its inputs, or takes or gives a list, is called")
        values = []
        for argument, given in zip(self.program.inputs, inputs, strict=True):
            value = value_of(traced.operand_of(given))
            if join(argument.type, value.type) is None:
                raise ValueError(f"the program takes {argument.type}, not {value.type}")
            values.append(narrowed(value, argument.array_type))
        return [Tensor(ops.copy(wrap(value))) for value in inline(self.program.block, values)]


def _as_tensors(output: Any, node: Any) -> Any:
    if type(output) is list:
        return list(map(_as_tensors, output, node or [None] * len(output)))
    return from_node(np.asarray(output), node)
