"""Structure in generated code: functions, closures, variables, branches, loops and data."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import contextmanager

from dy2st.runtime.backends.native.llvm.instructions import Instructions, result_text
from dy2st.runtime.backends.native.llvm.module import Body, Function, escape, global_name
from dy2st.runtime.backends.native.llvm.target import Target
from dy2st.runtime.backends.native.llvm.types import BOOL, I8, I64, PTR, Type
from dy2st.runtime.backends.native.llvm.values import Condition, Index, Operand, Value
from dy2st.runtime.records import dataclass


class Variable:
    """A mutable value, to carry through loops and branches. LLVM keeps it in a register."""

    def __init__(self, builder: Builder, type: Type) -> None:
        self._builder, self.type = builder, type
        self._slot = builder.alloca(type)

    def get(self) -> Value:
        return self._builder.emit(self.type, f"load {self.type.text}, {self._builder.typed(self._slot)}")

    def set(self, operand: Operand) -> None:
        b = self._builder
        b.statement(f"store {b.typed(b.coerce(operand, self.type))}, {b.typed(self._slot)}")


@dataclass(frozen=True)
class Closure:
    """A function whose first argument must be `captures`, which is valid while its maker runs."""

    function: Function
    captures: Value


class Builder(Instructions):
    """Writes one module. Functions may be defined while another is being written."""

    def __init__(self, target: Target | None = None) -> None:
        super().__init__(target)
        self._helpers: dict[Hashable, Function] = {}
        self._data: dict[bytes, Value] = {}
        self._after_if = ""

    # Functions

    def define(
        self,
        name: str,
        result: Type | None,
        parameters: Sequence[Type],
        write: Callable[..., Operand | None],
        *,
        export: bool = False,
        attributes: str = "",
        noalias: bool = False,
    ) -> Function:
        """Define a function: `write(*arguments)` writes its body, and returns its result.

        An exported function keeps its name, by which `Library.address` finds it. `attributes` are
        LLVM's, such as "noinline cold". `noalias` promises that memory written through one pointer
        argument is not reached in any other way.
        """
        if export:
            self.module.exports.append(name)
        symbol = global_name(name if export else self.fresh(name))
        body = Body()
        arguments = [Value(self, type, self.fresh("%argument"), body) for type in parameters]
        self._write(body, result, lambda: write(*arguments))
        listed = [f"{x.type.text}{' noalias' * (noalias and x.type is PTR)} {x.name}" for x in arguments]
        self._finish(
            body, f"{'' if export else 'internal'} {result_text(result)} {symbol}", listed, attributes
        )
        return Function(Value(self, PTR, symbol, None), result, parameters)

    def helper(
        self,
        key: tuple[Hashable, ...],
        result: Type | None,
        parameters: Sequence[Type],
        write: Callable[..., Operand | None],
        *,
        attributes: str = "noinline",
        noalias: bool = False,
    ) -> Function:
        """Like `define`, but once per module for each `key`, whose first item names the function."""
        if key not in self._helpers:
            self._helpers[key] = self.define(
                str(key[0]), result, parameters, write, attributes=attributes, noalias=noalias
            )
        return self._helpers[key]

    def closure(self, name: str, parameters: Sequence[Type], write: Callable[..., None]) -> Closure:
        """Define a void function that may use the values of the functions around it."""
        captures: dict[Value, Value] = {}
        body, symbol = Body(captures=captures), global_name(self.fresh(name))
        arguments = [Value(self, type, self.fresh("%argument"), body) for type in parameters]
        self._write(body, None, lambda: write(*arguments))
        listed = ["ptr noalias %captures", *(f"{x.type.text} {x.name}" for x in arguments)]
        self._finish(body, f"internal void {symbol}", listed, "noinline")

        record, position = self.alloca(I64, body.captured_bytes // 8 + 1), 0
        for value in captures:
            self.statement(
                f"store {self.typed(value)}, {self.typed(self.offset(record, I8, position))}, align 1"
            )
            position += value.type.size * value.type.lanes
        return Closure(Function(Value(self, PTR, symbol, None), None, [PTR, *parameters]), record)

    def _write(self, body: Body, result: Type | None, write: Callable[[], Operand | None]) -> None:
        self._bodies.append(body)
        returned = write()
        if result is None:
            self._terminate("ret void")
        elif returned is None:
            self._terminate("unreachable")
        else:
            self._terminate(f"ret {self.typed(self.coerce(returned, result))}")
        self._bodies.pop()

    def _finish(self, body: Body, head: str, parameters: Sequence[str], attributes: str) -> None:
        header = f"define {head}({', '.join(parameters)}) {attributes} #0 {{\nentry:"
        self.module.entities.append("\n".join([header, *body.entry, *body.lines, "}"]))

    def ret(self, value: Value | None = None) -> None:
        """Return early."""
        self._leave("ret void" if value is None else f"ret {self.typed(value)}")

    # Data

    def data(self, content: bytes) -> Value:
        """The address of constant bytes, aligned for vectors."""
        if content not in self._data:
            name = self.fresh("@data")
            array = f'[{len(content)} x i8] c"{escape(content)}"'
            self.module.entities.append(f"{name} = private unnamed_addr constant {array}, align 64")
            self._data[content] = Value(self, PTR, name, None)
        return self._data[content]

    def global_bytes(self, size: int) -> Value:
        """The address of writable bytes that start as zeros and last as long as the library."""
        name = self.fresh("@state")
        self.module.entities.append(f"{name} = internal global [{size} x i8] zeroinitializer, align 64")
        return Value(self, PTR, name, None)

    def variable(self, initial: Operand) -> Variable:
        """A variable of the type of `initial`; a Python number makes it I64."""
        [value] = self.unify(initial)
        variable = Variable(self, value.type)
        variable.set(value)
        return variable

    # Blocks, for control flow that the structured forms below do not cover

    def label(self, hint: str = "block") -> str:
        return self.fresh(hint)

    def place(self, label: str) -> None:
        """Start the block `label`. The code before it falls through into it."""
        body = self._bodies[-1]
        if not body.terminated:
            body.lines.append(f"br label %{label}")
        body.lines.append(f"{label}:")
        body.label, body.terminated = label, False

    def jump(self, label: str) -> None:
        """Go to `label`. Code written after this, up to the next `place`, is dead."""
        self._leave(f"br label %{label}")

    def branch(self, condition: Condition, if_true: str, if_false: str, likely: bool | None = None) -> None:
        """End the block. The next thing written must be a `place`."""
        test = self.coerce(condition, BOOL)
        if likely is not None:
            test = self.intrinsic("expect", test, likely)
        self._terminate(f"br {self.typed(test)}, label %{if_true}, label %{if_false}")

    def _terminate(self, text: str) -> None:
        self.statement(text)
        self._bodies[-1].terminated = True

    def _leave(self, text: str) -> None:
        self._terminate(text)
        self.place(self.label("dead"))

    # Structured control flow

    @contextmanager
    def if_(self, condition: Condition, likely: bool | None = None) -> Iterator[None]:
        then, otherwise, after = self.label("then"), self.label("else"), self.label("endif")
        self.branch(condition, then, otherwise, likely)
        self.place(then)
        yield
        self._terminate(f"br label %{after}")
        self.place(otherwise)
        self.place(after)
        self._after_if = after

    @contextmanager
    def else_(self) -> Iterator[None]:
        """The other arm of the `if_` that has just ended."""
        lines, after = self._bodies[-1].lines, self._after_if
        if lines[-1] != f"{after}:":
            raise ValueError("`else_` must directly follow `if_`")
        del lines[-2:]  # reopen the empty arm that `if_` left
        self._bodies[-1].label = lines[-1].removesuffix(":")
        yield
        self.place(after)

    @contextmanager
    def loop(self) -> Iterator[str]:
        """Repeat the body until it jumps to the label that this yields."""
        head, done = self.label("loop"), self.label("done")
        self.place(head)
        yield done
        self._terminate(f"br label %{head}{self._loop_hints(vectorize=False)}")
        self.place(done)

    @contextmanager
    def while_(self, condition: Callable[[], Condition]) -> Iterator[str]:
        with self.loop() as done:
            body = self.label("body")
            self.branch(condition(), body, done)
            self.place(body)
            yield done

    def range(
        self, start: Index, stop: Index, step: Index = 1, *, unroll: bool = False, vectorize: bool = False
    ) -> Iterator[Index]:
        """A counted loop, written as `for i in b.range(...)`. A `step` that is a value must be positive.

        With known bounds, a loop of at most one trip, or any loop if `unroll` is set, yields Python
        numbers. LLVM never unrolls the loop, and tries to vectorise it only if `vectorize` is set.
        """
        if isinstance(start, int) and isinstance(stop, int) and isinstance(step, int):
            trips = range(start, stop, step)
            if unroll or len(trips) <= 1:
                yield from trips
                return
        relation = ">" if isinstance(step, int) and step < 0 else "<"
        head, latch, done = self.label("for"), self.label("next"), self.label("done")
        first, body = self.ref(self.coerce(start, I64)), self._bodies[-1]
        before = body.label
        self.branch(self.compare(relation, start, stop), head, done)
        self.place(head)
        index = self.emit(I64, f"phi i64 [{first}, %{before}], [%{latch}.index, %{latch}]")
        yield index
        self.place(latch)
        self.statement(f"%{latch}.index = add {self.typed(index)}, {self.ref(self.coerce(step, I64))}")
        more = self.compare(relation, Value(self, I64, f"%{latch}.index", body), stop)
        self._terminate(f"br {self.typed(more)}, label %{head}, label %{done}{self._loop_hints(vectorize)}")
        self.place(done)

    def _loop_hints(self, vectorize: bool) -> str:
        if vectorize:
            return ""
        node = f"!{next(self._numbers)}"
        self.module.entities.append(f'{node} = distinct !{{{node}, !{{!"llvm.loop.isvectorized", i32 1}}}}')
        return f", !llvm.loop {node}"
