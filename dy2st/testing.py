"""Check that converting a function changes nothing, in your own tests."""

import contextlib
import copy
import io
from collections.abc import Iterator
from typing import Any

import numpy as np

from dy2st.capture.decorator import to_static
from dy2st.capture.static_function import StaticFunction
from dy2st.capture.static_method import StaticMethod
from dy2st.capture.switch import enable_to_static_guard
from dy2st.runtime import nn
from dy2st.runtime.ops.random import STATE
from dy2st.runtime.tensor import Tensor, grad

BACKENDS = ("numpy", "native")


def _leaves(nest: Any) -> Iterator[Any]:
    if isinstance(nest, dict | list | tuple):
        for part in nest.values() if isinstance(nest, dict) else nest:
            yield from _leaves(part)
    elif isinstance(nest, nn.Layer):
        yield from nest.parameters()
    else:
        yield nest


def _gradients(result: Any, inputs: Any) -> list[Any]:
    outputs, sources = (
        [x for x in _leaves(nest) if isinstance(x, Tensor) and not x.stop_gradient]
        for nest in (result, inputs)
    )
    # Uneven weights, so that errors in different elements cannot cancel.
    weights = [np.cos(np.arange(x.size)).reshape(x.shape).astype(x.dtype) for x in outputs]
    return grad(outputs, sources, grad_outputs=weights) if outputs and sources else []


@contextlib.contextmanager
def _same_draws() -> Iterator[None]:
    numpy_state, own_state = np.random.get_state(), copy.deepcopy(vars(STATE))
    try:
        yield
    finally:
        np.random.set_state(numpy_state)
        for name, value in own_state.items():
            if isinstance(value, np.ndarray):
                getattr(STATE, name)[...] = value
            else:
                setattr(STATE, name, value)


def _observe(fn: Any, args: Any, kwargs: Any, backend: str | None) -> dict[str, Any]:
    """Everything that one call does to its own copies of the layer and the arguments."""
    is_layer_bound = isinstance(getattr(fn, "__self__", fn), nn.Layer)
    fn, args, kwargs = (
        copy.deepcopy((fn, args, kwargs)) if is_layer_bound else (fn, *copy.deepcopy((args, kwargs)))
    )
    layer = getattr(fn, "__self__", fn) if is_layer_bound else None
    if isinstance(fn, StaticFunction | StaticMethod):
        training, fn = fn.training or layer is not None, fn.dygraph_function
    else:
        training = True
    # A wrapper, so that a Layer is left as it is, and a function in eval mode stays so when run eagerly.
    static = to_static(
        fn.__call__ if isinstance(fn, nn.Layer) else fn, full_graph=True, backend=backend or "numpy"
    )
    static._switch(training, None)
    printed = io.StringIO()
    with _same_draws(), enable_to_static_guard(backend is not None), contextlib.redirect_stdout(printed):
        result = static(*args, **kwargs)
    return {
        "result": result,
        "arguments afterwards": (args, kwargs),
        "layer state afterwards": layer and dict(layer.state_dict()),
        "printed text": printed.getvalue(),
        "gradients": _gradients(result, (layer, args, kwargs)),
    }


def _largest(values: Any) -> float:
    return float(np.max(np.abs(values), initial=0, where=np.isfinite(values)))


def _compare(
    got: Any, want: Any, where: str, rtol: float | None, atol: float | None, scale: float = 0
) -> None:
    if type(got) is not type(want):
        raise AssertionError(f"{where} is a {type(got).__name__}, but eagerly a {type(want).__name__}")
    if isinstance(want, nn.Layer):
        got, want = dict(got.state_dict()), dict(want.state_dict())
    if isinstance(want, Tensor):
        _compare(got.stop_gradient, want.stop_gradient, f"{where}.stop_gradient", rtol, atol)
        got, want = got.numpy(), want.numpy()
    if isinstance(want, np.ndarray | np.generic | float | complex) and np.asarray(want).dtype.kind in "fc":
        slack = float(np.finfo(np.asarray(want).dtype).eps) ** 0.6
        scale = max(scale, _largest(want))
        tolerances = (slack if rtol is None else rtol), (slack * scale if atol is None else atol)
        np.testing.assert_allclose(got, np.asarray(want), *tolerances, err_msg=where, strict=True)
    elif isinstance(want, np.ndarray | np.generic):
        np.testing.assert_array_equal(got, want, err_msg=where, strict=True)
    elif isinstance(want, dict | list | tuple):
        keys, own = (list(x) if isinstance(x, dict) else list(range(len(x))) for x in (want, got))
        if keys != own:
            raise AssertionError(f"{where} has the keys or positions {own}, but eagerly {keys}")
        for key in keys:
            _compare(got[key], want[key], f"{where}[{key!r}]", rtol, atol, scale)
    elif hasattr(want, "__dict__") and not callable(want):
        _compare(vars(got), vars(want), f"vars({where})", rtol, atol)
    elif got != want:
        raise AssertionError(f"{where} is {got!r}, but eagerly {want!r}")


def assert_same(
    fn: Any, /, *args: Any, rtol: float | None = None, atol: float | None = None, **kwargs: Any
) -> None:
    """Assert that each back end gives eager's values, types, writes to arguments, prints and gradients.

    `fn` is a function or a Layer, decorated or not, and must be captured whole. Each run has its own copy
    of the arguments and of a Layer, and the same random state. Floats may differ by rounding.
    """
    expected = _observe(fn, args, kwargs, None)
    # The gradients share one scale: one that cancels to zero is left with the rounding of the others.
    scales = {"gradients": max((_largest(grad.numpy()) for grad in expected["gradients"]), default=0)}
    for backend in BACKENDS:
        for what, got in _observe(fn, args, kwargs, backend).items():
            _compare(
                got, expected[what], f"on the {backend} back end, {what}", rtol, atol, scales.get(what, 0)
            )
