"""Which of the caller's arrays a program changes."""

from typing import NamedTuple

from dy2st.runtime import ops
from dy2st.runtime.ir import Block, InvalidProgram, Op, Program, Value

_NOT_AN_INPUT = "a write to the caller's array does not start from an input"


class Write(NamedTuple):
    first: Op
    # What the input holds when the program ends, if the outermost block has a value for that.
    final: Value | None


def written_inputs(program: Program) -> dict[Value, Write]:
    """Raises InvalidProgram if a write to the caller's memory could reach anything but one input."""
    from dy2st.runtime.passes import outside_states  # The passes are slow to import.

    origins = {value: value for value in program.inputs}
    first: dict[Value, Op] = {}
    latest = _follow(program.block, origins, first)
    if not outside_states(program) <= origins.keys():
        raise InvalidProgram(_NOT_AN_INPUT)
    return {value: Write(op, latest.get(value)) for value, op in first.items()}


def _follow(block: Block, origins: dict[Value, Value], first: dict[Value, Op]) -> dict[Value, Value | None]:
    """Note in `origins` the input that each value is a state of. Gives the last state of each one written."""
    latest: dict[Value, Value | None] = {}
    for op in block.ops:
        if op.primitive is ops.update and op.attrs.get("outside"):
            if op.operands[0] not in origins:
                raise InvalidProgram(_NOT_AN_INPUT)
            origin = origins[op.result] = origins[op.operands[0]]
            first.setdefault(origin, op)
            latest[origin] = op.result
        elif op.primitive in (ops.if_op, ops.while_op):
            latest.update(_follow_nested(op, origins, first))
    return latest


def _follow_nested(op: Op, origins: dict[Value, Value], first: dict[Value, Op]) -> dict[Value, Value | None]:
    if op.primitive is ops.while_op:
        (body,) = op.blocks
        sources = op.operands[2:], body.yields[1:]
        entering = zip(body.arguments[1:], sources[0], strict=True)
        origins.update({argument: origins[value] for argument, value in entering if value in origins})
    else:
        sources = op.blocks[0].yields, op.blocks[1].yields
    inner = [_follow(block, origins, first) for block in op.blocks]
    latest: dict[Value, Value | None] = {origin: None for states in inner for origin in states}
    for result, one, other in zip(op.results, *sources, strict=True):
        origin = origins.get(one)
        if origin is not None and origin is origins.get(other):
            origins[result] = origin
            if any(states.get(origin) in (one, other) for states in inner):
                latest[origin] = result
    return latest
