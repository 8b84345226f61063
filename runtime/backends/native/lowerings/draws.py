"""Random draws that need no Python code: host ops with the attribute `draw`.

That holds a form, as in `DirectDraw` or else "method", and a count of parameters. The first operand says
whether the draw may be made here, and the parameters follow it. The op's function has a `source`.
"""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager

from dy2st.runtime import ir, ops
from dy2st.runtime.backends.native import boundary
from dy2st.runtime.backends.native.arrays import Array
from dy2st.runtime.backends.native.facts import negate
from dy2st.runtime.backends.native.llvm import F64, I64, PTR, Function, Index, Type, Value
from dy2st.runtime.backends.native.lowering import Lowering, lowers
from dy2st.runtime.backends.native.python_side import source_of_draws
from dy2st.runtime.backends.native.sizes import evaluate
from dy2st.runtime.backends.native.support import objects
from dy2st.runtime.backends.native.support.blocks import HOLDS_OBJECT

_DRAW_WORK, _METHOD_WORK = 40, 2000


@lowers(ops.host)
def lower_draw(cx: Lowering, op: ir.Op) -> Array | None:
    if "draw" not in op.attrs:
        return None
    b, (form, count), type = cx.b, op.attrs["draw"], op.result.array_type
    applies, shape = cx.condition(op.operands[0]), tuple(size or 0 for size in type.shape)
    parameters = [_per_element(cx, value, shape) for value in op.operands[1 : 1 + count]]
    out = cx.allocate(shape, type.dtype)
    if applies is not True:
        cx.numpy.call_if(negate(applies), op, [out])
    cx.flush()
    with b.if_(applies, likely=True):
        source = _source(cx, op)
        if form == "method":
            _call_method(cx, source, type, out)
        else:
            with _locked(cx, source) as (bits, address):
                _call_function(cx, form, address, bits, parameters, out)
    cx.frame.charge(evaluate(b, out.size) * _DRAW_WORK)
    return out


def _call_method(cx: Lowering, source: Value, type: ir.ArrayType, out: Array) -> None:
    """It takes no arguments, and gives a Python number or a new C-ordered array."""
    b, start = cx.b, cx.address(out)
    drawn = cx.frame.checked(b.call_external("PyObject_CallNoArgs", PTR, objects.tuple_item(b, source, 0)))
    if out.shape:
        elements = boundary.read_ndarray(cx, drawn, type)
        b.copy_bytes(start, elements.load.pointer, evaluate(b, out.size * out.dtype.itemsize))
    else:
        unwrap = "PyFloat_AsDouble" if out.dtype.kind == "f" else "PyLong_AsLongLong"
        b.store(b.call_external(unwrap, Type.of(out.dtype), drawn), start)
    objects.discard(b, drawn)
    cx.frame.charge(_METHOD_WORK)


def _call_function(
    cx: Lowering, form: str, address: Value, bits: Value, parameters: list[Value | Array], out: Array
) -> None:
    b, size, start = cx.b, evaluate(cx.b, out.size), cx.address(out)

    def at(place: Index) -> list[Value]:
        return [x if isinstance(x, Value) else b.load(F64, cx.address(x), place) for x in parameters]

    if form == "each":
        function = Function(address, Type.of(out.dtype), [PTR, *[F64] * len(parameters)])
        for place in b.range(0, size):
            b.store(b.call(function, bits, *at(place)), start, place)
    else:
        fill = Function(address, None, [PTR, I64, I64, I64, I64, PTR])
        b.call(fill, bits, *at(0), size, int(form == "masked"), start)


def _per_element(cx: Lowering, value: ir.Value, shape: tuple[int, ...]) -> Value | Array:
    if value.ndim:
        return cx.contiguous(value) if value.shape == shape else cx.copy(cx.array(value).repeated(shape))
    scalar = cx.scalar(value)
    assert isinstance(scalar, Value)
    return scalar


def _source(cx: Lowering, op: ir.Op) -> Value:
    """The tuple that the op's `source` function gives, which is asked once in each call."""
    b, slot = cx.b, cx.memory.lasting_slot()
    with b.if_(b.load(PTR, slot).eq(0), likely=False):
        ask = cx.frame.object(source_of_draws(op.attrs["function"]))
        b.store(cx.frame.checked(b.call_external("PyObject_CallNoArgs", PTR, ask)), slot)
        b.store(b.const(I64, HOLDS_OBJECT), slot, 1)
    return b.load(PTR, slot)


@contextmanager
def _locked(cx: Lowering, source: Value) -> Iterator[tuple[Value, Value]]:
    """Yields the addresses of the bit generator and of the function. See `distributions.locate`."""
    b = cx.b
    addresses, acquire, release = (objects.tuple_item(b, source, place) for place in range(3))

    def call_if_shared(method: Value) -> None:
        with b.if_(method.ne(cx.frame.object(None)), likely=False):
            objects.discard(b, cx.frame.checked(b.call_external("PyObject_CallNoArgs", PTR, method)))

    call_if_shared(acquire)
    words = b.call_external("PyBytes_AsString", PTR, addresses)
    yield b.load(PTR, words), b.load(PTR, words, 1)
    call_if_shared(release)
