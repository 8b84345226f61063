"""What `to_static` returns: it picks a program for each call, captures a new one, or falls back."""

from __future__ import annotations

import copy
import functools
import inspect
import logging
import sys
import time
import warnings
from collections.abc import Callable
from types import FrameType, FunctionType, MethodType
from typing import TYPE_CHECKING, Any, Concatenate, Generic, ParamSpec, Self, TypeVar, cast, overload

from dy2st.capture.cache import MISS, CacheEntry, PlainCall, ProgramCache, Unfinished
from dy2st.capture.errors import FallbackWarning, Reason, show_users_line
from dy2st.capture.layers import is_layer
from dy2st.capture.locks import ProcessLock
from dy2st.capture.progress import showing_progress
from dy2st.capture.signatures import signature_of
from dy2st.capture.specs import as_specs, check_arguments
from dy2st.capture.static_method import StaticMethod
from dy2st.capture.switch import OWN, setting, use_backend
from dy2st.runtime import ops
from dy2st.runtime.backends import getting_ready
from dy2st.runtime.collector import fewer_collections
from dy2st.runtime.inference import inference

if TYPE_CHECKING:
    from dy2st.capture.variation import Variation
    from dy2st.runtime import nn
    from dy2st.runtime.ir import Program

P = ParamSpec("P")
Q = ParamSpec("Q")
R = TypeVar("R")

logger = logging.getLogger("dy2st")

# After this many captures in a row that served one call each, capturing costs more than it can save.
MOST_WASTED_CAPTURES = 64


def _miss(args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    return MISS


class StaticFunction(Generic[P, R]):
    """A function that runs as compiled programs. Make one with `to_static`."""

    # Native code finds the gate in the first slot.
    __slots__ = ("__dict__", "__weakref__", "_gate")

    __name__: str
    __qualname__: str

    def __init__(
        self,
        target: Callable[P, R],
        input_spec: Any = None,
        full_graph: bool = False,
        backend: str = "native",
    ) -> None:
        functools.update_wrapper(self, target, updated=())
        self._target = target
        self._training = True
        self.input_spec = as_specs(input_spec)
        self.full_graph, self.backend = full_graph, backend
        self.program_cache = ProgramCache()
        self._enter: Callable[[tuple[Any, ...], dict[str, Any]], Any] = _miss
        self._gate: Any = None
        self._lock = ProcessLock()
        self._variation: Variation | None = None
        self._warned: set[Reason] = set()
        self._wasted = 0
        self._last_why = ""

    def __call__(self, /, *args: P.args, **kwargs: P.kwargs) -> R:
        try:
            result: R = self._enter(args, kwargs)
            return result if result is not MISS else self._call_slowly(args, kwargs)
        except Unfinished as stopped:
            unfinished = stopped
        except BaseException as error:
            show_users_line(error)
            raise
        try:
            return self._rerun(unfinished, args, kwargs)  # type: ignore[no-any-return]
        except BaseException as error:
            show_users_line(error)
            raise

    def _call_slowly(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        if setting.get().backend is None or ops.recorder.get() is not None:
            return self._run_eagerly(args, kwargs)
        while True:
            entries = self.program_cache.entries
            for entry in entries:
                if self._suits(entry) and (result := self._try(entry, args, kwargs)) is not MISS:
                    self._wasted = 0
                    # From an entry's second use on, so that we learn that its capture was not wasted.
                    if entry.reason is None and self._suits(entry):
                        self._prefer(entry)
                    return result
            with self._lock(), fewer_collections():
                # Another thread may have captured this call while we waited.
                if set(self.program_cache.entries).issubset(entries):
                    outcome = self._capture(args, kwargs)
                    break
        if isinstance(outcome, CacheEntry):
            result = self._try(outcome, args, kwargs)
            if result is not MISS:
                return result
            outcome = Reason(
                None, "something that the function reads changed while it was captured", "Call it again."
            )
        if isinstance(outcome, Reason):
            return self._fall_back(outcome, args, kwargs)
        # It raises whatever the data: the real run gives the real error, after the real effects.
        result = self._run_eagerly(args, kwargs)
        cause = f"capture raised {type(outcome).__name__} ({outcome}), but the function itself does not"
        self._warn(Reason(None, cause, "Please report it."))
        return result

    def _prefer(self, entry: CacheEntry | None) -> None:
        """Choose the entry that the next call tries first."""
        if entry is not None and entry.gate is MISS:
            entry.gate = entry.plain_call and _gate_for(entry, entry.plain_call)
        self._enter, self._gate = (_miss, None) if entry is None else (entry.enter, entry.gate)

    def _suits(self, entry: CacheEntry) -> bool:
        return entry.mode == self._training

    def _try(self, entry: CacheEntry, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        result = entry.enter(args, kwargs)
        if result is MISS:
            return MISS
        self.program_cache.use(entry)
        if entry.reason is not None:
            return self._fall_back(entry.reason, args, kwargs)
        self._prefer(None)
        return result

    def _capture(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> CacheEntry | Reason | Exception:
        from dy2st.capture import attempts, building
        from dy2st.capture.variation import Variation

        self._variation = self._variation or Variation()
        self._variation.open_axes = self._check_spec(args, kwargs)
        why = self._retrace_reason(args, kwargs)
        self._variation.sizes_are_constant = settled = self._variation.watch.take_settled()
        if self._wasted >= MOST_WASTED_CAPTURES:
            return Reason(
                None, f"`{self._name}` needs a new program on every call", f"Last time, {self._last_why}."
            )
        if self.program_cache.entries:
            logger.info("capturing %s again: %s", self._name, why)
        started, self._last_why = time.perf_counter(), why
        call = attempts.Call(
            self._target,
            args,
            kwargs,
            self._training,
            may_rerun_cleanups=True,
            may_rerun_handlers=not self.full_graph,
        )
        backend = self.backend if setting.get().backend == OWN else str(setting.get().backend)
        finish = functools.partial(building.build_entry, backend=backend, args=args, kwargs=kwargs)
        with showing_progress(self._name), getting_ready(backend):
            outcome = attempts.capture_call(call, self._variation, finish)
        if outcome.error is not None:
            return outcome.error
        if settled:
            self.program_cache.drop_oldest()
        entry = outcome.made or building.build_fallback(outcome.guards, outcome.reason, backend)  # type: ignore[arg-type]
        layer = self._layer(args)
        entry.mode, entry.training = self._training, self._training if layer is None else layer.training
        entry.number = 1 + max((known.number for known in self.program_cache.entries), default=0)
        entry.retrace_reason, entry.signature = why, (signature_of(args), signature_of(kwargs))
        entry.capture_seconds = time.perf_counter() - started - entry.compile_seconds
        self._wasted += 1
        self.program_cache.use(entry)
        return entry

    def _retrace_reason(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> str:
        if not self.program_cache.entries:
            return "first call"
        latest = self.program_cache.entries[0]
        if not self._suits(latest):
            return f"the function was switched to {'train' if self._training else 'eval'} mode"
        failed = latest.failed_guard(args, kwargs) or "the arrays that it writes are writeable and apart"
        return f"it is no longer true that {failed}"

    def _check_spec(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> set[tuple[str, int]]:
        from dy2st.capture.attempts import parameter_names

        if self.input_spec is None:
            return set()
        names = parameter_names(self._target, len(args))
        arguments = {**dict(zip(names, args, strict=False)), **kwargs}
        return check_arguments(self.input_spec, arguments, names[self._takes_instance(args) :])

    def _takes_instance(self, args: tuple[Any, ...]) -> bool:
        """Whether it is a method, and the first argument is its instance or class."""
        owners = [type(args[0]), *([args[0]] if isinstance(args[0], type) else [])] if args else []
        members = (m for owner in owners for base in owner.__mro__ for m in vars(base).values())
        return any(m is self or (type(m) is classmethod and m.__func__ is self) for m in members)

    def _layer(self, args: tuple[Any, ...] = ()) -> nn.Layer | None:
        owner = getattr(self._target, "__self__", None)
        owner = args[0] if args and is_layer(args[0]) and self._takes_instance(args) else owner
        return owner if is_layer(owner) else None

    @property
    def _name(self) -> str:
        return getattr(self, "__qualname__", type(self._target).__name__)

    def _rerun(self, unfinished: Unfinished, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        from dy2st.capture import reruns

        run = functools.partial(self._run_eagerly, args, kwargs)
        return reruns.finish(unfinished, run, self._warn, full_graph=self.full_graph)

    def _fall_back(self, reason: Reason, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        if self.full_graph:
            raise reason.error_type(str(reason))
        self._warn(reason)
        return self._run_eagerly(args, kwargs)

    def _warn(self, reason: Reason) -> None:
        key = reason._replace(advice="")
        if key not in self._warned and len(self._warned) < MOST_WASTED_CAPTURES:
            self._warned.add(key)
            message = f"`{self._name}` runs eagerly, since it cannot be captured.\n{reason}"
            warnings.warn(message, FallbackWarning, stacklevel=_outside_level())

    def _run_eagerly(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        if self._training:
            return self._target(*args, **kwargs)
        token = inference.set(True)
        try:
            return self._target(*args, **kwargs)
        finally:
            inference.reset(token)

    def entry_for(self, *args: Any, **kwargs: Any) -> CacheEntry:
        """The entry that would serve this call, captured now if need be. Nothing runs."""
        with self._lock(), fewer_collections(), use_backend(setting.get().backend or OWN):
            for entry in self.program_cache.entries:
                if self._suits(entry) and entry.failed_guard(args, kwargs) is None:
                    return entry
            outcome = self._capture(args, kwargs)
        self._prefer(None)
        if isinstance(outcome, Reason):
            raise outcome.error_type(str(outcome))
        if isinstance(outcome, Exception):
            show_users_line(outcome)
            raise outcome
        return outcome

    def get_program(self, *args: Any, **kwargs: Any) -> Program:
        """The program for these arguments, without running it."""
        entry = self.entry_for(*args, **kwargs)
        if entry.reason is not None:
            raise entry.reason.error_type(str(entry.reason))
        assert entry.program is not None
        return entry.program

    @property
    def dygraph_function(self) -> Callable[P, R]:
        """The undecorated function."""
        return self._target

    @property
    def code(self) -> str:
        """The source with its control flow rewritten."""
        from dy2st.transpiler import rewritten_source

        target: Any = self._target
        while not isinstance(target, FunctionType):
            inner = getattr(target, "__func__", None) or getattr(target, "func", None)
            target = inner or vars(type(target)).get("__call__") or inspect.getsource(target)
        return rewritten_source(target)

    @property
    def training(self) -> bool:
        layer = self._layer()
        return self._training if layer is None else layer.training

    def train(self) -> Self:
        """Let dropout and batch norm inside follow their layers. A function starts in this mode."""
        return self._switch(True, self._layer())

    def eval(self) -> Self:
        """Make dropout and batch norm anywhere inside act as in inference."""
        return self._switch(False, self._layer())

    def _switch(self, training: bool, layer: nn.Layer | None) -> Self:
        if layer is not None:
            switch = "train" if training else "eval"
            raise RuntimeError(
                f"this is a method of a Layer, which has its own mode: call `layer.{switch}()`"
            )
        self._training = training
        self._prefer(None)
        return self

    @overload
    def __get__(self, instance: None, owner: type | None = None) -> Self: ...

    @overload
    def __get__(
        self: StaticFunction[Concatenate[Any, Q], R], instance: object, owner: type | None = None
    ) -> StaticMethod[Q, R]: ...

    def __get__(self, instance: Any, owner: type | None = None) -> Any:
        binds = instance is not None and isinstance(self._target, FunctionType)
        return StaticMethod(self, instance) if binds else self

    def _options(self) -> tuple[Any, ...]:
        return self.input_spec, self.full_graph, self.backend, self._training

    def __reduce__(self) -> str | tuple[Any, ...]:
        """Programs are left behind, and are captured again on use."""
        target: Any = self._target
        instance = (target.__self__,) if isinstance(target, MethodType) else ()
        found: Any = sys.modules.get(self.__module__)
        for part in self._name.split("."):
            found = getattr(found, part, None)
        function = target.__func__ if instance else self._picklable if found is self else target
        return _restore, (function, self._options(), _sources_to_send(target), *instance)

    @functools.cached_property
    def _picklable(self) -> Any:
        """The function's own name now leads to us, so pickle finds this twin of it under ours."""
        target: Any = self._target
        twin = FunctionType(
            target.__code__, target.__globals__, None, target.__defaults__, target.__closure__
        )
        twin.__kwdefaults__, twin.__qualname__ = target.__kwdefaults__, f"{self._name}._picklable"
        return twin

    def __deepcopy__(self, memo: dict[int, Any]) -> Any:
        return _restore(copy.deepcopy(self._target, memo), self._options(), [])

    def __repr__(self) -> str:
        return f"<StaticFunction {self._name}>"


def _gate_for(entry: CacheEntry, call: PlainCall) -> Any:
    from dy2st.capture.shortcuts import gate_for
    from dy2st.runtime.backends.native.gates import open_gates

    def on_error(
        function: StaticFunction[..., Any],
        error: BaseException,
        args: tuple[Any, ...],
        kwargs: dict[str, Any] | None = None,
    ) -> Any:
        try:
            if not isinstance(error, call.provision.errors):
                raise error
            return function._rerun(
                Unfinished(cast(Exception, error), call.reason, call.provision), args, kwargs or {}
            )
        except BaseException as raised:
            show_users_line(raised)
            raise

    open_gates(StaticFunction)
    return gate_for(entry, on_error)


def _sources_to_send(target: Any) -> list[list[str]]:
    """Only cloudpickle sends code itself, to workers. A plain pickle must not carry the user's source."""
    frame: FrameType | None = sys._getframe()
    while frame is not None and "cloudpickle" not in frame.f_globals.get("__name__", ""):
        frame = frame.f_back
    if frame is None:
        return []
    from dy2st.transpiler import shipping

    return shipping.texts_for(target)


def _restore(function: Any, options: tuple[Any, ...], sources: list[list[str]], *instance: Any) -> Any:
    if sources:
        from dy2st.transpiler import shipping

        shipping.receive(sources)
    *settings, training = options
    restored = StaticFunction(MethodType(function, *instance) if instance else function, *settings)
    restored._training = training
    return restored


def _outside_level() -> int:
    frame, level = sys._getframe(1), 1
    while frame.f_back is not None and frame.f_globals.get("__name__", "").startswith("dy2st."):
        frame, level = frame.f_back, level + 1
    return level
