"""Versioned JSON documents, and strict reading of their parts."""

import json
import os
import reprlib
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, TypeVar

from dy2st.runtime.io.errors import InvalidFile
from dy2st.runtime.io.files import FilePath
from dy2st.runtime.ir import InvalidProgram

Json = Any
T = TypeVar("T")

VERSION = 1
PROGRAM_FORMAT = "dy2st.program"
MODEL_FORMAT = "dy2st.model"

# What safetensors allows for its header, where a saved model keeps its JSON.
MAX_JSON_BYTES = 100_000_000
TOO_LARGE = f"the program is past the limit of {MAX_JSON_BYTES:,} bytes of JSON"

_LONGEST_QUOTATION = 100
_JSON_NAMES = {dict: "an object", list: "an array", str: "a string", int: "an integer", bool: "true or false"}


class Malformed(ValueError):
    """A part of a document is not what the format says."""


def shown(part: Json) -> str:
    """A short, one-line quotation of something from a file."""
    text = reprlib.repr(part)
    return text if len(text) <= _LONGEST_QUOTATION else text[:_LONGEST_QUOTATION] + "..."


def expect(part: Json, kind: type[T]) -> T:
    if type(part) is not kind:
        raise Malformed(f"expected {_JSON_NAMES[kind]}, found {shown(part)}")
    return part


def record(part: Json, *required: str, optional: tuple[str, ...] = ()) -> dict[str, Json]:
    """An object with these keys and no others."""
    fields = expect(part, dict)
    for key in required:
        if key not in fields:
            raise Malformed(f"the key {key!r} is missing from {shown(part)}")
    for key in fields:
        if key not in required and key not in optional:
            raise Malformed(f"unknown key {shown(key)}")
    return fields


def item(table: list[T], index: Json) -> T:
    if not 0 <= expect(index, int) < len(table):
        raise Malformed(f"there is no entry {shown(index)} in a table of {len(table)}")
    return table[index]


def dump(format: str, body: dict[str, Json], *, readable: bool = False) -> str:
    document = {"format": format, "version": VERSION, **body}
    if readable:
        return json.dumps(document, indent=2, allow_nan=False) + "\n"
    return json.dumps(document, separators=(",", ":"), allow_nan=False)


def parse(text: str | bytes, format: str) -> dict[str, Json]:
    """The body of a document, once its format and version are known to be right."""
    try:
        document = json.loads(text)
    except ValueError as error:
        raise InvalidFile(f"not a {format} file, or cut short: its JSON is invalid ({error})") from None
    if not isinstance(document, dict) or document.pop("format", None) != format:
        raise InvalidFile(f"not a {format} file")
    version = document.pop("version", None)
    if type(version) is not int or version < 1:
        raise Malformed(f"{shown(version)} is not a format version")
    if version > VERSION:
        raise InvalidFile(
            f"format version {shown(version)} is newer than this release reads ({VERSION}); upgrade dy2st"
        )
    return document


@contextmanager
def reading(path: FilePath) -> Iterator[None]:
    """Turn every complaint about a file's contents into one InvalidFile that names the file."""
    name = os.fspath(path)
    try:
        yield
    except InvalidFile as error:
        raise InvalidFile(f"{name}: {error}") from None
    except (Malformed, InvalidProgram) as error:
        raise InvalidFile(f"{name}: the file is damaged: {error}") from None
    except RecursionError:
        raise InvalidFile(f"{name}: the file nests too deeply") from None
