"""A program alone in a JSON file."""

from dy2st.runtime import ir
from dy2st.runtime.io import documents
from dy2st.runtime.io.constants import CONTENT_KEYS, NDArray, decode_contents, encode_contents
from dy2st.runtime.io.documents import MAX_JSON_BYTES, TOO_LARGE, Json, Malformed, expect, item, record
from dy2st.runtime.io.errors import ExportError, InvalidFile
from dy2st.runtime.io.files import FilePath, write_bytes
from dy2st.runtime.io.program_json import decode_program, encode_program
from dy2st.runtime.ops.random import STATE
from dy2st.runtime.static.program import Program


def _encode_bound(program: ir.Program) -> list[Json]:
    """The parameters that a program read while it was recorded, with the values they have now."""
    bound = program.recording.bound if isinstance(program, Program) else {}
    return [
        {"input": place}
        | ({"random": True} if bound[value] is STATE.position else encode_contents(bound[value], None))
        for place, value in enumerate(program.inputs)
        if value in bound
    ]


def _decode_bound(part: Json, program: ir.Program) -> tuple[ir.Value, NDArray]:
    entry = record(part, "input", optional=("random", *CONTENT_KEYS))
    value = item(program.inputs, entry["input"])
    if not isinstance(value.type, ir.ArrayType):
        raise Malformed("a list cannot be bound")
    if "random" not in entry:
        return value, decode_contents(entry, value.type, {}).copy()
    if value.type != (STATE.position.shape, STATE.position.dtype):
        raise Malformed(f"a {value.type} cannot be the random state")
    return value, STATE.position


def serialize_program(
    program: ir.Program,
    path: FilePath,
    *,
    overwrite: bool = True,
    readable: bool = False,
    trainable: bool = True,
) -> None:
    """Write `program` as versioned JSON, atomically.

    `readable` indents the text. With `trainable=False`, every value loads with `stop_gradient=True`.
    With `overwrite=False`, a file that exists is kept and FileExistsError is raised.
    """
    if not isinstance(program, ir.Program):
        raise TypeError(f"expected a Program, got {type(program).__name__}")
    body = {"program": encode_program(program, trainable=trainable), "bound": _encode_bound(program)}
    text = documents.dump(documents.PROGRAM_FORMAT, body, readable=readable)
    if len(text) > MAX_JSON_BYTES:
        raise ExportError(f"{TOO_LARGE}; `dy2st.save` stores large arrays outside the JSON")
    write_bytes(path, text.encode("ascii"), overwrite=overwrite)


def deserialize_program(path: FilePath) -> Program:
    """Read and verify what `serialize_program` wrote. No code from the file is run."""
    with open(path, "rb") as file, documents.reading(path):
        text = file.read(MAX_JSON_BYTES + 1)
        if len(text) > MAX_JSON_BYTES:
            raise InvalidFile(TOO_LARGE)
        body = record(documents.parse(text, documents.PROGRAM_FORMAT), "program", "bound")
        program = Program(decode_program(body["program"], {}).block)
        program.recording.bound.update(_decode_bound(part, program) for part in expect(body["bound"], list))
        return program
