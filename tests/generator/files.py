"""Save a program and export it, and compare what the files compute with the undecorated function."""

import inspect
import tempfile
from pathlib import Path

import numpy as np
import onnx

import dy2st
from tests.generator import grammar
from tests.generator.comparison import Verdict, cause_of, compiled, run_module
from tests.runtime.io.recorded import onnx_runner

# A file holds no Python state, text or draws from Python's generators.
FEATURES = sorted(set(grammar.FEATURES) - {"outside", "prints", "draws", "text"})
_RANKS = {"x": 1, "y": 1, "m": 2, "k": 1}


def _with_entry(source):
    """Add `entry`, which takes only arrays and gives all of the program's results as one vector."""
    with compiled(source) as code:
        names = list(inspect.signature(run_module(code)["program"]).parameters)
    lines = ["def entry(x, y, m, k):", "n, t, q = 2, 0.5, [0.5]", f"return flat(program({', '.join(names)}))"]
    return source + "\n    ".join(lines) + "\n"


def _outcome(function, given):
    """The result and then each argument; or the name of the error."""
    arrays = [np.array(given[name], np.int64 if name == "k" else np.float64, order="C") for name in _RANKS]
    try:
        with np.errstate(all="ignore"):
            return [np.asarray(function(*arrays)), *arrays]
    except Exception as error:
        return type(error).__name__


def _through_onnx(entry, specs, folder):
    dy2st.export_onnx(entry, folder / "model.onnx", specs)
    model = onnx.load(folder / "model.onnx")
    run_model = onnx_runner(model)

    def run(*arrays):
        named = dict(zip(_RANKS, arrays, strict=True))
        result, *updated = run_model(*arrays)
        for output, array in zip(model.graph.output[1:], updated, strict=True):
            named[output.name.removesuffix("_updated")][...] = array
        return result

    return run


def _through_save(entry, specs, folder):
    dy2st.save(entry, folder / "model.safetensors", specs)
    return dy2st.load(folder / "model.safetensors", "numpy")


def _agree(route, expected, found):
    if isinstance(expected, str) or isinstance(found, str):
        # ONNX has no exceptions, so any failure stands for any other.
        return type(expected) is type(found) and (route == "onnx" or expected == found)
    return all(np.array_equal(*pair, equal_nan=True) for pair in zip(expected, found, strict=True))


ROUTES = {"save": _through_save, "onnx": _through_onnx}


def judge_files(source, routes=tuple(ROUTES)):
    with compiled(_with_entry(source)) as code, tempfile.TemporaryDirectory() as folder:
        namespace = run_module(code)
        entry, calls = namespace["entry"], list(namespace["calls"]())
        size = None if "resize" in source else len(calls[0]["x"])
        specs = [
            dy2st.InputSpec([size] * rank, int if name == "k" else float) for name, rank in _RANKS.items()
        ]
        expected = [_outcome(entry, given) for given in calls]
        for route in routes:
            try:
                function = ROUTES[route](entry, specs, Path(folder))
            except dy2st.ConversionError as error:
                kind = "fault" if "Please report it" in str(error) else "refused"
                return Verdict(kind, f"{route}: {cause_of(str(error))}", str(error))
            except Exception as error:
                if all(isinstance(outcome, str) for outcome in expected):
                    return Verdict("refused", "The function raises whatever the data.")
                return Verdict("fault", f"{route}: {type(error).__name__}", str(error))
            for call, (given, wanted) in enumerate(zip(calls, expected, strict=True)):
                if not _agree(route, wanted, found := _outcome(function, given)):
                    what = (
                        found
                        if isinstance(found, str)
                        else "no error"
                        if isinstance(wanted, str)
                        else "value"
                    )
                    return Verdict("differs", f"{route}: {what}", f"call {call}: {wanted} became {found}")
    return Verdict("captured")
