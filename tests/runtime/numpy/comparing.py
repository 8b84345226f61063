"""Run a line of `cases.py` in plain NumPy and in each other way, and compare everything that can be seen."""

import ast
import functools
import linecache
import warnings

import numpy as np

import dy2st
import dy2st.runtime as rt
from dy2st.runtime.numpy.nests import leaves

DTYPES = ["float64", "int64", "float32", "complex128", "uint8", "bool", "int16", "float16"]
SHAPES = [(3, 4), (5,), (2, 1, 3), (), (0, 2), (1,)]
_FIXED = {"u": (6,), "v": (6,), "a": (3, 4), "b": (3, 4), "c": (4, 3), "t": (2, 3, 4), "e": (0, 3), "z": ()}
_NAMES = {*_FIXED, *"xyoqsimwnf"}


def _random(rng, shape, dtype):
    values = rng.uniform(-4 if dtype.kind in "ifc" else 0, 4, shape)
    if dtype.kind == "c":
        values = values + 1j * rng.uniform(-2, 2, shape)
    return np.array(np.trunc(values) > 1 if dtype.kind == "b" else values).astype(dtype)


def make_input(name, rng, dtype, shape):
    dtype = np.dtype(dtype)
    if name in "nf":
        return 2 if name == "n" else 0.25
    if name in "imw":
        fixed = {"i": rng.permutation([0, 1, 2, 2, 0]), "m": rng.random((3, 4)) < 0.6}
        return fixed.get(name, np.sort(rng.uniform(0.1, 4, 6)))
    if name == "q":
        root = _random(rng, (3, 3), dtype)
        return (root @ root.conj().T + 3 * np.eye(3)).astype(dtype)
    x = _random(rng, _FIXED.get(name, () if name == "s" else shape), dtype)
    if name == "o" and dtype.kind == "f":
        x.flat[::2] = rng.permutation([np.nan, np.inf, -np.inf, -0.0, 0.0, 0.5])
    return x[()] if name == "s" else x


@functools.cache
def function_of(line):
    """A function with source, whose parameters are the inputs that the line names."""
    names = sorted({node.id for node in ast.walk(ast.parse(line)) if isinstance(node, ast.Name)} & _NAMES)
    *statements, last = line.split("; ")
    source = f"def case({', '.join(names)}):\n" + "".join(
        f"    {s}\n" for s in [*statements, f"return {last}"]
    )
    filename, scope = f"<case {line}>", {"np": np, "__name__": "cases"}
    linecache.cache[filename] = len(source), None, source.splitlines(True), filename
    exec(compile(source, filename, "exec"), scope)
    return scope["case"], names


def outcome(function, args):
    try:
        with warnings.catch_warnings(action="ignore"):
            return function(*args)
    except Exception as error:
        return error


def assert_same(found, expected, exact_types=True):
    if isinstance(expected, Exception):
        assert isinstance(found, type(expected)), f"expected {expected!r}, got {found!r}"
        return
    if isinstance(found, Exception):
        raise found
    if isinstance(expected, list | tuple):
        assert type(found) is type(expected) and len(found) == len(expected)
        for pair in zip(found, expected, strict=True):
            assert_same(*pair, exact_types)
        return
    assert not exact_types or type(found) is type(expected), f"expected {expected!r}, got {found!r}"
    found, expected = (x.numpy() if isinstance(x, rt.Tensor) else x for x in (found, expected))
    if not isinstance(expected, np.ndarray | np.generic | float | complex):
        assert found == expected
        return
    found, expected = np.asarray(found), np.asarray(expected)
    if expected.dtype.kind not in "fc":
        np.testing.assert_array_equal(found, expected, strict=True)
        return
    rounding = 30 * np.finfo(expected.dtype).eps if expected.dtype == np.float16 else 1e-4
    rounding = 1e-6 if np.finfo(expected.dtype).bits == 64 else float(rounding)
    np.testing.assert_allclose(found, expected, rtol=rounding, atol=rounding, strict=True)


def _sharing(result, args):
    results, args = ([getattr(x, "_data", x) for x in leaves(nest)] for nest in (result, args))
    arrays = [x for x in results if isinstance(x, np.ndarray | np.generic)]
    return [[np.shares_memory(x, given) for given in args] for x in arrays]


def _as_tensors(args):
    return [rt.to_tensor(x) if isinstance(x, np.ndarray) else x for x in args]


def _axis_orders(result):
    """For each array, its long axes from the slowest in memory to the fastest."""
    arrays = [x.squeeze() for x in leaves(result) if isinstance(x, np.ndarray) and x.size]
    return [np.argsort(-np.abs(x.strides), kind="stable").tolist() for x in arrays if x.ndim > 1]


def compare(line, mode, dtype, shape, seed=0, backend="numpy", arrange=np.copy):
    """Modes: "static", "dynamic" (sizes, `n` and `f` are unknown), "tensor" and "captured tensor"."""
    function, names = function_of(line)
    rng = np.random.default_rng(seed)
    args = [make_input(name, rng, dtype, shape) for name in names]
    if mode == "dynamic":
        function, _ = function_of("".join(f"{k} = {k}.item(); " for k in names if k in "nf") + line)
        args = [np.array(x) if name in "nf" else x for name, x in zip(names, args, strict=True)]
    spec = [dy2st.InputSpec([None] * x.ndim, x.dtype) for x in args] if mode == "dynamic" else None
    theirs, ours = ([arrange(x) if isinstance(x, np.ndarray) else x for x in args] for _ in range(2))
    if "tensor" in mode:
        ours = _as_tensors(ours)
    if mode == "captured tensor":
        theirs = _as_tensors(theirs)
    expected = outcome(function, theirs)
    if mode != "tensor":
        function = dy2st.to_static(function, input_spec=spec, backend=backend, full_graph=True)
    found = outcome(function, ours)
    if isinstance(found, dy2st.ConversionError):
        raise found
    assert_same(found, expected, mode != "tensor")
    if not (isinstance(expected, ValueError) and "**=" in line):  # NumPy stops at the first negative power.
        assert_same(ours, theirs, mode != "tensor")
    assert _sharing(found, ours) == _sharing(expected, theirs), "views and copies differ"
    is_known = "tensor" not in mode and "sliding_window_view" not in line
    assert not is_known or _axis_orders(found) == _axis_orders(expected), "layouts differ"
