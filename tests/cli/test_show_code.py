import ast
import os
import subprocess
import sys
from pathlib import Path

import pytest

from dy2st.cli import main
from dy2st.cli.targets import Target, parse_target

SAMPLE = '''\
"""Sample."""
from __future__ import annotations

def größe(x):  # a comment
    if x > 0:
        return "é"
    return abs(x)

class Box:
    @staticmethod
    def count(n):
        total = 0
        def add(step):
            nonlocal total
            if step:
                total += step
        for step in range(n):
            add(step)
        return total

sign = lambda x: 1 if x > 0 else -1
'''
ENVIRONMENT = {**os.environ, "PYTHONPATH": str(Path(__file__).parents[2]), "TERM": "xterm", "NO_COLOR": ""}
COMMAND = [sys.executable, "-m", "dy2st", "show-code"]


@pytest.fixture
def sample(tmp_path):
    path = tmp_path / "my sample.py"
    path.write_text(SAMPLE, encoding="utf-8")
    return path


@pytest.fixture
def show(capsys):
    def run(*arguments):
        assert main(["show-code", *map(str, arguments)]) == 0
        return capsys.readouterr().out

    return run


@pytest.mark.parametrize("options", [[], ["--hooks"]])
def test_output_runs_like_the_file(show, sample, options):
    text = show(sample, *options)
    namespace = {}
    exec(text, namespace)
    assert (namespace["größe"](1), namespace["Box"].count(4), namespace["sign"](0)) == ("é", 6, -1)
    assert "_jst.IfElse" in text and "#" not in text and "\x1b" not in text
    assert ("_jst.Call" in text) == bool(options)


@pytest.mark.parametrize(
    "name", ["größe", "Box", "Box.count", "Box.count.add", "Box.count.<locals>.add", "sign"]
)
def test_one_definition(show, sample, name):
    text = show(f"{sample}:{name}")
    compile(text, "shown", "exec")
    assert "_jst.IfElse" in text
    assert ("größe" in text) == (name == "größe")


def test_each_pass(show, sample):
    text = show(f"{sample}:größe", "--passes")
    ast.parse(text)
    assert [line for line in text.splitlines() if line.startswith("#")] == [
        "# ---- original ----",
        "# ---- after the pass: exits ----",
        "# ---- after the pass: control flow ----",
    ]


def test_diff(show, sample):
    lines = show(sample, "--diff").splitlines()
    assert lines[:2] == ["--- original", "+++ rewritten"]
    assert "-    if x > 0:" in lines and "+    def true_fn_0():" in lines


@pytest.mark.parametrize(
    "data",
    [
        SAMPLE.encode("utf-8-sig"),
        SAMPLE.replace("\n", "\r\n").encode(),
        SAMPLE.replace("    ", "\t").rstrip().encode(),
        ("# coding: latin-1\n" + SAMPLE).encode("latin-1"),
    ],
    ids=["bom", "crlf", "tabs", "coding"],
)
def test_files_as_people_save_them(show, sample, data):
    expected = show(sample)
    sample.write_bytes(data)
    assert show(sample) == expected


def test_module_name_runs_neither_module_nor_package(show, tmp_path, monkeypatch):
    (tmp_path / "pack" / "space").mkdir(parents=True)
    (tmp_path / "pack" / "__init__.py").write_text("raise SystemExit(3)")
    (tmp_path / "pack" / "space" / "mod.py").write_text("raise SystemExit(3)\ndef f(x): return x or 1")
    monkeypatch.chdir(tmp_path)
    assert "_jst.Or" in show("pack.space.mod:f")


def test_drive_letters():
    assert parse_target(r"C:\my code\a.py") == Target(r"C:\my code\a.py", None)
    assert parse_target(r"C:\my code\a.py:A.f") == Target(r"C:\my code\a.py", "A.f")


@pytest.mark.parametrize(
    ("data", "suffix", "message"),
    [
        (SAMPLE.encode(), ":nothing", "it defines größe, Box, Box.count, Box.count.add, sign"),
        (b"x = 1\ndef f(:\n", "", ":2: syntax error"),
        (b"break\n", "", ":1: syntax error"),
        (b"\n\n\nx = '\xe9'\n", "", "not Python source text"),
        (b"def f(): return locals()\n", ":f", "f is not rewritten"),
        (b"#" * 2_000_001, "", "larger than"),
        (b"", ".missing.py", "No such file"),
    ],
    ids=lambda value: "data" if isinstance(value, bytes) else None,
)
def test_errors_are_one_line(capsys, sample, data, suffix, message):
    sample.write_bytes(data)
    assert main(["show-code", f"{sample}{suffix}"]) == 1
    output, error = capsys.readouterr()
    assert output == "" and message in error and error.count("\n") == 1


def test_a_function_that_cannot_be_rewritten_is_noted(capsys, sample):
    sample.write_text("async def f(): pass\ndef g(x): return x and 1\n")
    assert main(["show-code", str(sample)]) == 0
    output, error = capsys.readouterr()
    assert "async def f" in output and "_jst.And" in output and ":1: f is not rewritten" in error


def test_closed_pipe_is_quiet(sample):
    read_end, write_end = os.pipe()
    os.close(read_end)
    result = subprocess.run([*COMMAND, sample], stdout=write_end, stderr=subprocess.PIPE, env=ENVIRONMENT)
    os.close(write_end)
    assert (result.returncode, result.stderr) == (0, b"")


@pytest.mark.skipif(not hasattr(os, "openpty"), reason="needs a pseudo-terminal")
def test_colour_on_a_terminal(sample):
    controller, terminal = os.openpty()
    subprocess.run([*COMMAND, f"{sample}:sign"], stdout=terminal, env=ENVIRONMENT, check=True)
    assert b"\x1b[" in os.read(controller, 4096)
    os.close(controller)
    os.close(terminal)
