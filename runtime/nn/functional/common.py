"""Linear maps, embeddings, dropout and attention."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from dy2st.runtime import ops, random
from dy2st.runtime.inference import inference
from dy2st.runtime.nn.functional.activations import softmax
from dy2st.runtime.nn.functional.base import as_floats, as_tensor, axis_of, bare, composite, with_axes
from dy2st.runtime.ops import Array
from dy2st.runtime.tensor import Tensor


def _rows(x: Array) -> Array:
    return x if x.ndim == 2 else ops.reshape(x, [math.prod(x.shape[:-1]), x.shape[-1]])


def _product(x: Array, matrix: Array) -> Array:
    """`x @ matrix` as one product over all rows, where NumPy would take one for each batch."""
    if x.ndim <= 2 or ops.recorder.get() is not None:
        return x @ matrix
    return ops.reshape(_rows(x) @ matrix, [*x.shape[:-1], matrix.shape[1]])


@composite(
    lambda grad, out, x, weight, *bias: ops.astype(_product(grad, weight), x.dtype),
    lambda grad, out, x, weight, *bias: ops.astype(_rows(grad).T @ _rows(x), weight.dtype),
    lambda grad, out, x, weight, bias: ops.astype(ops.unbroadcast(grad, bias), bias.dtype),
)
def _linear(x: Array, weight: Array, *bias: Array) -> Array:
    if weight.ndim != 2 or not x.ndim or ops.static_shape(x)[-1] not in (None, weight.shape[1]):
        shapes = ops.static_shape(x), ops.static_shape(weight)
        raise ValueError(f"linear: an input of shape {shapes[0]} does not fit a weight of shape {shapes[1]}")
    if bias and bias[0].ndim > 1:
        raise ValueError(f"linear: the bias must be a vector, got shape {ops.static_shape(bias[0])}")
    product = _product(x, weight.T)
    return product + bias[0] if bias else product


def linear(x: Array, weight: Array, bias: Array = None) -> Any:
    """`x @ weight.T + bias`, for a weight of shape (out, in)."""
    x, weight = as_floats(x), as_tensor(weight)
    return _linear(x, weight) if bias is None else _linear(x, weight, as_tensor(bias))


def as_ids(ids: Array, count: Array, what: str, ignored: int | None = None) -> Array:
    """A bare int64 array whose entries are checked to lie in [0, count), unless they are `ignored`."""
    ids = bare(ids)
    if ids.dtype.kind not in "iu":
        raise TypeError(f"{what} must be integers, not {ids.dtype}")
    ids = ops.astype(ids, np.int64)
    valid = (ids >= 0) & (ids < count)
    if ignored is not None:
        valid = valid | (ids == ignored)
    bounds = f"[0, {count})" if isinstance(count, int) else "range"
    holds = ops.reduce_all(valid, axes=tuple(range(ids.ndim)))
    ops.check(holds, error=IndexError, message=f"{what} must lie in {bounds}")
    return ids


def embedding(x: Array, weight: Array, padding_idx: int | None = None) -> Any:
    """The rows of `weight` at the ids `x`. The id `padding_idx` gives zeros, and so no gradient."""
    weight = as_tensor(weight)
    ids = as_ids(x, weight.shape[0], "ids")
    rows = ops.gather(weight, ids)
    if padding_idx is None:
        return rows
    return ops.where(with_axes(ids == padding_idx % weight.shape[0], (ids.ndim,)), 0, rows)


def one_hot(x: Array, num_classes: int, dtype: Any = "float32") -> Tensor:
    ids = as_ids(x, num_classes, "classes")
    return Tensor(ops.astype(with_axes(ids, (ids.ndim,)) == ops.iota(num_classes), dtype))


def dropout(x: Array, p: float = 0.5, axis: int | Sequence[int] | None = None, training: bool = True) -> Any:
    """Zero each element with probability `p` and scale up the rest.

    With `axis`, choices are made along those axes only and shared across the others.
    """
    x = as_floats(x)
    ops.check((p >= 0) & (p <= 1), error=ValueError, message="p must lie between 0 and 1")
    if not training or inference.get() or (isinstance(p, int | float) and p == 0):
        return x
    shape = x.shape
    if axis is not None:
        axes = [axis_of(x, entry) for entry in (axis if isinstance(axis, Sequence) else [axis])]
        shape = [size if position in axes else 1 for position, size in enumerate(shape)]
    kept = random.unit_uniform(shape, np.float32, advance=p != 0) >= p
    scale = ops.astype(1 / (1 - p + (p == 1)), x.dtype)
    return x * Tensor(ops.astype(kept, x.dtype) * scale)


def scaled_dot_product_attention(
    query: Array,
    key: Array,
    value: Array,
    attn_mask: Array = None,
    dropout_p: float = 0.0,
    is_causal: bool = False,
    training: bool = True,
    scale: float | None = None,
) -> Any:
    """Attention over inputs of shape (..., length, features); see `attention_weights` for the masks."""
    weights = attention_weights(query, key, attn_mask, is_causal, scale)
    return dropout(weights, dropout_p, training=training) @ as_floats(value)


def attention_weights(
    query: Array, key: Array, attn_mask: Array = None, is_causal: bool = False, scale: float | None = None
) -> Any:
    """A bool or integer mask is true where a query may look; a floating one is added to the scores.

    With `is_causal`, the queries are the last positions among the keys, and none looks ahead.
    """
    query, key = as_floats(query), as_floats(key)
    scores = (query * (query.shape[-1] ** -0.5 if scale is None else scale)) @ ops.matrix_transpose(key)
    # Not -inf, so that a row with nothing to look at gives no NaN.
    hidden = np.finfo(scores.dtype).min
    if attn_mask is not None:
        mask = as_tensor(attn_mask)
        if mask.dtype.kind == "f":
            scores = scores + ops.astype(mask, scores.dtype)
        else:
            scores = ops.where(ops.astype(mask, bool), scores, hidden)
    if is_causal:
        queries, keys = query.shape[-2], key.shape[-2]
        scores = ops.where(
            ops.iota(keys) <= with_axes(ops.iota(queries) + (keys - queries), (1,)), scores, hidden
        )
    return softmax(scores)


def flatten(x: Array, start_axis: int = 1, stop_axis: int = -1) -> Any:
    """Merge the axes from `start_axis` through `stop_axis`."""
    x = as_tensor(x)
    start, stop, shape = axis_of(x, start_axis), axis_of(x, stop_axis) + 1, x.shape
    if start >= stop:
        raise ValueError(f"start_axis {start_axis} comes after stop_axis {stop_axis}")
    return ops.reshape(x, [*shape[:start], math.prod(shape[start:stop]), *shape[stop:]])
