"""Translate a simple entry's generated code into a native gate, which serves its calls without Python."""

from __future__ import annotations

import ast
import builtins
import sys
import warnings
from collections.abc import Callable
from contextvars import ContextVar
from types import FunctionType, MemberDescriptorType, ModuleType
from typing import Any

import numpy as np

from dy2st.capture.cache import CacheEntry, PlainCall
from dy2st.capture.guards import same_constant
from dy2st.capture.switch import OWN, Setting, setting
from dy2st.runtime.backends.native import gates, pattern_matcher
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
    call = entry.plain_call
    if (
        call is None
        or entry.program is None
        or entry.executable is None
        or len(call.guards) + len(call.statements) > _MOST_LINES
    ):
        return None
    translator = _Translator(call, entry.guards.namespace, entry.program)
    try:
        for guard in ast.parse("\n".join(call.guards)).body:
            translator.guard(guard)
        run, *rest = ast.parse("\n".join([call.run, *call.statements, call.answer])).body
        translator.run(run, entry.executable.run)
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

    def run(self, statement: ast.stmt, program: object) -> None:
        match statement:
            case ast.Assign([ast.Name("out")], ast.Call(function, arguments, [])) if (
                self._known(function) is program
            ):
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
                self._compare(self._likeness(given, known, otherwise), given, known)
            case ast.BoolOp(ast.Or(), [usual, *_]):
                self._check(usual)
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
                self._compare(gates.IS, given, known)
            case ast.Compare(given, [ast.Eq()], [ast.Attribute(_, "filters") as known]):
                step(gates.EQUAL_ITEMS, value(given), value(known))
            case ast.Compare(ast.Attribute(_, "backend") as given, [ast.Eq()], [known]) if (
                self._known(known) is OWN
            ):
                self._compare(gates.IS, given, known)
            case ast.Compare(given, [ast.Eq()], [known]) if type(self._known(known)) in (int, str, tuple):
                step(gates.EQUAL, value(given), value(known))
            case ast.Call(function, arguments, []) if _is_matcher(self._known(function)):
                step(
                    gates.IS, self._apply(gates.CALL, value(function), arguments), self.writer.constant(True)
                )
            case ast.Compare(key, [ast.NotIn()], [mapping]):
                step(gates.LACKS, value(mapping), value(key))
            case _:
                raise _NeedsPython

    def _compare(self, kind: int, given: ast.expr, known: ast.expr) -> None:
        operands = self._value(given), self._value(known)
        if kind != gates.IS:
            self.writer.step(kind, *operands)
        elif replaced := self.writer.require_same(*operands):
            old, new = replaced
            self._variables |= {name: new for name, operand in self._variables.items() if operand == old}

    def _likeness(self, given: ast.expr, known: ast.expr, otherwise: ast.expr) -> int:
        """The widest check for `given is known or otherwise`."""
        match given, known, otherwise:
            case ast.Name(name), ast.Name(other), ast.BoolOp(
                ast.And(), [ast.Compare(_, _, [ast.Name(kind)]), _]
            ):
                is_its_type = self._namespace.get(kind) is type(self._known(known))
                if is_its_type and ast.unparse(otherwise) == f"type({name}) is {kind} and {name} == {other}":
                    return gates.EQUAL
            case ast.Name(name), ast.Name(other), ast.Call(ast.Name(function)):
                is_call = ast.unparse(otherwise) == f"{function}({name}, {other})"
                if (
                    is_call
                    and self._namespace.get(function) is same_constant
                    and type(self._known(known)) is tuple
                ):
                    return gates.SAME_ITEMS
        return gates.IS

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
            case ast.Attribute(owner, name):
                return self._attribute(owner, name)
            case ast.Call(function, [], []) if variable := _variable_read_by(self._known(function)):
                return writer.step(gates.VARIABLE, writer.constant(variable))
            case ast.Call(function, [], []) if _gives_global_filters(self._known(function)):
                return writer.step(gates.ITEM, writer.constant(vars(warnings)), writer.constant("filters"))
            case ast.Call(function, arguments, []) if self._is_one_of(function, _PURE):
                return self._apply(gates.CALL, self._value(function), arguments)
        return writer.constant(self._known(expression))

    def _attribute(self, owner: ast.expr, name: str) -> int:
        """Where it is known how the owner holds the attribute, it is read from there."""
        writer, example = self.writer, None
        match owner:
            case ast.Name(constant) if constant in self._namespace:
                example = self._namespace[constant]
            case ast.Call(read, [], []) if _variable_read_by(self._known(read)) is setting:
                example = Setting(OWN)
            case _ if name == "__code__":
                example = gate_for
        kind = type(example)
        if kind is ModuleType and name in vars(example) and not hasattr(kind, name):
            return writer.step(gates.ITEM, writer.constant(vars(example)), writer.constant(sys.intern(name)))
        is_slot = kind.__module__.startswith("dy2st.") and type(vars(kind).get(name)) is MemberDescriptorType
        if is_slot or (kind is FunctionType and name == "__code__"):
            return writer.field(self._value(owner), example, name)
        return writer.step(gates.ATTRIBUTE, self._value(owner), writer.constant(name))

    def _result(self, expression: ast.expr) -> int:
        match expression:
            case ast.Name(name) if name in self._output_places:
                assert self._outputs is not None
                return self.writer.output(self._outputs, self._output_places[name], len(self._output_places))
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


def _is_matcher(function: Any) -> bool:
    """The name comes first, so that asking does not compile it."""
    return getattr(function, "__name__", None) == "matches" and function is pattern_matcher()


def _gives_global_filters(function: Any) -> bool:
    """Python 3.14 reads them through a function, in case each context has its own."""
    is_global = not getattr(sys.flags, "context_aware_warnings", True)
    return is_global and function is getattr(warnings, "_get_filters", None)
