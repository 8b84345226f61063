"""ONNX graphs built from Python expressions."""

from __future__ import annotations

import functools
import itertools
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from onnx import GraphProto, NodeProto, ValueInfoProto, helper

from dy2st.runtime.io.errors import ExportError
from dy2st.runtime.ir import BOOL, INDEX, ArrayType, ListType, Type

NDArray = np.ndarray[Any, Any]
# A wire, or a Python number that takes the dtype of the wires beside it.
Operand = Any

INT64_MAX = 2**63 - 1
# Protocol buffers parse 100 levels of messages, and each nested graph takes three.
MAX_DEPTH = 30

# onnxruntime has few kernels for small dtypes. These hold the same values.
_WIDER = {
    "bool": "i4",
    "int8": "i4",
    "int16": "i4",
    "uint8": "i4",
    "uint16": "i4",
    "uint32": "i8",
    "float16": "f4",
}


def tensor_type(dtype: np.dtype[Any]) -> int:
    if dtype.kind == "c":
        raise ExportError("ONNX has no arithmetic on complex numbers")
    return int(helper.np_dtype_to_tensor_dtype(dtype))


def value_info(name: str, type: Type, sizes: Sequence[int | str | None] | None = None) -> ValueInfoProto:
    if isinstance(type, ListType):
        return helper.make_tensor_sequence_value_info(name, tensor_type(type.item.dtype), type.item.shape)
    return helper.make_tensor_value_info(
        name, tensor_type(type.dtype), type.shape if sizes is None else sizes
    )


def _operator(name: str, reflected: bool = False) -> Callable[[Wire, Operand], Wire]:
    return lambda self, other: self.builder.op(name, *((other, self) if reflected else (self, other)))


def _comparison(name: str) -> Callable[[Wire, Operand], Wire]:
    return lambda self, other: self.builder.op(name, self, other, dtype=bool)


def _bitwise(name: str) -> Callable[[Wire, Operand], Wire]:
    return lambda self, other: self.builder.op(name if self.kind == "b" else f"Bitwise{name}", self, other)


@dataclass(eq=False)
class Wire:
    """A tensor or sequence in the graph. Operators add nodes, with ONNX's meaning: `/` truncates ints."""

    builder: Builder
    name: str
    dtype: np.dtype[Any]
    constant: NDArray | None = None

    __add__, __radd__ = _operator("Add"), _operator("Add", reflected=True)
    __sub__, __rsub__ = _operator("Sub"), _operator("Sub", reflected=True)
    __mul__, __rmul__ = _operator("Mul"), _operator("Mul", reflected=True)
    __truediv__, __rtruediv__ = _operator("Div"), _operator("Div", reflected=True)
    __lt__, __le__ = _comparison("Less"), _comparison("LessOrEqual")
    __gt__, __ge__ = _comparison("Greater"), _comparison("GreaterOrEqual")
    __and__, __or__, __xor__ = _bitwise("And"), _bitwise("Or"), _bitwise("Xor")
    equals = _comparison("Equal")

    @property
    def kind(self) -> str:
        return self.dtype.kind

    @property
    def number(self) -> Any:
        """The Python number that this is, if it is a constant with no axes."""
        return None if self.constant is None or self.constant.ndim else self.constant.item()

    def apply(self, name: str, *others: Operand, **attrs: Any) -> Wire:
        return self.builder.op(name, self, *others, **attrs)

    def __neg__(self) -> Wire:
        return 0 - self if self.kind == "u" else self.apply("Neg")

    def __abs__(self) -> Wire:
        return self.apply("Abs")

    def __invert__(self) -> Wire:
        return self.apply("Not" if self.kind == "b" else "BitwiseNot")

    def isnan(self) -> Wire:
        return self.apply("IsNaN", dtype=bool)

    def isinf(self) -> Wire:
        return self.apply("IsInf", dtype=bool)

    def cast(self, dtype: Any) -> Wire:
        dtype = np.dtype(dtype)
        if dtype == self.dtype:
            return self
        if self.number is not None and self.constant is not None and np.can_cast(self.dtype, dtype):
            return self.builder.constant(self.constant.astype(dtype))
        return self.apply("Cast", to=tensor_type(dtype), dtype=dtype)

    def widened(self) -> Wire:
        """The same values as int32, int64, uint64, float32 or float64."""
        return self.cast(_WIDER.get(self.dtype.name, self.dtype))

    def wrapping(self) -> Wire:
        """Like `widened`, but uint64 becomes int64, which adds and multiplies to the same bits."""
        return self.cast(np.int64) if self.dtype == np.uint64 else self.widened()

    def ordered(self) -> Wire:
        """Like `wrapping`, but in the same order as the original."""
        return (self ^ 2**63).cast(np.int64) if self.dtype == np.uint64 else self.widened()

    def shape(self, start: int = 0, end: int | None = None) -> Wire:
        return self.apply("Shape", start=start, end=end, dtype=np.int64)

    def size(self) -> Wire:
        return self.shape().apply("ReduceProd", keepdims=0)

    def dim(self, axis: int) -> Wire:
        return self.shape().take(axis)

    def take(self, positions: Wire | int | Sequence[int], axis: int = 0) -> Wire:
        return self.apply("Gather", self.builder.ints(positions), axis=axis)

    def reshape(self, *sizes: Wire | int) -> Wire:
        """Wires among the sizes are vectors."""
        return self.apply("Reshape", self.builder.vector(*sizes), allowzero=1)

    def flat(self) -> Wire:
        return self.apply("Reshape", self.builder.ints([-1]))

    def expand(self, shape: Wire) -> Wire:
        return self.apply("Expand", shape)

    def unsqueeze(self, *axes: int) -> Wire:
        return self.apply("Unsqueeze", self.builder.ints(axes)) if axes else self

    def squeeze(self, *axes: int) -> Wire:
        return self.apply("Squeeze", self.builder.ints(axes)) if axes else self

    def transpose(self, *axes: int) -> Wire:
        return self if list(axes) == sorted(axes) else self.apply("Transpose", perm=axes)

    def slice(self, axis: int, start: Wire | int, stop: Wire | int = INT64_MAX, step: int = 1) -> Wire:
        return self.apply("Slice", *map(self.builder.vector, (start, stop, axis, step)))

    def reduce(self, name: str, axes: Sequence[int]) -> Wire:
        return self.apply(name, self.builder.ints(axes), keepdims=0)

    def all(self) -> Wire:
        return (~self).cast(np.int32).flat().reduce("ReduceSum", [0]).equals(0)

    def positions(self) -> Wire:
        """An array of this shape that counts its elements in C order."""
        return self.builder.range(self.size()).reshape(self.shape())


@dataclass
class Graph:
    inputs: list[ValueInfoProto] = field(default_factory=list)
    outputs: list[ValueInfoProto] = field(default_factory=list)
    nodes: list[NodeProto] = field(default_factory=list)
    # Results of checks. Each is True, since a check that fails stops the run.
    passed: list[Wire] = field(default_factory=list)
    # Gives a bool that is false whenever this graph runs, though no optimiser can tell.
    never: Callable[[], Wire] | None = None


class Builder:
    def __init__(self) -> None:
        self.graphs = [Graph()]
        self.initializers: dict[str, NDArray] = {}
        self.used: Counter[str] = Counter()
        self._names: set[str] = set()
        self._numbers = itertools.count()
        self._small_constants: dict[tuple[Any, ...], Wire] = {}

    def fresh(self, hint: str) -> str:
        """`hint` itself, if nothing has that name yet."""
        name = hint
        while not name or name in self._names:
            name = f"{hint}_{next(self._numbers)}"
        self._names.add(name)
        return name

    def weight(self, array: NDArray, name: str) -> Wire:
        tensor_type(array.dtype)
        wire = Wire(self, self.fresh(name), array.dtype, array)
        self.initializers[wire.name] = array
        return wire

    def constant(self, data: Any, dtype: Any = None) -> Wire:
        with np.errstate(over="ignore", under="ignore"):
            array = np.asarray(data, dtype)
        if array.size > 64:
            return self.weight(array, "/constant")
        key = array.dtype.name, array.shape, array.tobytes()
        if key not in self._small_constants:
            self._small_constants[key] = self.weight(array, "/constant")
        return self._small_constants[key]

    def ints(self, data: Any) -> Wire:
        return data if isinstance(data, Wire) else self.constant(data, np.int64)

    def vector(self, *parts: Wire | int) -> Wire:
        """Ints and int64 vectors, joined."""
        if not any(isinstance(part, Wire) for part in parts):
            return self.ints(parts)
        wires = [part if isinstance(part, Wire) else self.ints([part]) for part in parts]
        return wires[0] if len(wires) == 1 else self.op("Concat", *wires, axis=0)

    def range(self, size: Wire | int) -> Wire:
        return self.op("Range", self.ints(0), self.ints(size), 1)

    def node(
        self, kind: str, inputs: Sequence[Wire], dtypes: Sequence[Any], label: str | None = None, **attrs: Any
    ) -> list[Wire]:
        results = [Wire(self, self.fresh(f"/{kind}"), np.dtype(dtype)) for dtype in dtypes]
        names = [wire.name for wire in inputs]
        self.used.update(names)
        node = helper.make_node(kind, names, [wire.name for wire in results], **attrs)
        node.name = self.fresh(label) if label else results[0].name
        self.graphs[-1].nodes.append(node)
        return results

    def _wires(self, operands: Sequence[Operand]) -> list[Wire]:
        dtype = next((operand.dtype for operand in operands if isinstance(operand, Wire)), None)
        return [x if isinstance(x, Wire) else self.constant(x, dtype) for x in operands]

    def op(self, kind: str, *operands: Operand, dtype: Any = None, **attrs: Any) -> Wire:
        """A node with one result, which has the first operand's dtype unless told otherwise."""
        wires = self._wires(operands)
        return self.node(kind, wires, [wires[0].dtype if dtype is None else dtype], **attrs)[0]

    def where(self, test: Wire, chosen: Operand, other: Operand) -> Wire:
        x, y = self._wires([chosen, other])
        dtype, x, y = x.dtype, x.wrapping(), y.wrapping()

        def select(test: Wire, x: Operand, y: Operand) -> Wire:
            wires = self._wires([x, y])
            return self.op("Where", test, *wires, dtype=wires[0].dtype)

        # onnxruntime's Where turns -0.0 into 0.0, but only in its first choice. It also undoes a Not.
        if not _may_be_negative_zero(x):
            return select(test, x, y).cast(dtype)
        if not _may_be_negative_zero(y):
            return select(test ^ True, y, x).cast(dtype)
        return (select(test, 1, y) * select(test ^ True, 1, x)).cast(dtype)

    def check(self, holds: Wire, message: str) -> None:
        """ONNX cannot raise, but a Gather out of bounds is an error, reported with the node's name."""
        graph = self.graphs[-1]
        if holds.number is False and graph.never is not None:
            holds = graph.never()  # Or else it would fail when constants are folded.
        position = (~holds).cast(np.int64)
        label = message.encode(errors="backslashreplace").decode()
        graph.passed += self.node("Gather", [self.constant([True]), position], [bool], label)

    def keep(self, wire: Wire, type: Type) -> None:
        """Have it computed, as a check is, though no result depends on it."""
        if isinstance(type, ListType):
            count = wire.apply("SequenceLength", dtype=np.int64)
        else:  # Its size would not do, since a runtime may know that beforehand.
            count = wire.flat().slice(0, 0, 1).cast(bool).widened().reduce("ReduceSum", [0])
        self.graphs[-1].passed.append(count >= 0)

    def passed(self) -> Wire:
        """True, but only once the checks so far in this graph have run."""
        graph = self.graphs[-1]
        if not graph.passed:
            return self.constant(True)
        graph.passed = [functools.reduce(Wire.__and__, graph.passed)]
        return graph.passed[0]

    def after_checks(self, test: Wire) -> Wire:
        return test & self.passed() if self.graphs[-1].passed else test

    def input(self, type: Type, hint: str = "/argument") -> Wire:
        name = self.fresh(hint)
        self.graphs[-1].inputs.append(value_info(name, type))
        return Wire(self, name, element_dtype(type))

    def output(self, wire: Wire, type: Type | None, name: str | None = None) -> None:
        """A graph's output must be made by one of its own nodes."""
        name = name or self.fresh("/result")
        self.used.update([wire.name, name])
        graph = self.graphs[-1]
        graph.nodes.append(helper.make_node("Identity", [wire.name], [name]))
        unshaped = helper.make_tensor_value_info(name, tensor_type(wire.dtype), None)
        graph.outputs.append(unshaped if type is None else value_info(name, type))

    @contextmanager
    def nested(self) -> Iterator[Graph]:
        if len(self.graphs) > MAX_DEPTH:
            raise ExportError(f"ONNX cannot nest branches and loops more than {MAX_DEPTH} deep")
        self.graphs.append(Graph())
        yield self.graphs[-1]
        self.graphs.pop()

    def finish(self, graph: Graph, name: str) -> GraphProto:
        """Nodes that nothing uses are dropped, since onnxruntime would still compute them."""
        nodes = []
        for node in reversed(graph.nodes):
            if not any(self.used[name] for name in node.output):
                self.used.subtract(node.input)
            else:
                nodes.append(node)
        return helper.make_graph(nodes[::-1], name, graph.inputs, graph.outputs)

    def branch(
        self, test: Wire, arms: Sequence[Callable[[], Sequence[Wire]]], types: Sequence[Type | None]
    ) -> list[Wire]:
        graphs = []
        for arm, never in zip(arms, (lambda: ~test, lambda: test), strict=True):
            with self.nested() as graph:
                graph.never = never
                results = [*arm(), self.passed()]
                for wire, type in zip(results, [*types, BOOL], strict=True):
                    self.output(wire, type)
            graphs.append(graph)
        then, otherwise = self.finish(graphs[0], "then"), self.finish(graphs[1], "else")
        dtypes = [wire.dtype for wire in results]
        *joined, passed = self.node(
            "If", [self.after_checks(test)], dtypes, then_branch=then, else_branch=otherwise
        )
        if any(graph.passed for graph in graphs):
            self.graphs[-1].passed.append(passed)
        return joined

    def loop(
        self,
        count: Wire | int,
        initial: Sequence[Wire],
        body: Callable[..., Sequence[Wire | None]],
        types: Sequence[Type] | None = None,
        enter: Wire | None = None,
    ) -> list[Wire]:
        """`body(trip, *carried)` gives whether to go on (None: yes), the carried values, and any to stack."""
        types = types or []
        with self.nested() as graph:
            trip, going = self.input(INDEX), self.input(BOOL)
            graph.never = lambda: trip < 0
            carried = []
            for first, type in itertools.zip_longest(initial, types):
                carried.append(self.input(type or ArrayType((), first.dtype)))
                if type is None:
                    graph.inputs[-1].type.tensor_type.ClearField("shape")
            again, *later = body(trip, *carried)
            self.output(self.after_checks(again or going), BOOL)
            results = [wire for wire in later if wire is not None]
            for wire, type in itertools.zip_longest(results, types):
                self.output(wire, type)
        inputs = [self.ints(count), self.after_checks(enter or self.constant(True)), *initial]
        return self.node("Loop", inputs, [wire.dtype for wire in results], body=self.finish(graph, "body"))


def element_dtype(type: Type) -> np.dtype[Any]:
    return (type.item if isinstance(type, ListType) else type).dtype


def _may_be_negative_zero(wire: Wire) -> bool:
    known = wire.constant
    return wire.kind == "f" and (known is None or bool(np.any(np.signbit(known) & (known == 0))))
