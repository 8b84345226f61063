"""The thread pool itself, in generated code over POSIX threads.

One job runs at a time. Each thread gets a run of its tasks as a share, so it tends to see the same data
again, and every other job goes through the shares backwards, to start on what is still in cache. A
thread that has finished takes from the far end of other shares, so a worker that is slow to wake delays
nothing. A caller that finds the pool in use runs its tasks alone.
"""

from __future__ import annotations

from dy2st.runtime.backends.native.kernels.matrix import ceil_div
from dy2st.runtime.backends.native.llvm import (
    BOOL,
    I8,
    I32,
    I64,
    PTR,
    Builder,
    Function,
    Index,
    Operand,
    Value,
)
from dy2st.runtime.backends.native.llvm.module import Module

MAX_THREADS = 256
RUN, RUN_PARAMETERS = "dy2st.pool.run", (PTR, PTR, I64)
_SPINS = 8192  # some 200 microseconds: long enough to bridge the serial code between two jobs
_STACK_BYTES = 8 << 20
_OPAQUE_BYTES = 128  # room for any platform's mutex, condition or attributes
_HALF = 32  # `unclaimed` holds the first unclaimed task above this bit, and the end below it
_SHARE_BYTES = 128  # processors fetch lines in pairs


def pool_module() -> Module:
    """Exports `RUN(task, captures, count)`, and `pause()` and `resume(threads)`, which come in pairs."""
    pool = _Pool(Builder())
    pool.b.module.is_hand_tuned = True
    pool.b.define(RUN, None, RUN_PARAMETERS, pool.write_run, export=True)
    pool.b.define("pause", None, [], pool.write_pause, export=True)
    pool.b.define("resume", None, [I64], pool.write_resume, export=True)
    return pool.b.module


class _Atomic:
    """A shared 64-bit word; by default on a cache line of its own."""

    def __init__(self, b: Builder, address: Value | None = None) -> None:
        self._b, self._address = b, (b.global_bytes(64) if address is None else address).name

    def get(self) -> Value:
        return self._b.emit(I64, f"load atomic i64, ptr {self._address} seq_cst, align 8")

    def set(self, value: Operand, order: str = "seq_cst") -> None:
        self._b.statement(f"store atomic {self._operand(value)}, ptr {self._address} {order}, align 8")

    def add(self, value: Operand) -> None:
        self._b.emit(I64, f"atomicrmw add ptr {self._address}, {self._operand(value)} seq_cst")

    def replace(self, old: Operand, new: Operand) -> Value:
        """Store `new` if the word holds `old`, and say whether it did."""
        pair, operands = self._b.fresh("%exchange"), f"{self._operand(old)}, {self._operand(new)}"
        self._b.statement(f"{pair} = cmpxchg ptr {self._address}, {operands} seq_cst seq_cst")
        return self._b.emit(BOOL, f"extractvalue {{ i64, i1 }} {pair}, 1")

    def _operand(self, value: Operand) -> str:
        return self._b.typed(self._b.coerce(value, I64))


class _Share:
    """All that passes between the caller and one thread lies in one cache line, as each line costs a wait."""

    def __init__(self, b: Builder, address: Value) -> None:
        self.unclaimed = _Atomic(b, address)
        # How many tasks the thread has ever run.
        self.finished = _Atomic(b, b.offset(address, I64, 1))
        self.is_backward, self.captures = (_Atomic(b, b.offset(address, I64, word)) for word in (2, 3))
        self.task = b.offset(address, I64, 4)


class _Pool:
    def __init__(self, b: Builder) -> None:
        self.b = b
        self.in_use, self.sleepers, self.stopping = _Atomic(b), _Atomic(b), _Atomic(b)
        # The caller's share comes first.
        self.shares = b.global_bytes(_SHARE_BYTES * MAX_THREADS)
        # Only whoever has set `in_use` writes to the rest.
        self.jobs, self.issued = b.global_bytes(8), b.global_bytes(8)
        self.wanted, self.started = b.global_bytes(8), _Atomic(b)
        self.handles = b.global_bytes(8 * MAX_THREADS)
        self.mutex, self.wakeup = b.global_bytes(_OPAQUE_BYTES), b.global_bytes(_OPAQUE_BYTES)

    def share(self, thread: Index) -> _Share:
        return _Share(self.b, self.b.offset(self.shares, I8, thread * _SHARE_BYTES))

    def posix(self, name: str, *arguments: Value) -> Value:
        return self.b.call_external(f"pthread_{name}", I32, *arguments)

    def relax(self) -> None:
        if self.b.target.is_x86:
            self.b.call_external("llvm.x86.sse2.pause", None)
        else:
            self.b.call_external("llvm.aarch64.isb", None, self.b.const(I32, 15))

    def has_tasks(self, unclaimed: Value) -> Value:
        return (unclaimed >> _HALF) < (unclaimed & (1 << _HALF) - 1)

    def take_tasks(self, thread: Index) -> None:
        """Work through this thread's share, and then through what is left of the others."""
        b, own, threads = self.b, self.share(thread), self.started.get() + 1
        for distance in b.range(0, threads):
            share, finished = self.share((thread + distance) % threads), b.variable(0)
            with b.loop() as done:
                unclaimed = share.unclaimed.get()
                with b.if_(~self.has_tasks(unclaimed)):
                    b.jump(done)
                b.prefetch(b.convert(share.captures.get(), PTR))
                from_front = share.is_backward.get().eq(0).eq(b.coerce(distance, I64).eq(0))
                # Half of what is left at a time: each claim waits for the last task's stores to land.
                first, end = unclaimed >> _HALF, unclaimed & (1 << _HALF) - 1
                count = b.select(b.coerce(distance, I64).eq(0), (end - first + 1) >> 1, 1)
                rest = b.select(from_front, unclaimed + (count << _HALF), unclaimed - count)
                with b.if_(share.unclaimed.replace(unclaimed, rest)):
                    # The job cannot change while we hold its tasks, so it is read only now.
                    function, captures = _task_function(b.load(PTR, share.task)), share.captures.get()
                    for step in b.range(0, count):
                        task = b.select(from_front, first + step, end - 1 - step)
                        b.call(function, b.convert(captures, PTR), task)
                    finished.set(finished.get() + count)
            with b.if_(finished.get() > 0):
                own.finished.set(own.finished.get() + finished.get(), "release")

    def wake_workers(self) -> None:
        self.posix("mutex_lock", self.mutex)
        self.posix("mutex_unlock", self.mutex)  # whoever was about to wait is now waiting
        self.posix("cond_broadcast", self.wakeup)

    def write_worker(self, number: Value) -> Value:
        b = self.b
        thread, idle = b.convert(number, I64), b.variable(0)
        unclaimed = self.share(thread).unclaimed
        with b.while_(lambda: self.stopping.get().eq(0)):
            with b.if_(self.has_tasks(unclaimed.get())):
                self.take_tasks(thread)
                idle.set(0)
            self.relax()
            idle.set(idle.get() + 1)
            with b.if_(idle.get() > _SPINS):
                self.posix("mutex_lock", self.mutex)
                self.sleepers.add(1)
                with b.if_(~self.has_tasks(unclaimed.get()) & self.stopping.get().eq(0)):
                    self.posix("cond_wait", self.wakeup, self.mutex)
                self.sleepers.add(-1)
                self.posix("mutex_unlock", self.mutex)
                idle.set(0)
        return b.const(PTR, 0)

    def start_workers(self) -> None:
        b = self.b
        worker = b.define("worker", PTR, [PTR], self.write_worker)
        null, attributes = b.const(PTR, 0), b.alloca(I8, _OPAQUE_BYTES, align=16)
        self.posix("mutex_init", self.mutex, null)
        self.posix("cond_init", self.wakeup, null)
        self.posix("attr_init", attributes)
        self.posix("attr_setstacksize", attributes, b.const(I64, _STACK_BYTES))
        for _ in b.range(0, b.load(I64, self.wanted)):
            started = self.started.get()
            handle, number = b.offset(self.handles, PTR, started), b.convert(started + 1, PTR)
            error = self.posix("create", handle, attributes, worker.address, number)
            self.started.set(started + b.convert(error.eq(0), I64))
        self.posix("attr_destroy", attributes)
        b.store(self.started.get(), self.wanted)  # make do with those that the system allowed

    def write_run(self, task: Value, captures: Value, count: Value) -> None:
        b = self.b
        with b.if_((count > 1) & (count < 1 << _HALF - 1)), b.if_(self.in_use.replace(0, 1)):
            with b.if_(self.started.get() < b.load(I64, self.wanted), likely=False):
                self.start_workers()
            self.deal(task, captures, count)
            b.statement("fence seq_cst")  # a worker that is not yet counted as a sleeper will see its share
            with b.if_(self.sleepers.get() > 0):
                self.wake_workers()
            self.take_tasks(0)
            self.wait_for_workers()
            self.in_use.set(0, "release")
            b.ret()
        for index in b.range(0, count):
            b.call(_task_function(task), captures, index)

    def deal(self, task: Value, captures: Value, count: Value) -> None:
        b, threads = self.b, self.started.get() + 1
        b.store(b.load(I64, self.jobs) + 1, self.jobs)
        b.store(b.load(I64, self.issued) + count, self.issued)
        for thread in b.range(0, threads):
            share = self.share(thread)
            first, end = (ceil_div(count * place, threads) for place in (thread, thread + 1))
            b.store(task, share.task)
            share.captures.set(b.convert(captures, I64), "monotonic")
            share.is_backward.set(b.load(I64, self.jobs) & 1, "monotonic")
            share.unclaimed.set(first << _HALF | end, "release")

    def wait_for_workers(self) -> None:
        b = self.b
        spins = b.variable(0)

        def is_unfinished() -> Value:
            finished = b.variable(0)
            for thread in b.range(0, self.started.get() + 1):
                finished.set(finished.get() + self.share(thread).finished.get())
            return finished.get() < b.load(I64, self.issued)

        with b.while_(is_unfinished):
            self.relax()
            spins.set(spins.get() + 1)
            with b.if_(spins.get() > _SPINS):
                b.call_external("sched_yield", I32)  # the worker may be waiting for this very core

    def write_pause(self) -> None:
        """Wait for the current job, end the workers, and keep new jobs out."""
        b = self.b
        with b.while_(lambda: ~self.in_use.replace(0, 1)):
            b.call_external("sched_yield", I32)
        with b.if_(self.started.get() > 0):
            self.stopping.set(1)
            self.wake_workers()
            for index in b.range(0, self.started.get()):
                self.posix("join", b.load(PTR, self.handles, index), b.const(PTR, 0))
            self.posix("cond_destroy", self.wakeup)
            self.posix("mutex_destroy", self.mutex)
            self.stopping.set(0)
            self.started.set(0)
            b.zero_bytes(self.shares, _SHARE_BYTES * MAX_THREADS)
            b.store(b.const(I64, 0), self.issued)

    def write_resume(self, threads: Value) -> None:
        self.b.store(threads - 1, self.wanted)
        self.in_use.set(0)


def _task_function(address: Value) -> Function:
    return Function(address, None, [PTR, I64])
