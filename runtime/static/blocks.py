"""Record the blocks of `cond` and `while_loop` in a program that is built by hand."""

from collections.abc import Callable, Iterator
from typing import Any

from dy2st.runtime import ops
from dy2st.runtime.autograd.traced import operand_of
from dy2st.runtime.ir import Value, join
from dy2st.runtime.tensor import Tensor, to_tensor
from dy2st.runtime.tracing import LoopScope, current_scope, emit_if, value_of, wrap


def _form(nest: Any) -> Any:
    """The nest with `...` for each array."""
    return _rebuilt(nest, lambda leaf: ...)


def _rebuilt(nest: Any, convert: Callable[[Any], Any]) -> Any:
    if isinstance(nest, dict):
        return {key: _rebuilt(nest[key], convert) for key in sorted(nest)}
    if isinstance(nest, list | tuple):
        parts = [_rebuilt(part, convert) for part in nest]
        return tuple.__new__(type(nest), parts) if isinstance(nest, tuple) else parts
    return None if nest is None else convert(nest)


def _values(nest: Any) -> list[Value]:
    values: list[Value] = []
    _rebuilt(nest, lambda x: values.append(value_of(operand_of(x if hasattr(x, "dtype") else to_tensor(x)))))
    return values


def _tensors(form: Any, values: Iterator[Value]) -> Any:
    return _rebuilt(form, lambda _: Tensor(wrap(next(values), as_array=True)))


def _truth(pred: Any) -> Value:
    array = wrap(value_of(operand_of(pred)), as_array=True)
    if any(size not in (1, None) for size in array.static_shape):
        raise ValueError(f"a condition must have one element, but this one has shape {array.static_shape}")
    return value_of(ops.astype(ops.reshape(array, []) if array.ndim else array, bool))


def record_cond(pred: Any, *functions: Callable[[], Any] | None) -> Any:
    test, arms, forms, values = _truth(pred), [], [], []
    for function in functions:
        with current_scope().child().entered() as arm:
            result = None if function is None else function()
            values.append(_values(result))
        arms.append(arm)
        forms.append(_form(result))
    if forms[0] != forms[1]:
        raise ValueError(f"both branches must give the same structure, not {forms[0]} and {forms[1]}")
    pairs = list(zip(*values, strict=True))
    for first, second in pairs:
        if join(first.type, second.type) is None:
            raise TypeError(f"both branches must give one dtype and rank, not {first.type} and {second.type}")
    return _tensors(forms[0], iter(emit_if(test, arms[0], arms[1], pairs)))


def record_while(cond: Callable[..., Any], body: Callable[..., list[Any]], loop_vars: list[Any]) -> list[Any]:
    form, initial = _form(loop_vars), _values(loop_vars)
    enter = _truth(cond(*_tensors(form, iter(initial))))
    types = [value.type for value in initial]
    while True:
        with LoopScope(current_scope()).entered() as loop:
            assert isinstance(loop, LoopScope)
            result = body(*_tensors(form, map(loop.carry, types)))
            if _form(result) != form:
                raise ValueError(f"the loop's body must keep the structure {form}, but gives {_form(result)}")
            updated = _values(result)
            again = _truth(cond(*_tensors(form, iter(updated))))
        wider = []
        for type, value in zip(types, updated, strict=True):
            joined = join(type, value.type)
            if joined is None:
                raise TypeError(
                    f"a loop variable must keep its dtype and rank, but {type} becomes {value.type}"
                )
            wider.append(joined)
        if wider == types:
            return list(_tensors(form, iter(loop.finish(None, enter, initial, again, updated))))
        # A size changes from trip to trip, so record the body again with that size unknown.
        types = wider
