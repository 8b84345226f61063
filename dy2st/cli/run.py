"""`dy2st run`: call a model on arrays from files."""

import argparse
import zipfile
from typing import Any

import numpy as np

from dy2st.cli.errors import CommandError
from dy2st.cli.models import add_model_arguments, find_model, reported, require_distinct, users_code
from dy2st.runtime.backends import BACKENDS


def register(subparsers: Any) -> None:
    summary = "call a model, in inference mode, on arrays from .npy and .npz files"
    parser = subparsers.add_parser("run", help=summary, description=summary)
    add_model_arguments(parser)
    parser.add_argument(
        "inputs", nargs="*", metavar="INPUT", help=".npy files in order, or .npz files by name"
    )
    parser.add_argument("-o", "--output", metavar="OUT.npz", help="write the results here, not to the screen")
    parser.add_argument("--backend", choices=BACKENDS, default="native")
    parser.set_defaults(run=run)


def _read(path: str) -> list[tuple[str | None, Any]]:
    """Each array with its name. `np.savez` calls those that it is given by position `arr_0` and so on."""
    with open(path, "rb") as file:
        try:
            loaded = np.load(file, allow_pickle=False)
            if isinstance(loaded, np.ndarray):
                return [(None, loaded)]
            return [(None if name == f"arr_{k}" else name, x) for k, (name, x) in enumerate(loaded.items())]
        except Exception:  # NumPy and zipfile have many ways to say so.
            raise CommandError(f"{path}: not a whole .npy or .npz file of numbers") from None


def _matched(names: list[str], paths: list[str]) -> list[Any]:
    """An array for each of the model's inputs."""
    given = [pair for path in paths for pair in _read(path)]
    by_name = {name: array for name, array in given if name is not None}
    unnamed = [array for name, array in given if name is None]
    if (
        len(given) != len(names)
        or len(by_name) + len(unnamed) != len(names)
        or not by_name.keys() <= set(names)
    ):
        found = [name or "unnamed" for name, _ in given]
        raise CommandError(f"the model takes the inputs {names}, but the files hold {found}")
    return [by_name[name] if name in by_name else unnamed.pop(0) for name in names]


def _write(path: str, arrays: dict[str, Any]) -> None:
    from dy2st.runtime.io.files import replacing

    # Not `np.savez`, whose own parameters would clash with results named `file` or `allow_pickle`.
    with replacing(path) as temporary, zipfile.ZipFile(temporary, "w") as archive:
        for name, array in arrays.items():
            with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                np.save(member, array, allow_pickle=False)


def run(arguments: argparse.Namespace) -> None:
    from dy2st.runtime import no_grad
    from dy2st.runtime.io.flat import output_name
    from dy2st.runtime.io.nests import Slot, leaves, map_leaves, slots
    from dy2st.saving import LoadedLayer

    with reported():
        if arguments.output:
            require_distinct(arguments.output, arguments.model, *arguments.inputs)
        model = find_model(arguments)
        places = [slot.index for _, slot in slots(model.eval.arguments)]
        names = [str(model.eval.program.inputs[place].name) for place in places]
        arrays = dict(zip(places, _matched(names, arguments.inputs), strict=True))
        call = map_leaves(
            lambda leaf: arrays[leaf.index] if isinstance(leaf, Slot) else leaf, model.eval.arguments
        )
        with users_code(arguments.model), no_grad():
            results = LoadedLayer(model, arguments.backend).eval()(*call)
        found = leaves(results)
        outputs = {
            output_name(keys): np.asarray(x) for keys, x in found if not isinstance(x, np.dtype | None)
        }
        if arguments.output:
            _write(arguments.output, outputs)
        else:
            for name, array in outputs.items():
                print(f"{name}: {array.dtype} {array.shape}\n{array}")
