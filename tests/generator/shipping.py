"""Save a generated program and export it to ONNX, then compare both with the program itself."""

import copy
import inspect
import warnings

import numpy as np

import dy2st
from dy2st.runtime.io.nests import leaves
from tests.generator.comparison import BACKENDS, Verdict, cause_of, compiled, run_module
from tests.runtime.io.recorded import onnx_runner

CALLS = 4


def _spec(value, dynamic):
    if not isinstance(value, np.ndarray):
        return value
    return dy2st.InputSpec([None] * value.ndim if dynamic else value.shape, value.dtype)


def _outcome(function, arguments):
    """The result and the arguments afterwards, or the class of the error."""
    arguments = copy.deepcopy(arguments)
    try:
        return function(*arguments), arguments
    except Exception as error:
        return type(error), str(error)


def _facts(nest):
    return [
        (keys, type(leaf), repr(np.asarray(leaf).tolist()), np.shape(leaf)) for keys, leaf in leaves(nest)
    ]


def _loaded_differs(found, expected):
    if isinstance(expected[0], type):
        return found[0] is not expected[0]
    return _facts(found) != _facts(expected)


def _onnx_differs(run, arguments, expected):
    """ONNX gives flat arrays, with one dtype where Python has a choice, and cannot name an error's class."""
    found = _outcome(run, [argument for argument in arguments if isinstance(argument, np.ndarray)])[0]
    if isinstance(found, type) or isinstance(expected[0], type):
        return isinstance(found, type) != isinstance(expected[0], type) and found
    wanted = [leaf for _, leaf in leaves(expected[0]) if not isinstance(leaf, str | None)]
    given = [leaf for _, leaf in leaves(found[: len(found) - len(run.updated)])]
    if len(given) != len(wanted):
        return found
    arrays = dict(zip(run.names, (x for x in expected[1] if isinstance(x, np.ndarray)), strict=True))
    wanted += [arrays[name] for name in run.updated]
    given += found[len(found) - len(run.updated) :]
    pairs = zip(given, wanted, strict=True)
    same = all(a.shape == np.shape(b) and np.allclose(a, b, 1e-6, 1e-12, equal_nan=True) for a, b in pairs)
    return not same and found


def judge_shipped(source, folder, dynamic, backends=BACKENDS):
    """The kind is "refused", "saved" (but not exported), "exported" or "differs"."""
    with compiled(source) as code, warnings.catch_warnings(action="ignore"):
        namespace = run_module(code)
        function = namespace["program"]
        names = inspect.signature(function).parameters
        calls = [[namespace["inputs"](seed)[name] for name in names] for seed in range(CALLS)]
        try:
            dy2st.save(function, folder / "model", [_spec(value, dynamic) for value in calls[0]])
        except dy2st.ConversionError as error:
            return Verdict(
                "fault" if "report it" in str(error) else "refused", cause_of(str(error)), str(error)
            )
        except Exception as error:
            always = all(isinstance(_outcome(function, call)[0], type) for call in calls)
            return Verdict(
                "refused" if always else "differs", f"save raises {type(error).__name__}", str(error)
            )
        expected = [_outcome(function, call) for call in calls]
        for backend in backends:
            loaded = dy2st.load(folder / "model", backend)
            for call, wanted in zip(calls, expected, strict=True):
                if _loaded_differs(found := _outcome(loaded, call), wanted):
                    return Verdict("differs", f"{backend}: loaded", f"expected {wanted}\nfound {found}")
        try:
            dy2st.export_onnx(loaded, folder / "onnx")
        except dy2st.ConversionError as error:
            return Verdict("saved", cause_of(str(error)), str(error))
        try:
            run = onnx_runner(folder / "onnx")
        except Exception as error:
            return Verdict("differs", "onnxruntime rejects it", str(error))
        for call, wanted in zip(calls, expected, strict=True):
            if (found := _onnx_differs(run, call, wanted)) is not False:
                return Verdict("differs", "onnxruntime", f"expected {wanted}\nfound {found}")
        return Verdict("exported")
