"""Straight-line instructions: arithmetic, conversions, vectors, memory and calls."""

from __future__ import annotations

import itertools
from collections.abc import Sequence

from dy2st.runtime.backends.native.llvm.module import Body, Function, Module, global_name
from dy2st.runtime.backends.native.llvm.target import Target, host_target
from dy2st.runtime.backends.native.llvm.types import BOOL, I8, I32, I64, PTR, Type
from dy2st.runtime.backends.native.llvm.values import Condition, Index, Operand, Value

_BITWISE = {"&": "and", "|": "or", "^": "xor"}
_INTEGER = {"+": "add", "-": "sub", "*": "mul", "<<": "shl", **_BITWISE}
_OPCODES = {
    "b": _BITWISE,
    "i": {**_INTEGER, "//": "sdiv", "%": "srem", ">>": "ashr"},
    "u": {**_INTEGER, "//": "udiv", "%": "urem", ">>": "lshr"},
    "f": {"+": "fadd", "-": "fsub", "*": "fmul", "/": "fdiv", "%": "frem"},
}
_RELATIONS = {"<": "lt", "<=": "le", ">": "gt", ">=": "ge", "==": "eq", "!=": "ne"}
_RIGHT_IDENTITY = {"+": 0, "-": 0, "*": 1, "//": 1, "<<": 0, ">>": 0}
_LEFT_IDENTITY = {"+": 0, "*": 1}


class Instructions:
    """Appends instructions to the function that is being written."""

    def __init__(self, target: Target | None = None) -> None:
        self.target = target or host_target()
        self.module = Module(self.target)
        self._bodies: list[Body] = []
        self._numbers = itertools.count()

    # Text

    def fresh(self, prefix: str) -> str:
        """A name that the module does not use yet."""
        return f"{prefix}.{next(self._numbers)}"

    def statement(self, text: str) -> None:
        """Append an instruction that has no result."""
        self._bodies[-1].lines.append(text)

    def emit(self, type: Type, text: str) -> Value:
        """Append an instruction, and return its result."""
        body, name = self._bodies[-1], f"%v{next(self._numbers)}"
        body.lines.append(f"{name} = {text}")
        return Value(self, type, name, body)

    def ref(self, value: Value) -> str:
        """The name of `value` in the current function. A closure captures it on first use."""
        body = self._bodies[-1]
        if value.owner is body or value.owner is None:
            return value.name
        if body.captures is None:
            raise ValueError(f"{value} belongs to another function")
        if value not in body.captures:
            name = self.fresh("%captured")
            body.entry.append(f"{name}.at = getelementptr i8, ptr %captures, i64 {body.captured_bytes}")
            body.entry.append(f"{name} = load {value.type.text}, ptr {name}.at, align 1")
            body.captures[value] = Value(self, value.type, name, body)
            body.captured_bytes += value.type.size * value.type.lanes
        return body.captures[value].name

    def typed(self, value: Value) -> str:
        return f"{value.type.text} {self.ref(value)}"

    # Constants

    def const(self, type: Type, number: float) -> Value:
        return Value(self, type, type.literal(number), None, number)

    def const_vector(self, element: Type, numbers: Sequence[float]) -> Value:
        if len(numbers) == 1:
            return self.const(element, numbers[0])
        items = ", ".join(f"{element.text} {element.literal(number)}" for number in numbers)
        return Value(self, element.vector(len(numbers)), f"<{items}>", None)

    def coerce(self, operand: Operand, type: Type) -> Value:
        """`operand` as a value of `type`: a number becomes a constant, and a scalar is repeated."""
        if not isinstance(operand, Value):
            return self.const(type, operand)
        if operand.type is type:
            return operand
        if operand.type is not type.element:
            raise TypeError(f"expected {type}, got {operand}")
        return self.splat(operand, type.lanes)

    def unify(self, *operands: Operand) -> list[Value]:
        """The operands in one type, that of the widest value. Numbers alone are I64."""
        type = None
        for operand in operands:
            if isinstance(operand, Value) and (type is None or operand.type.lanes > type.lanes):
                type = operand.type
        return [self.coerce(operand, type or I64) for operand in operands]

    def lanes(self, element: Type) -> int:
        """How many such elements fill one vector register."""
        return self.target.vector_bytes // element.size

    # Arithmetic

    def binary(self, operator: str, left: Operand, right: Operand, flags: str = "") -> Value:
        """Apply a Python operator such as "+". Floats may take `flags` such as "reassoc"."""
        x, y = self.unify(left, right)
        if x.type.kind in "iu":
            if y.number is not None and y.number == _RIGHT_IDENTITY.get(operator):
                return x
            if x.number is not None and x.number == _LEFT_IDENTITY.get(operator):
                return y
        return self.emit(x.type, f"{_OPCODES[x.type.kind][operator]} {flags} {self.typed(x)}, {self.ref(y)}")

    def compare(self, operator: str, left: Operand, right: Operand) -> Value:
        """As in Python, only "!=" holds for NaN."""
        x, y = self.unify(left, right)
        relation = _RELATIONS[operator]
        if x.type.kind == "f":
            opcode = "fcmp une" if relation == "ne" else f"fcmp o{relation}"
        elif relation in ("eq", "ne"):
            opcode = f"icmp {relation}"
        else:
            opcode = f"icmp s{relation}" if x.type.kind == "i" else f"icmp u{relation}"
        return self.emit(BOOL.vector(x.type.lanes), f"{opcode} {self.typed(x)}, {self.ref(y)}")

    def select(
        self, condition: Condition, if_true: Operand, if_false: Operand, *, unpredictable: bool = False
    ) -> Value:
        """`unpredictable` keeps LLVM from turning the choice into a branch."""
        x, y = self.unify(if_true, if_false)
        if not isinstance(condition, Value):
            return x if condition else y
        if condition.type.lanes > x.type.lanes:
            x, y = self.splat(x, condition.type.lanes), self.splat(y, condition.type.lanes)
        hint = ", !unpredictable !{}" if unpredictable else ""
        return self.emit(x.type, f"select {self.typed(condition)}, {self.typed(x)}, {self.typed(y)}{hint}")

    def intrinsic(self, name: str, *operands: Operand) -> Value:
        """Call an intrinsic whose operands and result share one type, such as "sqrt" or "smax"."""
        values = self.unify(*operands)
        type = values[0].type
        return self.call_external(f"llvm.{name}.{type.suffix}", type, *values)

    def fma(self, x: Operand, y: Operand, addend: Operand) -> Value:
        """`x * y + addend`, with one rounding where the machine can do so."""
        first, second, third = self.unify(x, y, addend)
        if first.type.kind == "f":
            return self.intrinsic("fmuladd", first, second, third)
        return first * second + third

    def min(self, x: Index, y: Index) -> Index:
        """The lesser of two signed integers; a number if both are numbers."""
        return min(x, y) if isinstance(x, int) and isinstance(y, int) else self.intrinsic("smin", x, y)

    def max(self, x: Index, y: Index) -> Index:
        return max(x, y) if isinstance(x, int) and isinstance(y, int) else self.intrinsic("smax", x, y)

    # Conversions

    def convert(self, value: Value, element: Type) -> Value:
        """Convert each lane as C does. Floats that do not fit an integer give an arbitrary one."""
        source, type = value.type, element.vector(value.type.lanes)
        if source is type:
            return value
        if type.kind == "b":
            return value.ne(0)
        if "p" in (source.kind, type.kind):
            opcode = "ptrtoint" if source.kind == "p" else "inttoptr"
        elif source.kind == type.kind == "f":
            opcode = "fpext" if type.bits > source.bits else "fptrunc"
        elif type.kind == "f":
            opcode = "sitofp" if source.kind == "i" else "uitofp"
        elif source.kind == "f":
            opcode = "fptosi" if type.kind == "i" else "fptoui"
        elif type.bits == source.bits:
            return self.bitcast(value, type)
        elif type.bits < source.bits:
            opcode = "trunc"
        else:
            opcode = "sext" if source.kind == "i" else "zext"
        result = self.emit(type, f"{opcode} {self.typed(value)} to {type.text}")
        return self.emit(type, f"freeze {self.typed(result)}") if opcode.startswith("fpto") else result

    def bitcast(self, value: Value, type: Type) -> Value:
        if value.type.text == type.text:
            return Value(self, type, self.ref(value), value.owner and self._bodies[-1])
        return self.emit(type, f"bitcast {self.typed(value)} to {type.text}")

    # Vectors

    def splat(self, value: Value, lanes: int) -> Value:
        """Repeat a scalar. A value that has these lanes already is returned as it is."""
        if value.type.lanes == lanes:
            return value
        type = value.type.vector(lanes)
        if value.number is not None:
            return self.const(type, value.number)
        first = self.emit(type, f"insertelement {type.text} poison, {self.typed(value)}, i64 0")
        zeros = f"<{lanes} x i32> zeroinitializer"
        return self.emit(type, f"shufflevector {self.typed(first)}, {type.text} poison, {zeros}")

    def iota(self, lanes: int, element: Type = I64) -> Value:
        return self.const_vector(element, range(lanes))

    def first_lanes(self, count: Index, lanes: int) -> Value:
        """The mask of the first `count` lanes. `count` may be negative or exceed `lanes`."""
        if isinstance(count, int):
            return self.const_vector(BOOL, [lane < count for lane in range(lanes)])
        clamped = self.intrinsic("smax", self.min(count, lanes), 0)
        return self.iota(lanes, I32) < self.convert(clamped, I32)

    def extract(self, vector: Value, lane: Index) -> Value:
        if vector.type.lanes == 1:
            return vector
        position = self.typed(self.coerce(lane, I64))
        return self.emit(vector.type.element, f"extractelement {self.typed(vector)}, {position}")

    def insert(self, vector: Value, lane: Index, value: Value) -> Value:
        if vector.type.lanes == 1:
            return value
        position = self.typed(self.coerce(lane, I64))
        return self.emit(vector.type, f"insertelement {self.typed(vector)}, {self.typed(value)}, {position}")

    def pack(self, scalars: Sequence[Value]) -> Value:
        """The vector of these scalars."""
        vector = self.const(scalars[0].type.vector(len(scalars)), 0)
        for lane, scalar in enumerate(scalars):
            vector = self.insert(vector, lane, scalar)
        return vector

    def shuffle(self, first: Value, second: Value | None, lanes: Sequence[int]) -> Value:
        """Pick lanes from `first` followed by `second`."""
        second = first if second is None else second
        width = first.type.lanes
        if width == 1 or len(lanes) == 1:
            return self.pack([self.extract((first, second)[lane // width], lane % width) for lane in lanes])
        picks = ", ".join(f"i32 {lane}" for lane in lanes)
        operands = f"{self.typed(first)}, {self.typed(second)}, <{len(lanes)} x i32> <{picks}>"
        return self.emit(first.type.vector(len(lanes)), f"shufflevector {operands}")

    def concatenate(self, vectors: Sequence[Value], lanes: int) -> Value:
        """The first `lanes` lanes of vectors of one type, laid end to end."""
        while len(vectors) > 1:
            pairs = itertools.zip_longest(vectors[::2], vectors[1::2])
            vectors = [self.shuffle(x, y, range(2 * x.type.lanes)) for x, y in pairs]
        return vectors[0] if vectors[0].type.lanes == lanes else self.shuffle(vectors[0], None, range(lanes))

    def reduce(self, name: str, vector: Value) -> Value:
        """Combine the lanes, in any order: "add", "mul", "and", "or", "smax", "umin", "fmaximum", ..."""
        type, element = vector.type, vector.type.element
        if type.lanes == 1:
            return vector
        if type.kind == "f" and name in ("add", "mul"):
            start = self.const(element, -0.0 if name == "add" else 1.0)
            function = self.declare(f"llvm.vector.reduce.f{name}.{type.suffix}", element, [element, type])
            return self.call(function, start, vector, flags="reassoc")
        return self.call_external(f"llvm.vector.reduce.{name}.{type.suffix}", element, vector)

    # Memory. Indices count elements, and a bool takes one byte.

    def offset(self, pointer: Value, element: Type, index: Index) -> Value:
        """`pointer + index`. A vector of indices gives a vector of pointers."""
        if isinstance(index, int) and index == 0:
            return pointer
        position = index if isinstance(index, Value) else self.const(I64, index)
        operands = f"{_stored(element).element.text}, {self.typed(pointer)}, {self.typed(position)}"
        return self.emit(
            PTR.vector(max(position.type.lanes, pointer.type.lanes)), f"getelementptr {operands}"
        )

    def load(self, type: Type, pointer: Value, index: Index = 0, mask: Value | None = None) -> Value:
        """Load adjacent lanes, or gather them if `index` is a vector. Masked-off lanes are zero."""
        if type.kind == "b":
            return self.load(_stored(type), pointer, index, mask).ne(0)
        address = self.offset(pointer, type, index)
        if mask is None and address.type.lanes == 1:
            return self.emit(type, f"load {type.text}, {self.typed(address)}, align {type.size}")
        mask = self.coerce(True if mask is None else mask, BOOL.vector(type.lanes))
        name = "load" if address.type.lanes == 1 else "gather"
        name = f"llvm.masked.{name}.{type.suffix}.{address.type.suffix}"
        return self.call_external(name, type, address, mask, self.const(type, 0))

    def store(self, value: Value, pointer: Value, index: Index = 0, mask: Value | None = None) -> None:
        """Store adjacent lanes, or scatter them, lowest lane first, if `index` is a vector."""
        value = self.convert(value, _stored(value.type))
        type = value.type
        address = self.offset(pointer, type, index)
        if mask is None and address.type.lanes == 1:
            self.statement(f"store {self.typed(value)}, {self.typed(address)}, align {type.size}")
            return
        mask = self.coerce(True if mask is None else mask, BOOL.vector(type.lanes))
        name = "store" if address.type.lanes == 1 else "scatter"
        self.call_external(
            f"llvm.masked.{name}.{type.suffix}.{address.type.suffix}", None, value, address, mask
        )

    def alloca(self, type: Type, count: int = 1, align: int | None = None) -> Value:
        """Stack space for `count` values, reserved once per call of the function."""
        body, name = self._bodies[-1], f"%v{next(self._numbers)}"
        space = type.text if count == 1 else f"[{count} x {_stored(type).text}]"
        body.entry.append(f"{name} = alloca {space}" + (f", align {align}" if align else ""))
        return Value(self, PTR, name, body)

    def copy_bytes(self, destination: Value, source: Value, size: Index, *, overlap: bool = False) -> None:
        name = "llvm.memmove.p0.p0.i64" if overlap else "llvm.memcpy.p0.p0.i64"
        self.call_external(name, None, destination, source, self.coerce(size, I64), self.const(BOOL, False))

    def zero_bytes(self, destination: Value, size: Index) -> None:
        arguments = destination, self.const(I8, 0), self.coerce(size, I64), self.const(BOOL, False)
        self.call_external("llvm.memset.p0.i64", None, *arguments)

    def prefetch(self, pointer: Value, locality: int = 3) -> None:
        """Hint that `pointer`, which need not be valid, will be read. Locality 3 is the nearest cache."""
        read, data = self.const(I32, 0), self.const(I32, 1)
        self.call_external("llvm.prefetch.p0", None, pointer, read, self.const(I32, locality), data)

    # Calls

    def declare(
        self, name: str, result: Type | None, parameters: Sequence[Type], attributes: str = ""
    ) -> Function:
        """A function of the process (libc, libm, Python's C API), or one given to `load`."""
        symbol = global_name(name)
        if name not in self.module.declarations:
            signature = f"{result_text(result)} {symbol}({', '.join(type.text for type in parameters)})"
            self.module.declarations[name] = f"declare {signature} nounwind {attributes}"
        return Function(Value(self, PTR, symbol, None), result, parameters)

    def symbol(self, name: str) -> Value:
        """The address of external data, such as `_Py_NoneStruct` or a symbol given to `load`."""
        self.module.declarations.setdefault(name, f"{global_name(name)} = external global i8")
        return Value(self, PTR, global_name(name), None)

    def call(self, function: Function, *arguments: Operand, flags: str = "") -> Value:
        """Call `function`. What a void function returns must not be used."""
        pairs = zip(arguments, function.parameters, strict=True)
        listed = ", ".join([self.typed(self.coerce(argument, type)) for argument, type in pairs])
        text = f"call {flags} {result_text(function.result)} {self.ref(function.address)}({listed})"
        if function.result is not None:
            return self.emit(function.result, text)
        self.statement(text)
        return Value(self, BOOL, "void", None)

    def call_external(self, name: str, result: Type | None, *arguments: Value) -> Value:
        """Declare a function by the types of its arguments, and call it."""
        return self.call(self.declare(name, result, [argument.type for argument in arguments]), *arguments)


def result_text(result: Type | None) -> str:
    return "void" if result is None else result.text


def _stored(type: Type) -> Type:
    return I8.vector(type.lanes) if type.kind == "b" else type
