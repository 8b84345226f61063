"""A program that comes from the disk cache does what a newly compiled one does."""

import os
import shutil
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest

import dy2st
from dy2st.runtime import ir, ops, sources
from dy2st.runtime.backends import compile_program
from dy2st.runtime.backends.executable import RecalledExecutable

SCRIPT = """
import sys
import numpy as np
import dy2st

@dy2st.to_static(full_graph=True)
def step(x, k):
    while x.max() > 1:
        x = x / 2
    return np.exp(x).sum() + x[k] + np.linalg.inv(np.eye(3) * x[1]).sum()

for x in np.arange(5.0), np.arange(500_000.0):
    assert np.isclose(step(x, np.int64(2)), step.dygraph_function(x, 2))
compiler = "llvmlite.binding", "gast", "dy2st.runtime.passes", "dy2st.runtime.backends.native.lowering"
print(any(name in sys.modules for name in compiler))
try:
    step(np.arange(5.0), np.int64(7))
except IndexError as error:
    print(error)
"""


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.setenv("DY2ST_CACHE_DIR", str(tmp_path / "cache"))
    return tmp_path / "cache"


def run_script(path, **environment):
    command = [sys.executable, str(path)]
    finished = subprocess.run(command, env=os.environ | environment, capture_output=True, text=True)
    assert finished.returncode == 0, finished.stderr
    return finished.stdout.splitlines()


def recalled(function, *example):
    """The second of two captures."""
    first, second = (dy2st.to_static(function, full_graph=True) for _ in range(2))
    first.entry_for(*example)
    assert isinstance(second.entry_for(*example).executable, RecalledExecutable)
    return second


def test_a_new_process_needs_no_compiler_until_files_are_lost(tmp_path, folder):
    script = tmp_path / "script.py"
    script.write_text(SCRIPT)
    error = "index 7 is out of bounds for axis 0 with size 5"
    assert run_script(script) == ["True", error]
    assert run_script(script) == ["False", error]
    for path in sorted(folder.glob("*/*"))[::2]:
        path.unlink()
    assert run_script(script)[1] == error


def test_an_edit_to_the_compiler_takes_effect(tmp_path):
    copy = tmp_path / "checkout" / "dy2st"
    shutil.copytree(Path(dy2st.__file__).parent, copy, ignore=shutil.ignore_patterns("__pycache__"))
    script = tmp_path / "script.py"
    script.write_text(
        "import numpy as np, dy2st\n"
        "def add(x): return x + x\n"
        "print(type(dy2st.to_static(add).entry_for(np.ones(2)).executable).__name__)\n"
    )

    def kinds():
        time.sleep(sources._clock_step(script.stat().st_ctime_ns) / 1e9)
        return [run_script(script, PYTHONPATH=str(copy.parent))[0] for _ in range(2)]

    assert kinds() == ["Executable", "RecalledExecutable"]
    edited = copy / "runtime" / "passes" / "pipeline.py"
    status = edited.stat()
    edited.write_text(edited.read_text().replace("The passes", "THE PASSES", 1))
    os.utime(edited, ns=(status.st_atime_ns, status.st_mtime_ns))
    assert kinds() == ["Executable", "RecalledExecutable"]


@pytest.mark.parametrize("pair", [(0.0, -0.0), (1, 1.0), (np.arange(900.0), np.arange(900.0) % 899)])
def test_programs_that_differ_only_in_a_constant_are_told_apart(pair):
    for number in pair * 2:
        program = ir.Program()
        program.block.yields = [ir.constant(number)]
        [result] = compile_program(program).run()
        assert (result.dtype, result.tobytes()) == (np.asarray(number).dtype, np.asarray(number).tobytes())


def test_python_is_called_through_this_programs_own_functions():
    for amount in 1.0, 2.0:
        program = ir.Program()
        x = program.block.add_argument(ir.ArrayType((2,), np.dtype(float)))
        attributes = {"function": lambda x, amount=amount: [x + amount], "types": (x.type,)}
        program.block.yields = program.block.append(ops.host, [x], attributes).results
        executable = compile_program(program)
        assert executable.run(np.zeros(2))[0].tolist() == [amount] * 2
    assert isinstance(executable, RecalledExecutable)


def test_a_users_primitive_is_never_taken_for_an_earlier_one():
    for scalar, expected in [(lambda emit, x: x + x, 6), (lambda emit, x: x * x, 9)]:
        primitive = ops.Primitive("of_the_user", kernel=np.positive, infer=lambda x: x.type, scalar=scalar)
        del ops.PRIMITIVES[primitive.name]
        program = ir.Program()
        x = program.block.add_argument(ir.ArrayType((), np.dtype(float)))
        program.block.yields = program.block.append(primitive, [x]).results
        executable = compile_program(program)
        assert not isinstance(executable, RecalledExecutable)
        assert executable.run(3.0)[0] == (3 if executable.numpy_ops else expected)


def test_errors_keep_their_type_message_and_line():
    def select(x, y):
        return x[x > 0] + y

    x, y = np.array([1.0, 2.0, 3.0]), np.ones(2)
    with pytest.raises(ValueError) as expected:
        select(x, y)
    with pytest.raises(ValueError) as found:
        recalled(select, x, y)(x, y)
    assert str(found.value) == str(expected.value)
    assert found.traceback[-1].lineno == expected.traceback[-1].lineno


def test_lists_and_numpy_calls_work():
    def spectra(x):
        parts = []
        while x.max() > 1:
            x = x / 2
            parts.append(np.fft.hfft(x))
        return parts

    x = np.arange(8.0)
    static = recalled(spectra, x)
    np.testing.assert_array_equal(static(x), spectra(x))
    executable = static.program_cache.last().executable
    assert [op.name for op in executable.numpy_ops] == ["library_call"]
    assert "define" in executable.source
