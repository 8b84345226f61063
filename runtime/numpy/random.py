"""Draws from NumPy's generators, made by the real generator, in order, when the program runs."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from dy2st.runtime import ops
from dy2st.runtime.ir import ArrayType, join
from dy2st.runtime.numpy.distributions import direct_draw, locate
from dy2st.runtime.numpy.longtail import rebuild, traced_leaves, types_of, without_lists
from dy2st.runtime.numpy.nests import map_leaves
from dy2st.runtime.numpy.standins import has_unknown_size, probe
from dy2st.runtime.numpy.values import raw, write
from dy2st.runtime.ops import Array, NotTraceable
from dy2st.runtime.ops.templates import read_template, write_template
from dy2st.runtime.tracing import TracedArray

# Larger than any integer that the first stand-ins hold.
_SECOND_OFFSET = 16
# A RandomState keeps a spare one of these to itself, so only its own methods can draw them.
_NORMALS = ("randn", "standard_normal", "normal")


def _spare_method(owner: Any, method: str) -> Any:
    """The same method of a generator that nobody else uses."""
    spare: Any = None
    if type(owner) is np.random.Generator:
        spare = np.random.default_rng(0)
    elif owner is np.random or type(owner) is np.random.RandomState:
        spare = np.random.RandomState(0)
    if not hasattr(spare, method):
        raise NotTraceable(f"the random function `{method}` is not captured")
    return getattr(spare, method)


def _result_types(method: str, spare: Any, call: Any, example: Any) -> tuple[ArrayType, ...]:
    """A traced integer may be a bound or a size. It is a size where changing it changes the result's."""
    traced = traced_leaves(call)
    varying = types_of(example, lambda place: True)
    if any(map(has_unknown_size, traced)):
        return varying
    types = types_of(example, lambda place: False)
    if not any(x.dtype.kind in "iu" for x in traced):
        return types
    try:
        others = types_of(probe(method, spare, call, offset=_SECOND_OFFSET)[0], lambda place: False)
    except (NotTraceable, ValueError, MemoryError):
        return varying
    joined = map(join, types, others)
    return tuple(a if isinstance(a, ArrayType) else b for a, b in zip(joined, varying, strict=True))


def _are_numbers(values: Sequence[Any]) -> bool:
    return all(_are_numbers(x) if type(x) is tuple else x is None or type(x) in (int, float) for x in values)


def draw_by_method(
    owner: Callable[[], Any],
    method: str,
    args: Sequence[Any],
    kwargs: dict[str, Any],
    result: ArrayType,
    errors: tuple[type[BaseException], ...] = (),
) -> Array:
    """For constant arguments and a float64 or int64 result. Native code calls the method itself."""

    def source() -> tuple[Callable[[], Any]]:
        return (functools.partial(getattr(owner(), method), *args, **kwargs),)

    def random(_: Array) -> tuple[Array]:
        return (np.asarray(source()[0](), result.dtype)[()],)

    random.source = source  # type: ignore[attr-defined]
    return ops.host(np.True_, function=random, types=(result,), errors=errors, draw=("method", 0))[0]


def draw(owner: Callable[[], Any], method: str, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
    """Record `getattr(owner(), method)(*args, **kwargs)`. The owner is a generator or `np.random`."""
    spare = _spare_method(owner(), method)
    call = args, kwargs = without_lists(map_leaves(raw, (tuple(args), kwargs)))
    example, _ = probe(method, spare, call)
    if (
        method in _NORMALS
        and type(owner()) is not np.random.Generator
        and _are_numbers((*args, *kwargs.values()))
    ):
        (type_drawn,) = types_of(example, lambda place: False)
        return rebuild(example, iter([draw_by_method(owner, method, args, kwargs, type_drawn)]))
    text, operands = write_template(args, kwargs)
    arguments = read_template(text, len(operands))
    shuffles = method == "shuffle"
    target = (args[0] if args else None) if shuffles else kwargs.get("out")
    if (shuffles or target is not None) and not isinstance(target, TracedArray):
        raise NotTraceable(f"`{method}` is captured only when it writes to an array")
    types = _result_types(method, spare, call, example) if target is None else (target.type,)

    is_one_array = target is None and len(types) == 1
    direct = direct_draw(owner(), method, args, kwargs, types[0]) if is_one_array else None
    leading = [direct.applies, *direct.parameters] if direct else []
    skipped = len(leading)

    def run(*values: Array) -> list[Array]:
        real_args, real_kwargs = arguments(values[skipped:])
        if shuffles:
            real_args[0] = real_args[0].copy()
        elif target is not None:
            real_kwargs["out"] = real_kwargs["out"].copy()
        result = getattr(owner(), method)(*real_args, **real_kwargs)
        return ops.conforming(real_args[0] if shuffles else result, types, method)

    # Only traced arguments can turn out to be invalid: the stand-in call has accepted the others.
    errors = (ValueError, OverflowError) if traced_leaves(call) else ()
    attributes = {}
    if direct:
        function, attributes["draw"] = direct.function, (direct.form, len(direct.parameters))
        run.source = lambda: locate(owner(), function)  # type: ignore[attr-defined]
    results = ops.host(*leading, *operands, function=run, types=types, errors=errors, **attributes)
    if target is None:
        return rebuild(example, iter(results))
    write(target, results[0])
    return None if shuffles else target
