"""A program alone in a JSON file."""

from dy2st.runtime.io import documents
from dy2st.runtime.io.errors import ExportError, InvalidFile
from dy2st.runtime.io.files import FilePath, write_bytes
from dy2st.runtime.io.program_json import decode_program, encode_program
from dy2st.runtime.ir import Program

# What safetensors allows for its header, where a saved model keeps the same JSON.
MAX_JSON_BYTES = 100_000_000

TOO_LARGE = f"the program is past the limit of {MAX_JSON_BYTES:,} bytes of JSON"


def serialize_program(
    program: Program,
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
    if not isinstance(program, Program):
        raise TypeError(f"expected a Program, got {type(program).__name__}")
    body = {"program": encode_program(program, trainable=trainable)}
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
        body = documents.record(documents.parse(text, documents.PROGRAM_FORMAT), "program")
        return decode_program(body["program"], {})
