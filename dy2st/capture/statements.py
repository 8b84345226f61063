"""`try`, `with`, `raise` and `import`.

A program cannot catch what its ops raise. Where a handler, a `finally` or an `__exit__` could matter when
the data makes an op raise, such a call is left to Python.
"""

from __future__ import annotations

import contextlib
import sys
from collections.abc import Callable
from typing import Any, Self

import numpy as np

from dy2st.capture import attributes, calls, effects, float_errors, reruns, tensors
from dy2st.capture.session import current, refuse
from dy2st.capture.values import Choice, python_type
from dy2st.runtime.ir import Op
from dy2st.runtime.tracing import current_scope


class _Watch:
    """Sees the ops that a block of code records."""

    def __enter__(self) -> Self:
        self.block = current_scope().block
        self.start = len(self.block.ops)
        return self

    def recorded(self) -> list[Op]:
        return [] if current().ending else self.block.ops[self.start :]

    def raisable(self) -> set[type[BaseException]]:
        return {error for op in self.recorded() for error in effects.may_raise(op)}


def _flattened(types: Any) -> list[type]:
    return [kind for part in types for kind in _flattened(part)] if isinstance(types, tuple) else [types]


class Handling(_Watch):
    def __init__(self, types_fn: Callable[[], Any]) -> None:
        self.types_fn = types_fn

    def __exit__(self, *details: object) -> None:
        for error in self.raisable():
            if any(
                issubclass(error, kind) or issubclass(kind, error) for kind in _flattened(self.types_fn())
            ):
                cause = f"this `try` could catch an error that only the data decides: {error.__name__}"
                reruns.rerun_on_error(cause, is_handled=True)


class Finalizing(_Watch):
    may_be_skipped = False

    def begin(self, may_exit: bool = False) -> None:
        self.may_be_skipped = bool(self.raisable())
        if may_exit and self.may_be_skipped:
            reruns.rerun_on_error(
                "this `finally` could discard an error that only the data decides", is_handled=True
            )
        self.start = len(self.block.ops)

    def __exit__(self, kind: object, *details: object) -> None:
        # An error that is raised while capturing leaves no op, yet it would replace the one from the data.
        raises = kind is not None and current().ending is None
        if self.may_be_skipped and (
            raises or any(op.has_effect() or effects.may_raise(op) for op in self.recorded())
        ):
            cause = "this `finally` has effects, and the data could make the code before it raise"
            reruns.rerun_on_error(cause, is_handled=False)


class Managed(_Watch):
    """A `with` statement over one of the user's context managers."""

    def __init__(self, manager: Any) -> None:
        self.manager = manager
        enter, leave = (attributes.python_method(manager, name) for name in ("__enter__", "__exit__"))
        if enter is None or leave is None:
            attributes.require_stateless(manager, "__enter__")
            kind = python_type(manager).__name__
            raise TypeError(f"'{kind}' object does not support the context manager protocol")
        self.enter, self.leave = enter, leave

    def __enter__(self) -> Any:
        entered = self.enter()
        super().__enter__()
        return entered

    def __exit__(self, kind: Any, error: BaseException | None, traceback: Any) -> bool:
        if current().ending is not None:
            return False
        if self.raisable() and type(self.manager) is not contextlib.nullcontext:
            cause = "the data could make the code in this `with` raise, and its manager would have to run"
            reruns.rerun_on_error(cause, is_handled=type(self.manager) is contextlib.suppress)
        suppressed = self.leave(kind, error, traceback)
        return error is not None and calls.call(bool, suppressed) is True


class ErrorState(_Watch):
    """`np.errstate`. It is entered for real, so that we learn which modes hold for each op."""

    def __init__(self, modes: dict[str, Any]) -> None:
        self.real = np.errstate(**modes)

    def __enter__(self) -> Any:
        self.real.__enter__()
        float_errors.require_capturable()
        super().__enter__()

    def __exit__(self, *details: Any) -> None:
        modes: dict[str, Any] = dict(np.geterr())
        self.real.__exit__(*details)
        for op in self.recorded():
            for part in op.walk():
                current().error_modes.setdefault(part, modes)


def context(manager: Any) -> Any:
    if type(manager) is Choice:
        refuse("the data decides which context manager is used")
    if not current().outside.owns(manager) and id(manager) not in current().instances:
        return manager
    return tensors.outside_context(manager) or Managed(manager)


def raising(exception: Any) -> Any:
    if type(exception) is Choice:
        refuse("the data decides which exception is raised", "Raise it in each branch.")
    is_class = isinstance(exception, type) and issubclass(exception, BaseException)
    return calls.call(exception) if is_class else exception


def imported(value: Any, module: str, attribute: str | None) -> Any:
    if attribute is not None and hasattr(sys.modules.get(module), attribute):
        return attributes.get(sys.modules[module], attribute)
    return value
