"""Check that a program is well formed, so that back ends can trust its types."""

from dy2st.runtime.ir.graph import Block, Op, Program, Value
from dy2st.runtime.ir.types import ArrayType, accepts


class InvalidProgram(ValueError):
    """A program breaks a rule of the IR."""


def verify(program: Program) -> None:
    _verify_block(program.block, set(), set())


def _verify_block(block: Block, visible: set[Value], defined: set[Value]) -> None:
    def define(values: list[Value], op: Op | None) -> None:
        for value in values:
            if value in defined or value.constant is not None:
                raise InvalidProgram(f"{value!r} is defined twice")
            if value.block is not block or value.op is not op:
                raise InvalidProgram(f"{value!r} does not point to its definition")
            _verify_sizes(value)
            defined.add(value)
            visible.add(value)

    define(block.arguments, None)
    for op in block.ops:
        _verify_uses(op.operands, visible, f"`{op.name}`")
        if len(op.blocks) != len(op.primitive.block_names):
            raise InvalidProgram(f"`{op.name}` has {len(op.blocks)} blocks")
        for nested in op.blocks:
            _verify_block(nested, visible, defined)
        _verify_types(op)
        define(op.results, op)
    _verify_uses(block.yields, visible, "a block's exit")
    visible.difference_update(block.values())


def _verify_sizes(value: Value) -> None:
    shape = value.type.shape if isinstance(value.type, ArrayType) else value.type.item.shape
    if not all(size is None or (type(size) is int and size >= 0) for size in shape):
        raise InvalidProgram(f"{value!r} has a size that no array can have")


def _verify_uses(values: list[Value], visible: set[Value], user: str) -> None:
    for value in values:
        if value.constant is None and value not in visible:
            raise InvalidProgram(f"{user} uses {value!r}, which is not defined before it")
        if value.constant is not None and value.type != ArrayType(value.constant.shape, value.constant.dtype):
            raise InvalidProgram(f"{user} uses a constant that is not of its stated type")


def _verify_types(op: Op) -> None:
    try:
        expected = op.primitive.result_types(op)
    except Exception as error:  # A damaged op can fail its rule in any way.
        raise InvalidProgram(f"`{op.name}` does not take these operands: {error}") from error
    stated = [result.type for result in op.results]
    if len(stated) != len(expected) or not all(map(accepts, stated, expected)):
        raise InvalidProgram(f"`{op.name}` gives {_listed(expected)}, not {_listed(stated)}")


def _listed(types: object) -> str:
    return ", ".join(map(str, types)) if isinstance(types, list) and types else "nothing"
