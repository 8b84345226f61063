"""NumPy's floating-point errors, where the user has made them matter.

A program issues no warnings. If `np.errstate` makes the errors raise or call out, the function is not
captured. If a filter turns `RuntimeWarning`s into exceptions, the program checks each op for what NumPy
would warn about, and leaves such calls to Python.
"""

from __future__ import annotations

import functools
import operator
import warnings
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy._core.umath import _extobj_contextvar

from dy2st.capture.session import current, refuse
from dy2st.runtime import ops
from dy2st.runtime.autograd.building import blocks_in
from dy2st.runtime.ir import ArrayType, Block, Op
from dy2st.runtime.ops import Array
from dy2st.runtime.tracing import Scope, value_of, wrap
from dy2st.runtime.tracing.control import MIXER

# From Python 3.14 on, a context can have filters of its own.
_context_filters = getattr(warnings, "_get_filters", None)
_DIVISIONS = (ops.floor_divide, ops.remainder, ops.fmod)
# On NumPy scalars these warn when an integer wraps around.
_WRAPPING = (ops.add, ops.subtract, ops.multiply, ops.negative, ops.absolute, ops.floor_divide)
# On real floats these make no NaN or infinity of their own.
_QUIET = {
    ops.negative, ops.absolute, ops.sign, ops.maximum, ops.minimum, ops.fmax, ops.fmin, ops.floor, ops.ceil,
    ops.trunc, ops.rint, ops.tanh,
}  # fmt: skip
_POLES_OFF_ZERO = (ops.log1p, ops.arctanh)
_SUMMING = ("sum", "prod", "cumsum", "cumprod", "matmul", "det", "library_call")


def _filters() -> Any:
    return _context_filters() if _context_filters else warnings.filters


def _warnings_raise() -> bool:
    """Whether the filters may turn one of NumPy's RuntimeWarnings into an exception."""
    for action, message, category, module, line in _filters():
        if issubclass(RuntimeWarning, category) or category is np.exceptions.ComplexWarning:
            if action == "error":
                return True
            if not (message or module or line) and issubclass(RuntimeWarning, category):
                return False
    return False


def _settings() -> dict[str, Any] | bool:
    """True if errors raise or call out, False if they do no more than print, and otherwise their modes."""
    modes: dict[str, Any] = dict(np.geterr())
    if not all(mode in ("ignore", "warn") for mode in modes.values()):
        return True
    return _warnings_raise() and (modes["under"] == "warn" or modes)


class _Settings:
    """Reading the settings takes longer than a small program, so guards compare the objects behind them."""

    __slots__ = ("errstate", "filters", "meaning")

    def __init__(self) -> None:
        self.meaning = _settings()
        self.errstate, self.filters = _extobj_contextvar.get(), list(_filters())

    def still_hold(self) -> bool:
        if _settings() != self.meaning:
            return False
        self.errstate, self.filters = _extobj_contextvar.get(), list(_filters())
        return True


def require_capturable() -> None:
    if _settings() is True:
        cause = "`np.errstate` makes floating-point errors raise or call out"
        refuse(cause, "Test with `np.isfinite`.", final=True)


def guard_entry() -> None:
    capture, settings = current(), _Settings()
    constant = capture.guards.constant
    known = constant(settings)
    filters = f"{constant(_context_filters)}()" if _context_filters else f"{constant(warnings)}.filters"
    unchanged = f"{constant(_extobj_contextvar.get)}() is {known}.errstate and {filters} == {known}.filters"
    meaning = "`np.errstate` and the warning filters treat floating-point errors as before"
    capture.guards.require(f"{unchanged} or {known}.still_hold()", meaning)
    require_capturable()
    capture.recording.keeps_float_errors = bool(settings.meaning)


def _integer_signs(op: Op, operands: list[Array]) -> Iterator[tuple[str, Array]]:
    result = wrap(op.result)
    if op.primitive in _DIVISIONS:
        yield "divide", ops.equal(operands[1], 0)
    if op.primitive is ops.floor_divide or (op.primitive in _WRAPPING and not op.result.ndim):
        roughly = op.primitive(*(ops.astype(x, np.float64) for x in operands))
        wrapped = ops.greater(
            abs(roughly - ops.astype(result, np.float64)), 2.0 ** (8 * result.dtype.itemsize - 1)
        )
        yield "over", ops.logical_and(wrapped, ops.isfinite(roughly))


def _cast_signs(op: Op, x: Array) -> Iterator[tuple[str, Array]]:
    kind = op.result.dtype.kind
    if x.dtype.kind == "c" and kind not in "bc":
        yield "complex", np.True_
    elif x.dtype.kind == "f" and kind in "iu":
        x, limits = ops.astype(x, np.float64), np.iinfo(op.result.dtype)
        yield "invalid", ~((x > limits.min - 1.0) & (x < limits.max + 1.0))
    elif kind in "fc" and not np.can_cast(x.dtype, op.result.dtype):
        yield "over", ops.isinf(wrap(op.result)) & ops.isfinite(x)


def _elementwise_signs(op: Op, operands: list[Array], tells_poles_apart: bool) -> Iterator[tuple[str, Array]]:
    result = wrap(op.result)
    is_new_nan, is_new_infinity = ops.isnan(result), ops.isinf(result)
    is_at_pole: Array = np.bool_(op.primitive in _POLES_OFF_ZERO)
    for x in operands:
        is_new_nan = is_new_nan & ~ops.isnan(x)
        is_new_infinity = is_new_infinity & ops.isfinite(x)
        is_at_pole = is_at_pole | ops.equal(x, 0)
    yield "invalid", is_new_nan
    if tells_poles_apart:
        yield "divide", is_new_infinity & is_at_pole
    yield "over", is_new_infinity & ~is_at_pole if tells_poles_apart else is_new_infinity


def _signs(op: Op, modes: dict[str, Any]) -> Iterator[tuple[str, Array]]:
    """For each kind of error that NumPy could report for the op, where it may have happened."""
    if op.blocks or not all(isinstance(value.type, ArrayType) for value in (*op.operands, *op.results)):
        return
    if MIXER in op.operands or (op.primitive in _QUIET and op.operands[0].dtype.kind == "f"):
        return
    operands = [wrap(value, as_array=True) for value in op.operands]
    inexact = [wrap(value) for value in op.results if value.dtype.kind in "fc"]
    if op.primitive is ops.cast:
        yield from _cast_signs(op, *operands)
    elif op.primitive in ops.BY_UFUNC.values() and op.result.dtype.kind in "iu":
        yield from _integer_signs(op, operands)
    elif op.primitive in ops.BY_UFUNC.values() and inexact:
        yield from _elementwise_signs(op, operands, modes["divide"] != modes["over"])
    elif op.name in _SUMMING or op.attrs.get("mode") == "add":
        for result in inexact:
            for kind in ("invalid", "over", "divide"):
                yield kind, ~ops.isfinite(result)


def add_checks(block: Block) -> bool:
    """If warnings are errors, follow each op with a check that NumPy would not warn. True if any."""
    capture, is_added = current(), False
    if not capture.recording.keeps_float_errors:
        return False
    outer_modes = dict(np.geterr())
    blocks = frozenset(blocks_in(block))
    for each in blocks_in(block):
        scope = Scope(None, capture.recording, each)
        scope.visible = blocks
        recorded, each.ops = each.ops, []
        with scope.entered():
            for op in recorded:
                each.ops.append(op)
                modes = capture.error_modes.get(op, outer_modes)
                if masks := [mask for kind, mask in _signs(op, modes) if modes.get(kind) != "ignore"]:
                    attrs = {"error": FloatingPointError, "message": f"NumPy may warn about {op.name}"}
                    scope.emit(ops.check, [value_of(~np.any(functools.reduce(operator.or_, masks)))], attrs)
                    is_added = True
    return is_added
