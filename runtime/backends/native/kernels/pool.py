"""The thread pool itself, in generated code over POSIX threads.

One job runs at a time. Its caller takes tasks from the front while workers take them from the back,
so a worker that is slow to wake delays nothing, and each thread tends to see the same data again.
A caller that finds the pool in use runs its tasks alone.
"""

from __future__ import annotations

from dy2st.runtime.backends.native.llvm import (
    BOOL,
    I8,
    I32,
    I64,
    PTR,
    Builder,
    Function,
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


def pool_module() -> Module:
    """Exports `RUN(task, captures, count)`, and `pause()` and `resume(threads)`, which come in pairs."""
    pool = _Pool(Builder())
    pool.b.module.is_hand_tuned = True
    pool.b.define(RUN, None, RUN_PARAMETERS, pool.write_run, export=True)
    pool.b.define("pause", None, [], pool.write_pause, export=True)
    pool.b.define("resume", None, [I64], pool.write_resume, export=True)
    return pool.b.module


class _Atomic:
    """A shared 64-bit word, on a cache line of its own."""

    def __init__(self, b: Builder) -> None:
        self._b, self._address = b, b.global_bytes(64).name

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


class _Pool:
    def __init__(self, b: Builder) -> None:
        self.b = b
        self.in_use, self.unclaimed, self.unfinished = _Atomic(b), _Atomic(b), _Atomic(b)
        self.sleepers, self.stopping = _Atomic(b), _Atomic(b)
        # Only whoever has set `in_use` writes to the rest.
        self.job = b.global_bytes(16)
        self.wanted, self.started = b.global_bytes(8), b.global_bytes(8)
        self.handles = b.global_bytes(8 * MAX_THREADS)
        self.mutex, self.wakeup = b.global_bytes(_OPAQUE_BYTES), b.global_bytes(_OPAQUE_BYTES)

    def posix(self, name: str, *arguments: Value) -> Value:
        return self.b.call_external(f"pthread_{name}", I32, *arguments)

    def relax(self) -> None:
        if self.b.target.is_x86:
            self.b.call_external("llvm.x86.sse2.pause", None)
        else:
            self.b.call_external("llvm.aarch64.isb", None, self.b.const(I32, 15))

    def has_tasks(self, unclaimed: Value) -> Value:
        return (unclaimed >> _HALF) < (unclaimed & (1 << _HALF) - 1)

    def take_tasks(self, *, from_front: bool) -> None:
        b = self.b
        finished = b.variable(0)
        with b.loop() as done:
            unclaimed = self.unclaimed.get()
            with b.if_(~self.has_tasks(unclaimed)):
                b.jump(done)
            rest = unclaimed + (1 << _HALF) if from_front else unclaimed - 1
            with b.if_(self.unclaimed.replace(unclaimed, rest)):
                # The job cannot change while we hold one of its tasks, so it is read only now.
                task = unclaimed >> _HALF if from_front else rest & (1 << _HALF) - 1
                b.call(_task_function(b.load(PTR, self.job)), b.load(PTR, self.job, 1), task)
                finished.set(finished.get() + 1)
        with b.if_(finished.get() > 0):
            self.unfinished.add(-finished.get())

    def wake_workers(self) -> None:
        self.posix("mutex_lock", self.mutex)
        self.posix("mutex_unlock", self.mutex)  # whoever was about to wait is now waiting
        self.posix("cond_broadcast", self.wakeup)

    def write_worker(self, _: Value) -> Value:
        b = self.b
        idle = b.variable(0)
        with b.while_(lambda: self.stopping.get().eq(0)):
            with b.if_(self.has_tasks(self.unclaimed.get())):
                self.take_tasks(from_front=False)
                idle.set(0)
            self.relax()
            idle.set(idle.get() + 1)
            with b.if_(idle.get() > _SPINS):
                self.posix("mutex_lock", self.mutex)
                self.sleepers.add(1)
                with b.if_(~self.has_tasks(self.unclaimed.get()) & self.stopping.get().eq(0)):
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
            started = b.load(I64, self.started)
            error = self.posix(
                "create", b.offset(self.handles, PTR, started), attributes, worker.address, null
            )
            b.store(started + b.convert(error.eq(0), I64), self.started)
        self.posix("attr_destroy", attributes)
        b.store(b.load(I64, self.started), self.wanted)  # make do with those that the system allowed

    def write_run(self, task: Value, captures: Value, count: Value) -> None:
        b = self.b
        with b.if_((count > 1) & (count < 1 << _HALF - 1)), b.if_(self.in_use.replace(0, 1)):
            with b.if_(b.load(I64, self.started) < b.load(I64, self.wanted), likely=False):
                self.start_workers()
            b.store(task, self.job)
            b.store(captures, self.job, 1)
            self.unfinished.set(count, "monotonic")
            self.unclaimed.set(count)
            with b.if_(self.sleepers.get() > 0):
                self.wake_workers()
            self.take_tasks(from_front=True)
            spins = b.variable(0)
            with b.while_(lambda: self.unfinished.get() > 0):
                self.relax()
                spins.set(spins.get() + 1)
                with b.if_(spins.get() > _SPINS):
                    b.call_external("sched_yield", I32)  # the worker may be waiting for this very core
            self.in_use.set(0, "release")
            b.ret()
        for index in b.range(0, count):
            b.call(_task_function(task), captures, index)

    def write_pause(self) -> None:
        """Wait for the current job, end the workers, and keep new jobs out."""
        b = self.b
        with b.while_(lambda: ~self.in_use.replace(0, 1)):
            b.call_external("sched_yield", I32)
        with b.if_(b.load(I64, self.started) > 0):
            self.stopping.set(1)
            self.wake_workers()
            for index in b.range(0, b.load(I64, self.started)):
                self.posix("join", b.load(PTR, self.handles, index), b.const(PTR, 0))
            self.posix("cond_destroy", self.wakeup)
            self.posix("mutex_destroy", self.mutex)
            self.stopping.set(0)
            b.store(b.const(I64, 0), self.started)

    def write_resume(self, threads: Value) -> None:
        self.b.store(threads - 1, self.wanted)
        self.in_use.set(0)


def _task_function(address: Value) -> Function:
    return Function(address, None, [PTR, I64])
