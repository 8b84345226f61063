"""The native back end against NumPy, on random programs."""

import numpy as np
import pytest

from dy2st.runtime.backends.native import compile_native
from dy2st.runtime.backends.native.layouts import narrow
from dy2st.runtime.backends.native.llvm import host_target
from dy2st.runtime.ir import verify
from tests.runtime.native.array_programs import Generator
from tests.runtime.passes.test_random_programs import check_compiled


def check_arrays(seed, **kinds):
    case = Generator(seed, **kinds)
    verify(case.program)
    inputs = [given.copy() for given in case.inputs]
    outputs = compile_native(case.program).run(*inputs)
    for found, expected in zip([*outputs, *inputs], case.expected + case.inputs, strict=True):
        np.testing.assert_array_equal(found, expected, strict=True, err_msg=f"seed {seed}")


@pytest.mark.parametrize("simplified", [False, True])
def test_control_flow_aliasing_and_errors(simplified):
    for seed in range(15):
        check_compiled(seed * 2 + simplified, simplified, compile_native)


def test_small_arrays():
    for seed in range(40):
        check_arrays(seed)


def test_arrays_large_enough_for_tiles_and_threads():
    for seed in range(12):
        check_arrays(seed, large=True)


def test_narrow_arrays_that_are_all_turned(monkeypatch):
    monkeypatch.setattr(narrow._Weigher, "pays", lambda self, value: True)
    for seed in range(30):
        check_arrays(seed, narrow=True)


@pytest.mark.parametrize("cpu", ["sse2", "avx2"])
def test_narrower_vectors(cpu, monkeypatch):
    monkeypatch.setenv("DY2ST_TARGET_CPU", cpu)
    try:
        host_target()
    except ValueError:
        pytest.skip(f"this machine has no {cpu}")
    for seed in range(100, 112):
        check_arrays(seed)
