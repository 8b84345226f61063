import ctypes

import numpy as np
import pytest

from dy2st.runtime.backends.native.llvm import (
    AARCH64,
    BOOL,
    F32,
    F64,
    I64,
    PTR,
    Builder,
    compile_object,
    host_target,
    load,
)


def compiled(write, parameters, symbols=None):
    b = Builder()
    b.define("main", I64, parameters, lambda *arguments: write(b, *arguments), export=True)
    library = load(b.module, symbols)
    prototype = ctypes.CFUNCTYPE(ctypes.c_int64, *[ctypes.c_int64] * len(parameters))
    return lambda *arguments: prototype(library.address("main"))(*arguments)


def collatz_steps(b, start):
    n, steps = b.variable(start), b.variable(0)
    with b.while_(lambda: n.get() > 1):
        with b.if_((n.get() % 2).eq(0)):
            n.set(n.get() // 2)
        with b.else_():
            n.set(3 * n.get() + 1)
        steps.set(steps.get() + 1)
    return steps.get()


def test_variables_are_carried_through_loops_and_branches():
    steps = compiled(collatz_steps, [I64])
    assert [steps(n) for n in (1, 6, 27)] == [0, 8, 111]


@pytest.mark.parametrize("step", [1, 3, -2])
def test_counted_loops_visit_what_range_does(step):
    def write(b, start, stop):
        total = b.variable(0)
        for i in b.range(start, stop, step):
            total.set(total.get() * 3 + i)
        return total.get()

    function = compiled(write, [I64, I64])
    for start, stop in [(0, 0), (2, 9), (9, 2), (-3, 4)]:
        assert function(start, stop) == np.polyval([0, *range(start, stop, step)], 3)


def test_masked_vectors_touch_only_their_lanes():
    def write(b, source, flags, count):
        mask = b.first_lanes(count, 8)
        x = b.load(F32.vector(8), source, 7 - b.iota(8), mask)
        b.store(x * 2, source, 8, mask)
        b.store(x > 5, flags)
        return b.convert(b.reduce("add", x), I64) + b.convert(b.load(BOOL, flags), I64)

    data, flags = np.arange(16, dtype=np.float32), np.zeros(8, bool)
    assert compiled(write, [PTR, PTR, I64])(data.ctypes.data, flags.ctypes.data, 3) == 7 + 6 + 5 + 1
    assert data[8:].tolist() == [14, 12, 10, 11, 12, 13, 14, 15]
    assert flags.tolist() == [True, True] + [False] * 6


def test_nested_closures_capture_outer_values():
    def write(b, x):
        result = b.alloca(I64)

        def outer(y):
            inner = b.closure("inner", [], lambda: b.store(x * 10 + y, result))
            b.call(inner.function, inner.captures)

        closure = b.closure("outer", [I64], outer)
        b.call(closure.function, closure.captures, 2)
        return b.load(I64, result)

    assert compiled(write, [I64])(4) == 42


def test_code_reaches_libm_given_symbols_and_constant_data():
    def write(b):
        cube = b.load(F64, b.data(np.array([1.0, 1001.0]).tobytes()), 1)
        return b.convert(b.call_external("cbrt", F64, cube), I64) + b.load(I64, b.symbol('odd "name"'))

    cell = np.array([5])
    assert compiled(write, [], {'odd "name"': cell.ctypes.data})() == 15


def test_a_missing_symbol_is_an_error():
    with pytest.raises(RuntimeError, match="main"):
        compiled(lambda b: b.call_external("no_such_function", I64), [])


def test_cross_compiles_for_aarch64():
    b = Builder(AARCH64)
    b.define("main", I64, [I64], lambda n: collatz_steps(b, n), export=True)
    elf_machine = int.from_bytes(compile_object(b.module)[18:20], "little")
    assert elf_machine == 183


def test_an_unknown_cpu_limit_is_refused(monkeypatch):
    monkeypatch.setenv("DY2ST_TARGET_CPU", "z80")
    with pytest.raises(ValueError, match=r"z80.*native"):
        host_target()
