"""Record a call of the real function, for a function or arguments that no composite takes."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from dy2st.runtime import ops
from dy2st.runtime.ir import ArrayType, Shape, constant
from dy2st.runtime.numpy.dispatch import TwoResults
from dy2st.runtime.numpy.nests import leaves, map_leaves
from dy2st.runtime.numpy.registry import positional_names
from dy2st.runtime.numpy.standins import Pairs, has_unknown_size, is_constant, probe
from dy2st.runtime.numpy.values import (
    NUMBERS,
    as_ndarray,
    as_number,
    raw,
    scalar_if_0d,
    shadowing,
    stack_list,
    with_layout,
    write,
)
from dy2st.runtime.ops import Array, NotTraceable
from dy2st.runtime.ops.catalog import FUNCTIONS, REAL_OR_COMPLEX, Sizes, name_of, writes_first_argument
from dy2st.runtime.ops.templates import write_template
from dy2st.runtime.tracing import TracedList, value_of
from dy2st.runtime.tracing.layout import has_dense_rows, layout_of

# Options that decide how many results there are, or their ranks or dtypes, begin like this.
_STRUCTURAL = (
    *("axis", "axes", "compute_", "cov", "density", "full", "hermitian", "keepdims", "retstep", "return"),
    *("exact", "sparse", "tensor"),
)


def display_name(function: Any) -> str:
    return name_of(function) or str(getattr(function, "__name__", function))


def traced_leaves(call: Any) -> list[Array]:
    """The arguments whose contents are not known yet."""
    return [x for x in map(raw, leaves(call)) if not is_constant(x)]


def without_lists(call: Any) -> Any:
    return map_leaves(lambda x: stack_list(x) if isinstance(x, TracedList) else x, call)


def types_of(example: Any, sizes_vary: Callable[[int], bool]) -> tuple[ArrayType, ...]:
    """The type of each leaf of a result. `sizes_vary` is asked about each leaf's place."""
    types = []
    for place, leaf in enumerate(ops.result_leaves(example)):
        if type(leaf) not in (*NUMBERS, np.ndarray) and not isinstance(leaf, np.generic):
            raise NotTraceable(f"a program cannot hold a result of type {type(leaf).__name__}")
        dtype = value_of(constant(0, np.asarray(leaf).dtype).constant).dtype
        shape: Shape = np.shape(leaf)
        types.append(ArrayType((None,) * len(shape) if sizes_vary(place) else shape, dtype))
    return tuple(types)


def rebuild(example: Any, results: Iterator[Array]) -> Any:
    """The results in the example's nest, each as the kind of object that the example has there."""

    def like(leaf: Any) -> Any:
        if leaf is None:
            return None
        result = next(results)
        if type(leaf) in NUMBERS:
            return as_number(result)
        if isinstance(leaf, np.generic):
            return scalar_if_0d(result)
        return with_layout(as_ndarray(result), layout_of(leaf))

    return map_leaves(like, example)


def _sizes_vary(name: str, call: Any) -> Callable[[int], bool]:
    traced, sizes = traced_leaves(call), FUNCTIONS.get(name, Sizes.SHAPES)
    counts = [x for x in traced if x.dtype.kind in "biu" and (sizes is Sizes.COUNTS or not x.ndim)]
    all_vary = (
        sizes is Sizes.DATA
        or any(map(has_unknown_size, traced))
        or bool(counts)
        or not any(x.ndim for x in traced)
        or ("histogram" in name and any(isinstance(x, str) for x in leaves(call)))
    )
    # A least-squares fit gives no residuals when its matrix is short of rank.
    has_residuals = name.endswith(("lstsq", "fit"))
    return lambda place: all_vary or (has_residuals and place == 1)


def _by_name(function: Any, args: Any, kwargs: dict[str, Any]) -> dict[str, Any]:
    return {**dict(zip(positional_names(function), args, strict=False)), **kwargs}


def may_overwrite(function: Any, args: Any, kwargs: dict[str, Any]) -> bool:
    """Whether an option lets the function work in the memory of its input."""
    if writes_first_argument(name_of(function) or ""):
        return True
    options = _by_name(function, args, kwargs)
    if function is np.nan_to_num:
        return not options.get("copy", True)
    return any(value for name, value in options.items() if name.startswith("overwrite"))


def _refuse_unknown_types(name: str, function: Any, args: Any, kwargs: dict[str, Any]) -> None:
    if may_overwrite(function, args, kwargs) and not writes_first_argument(name):
        raise NotTraceable(f"`{name}` is allowed to overwrite its input")
    options = _by_name(function, args, kwargs)
    # The program hands over C-ordered arrays, which would give other values.
    if function in (np.ravel, np.reshape) and str(options.get("order")).upper() in ("A", "K"):
        raise NotTraceable(f"`{name}` follows the layout of an array, which cannot be told here")
    if (
        function is np.ndarray.view
        and args[0].itemsize != args[1].itemsize
        and not has_dense_rows(raw(args[0]))
    ):
        raise NotTraceable("`view` changes the size of the items, and the array may have gaps")
    for key, x in options.items():
        if key.startswith(_STRUCTURAL) and traced_leaves(x):
            raise NotTraceable(f"the option `{key}` of `{name}` depends on the data")


def record_call(function: Any, args: Any, kwargs: dict[str, Any], failure: Exception | None) -> Any:
    """`failure` is what the composite raised, if there is one."""
    name = name_of(function)
    example, given = probe(display_name(function), function, (args, kwargs), failure)
    if name is None:
        if isinstance(failure, NotTraceable):
            raise failure
        raise NotTraceable(f"`{display_name(function)}` is not captured with these arguments") from failure
    call = args, kwargs = without_lists((args, kwargs))
    _refuse_unknown_types(name, function, args, kwargs)
    text, operands = write_template(args, kwargs)
    if writes_first_argument(name):
        if not args:
            raise NotTraceable(f"`{name}` is captured only when its target is given by position")
        types: tuple[ArrayType, ...] = (raw(args[0]).type,)
        write(args[0], *ops.library_call(*operands, function=name, arguments=text, types=types))
        return None
    if name in REAL_OR_COMPLEX:
        return _real_or_complex(name, call, example)
    if isinstance(function, np.ufunc) and function.signature is None and set(kwargs) <= {"dtype"}:
        shape = ops.broadcast_shapes(*(ops.static_shape(ops.stack_nested(x)) for x in args))
        types = tuple(type._replace(shape=shape) for type in types_of(example, lambda place: False))
    else:
        types = types_of(example, _sizes_vary(name, call))
    result = rebuild(example, iter(ops.library_call(*operands, function=name, arguments=text, types=types)))
    # With a traced count the answer may differ, as for `diff`, which returns its input when `n` is 0.
    surely = all(x.ndim for x in traced_leaves(call)) and FUNCTIONS.get(name) is not Sizes.DATA
    return aliased_like(result, example, given, surely)


def _real_or_complex(name: str, call: Any, example: Any) -> Any:
    text, operands = write_template(*call)
    types = types_of(ops.flagged_complex(example), _sizes_vary(name, call))
    is_complex, *results = ops.library_call(*operands, function=name, arguments=text, types=types)
    result = rebuild(example, iter(results))
    if name.startswith("numpy.linalg") and operands[0].dtype.kind == "c":
        return result
    reason = f"whether `{name}` gives real or complex numbers depends on the data"
    if any(isinstance(x, ops.Wrapper) for x in operands) or not all(x.ndim for x in results):
        raise NotTraceable(reason)
    raise TwoResults(reason, is_complex, result, map_leaves(ops.real, result))


def aliased_like(result: Any, example: Any, given: Pairs, surely: bool = True) -> Any:
    """Tie results to arguments, and to each other, where the real `example` shares memory with those."""
    seen, samples = list(given), leaves(example)

    def aliased(leaf: Any) -> Any:
        sample = next(samples)
        if not isinstance(sample, np.ndarray):
            return leaf
        for real, source in seen:
            if real is sample and (surely or all(real is not argument for argument, _ in given)):
                return source
            if real is sample or real is sample.base or np.shares_memory(real, sample):
                shadowing(leaf, source)
        seen.append((sample, leaf))
        return leaf

    return map_leaves(aliased, result)
