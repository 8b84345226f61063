"""Reading the source that `FILE[:QUALNAME]` or `package.module[:QUALNAME]` names, without running it."""

import ast
import os
import re
import sys
import warnings
from dataclasses import dataclass
from importlib.machinery import ModuleSpec, PathFinder
from importlib.util import decode_source, find_spec

from dy2st.cli.errors import CommandError

MAX_FILE_BYTES = 2_000_000


@dataclass(frozen=True)
class Target:
    location: str  # a path or a module name, as typed
    qualname: str | None


def _is_dotted_name(text: str) -> bool:
    return all(part.isidentifier() for part in text.split("."))


def parse_target(text: str) -> Target:
    """A colon may also follow a drive letter, or be part of a file's name."""
    location, _, qualname = text.rpartition(":")
    if not location or os.path.exists(text) or re.search(r"[/\\]|\.py$", qualname):
        return Target(text, None)
    return Target(location, qualname.replace(".<locals>", "") or None)


def _find_module(name: str) -> ModuleSpec | None:
    """`find_spec` on a dotted name would import the packages above it."""
    first, *rest = name.split(".")
    spec = PathFinder.find_spec(first, ["", *sys.path])
    if spec is None and first not in sys.modules:
        spec = find_spec(first)  # editable installs have finders of their own
    for part in rest:
        if spec is None or spec.submodule_search_locations is None:
            return None
        spec = PathFinder.find_spec(part, list(spec.submodule_search_locations))
    return spec


def _read(location: str) -> bytes:
    if os.path.isfile(location) or location.endswith(".py") or not _is_dotted_name(location):
        with open(location, "rb") as file:
            return file.read(MAX_FILE_BYTES + 1)
    spec = _find_module(location)
    if spec is None:
        raise CommandError(f"{location}: no such file or module")
    if spec.loader is None or not hasattr(spec.loader, "get_data") or not str(spec.origin).endswith(".py"):
        raise CommandError(f"{location}: a folder, or a module without Python source")
    return bytes(spec.loader.get_data(spec.origin))


def read_module(location: str) -> tuple[str, ast.Module]:
    """The text and the tree of a file or module that Python would accept."""
    try:
        data = _read(location)
        if len(data) > MAX_FILE_BYTES:
            raise CommandError(f"{location}: larger than the limit of {MAX_FILE_BYTES:,} bytes")
        text = decode_source(data)
        with warnings.catch_warnings(action="ignore"):
            compile(text, location, "exec", dont_inherit=True)  # finds what parsing does not: a stray `break`
            return text, ast.parse(text, location)
    except OSError as error:
        raise CommandError(f"{location}: {error.strerror}") from None
    except SyntaxError as error:
        line = f":{error.lineno}" if error.lineno else ""
        raise CommandError(f"{location}{line}: syntax error: {error.msg}") from None
    except (ValueError, LookupError) as error:
        raise CommandError(f"{location}: not Python source text: {error}") from None
    except (RecursionError, MemoryError):
        raise CommandError(f"{location}: nests too deeply for Python's parser") from None
