"""Decide how a NumPy call is carried out: by a composite, at once on constants, or by the real function."""

import contextlib
import inspect
import operator
from collections.abc import Iterator
from functools import lru_cache
from types import BuiltinFunctionType, FunctionType
from typing import Any, NoReturn

import numpy as np

from dy2st.runtime import ops
from dy2st.runtime.autograd.errors import GradientError
from dy2st.runtime.ir import ArrayType
from dy2st.runtime.numpy import composites
from dy2st.runtime.numpy.composites.views import is_c_contiguous
from dy2st.runtime.numpy.layouts import doubting_layout, laid_out, with_known_layout
from dy2st.runtime.numpy.longtail import aliased_like, display_name, may_overwrite, record_call
from dy2st.runtime.numpy.nests import leaves, map_leaves
from dy2st.runtime.numpy.registry import COMPOSITES, Composite, Unsupported, positional_names, supported
from dy2st.runtime.numpy.standins import is_constant, probe, run_for_real, stand_ins
from dy2st.runtime.numpy.values import (
    ARRAYS,
    NUMBERS,
    as_ndarray,
    expect_sizes,
    raw,
    scalar_if_0d,
    write,
)
from dy2st.runtime.ops import NotTraceable, Wrapper, recorder
from dy2st.runtime.ops.catalog import name_of, writes_first_argument
from dy2st.runtime.tracing import AliasHazard, Traced, TracedArray, TracedList, current_scope, lift
from dy2st.runtime.tracing.array import without_tensors
from dy2st.runtime.tracing.number import check_range

Args = tuple[Any, ...]
Kwargs = dict[str, Any]

# What a real function may be given while recording: using these runs none of the user's code.
_INERT = (*NUMBERS, str, bytes, range, type, np.dtype, np.generic, np.ndarray, np.ufunc, Traced, Wrapper)
# A larger array that is made from constants is computed by the program, where it can fuse.
_LARGEST_CONSTANT = 4096
_NO_VALUE = inspect.signature(np.sum).parameters["keepdims"].default


def handles(function: Any) -> bool:
    kinds = type | np.ufunc | FunctionType | BuiltinFunctionType
    return (isinstance(function, kinds) or type(function) is type(np.sum)) and _is_known(function)


def _is_known(function: Any) -> bool:
    return function in COMPOSITES or function in composites.PURE or name_of(function) is not None


class _Dispatched(BaseException):
    pass


class _Witness:
    """Takes a Tensor's place, to see whether NumPy hands a call over or converts its argument."""

    def __init__(self, function: Any) -> None:
        self.function = function

    def __array_function__(self, function: Any, *rest: Any) -> NoReturn:
        raise _Dispatched if function is self.function else TypeError

    def __array_ufunc__(self, ufunc: Any, *rest: Any, **options: Any) -> NoReturn:
        raise _Dispatched if ufunc is getattr(self.function, "__self__", self.function) else TypeError

    def __array__(self, *args: Any, **kwargs: Any) -> NoReturn:
        raise TypeError

    def __getitem__(self, position: int) -> Any:
        return [self][position]


def _reaches_tensors(function: Any, args: Args, kwargs: Kwargs) -> bool:
    def replace(x: Any) -> Any:
        if isinstance(x, Wrapper):
            return [_Witness(function)] if isinstance(x, TracedList) else _Witness(function)
        return None if isinstance(x, Traced) else x

    if type(function) is FunctionType and name_of(function) not in (None, f"numpy.{function.__name__}"):
        raise NotTraceable(f"`{name_of(function)}` is given a Tensor")  # It may or may not convert it.
    try:
        with contextlib.suppress(Exception):
            run_for_real(function, *map_leaves(replace, (args, kwargs)))
    except _Dispatched:
        return True
    return False


def call(function: Any, args: Args, kwargs: Kwargs) -> Any:
    if function is operator.getitem:
        function, args = composites.subscript_helper(args[0]), args[1:]
    if _first_tensor(args, kwargs) is not None and not _reaches_tensors(function, args, kwargs):
        args, kwargs = without_tensors((args, kwargs))
    return apply(function, args, kwargs)


@lru_cache(maxsize=2048)
def _route(function: Any) -> tuple[ops.Primitive | None, Composite | None, float]:
    """The function's primitive, its composite, and the position of its `out`."""
    composite = COMPOSITES.get(function) or composites.for_ufunc(function)
    return ops.BY_UFUNC.get(function), composite, _out_position(function)


def apply(function: Any, args: Args, kwargs: Kwargs) -> Any:
    primitive, composite, out_position = _route(function)
    if primitive is not None and not kwargs and _all_operands(args, function.nin):
        return primitive(*args)
    if kwargs:
        kwargs = {key: x for key, x in kwargs.items() if x is not _NO_VALUE}
    recording = recorder.get() is not None
    if recording:
        _require_inert(function, args, kwargs)
    if "out" in kwargs or len(args) > out_position:
        args, kwargs, out = _split_out(function, args, kwargs)
        if out is not None:
            return _compute_into(function, args, kwargs, out)
    if recording:
        return _record(function, composite, args, kwargs)
    if composite is not None:
        try:
            result = composite.function(*args, **kwargs)
        except GradientError:
            raise
        except Exception:
            pass  # The real function raises again if the call is wrong.
        else:
            return (
                result if isinstance(result, Wrapper) else _finish(result, function, composite, args, kwargs)
            )
    return _run_eagerly(function, args, kwargs)


def _record(function: Any, composite: Composite | None, args: Args, kwargs: Kwargs) -> Any:
    if composite is None and not _is_known(function):
        raise NotTraceable(f"`{display_name(function)}` is not captured")
    direct, on_constants = composite is not None and composite.direct, None
    if not direct and _runs_at_once(function, args, kwargs):
        on_constants = _run_on_constants(function, args, kwargs)
        if not _hides_float_error(function, args, kwargs) and (
            composite is None or not _is_large(on_constants)
        ):
            return on_constants
    failure = None
    if composite is not None:
        try:
            return _finish(composite.function(*args, **kwargs), function, composite, args, kwargs)
        except (AliasHazard, GradientError):
            raise
        except Exception as error:
            failure = error
    if on_constants is not None and not _hides_float_error(function, args, kwargs):
        return on_constants
    if function in composites.CREATORS and _runs_at_once(function, args, kwargs):
        return _run_on_constants(function, args, kwargs)
    result = doubting_layout(record_call(function, args, kwargs, failure), (args, kwargs))
    return _as_tensors(with_known_layout(result, function, (args, kwargs)), _first_tensor(args, kwargs))


def _hides_float_error(function: Any, args: Args, kwargs: Kwargs) -> bool:
    """Whether running the call on its constants would lose a warning that the recording must keep."""
    if not current_scope().recording.keeps_float_errors:
        return False
    try:
        run_for_real(np.errstate(all="raise", under="ignore")(function), *stand_ins((args, kwargs))[0])
    except FloatingPointError:
        return True
    return False


def _is_large(result: Any) -> bool:
    return any(isinstance(x, TracedArray) and x.size > _LARGEST_CONSTANT for x in leaves(result))


def _all_operands(args: Args, count: int) -> bool:
    """Whether a primitive can take these as they are."""
    has_array = False
    for x in args:
        if isinstance(x, ARRAYS):
            has_array = True
        elif type(x) not in NUMBERS:
            return False
    return has_array and len(args) == count


def _require_inert(function: Any, args: Args, kwargs: Kwargs) -> None:
    for x in leaves((args, kwargs)):
        subclass = isinstance(x, np.ndarray) and type(x) is not np.ndarray
        if subclass or not (x is None or x is Ellipsis or isinstance(x, _INERT)):
            raise NotTraceable(f"`{display_name(function)}` is given a value of type {type(x).__name__}")


def _out_position(function: Any) -> float:
    if type(function) is np.ufunc:
        return function.nin
    names = positional_names(function)
    return names.index("out") if "out" in names else np.inf


def _split_out(function: Any, args: Args, kwargs: Kwargs) -> tuple[Args, Kwargs, Any]:
    """The call without `out`, and `out`: None, an array, or a tuple for several results."""
    position = _out_position(function)
    if len(args) > position:
        args, rest = args[: int(position)], args[int(position) :]
        if type(function) is np.ufunc:
            kwargs = dict(out=rest, **kwargs)
        else:
            names = positional_names(function)[len(args) :][: len(rest)]
            if len(names) < len(rest):
                raise TypeError(f"{function.__name__}() is given too many positional arguments")
            kwargs = dict(**dict(zip(names, rest, strict=True)), **kwargs)
    kwargs = dict(kwargs)
    out = kwargs.pop("out")
    if isinstance(out, tuple) and len(out) == 1:
        (out,) = out
    return args, kwargs, out


def _compute_into(function: Any, args: Args, kwargs: Kwargs, out: Any) -> Any:
    try:
        if type(function) is np.ufunc:
            return composites.ufunc_into(function, args, kwargs, out)
        result = apply(function, args, kwargs)
        supported(function is not np.dot or is_c_contiguous(out))
        supported(result.dtype == out.dtype and not getattr(out, "is_scalar", False))
        if function.__name__.startswith(("cum", "nancum", "accumulate")):
            _leave_odd_sizes_to_numpy(result, out)
        expect_sizes(result.shape, out.shape, "the output has the wrong shape")
        write(out, result)
        return out
    except (NotTraceable, GradientError):
        raise
    except Exception as error:
        failure = error
    if recorder.get() is None:
        # The real function fills copies, so that a Tensor hears of the write.
        spare = map_leaves(lambda x: np.array(x) if isinstance(x, Wrapper) else x, out)
        results = _run_eagerly(function, args, {**kwargs, "out": spare})
        for target, result in zip(leaves(out), leaves(results), strict=True):
            if isinstance(target, Wrapper):
                write(target, result)
        return out
    name = display_name(function)
    probe(name, function, (args, {**kwargs, "out": out}), None if type(failure) is Unsupported else failure)
    raise NotTraceable(f"`{name}` is not captured with this `out` argument") from failure


def _leave_odd_sizes_to_numpy(result: Any, out: Any) -> None:
    """NumPy's running totals take some `out` arrays of the wrong shape, where a size is 0 or 1."""
    for own, given in zip(result.shape, out.shape, strict=True):
        is_usual = (own == given) | ((own > 1) & (given > 1))
        if isinstance(is_usual, Traced):
            check_range(is_usual, "`out` has the wrong shape, and NumPy may or may not take it")


def _runs_at_once(function: Any, args: Args, kwargs: Kwargs) -> bool:
    known = all(not isinstance(x, Wrapper) and is_constant(x) for x in leaves((args, kwargs)))
    return known and not may_overwrite(function, args, kwargs)


def _run_on_constants(function: Any, args: Args, kwargs: Kwargs) -> Any:
    def lifted(result: Any) -> Any:
        if not isinstance(result, np.ndarray):
            return result
        if type(result) is not np.ndarray:
            raise NotTraceable(f"`{display_name(function)}` gives a {type(result).__name__}")
        traced = lift(result)
        traced.storage.writeable = result.flags.writeable
        return traced

    given, pairs = stand_ins((args, kwargs))
    example = run_for_real(function, *given)
    return doubting_layout(aliased_like(map_leaves(lifted, example), example, pairs), (args, kwargs))


def _first_tensor(args: Args, kwargs: Kwargs) -> Any:
    """A list of Tensors counts as one, unless NumPy has converted its items."""
    wrappers = (x for x in leaves((args, kwargs)) if isinstance(x, Wrapper))
    return next((x for x in wrappers if getattr(x, "gives_tensors", True)), None)


def _as_tensors(result: Any, tensor: Any) -> Any:
    """A call that was given a Tensor gives Tensors, also for results that do not depend on it."""

    def as_tensor(x: Any) -> Any:
        if isinstance(x, TracedArray | np.ndarray | np.generic) and x.dtype.kind in "biufc":
            return tensor._apply(ops.stop_gradient, [x], {})
        return x

    return result if tensor is None else map_leaves(as_tensor, result)


def _finish(result: Any, function: Any, composite: Composite, args: Args, kwargs: Kwargs) -> Any:
    def finished(x: Any) -> Any:
        if not hasattr(x, "dtype") or x.ndim or getattr(x, "python_type", None) in NUMBERS:
            return x
        return as_ndarray(x) if composite.keeps_0d else scalar_if_0d(x)

    if composite.direct:
        result = with_known_layout(result, function, (args, kwargs))
    else:
        result = laid_out(map_leaves(finished, result), function, (args, kwargs))
    return _as_tensors(result, _first_tensor(args, kwargs))


def _run_eagerly(function: Any, args: Args, kwargs: Kwargs) -> Any:
    """The real function on the Tensors' arrays. A gradient that reaches its results is an error."""
    tensors = [x for x in leaves((args, kwargs)) if isinstance(x, Wrapper)]
    if any(isinstance(raw(x), Traced) for x in leaves((args, kwargs))):
        raise NotTraceable("a traced value is used while no program is being recorded")
    real_args, real_kwargs = map_leaves(raw, (args, kwargs))
    name = display_name(function)
    if writes_first_argument(name) and args and isinstance(args[0], Wrapper):
        changed = np.array(real_args[0])
        function(changed, *real_args[1:], **real_kwargs)
        write(args[0], _without_gradient(name, changed, tensors))
        return None
    return _without_gradient(name, function(*real_args, **real_kwargs), tensors)


def _without_gradient(name: str, result: Any, tensors: list[Any]) -> Any:
    def is_array(x: Any) -> bool:
        return (type(x) is np.ndarray or isinstance(x, np.generic)) and x.dtype.kind in "biufc"

    arrays = list(filter(is_array, leaves(result)))
    if not arrays or not tensors:
        return result
    types = tuple(ArrayType(x.shape, x.dtype) for x in arrays)
    wrapped: Iterator[Any] = iter(
        ops.host(*tensors, function=lambda *_: arrays, types=types, pure=True, label=name)
    )
    return map_leaves(lambda x: next(wrapped) if is_array(x) else x, result)
