import ctypes
import os
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from dy2st.runtime.backends.native.kernels.threads import get_num_threads, parallel_for, set_num_threads
from dy2st.runtime.backends.native.llvm import I64, PTR, Builder, load

needs_posix = pytest.mark.skipif(os.name != "posix", reason="needs POSIX threads")


def compile_tasks(write):
    b = Builder()
    b.define(
        "main",
        None,
        [PTR, I64],
        lambda out, n: parallel_for(b, n, lambda task: write(b, out, task)),
        export=True,
    )
    library = load(b.module)

    def run(count, width=1):
        out = np.zeros(count * width, np.int64)
        ctypes.CFUNCTYPE(None, ctypes.c_void_p, ctypes.c_int64)(library.address("main"))(
            out.ctypes.data, count
        )
        return out

    return run


def increment(b, out, task):
    b.store(b.load(I64, out, task) + 1, out, task)


def record_thread(b, out, task):
    b.call_external("usleep", None, b.const(I64, 2000))
    b.store(b.call_external("pthread_self", I64), out, task)


@pytest.fixture(autouse=True)
def three_threads():
    before = get_num_threads()
    set_num_threads(3)
    yield
    set_num_threads(before)


def test_each_task_runs_once_even_with_concurrent_callers():
    run = compile_tasks(increment)
    with ThreadPoolExecutor(3) as callers:
        assert all(callers.map(lambda count: (run(count) == 1).all(), [0, 1, 2, 7, 5000] * 100))


def test_loops_may_nest():
    run = compile_tasks(
        lambda b, out, task: parallel_for(b, 4, lambda inner: increment(b, out, task * 4 + inner))
    )
    assert (run(50, width=4) == 1).all()


@needs_posix
def test_the_count_is_obeyed():
    run = compile_tasks(record_thread)
    assert 1 < len(set(run(100))) <= 3
    set_num_threads(1)
    assert set(run(5)) == {threading.get_ident()}


def test_a_bad_count_is_refused():
    with pytest.raises(ValueError, match="from 1 to"):
        set_num_threads(0)
    assert get_num_threads() == 3


@needs_posix
def test_both_sides_of_a_fork_get_workers_and_exit_cleanly():
    script = f"""
import os, runpy, sys
tests = runpy.run_path({__file__!r})
run = tests["compile_tasks"](tests["record_thread"])
run(10)
child = os.fork()
assert len(set(run(100))) == 2
sys.exit(os.waitpid(child, 0)[1] != 0 if child else 0)
"""
    environment = {**os.environ, "DY2ST_NUM_THREADS": "2", "PYTHONPATH": os.pathsep.join(sys.path)}
    assert subprocess.run([sys.executable, "-c", script], env=environment, timeout=60).returncode == 0
