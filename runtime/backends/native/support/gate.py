"""The routine that follows a gate's steps. See `native.gates`."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager

from dy2st.runtime.backends.native import gates
from dy2st.runtime.backends.native.compiled import BARE_OUTPUT
from dy2st.runtime.backends.native.llvm import F64, I32, I64, PTR, Builder, Function, Value
from dy2st.runtime.backends.native.loader.interpreter import HEADER_WORDS
from dy2st.runtime.backends.native.support import objects
from dy2st.runtime.backends.native.support.library import CORE
from dy2st.runtime.backends.native.support.objects import discard, retain, tuple_item, type_of

_BYTES_CONTENT = bytes.__basicsize__ // 8
# Words of a PyCFunctionObject, and of its PyMethodDef.
_METHOD_DEFINITION, _METHOD_SELF, _METHOD_CODE = 2, 3, 1


def _ordinary_call(b: Builder) -> Value:
    return CORE.state(b, "ordinary_call", 1)


@CORE.routine(None, PTR)
def set_ordinary_call(b: Builder, function: Value) -> None:
    b.store(function, _ordinary_call(b))


class _Walk:
    """It ends at `stopped`, perhaps with an exception set, or at `done` with a `result`."""

    def __init__(self, b: Builder, table: Value, args: Value, count: Value, kwargs: Value) -> None:
        self.b, self.null = b, b.const(PTR, 0)
        self.stopped, self.done = b.label("stopped"), b.label("done")
        self.registers, self.pushed = (b.alloca(PTR, gates.MOST_REGISTERS) for _ in range(2))
        b.store(kwargs, self.registers, gates.KEYWORDS_REGISTER)
        for place in b.range(0, count):
            b.store(tuple_item(b, args, place), self.registers, place + 1)
        # The registers from `first_owned` up to `filled` hold references.
        self.first_owned = count + 1
        self.filled, self.push_count = b.variable(self.first_owned), b.variable(0)
        self.step = b.variable(b.offset(table, I64, gates.STEPS))
        self.has_run, self.result = b.variable(0), b.variable(self.null)
        self._next, self._fill, self._made = b.label("step"), b.label("fill"), b.variable(self.null)

    def write(self) -> None:
        b = self.b
        b.place(self._next)
        self._current = step = self.step.get()
        self.step.set(b.offset(step, I64, gates.STEP_WORDS))
        self._kind, first, second = b.load(I64, step), self._operand(1), self._operand(2)
        self._write_checks(first, second)
        with self._case(gates.PUSH):
            b.store(first, self.pushed, self.push_count.get())
            self.push_count.set(self.push_count.get() + 1)
        with self._case(gates.RETURN):
            self.result.set(retain(b, first))
            b.jump(self.done)
        self._write_reads(first, second)
        self._write_calls(first)

        b.place(self._fill)
        self._require(self._made.get().ne(0))
        b.store(self._made.get(), self.registers, self.filled.get())
        self.filled.set(self.filled.get() + 1)
        b.jump(self._next)

    def _operand(self, place: int) -> Value:
        b, word = self.b, self.b.load(I64, self._current, place)
        homes = b.offset(self.registers, I64, word), b.offset(self._current, I64, place)
        return b.load(PTR, b.select(word < gates.MOST_REGISTERS, *homes))

    def _field(self, owner: Value) -> Value:
        return self.b.load(PTR, owner, self.b.load(I64, self._current, 2))

    @contextmanager
    def _case(self, kind: int) -> Iterator[None]:
        with self.b.if_(self._kind.eq(kind)):
            yield
            self.b.jump(self._fill if kind >= gates.ITEM else self._next)

    def _require(self, condition: Value) -> None:
        going_on = self.b.label("ok")
        self.b.branch(condition, going_on, self.stopped)
        self.b.place(going_on)

    def _write_checks(self, first: Value, second: Value) -> None:
        b = self.b
        with self._case(gates.HOLDS):
            self._require(self._field(first).eq(self._operand(3)))
        with self._case(gates.MAPS):
            self._require(b.call_external("PyDict_GetItemWithError", PTR, first, second).eq(self._operand(3)))
        with self._case(gates.IS):
            self._require(first.eq(second))
        with self._case(gates.HAS_TYPE):
            self._require(type_of(b, first).eq(second))
        with self._case(gates.EQUAL), b.if_(first.ne(second)):
            self._require(type_of(b, first).eq(type_of(b, second)))
            self._require(objects.are_equal(b, first, second).eq(1))
        with b.if_(self._kind.eq(gates.SAME_ITEMS) | self._kind.eq(gates.EQUAL_ITEMS)):
            kind = type_of(b, first)
            is_sequence = kind.eq(b.symbol("PyList_Type")) | kind.eq(b.symbol("PyTuple_Type"))
            self._require(is_sequence & kind.eq(type_of(b, second)))
            count = objects.length(b, first)
            self._require(count.eq(objects.length(b, second)))
            items = objects.items_of(b, first), objects.items_of(b, second)
            with b.if_(b.call_external("memcmp", I32, *items, count * 8).ne(0)):
                self._require(self._kind.eq(gates.EQUAL_ITEMS))
                self._require(objects.are_equal(b, first, second).eq(1))
            b.jump(self._next)
        with self._case(gates.LACKS):
            self._require(b.call_external("PySequence_Contains", I32, first, second).eq(0))

    def _write_reads(self, first: Value, second: Value) -> None:
        b, made = self.b, self._made
        with self._case(gates.ITEM):
            made.set(b.call_external("PyObject_GetItem", PTR, first, second))
        with self._case(gates.FIELD):
            made.set(retain(b, self._field(first)))
        with self._case(gates.VARIABLE):
            value = b.alloca(PTR)
            self._require(b.call_external("PyContextVar_Get", I32, first, self.null, value).eq(0))
            made.set(b.load(PTR, value))
        with self._case(gates.ATTRIBUTE):
            made.set(b.call_external("PyObject_GetAttr", PTR, first, second))
        with self._case(gates.FLOAT):
            made.set(b.call_external("PyFloat_FromDouble", PTR, b.load(F64, first, HEADER_WORDS)))
        with self._case(gates.INT):
            made.set(b.call_external("PyLong_FromLongLong", PTR, b.load(I64, first, HEADER_WORDS)))

    def _write_calls(self, function: Value) -> None:
        b, count = self.b, self.push_count.get()
        self.push_count.set(0)
        with self._case(gates.RUN):
            address = b.load(PTR, b.load(PTR, function, _METHOD_DEFINITION), _METHOD_CODE)
            held = b.load(PTR, function, _METHOD_SELF)
            outputs = b.call(Function(address, PTR, [PTR, PTR, I64]), held, self.pushed, count | BARE_OUTPUT)
            with b.if_(outputs.eq(b.symbol("_Py_NotImplementedStruct"))):
                discard(b, outputs)
                b.jump(self.stopped)
            self.has_run.set(1)
            self._made.set(outputs)
        with self._case(gates.TUPLE):
            items = b.call_external("PyTuple_New", PTR, count)
            self._require(items.ne(0))
            for place in b.range(0, count):
                objects.set_tuple_item(b, items, place, retain(b, b.load(PTR, self.pushed, place)))
            self._made.set(items)
        self._made.set(b.call_external("PyObject_Vectorcall", PTR, function, self.pushed, count, self.null))

    def release(self) -> None:
        for place in self.b.range(self.first_owned, self.filled.get()):
            discard(self.b, self.b.load(PTR, self.registers, place))


def _report_error(b: Builder, handler: Value, instance: Value, args: Value, kwargs: Value) -> Value:
    """Take the exception that is set, and give what the handler makes of it."""
    parts, null = b.alloca(PTR, 3), b.const(PTR, 0)
    addresses = [b.offset(parts, I64, place) for place in range(3)]
    b.call_external("PyErr_Fetch", None, *addresses)
    b.call_external("PyErr_NormalizeException", None, *addresses)
    kind, error, traceback = (b.load(PTR, address) for address in addresses)
    with b.if_(traceback.ne(0)):
        b.call_external("PyException_SetTraceback", I32, error, traceback)
    given = b.alloca(PTR, 4)
    for place, argument in enumerate([instance, error, args, kwargs]):
        b.store(argument, given, place)
    result = b.call_external(
        "PyObject_Vectorcall", PTR, handler, given, b.convert(kwargs.ne(0), I64) + 3, null
    )
    for part in kind, error, traceback:
        discard(b, part)
    return result


@CORE.routine(PTR, PTR, PTR, PTR)
def pass_gate(b: Builder, instance: Value, args: Value, kwargs: Value) -> Value:
    """A type's `tp_call`."""
    gate, count = b.load(PTR, instance, HEADER_WORDS), objects.length(b, args)
    with b.if_(gate.ne(0) & gate.ne(b.symbol("_Py_NoneStruct"))):
        table, has_keywords = b.offset(tuple_item(b, gate, 0), I64, _BYTES_CONTENT), b.variable(0)
        with b.if_(kwargs.ne(0)):
            has_keywords.set(b.convert(b.call_external("PyDict_Size", I64, kwargs).ne(0), I64))
        fits = b.load(I64, table, gates.HAS_KEYWORDS).eq(has_keywords.get())
        with b.if_(fits & b.load(I64, table, gates.ARGUMENT_COUNT).eq(count)):
            _pass(b, retain(b, gate), table, instance, args, count, kwargs)
    return b.call(Function(b.load(PTR, _ordinary_call(b)), PTR, [PTR] * 3), instance, args, kwargs)


def _pass(
    b: Builder, gate: Value, table: Value, instance: Value, args: Value, count: Value, kwargs: Value
) -> None:
    """Return from the routine, unless the gate declines."""
    walk, is_served = _Walk(b, table, args, count, kwargs), b.variable(1)
    walk.write()

    b.place(walk.stopped)
    with b.if_(walk.has_run.get().ne(0)):
        walk.result.set(_report_error(b, b.load(PTR, table, gates.ON_ERROR), instance, args, kwargs))
        b.jump(walk.done)
    with b.if_(b.call_external("PyErr_Occurred", PTR).ne(0)):
        # As in Python's version of the guards, an Exception means that one does not hold.
        is_usual = b.call_external("PyErr_ExceptionMatches", I32, b.load(PTR, b.symbol("PyExc_Exception")))
        with b.if_(is_usual.eq(0)):
            b.jump(walk.done)
        b.call_external("PyErr_Clear", None)
    is_served.set(0)

    b.place(walk.done)
    walk.release()
    discard(b, gate)
    with b.if_(is_served.get().ne(0)):
        b.ret(walk.result.get())
