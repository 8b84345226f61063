"""Translate a simple entry's generated code into a native gate, which serves its calls without Python."""

from __future__ import annotations

import ast
import builtins
from collections.abc import Callable
from contextvars import ContextVar
from typing import Any

import numpy as np

from dy2st.capture.cache import CacheEntry, PlainCall
from dy2st.capture.switch import OWN, Setting, setting
from dy2st.runtime.backends.native import gates
from dy2st.runtime.ir import INDEX, ArrayType, Program

# Python checks long lists of guards as quickly, and they would take long to translate.
_MOST_LINES = 200
# A declined call runs its guards again, so they may call only what has no effect.
_PURE = len, tuple
_CONVERSIONS = bool, int, float, complex
_UNBOXING: dict[Any, int] = {
    ("float", ArrayType((), np.dtype(float))): gates.FLOAT,
    ("int", INDEX): gates.INT,
}


class _NeedsPython(Exception):
    pass


def gate_for(entry: CacheEntry, on_error: Callable[..., Any]) -> gates.Gate | None:
    lines = [line.code for line in entry.guards.lines if not line.delegated]
    call = entry.plain_call
    if call is None or entry.program is None or len(lines) + len(call.statements) > _MOST_LINES:
        return None
    translator = _Translator(call, entry.guards.namespace, entry.program)
    try:
        for guard in ast.parse("\n".join(lines)).body:
            translator.guard(guard)
        run, *rest = ast.parse("\n".join([call.run, *call.statements, call.answer])).body
        translator.run(run)
        for statement in rest[:-1]:
            translator.name_result(statement)
        translator.answer(rest[-1])
    except _NeedsPython:
        return None
    return translator.writer.finish(on_error)


class _Translator:
    def __init__(self, call: PlainCall, namespace: dict[str, Any], program: Program) -> None:
        self.writer = gates.GateWriter(call.argument_count, call.has_keywords)
        self._call, self._namespace = call, namespace
        self._variables = {"kwargs": gates.KEYWORDS_REGISTER} if call.has_keywords else {}
        self._outputs: int | None = None
        self._output_places = {f"o{place}": place for place in range(len(program.outputs))}
        self._output_types = {f"o{place}": value.type for place, value in enumerate(program.outputs)}

    def guard(self, statement: ast.stmt) -> None:
        match statement:
            case ast.Assign([ast.Name(name)], value):
                self._variables[name] = self._value(value)
            case ast.Expr(condition):
                self._check(condition)
            case _:
                raise _NeedsPython

    def run(self, statement: ast.stmt) -> None:
        match statement:
            case ast.Assign([ast.Name("out")], ast.Call(function, arguments, [])):
                self._outputs = self._apply(gates.RUN, self._value(function), arguments)
            case _:
                raise _NeedsPython

    def name_result(self, statement: ast.stmt) -> None:
        match statement:
            case ast.Assign([ast.Name(name)], value):
                self._variables[name] = self._result(value)
            case _:
                raise _NeedsPython

    def answer(self, statement: ast.stmt) -> None:
        assert isinstance(statement, ast.Expr)
        self.writer.step(gates.RETURN, self._result(statement.value))

    def _check(self, condition: ast.expr) -> None:
        """Write steps that pass only if the condition holds, and do so in the usual case."""
        step, value = self.writer.step, self._value
        match condition:
            case ast.BoolOp(ast.And(), parts):
                for part in parts:
                    self._check(part)
            case ast.BoolOp(ast.Or(), [ast.Compare(given, [ast.Is()], [known]), otherwise]):
                step(
                    gates.EQUAL if self._is_equality(otherwise, given, known) else gates.IS,
                    value(given),
                    value(known),
                )
            case ast.UnaryOp(ast.Not(), ast.Name("kwargs")) if not self._call.has_keywords:
                pass  # The gate checks how the arguments are given.
            case ast.Compare(
                ast.Call(ast.Name("len"), [ast.Name("args")]),
                [ast.Eq()],
                [ast.Constant(self._call.argument_count)],
            ):
                pass
            case ast.Compare(ast.Call(ast.Name("type"), [given]), [ast.Is()], [kind]):
                step(gates.HAS_TYPE, value(given), value(kind))
            case ast.Compare(given, [ast.Is()], [known]):
                step(gates.IS, value(given), value(known))
            case ast.Compare(given, [ast.Eq()], [known]) if type(self._known(known)) in (int, str, tuple):
                step(gates.EQUAL, value(given), value(known))
            case ast.Compare(key, [ast.NotIn()], [mapping]):
                step(gates.LACKS, value(mapping), value(key))
            case _:
                raise _NeedsPython

    def _is_equality(self, condition: ast.expr, given: ast.expr, known: ast.expr) -> bool:
        """Whether it says just that `given` has the type of `known`, and equals it."""
        match given, known, condition:
            case ast.Name(name), ast.Name(other), ast.BoolOp(
                ast.And(), [ast.Compare(_, _, [ast.Name(kind)]), _]
            ):
                is_its_type = self._namespace.get(kind) is type(self._known(known))
                return (
                    is_its_type and ast.unparse(condition) == f"type({name}) is {kind} and {name} == {other}"
                )
        return False

    def _known(self, expression: ast.expr) -> Any:
        match expression:
            case ast.Constant(value):
                return value
            case ast.Name(name) if name in self._namespace:
                return self._namespace[name]
            case ast.Name(name) if name not in self._variables and name in vars(builtins):
                return vars(builtins)[name]
        raise _NeedsPython

    def _value(self, expression: ast.expr) -> int:
        writer = self.writer
        match expression:
            case ast.Name(name) if name in self._variables:
                return self._variables[name]
            case ast.Subscript(ast.Name("args"), ast.Constant(int(place))) if (
                place < self._call.argument_count
            ):
                return writer.argument(place)
            case ast.Subscript(owner, key):
                return writer.step(gates.ITEM, self._value(owner), self._value(key))
            case ast.Attribute(owner, "__code__"):
                return writer.field(self._value(owner), gate_for, "__code__")
            case ast.Attribute(ast.Call(read, [], []) as owner, "backend") if (
                _variable_read_by(self._known(read)) is setting
            ):
                return writer.field(self._value(owner), Setting(OWN), "backend")
            case ast.Attribute(owner, name):
                return writer.step(gates.ATTRIBUTE, self._value(owner), writer.constant(name))
            case ast.Call(function, [], []) if variable := _variable_read_by(self._known(function)):
                return writer.step(gates.VARIABLE, writer.constant(variable))
            case ast.Call(function, arguments, []) if self._is_one_of(function, _PURE):
                return self._apply(gates.CALL, self._value(function), arguments)
        return writer.constant(self._known(expression))

    def _result(self, expression: ast.expr) -> int:
        match expression:
            case ast.Name(name) if name in self._output_places:
                assert self._outputs is not None
                return self.writer.output(self._outputs, self._output_places[name])
            case ast.Call(ast.Name(kind), [ast.Name(name) as output], []) if (
                kind,
                self._output_types.get(name),
            ) in _UNBOXING:
                return self.writer.step(_UNBOXING[kind, self._output_types[name]], self._result(output))
            case ast.Tuple(parts):
                return self._apply(gates.TUPLE, 0, parts)
            case ast.Call(function, arguments, []) if self._is_one_of(function, _CONVERSIONS):
                return self._apply(gates.CALL, self._value(function), arguments)
            case ast.Name() | ast.Constant():
                return self._value(expression)
        raise _NeedsPython

    def _is_one_of(self, function: ast.expr, allowed: tuple[Any, ...]) -> bool:
        return id(self._known(function)) in map(id, allowed)

    def _apply(self, kind: int, function: int, arguments: list[ast.expr]) -> int:
        operands = list(map(self._value if self._outputs is None else self._result, arguments))
        for operand in operands:
            self.writer.step(gates.PUSH, operand)
        return self.writer.step(kind, function)


def _variable_read_by(function: Any) -> ContextVar[Any] | None:
    owner = getattr(function, "__self__", None)
    return owner if type(owner) is ContextVar and function == owner.get else None
