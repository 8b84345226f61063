"""Match a large nest of Python's containers against a pattern, at about a nanosecond an item.

A pattern is one of:

- `...`, which matches anything;
- `(kind,)`, which matches anything of exactly that type;
- `(kind, parts)`, which matches exactly a list or tuple of such items, or a dict whose keys and values,
  in turn, are such;
- `(kind, parts, ...)`, which lets a list or tuple have more items after those, and a dict have other keys;
- any other object, which matches itself; or if it is an int, float, str or bytes, one with the same bits.
"""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

from dy2st.runtime.backends.native.llvm import I8, I32, I64, PTR, Builder, Function, Value, load
from dy2st.runtime.backends.native.loader.interpreter import HEADER_WORDS, METH_FASTCALL, builtin
from dy2st.runtime.backends.native.support import objects
from dy2st.runtime.backends.native.support.library import expect
from dy2st.runtime.backends.native.support.objects import tuple_item, type_of

_NAME = "dy2st.matches"


def _write_match(b: Builder, given: Value, pattern: Value) -> Value:
    """It keeps the GIL, so it only borrows what it looks at."""
    match = Function(b.symbol("dy2st.match"), I8, [PTR, PTR])

    def expect_match(part: Value, wanted: Value) -> None:
        with b.if_(part.ne(wanted)):
            expect(b, b.call(match, part, wanted).ne(0))

    kind = type_of(b, given)
    with b.if_(pattern.eq(b.symbol("_Py_EllipsisObject"))):
        b.ret(b.const(I8, 1))
    with b.if_(type_of(b, pattern).ne(b.symbol("PyTuple_Type"))):
        expect(b, kind.eq(type_of(b, pattern)))
        with b.if_(kind.eq(b.symbol("PyFloat_Type"))):
            b.ret(b.convert(b.load(I64, given, HEADER_WORDS).eq(b.load(I64, pattern, HEADER_WORDS)), I8))
        is_text = kind.eq(b.symbol("PyUnicode_Type")) | kind.eq(b.symbol("PyBytes_Type"))
        expect(b, is_text | kind.eq(b.symbol("PyLong_Type")))
        b.ret(b.convert(objects.are_equal(b, given, pattern).eq(1), I8))

    expect(b, kind.eq(tuple_item(b, pattern, 0)))
    with b.if_(objects.length(b, pattern).eq(1)):
        b.ret(b.const(I8, 1))
    parts = tuple_item(b, pattern, 1)
    count, wanted = objects.length(b, parts), objects.items_of(b, parts)
    is_dict, is_open = kind.eq(b.symbol("PyDict_Type")), objects.length(b, pattern) > 2
    with b.if_(is_dict & is_open):
        for place in b.range(0, count, 2):
            item = b.call_external("PyDict_GetItem", PTR, given, b.load(PTR, wanted, place))
            expect(b, item.ne(0))
            expect_match(item, b.load(PTR, wanted, place + 1))
        b.ret(b.const(I8, 1))
    with b.if_(is_dict):
        expect(b, (b.call_external("PyDict_Size", I64, given) * 2).eq(count))
        position, key, value = b.alloca(I64), b.alloca(PTR), b.alloca(PTR)
        b.store(b.const(I64, 0), position)
        for place in b.range(0, count, 2):
            b.call_external("PyDict_Next", I32, given, position, key, value)
            expect_match(b.load(PTR, key), b.load(PTR, wanted, place))
            expect_match(b.load(PTR, value), b.load(PTR, wanted, place + 1))
    with b.else_():
        length = objects.length(b, given)
        expect(b, length.eq(count) | (is_open & (length > count)))
        items = objects.items_of(b, given)
        with b.if_(b.call_external("memcmp", I32, items, wanted, count * 8).ne(0)):
            for place in b.range(0, count):
                expect_match(b.load(PTR, items, place), b.load(PTR, wanted, place))
    return b.const(I8, 1)


@functools.cache
def matcher() -> Callable[[Any, Any], bool]:
    """`matches(given, pattern)`, for a pattern of a container."""
    b = Builder()
    b.module.is_hand_tuned = True
    match = b.define("dy2st.match", I8, [PTR, PTR], functools.partial(_write_match, b), export=True)
    del b.module.declarations["dy2st.match"]  # It calls itself.

    def write(held: Value, arguments: Value, count: Value) -> Value:
        answer = b.call(match, b.load(PTR, arguments), b.load(PTR, arguments, 1))
        return b.call_external("PyBool_FromLong", PTR, b.convert(answer, I64))

    b.define(_NAME, PTR, [PTR, PTR, I64], write, export=True)
    library = load(b.module)
    return builtin("matches", library.address(_NAME), METH_FASTCALL, [library])
