"""Elementwise ops add a node to an expression. The lanes themselves are the business of `kernels`."""

from __future__ import annotations

from collections.abc import Sequence

from dy2st.runtime import ir, ops
from dy2st.runtime.backends.native.arrays import FUNCTION_COST, Apply, Array, DType, Node, Position, Uniform
from dy2st.runtime.backends.native.facts import negate
from dy2st.runtime.backends.native.kernels.elementwise import has_elementwise, is_supported
from dy2st.runtime.backends.native.lowering import Lowering
from dy2st.runtime.backends.native.lowerings.broadcasting import common_shape, operand_for, require_memory
from dy2st.runtime.backends.native.lowerings.reductions import fold
from dy2st.runtime.backends.native.nests.points import Point
from dy2st.runtime.backends.native.sizes import Sizes

# Instructions for one element. What is not listed is a function such as exp.
_SINGLE_INSTRUCTIONS = (
    ops.add, ops.subtract, ops.multiply, ops.negative, ops.positive, ops.absolute, ops.fabs, ops.square,
    ops.conjugate, ops.real, ops.imag, ops.make_complex, ops.where, ops.sign, ops.copysign, ops.signbit,
    ops.floor, ops.ceil, ops.trunc, ops.rint, ops.isnan, ops.isinf, ops.isfinite,
    ops.equal, ops.not_equal, ops.less, ops.less_equal, ops.greater, ops.greater_equal,
    ops.logical_and, ops.logical_or, ops.logical_xor, ops.logical_not,
    ops.bitwise_and, ops.bitwise_or, ops.bitwise_xor, ops.bitwise_count, ops.invert,
    ops.left_shift, ops.right_shift, ops.maximum, ops.minimum, ops.fmax, ops.fmin,
)  # fmt: skip
_COSTS = dict.fromkeys(_SINGLE_INSTRUCTIONS, 1) | dict.fromkeys((ops.divide, ops.reciprocal, ops.sqrt), 4)


def apply(primitive: ops.Primitive, dtype: DType, *operands: Node, **attributes: object) -> Node:
    cost = _COSTS.get(primitive, FUNCTION_COST)
    if primitive is ops.power and _number(operands[1]) == 2:
        cost = 1
    return Apply(dtype, primitive, operands, attributes, cost * (3 if dtype.kind == "c" else 1))


def _number(node: Node) -> object:
    """What a constant holds; None for any other node."""
    if isinstance(node, Position) and not any(node.strides) and isinstance(node.offset, int):
        return node.offset
    return getattr(node.value, "number", None) if isinstance(node, Uniform) else None


def default_rule(cx: Lowering, op: ir.Op) -> Array | None:
    if op.primitive not in ops.ELEMENTWISE or not has_elementwise(
        op.primitive, [x.dtype for x in op.operands]
    ):
        return None
    shape, operands = broadcast_operands(cx, op)
    if op.primitive is ops.power and op.operands[1].dtype.kind == "i":
        _refuse_negative_powers(cx, operands[1])
    return combine(op, shape, operands)


def broadcast_operands(cx: Lowering, op: ir.Op) -> tuple[Sizes, list[Array]]:
    shapes = [cx.array(operand).shape for operand in op.operands]
    shape = common_shape(cx, op, shapes)
    if shape not in shapes:
        require_memory(cx, shape, op.result.dtype)
    arrays = {operand: operand_for(cx, operand, shape) for operand in op.operands}
    return shape, [arrays[operand] for operand in op.operands]


def combine(op: ir.Op, shape: Sizes, operands: Sequence[Array]) -> Array:
    nodes = [operand.node for operand in operands]
    return Array(shape, apply(op.primitive, op.result.dtype, *nodes, on_scalars=not shape))


def _refuse_negative_powers(cx: Lowering, exponents: Array) -> None:
    known = _number(exponents.node)
    if isinstance(known, int) and known >= 0:
        return
    zero = cx.zeros(ir.ArrayType((), exponents.dtype)).repeated(exponents.shape)
    is_negative = Array(exponents.shape, apply(ops.less, ir.BOOL.dtype, exponents.node, zero.node))
    found = cx.in_register(fold(cx, is_negative, "logical_or", range(exponents.ndim)))
    message = "Integers to negative integer powers are not allowed."
    cx.fail_unless(negate(Point(cx.b).value(found.node)), lambda: ValueError(message))  # type: ignore[arg-type]


def lower_cast(cx: Lowering, op: ir.Op) -> Array | None:
    array, dtype = cx.array(op.operands[0]), op.result.dtype
    if array.dtype == dtype:
        return array
    if not is_supported(array.dtype) or not is_supported(dtype):
        return None
    return Array(array.shape, Apply(dtype, ops.cast, [array.node]))
