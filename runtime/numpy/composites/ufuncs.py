"""The keywords and methods that all ufuncs share."""

from functools import cache, partial
from typing import Any

import numpy as np

from dy2st.runtime import ops
from dy2st.runtime.numpy.composites.reductions import accumulate, reduce
from dy2st.runtime.numpy.composites.special import SPECIAL, log_sum_exp
from dy2st.runtime.numpy.dispatch import apply
from dy2st.runtime.numpy.registry import Composite, supported
from dy2st.runtime.numpy.values import as_array, is_number, operand, raw, write
from dy2st.runtime.ops import Array
from dy2st.runtime.ops.catalog import name_of


def _call(ufunc: np.ufunc, *inputs: Any, dtype: Any = None, casting: Any = "same_kind") -> Array:
    supported(len(inputs) == ufunc.nin)
    operands = [operand(x) for x in inputs]
    if dtype is not None or casting != "same_kind":
        signature = (*[None] * ufunc.nin, None if dtype is None else np.dtype(dtype))
        kinds = (*map(ops.weak_type, operands), None)
        loop = ufunc.resolve_dtypes(kinds, signature=signature, casting=casting)
        supported(ufunc.resolve_dtypes((*loop[:-1], None)) == loop)
        operands = [ops.convert(x, wanted) for x, wanted in zip(operands, loop, strict=False)]
    return ops.BY_UFUNC[ufunc](*operands)


def _outer(ufunc: np.ufunc, a: Any, b: Any, /, **options: Any) -> Array:
    supported(ufunc.signature is None and ufunc.nin == 2)
    a, b = as_array(a), as_array(b)
    return apply(ufunc, (ops.expand_dims(a, range(a.ndim, a.ndim + b.ndim)), b), options)


def _at(ufunc: np.ufunc, target: Array, subscript: Any, amount: Any, /) -> None:
    supported(ufunc in (np.add, np.subtract) and target.dtype.kind != "b")
    amount = as_array(amount)
    supported(np.result_type(target.dtype, amount.dtype) == target.dtype)
    amount = ops.astype(amount, target.dtype)
    write(target, amount if ufunc is np.add else -amount, subscript, "add")


def _reduce(ufunc: np.ufunc, /, *args: Any, **options: Any) -> Array:
    return log_sum_exp(*args, **options) if ufunc is np.logaddexp else reduce(ufunc, *args, **options)


_METHODS: dict[str, Any] = {"reduce": _reduce, "accumulate": accumulate, "outer": _outer, "at": _at}


@cache
def _composite(ufunc: np.ufunc, method: str) -> Composite | None:
    function: Any
    if method in _METHODS:
        function = partial(_METHODS[method], ufunc)
    elif method:
        return None
    else:
        function = partial(_call, ufunc) if ufunc in ops.BY_UFUNC else SPECIAL.get(name_of(ufunc) or "")
    return function and Composite(function, direct=method == "at", keeps_0d=False)


def for_ufunc(function: Any) -> Composite | None:
    """Also for the functions of `scipy.special` that wrap its ufuncs."""
    if isinstance(function, np.ufunc):
        return _composite(function, "")
    owner = getattr(function, "__self__", None)
    if isinstance(owner, np.ufunc):
        return _composite(owner, function.__name__)
    special = SPECIAL.get(name_of(function) or "")
    return special and Composite(special, direct=False, keeps_0d=False)


def ufunc_into(ufunc: np.ufunc, args: tuple[Any, ...], kwargs: dict[str, Any], out: Any) -> Any:
    """The call with `out`, and perhaps `where`. Every check comes before the first write."""
    kwargs = dict(kwargs)
    mask = operand(kwargs.pop("where", True))
    supported(is_number(mask) or mask.dtype.kind == "b")
    targets = out if isinstance(out, tuple) else (out,)
    results = apply(ufunc, args, kwargs)
    pairs = list(zip(targets, results if ufunc.nout > 1 else [results], strict=True))
    for target, result in pairs:
        if target is not None:
            supported(isinstance(raw(target), np.ndarray) or not target.is_scalar)
            supported(np.can_cast(result.dtype, target.dtype, kwargs.get("casting", "same_kind")))
            supported(result.ndim <= target.ndim)
            stretches = ufunc.signature is None and all(other is not None for other in targets)
            supported(stretches or ops.static_shape(result) == ops.static_shape(target))
    for target, result in pairs:
        if target is not None:
            result = ops.astype(result, target.dtype)
            write(target, result if mask is True else ops.where(mask, result, target))
    given = tuple(result if target is None else target for target, result in pairs)
    return given if ufunc.nout > 1 else given[0]
