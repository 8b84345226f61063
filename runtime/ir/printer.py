"""Programs as readable text."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING, Any

import numpy as np

if TYPE_CHECKING:
    from dy2st.runtime.ir.graph import Block, Op, Program, Value

LONGEST_PRINTED_CONSTANT = 8


def format_attribute(value: Any) -> str:
    if isinstance(value, np.dtype):
        return value.name
    if isinstance(value, str):
        return repr(value)
    if type(value) is tuple:
        return "[" + ", ".join(map(format_attribute, value)) + "]"
    return str(getattr(value, "__name__", value))


class Printer:
    """Numbers values in the order it meets them."""

    def __init__(self) -> None:
        self.labels: dict[Value, str] = {}
        self.taken: set[str] = set()

    def label(self, value: Value) -> str:
        if value.constant is not None:
            short = value.constant.size <= LONGEST_PRINTED_CONSTANT
            return f"{value.type}({value.constant.tolist() if short else '...'})"
        if value not in self.labels:
            name = value.name
            if name is None or name in self.taken or not name.isprintable() or name.isdigit():
                name = str(len(self.labels))
            self.taken.add(name)
            self.labels[value] = f"%{name}"
        return self.labels[value]

    def uses(self, values: Iterable[Value]) -> str:
        return ", ".join(map(self.label, values))

    def definitions(self, values: Iterable[Value]) -> str:
        return ", ".join(f"{self.label(value)}: {value.type}" for value in values)

    def headline(self, op: Op) -> str:
        arguments = [self.label(operand) for operand in op.operands]
        arguments += [f"{name}={format_attribute(value)}" for name, value in op.attrs.items()]
        call = f"{op.name}({', '.join(arguments)})"
        return f"{self.definitions(op.results)} = {call}" if op.results else call

    def op_lines(self, op: Op) -> Iterator[str]:
        yield self.headline(op)
        for name, block in zip(op.primitive.block_names, op.blocks, strict=True):
            yield from ("  " + line for line in self.block_lines(name, block, "yield"))

    def block_lines(self, name: str, block: Block, exit_word: str) -> Iterator[str]:
        yield f"{name}({self.definitions(block.arguments)}):" if block.arguments else f"{name}:"
        for op in block.ops:
            yield from ("  " + line for line in self.op_lines(op))
        yield f"  {exit_word} {self.uses(block.yields)}".rstrip()


def format_op(op: Op) -> str:
    return "\n".join(Printer().op_lines(op))


def format_program(program: Program) -> str:
    return "\n".join(Printer().block_lines("program", program.block, "return"))
