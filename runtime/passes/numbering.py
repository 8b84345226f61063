"""Recognise ops that compute the same thing."""

from collections.abc import Hashable, Sequence

from dy2st.runtime.ir import Op, Value


def signature(op: Op, operands: Sequence[Value] | None = None) -> Hashable:
    """Equal for ops that apply one primitive, with equal attributes, to the same values."""
    attrs = tuple(op.attrs.items())
    try:
        hash(attrs)
    except TypeError:
        return op
    return op.primitive, tuple(op.operands if operands is None else operands), attrs


def is_twin(op: Op, other: Op) -> bool:
    """For ops of one signature: attributes such as 1 and 1.0, or 0.0 and -0.0, are equal yet differ."""
    return not op.attrs or repr(op.attrs) == repr(other.attrs)
