"""Programs as JSON data. docs/saving.md specifies the format."""

from collections.abc import Mapping
from pathlib import PureWindowsPath

from dy2st.runtime import ops
from dy2st.runtime.io import attributes
from dy2st.runtime.io.constants import CONTENT_KEYS, NDArray, decode_contents, encode_contents
from dy2st.runtime.io.documents import Json, Malformed, expect, item, record, shown
from dy2st.runtime.io.errors import ExportError, InvalidFile
from dy2st.runtime.io.writes import written_inputs
from dy2st.runtime.ir import Block, Op, Position, Program, Value, verify

MAX_OPS = 500_000
MAX_DEPTH = 100

_TOO_MANY_OPS = f"the program is past the limit of {MAX_OPS:,} ops"
_TOO_DEEP = f"branches and loops nest past the limit of {MAX_DEPTH} levels"
CALLS_PYTHON = "this line runs Python code (such as a print, a hook or a function that is not converted)"


class _Encoder:
    def __init__(self, tensors: dict[str, NDArray] | None, trainable: bool) -> None:
        self.tensors = tensors
        self.trainable = trainable
        self.ids: dict[Value, int] = {}
        self.constants: list[Json] = []
        self.positions: dict[Position, int] = {}
        self.op_count = 0

    def definition(self, value: Value) -> Json:
        self.ids[value] = len(self.ids)
        entry: dict[str, Json] = {"id": self.ids[value], "type": attributes.encode_type(value.type)}
        if value.name is not None:
            entry["name"] = value.name
        if self.trainable and not value.stop_gradient:
            entry["stop_gradient"] = False
        return entry

    def use(self, value: Value) -> int:
        if value.constant is not None and value not in self.ids:
            self.constants.append(self.definition(value) | encode_contents(value.constant, self.tensors))
        return self.ids[value]

    def block(self, block: Block, depth: int) -> Json:
        if depth > MAX_DEPTH:
            raise ExportError(_TOO_DEEP)
        arguments = [self.definition(argument) for argument in block.arguments]
        encoded = []
        for op in block.ops:
            try:
                encoded.append(self.op(op, depth))
            except ExportError as error:
                raise error.at(op.position) from None
        return {"arguments": arguments, "ops": encoded, "yields": [self.use(value) for value in block.yields]}

    def op(self, op: Op, depth: int) -> Json:
        self.op_count += 1
        if self.op_count > MAX_OPS:
            raise ExportError(_TOO_MANY_OPS)
        if op.primitive is ops.host:
            raise ExportError(f"{CALLS_PYTHON}, which a file cannot hold")
        entry: dict[str, Json] = {"op": op.name, "operands": [self.use(value) for value in op.operands]}
        if op.attrs:
            entry["attrs"] = attributes.encode_attributes(op.attrs)
        if op.blocks:
            entry["blocks"] = [self.block(block, depth + 1) for block in op.blocks]
        entry["results"] = [self.definition(result) for result in op.results]
        if op.position is not None:
            entry["position"] = self.positions.setdefault(op.position, len(self.positions))
        return entry


def encode_program(
    program: Program, tensors: dict[str, NDArray] | None = None, *, trainable: bool = True
) -> dict[str, Json]:
    """With `tensors`, large constants are added there and only named in the JSON."""
    verify(program)
    encoder = _Encoder(tensors, trainable)
    block = encoder.block(program.block, 0)
    # The folders on the author's machine are no business of whoever gets the file.
    positions = [[PureWindowsPath(file).name, line, function] for file, line, function in encoder.positions]
    return {"constants": encoder.constants, "positions": positions, "block": block}


class _Decoder:
    def __init__(self, positions: list[Position]) -> None:
        self.positions = positions
        self.values: dict[int, Value] = {}
        self.op_count = 0

    def definition(
        self, part: Json, block: Block | None, op: Op | None = None, more_keys: tuple[str, ...] = ()
    ) -> Value:
        entry = record(part, "id", "type", optional=("name", "stop_gradient", *more_keys))
        if expect(entry["id"], int) in self.values:
            raise Malformed(f"the value {shown(entry['id'])} is defined twice")
        name = expect(entry["name"], str) if "name" in entry else None
        value = self.values[entry["id"]] = Value(attributes.decode_type(entry["type"]), block, op, name)
        value.stop_gradient = expect(entry.get("stop_gradient", True), bool)
        return value

    def constant(self, part: Json, tensors: Mapping[str, NDArray]) -> None:
        value = self.definition(part, None, more_keys=CONTENT_KEYS)
        value.constant = decode_contents(part, attributes.decode_array_type(part["type"]), tensors)
        value.constant.flags.writeable = False

    def uses(self, part: Json) -> list[Value]:
        for number in expect(part, list):
            if expect(number, int) not in self.values:
                raise Malformed(f"the value {shown(number)} is used before it is defined")
        return [self.values[number] for number in part]

    def block(self, part: Json, depth: int) -> Block:
        if depth > MAX_DEPTH:
            raise InvalidFile(_TOO_DEEP)
        entry, block = record(part, "arguments", "ops", "yields"), Block()
        self.op_count += len(expect(entry["ops"], list))
        if self.op_count > MAX_OPS:
            raise InvalidFile(_TOO_MANY_OPS)
        block.arguments = [self.definition(argument, block) for argument in expect(entry["arguments"], list)]
        block.ops = [self.op(op, block, depth) for op in entry["ops"]]
        block.yields = self.uses(entry["yields"])
        return block

    def op(self, part: Json, block: Block, depth: int) -> Op:
        entry = record(part, "op", "operands", "results", optional=("attrs", "blocks", "position"))
        op = Op(
            attributes.primitive_named(entry["op"]),
            self.uses(entry["operands"]),
            attributes.decode_attributes(entry.get("attrs", {})),
            [self.block(nested, depth + 1) for nested in expect(entry.get("blocks", []), list)],
            item(self.positions, entry["position"]) if "position" in entry else None,
        )
        if op.blocks and op.attrs:
            raise Malformed(f"`{op.name}` takes no attributes")
        op.results = [self.definition(result, block, op) for result in expect(entry["results"], list)]
        return op


def _position(part: Json) -> Position:
    match part:
        case [str(file), int(line), str(function)] if 0 <= line < 2**31:
            return Position(file, line, function)
    raise Malformed(f"{shown(part)} is not a position")


def decode_program(part: Json, tensors: Mapping[str, NDArray]) -> Program:
    """A verified program. Call it inside `documents.reading`."""
    entry = record(part, "constants", "positions", "block")
    decoder = _Decoder([_position(position) for position in expect(entry["positions"], list)])
    for constant in expect(entry["constants"], list):
        decoder.constant(constant, tensors)
    program = Program(decoder.block(entry["block"], 0))
    verify(program)
    written_inputs(program)
    return program
