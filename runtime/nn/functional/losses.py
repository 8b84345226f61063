"""Losses. `reduction` is "mean", "sum" or "none"."""

from typing import Any

import numpy as np

from dy2st.runtime import ops
from dy2st.runtime.nn import arguments
from dy2st.runtime.nn.functional.activations import log_softmax, softplus
from dy2st.runtime.nn.functional.base import (
    as_floats,
    as_tensor,
    axis_of,
    bare,
    composite,
    require_shape,
    with_axes,
)
from dy2st.runtime.nn.functional.common import as_ids
from dy2st.runtime.ops import Array

REDUCTIONS = ("mean", "sum", "none")


def _total(x: Array) -> Array:
    return ops.reduce_sum(x, axes=tuple(range(x.ndim)))


def _reduce(losses: Array, reduction: str, weights: Array = None) -> Any:
    """The mean divides by the sum of `weights`, if there are any."""
    if arguments.choice("reduction", reduction, REDUCTIONS) == "none":
        return losses
    if reduction == "sum":
        return _total(losses)
    return _total(losses) / (losses.size if weights is None else _total(weights))


def _pair(prediction: Array, target: Array) -> tuple[Any, Any]:
    """Broadcasting (N, 1) against (N,) would silently train on nonsense, so the shapes must agree."""
    prediction, target = as_floats(prediction), as_tensor(target)
    if target.ndim:
        require_shape(target.shape, prediction.shape, "the target", prediction)
    return prediction, target if target.dtype.kind == "f" else ops.astype(target, prediction.dtype)


def mse_loss(input: Array, label: Array, reduction: str = "mean") -> Any:
    return _reduce(ops.square(ops.subtract(*_pair(input, label))), reduction)


def l1_loss(input: Array, label: Array, reduction: str = "mean") -> Any:
    return _reduce(ops.absolute(ops.subtract(*_pair(input, label))), reduction)


def smooth_l1_loss(input: Array, label: Array, reduction: str = "mean", delta: float = 1.0) -> Any:
    """The Huber loss: half the squared error up to `delta`, and linear beyond it."""
    error = ops.subtract(*_pair(input, label))
    far = delta * (ops.absolute(error) - 0.5 * delta)
    return _reduce(ops.where(ops.absolute(bare(error)) <= delta, 0.5 * error * error, far), reduction)


huber_loss = smooth_l1_loss


def _floored_log(x: Array) -> Array:
    """Finite at 0, in value and gradient."""
    return ops.log(ops.maximum(x, np.finfo(x.dtype).tiny))


def binary_cross_entropy(input: Array, label: Array, weight: Array = None, reduction: str = "mean") -> Any:
    """`input` holds probabilities."""
    input, label = _pair(input, label)
    outside = ops.reduce_any((bare(input) < 0) | (bare(input) > 1), axes=tuple(range(input.ndim)))
    ops.check(~outside, error=ValueError, message="probabilities must lie between 0 and 1")
    losses = -(label * _floored_log(input) + (1 - label) * _floored_log(1 - input))
    return _reduce(losses if weight is None else losses * weight, reduction)


def binary_cross_entropy_with_logits(
    logit: Array, label: Array, weight: Array = None, reduction: str = "mean", pos_weight: Array = None
) -> Any:
    logit, label = _pair(logit, label)
    positive = label if pos_weight is None else label * pos_weight
    losses = positive * softplus(-logit) + (1 - label) * softplus(logit)
    return _reduce(losses if weight is None else losses * weight, reduction)


def _weighted(shares: Array, values: Array) -> Array:
    """`shares * values`, where a share of 0 silences an infinite value."""
    return shares * ops.where((bare(shares) == 0) & ops.isinf(bare(values)), 0, values)


def kl_div(input: Array, label: Array, reduction: str = "mean") -> Any:
    """`input` holds log-probabilities and `label` probabilities. "batchmean" divides by the batch size."""
    input, label = _pair(input, label)
    losses = _weighted(label, _floored_log(label) - input)
    return _total(losses) / input.shape[0] if reduction == "batchmean" else _reduce(losses, reduction)


@composite(lambda grad, out, scores, chosen, axes: ops.where(chosen, with_axes(grad, axes), 0), None)
def _pick(scores: Array, chosen: Array, axes: tuple[int, ...]) -> Array:
    """A masked sum, where a gather would keep a back end from fusing the whole loss."""
    return ops.reduce_sum(ops.where(chosen, scores, 0), axes=axes)


def _class_weights(weight: Array, scores: Array, axis: int) -> Array:
    """Laid along the class axis."""
    weight = ops.astype(as_tensor(weight), scores.dtype)
    require_shape(weight.shape, (scores.shape[axis],), "the class weights", scores)
    return _along(weight, scores, axis)


def _along(vector: Array, scores: Array, axis: int) -> Array:
    return vector if axis == scores.ndim - 1 else with_axes(vector, range(1, scores.ndim - axis))


def _without_class_axis(labels: Array, scores: Array, axis: int) -> Array:
    before, after = scores.shape[:axis], scores.shape[axis + 1 :]
    is_column = labels.ndim == scores.ndim
    require_shape(labels.shape, (*before, 1, *after) if is_column else before + after, "the labels", scores)
    return ops.reshape(labels, before + after) if is_column else labels


def _hard_loss(
    scores: Array,
    labels: Array,
    reduction: str,
    weight: Array,
    ignore_index: int,
    axis: int,
    smoothing: float,
    are_logs: bool,
) -> Any:
    classes = scores.shape[axis]
    ids = as_ids(_without_class_axis(labels, scores, axis), classes, "labels", ignore_index)
    kept = ids != ignore_index
    weights = ops.astype(kept, scores.dtype)
    chosen = with_axes(ops.where(kept, ids, -1), (axis,)) == _along(ops.iota(classes), scores, axis)
    if reduction == "mean" and are_logs and weight is None and not smoothing:
        # The usual case needs no loss for each row.
        return _pick(scores, chosen, axes=tuple(range(scores.ndim))) / -_total(weights)
    picked = _pick(scores, chosen, axes=(axis,))
    if not are_logs:
        picked = ops.log(ops.where(kept, picked, 1))
    if weight is not None:
        weight = _class_weights(weight, scores, axis)
        weights = ops.reduce_sum(ops.where(chosen, weight, 0), axes=(axis,))
        picked = picked * weights
    if smoothing:
        logs = scores if are_logs else ops.log(scores)
        spread = ops.reduce_sum(logs if weight is None else logs * weight, axes=(axis,))
        picked = (1 - smoothing) * picked + smoothing / classes * spread
    losses = ops.where(kept, -picked, 0)
    return ops.reshape(losses, labels.shape) if reduction == "none" else _reduce(losses, reduction, weights)


def cross_entropy(
    logits: Array,
    labels: Array,
    reduction: str = "mean",
    use_softmax: bool = True,
    *,
    weight: Array = None,
    ignore_index: int = -100,
    soft_label: bool = False,
    label_smoothing: float = 0.0,
    axis: int = -1,
) -> Any:
    """Integer labels are classes, with `axis` left out or of size 1. Floating ones are probabilities.

    Without `use_softmax`, `logits` holds probabilities already.
    """
    scores, labels = as_floats(logits), as_tensor(labels)
    axis, smoothing = axis_of(scores, axis), arguments.fraction("label_smoothing", label_smoothing)
    if use_softmax:
        scores = log_softmax(scores, axis)
    if not soft_label and labels.dtype.kind != "f":
        return _hard_loss(scores, bare(labels), reduction, weight, ignore_index, axis, smoothing, use_softmax)
    scores, shares = _pair(scores if use_softmax else _floored_log(scores), labels)
    if smoothing:
        shares = (1 - smoothing) * shares + smoothing / scores.shape[axis]
    if weight is not None:
        shares = shares * _class_weights(weight, scores, axis)
    return _reduce(-ops.reduce_sum(_weighted(shares, scores), axes=(axis,)), reduction)


def nll_loss(
    input: Array, label: Array, weight: Array = None, ignore_index: int = -100, reduction: str = "mean"
) -> Any:
    """`input` holds log-probabilities, with the classes on axis 1."""
    scores = as_floats(input)
    return _hard_loss(
        scores, bare(label), reduction, weight, ignore_index, min(scores.ndim - 1, 1), 0.0, True
    )
