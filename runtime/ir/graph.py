"""Values, ops, blocks and programs.

The IR is pure: an op makes new values and never changes one. Ops that have an effect or can raise
keep their order. An op may use any value defined before it in its block or an enclosing one.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from dy2st.runtime.ir.printer import format_op, format_program
from dy2st.runtime.ir.types import ArrayType, Shape, Type

if TYPE_CHECKING:
    from dy2st.runtime.ops.primitive import Primitive


class Position(NamedTuple):
    """The line of the user's source that made an op."""

    filename: str
    line: int
    function: str

    def __str__(self) -> str:
        return f"{self.filename}:{self.line}, in {self.function}"


class Value:
    """An op's result, a block's argument, or a constant. Constants belong to no block."""

    __slots__ = ("block", "constant", "name", "op", "stop_gradient", "type")

    def __init__(
        self, type: Type, block: Block | None = None, op: Op | None = None, name: str | None = None
    ) -> None:
        self.type = type
        self.block = block
        self.op = op
        self.name = name
        self.constant: np.ndarray[Any, Any] | None = None
        self.stop_gradient = True

    @property
    def array_type(self) -> ArrayType:
        if not isinstance(self.type, ArrayType):
            raise TypeError(f"expected an array, got {self.type}")
        return self.type

    @property
    def shape(self) -> Shape:
        return self.array_type.shape

    @property
    def dtype(self) -> np.dtype[Any]:
        return self.array_type.dtype

    @property
    def ndim(self) -> int:
        return len(self.shape)

    def __repr__(self) -> str:
        return f"<Value {self.name + ': ' if self.name else ''}{self.type}>"


def constant(data: Any, dtype: Any = None) -> Value:
    """A value that holds its own read-only, C-ordered copy of `data`."""
    array = np.array(data, dtype, order="C")
    array.flags.writeable = False
    value = Value(ArrayType(array.shape, array.dtype))
    value.constant = array
    return value


class Op:
    """One use of a primitive."""

    __slots__ = ("attrs", "blocks", "operands", "position", "primitive", "results")

    def __init__(
        self,
        primitive: Primitive,
        operands: Sequence[Value],
        attrs: dict[str, Any],
        blocks: Sequence[Block] = (),
        position: Position | None = None,
    ) -> None:
        self.primitive = primitive
        self.operands = list(operands)
        self.attrs = attrs
        self.blocks = list(blocks)
        self.position = position
        self.results: list[Value] = []

    @property
    def name(self) -> str:
        return self.primitive.name

    @property
    def result(self) -> Value:
        (only,) = self.results
        return only

    def walk(self) -> Iterator[Op]:
        """This op, then every op nested in it."""
        yield self
        for block in self.blocks:
            yield from block.walk()

    def has_effect(self) -> bool:
        return any(op.primitive.has_effect(op) for op in self.walk())

    def raises(self) -> set[type[BaseException]]:
        """The exceptions that some input could make this op raise."""
        return {error for op in self.walk() for error in op.primitive.raises(op)}

    def __repr__(self) -> str:
        return format_op(self)


class Block:
    """Ops in order, with the values that come in and the values that go out."""

    __slots__ = ("arguments", "ops", "yields")

    def __init__(self) -> None:
        self.arguments: list[Value] = []
        self.ops: list[Op] = []
        self.yields: list[Value] = []

    def add_argument(self, type: Type, name: str | None = None) -> Value:
        self.arguments.append(Value(type, self, name=name))
        return self.arguments[-1]

    def append(
        self,
        primitive: Primitive,
        operands: Sequence[Value],
        attrs: dict[str, Any] | None = None,
        blocks: Sequence[Block] = (),
        position: Position | None = None,
    ) -> Op:
        """Add an op, with the result types that the primitive's rule gives."""
        op = Op(primitive, operands, attrs or {}, blocks, position)
        op.results = [Value(type, self, op) for type in primitive.result_types(op)]
        self.ops.append(op)
        return op

    def walk(self) -> Iterator[Op]:
        for op in self.ops:
            yield from op.walk()

    def values(self) -> Iterator[Value]:
        """The values that this block itself defines."""
        yield from self.arguments
        for op in self.ops:
            yield from op.results

    def outer_values(self) -> list[Value]:
        """The values of enclosing blocks that this one uses, in order of first use."""
        used: dict[Value, None] = {}
        for op in self.ops:
            used.update(dict.fromkeys(op.operands))
            for block in op.blocks:
                used.update(dict.fromkeys(block.outer_values()))
        used.update(dict.fromkeys(self.yields))
        return [value for value in used if value.block is not self and value.constant is None]

    def var(self, name: str) -> Value:
        for value in self.values():
            if value.name == name:
                return value
        raise ValueError(f"the block has no value named {name!r}")

    def clone(self, mapping: dict[Value, Value]) -> Block:
        """A copy that uses `mapping` for outer values, and adds its own values to it."""
        copy = Block()

        def twin(value: Value, op: Op | None) -> Value:
            mapping[value] = Value(value.type, copy, op, value.name)
            mapping[value].stop_gradient = value.stop_gradient
            return mapping[value]

        copy.arguments = [twin(argument, None) for argument in self.arguments]
        for op in self.ops:
            operands = [mapping.get(operand, operand) for operand in op.operands]
            blocks = [block.clone(mapping) for block in op.blocks]
            new = Op(op.primitive, operands, dict(op.attrs), blocks, op.position)
            new.results = [twin(result, new) for result in op.results]
            copy.ops.append(new)
        copy.yields = [mapping.get(value, value) for value in self.yields]
        return copy


def substitute(block: Block, mapping: Mapping[Value, Value]) -> None:
    """Replace uses of values throughout a block and those nested in it."""
    for op in block.ops:
        op.operands = [mapping.get(operand, operand) for operand in op.operands]
        for nested in op.blocks:
            substitute(nested, mapping)
    block.yields = [mapping.get(value, value) for value in block.yields]


class Program:
    """A block whose arguments are the inputs and whose yields are the outputs."""

    def __init__(self, block: Block | None = None) -> None:
        self.block = block or Block()

    def global_block(self) -> Block:
        return self.block

    @property
    def inputs(self) -> list[Value]:
        return self.block.arguments

    @property
    def outputs(self) -> list[Value]:
        return self.block.yields

    def clone(self) -> Program:
        return Program(self.block.clone({}))

    def __str__(self) -> str:
        return format_program(self)

    def _repr_svg_(self) -> str | None:
        from dy2st.runtime.io.pictures import notebook_svg

        return notebook_svg(self)

    def _repr_mimebundle_(self, include: object = None, exclude: object = None) -> dict[str, str]:
        picture = self._repr_svg_()
        return {"text/plain": str(self)} | ({"image/svg+xml": picture} if picture else {})
