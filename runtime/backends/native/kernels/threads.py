"""Run the tasks of a loop in generated code on several threads."""

from __future__ import annotations

import ctypes
import operator
import os
import threading
from collections.abc import Callable

from dy2st.runtime.backends.native.kernels.matrix import at_most
from dy2st.runtime.backends.native.kernels.pool import MAX_THREADS, RUN, RUN_PARAMETERS, pool_module
from dy2st.runtime.backends.native.llvm import I64, Builder, Condition, Index, Library, load

_PARALLEL_CYCLES = 50_000  # less work than this is done before a second thread would pay
_TASK_CYCLES = 8_000
_MOST_TASKS = 128
_DEFAULT_LIMIT = 16  # more seldom help loops of the sizes that we share out


def parallel_for(b: Builder, count: Index, write: Callable[[Index], None], *, when: Condition = True) -> None:
    """Run `write(task)` for each task below `count`, in any order, and on threads only if `when` holds.

    The body is a function of its own. It may use outer values, but not jump out or call Python.
    Results stay independent of timing and of the number of threads if tasks write to separate places.
    """
    task = b.closure("task", [I64], write)

    def run_serially() -> None:
        for index in b.range(0, count):
            b.call(task.function, task.captures, index)

    def run_on_pool() -> None:
        b.module.imports[RUN] = _pool.address
        b.call(b.declare(RUN, None, RUN_PARAMETERS), task.function.address, task.captures, count)

    if when is False or (isinstance(count, int) and count <= 1) or "windows" in b.target.triple:
        run_serially()
    elif when is True:
        b.module.likely_jobs += 1
        run_on_pool()
    else:
        with b.if_(when):
            run_on_pool()
        with b.else_():
            run_serially()


def parallel_range(
    b: Builder, count: Index, cost: Index, write: Callable[[Index], None], *, inline: bool = False
) -> None:
    """Run `write(item)` for each item below `count`, in runs that are long enough to share out.

    `cost` is roughly the cycles that one item takes. With `inline`, a loop that is known to be short
    stays in the current function.
    """
    if inline and (at_most(count, 1) or at_most(count * cost, _PARALLEL_CYCLES)):
        for item in b.range(0, count):
            write(item)
        return
    run = b.max(b.max(_TASK_CYCLES // b.max(cost, 1), count // _MOST_TASKS), 1)

    def write_task(task: Index) -> None:
        for item in b.range(task * run, b.min((task + 1) * run, count)):
            write(item)

    is_large = count * cost >= _PARALLEL_CYCLES
    b.module.likely_jobs += isinstance(cost, int) and is_large is not False and cost >= _TASK_CYCLES
    parallel_for(b, (count + run - 1) // run, write_task, when=is_large)


def get_num_threads() -> int:
    """How many threads native code may use, the caller's included."""
    return _pool.threads or _default_threads()


def set_num_threads(count: int) -> None:
    """Limit native code to `count` threads. Results do not depend on it."""
    count = operator.index(count)
    if not 1 <= count <= MAX_THREADS:
        raise ValueError(f"the number of threads must be from 1 to {MAX_THREADS}, not {count}")
    _pool.pause()
    _pool.threads = count
    _pool.resume()


def _default_threads() -> int:
    setting = os.environ.get("DY2ST_NUM_THREADS")
    if not setting:
        cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
        return min(cores or 1, _DEFAULT_LIMIT)
    if not (setting.isdecimal() and 1 <= int(setting) <= MAX_THREADS):
        raise ValueError(f"DY2ST_NUM_THREADS must be a number from 1 to {MAX_THREADS}, not {setting!r}")
    return int(setting)


class _Pool:
    """Loads the pool's code when a program first needs it. Workers start with the first job."""

    def __init__(self) -> None:
        self.threads = 0  # not yet decided
        self._library: Library | None = None
        self._lock = threading.Lock()

    def address(self) -> int:
        if self._library is None:
            threads, library = get_num_threads(), load(pool_module())
            with self._lock:
                if self._library is None:
                    # Idle workers are still inside this code while the interpreter shuts down.
                    ctypes.pythonapi.Py_IncRef(ctypes.py_object(library))
                    self.threads = self.threads or threads
                    _resume(library, self.threads)
                    self._library = library
        return self._library.address(RUN)

    def pause(self) -> None:
        self._lock.acquire()
        if self._library is not None:
            ctypes.CFUNCTYPE(None)(self._library.address("pause"))()

    def resume(self) -> None:
        if self._library is not None:
            _resume(self._library, self.threads)
        self._lock.release()


def _resume(library: Library, threads: int) -> None:
    ctypes.CFUNCTYPE(None, ctypes.c_int64)(library.address("resume"))(threads)


_pool = _Pool()
if hasattr(os, "register_at_fork"):  # threads do not survive a fork, so both sides start afresh
    os.register_at_fork(before=_pool.pause, after_in_parent=_pool.resume, after_in_child=_pool.resume)
