"""Let a program call a user's own function of ndarrays, which is never converted or traced."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from dy2st.runtime import ops
from dy2st.runtime.ir import ArrayType
from dy2st.runtime.ops import Array, Wrapper, recorder
from dy2st.runtime.ops.templates import read_template, write_template

Function = Callable[..., Any]


def _type_of(x: Any) -> Any:
    return ArrayType(ops.static_shape(x), np.result_type(ops.weak_type(x))) if _is_numeric(x) else x


def _is_numeric(x: Any) -> bool:
    return type(x) in (bool, int, float, complex) or (hasattr(x, "dtype") and not isinstance(x, type))


def _declared(name: str, declaration: Any) -> ArrayType:
    try:
        shape, dtype = declaration
        sizes = tuple(None if size is None else range(size + 1)[size] for size in shape)
        declared = ArrayType(sizes, np.dtype(dtype))
    except (TypeError, ValueError, IndexError):
        declared = None
    if declared is None or declared.dtype.kind not in "biufc":
        raise TypeError(f"the result of `{name}` must be declared as (shape, dtype), not {declaration!r}")
    return declared


def _checked(name: str, result: Any, types: Sequence[ArrayType]) -> list[Array]:
    """Copies, since the function may keep what it returns."""
    try:
        return [x.copy() for x in ops.conforming(result, types, name)]
    except ops.UnforeseenResult as mismatch:
        raise TypeError(str(mismatch)) from None


def _call(function: Function, result: Function, gradient: Function | None, args: Any, kwargs: Any) -> Any:
    name = getattr(function, "__name__", "custom_function")
    declared = result(*map(_type_of, args), **{key: _type_of(x) for key, x in kwargs.items()})
    several = isinstance(declared, list)
    types = tuple(_declared(name, one) for one in (declared if several else [declared]))
    text, operands = write_template(args, kwargs)
    arguments = read_template(text, len(operands))

    def forward(*values: Array) -> list[Array]:
        real_args, real_kwargs = arguments(values)
        return _checked(name, function(*real_args, **real_kwargs), types)

    attrs: dict[str, Any] = {"function": forward, "types": types, "errors": (Exception,), "label": name}
    if gradient is not None:
        attrs["gradient"] = functools.partial(_pull_back, gradient, name, arguments, several)
    results = ops.host(*operands, pure=True, **attrs)
    if recorder.get() is None:
        results = [x if isinstance(x, Wrapper) or x.ndim else x[()] for x in results]
    return tuple(results) if several else results[0]


def _pull_back(
    rule: Function,
    name: str,
    arguments: Function,
    several: bool,
    grads: list[Array],
    outs: list[Array],
    *operands: Array,
    **attrs: Any,
) -> list[Array]:
    count, label = len(outs), f"the gradient of {name}"
    types = tuple(map(_type_of, operands))

    def backward(*values: Array) -> list[Array]:
        given = [np.array(x)[()] for x in values[: 2 * count]]
        grad, out = (tuple(given[:count]), tuple(given[count:])) if several else given
        real_args, real_kwargs = arguments(values[2 * count :])
        found = rule(grad, out, *real_args, **real_kwargs)
        found = found if isinstance(found, tuple | list) else [found]
        if len(found) != len(types):
            raise TypeError(f"{label} must give one result for each of its {len(types)} array arguments")
        pairs = zip(found, values[2 * count :], strict=True)
        filled = [np.zeros_like(x) if g is None else np.array(g, x.dtype) for g, x in pairs]
        return _checked(label, filled, [ArrayType(x.shape, x.dtype) for x in values[2 * count :]])

    options = {"function": backward, "types": types, "errors": (Exception,), "label": label}
    return list(ops.host(*grads, *outs, *operands, pure=True, **options))


def custom_function(*, result: Function, gradient: Function | None = None) -> Callable[[Function], Function]:
    """Declare a pure function of ndarrays, so that programs can call it and Tensors can pass through it.

    `result` gets the arguments, with a `(shape, dtype)` pair in place of each array or number, and gives
    the result's pair, or a list of pairs for a tuple of results. A size of None is not known in advance.
    `gradient(grad, out, *arguments)` gets ndarrays, and gives a gradient or None for each array argument.
    """

    def declare(function: Function) -> Function:
        # Not its module: that is how converted code knows to leave this wrapper alone.
        @functools.wraps(function, assigned=("__name__", "__qualname__", "__doc__"))
        def declared(*args: Any, **kwargs: Any) -> Any:
            return _call(function, result, gradient, args, kwargs)

        return declared

    return declare
