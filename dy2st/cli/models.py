"""Finding the model that a command names: a saved file, a program as JSON, or Python source."""

import argparse
import contextlib
import importlib
import importlib.util
import os
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

from dy2st.cli.errors import CommandError
from dy2st.cli.targets import parse_target

if TYPE_CHECKING:
    from dy2st.runtime.io.model_files import Model

SOURCE_HELP = "a saved model, a program as .json, or FILE:NAME or package.module:NAME (which is imported)"


def add_model_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("model", metavar="MODEL", help=SOURCE_HELP)
    parser.add_argument(
        "--spec",
        action="append",
        metavar="TYPE",
        help="for Python source, once for each argument: for example 'float32[?,3]' or int64",
    )


@contextlib.contextmanager
def reported() -> Iterator[None]:
    """Failures that the user can put right become one-line errors."""
    from dy2st import ConversionError
    from dy2st.runtime.io import ExportError, InvalidFile

    try:
        yield
    except BrokenPipeError:
        raise
    except OSError as error:
        raise CommandError(f"{error.filename}: {error.strerror}" if error.filename else str(error)) from None
    except (ConversionError, ExportError, InvalidFile, ImportError) as error:
        raise CommandError(" ".join(line.strip() for line in str(error).splitlines())) from None


@contextlib.contextmanager
def users_code(what: str) -> Iterator[None]:
    try:
        with reported():
            yield
    except CommandError:
        raise
    except Exception as error:
        words = " ".join([str(error), *(f"({note})" for note in getattr(error, "__notes__", ()))]).split()
        raise CommandError(f"{what}: {type(error).__name__}: {' '.join(words)}") from None


def require_distinct(output: str, *inputs: str) -> None:
    for path in (parse_target(name).location for name in inputs):
        if os.path.exists(output) and os.path.exists(path) and os.path.samefile(output, path):
            raise CommandError(f"{output}: the output would overwrite an input")


def _import(location: str) -> Any:
    if not location.endswith(".py"):
        sys.path.insert(0, os.getcwd())
        return importlib.import_module(location)
    path = Path(location).resolve(strict=True)
    sys.path.insert(0, str(path.parent))
    name = path.stem if path.stem not in sys.modules else f"_{path.stem}"
    spec = importlib.util.spec_from_file_location(name, path)
    assert spec is not None and spec.loader is not None
    module = sys.modules[name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def _spec(text: str) -> Any:
    from dy2st import InputSpec
    from dy2st.runtime.io.attributes import decode_array_type

    try:
        return InputSpec(*decode_array_type(text.replace(" ", "")))
    except ValueError as error:
        raise CommandError(f"--spec: {error}; write it like 'float32[?,3]'") from None


def _captured(location: str, qualname: str, specs: list[str] | None, with_training: bool) -> "Model":
    from dy2st.capture.targets import UnknownArguments
    from dy2st.saving import model_of

    input_spec = specs and [_spec(text) for text in specs]
    # What the module prints must not end up in a picture or a listing.
    with users_code(f"{location}:{qualname}"), contextlib.redirect_stdout(sys.stderr):
        target = _import(location)
        for name in qualname.split("."):
            target = getattr(target, name)
        try:
            return model_of(target, input_spec, with_training=with_training)
        except UnknownArguments:
            raise CommandError(f"{qualname} takes arguments: give the type of each with --spec") from None


def _from_json(path: str) -> "Model":
    """A program that was built by hand has no outputs, so it gives the results of its last op."""
    from dy2st.runtime.io.model_files import RANDOM_STATE, Graph, Model, Stored
    from dy2st.runtime.io.nests import Slot
    from dy2st.runtime.ir import ListType
    from dy2st.runtime.ops.random import STATE
    from dy2st.runtime.static import deserialize_program

    program = deserialize_program(path)
    if any(isinstance(value.type, ListType) for value in program.inputs):
        raise CommandError(f"{path}: the program takes a list, which commands cannot give it")
    if not program.outputs and program.block.ops:
        program.outputs.extend(program.block.ops[-1].results)
    arguments, state = {}, {}
    bindings: dict[int, str | None] = {}
    for place, value in enumerate(program.inputs):
        array = program.recording.bound.get(value)
        name = value.name if value.name and value.name not in arguments else f"input_{place}"
        if array is None:
            value.name, arguments[name] = name, Slot(place, "array")
        elif array is STATE.position:
            bindings[place] = RANDOM_STATE
        else:
            bindings[place], state[str(place)] = str(place), Stored("private", array, [])
    results = tuple(Slot(place, "array") for place in range(len(program.outputs)))
    graph = Graph(program, tuple(arguments.values()), results[0] if len(results) == 1 else results, bindings)
    return Model(tuple(arguments), graph, graph, state, training=False)


def find_model(arguments: argparse.Namespace, *, with_training: bool = False) -> "Model":
    from dy2st.runtime.io.model_files import read_model

    target = parse_target(arguments.model)
    if target.qualname is not None:
        return _captured(target.location, target.qualname, arguments.spec, with_training)
    if target.location.endswith(".py"):
        raise CommandError(f"{target.location}: name a function or a layer in it, as FILE:NAME")
    if arguments.spec:
        raise CommandError("--spec is for Python source; a saved file has its own")
    return _from_json(target.location) if target.location.endswith(".json") else read_model(target.location)
