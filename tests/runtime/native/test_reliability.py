"""Interrupts, errors, memory, threads and hostile sizes in native code."""

import _thread
import gc
import pickle
import resource
import signal
import sys
import threading
import time
import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from dy2st import to_static
from dy2st.runtime import ops
from dy2st.runtime.backends.native import compile_native
from dy2st.runtime.backends.native.entry import generate
from dy2st.runtime.backends.native.llvm import AARCH64, compile_object
from dy2st.runtime.backends.native.support import library, positions, ragged
from dy2st.runtime.ir import INDEX, ArrayType, Program, verify
from tests.runtime.native.array_programs import Generator

F64 = np.dtype(np.float64)


def native(function):
    return to_static(function, backend="native", full_graph=True)


def program_of(build, *types):
    """`build(emit, *inputs)` gives the outputs."""
    program = Program()

    def emit(primitive, *operands, **attrs):
        results = program.block.append(primitive, operands, attrs).results
        return results[0] if len(results) == 1 else results

    program.block.yields = list(build(emit, *map(program.block.add_argument, types)))
    verify(program)
    return program


def spin_on_scalars(x, limit):
    total = x[0]
    while total < limit:
        total = total * 0.5
    return total


def spin_on_arrays(x, limit):
    while x.sum() < limit:
        x = x * 0.5
    return x


def count_for_ages(x, limit):
    total = x[0]
    for _ in range(int(np.minimum(limit, 1e18))):
        total = total * 0.5 + 1
    return total


@pytest.fixture
def interruptible():
    """A process that a shell starts in the background ignores Ctrl-C."""
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, previous)


@pytest.mark.usefixtures("interruptible")
@pytest.mark.parametrize("function", [spin_on_scalars, spin_on_arrays, count_for_ages])
def test_ctrl_c_stops_an_endless_loop_and_the_function_still_works(function):
    static, x = native(function), np.ones(1000)
    static(x, np.float64(0))
    threading.Timer(0.05, _thread.interrupt_main).start()  # it runs only if the loop lets go of the GIL
    with pytest.raises(KeyboardInterrupt):
        static(x, np.float64(np.inf))
    np.testing.assert_array_equal(static(x, np.float64(0)), function(x, np.float64(0)))


@pytest.mark.parametrize("is_stored", [False, True])
def test_an_array_too_large_for_memory_raises(is_stored):
    def f(n):
        ones = np.ones(n)
        return ones if is_stored else ones.sum()

    static = native(f)
    with pytest.raises(MemoryError):
        static(np.int64(10**14))
    np.testing.assert_array_equal(static(np.int64(3)), f(3))


def resident_bytes():
    with open("/proc/self/statm") as statistics:
        return int(statistics.read().split()[1]) * resource.getpagesize()


needs_proc = pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")


@needs_proc
def test_errors_leak_neither_memory_nor_references():
    def f(x, position):
        y = np.cumsum(x)
        return y, np.fft.rfft(y)[position], y[position * 2]

    static, x = native(f), np.ones(20_000)

    def fail(times):
        for trip in range(times):
            with pytest.raises(IndexError, match="is out of bounds for axis 0 with size"):
                static(x, np.int64([10_000, 10_001][trip % 2]))
        gc.collect()

    fail(20)
    before, references = resident_bytes(), sys.getrefcount(x)
    fail(300)
    assert resident_bytes() - before < 8 << 20
    assert sys.getrefcount(x) == references


@needs_proc
def test_memory_is_flat_while_arrays_and_list_items_keep_changing_size():
    def f(x, trips):
        items = [x[:1]]
        for trip in range(trips):
            items.append(x[: trip % 1000] + 1)
            items.append(x[: trip % 7])
            items.pop(0)
            items.pop(0)
        return np.concatenate(items)

    static, x = native(f), np.arange(1000.0)
    np.testing.assert_array_equal(static(x, np.int64(1500)), f(x, 1500))
    before = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    static(x, np.int64(400_000))  # 1.6 GB pass through the list
    assert resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - before < 100_000


def test_results_behave_like_numpy_s_own_arrays():
    run = compile_native(program_of(lambda emit, x: [emit(ops.add, x, x)], ArrayType((100,), F64))).run
    (result,) = run(np.arange(100.0))
    del run
    gc.collect()
    assert result.flags.owndata
    assert result.base is None
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(result)), np.arange(100.0) * 2)
    result.resize(5000, refcheck=False)
    np.testing.assert_array_equal(result, np.pad(np.arange(100.0) * 2, (0, 4900)))


def test_code_and_callbacks_are_freed_with_the_executable():
    def build(emit, x):
        return emit(ops.host, x, function=lambda y: (), types=())

    program = program_of(build, ArrayType((3,), F64))
    callback = program.block.ops[0].attrs["function"]
    executable = compile_native(program)
    executable.run(np.ones(3))
    watched = [weakref.ref(held) for held in (callback, executable.run.__self__[-3])]
    del program, executable, callback
    gc.collect()
    assert [reference() for reference in watched] == [None, None]


def test_threads_and_callbacks_can_enter_one_program_at_once():
    vector = ArrayType((50_000,), F64)

    def recurse(x):
        time.sleep(0)
        return run(x - 3) if x[0] > 4 else (x.copy(),)

    def build(emit, x):
        doubled = emit(ops.add, x, x)
        inner = emit(ops.host, emit(ops.positive, x), function=recurse, types=(vector,))
        return [emit(ops.add, inner, doubled)]

    def expected(start):
        return 2 * start + (expected(start - 3) if start > 4 else start)

    run = compile_native(program_of(build, vector)).run
    with ThreadPoolExecutor(4) as pool:
        results = pool.map(lambda start: run(np.full(50_000, float(start)))[0], range(24))
    for start, result in enumerate(results):
        np.testing.assert_array_equal(result, expected(start))


def test_an_operand_that_a_callback_keeps_stays_valid_memory():
    kept = []

    def build(emit, x):
        return emit(ops.host, emit(ops.add, x, x), function=lambda y: kept.append(y) or (), types=())

    run = compile_native(program_of(build, ArrayType((1000,), F64))).run
    for fill in (1.0, 2.0):
        run(np.full(1000, fill))
    assert [set(array) for array in kept] == [{2.0}, {4.0}]


@pytest.mark.parametrize("wrong", [np.ones(2), np.ones(3, np.float32), np.ones((3, 1)), None])
def test_a_kernel_that_breaks_its_promise_is_an_error(wrong):
    def build(emit):
        return [emit(ops.host, function=lambda: [wrong], types=(ArrayType((3,), F64),))]

    with pytest.raises(TypeError, match=r"expected float64\[3\]"):
        compile_native(program_of(build)).run()


EXTREMES = [-(2**63), -(2**62), -(2**48) - 1, -5, -4, -1, 0, 1, 3, 4, 2**48 + 1, 2**62, 2**62 + 1, 2**63 - 1]
ANY = ops.OPERAND


def outcome(function, *arguments):
    try:
        return np.asarray(function(*arguments)).tolist()
    except (IndexError, ValueError, MemoryError) as error:
        return IndexError if isinstance(error, IndexError) else "refused"


@pytest.mark.parametrize(
    ("primitive", "attrs"),
    [
        (ops.index, {"key": (ANY, ANY)}),
        (ops.index, {"key": (ops.Slice(ANY, ANY), ops.Slice(step=-2))}),
        (ops.index, {"key": (ops.Slice(ANY, None, ANY), 1)}),
        (ops.index, {"key": (-1, ops.Slice(None, ANY, ANY))}),
        (ops.reshape_op, {"shape": (None, None)}),
        (ops.sum_to, {"shape": (None, None)}),
        (ops.gather, {}),
    ],
)
def test_extreme_positions_and_sizes_stay_in_bounds(primitive, attrs):
    def build(emit, x, first, second):
        return [emit(primitive, x, first, second, **attrs)]

    run = compile_native(program_of(build, ArrayType((None, 3), F64), INDEX, INDEX)).run
    x = np.arange(12.0).reshape(4, 3)
    for pair in [(np.int64(first), np.int64(second)) for first in EXTREMES for second in EXTREMES]:
        expected = outcome(lambda *given: primitive.kernel(*given, **attrs), x, *pair)
        assert outcome(lambda *given: run(*given)[0], x, *pair) == expected, pair


def test_programs_and_their_support_compile_for_aarch64():
    def iterate(x):
        while np.abs(x).max() > 1:
            x = np.tanh(x @ x) / x.sum(axis=0)
        return x

    programs = [native(iterate).get_program(np.ones((40, 40)))]
    programs += [Generator(seed, large=seed % 2).program for seed in range(4)]
    modules = [generate(program, AARCH64).module for program in programs]
    modules += [group.module(AARCH64) for group in (library.CORE, positions.LIBRARY, ragged.LIBRARY)]
    for module in modules:
        code = compile_object(module)
        assert (code[:4], code[18]) == (b"\x7fELF", 183)  # the ELF number of AArch64
