import shutil
import sys

import numpy as np
import pytest

import dy2st
from dy2st.cli import main
from dy2st.runtime import static
from tests.runtime.io.recorded import onnx_runner

SOURCE = """
print("imported")

def shrink(x, limit):
    while x.max() > limit:
        x = x / 2
    return {"file": x, "größe": len(x)}

def noisy(x):
    print(x)
    return x
"""
X = np.array([9.0, 1.0])
SPECS = ["--spec", "float64[?]", "--spec", "float64"]


def shrink(x, limit):
    while x.max() > limit:
        x = x / 2
    return {"file": x, "größe": len(x)}


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    (tmp_path / "shrinking.py").write_text(SOURCE, "utf-8")
    dy2st.save(shrink, "model", [dy2st.InputSpec((None,), "float64"), dy2st.InputSpec((), "float64")])
    np.save("x.npy", X)
    np.save("limit.npy", 2.0)
    np.save("objects.npy", np.array([None]))
    np.save("ints.npy", [1, 2])
    np.savez("named.npz", limit=2.0, x=X)
    np.savez("ordered.npz", X, 2.0)
    np.savez("limit.npz", limit=2.0)
    yield
    for name in ("shrinking", "_shrinking"):
        sys.modules.pop(name, None)


@pytest.mark.parametrize(
    "inputs", [["x.npy", "limit.npy"], ["named.npz"], ["ordered.npz"], ["limit.npz", "x.npy"]]
)
def test_run(inputs):
    assert main(["run", "model", *inputs, "-o", "out.npz"]) == 0
    with np.load("out.npz") as results:
        np.testing.assert_equal(dict(results), shrink(X, 2.0))


def test_run_a_program_that_was_built_by_hand(capsys):
    with static.program_guard(static.Program()) as program:
        static.data("x", [None], "float64") * 2
    static.serialize_program(program, "program.json")
    assert main(["run", "program.json", "x.npy", "--backend", "numpy"]) == 0
    assert capsys.readouterr().out == "output: float64 (2,)\n[18.  2.]\n"


@pytest.mark.parametrize("model", [["model"], ["shrinking.py:shrink", *SPECS], ["shrinking:shrink", *SPECS]])
def test_show_graph(capsys, model):
    assert main(["show-graph", *model, "--simplify"]) == 0
    shown = capsys.readouterr().out
    assert shown.startswith("program(%x: float64[?], %limit: float64):") and "while(" in shown


def test_show_graph_draws(tmp_path):
    pytest.importorskip("graphviz")
    if shutil.which("dot") is None:
        pytest.skip("Graphviz is not installed")
    assert main(["show-graph", "model", "-o", "graph.svg"]) == 0
    assert 'class="cluster"' in (tmp_path / "graph.svg").read_text("utf-8")


def test_export():
    pytest.importorskip("onnxruntime")
    assert main(["export", "model", "out.onnx"]) == 0
    np.testing.assert_equal(onnx_runner("out.onnx")(X, 2.0), list(shrink(X, 2.0).values()))


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("run missing x.npy", "missing: No such file"),
        ("run x.npy x.npy", "not a safetensors file"),
        ("run model x.npy", "takes the inputs ['x', 'limit']"),
        ("run model limit.npz limit.npz", "takes the inputs"),
        ("run model objects.npy limit.npy", "objects.npy: not a whole"),
        ("run model model limit.npy", "model: not a whole"),
        ("run model ints.npy limit.npy", "`x` has dtype int64"),
        ("run model named.npz -o named.npz", "would overwrite an input"),
        ("run model named.npz -o nowhere/out.npz", "nowhere/out.npz: No such file"),
        ("export model model", "would overwrite an input"),
        ("show-graph .", "Is a directory"),
        ("show-graph shrinking.py", "FILE:NAME"),
        ("show-graph shrinking.py:absent", "absent"),
        ("show-graph shrinking.py:shrink", "--spec"),
        ("show-graph shrinking.py:shrink --spec float[", "not a type"),
        ("export shrinking.py:noisy out.onnx --spec int8", "shrinking.py:10"),
    ],
)
def test_failures_are_one_line(capsys, command, message):
    assert main(command.split()) == 1
    (line,) = capsys.readouterr().err.removeprefix("imported\n").splitlines()
    assert message in line
