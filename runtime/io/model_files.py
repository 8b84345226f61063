"""A model in one safetensors file: its state as tensors, and all else as JSON in the metadata."""

import json
import zlib
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from dy2st.runtime.io import documents
from dy2st.runtime.io.attributes import decode_array_type, encode_type
from dy2st.runtime.io.constants import TENSOR_PREFIX, NDArray, as_stored, stored_array
from dy2st.runtime.io.documents import MAX_JSON_BYTES, TOO_LARGE, Json, Malformed, expect, item, record, shown
from dy2st.runtime.io.errors import ExportError, InvalidFile
from dy2st.runtime.io.files import FilePath
from dy2st.runtime.io.nests import Either, Nest, Slot, decode_nest, encode_nest, leaves, slots
from dy2st.runtime.io.program_json import decode_program, encode_program
from dy2st.runtime.io.tensor_files import read_tensors, write_tensors
from dy2st.runtime.ir import INDEX, ArrayType, ListType, Program, Value, accepts
from dy2st.runtime.nn.parameter import Parameter
from dy2st.runtime.tensor import Tensor

METADATA_KEY = "dy2st"
# A frozen parameter is not trainable. A private array is used by the program but is in no state dict.
ROLES = ("parameter", "frozen", "buffer", "private")
# In place of a name: the process's random state, which is not saved.
RANDOM_STATE = None
_RANDOM_STATE_TYPE = ArrayType((1,), np.dtype(np.uint64))


class Graph(NamedTuple):
    """What the model does in one mode."""

    program: Program
    arguments: tuple[Nest, ...]
    results: Nest
    # For each input that is no argument, the name of the state that it is given.
    state: dict[int, str | None]


class Stored(NamedTuple):
    role: str
    array: NDArray
    # Its other names in the state dict, if layers share it.
    aliases: list[str]


class Model(NamedTuple):
    argument_names: tuple[str, ...]
    eval: Graph
    train: Graph
    state: dict[str, Stored]
    training: bool


def stored_as(real: Any, plain_role: str) -> Stored:
    """`plain_role` is for what is no parameter."""
    if not isinstance(real, Tensor):
        return Stored(plain_role, real, [])
    role = "parameter" if not real.stop_gradient else "frozen" if isinstance(real, Parameter) else plain_role
    return Stored(role, real._data, [])


def _encode_state(name: str, stored: Stored) -> Json:
    type = encode_type(ArrayType(stored.array.shape, stored.array.dtype))
    return {"name": name, "role": stored.role, "type": type} | (
        {"aliases": stored.aliases} if stored.aliases else {}
    )


def _encode_graph(graph: Graph, tensors: dict[str, NDArray]) -> Json:
    return {
        "arguments": [encode_nest(argument) for argument in graph.arguments],
        "results": encode_nest(graph.results),
        "state": [list(pair) for pair in graph.state.items()],
        "program": encode_program(graph.program, tensors),
    }


def _checksum(body: Json) -> int:
    return zlib.crc32(json.dumps(body, sort_keys=True, separators=(",", ":")).encode("ascii"))


def encode_model(model: Model) -> tuple[str, dict[str, NDArray]]:
    tensors = {name: as_stored(stored.array) for name, stored in model.state.items()}
    if any(name.startswith(TENSOR_PREFIX) for name in tensors):
        raise ExportError(f"names that start with {TENSOR_PREFIX!r} are reserved")
    body = {
        "argument_names": list(model.argument_names),
        "training": model.training,
        "state": [_encode_state(name, stored) for name, stored in model.state.items()],
        "eval": _encode_graph(model.eval, tensors),
    }
    if (train := _encode_graph(model.train, tensors)) != body["eval"]:
        body["train"] = train
    return documents.dump(documents.MODEL_FORMAT, {"checksum": _checksum(body), **body}), tensors


def write_model(path: FilePath, model: Model) -> None:
    text, tensors = encode_model(model)
    # The header holds the text as a JSON string, and a short entry for each tensor.
    if len(json.dumps(text)) + sum(len(json.dumps(name)) + 200 for name in tensors) > MAX_JSON_BYTES:
        raise ExportError(TOO_LARGE)
    try:
        decode_model(text, tensors)
    except ValueError as error:
        raise ExportError(f"the file would not load: {error}") from error
    write_tensors(path, tensors, {METADATA_KEY: text})


def _decode_state(part: Json, tensors: Mapping[str, NDArray]) -> dict[str, Stored]:
    state = {}
    for entry in (
        record(entry, "name", "role", "type", optional=("aliases",)) for entry in expect(part, list)
    ):
        name, role = expect(entry["name"], str), entry["role"]
        array = stored_array(tensors, name, decode_array_type(entry["type"]))
        if name in state or name.startswith(TENSOR_PREFIX):
            raise Malformed(f"the name {shown(name)} is taken")
        if role not in ROLES or (role == "parameter" and array.dtype.kind != "f"):
            raise Malformed(f"{shown(name)} cannot have the role {shown(role)}")
        state[name] = Stored(
            role, array, [expect(alias, str) for alias in expect(entry.get("aliases", []), list)]
        )
    return state


def _check_slots(nest: Nest, values: list[Value]) -> None:
    for _, leaf in leaves(nest):
        if isinstance(leaf, Either):
            if item(values, leaf.tag).type != INDEX:
                raise Malformed("a tag must be an int64")
            _check_slots(leaf.alternatives, values)
        elif isinstance(leaf, Slot):
            type = item(values, leaf.index).type
            held = type.item if isinstance(type, ListType) else type
            if leaf.kind in ("scalar", "number") and held.shape:
                raise Malformed(f"a {held} is not a {leaf.kind}")


def _decode_bindings(part: Json, program: Program, state: dict[str, Stored]) -> dict[int, str | None]:
    types: dict[str | None, ArrayType] = {RANDOM_STATE: _RANDOM_STATE_TYPE}
    types |= {name: ArrayType(array.shape, array.dtype) for name, (_, array, _) in state.items()}
    bindings = {}
    for pair in expect(part, list):
        match pair:
            case [index, str() | None as name] if name in types:
                if not accepts(item(program.inputs, index).type, types.pop(name)):
                    raise Malformed(f"{shown(name)} does not fit input {index}")
                bindings[index] = name
            case _:
                raise Malformed(f"{shown(pair)} does not pair an input with a state of its own")
    return bindings


def _decode_graph(part: Json, state: dict[str, Stored], tensors: Mapping[str, NDArray], arity: int) -> Graph:
    entry = record(part, "arguments", "results", "state", "program")
    program = decode_program(entry["program"], {k: v for k, v in tensors.items() if k not in state})
    arguments = tuple(map(decode_nest, expect(entry["arguments"], list)))
    graph = Graph(
        program, arguments, decode_nest(entry["results"]), _decode_bindings(entry["state"], program, state)
    )
    _check_slots(graph.arguments, program.inputs)
    _check_slots(graph.results, program.outputs)
    given = [*graph.state, *(slot.index for _, slot in slots(arguments))]
    if len(arguments) != arity or sorted(given) != list(range(len(program.inputs))):
        raise Malformed("the arguments and the state do not match the program's inputs")
    has_lists = any(isinstance(value.type, ListType) for value in program.inputs)
    if has_lists or any(isinstance(leaf, Either) for _, leaf in leaves(arguments)):
        raise Malformed("an argument is not of one fixed form")
    return graph


def decode_model(text: str, tensors: Mapping[str, NDArray]) -> Model:
    """A verified model. Call it inside `documents.reading`."""
    body = documents.parse(text, documents.MODEL_FORMAT)
    record(body, "argument_names", "training", "state", "eval", optional=("train", "checksum"))
    if "checksum" in body and body.pop("checksum") != _checksum(body):
        raise Malformed("the program does not match its checksum")
    names = tuple(expect(name, str) for name in expect(body["argument_names"], list))
    if len(set(names)) < len(names):
        raise Malformed("two arguments have one name")
    state = _decode_state(body["state"], tensors)
    evaluate = _decode_graph(body["eval"], state, tensors, len(names))
    train = _decode_graph(body["train"], state, tensors, len(names)) if "train" in body else evaluate
    return Model(names, evaluate, train, state, expect(body["training"], bool))


def read_model(path: FilePath) -> Model:
    tensors, metadata = read_tensors(path)
    with documents.reading(path):
        if METADATA_KEY not in metadata:
            raise InvalidFile("the file holds tensors but no program; read it with `dy2st.load_state_dict`")
        return decode_model(metadata[METADATA_KEY], tensors)
