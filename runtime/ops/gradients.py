"""Primitives that steer gradients. Going forward, each passes its values on unchanged."""

from collections.abc import Sequence

from dy2st.runtime.ir import Block, Type, Value, accepts
from dy2st.runtime.ops.primitive import Array, Primitive, require


def _infer_reroute(x: Value, source: Value) -> Type:
    require(x.dtype == source.dtype and x.ndim == source.ndim, "the source must be of the same kind")
    return x.type


# `x`, whose gradient goes to `source` instead. A parameter stays one leaf this way while it is updated.
reroute = Primitive(
    "reroute",
    lambda x, source: x,
    _infer_reroute,
    vjp=[None, lambda grad, out, x, source: grad],
    is_view=True,
    keeps_0d=True,
)


def _custom(*operands: Array, **attrs: object) -> None:
    raise TypeError("a custom gradient runs only as part of a program")


def _infer_custom(*operands: Value, blocks: Sequence[Block]) -> list[Type]:
    (backward,) = blocks
    count = len(backward.arguments)
    require(len(operands) == count + len(backward.yields), "each input needs one gradient")
    pairs = zip(backward.arguments, operands, strict=False)
    require(all(accepts(grad.type, output.type) for grad, output in pairs), "each output needs one gradient")
    return [output.type for output in operands[:count]]


# custom_gradient(*outputs, *inputs) gives the outputs. Its block, which only a backward pass runs, maps
# their gradients to those of the inputs.
custom_gradient_op = Primitive(
    "custom_gradient", _custom, _infer_custom, multiple_results=True, block_names=("backward",)
)
