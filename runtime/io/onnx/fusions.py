"""Groups of ops that one ONNX operator does faster. The nodes that it makes needless are dropped later."""

from collections.abc import Callable

import numpy as np

from dy2st.runtime import ops
from dy2st.runtime.io.onnx.builder import Wire
from dy2st.runtime.ir import Op, Value

WireOf = Callable[[Value], Wire]
Fusion = Callable[[Op, WireOf], Wire | None]


def _operands(value: Value, primitive: ops.Primitive) -> list[Value]:
    """Those of the op that made `value`, if it is this primitive."""
    return value.op.operands if value.op is not None and value.op.primitive is primitive else []


def _is_zero(value: Value) -> bool:
    return value.constant is not None and value.constant.shape == () and not value.constant


def _relu(x: Wire) -> Wire | None:
    """Runtimes fuse it into convolutions."""
    return x.widened().apply("Relu").cast(x.dtype) if x.kind == "f" else None


def _where_as_relu(op: Op, wire: WireOf) -> Wire | None:
    test, chosen, other = op.operands
    match _operands(test, ops.less_equal):
        case [x, limit] if x is other and _is_zero(limit) and _is_zero(chosen):
            return _relu(wire(x))
    return None


def _maximum_as_relu(op: Op, wire: WireOf) -> Wire | None:
    x, y = op.operands
    return _relu(wire(x)) if _is_zero(y) else _relu(wire(y)) if _is_zero(x) else None


def _reduced_axis(value: Value, reduction: ops.Primitive, x: Value) -> int | None:
    """The one axis along which `value` is `x` reduced, with that axis kept."""
    if value.op is None or value.op.primitive is not ops.index:
        return None
    reduced, key = value.op.operands[0], value.op.attrs["key"]
    if reduced.op is None or _operands(reduced, reduction) != [x] or len(reduced.op.attrs["axes"]) != 1:
        return None
    axis: int = reduced.op.attrs["axes"][0]
    return axis if key == tuple(None if own == axis else ops.Slice() for own in range(x.ndim)) else None


def _softmax(op: Op, wire: WireOf) -> Wire | None:
    powers, total = op.operands
    match [x for shifted in _operands(powers, ops.exp) for x in _operands(shifted, ops.subtract)]:
        case [x, peak] if x.dtype == np.float32:
            axis = _reduced_axis(total, ops.reduce_sum, powers)
            if axis is not None and axis == _reduced_axis(peak, ops.reduce_max, x):
                return wire(x).apply("Softmax", axis=axis)
    return None


def _product_with_transpose(op: Op, wire: WireOf) -> Wire | None:
    """Weights are (out, in). Gemm reads them as they lie, so the runtime keeps no second copy."""
    a, b = op.operands
    if b.op is None or b.op.attrs.get("axes") != (1, 0) or a.dtype not in (np.float32, np.float64):
        return None
    left, weight = wire(a), wire(*_operands(b, ops.transpose))
    if a.ndim == 2:
        return left.apply("Gemm", weight, transB=1)
    rows = left.apply("Flatten", axis=a.ndim - 1).apply("Gemm", weight, transB=1)
    return rows.reshape(left.shape(0, -1), weight.shape(0, 1))


# By the last op of the group. Each gives None if that op ends no such group.
FUSIONS: dict[ops.Primitive, Fusion] = {
    ops.where: _where_as_relu,
    ops.maximum: _maximum_as_relu,
    ops.divide: _softmax,
    ops.matmul: _product_with_transpose,
}
